//! The life of a save, as a state machine. Pure: the time is a parameter, and a [`Target`] answers every question
//! about the file and carries out every effect on it.
//!
//! [`Saves`] takes the events of one inode, and decides whose turn it is and which save a handle belongs to.
//! `state` names what one save can be, `advance` moves it on, and `departure` covers saves that begin by taking
//! the file away from its path.

mod advance;
mod departure;
mod draft;
mod edit;
mod inode;
mod pace;
mod state;
mod target;
#[cfg(test)]
mod tests;

pub use departure::{Arrival, Departure};
pub use edit::{Access, Call, Edit, HandleId, MAX_WRITE, Manner, SaveId, Source};
pub use inode::{Event, Saves};
pub use target::{Cache, Reason, Refusal, Since, Target, Way};
