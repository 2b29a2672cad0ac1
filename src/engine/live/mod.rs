//! A checkout's live parts, from opening to closing, and how a command reaches them.
//!
//! [`Live`] holds one of each part of the engine. While the checkout is mounted, the daemon has it, and a command
//! sends it a [`Request`] through the control file. Otherwise the command opens a `Live` of its own, and runs the same
//! request there. The store's lock makes sure that there is only one at a time.

mod background;
mod client;
mod lifecycle;
mod renames;

pub use background::start_chores;
pub use client::{Client, REMOUNT, Request, answer};
pub use lifecycle::Live;
pub use renames::TakeRenames;
