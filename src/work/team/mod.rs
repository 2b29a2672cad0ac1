//! How agents settle things among themselves.

pub mod arbiter;
pub mod errors;
pub mod handover;
pub mod hooks;
pub mod impact;
mod matcher;
pub mod messages;
pub mod report;
mod suspects;
pub mod why;
