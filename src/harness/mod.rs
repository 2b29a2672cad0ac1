//! Claude Code, Codex and OpenCode: installing their hooks, and translating what the hooks say.
//!
//! Each harness has one small file. What a hook does is the same for all, and is in `team/hooks/`.

mod claude;
mod codex;
mod command;
mod files;
mod install;
mod launch;
mod opencode;
mod patch;
mod payload;
mod settings;
mod translate;

pub use command::Launch;
pub use install::{Scope, check, found, install, remove};
pub use payload::Payload;
