//! A path gets a file: by a create, a symlink or a hard link. Also a change of mode.

use std::sync::Arc;

use super::{Clear, ONE_SAVE, WriterId};
use crate::base::{RepoPath, Result, SessionId};
use crate::caller::ProcessId;
use crate::gate::Objection;
use crate::journal::{FileId, Op};
use crate::weave::Mode;
use crate::workspace::file::{Last, Unlanded};
use crate::workspace::refuse::{Attempt, Reason};
use crate::workspace::{Actor, File, Live, Workspace};

/// An empty path that the gate has let a session fill.
pub(super) enum Vacancy {
    /// The session has just deleted this file, or moved it to a backup: it is saving it.
    MidSave(FileId),
    Free,
}

impl Last {
    /// Whether it took the file from this path a moment ago.
    fn may_begin_save(&self, path: &RepoPath) -> bool {
        self.time.age() < ONE_SAVE && self.patch.takes_file() && &self.patch.before.path == path
    }

    /// Whether it was a delete or a backup, as opposed to a move that is meant to last.
    fn is_resumed_by(&self, process: Option<ProcessId>, path: &RepoPath) -> bool {
        let backup = self.patch.after.path.name();
        let is_backup = self.process == process || backup.starts_with(path.name());
        Op::of(&self.patch) == Op::Delete || (is_backup && backup != path.name())
    }
}

impl File {
    /// The session whose running program has just made this file as the backup of one that it is saving.
    pub(in crate::workspace) fn backed_up_by(&self) -> Option<SessionId> {
        let last = self.last.as_ref().filter(|last| last.time.age() < ONE_SAVE)?;
        let (old, new) = (last.patch.before.path.name(), last.patch.after.path.name());
        let is_backup = self.activity.is_leftover || (new != old && new.starts_with(old));
        (is_backup && last.process?.exists()).then_some(last.session)
    }
}

impl Live {
    pub fn create(
        &self,
        tid: u32,
        path: &RepoPath,
        flags: i32,
        act: impl FnOnce() -> Result<Arc<std::fs::File>>,
    ) -> Result<Option<WriterId>> {
        if !self.is_tracked(path) {
            self.guard_lock(tid, path)?;
            return self.untracked(&[path], act).map(|_| None);
        }
        self.change(
            tid,
            &[path],
            act,
            |act| act().map(|_| None),
            |workspace, actor, act| {
                let (id, file) = workspace.fill(actor, path, act)?;
                let writer = workspace.add_writer(actor.clone(), file, [id].into(), flags)?;
                (writer.clear, writer.changed, writer.rewrites, writer.claims) =
                    (Clear::All, true, true, !writer.handle.appends);
                let (left, writer) = ((writer.inode, 0), writer.id);
                workspace.file(id)?.activity.unlanded =
                    Some(Unlanded { actor: actor.clone(), writer, in_place: false, left });
                workspace.stamp_unlanded(id, left);
                Ok(Some(writer))
            },
        )
    }

    pub fn symlink(&self, tid: u32, path: &RepoPath, _target: &[u8], act: impl FnOnce() -> Result<()>) -> Result<()> {
        if !self.is_tracked(path) {
            return self.untracked(&[path], act);
        }
        self.change(tid, &[path], act, |act| act(), |workspace, actor, act| workspace.fill_and_land(actor, path, act))
    }

    pub fn link(&self, tid: u32, from: &RepoPath, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let (tracks_from, tracks_to) = (self.is_tracked(from), self.is_tracked(to));
        if !tracks_from && !tracks_to {
            return self.untracked(&[to], act);
        }
        self.change(
            tid,
            &[to],
            act,
            |act| act(),
            |workspace, actor, act| {
                // With a history, the file is found by its inode when it is opened under the new name.
                if tracks_from {
                    workspace.prepare(from)?;
                }
                if tracks_to { workspace.fill_and_land(actor, to, act) } else { act() }
            },
        )
    }

    pub fn chmod(&self, tid: u32, path: &RepoPath, mode: u32, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let mode = Mode::from_bits(mode & !libc::S_IFMT);
        if !self.is_tracked(path)
            || self.disk().fingerprint(path).is_ok_and(|found| Mode::from_bits(found.mode) == mode)
        {
            return act();
        }
        self.change(
            tid,
            &[path],
            act,
            |act| act(),
            |workspace, actor, act| {
                let unlanded =
                    workspace.file_at(path).and_then(|id| workspace.files.get(&id)?.activity.unlanded.as_ref());
                if unlanded.is_some_and(|unlanded| unlanded.actor.session == actor.session && !unlanded.in_place) {
                    return act();
                }
                let twins = workspace.prepare_other_names(path)?;
                let id = workspace.claim(actor, path)?;
                let file = workspace.file(id)?;
                // A program such as `install` sets the mode as the last step of its save.
                let save = file
                    .last
                    .as_ref()
                    .filter(|last| last.process == actor.process() && last.time.age() < ONE_SAVE)
                    .and_then(|last| last.writer);
                let snapshot = crate::weave::Snapshot { mode: Some(mode), ..file.weave.current() };
                let proposal = workspace.pass(actor, id, path, snapshot.into())?;
                act()?;
                twins.iter().try_for_each(|(twin, name)| workspace.absorb(*twin, name, actor, None))?;
                if save.is_some() { workspace.absorb(id, path, actor, save) } else { workspace.land(actor, proposal) }
            },
        )
    }

