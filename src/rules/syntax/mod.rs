//! As much of each language as it takes to tell a change of layout from a change of meaning. Pure.
//!
//! It knows strings, comments and brackets, and parses nothing else. Any bytes are read to their end, in linear time.
//! Lines are counted from zero.

mod formatting;
mod imports;
mod language;
mod layout;
mod notebook;
mod numbers;
mod python;
mod regrouping;
mod strings;
#[cfg(test)]
mod tests;
mod tokens;
mod wording;

pub use formatting::{Edited, Formatting, Replacement};
pub use language::Language;
pub use layout::Layout;
pub use regrouping::Regrouping;
