//! Comments on lines and files, as in the review of a pull request.
//!
//! # Terms
//!
//! - A **thread** is a comment with its replies. It is tied to one line of a weave, and never to a text or a number, so
//!   it can't be taken for a comment on a line that only looks the same.
//! - Its **recipient** is whoever answers for that line. Each comment reaches the others in its thread as a message.
//! - A **draft** is a thread that nobody has been told of. A **review** sends all of a session's drafts at once.
//!
//! `target.rs` finds a new thread's line and recipient, `listing.rs` says where that line is now, and `sending.rs` has
//! the requests that write.

mod listing;
mod sending;
mod target;

pub use listing::{Listed, Place, ThreadInfo, Threads};
pub use sending::{Discard, Open, Recipient, Reply, SendReview, Sent};
pub use target::{Anchor, Foretell, Foretold, Spot, Target, has_agent, tasks_in};
