//! The grants under which commands write back through the mount.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::caller::ProcessId;
use crate::gate::Grant;
use crate::journal::FileId;
use crate::roster::Actor;

/// By the process of the command. Its lock comes last.
#[derive(Default)]
pub struct Grants(Mutex<FxHashMap<ProcessId, FxHashMap<FileId, Grant>>>);

impl Grants {
    /// Replaces the grants of the actor's process.
    pub fn allow(&self, actor: &Actor, files: impl IntoIterator<Item = (FileId, Grant)>) {
        let mut gone: Vec<_> = self.0.lock().keys().copied().collect();
        gone.retain(|process| !process.is_alive());
        let mut grants = self.0.lock();
        grants.retain(|process, _| !gone.contains(process));
        grants.extend(actor.process().map(|process| (process, files.into_iter().collect())));
    }

    pub(super) fn of(&self, actor: &Actor, file: FileId) -> Option<Grant> {
        self.0.lock().get(&actor.process()?)?.get(&file).copied()
    }

    /// Incoming changes are no session's work, and even the one that asked for them hasn't seen them.
    pub(super) fn is_syncing(&self, process: ProcessId) -> bool {
        self.0.lock().get(&process).is_some_and(|files| matches!(files.values().next(), Some(Grant::Sync(_))))
    }
}
