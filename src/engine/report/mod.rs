//! The words of refusals and notices. It decides nothing, and changes nothing.

pub mod git;
mod landings;
pub mod line;
pub mod merge;
pub mod notices;
pub mod refusal;

pub use landings::{History, diff_lines, position, reason};
