//! One file's part in a command's change.

use serde::{Deserialize, Serialize};

use crate::engine::ledger::File;
use crate::rules::weave::{Patch, Share, Snapshot};
use crate::rules::{RepoPath, Revision};
use crate::store::journal::FileId;
use crate::system::content::Content;

/// What is to become of one file.
pub struct Rewrite {
    pub file: FileId,
    pub(super) rev: Revision,
    pub now: Snapshot,
    pub then: Content,
    /// A file in `.ortak` that has the new content already.
    pub(super) staged: Option<RepoPath>,
    /// The landings that get it there. With none, the gate judges it as a write of the actor's.
    pub patches: Vec<Patch>,
    is_as_committed: bool,
    /// It is only named, as a generated file that has to be made again.
    pub(super) is_left: bool,
}

/// A row of the `--json` of the commands that change files.
#[derive(Debug, Serialize, Deserialize)]
pub struct Changed {
    pub path: RepoPath,
    pub change: String,
    /// Where a moved file was.
    pub from: Option<RepoPath>,
    /// It is as `HEAD` has it now.
    pub is_as_committed: bool,
    /// How many lines it gains and loses, where ortak has planned them.
    pub lines: Option<[usize; 2]>,
}

impl Changed {
    pub const LEFT: &str = "left";
}

/// Two absent files are alike, whatever their paths.
fn are_alike(a: &Snapshot, b: &Snapshot) -> bool {
    a == b || (a.mode.is_none() && b.mode.is_none())
}

impl Rewrite {
    /// Returns `None` where the file is like that already, unless the patches take it away and back.
    pub fn new(file: &mut File, then: Content, patches: Vec<Patch>) -> Option<Self> {
        let now = file.weave.current();
        if patches.len() < 2 && are_alike(&now, &then.snapshot) {
            return None;
        }
        file.seal();
        let committed = file.weave.split(|_| Share::LeftOut).before;
        let is_as_committed = are_alike(&committed, &then.snapshot);
        Some(Self { now, then, patches, is_as_committed, is_left: false, ..Self::left(file) })
    }

    /// Names a file in the command's answer, and leaves it as it is.
    pub fn left(file: &File) -> Self {
        let now = Snapshot::absent(file.path().clone());
        Self {
            file: file.id(),
            rev: file.weave.rev(),
            then: now.clone().into(),
            now,
            staged: None,
            patches: Vec::new(),
            is_as_committed: false,
            is_left: true,
        }
    }

    #[must_use]
    pub fn taken_from(self, staged: Option<RepoPath>) -> Self {
        Self { staged, ..self }
    }

    /// The path that the file has, and the one that it will have.
    pub(super) fn paths(&self) -> [&RepoPath; 2] {
        [&self.now.path, &self.then.snapshot.path]
    }

    pub(super) fn moves(&self) -> bool {
        self.now.mode.is_some() && self.then.snapshot.mode.is_some() && self.now.path != self.then.snapshot.path
    }

    /// Whether it empties a path.
    pub(super) fn leaves(&self) -> bool {
        self.moves() || (self.now.mode.is_some() && self.then.snapshot.mode.is_none())
    }

    /// Whether it fills a path that the file isn't at.
    pub(super) fn arrives(&self) -> bool {
        self.moves() || (self.now.mode.is_none() && !self.keeps_content())
    }

    pub(super) fn keeps_content(&self) -> bool {
        self.now.mode == self.then.snapshot.mode && self.now.body == self.then.snapshot.body
    }

    pub(super) fn changes(&self) -> Vec<Changed> {
        let mut rows = Vec::new();
        if self.moves() {
            rows.push(self.row("moved back"));
        }
        if !self.keeps_content() {
            let effect = if self.then.snapshot.mode.is_none() { "deleted" } else { "wrote" };
            rows.push(Changed { lines: self.planned_lines(), ..self.row(effect) });
        }
        if self.is_left {
            rows.push(self.row(Changed::LEFT));
        }
        rows
    }

    fn row(&self, change: &str) -> Changed {
        Changed {
            path: self.then.snapshot.path.clone(),
            change: change.to_owned(),
            from: if self.moves() { Some(self.now.path.clone()) } else { None },
            is_as_committed: self.is_as_committed,
            lines: None,
        }
    }

    fn planned_lines(&self) -> Option<[usize; 2]> {
        let mut added = 0;
        let mut removed = 0;
        for hunk in self.patches.iter().flat_map(|patch| &patch.hunks) {
            added += hunk.added.len();
            removed += hunk.removed.len();
        }
        if added + removed > 0 { Some([added, removed]) } else { None }
    }
}
