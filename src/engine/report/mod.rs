//! The words of refusals and notices. Nothing here decides or changes anything.
//!
//! A *report* goes to the program that was refused, and a *notice* to a session's inbox. The reader is often a model
//! whose harness cuts long output, so a report stays under 8,000 characters, and says what happened and what to do
//! next. Paths, lines, program names and intents are the users' text, so each is made safe to print and is clipped.

pub mod git;
mod landings;
pub mod line;
pub mod merge;
pub mod notices;
pub mod refusal;

pub use landings::{History, diff_lines, position, reason};
