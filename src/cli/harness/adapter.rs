//! All that differs between harnesses' hooks. Each harness has a file with one [`Adapter`].

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use super::transcript::Transcript;
use super::waking::Waker;
use super::{Launch, Payload};
use crate::rules::{RepoPath, Result, SessionName};
use crate::system::caller::ToolCall;
use crate::work::team::hooks::{Answer, Outcome, Read};

pub struct Adapter {
    /// The version in `harness-tests/package.json`.
    pub tested: &'static str,
    pub home: Home,
    /// The file that the user's hooks go into, relative to its home.
    pub user_file: &'static str,
    /// The file that a project's hooks go into, relative to the checkout's root.
    pub project_file: &'static str,
    pub hooks: Hooks,
    /// The setting that turns all its hooks off, wherever they come from.
    pub switch: Option<Switch>,
    /// How it is made to start a turn when its agent is idle.
    pub waker: Waker,
    /// Says why it wouldn't run the hooks in a file.
    pub obstacle: fn(&Installed) -> Option<Problem>,
    /// Gives it the hooks for one run.
    pub launch: fn(&mut Launch, &OneRun) -> Result<()>,
    /// A folder in its home that `launch` leaves there, for `setup --remove` to delete.
    pub leftover: Option<&'static str>,
    /// Puts an event in Claude Code's terms.
    pub restate: fn(&mut Value),
    pub tools: Tools,
    /// Whether a tool's response has the shape that it has in the tested version. No other counts for anything.
    pub knows_response: fn(&Payload) -> bool,
    /// Reads the end of its transcript, where its hooks don't say all that the model got.
    pub transcript: Option<fn(&Payload) -> Option<Transcript>>,
    /// What the model got from the read tool.
    pub read: fn(&Payload, &Path, RepoPath) -> Option<Read>,
    /// What the model got from any other tool.
    pub results: fn(&Payload) -> Vec<&Value>,
    /// What a call would do, where no hook would follow its refusal.
    pub outcomes: fn(&Payload, &Path) -> Vec<Outcome>,
    /// Whether the answer to the hook before a call reaches the model.
    pub hears_before: bool,
    /// What the hook prints, for the harness to give the news to the model.
    pub answer: fn(&Payload, Answer) -> String,
}

/// How to find the folder of a harness's settings.
pub struct Home {
    /// The variable with which a user chooses another folder.
    pub variable: &'static str,
    /// The path from the folder that the variable names.
    pub within: &'static str,
    /// The path from the user's home folder, for when the variable isn't set.
    pub usual: &'static str,
}

pub struct Switch {
    /// The setting, as a JSON pointer.
    pub pointer: &'static str,
    /// The value with which no hook runs.
    pub off: bool,
    /// The project's files that may have it. The first that does decides, and after them the user's `settings.json`.
    pub project_files: &'static [&'static str],
}

/// A file that has all of ortak's hooks.
pub struct Installed<'a> {
    pub file: &'a Path,
    /// The folder of the harness's settings.
    pub home: &'a Path,
    /// The root of the checkout that the harness would work in, if one is known.
    pub root: Option<&'a Path>,
}

/// The events that a harness reports, each with how long it is to wait for the hook, in its own unit.
pub type Events = &'static [(&'static str, u32)];

pub enum Hooks {
    /// The hooks are commands in a JSON file.
    Commands(Events),
    /// This is the source of a script, which calls `ortak hook`.
    Plugin(&'static str),
}

/// The names of its tools, by what they do.
pub struct Tools {
    /// The fields that may have a tool's file.
    pub paths: &'static [&'static str],
    pub reads: &'static [&'static str],
    pub writes: &'static [&'static str],
    /// The tools whose `command` or `patchText` may be a patch.
    pub patches: &'static [&'static str],
    pub shells: &'static [&'static str],
}

/// What an adapter needs to start its harness under `ortak run`.
pub struct OneRun<'a> {
    pub name: &'a SessionName,
    /// The hook to add. It is absent if the harness's own settings have it already.
    pub hook: Option<HookCommand>,
    /// A folder of ortak's own, for files that the harness needs.
    pub folder: PathBuf,
    pub home: PathBuf,
}

pub struct HookCommand {
    /// ortak's own path.
    pub program: String,
    /// The whole command line, for a shell.
    pub line: String,
}

/// Why a harness won't run ortak's hooks.
#[derive(Serialize)]
pub struct Problem {
    /// A sentence such as "Codex hasn't been told to trust ortak's hooks".
    pub cause: String,
    /// What to run or do.
    pub fix: String,
}

impl Tools {
    /// Finds the files and the command of the tool call that the payload is about.
    pub fn call(&self, payload: &Payload, root: &Path) -> ToolCall {
        let tool = payload.tool();
        let path = self.paths.iter().find_map(|field| payload.input_path(field, root));
        let mut call = ToolCall::default();
        if self.reads.contains(&tool) {
            call.reads = path.clone();
        }
        if self.writes.contains(&tool) {
            call.writes.extend(path);
        }
        if self.patches.contains(&tool) {
            for typed in super::patch::files(payload.patch()) {
                call.writes.extend(payload.path(typed, root));
            }
        }
        if self.shells.contains(&tool) {
            call.command = payload.input("command").map(str::to_owned);
        }
        call
    }
}
