//! The questions behind `ortak ui`. They only look: none moves a bookmark, reads a message for anyone, makes a
//! landing final or counts as a session's activity. Each answer has a bounded size, and the workspace's lock is
//! held for one file at a time.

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

use crate::base::Result;
use crate::journal::Journal;
use crate::workspace::Live;

/// A connection of its own, on which a long search holds up no writer.
fn beside(live: &Live) -> Result<Journal> {
    Journal::connect(&live.store.database())
}
