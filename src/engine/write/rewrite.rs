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

impl Rewrite {
    /// `None` where the file is like that already, unless it goes there and back.
    pub fn new(file: &mut File, then: Content, patches: Vec<Patch>) -> Option<Self> {
        let now = file.weave.current();
        if patches.len() < 2 && (now == then.snapshot || now.mode.or(then.snapshot.mode).is_none()) {
            return None;
        }
        file.seal();
        let committed = file.weave.split(|_| Share::LeftOut).before;
        let is_as_committed = committed == then.snapshot || committed.mode.or(then.snapshot.mode).is_none();
        Some(Self { now, then, patches, is_as_committed, is_left: false, ..Self::left(file) })
    }

    pub fn left(file: &File) -> Self {
        let (now, rev) = (Snapshot::absent(file.path().clone()), file.weave.rev());
        let (then, staged, patches) = (now.clone().into(), None, Vec::new());
        Self { file: file.id(), rev, now, then, staged, patches, is_as_committed: false, is_left: true }
    }

    #[must_use]
    pub fn taken_from(self, staged: Option<RepoPath>) -> Self {
        Self { staged, ..self }
    }

    pub(super) fn moves(&self) -> bool {
        self.now.mode.and(self.then.snapshot.mode).is_some() && self.now.path != self.then.snapshot.path
    }

    pub(super) fn leaves(&self) -> bool {
        self.moves() || (self.now.mode.is_some() && self.then.snapshot.mode.is_none())
    }

    pub(super) fn keeps_content(&self) -> bool {
        (self.now.mode, &self.now.body) == (self.then.snapshot.mode, &self.then.snapshot.body)
    }

    pub(super) fn changes(&self) -> impl Iterator<Item = Changed> {
        let then = &self.then.snapshot;
        let effect = if then.mode.is_none() { "deleted" } else { "wrote" };
        let changes = [
            self.moves().then_some("moved back"),
            (!self.keeps_content()).then_some(effect),
            self.is_left.then_some(Changed::LEFT),
        ];
        let hunks = || self.patches.iter().flat_map(|patch| &patch.hunks);
        let lines = [hunks().map(|hunk| hunk.added.len()).sum(), hunks().map(|hunk| hunk.removed.len()).sum()];
        changes.into_iter().flatten().map(move |change| Changed {
            lines: Some(lines).filter(|_| change == effect && lines != [0, 0]),
            path: then.path.clone(),
            change: change.to_owned(),
            from: self.moves().then(|| self.now.path.clone()),
            is_as_committed: self.is_as_committed,
        })
    }
}
