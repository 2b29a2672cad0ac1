//! What follows once the gate or the git guard has decided to refuse a call. The decision itself is made in
//! `rules::gate` and `engine::guard`, and the words are in `engine::report`.
//!
//! - `refusals` journals the refusal, and returns the error for the call. Start reading there.
//! - The *report* explains it. `letters` writes that to the refused program's stderr, which is its *listener*.
//! - `untold` keeps the report until a hook has shown it to the agent's model.
//! - `waits` tells the owner of a region that it is wanted, and the refused agent when it has come free.
//! - The *arbiter* is a program that rules on conflicts over regions. An *appeal* is one question to it, and a
//!   *hearing* is the time until it has answered. A call that waits for that is *adjourned*, and is made again.
//! - The *line* is everyone's writing, which is *stopped* while an error that somebody has reported is open.
//!
//! Two things are assumed throughout. The kernel repeats a call that names a path once after `ESTALE`, so such a refusal
//! comes twice and is reported once. And most of this runs with paths locked, so whatever reads `/proc` or writes to a
//! program is put off until they are free.

mod appeal;
mod hearing;
mod letters;
mod line;
mod refusals;
mod untold;
mod waits;

pub use appeal::{Appeal, MAX_PARTIES, Party};
pub use hearing::{Hearing, patiently};
pub use letters::Listener;
pub use line::OpenErrors;
pub use refusals::{Attempt, Grounds, Refusals};
pub use untold::{Delivery, UntoldRefusal};
pub use waits::unread;
