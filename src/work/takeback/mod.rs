//! The requests that take work out of the checkout and put it back. Each changes all its files or none, and its
//! reply is the `--json` format: a field may be added, and none renamed or removed.

mod drop;
mod park;
mod reversal;
mod rewind;
mod stale_copy;
mod timeline;
mod undo;

pub use drop::DropWork;
pub use park::{Park, Unpark};
pub use rewind::{Rewind, Way};
pub use stale_copy::{Found, Outcome, merge_stale_copy};
pub use undo::{Restore, Undo};
