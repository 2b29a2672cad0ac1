//! The requests that take work out of the checkout and put it back.
//!
//! # Terms
//!
//! - A **take-back** reverses some marks in a file's weave and leaves the rest. It is a new landing, so it erases no
//!   history and can be taken back in its turn.
//! - An **obstacle** is another session's change that builds on what would be reversed. It stops the whole command.
//! - A **rewrite** is one file's planned content. `engine::write::together` makes all of a command's rewrites or none.
//! - **Parked** work is out of the checkout until `unpark` brings it back. A **cleaning** is a run of landings by which
//!   a person's git command, such as `reset --hard`, took published work out. That work counts as parked too.
//!
//! # Assumptions
//!
//! - A plan may run many times, because `together` starts over when someone saves one of its files meanwhile. So a plan
//!   changes nothing, and whatever must be recorded goes into the landings' own transaction.
//! - The replies are the commands' `--json` formats, so a field may be added, and none may be renamed or removed.

mod drop;
mod park;
mod reversal;
mod rewind;
mod stale_copy;
mod timeline;
mod undo;

pub use drop::DropWork;
pub use park::{Park, Unpark};
pub use reversal::begin_on_task;
pub use rewind::{Rewind, Way, rewound_sessions};
pub use stale_copy::{Found, Outcome, merge_stale_copy};
pub use undo::{Restore, Undo};
