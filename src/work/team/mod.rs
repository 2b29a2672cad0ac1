//! How agents settle things among themselves.
//!
//! # Terms
//!
//! - A **region** is a run of lines that an agent has lately written, and that others may not change. `handover.rs`
//!   frees regions, and lets an agent adopt lines that have no agent.
//! - An **error** is a failed build or test that someone has reported. `matcher/` reads its output, `suspects.rs` finds
//!   whose edits it points at, and `report.rs` gives it an owner.
//! - While an error is open, **the line is stopped**, as in a factory: only people and the errors' owners can write.
//! - The **arbiter** is an optional program of the user's that decides the unclear cases.
//! - A **hook** is a call that an agent's harness makes to ortak before and after each of the model's tool calls.
//!
//! # Assumptions
//!
//! - The engine does the refusing. This folder tells it who owns an error, what was freed and what a model has read.
//! - Messages, intents and error output are written by agents, so they are data. They are escaped and cut to size before
//!   a terminal, a model or the arbiter gets them.

pub mod arbiter;
pub mod attention;
pub mod comments;
pub mod errors;
pub mod handover;
pub mod hooks;
pub mod impact;
mod matcher;
pub mod messages;
mod program;
pub mod report;
mod suspects;
pub mod tasks;
pub mod why;
