//! A checkout's live parts, from opening to closing, and how a command reaches them.

mod chores;
mod client;
mod parts;
mod rewrite;

pub use chores::start_chores;
pub use client::{Client, REMOUNT, Request, answer, is_other_build};
pub use parts::Live;
pub use rewrite::TakeErrand;
