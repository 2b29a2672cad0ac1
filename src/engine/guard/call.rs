//! A git process in this checkout: its arguments, and what they name.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use crate::engine::ledger::Ledger;
use crate::rules::{RepoPath, normalize};
use crate::system::caller::{Caller, Callers, ProcessId};
use crate::system::git::{Invocation, Named};

pub struct GitCall<'a> {
    pub invocation: Invocation,
    pub root: &'a Path,
    /// The folder that it was run in, as far as its shell told it.
    pub start: Option<PathBuf>,
    /// The git process that started it.
    pub parent: Option<ProcessId>,
}

impl<'a> GitCall<'a> {
    /// The call of a process that is taking the lock file `locked`. Returns `None` if that isn't git, or is git in
    /// another worktree, which shares this `.git` and has its own index and `HEAD`.
    pub fn of(callers: &Callers, root: &'a Path, caller: &Caller, locked: &RepoPath) -> Option<Self> {
        let process = &caller.process;
        if !process.is_git() {
            return None;
        }
        let is_our_lock = matches!(locked.as_bytes(), b".git/index.lock" | b".git/HEAD.lock");
        if !is_our_lock && process.id.cwd().as_deref() != Some(root) {
            return None;
        }
        if process.id.variable("GIT_DIR").is_some_and(|folder| folder.contains_str(".git/worktrees/")) {
            return None;
        }
        let invocation = Invocation::parse(&process.args);
        let parent = process.id.parent().map(|parent| callers.identify(parent.pid));
        let parent = parent.filter(|parent| parent.process.is_git());

        // git has moved to the root by now, so its first folder is worked out from its shell's and from each `-C`.
        let mut start = PathBuf::new();
        if let Some(shell_folder) = process.id.variable("PWD") {
            start.push(shell_folder.to_path_lossy());
        }
        if let Some(parent) = &parent {
            // An alias's `-C` is among its parent's arguments.
            start.push(Invocation::parse(&parent.process.args).folder);
        }
        start.push(&invocation.folder);
        let start = normalize(&start);
        let start = if start.starts_with(root) { Some(start) } else { None };
        Some(Self { invocation, root, start, parent: parent.map(|parent| parent.process.id) })
    }

    /// The call of a git that is still looking for its repository, and so hasn't left the folder that it was run in.
    pub fn starting(callers: &Callers, root: &'a Path, caller: &Caller) -> Option<Self> {
        let process = &caller.process;
        if !process.is_git() {
            return None;
        }
        let start = process.id.cwd().filter(|folder| folder.starts_with(root))?;
        let parent = process.id.parent().filter(|parent| callers.identify(parent.pid).process.is_git());
        Some(Self { invocation: Invocation::parse(&process.args), root, start: Some(start), parent })
    }

    /// What a word among the arguments stands for. `branch` is the one that is checked out.
    pub fn named(&self, ledger: &Ledger, word: &[u8], branch: Option<&BString>) -> Named {
        if word == b"HEAD" || word == b"@" || branch.is_some_and(|branch| branch == word) {
            Named::CurrentBranch
        } else if !ledger.sources.project.has_ref(word) && self.is_path(ledger, word) {
            Named::Path
        } else {
            Named::Other
        }
    }

    /// Whether a word is a pattern, or names something from where git was started.
    pub fn is_path(&self, ledger: &Ledger, word: &[u8]) -> bool {
        if word.starts_with(b":") || word.find_byteset("*?[").is_some() {
            return true;
        }
        let start = self.start.as_deref().unwrap_or(self.root);
        let whole = normalize(&start.join(word.to_path_lossy()));
        let Ok(inside) = whole.strip_prefix(self.root) else { return false };
        let path = RepoPath::cleaned(inside.as_os_str().as_encoded_bytes());
        let is_on_disk = matches!(ledger.sources.disk.stat(&path), Ok(Some(_)));
        is_on_disk || !ledger.files_under(&path).is_empty()
    }
}
