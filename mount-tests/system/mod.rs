//! Callers, settings, and the kinds of repository that ortak works in.

mod callers;
mod checkouts;
mod foreign_paths;
pub mod git_features;
mod panes;
mod servers;
mod settings;
mod tracked;
