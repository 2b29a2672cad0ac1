//! What `undo`, `restore` and `sync` may do when they write back through the mount.

use rustc_hash::FxHashMap;

use super::{Actor, File, Workspace};
use crate::base::Revision;
use crate::caller::ProcessId;
use crate::gate::Gate;
use crate::journal::FileId;

#[derive(Debug, Clone, Copy)]
pub enum Grant {
    /// The ordinary gate.
    Restore,
    /// The content was worked out from this revision, so it needs only that nobody has landed since.
    Undo(Revision),
    /// As for an undo, and no region stands in the way.
    Sync(Revision),
}

/// By the process of the command.
#[derive(Default)]
pub(super) struct Grants(FxHashMap<ProcessId, FxHashMap<FileId, Grant>>);

impl Grant {
    pub(super) fn apply(mut gate: Gate, grant: Self) -> Gate {
        if let Self::Undo(rev) | Self::Sync(rev) = grant {
            (gate.sight.bookmark, gate.strict) = (Some(rev), true);
        }
        if let Self::Sync(_) = grant {
            gate.regions.clear();
        }
        gate
    }
}

impl Grants {
    /// Incoming changes are no session's work, and even the one that asked for them hasn't seen them.
    pub fn is_syncing(&self, process: ProcessId) -> bool {
        self.0.get(&process).is_some_and(|files| matches!(files.values().next(), Some(Grant::Sync(_))))
    }
}

impl Workspace {
    /// Replaces the grants of the actor's process.
    pub fn allow(&mut self, actor: &Actor, files: impl IntoIterator<Item = (FileId, Grant)>) {
        self.grants.0.retain(|process, _| process.is_alive());
        self.grants.0.extend(actor.process().map(|process| (process, files.into_iter().collect())));
    }

    pub(super) fn grant(&self, actor: &Actor, file: &File) -> Option<Grant> {
        self.grants.0.get(&actor.process()?)?.get(&file.id()).copied()
    }
}
