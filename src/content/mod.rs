//! What a file holds, and where that is read from.

mod bytes;
mod sources;

pub use bytes::{Content, token};
pub use sources::Sources;
