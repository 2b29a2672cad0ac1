//! The writes that no journal sees, on their way past the keeper of copies.

use std::sync::Arc;

use parking_lot::Mutex;

use super::change::Call;
use super::desk::Writes;
use super::leaving::note_nested_work;
use crate::base::{RepoPath, Result};
use crate::caller::Caller;
use crate::kept::{self, Harm};
use crate::save::Edit;

/// What the keeper has heard of one handle on an untracked file, so that most writes needn't ask it.
pub struct Watch {
    /// The thread that opened the file. The writeback of a mapping names none.
    opener: u32,
    worst: Mutex<Option<Harm>>,
}

impl Watch {
    /// A handle that has created its file has no opener, and can destroy nothing by writing.
    pub fn new(opener: Option<u32>) -> Self {
        Self { opener: opener.unwrap_or_default(), worst: Mutex::new(opener.is_none().then_some(Harm::Update)) }
    }

    /// Comes before each edit. `path` gives `None` for a file that has been deleted.
    pub fn before_edit(
        &self,
        writes: &Writes,
        tid: u32,
        (file, size): (&std::fs::File, u64),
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
    let_go(call, path);
    Ok(())
}

/// For an untracked path that has lost its file. That may still be open through a handle from when it was tracked.
pub fn let_go(call: Call, path: &RepoPath) {
    let Some(id) = call.writes.ledger.file_at(path).filter(|&id| call.writes.inode_of(id).is_some()) else {
        return;
    };
    let let_go = call.change(std::slice::from_ref(path), |change| change.map_or(Ok(()), |it| it.redirect(id, None)));
    // The name has gone, whatever became of the handle.
    let_go.unwrap_or_else(|error| tracing::warn!("can't let go of {path}: {error}"));
}

fn note_work(writes: &Writes, tid: u32, path: &RepoPath) {
    if !writes.ledger.is_closed()
        && let Err(error) = note_nested_work(&writes.ledger, path, || caller(writes, tid, path))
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
