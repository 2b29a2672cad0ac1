//! What a file holds, and where that is read from.
//!
//! # Terms
//!
//! - A [`Content`] is one state of a file. Text goes into the weave line by line.
//! - Anything else goes into the weave as one line, its **token**. That is a hash of the bytes, and the journal keeps the
//!   bytes themselves as a **blob**.
//! - A **large** file is past `journal.max_file_mb`, and has no blob. Its token is made from its size, its two ends and
//!   the time at which it was modified.
//! - [`Sources`] are the two places that content is read from: the covered folder and the project's repository.
//!
//! # Assumptions
//!
//! Nothing here starts a process or goes through the mount, so git's filters can't be run. A file may change while it
//! is read, so its fingerprint is taken first.

mod bytes;
mod definitions;
mod ignored_reads;
mod marks;
mod sources;

pub use bytes::{Content, token};
pub use marks::is_placeholder_name;
pub use sources::Sources;
