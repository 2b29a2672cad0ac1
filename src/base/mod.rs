//! The words that every layer shares, the one error type, and safe access to the covered folder.

mod disk;
mod error;
#[cfg(test)]
pub mod fuzz;
pub mod heap;
mod insight;
pub mod memo;
pub mod mount_table;
mod names;
mod oid;
mod path;
pub mod text;
mod work_path;

pub use disk::{Disk, Fingerprint, by_descriptor};
pub use error::{Context, Error, Result, surviving_panic};
pub use insight::Insight;
pub use names::{Revision, SessionId, SessionName, Time};
pub use oid::AsOid;
pub use path::{RepoPath, normalize};
pub use work_path::{WorkPath, folded_name};
