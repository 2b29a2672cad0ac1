//! All that comes with a refusal: its record and report, the owners who hear of it, the arbiter's hearing, and the
//! open errors that stop the line.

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
pub use refusals::{Attempt, Refusals};
pub use untold::Refused;
pub use waits::unread;
