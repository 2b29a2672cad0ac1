//! All that differs between harnesses' hooks. Each harness has a file with one [`Adapter`].

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::{Launch, Payload};
use crate::rules::{RepoPath, Result, SessionName};
use crate::system::caller::ToolCall;
use crate::work::team::hooks::{Answer, Outcome, Read};

pub struct Adapter {
    /// The version in `harness-tests/package.json`.
    pub tested: &'static str,
    pub home: Home,
    /// Where the hooks go: in its home, and in a project.
    pub files: [&'static str; 2],
    pub hooks: Hooks,
    /// Why it wouldn't run the hooks in this file, given its home and the checkout's root.
    pub obstacle: fn(&Path, &Path, Option<&Path>) -> Option<Problem>,
    /// Gives it the hooks for one run.
    pub launch: fn(&mut Launch, &OneRun) -> Result<()>,
    /// A folder in its home that `launch` leaves there, for `setup --remove` to delete.
    pub leftover: Option<&'static str>,
    /// Puts an event in Claude Code's terms.
    pub restate: fn(&mut Value),
    pub tools: Tools,
    /// What the model got from the read tool.
    pub read: fn(&Payload, &Path, RepoPath) -> Option<Read>,
    /// What it got from any other tool.
    pub results: fn(&Payload) -> Vec<&Value>,
    /// What a call would do, where no hook would follow its refusal.
    pub outcomes: fn(&Payload, &Path) -> Vec<Outcome>,
    /// Whether the answer to the hook before a call reaches the model.
    pub hears_before: bool,
    /// What the hook prints, for the harness to give the news to the model.
    pub answer: fn(&Payload, Answer) -> String,
}

/// The folder of its settings: `within` the one that `variable` names, or else `usual` in the user's home.
pub struct Home {
    pub variable: &'static str,
    pub within: &'static str,
    pub usual: &'static str,
}

/// The events that a harness reports, each with how long it is to wait for the hook, in its own unit.
pub type Events = &'static [(&'static str, u32)];

pub enum Hooks {
    /// Commands in a JSON file.
    Commands(Events),
    /// The source of a script, which calls `ortak hook`.
    Plugin(&'static str),
}

/// The names of its tools, by what they do.
pub struct Tools {
    /// The fields that may have a tool's file.
    pub paths: &'static [&'static str],
    pub reads: &'static [&'static str],
    pub writes: &'static [&'static str],
    /// Those whose `command` or `patchText` may be a patch.
    pub patches: &'static [&'static str],
    pub shells: &'static [&'static str],
}

pub struct OneRun<'a> {
    pub name: &'a SessionName,
    /// ortak's own path, and the hook's command line. `None` if the harness has the hooks already.
    pub hook: Option<(&'a str, &'a str)>,
    /// A folder of ortak's own, for files that the harness needs.
    pub folder: PathBuf,
    pub home: PathBuf,
}

#[derive(Serialize)]
pub struct Problem {
    /// "Codex hasn't been told to trust ortak's hooks"
    pub cause: String,
    /// What to run or do.
    pub fix: String,
}

impl Tools {
    pub fn call(&self, payload: &Payload, root: &Path) -> ToolCall {
        let is_among = |names: &[&str]| names.contains(&payload.tool());
        let path = self.paths.iter().find_map(|field| payload.input_path(field, root));
        let patched = super::patch::files(payload.patch()).filter(|_| is_among(self.patches));
        let written = path.clone().filter(|_| is_among(self.writes));
        ToolCall {
            reads: path.filter(|_| is_among(self.reads)),
            writes: written.into_iter().chain(patched.filter_map(|path| payload.path(path, root))).collect(),
            command: payload.input("command").filter(|_| is_among(self.shells)).map(Into::into),
            ..ToolCall::default()
        }
    }
}
