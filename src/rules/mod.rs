//! The rules, with no I/O and no clock, and the names that every other folder shares.

mod error;
#[cfg(test)]
pub mod fuzz;
pub mod gate;
mod insight;
mod limits;
mod names;
mod path;
pub mod save;
pub mod sight;
pub mod syntax;
pub mod text;
pub mod weave;
mod work_path;

pub use error::{Context, Error, Refused, Result, surviving_panic};
pub use insight::Insight;
pub use limits::LIMITS;
pub use names::{Revision, SessionId, SessionName, Time};
pub use path::{RepoPath, normalize};
pub use work_path::{WorkPath, folded_name};
