//! The requests that take work out of the checkout and put it back. Each changes all its files or none, and its
//! reply is the `--json` format: a field may be added, and none renamed or removed.

mod drop;
mod park;
mod reversal;
mod rewind;
mod timeline;
mod undo;

pub use drop::DropWork;
pub use park::{Park, Unpark};
pub use rewind::{Rewind, Way};
pub use undo::{Restore, Undo};
