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
    /// `None` also for git in another worktree, which shares this `.git` and has its own index and `HEAD`.
    pub fn of(callers: &Callers, root: &'a Path, caller: &Caller, locked: &RepoPath) -> Option<Self> {
        let process = &caller.process;
        let is_ours = || {
            matches!(locked.as_bytes(), b".git/index.lock" | b".git/HEAD.lock")
                || process.id.cwd().as_deref() == Some(root)
        };
        let is_elsewhere =
            || process.id.variable("GIT_DIR").is_some_and(|folder| folder.contains_str(".git/worktrees/"));
        if !process.is_git() || !is_ours() || is_elsewhere() {
            return None;
        }
        let invocation = Invocation::parse(&process.args);
        let parent =
            process.id.parent().map(|parent| callers.identify(parent.pid)).filter(|parent| parent.process.is_git());
        // git has moved to the root by now. An alias's `-C` is among its parent's arguments.
        let folder = parent
            .as_ref()
            .map(|parent| Invocation::parse(&parent.process.args).folder)
            .unwrap_or_default()
            .join(&invocation.folder);
        let shell_folder =
            process.id.variable("PWD").map(|folder| folder.to_path_lossy().into_owned()).unwrap_or_default();
        let start = Some(normalize(&shell_folder.join(folder))).filter(|start| start.starts_with(root));
        Some(Self { invocation, root, start, parent: parent.map(|parent| parent.process.id) })
    }

    /// For git that is still looking for its repository, and so hasn't left the folder that it was run in.
    pub fn starting(callers: &Callers, root: &'a Path, caller: &Caller) -> Option<Self> {
        let process = &caller.process;
        if !process.is_git() {
            return None;
        }
        let start = process.id.cwd().filter(|folder| folder.starts_with(root))?;
        let parent = process.id.parent().filter(|parent| callers.identify(parent.pid).process.is_git());
        Some(Self { invocation: Invocation::parse(&process.args), root, start: Some(start), parent })
    }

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
        let whole = normalize(&self.start.as_deref().unwrap_or(self.root).join(word.to_path_lossy()));
        let exists = |path: RepoPath| {
            ledger.sources.disk.stat(&path).is_ok_and(|found| found.is_some()) || !ledger.files_under(&path).is_empty()
        };
        word.starts_with(b":")
            || word.find_byteset("*?[").is_some()
            || whole
                .strip_prefix(self.root)
                .is_ok_and(|path| exists(RepoPath::cleaned(path.as_os_str().as_encoded_bytes())))
    }
}
