//! The agent harnesses that ortak knows by sight.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::known::{Trait, is_any};
use super::{Process, ProcessId, program};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, clap::ValueEnum, strum::EnumString)]
#[value(rename_all = "lower")]
#[strum(serialize_all = "lowercase")]
pub enum Harness {
    Claude,
    Codex,
    OpenCode,
    Copilot,
    Gemini,
    Pi,
}

struct Profile {
    /// As its makers write it.
    title: &'static str,
    /// What its processes are called, its command first.
    programs: &'static [&'static str],
    /// What has the conversation's id in its shells.
    tag_variable: &'static str,
    /// Whether each of its shells has that.
    tags_every_shell: bool,
}

/// Set by ortak's plugins.
const OWN_TAG: &str = "ORTAK_CONVERSATION";

impl Harness {
    pub const ALL: [Self; 6] = [Self::Claude, Self::Codex, Self::OpenCode, Self::Copilot, Self::Gemini, Self::Pi];

    fn profile(&self) -> Profile {
        let (title, programs, tag_variable, tags_every_shell): (_, &[_], _, _) = match self {
            Self::Claude => ("Claude Code", &["claude", "claude.exe"], "CLAUDE_CODE_SESSION_ID", true),
            Self::Codex => (
                "Codex",
                &["codex", "codex.js", "codex-linux-sandbox", "codex-code-mode-host"],
                "CODEX_THREAD_ID",
                true,
            ),
            Self::OpenCode => ("OpenCode", &["opencode", "opencode.exe", ".opencode"], OWN_TAG, true),
            // A subagent's shell has an id that no hook names.
            Self::Copilot => ("Copilot CLI", &["copilot"], "COPILOT_AGENT_SESSION_ID", false),
            Self::Gemini => ("Gemini CLI", &["gemini", "gemini.js"], OWN_TAG, false),
            Self::Pi => ("pi", &["pi"], OWN_TAG, true),
        };
        Profile { title, programs, tag_variable, tags_every_shell }
    }

    pub fn title(&self) -> &'static str {
        self.profile().title
    }

    pub fn name(&self) -> &'static str {
        self.profile().programs[0]
    }

    /// The harness that a command with this name starts.
    pub fn started_by(command: &std::path::Path) -> Option<Self> {
        Self::named(command.file_name()?.as_bytes())
    }

    /// The id of the conversation that a shell was started for.
    pub(super) fn tag_of(&self, shell: ProcessId) -> Option<String> {
        String::from_utf8(shell.variable(self.tag_variable())?).ok()
    }

    pub(super) fn tag_variable(&self) -> &'static str {
        self.profile().tag_variable
    }

    pub(super) fn tags_every_shell(&self) -> bool {
        self.profile().tags_every_shell
    }

    /// Whether Claude Code takes a command's output from this file.
    pub(super) fn is_claudes_output(path: &[u8]) -> bool {
        path.contains_str("/claude-") && path.contains_str("/tasks/") && path.ends_with(b".output")
    }

    /// The harness that this process is, or is a launcher or helper of.
    pub(super) fn of(process: &Process) -> Option<Self> {
        if Trait::Searcher.fits(process.program.as_bytes()) || program::is_shell(process) {
            return None;
        }
        let exe = process.exe.as_os_str().as_bytes();
        // Claude Code's installer names the binary after its version, and its older packages run `cli.js`.
        if exe.contains_str("/claude/versions/")
            || program::script(process).is_some_and(|path| path.ends_with(b"/claude-code/cli.js"))
        {
            return Some(Self::Claude);
        }
        let named =
            Self::named(process.program.as_bytes()).or_else(|| Self::named(process.exe.file_name()?.as_bytes()));
        // Other programs have these names too.
        named.filter(|harness| !matches!(harness, Self::Gemini | Self::Pi) || program::is_javascript(process))
    }

    fn named(name: &[u8]) -> Option<Self> {
        let is_release = name.starts_with(b"codex-") && name.contains_str("-unknown-linux-");
        Self::ALL
            .into_iter()
            .find(|harness| is_any(name, harness.profile().programs))
            .or(is_release.then_some(Self::Codex))
    }
}
