//! The writes that no journal sees, on their way past the keeper of copies.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::leaving::note_nested_work;
use super::operation::{Call, Operation};
use super::writes::Writes;
use crate::rules::save::Edit;
use crate::rules::{RepoPath, Result};
use crate::store::kept::{self, Harm};
use crate::system::caller::Caller;

/// What the keeper has heard of one handle on an untracked file, so that most writes needn't ask it.
pub struct Watch {
    /// The thread that opened the file. The writeback of a mapping names none.
    opener: u32,
    /// The greatest harm that the keeper has allowed for so far.
    worst: Mutex<Option<Harm>>,
    /// Its path at its first edit, if that may be an ignore file's.
    rules: OnceLock<Option<RepoPath>>,
}

impl Watch {
    /// A handle that has created its file has no opener, and can destroy nothing by writing.
    pub fn new(opener: Option<u32>) -> Self {
        Self {
            opener: opener.unwrap_or_default(),
            worst: Mutex::new(if opener.is_none() { Some(Harm::Update) } else { None }),
            rules: OnceLock::new(),
        }
    }

    /// Call this after each edit, since an ignore file that is itself untracked counts at once too.
    pub fn after_edit(&self, writes: &Writes, path: impl FnOnce() -> Option<RepoPath>) {
        if let Some(path) = self.rules.get_or_init(|| path().filter(may_hold_ignore_rules)) {
            writes.sources.tracked.changed(path);
        }
    }

    /// Call this before each edit. `path` gives `None` for a file that has been deleted.
    pub fn before_edit(
        &self,
        writes: &Writes,
        tid: u32,
        file: &std::fs::File,
        size: u64,
        edit: Edit,
        path: impl FnOnce() -> Option<RepoPath>,
    ) -> Result<()> {
        let harm = Harm::of(edit, size);
        let is_new = harm == Harm::Empty || *self.worst.lock() < Some(harm);
        let drops = matches!(edit, Edit::Write { offset: 0, data } if kept::drops_something(file, data));
        if !is_new && !drops {
            return Ok(());
        }
        let Some(path) = path() else { return Ok(()) };
        let tid = if tid == 0 { self.opener } else { tid };
        if is_new {
            before_write(writes, tid, &path, harm)?;
            *self.worst.lock() = Some(harm);
        }
        if drops {
            writes.keeper.note_drop(&caller(writes, tid, &path), &path);
        }
        Ok(())
    }
}

fn may_hold_ignore_rules(path: &RepoPath) -> bool {
    matches!(path.name(), b".gitignore" | b"exclude")
}

fn caller(writes: &Writes, tid: u32, path: &RepoPath) -> Arc<Caller> {
    writes.callers.writer(tid, &[path])
}

pub fn before_write(writes: &Writes, tid: u32, path: &RepoPath, harm: Harm) -> Result<()> {
    let kept = writes.keeper.before_write(&|| caller(writes, tid, path), path, harm);
    kept.map_err(|error| writes.refusals.explain(&caller(writes, tid, path), path, error))?;
    note_work(writes, tid, path);
    Ok(())
}

/// Runs the deletion of an untracked file, or a rename over it.
pub fn remove(call: Call, path: &RepoPath, harm: Harm, act: impl FnOnce() -> Result<()>) -> Result<()> {
    let Call { writes, tid, .. } = call;
    let removed = writes.keeper.remove(&|| caller(writes, tid, path), path, harm, act);
    removed.map_err(|error| writes.refusals.explain(&caller(writes, tid, path), path, error))?;
    if harm == Harm::Delete {
        let_go(call, path);
    }
    Ok(())
}

/// Call this for an untracked file or folder that has gone. What was there may have a history from when it was tracked,
/// and be open through a handle from then.
pub fn let_go(call: Call, path: &RepoPath) {
    if call.writes.ledger.files_under(path).is_empty() {
        return;
    }
    let landed = call.tracked(std::slice::from_ref(path), |operation| match operation {
        Some(operation) => land_departures(operation, path),
        None => Ok(()),
    });
    // The name has gone, whatever becomes of its history.
    if let Err(error) = landed {
        tracing::warn!("can't journal that {path} has gone: {error}");
    }
}

/// Journals the actor's deletion of each file at or under this path that has a history and is there no more.
pub fn land_departures(operation: &mut Operation, folder: &RepoPath) -> Result<()> {
    for (path, id) in operation.ledger.files_under(folder) {
        if operation.sources.disk.fingerprint(&path)?.is_file() {
            continue;
        }
        operation.redirect(id, None)?;
        if operation.locked.file(id)?.exists() {
            operation.absorb(id, &path)?;
        }
    }
    Ok(())
}

/// Call this before the rename of an untracked file or folder. Moving it into a cache is as good as deleting it.
pub fn before_move(call: Call, from: &RepoPath, to: &RepoPath) -> Result<()> {
    let Call { writes, tid, .. } = call;
    let moving = writes.keeper.before_move(&|| caller(writes, tid, from), from, to);
    moving.map_err(|error| writes.refusals.explain(&caller(writes, tid, from), from, error))
}

fn note_work(writes: &Writes, tid: u32, path: &RepoPath) {
    if !writes.ledger.is_closed()
        && let Err(error) = note_nested_work(writes, path, || caller(writes, tid, path))
    {
        tracing::warn!("can't note work in a nested repository: {error}");
    }
}

/// `ino` gives the new file's inode.
pub fn note_made(call: Call, path: &RepoPath, ino: impl FnOnce() -> Result<u64>) {
    let Call { writes, tid, .. } = call;
    if writes.keeper.note_made(&|| caller(writes, tid, path), path, ino) {
        note_work(writes, tid, path);
    }
}
