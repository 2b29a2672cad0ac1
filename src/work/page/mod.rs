//! The questions behind `ortak ui`. They only look: none moves a bookmark, reads a message for anyone, makes a
//! landing final or counts as a session's activity. Each answer has a bounded size, and one file is locked at a
//! time. What a command also answers comes from the function that the command uses.

mod board;
mod diff;
mod feed;
mod file;
mod finding;
mod roster;
mod search;
mod ship;

pub use board::{Board, BoardFile, Share, TakeBoard, Workload};
pub use diff::{Body, Change, Diff, Row};
pub use feed::{Cursor, Detail, Item, OpenEvent, ReadFeed, Size};
pub use file::{FilePage, PAGE_LINES, ReadFile};
pub use finding::{FindFiles, Found};
pub use roster::{Roster, TakeRoster};
pub use search::{Filter, TypedPath};
pub use ship::{Branch, Shipping, published, shipping};
