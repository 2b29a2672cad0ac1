//! What a file holds, and where that is read from.

mod bytes;
mod ignored_reads;
mod marks;
mod sources;

pub use bytes::{Content, token};
pub use marks::is_placeholder_name;
pub use sources::Sources;
