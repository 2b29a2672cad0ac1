//! Black-box tests: the `ortak` binary, real mounts and real programs, one module per topic.
//! They need what `scripts/test` installs, and fail with the cause where FUSE can't mount.

#[macro_use]
mod fixture;

mod arbiter;
mod around;
mod bad_input;
mod binary_files;
mod bytes;
mod callers;
mod checkouts;
mod commands;
mod contested;
mod crashes;
mod deletes;
mod exemptions;
mod formatters;
mod git_guard;
mod glances;
mod handover;
mod history;
mod impact;
mod lifecycle;
mod limits;
mod line;
mod messages;
mod notice;
mod overlaps;
mod publish;
mod publish_branches;
mod publish_commits;
mod publish_random;
mod publish_stacks;
mod reasons;
mod regions;
mod renames;
mod report;
mod run;
mod saves;
mod seeing;
mod settings;
mod stale;
mod storage;
mod streams;
mod stress;
mod suites;
mod supervisor;
mod sync;
mod syscalls;
mod tools;
mod tracked;
mod turns;
mod undo;
mod users;
mod writers;
