//! The agent harnesses that ortak recognises, and the names and paths by which it does so.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::known::{Kind, is_any};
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
    /// Its name, as its makers write it.
    title: &'static str,
    /// What its processes are called, its command first.
    programs: &'static [&'static str],
    /// The variable that has the conversation's id in its shells.
    tag_variable: &'static str,
    /// Whether each of its shells has an id there that its hooks name too.
    tags_every_shell: bool,
}

/// ortak's plugins set this variable, for the harnesses that have none of their own.
const OWN_TAG: &str = "ORTAK_CONVERSATION";

/// What `/proc/PID/comm` says of a harness that Node runs.
const NODE_THREADS: [&str; 2] = ["node", "MainThread"];

impl Harness {
    pub const ALL: [Self; 6] = [Self::Claude, Self::Codex, Self::OpenCode, Self::Copilot, Self::Gemini, Self::Pi];

    fn profile(&self) -> Profile {
        match self {
            Self::Claude => Profile {
                title: "Claude Code",
                programs: &["claude", "claude.exe"],
                tag_variable: "CLAUDE_CODE_SESSION_ID",
                tags_every_shell: true,
            },
            Self::Codex => Profile {
                title: "Codex",
                programs: &["codex", "codex.js", "codex-linux-sandbox", "codex-code-mode-host"],
                tag_variable: "CODEX_THREAD_ID",
                tags_every_shell: true,
            },
            Self::OpenCode => Profile {
                title: "OpenCode",
                programs: &["opencode", "opencode2", "opencode.exe", ".opencode"],
                // Version 2 sets it, and in version 1 ortak's plugin does.
                tag_variable: "OPENCODE_SESSION_ID",
                tags_every_shell: true,
            },
            Self::Copilot => Profile {
                title: "Copilot CLI",
                programs: &["copilot"],
                tag_variable: "COPILOT_AGENT_SESSION_ID",
                // A subagent's shell has an id that no hook names.
                tags_every_shell: false,
            },
            Self::Gemini => Profile {
                title: "Gemini CLI",
                programs: &["gemini", "gemini.js"],
                tag_variable: OWN_TAG,
                tags_every_shell: false,
            },
            Self::Pi => Profile { title: "pi", programs: &["pi"], tag_variable: OWN_TAG, tags_every_shell: true },
        }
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
        if Kind::Searcher.fits(process.program.as_bytes()) || program::is_shell(process) {
            return None;
        }
        let exe = process.exe.as_os_str().as_bytes();
        // Claude Code's installer names the binary after its version, and its older packages run `cli.js`.
        if exe.contains_str("/claude/versions/")
            || program::script(process).is_some_and(|path| path.ends_with(b"/claude-code/cli.js"))
        {
            return Some(Self::Claude);
        }
        let harness =
            Self::named(process.program.as_bytes()).or_else(|| Self::named(process.exe.file_name()?.as_bytes()))?;
        // Other programs have these two names too. pi also ships compiled, and its binary then has the name.
        let is_compiled_pi = harness == Self::Pi && exe.ends_with(b"/pi");
        if matches!(harness, Self::Gemini | Self::Pi) && !program::is_javascript(process) && !is_compiled_pi {
            return None;
        }
        Some(harness)
    }

    /// Whether a process whose `/proc/PID/comm` says this is worth a closer look.
    pub(super) fn may_be_called(comm: &[u8]) -> bool {
        Self::ALL.iter().map(Self::name).chain(NODE_THREADS).any(|name| comm.contains_str(name))
    }

    fn named(name: &[u8]) -> Option<Self> {
        // Codex's release archives name the binary after its platform.
        if name.starts_with(b"codex-") && name.contains_str("-unknown-linux-") {
            return Some(Self::Codex);
        }
        Self::ALL.into_iter().find(|harness| is_any(name, harness.profile().programs))
    }
}
