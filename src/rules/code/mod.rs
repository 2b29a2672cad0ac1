//! Knows which names a source file defines, imports and uses, and follows a use to its definition.
//!
//! # Terms
//!
//! - An [`Outline`] is what a parser finds in one text: its definitions, its imports and its uses.
//! - A *chain* is a name with those that it is reached through, such as `prices.Cart.total`.
//! - A *member* is a name that belongs to a type, such as a method or a field.
//! - A [`Trail`] is the lookups that lead from a use to its definition, and the one that failed, if any did.
//! - A [`Swap`] is a change that only puts one word for another.
//!
//! # Where things are
//!
//! `parse` and `walk` make an outline, with `signature`. `manifests` makes one of a list of dependencies. `resolve` makes
//! trails. All that differs between languages is in `languages/`.
//!
//! # Assumptions
//!
//! - This is no compiler, and many lookups fail in code that works. So a failure means nothing by itself. It counts only
//!   where the same lookup succeeds in another version of the same files.
//! - Half-written code is the usual input, and gives what can be read of it.
//! - Work is bounded by size and by the parser's steps, never by time.
//! - Lines are counted from zero.

mod files;
mod languages;
mod manifests;
mod outline;
mod parse;
mod resolve;
mod signature;
mod source;
mod swap;
#[cfg(test)]
mod tests;
mod trail;
mod walk;
mod words;

pub use files::{Files, folders_above};
pub use languages::{Family, family_of, is_code};
pub use manifests::manifest_of;
pub use outline::{Chain, Definition, Import, Lines, Outline, Start, Use};
pub use parse::{MAX_BYTES, Obstacle, outline};
pub use resolve::Resolver;
pub use swap::Swap;
pub use trail::{Found, Item, Lookup, Trail};
pub use words::{Words, is_common_member, is_whole_word, mentions};
