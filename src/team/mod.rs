//! How agents settle things among themselves.

pub mod handover;
pub mod impact;
pub mod messages;
pub mod why;
