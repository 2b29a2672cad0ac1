//! The words that every layer shares, the one error type, and safe access to the covered folder.

mod disk;
mod error;
#[cfg(test)]
pub mod fuzz;
mod names;
mod path;
pub mod text;

pub use disk::{Disk, Fingerprint};
pub use error::{Context, Error, Result};
pub use names::{Revision, SessionId, SessionName, Time};
pub use path::{RepoPath, normalize};