    pub fn folder_changed(&self, path: &RepoPath) {
        self.tracked.changed(path);
    }

    /// A change to names that aren't tracked, which may still change what is.
    pub(super) fn untracked<T>(&self, paths: &[&RepoPath], act: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = act();
        paths.iter().for_each(|path| self.tracked.changed_by_name(path));
        result
    }
}

impl Workspace {
    /// The tracked hard links to a file, which change with it.
    fn prepare_other_names(&mut self, path: &RepoPath) -> Result<Vec<(FileId, RepoPath)>> {
        let Some(stat) = self.disk.stat(path)?.filter(|stat| stat.st_nlink > 1) else { return Ok(Vec::new()) };
        let others = self.linked_names(path, stat.st_ino);
        others.into_iter().map(|name| Ok((self.prepare(&name)?, name))).collect()
    }

    /// Lets `act` put a file at an empty path, and says which file that is. It hasn't landed yet.
    fn fill<T>(&mut self, actor: &Actor, path: &RepoPath, act: impl FnOnce() -> Result<T>) -> Result<(FileId, T)> {
        let vacancy = self.vacancy(actor, path)?;
        let id = match vacancy {
            Vacancy::MidSave(id) => id,
            Vacancy::Free => self.admit(actor, path).and_then(|()| self.prepare(path))?,
        };
        let made = act()?;
        self.tracked.changed_by_name(path);
        self.resume_save(actor, &vacancy).map(|()| (id, made))
    }

    fn fill_and_land(&mut self, actor: &Actor, path: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let (id, ()) = self.fill(actor, path, act)?;
        self.absorb(id, path, actor, None).or_else(|error| self.land_later(id, actor, &error))
    }

    /// Asks whether the session may put a file at an empty path.
    pub(super) fn vacancy(&mut self, actor: &Actor, path: &RepoPath) -> Result<Vacancy> {
        self.check_room(0)?;
        self.follow_head()?;
        self.look_at(path)?;
        let Some(id) = self.file_at(path).map_or_else(|| self.journal.former_file(path), |id| Ok(Some(id)))? else {
            return Ok(Vacancy::Free);
        };
        if self.file(id)?.last.as_ref().is_some_and(|last| last.may_begin_save(path)) {
            // What a handle has written to the moved file must not pass for part of a backup, and go with it.
            self.land_unlanded(id)?;
        }
        let file = self.file(id)?;
        let saving = file.last.as_ref().filter(|last| last.may_begin_save(path));
        if saving.is_some_and(|last| last.session == actor.session && last.is_resumed_by(actor.process(), path)) {
            return Ok(Vacancy::MidSave(id));
        }
        let saver = saving.filter(|last| last.session != actor.session && last.process.is_some_and(|it| it.exists()));
        let saver = saver.map(|last| last.session);
        self.warn_of_deletion(id, actor, path)?;
        match saver.filter(|_| !actor.is(|caller| caller.forced)) {
            // Its next step would be refused, and leave the file deleted.
            Some(saver) => Err(self.refuse(id, &Reason::Busy(saver), Attempt::by_path(actor, path))),
            None => Ok(Vacancy::Free),
        }
    }

    /// Refuses, once, to bring back a file that the session has read and another has deleted or moved.
    fn warn_of_deletion(&mut self, id: FileId, actor: &Actor, path: &RepoPath) -> Result<()> {
        let file = self.file(id)?;
        let left = file.weave.reshapings().rfind(|(_, before, after)| {
            before.exists && &before.path == path && !(after.exists && &after.path == path)
        });
        let (Some(left), bookmark) = (left.map(|(mark, ..)| mark.rev), file.bookmark(actor.session)) else {
            return Ok(());
        };
        let is_anothers = file.weave.step(left).is_some_and(|step| step.actor != actor.session);
        let unwarned = bookmark.warned < left || self.refusals.is_repeat(actor, path);
        if is_anothers
            && bookmark.has_read
            && bookmark.seen < Some(left)
            && unwarned
            && !self.disk.fingerprint(path)?.is_file()
            && self.standing(id, actor, true)?.gate.is_some()
        {
            self.set_bookmark(id, actor.session, |bookmark| bookmark.warned = left)?;
            return Err(self.refuse(id, &Reason::Gate(Objection::Stale(vec![left])), Attempt::by_path(actor, path)));
        }
        Ok(())
    }

    /// Takes back the delete or the move that began a save, so that the save is one landing.
    pub(super) fn resume_save(&mut self, actor: &Actor, vacancy: &Vacancy) -> Result<()> {
        let &Vacancy::MidSave(id) = vacancy else { return Ok(()) };
        let backup = Some(self.file(id)?).filter(|file| file.exists()).map(|file| file.path().clone());
        self.transact(|workspace| {
            workspace.retract(id)?;
            // No file has this fingerprint, so after a crash the path is read again.
            workspace.save_row(id, crate::base::Fingerprint { mode: libc::S_IFREG, ..Default::default() })?;
            let Some(backup) = backup else { return Ok(()) };
            let copy = workspace.first_touch(&backup, actor)?;
            workspace.file(copy)?.activity.is_leftover = true;
            workspace.redirect_writers(id, Some(copy), actor.session)
        })
    }
}
