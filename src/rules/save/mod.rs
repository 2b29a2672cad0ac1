//! The life of a save: every state that it can be in, and every way from one to the next.
//!
//! # Terms
//!
//! - A **save** is one session's change to one file, through any number of open handles. The kernel reports only
//!   opens, edits, flushes and releases, so where a save begins and ends is worked out here.
//! - A **rewrite** is a save that is whole only when it ends, such as a truncation and the writes after it. Each
//!   **append**, and each **update** in place of a binary file, is whole by itself.
//! - A save **lands** when what it has written enters the file's history. While it is under way, a later write
//!   **amends** that landing.
//! - A save is **clear** when the gate could refuse nothing that it may do. Its edits then go straight to the file.
//!   Otherwise they go to a **draft** in memory, until the gate has judged that.
//! - One session at a time has the **turn** to rewrite a file. A save keeps it only while its **lease** lasts.
//! - A refused rewrite is **abandoned**, and then **rolled back**: what it wrote leaves the file, and what others have
//!   landed meanwhile stays.
//! - A **departure** is a delete or a move that may turn out to be the first step of a save.
//!
//! # Where the state is
//!
//! [`Saves`] has what the programs are doing to one inode: its handles, whose turn it is, and each save's state and
//! draft. [`FileSaves`] has what those saves have put into one file's history, which is what a rollback needs. They
//! are two because an inode can have several names or none, and because a refused save outlasts its handles. Their
//! fields change only in this folder.
//!
//! # Assumptions
//!
//! - Nothing here does I/O or reads the clock. The time is a parameter, and a [`Target`] answers every question about
//!   the file and carries out every effect on it. The real one is `engine/write/target.rs`.
//! - Most programs ignore an error from `close`, so a verdict must come as early as it can.
//! - A flush comes with every `close`, also of a duplicate or in a forked child, so it doesn't end a save. The release
//!   does, but it arrives after `close` has returned, and nobody hears of its errors.

mod advance;
mod departure;
mod draft;
mod drafting;
mod edit;
mod file_saves;
mod handle;
mod inode;
mod lease;
mod pace;
mod rollback;
mod state;
mod target;
#[cfg(test)]
mod tests;

pub use departure::{Arrival, Departure};
pub use edit::{Access, Edit, EditCall, HandleId, MAX_WRITE, Manner, SaveId, Source};
pub use file_saves::{Beginning, FileSaves, RememberedSaving, Saving};
pub use inode::{Event, Saves, UnderWay};
pub use rollback::RollbackStep;
pub use target::{Cache, Known, Reason, Refusal, Since, Target, Verdict, Way};
