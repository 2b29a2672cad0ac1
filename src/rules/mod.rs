//! The rules by which ortak decides, and the names that every other folder shares.
//!
//! | Module | What it answers |
//! |---|---|
//! | [`weave`] | Which lines has a file had, whose are they, and what does new content do to them? |
//! | [`sight`] | Which of those lines has a session seen? |
//! | [`gate`] | May this writer make this change? |
//! | [`save`] | Where does one program's save stand, from its open to its close? |
//! | [`code`] | Which names does a source file define and use, and where does a use lead? |
//! | [`syntax`] | Is this change only one of layout? |
//! | [`words`] | Has a program's output taken in the work that it had read? |
//!
//! # Terms
//!
//! - A *session* is an agent, the person (`human`), or whoever couldn't be told (`unknown`).
//! - A *landing* is one change to one file. To *land* is to enter the journal and the weave, and makes a [`Revision`].
//! - A [`RepoPath`] is any path inside the checkout, and a [`WorkPath`] is one that can be somebody's work.
//!
//! # Assumptions
//!
//! - Everything here is pure. It does no I/O, has no `unsafe`, and is given the time rather than reading a clock.
//!   `layers.rs` tests that, and that no other folder is named here.
//! - Paths and contents are bytes, which [`text`] makes safe to print.
//! - A type that says it is a stored format keeps its encoding for good.

pub mod code;
mod error;
#[cfg(test)]
pub mod fuzz;
pub mod gate;
mod insight;
mod limits;
mod names;
mod path;
pub mod save;
pub mod sight;
pub mod syntax;
pub mod text;
pub mod weave;
pub mod words;
mod work_path;

pub use error::{Context, Error, Refused, Result, surviving_panic};
pub use insight::Insight;
pub use limits::LIMITS;
pub use names::{Revision, SessionId, SessionName, Time};
pub use path::{RepoPath, normalize};
pub use work_path::{WorkPath, folded_name};
