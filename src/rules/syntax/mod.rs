//! Knows as much of each language as it takes to tell a change of layout from a change of meaning.
//!
//! # Terms
//!
//! - A *token* is a word, a number, a sign, a string or a comment. The spacing before it is its *gap*.
//! - *Tidying* changes only spacing and commas that have no meaning. A [`Layout`] tells whether a change is that.
//! - *Formatting* may also rewrap, reorder and requote, but keeps every word and number. [`Formatting`] tells which
//!   lines of a formatter's change are more than that.
//! - A [`Regrouping`] is some import statements that were sorted, merged or split.
//! - A *digest* is a hash that stands for a word. It is never stored.
//!
//! # Assumptions
//!
//! - It knows strings, comments and brackets, and parses nothing else. In a language that it doesn't know, lines,
//!   indentation and the spaces between words all have a meaning.
//! - Any bytes are read to their end, in linear time.
//! - Lines are counted from zero.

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
