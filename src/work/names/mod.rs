//! The index of names: what one piece of uncommitted work does to the names that another uses.
//!
//! # Terms
//!
//! - A [`Scene`] is `HEAD` and the weaves with uncommitted work.
//! - A [`Version`] is the files of a scene with some of its marks, such as a branch's, or all of them.
//! - A [`Cause`] is a mark by which a use works in one version and not in another. `publish` turns that into a loan or a
//!   need.
//! - A *break* is a use on one task's new lines that another task's change has made fail.
//!
//! # Assumptions
//!
//! - Nothing is stored. A file is parsed when a lookup first reaches it, so the work follows the uncommitted lines and
//!   what they refer to, and not the size of the project.
//! - No path is locked while anything here runs.

mod altered;
mod breaks;
mod causes;
mod scene;
mod version;
mod watch;

pub use altered::altered_between;
pub use breaks::{Fault, breaks};
pub use causes::{Attempt, Cause};
pub use scene::{Index, Scene};
pub use version::Version;
pub use watch::start_watching;
