//! The agent harnesses: installing their hooks, and translating what the hooks say.
//!
//! # Terms
//!
//! - A **harness** is a program that runs agents, such as Claude Code. At each **event**, such as a tool call, it runs a
//!   **hook**, which is `ortak hook`. A harness that has no hooks loads a **plugin** that runs the same command.
//! - A [`Payload`] is the JSON that the hook is given, put into Claude Code's terms. The hook's **answer** is what it
//!   prints, for the harness to pass on to the model.
//! - A **script** is a program that the model writes and its harness runs, and that calls tools. The model gets only
//!   what the script prints. A **transcript** is the file in which a harness records what it has sent to the model.
//! - An [`adapter::Adapter`] is all that differs between harnesses. Each harness has one small file with its own.
//!
//! # Assumptions
//!
//! - A hook must never break its harness. A field that is missing or of another type counts as not given.
//! - Only text that reached the model counts as seen, so where an adapter can't be sure it reports less.
//! - A file of settings is the user's. Nothing in it changes but ortak's own entries.
//!
//! What ortak does about an event is the same for every harness, and is in `work/team/hooks/`.

mod adapter;
mod adapters;
mod claude;
mod codex;
mod codex_transcript;
mod command;
mod copilot;
mod files;
mod gemini;
mod install;
mod launch;
mod opencode;
mod patch;
mod payload;
mod pi;
mod plugin;
mod settings;
mod transcript;
mod translate;
mod usual;
mod waking;

pub use command::Launch;
pub use install::{Scope, check, found, install, remove, tested_version};
pub use payload::Payload;
pub use waking::await_prompt;
