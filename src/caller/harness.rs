//! The agent harnesses that ortak knows by sight.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::known::Trait;
use super::{Process, ProcessId, program};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum, strum::EnumString)]
#[value(rename_all = "lower")]
#[strum(serialize_all = "lowercase")]
pub enum Harness {
    Claude,
    Codex,
    OpenCode,
}

impl Harness {
    pub const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::OpenCode];

    /// As its makers write it.
    pub fn title(&self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::OpenCode => "OpenCode",
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::OpenCode => "opencode",
        }
    }

    /// The harness that a command with this name starts.
    pub fn started_by(command: &std::path::Path) -> Option<Self> {
        Self::named(command.file_name()?.as_bytes())
    }

    /// The id of the conversation that a shell was started for. OpenCode's is set by ortak's plugin.
    pub(super) fn tag_of(&self, shell: ProcessId) -> Option<String> {
        String::from_utf8(shell.variable(self.tag_variable())?).ok()
    }

    pub(super) fn tag_variable(&self) -> &'static str {
        match self {
            Self::Claude => "CLAUDE_CODE_SESSION_ID",
            Self::Codex => "CODEX_THREAD_ID",
            Self::OpenCode => "ORTAK_CONVERSATION",
        }
    }

    /// Whether Claude Code takes a command's output from this file.
    pub(super) fn is_claudes_output(path: &[u8]) -> bool {
        path.contains_str("/claude-") && path.contains_str("/tasks/") && path.ends_with(b".output")
    }

    /// The harness that this process is, or is a launcher or helper of.
    pub(super) fn of(process: &Process) -> Option<Self> {
        if Trait::EmbeddedTool.fits(process.program.as_bytes()) || program::is_shell(process) {
            return None;
        }
        let exe = process.exe.as_os_str().as_bytes();
        // Claude Code's installer names the binary after its version, and its older packages run `cli.js`.
        if exe.contains_str("/claude/versions/")
            || program::script(process).is_some_and(|path| path.ends_with(b"/claude-code/cli.js"))
        {
            return Some(Self::Claude);
        }
        Self::named(process.program.as_bytes()).or_else(|| Self::named(process.exe.file_name()?.as_bytes()))
    }

    fn named(name: &[u8]) -> Option<Self> {
        match name {
            b"claude" | b"claude.exe" => Some(Self::Claude),
            b"codex" | b"codex.js" | b"codex-linux-sandbox" | b"codex-code-mode-host" => Some(Self::Codex),
            b"opencode" | b"opencode.exe" | b".opencode" => Some(Self::OpenCode),
            _ if name.starts_with(b"codex-") && name.contains_str("-unknown-linux-") => Some(Self::Codex),
            _ => None,
        }
    }
}
