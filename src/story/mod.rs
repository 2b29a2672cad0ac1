//! The questions behind `ortak ui`. They only look: none moves a bookmark, reads a message for anyone, makes a
//! landing final or counts as a session's activity. Each answer has a bounded size, and one file is locked at a
//! time.

mod board;
mod diff;
mod feed;
mod file;
mod roster;
mod ship;

pub use board::{Board, BoardFile, Share, TakeBoard};
pub use diff::{Body, Change, Diff};
pub use feed::{Cursor, Detail, Item, OpenEvent, ReadFeed, Size};
pub use file::{FilePage, ListFiles, PAGE_LINES, ReadFile};
pub use roster::{Roster, TakeRoster};
pub use ship::{Branch, BranchFile, Shipping, published, shipping};
