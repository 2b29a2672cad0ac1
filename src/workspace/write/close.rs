//! Flush, fsync and release: when a handle's writes become a landing.
//!
//! A flush comes with every dup and fork, so it lands what was written and later writes amend that.

use rustc_hash::FxHashMap;

use super::{Cache, Handle, Writer, WriterId};
use crate::base::Result;
use crate::workspace::live::{State, surviving_panic};
use crate::workspace::{Live, Workspace};

impl Live {
    pub fn flush(&self, id: WriterId, tid: u32) -> Result<Cache> {
        self.on_close(id, |workspace, writer| {
            // A child that inherited the handle says nothing about whether its parent has finished.
            if writer.draft.as_ref().and_then(|draft| draft.awaits).is_some_and(|process| !process.has_thread(tid)) {
                return Ok(Cache::Kept);
            }
            writer.flushed = true;
            // A shell flushes once between its truncation and its first write.
            if writer.wrote {
                workspace.finish(writer)
            } else {
                writer.handle.refused.clone().map_or(Ok(Cache::Kept), Err)
            }
        })
    }

    pub fn fsync(&self, id: WriterId) -> Result<Cache> {
        // What has been reported as safe on the disk is never rolled back.
        let cache =
            self.on_close(id, |workspace, writer| workspace.finish(writer).inspect(|_| writer.origin = None))?;
        self.sync_journal().map(|()| cache)
    }

    pub fn release(&self, id: WriterId) -> Cache {
        let cache = self.locked(self.state.lock(), |state| match state {
            State::Open(workspace) => workspace.release(id),
            State::Closed(handles) => handles.remove(&id).map_or(Cache::Kept, |_| Cache::Kept),
        });
        self.turn.notify_all();
        cache
    }

    fn on_close(&self, id: WriterId, work: impl FnOnce(&mut Workspace, &mut Writer) -> Result<Cache>) -> Result<Cache> {
        self.locked(self.state.lock(), |state| match state {
            State::Open(workspace) => workspace.with_writer(id, work),
            State::Closed(handles) => {
                handles.get(&id).and_then(|handle| handle.refused.clone()).map_or(Ok(Cache::Kept), Err)
            }
        })
    }
}

impl Workspace {
    /// Lands everything that the handle has done so far.
    fn finish(&mut self, writer: &mut Writer) -> Result<Cache> {
        writer.handle.refused.clone().map_or(Ok(()), Err)?;
        let cache = self.finish_draft(writer, None)?;
        self.land_writer(writer).map(|()| cache)
    }

    pub(super) fn land_writer(&mut self, writer: &mut Writer) -> Result<()> {
        for &id in &writer.files {
            let file = self.file(id)?;
            let path = file.path().clone();
            if file
                .activity
                .unlanded
                .as_ref()
                .is_some_and(|unlanded| unlanded.writer == writer.id && !unlanded.in_place)
            {
                self.land_unlanded(id)?;
            }
            self.tracked.changed_by_name(&path);
        }
        writer.wrote = false;
        Ok(())
    }

    pub(super) fn release(&mut self, id: WriterId) -> Cache {
        let Some(mut writer) = self.writers.remove(&id) else { return Cache::Kept };
        let was_refused = writer.handle.refused.is_some();
        let cache = surviving_panic(|| self.finish(&mut writer)).unwrap_or_else(|error| {
            if !was_refused {
                tracing::warn!("at the close of a file: {error}");
            }
            // What it wrote straight through is in the file, and must still get its landing.
            self.backlog.files.extend(&writer.files);
            Cache::Stale
        });
        for file in writer.files {
            self.files.entry(file).and_modify(|file| file.activity.writers.retain(|other| *other != id));
        }
        self.unsaved.landings |= writer.changed;
        cache
    }

    /// A release is asynchronous, so a command may overtake it.
    pub(in crate::workspace) fn land_flushed(&mut self) -> Result<()> {
        let flushed: Vec<_> =
            self.writers.values().filter(|writer| writer.flushed && writer.changed).map(|writer| writer.id).collect();
        flushed.into_iter().try_for_each(|id| self.with_writer(id, Self::land_writer))
    }

    /// Settles every open handle, which from now on passes straight through.
    pub(in crate::workspace) fn detach_writers(&mut self) -> FxHashMap<WriterId, Handle> {
        let ids: Vec<_> = self.writers.keys().copied().collect();
        let detach = |id| {
            let handle = self.with_writer(id, |workspace, writer| {
                let refused = workspace
                    .finish(writer)
                    .err()
                    .filter(|_| writer.handle.refused.is_some() || writer.draft.is_some());
                Ok(Handle { refused, ..writer.handle.clone() })
            });
            Some((id, handle.ok()?))
        };
        ids.into_iter().filter_map(detach).collect()
    }
}
