//! The agent harnesses: installing their hooks, and translating what the hooks say.
//!
//! Each has one small file, with its [`adapter::Adapter`]. What a hook does is the same for all, and is in `team/hooks/`.

mod adapter;
mod adapters;
mod claude;
mod codex;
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
mod translate;
mod usual;

pub use command::Launch;
pub use install::{Scope, check, found, install, remove};
pub use payload::Payload;
