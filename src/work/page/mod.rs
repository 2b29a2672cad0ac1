//! The requests behind the page that `ortak ui` serves. `ui/` turns their replies into HTML.
//!
//! # Terms
//!
//! - An **event** is anything that the journal has a row for and a person may want to see: a landing, a refusal, a
//!   message, a note, an error, a ruling or a publish. The **feed** is all of them in order of time.
//! - The **board** says who has unpublished work in which files.
//! - A **row** is one line of a file or a diff, as the page shows it.
//!
//! # Assumptions
//!
//! - These requests only look. None moves a bookmark, reads a message for anyone, makes a landing final or counts as a
//!   session's activity. The two exceptions serve actions: marking a file as read, and the preview of a publish.
//! - Each reply has a bounded size, and a request locks one file at a time.
//! - Where a command answers the same question, the answer comes from the function that the command uses.

mod blocked;
mod board;
mod diff;
mod feed;
mod file;
mod finding;
mod reading;
mod roster;
mod search;
mod ship;
mod trees;
mod wording;

pub use blocked::blocked;
pub use board::{Board, BoardFile, BoardFiles, Share, TakeBoard, Workload};
pub use diff::{Body, Diff, Extent, Row, RowKind};
pub use feed::{Cursor, Detail, Item, OpenEvent, ReadFeed, Size};
pub use file::{FilePage, PAGE_LINES, ReadFile};
pub use finding::{FindFiles, FoundFile, FoundFiles};
pub use reading::{MarkFileRead, ReadState, TakeProgress};
pub use roster::{ParkedTask, Roster, TakeRoster};
pub use search::{Filter, TypedPath};
pub use ship::{Branch, BranchFile, Focus, Opened, Publishing, Shipping, publishing, shipping};
pub use trees::{Commit, PAGE_FILES, published};
pub use wording::what_was_done;
