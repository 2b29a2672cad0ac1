//! The copies of files that agents destroy and no journal has, and what is known of such files. `engine::keeper` is
//! what asks for a copy when a call arrives.
//!
//! # Terms
//!
//! - A [`Command`] is one tool call or one shell command of a session's. It gets one copy of a file, however often it
//!   writes there.
//! - A [`Harm`] is what a call is about to do to a file, and a [`Place`] is what the file's path says about it.
//! - A *batch* is a folder with up to a second's worth of one command's copies.
//! - The *room* is how much the copies may take together. A batch's [`Rank`] says how soon it goes when that runs out.
//!
//! # Assumptions
//!
//! - The folder of copies is its own list, so nothing has to agree with it after a crash.
//! - The copies may hold secrets, so they go to one private folder of the store's and nowhere else.
//! - What is known of a file's writers may be forgotten at any time. That costs a copy and a message, and loses
//!   nothing.

mod at_risk;
mod copies;
mod database;
mod format_2;
mod free_space;
mod place;
mod writers;

pub use at_risk::{CopyOutcome, FileAtRisk, Harm};
pub use copies::{Cause, Copies, CopyRequest, Kept, Rank, WEEK, sync};
pub use database::{Companion, beside, companion, drops_something, is_binary, is_sqlite};
pub use format_2::migrate_format_2;
pub use free_space::beside as free_space_beside;
pub use place::{Place, Places, folders_above, is_sign};
pub use writers::{Command, Writers, Written};
