//! Saves, renames, refusals and the git guard, as real programs meet them.

mod around;
mod commit_hooks;
mod deletes;
mod git_effects;
mod git_guard;
mod git_history;
mod handles;
mod notice;
mod overlaps;
mod renames;
mod report;
mod saves;
mod shared_files;
mod streams;
mod together;
mod turns;
mod whole_saves;
mod writers;
