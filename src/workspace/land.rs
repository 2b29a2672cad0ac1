//! Records accepted changes: the first touch of a file, a landing, and taking one back.

use super::file::Last;
use super::{Actor, Content, Workspace, WriterId};
use crate::base::{Fingerprint, RepoPath, Result, Revision, SessionId, Time};
use crate::journal::{Bookmark, FileId, Landing};
use crate::weave::Patch;

/// A weave is checkpointed once this many landings, and a quarter of its history, would need replaying.
const CHECKPOINT_AFTER: u32 = 1000;

/// A change that the gate has passed.
pub(super) struct Proposal {
    pub file: FileId,
    pub content: Content,
    pub patch: Patch,
    /// It takes the place of the file's last landing.
    pub amends: bool,
    pub writer: Option<WriterId>,
    /// Of the file as it was read, where the content came from the disk.
    pub fingerprint: Option<Fingerprint>,
}

impl Workspace {
    /// The file at this path with its content journaled, so that it is safe to change.
    pub fn prepare(&mut self, path: &RepoPath) -> Result<FileId> {
        self.follow_head()?;
        let id = self.touch(path)?;
        self.land_unlanded(id)?;
        Ok(id)
    }

    /// As [`Self::prepare`], leaving alone what an open handle has written.
    pub(super) fn touch(&mut self, path: &RepoPath) -> Result<FileId> {
        let Some(id) = self.file_at(path) else { return self.first_touch(path, &Actor::found(SessionId::UNKNOWN)) };
        let found = self.disk.fingerprint(path)?;
        let file = self.file(id)?;
        match &file.activity.unlanded {
            None if file.row.fingerprint != found => self.absorb(id, path, &Actor::found(SessionId::UNKNOWN), None)?,
            Some(unlanded) if unlanded.is_disturbed(&found) => self.land_unlanded(id)?,
            _ => {}
        }
        Ok(id)
    }

    /// Starts a file's history from `HEAD`. Whatever differs on the disk is `finder`'s work.
    pub(super) fn first_touch(&mut self, path: &RepoPath, finder: &Actor) -> Result<FileId> {
        if !self.unsaved.reads.is_empty() {
            self.save_unsaved()?;
        }
        let moved_away = self.journal.file_from_head(path)?;
        if let Some(id) = moved_away
            && !self.file(id)?.exists()
            && self.disk.fingerprint(path)?.is_file()
        {
            // It moved, was deleted there, and is back where `HEAD` has it.
            self.absorb(id, path, finder, None)?;
            return Ok(id);
        }
        let entry = if moved_away.is_some() { None } else { self.project.entry(self.head, path)? };
        let baseline = self.checked_out(path, entry)?;
        self.transact(|workspace| {
            workspace.keep_blob(&baseline)?;
            let id = workspace.journal.add_file(&baseline.snapshot)?;
            workspace.alter(id)?;
            for (session, seen) in workspace.journal.take_reads(path)? {
                workspace.journal.save_bookmark(
                    id,
                    session,
                    &Bookmark { seen: seen.then_some(Revision::BASELINE), has_read: true, ..Bookmark::default() },
                )?;
                workspace.set_bookmark(id, session, |bookmark| {
                    (bookmark.seen, bookmark.has_read) = (seen.then_some(Revision::BASELINE), true)
                })?;
            }
            workspace.absorb(id, path, finder, None)?;
            Ok(id)
        })
    }

    /// Lands whatever is on the disk at `path` as the actor's work on this file, with no gate.
    pub(super) fn absorb(
        &mut self,
        id: FileId,
        path: &RepoPath,
        actor: &Actor,
        writer: Option<WriterId>,
    ) -> Result<()> {
        let (mut content, fingerprint) = self.on_disk(path)?;
        let weave = &self.file(id)?.weave;
        if actor.caller.is_none() && weave.live().first().is_some_and(|&line| content.looks_like(weave.text(line))) {
            content.snapshot.body = weave.current().body;
        }
        let standing = self.standing(id, actor, false)?.ungated();
        match self.judge(id, &standing, content, writer)? {
            Ok(proposal) => self.land(actor, Proposal { fingerprint: Some(fingerprint), ..proposal }),
            Err(_) => Ok(()),
        }
    }

    /// Lands what an open handle has written straight through.
    pub fn land_unlanded(&mut self, id: FileId) -> Result<()> {
        let file = self.file(id)?;
        if let Some(unlanded) = file.activity.unlanded.clone() {
            let path = file.path().clone();
            match unlanded.is_disturbed(&self.disk.fingerprint(&path)?) {
                true => self.absorb(id, &path, &Actor::found(SessionId::UNKNOWN), None)?,
                false => self.absorb(id, &path, &unlanded.actor, Some(unlanded.writer))?,
            }
            self.file(id)?.activity.unlanded = None;
        }
        Ok(())
    }

    /// Also lands updates in place, which otherwise wait.
    pub fn land_everything(&mut self) -> Result<()> {
        let waiting: Vec<_> =
            self.files.values().filter(|file| file.activity.unlanded.is_some()).map(|file| file.id()).collect();
        waiting.into_iter().try_for_each(|id| self.land_unlanded(id))
    }

    /// Journals a change that has just been made on the disk.
    pub(super) fn land(&mut self, actor: &Actor, proposal: Proposal) -> Result<()> {
        let Proposal { file: id, content, patch, amends, writer, fingerprint } = proposal;
        let fingerprint = fingerprint.map_or_else(|| self.disk.fingerprint(&patch.after.path), Ok)?;
        let changes = amends || !patch.is_empty();
        self.transact(|workspace| {
            if amends {
                workspace.retract(id)?;
            }
            if !patch.is_empty() {
                workspace.keep_blob(&content)?;
                workspace.record(id, actor, patch, writer)?;
            }
            workspace.save_row(id, fingerprint)
        })?;
        self.in_flight.clear(id);
        if changes {
            self.unsettle_writers(id, actor.session, writer);
        }
        Ok(())
    }

    pub(super) fn record(&mut self, id: FileId, actor: &Actor, patch: Patch, writer: Option<WriterId>) -> Result<()> {
        let (session, time) = (actor.session, Time::now());
        self.alter(id)?;
        let file = self.loaded(id);
        let (before, sight) = (file.weave.rev(), self.sight(file, session));
        let up_to_date = actor.caller.is_some() && sight.unseen(&file.weave).next().is_none();
        let checkpoint =
            (before.0 - file.checkpoint.0.min(before.0) > CHECKPOINT_AFTER.max(before.0 / 4)).then_some(before);
        if checkpoint.is_some() {
            self.journal.save_checkpoint(id, &file.weave)?;
        }
        if patch.before.path != patch.after.path {
            self.journal.vacate(&patch.before.path, id)?;
        }
        let landing = Landing {
            file: id,
            rev: before.next(),
            session,
            time,
            program: actor.caller.as_ref().map(|caller| caller.process.program.clone()),
            command: actor.caller.as_ref().map(|caller| caller.process.command_line()),
            note: actor
                .caller
                .as_ref()
                .and_then(|caller| caller.note.clone().or_else(|| self.session(session)?.intent.clone())),
            forced: actor.is(|caller| caller.forced),
            commit: None,
            patch,
        };
        let landing_id = self.journal.add_landing(&landing)?;
        self.tell_losers(id, actor, &landing.patch, landing_id)?;
        self.settle_refusals(id, actor, landing.rev)?;

        let file = self.file(id)?;
        file.weave.apply(&landing.patch, session, time);
        file.editors.insert(session, time);
        file.pending = true;
        file.checkpoint = checkpoint.unwrap_or(file.checkpoint);
        if !landing.patch.before.exists {
            file.activity.creator = actor.process();
        }
        file.last =
            Some(Last { id: landing_id, patch: landing.patch, session, time, process: actor.process(), writer });
        self.unsaved.landings = true;
        // One's own landing needs no bookmark; moving it just keeps later checks short.
        if up_to_date {
            self.set_bookmark(id, session, |bookmark| (bookmark.seen, bookmark.has_read) = (Some(before), true))?;
        }
        Ok(())
    }

    /// Takes back the file's last landing, within a transaction that goes on to save its row.
    pub(super) fn retract(&mut self, id: FileId) -> Result<()> {
        let file = self.alter(id)?;
        let Some(last) = file.last.take() else { return Ok(()) };
        file.weave.retract(&last.patch);
        let (rev, path) = (file.weave.rev(), file.row.path.clone());
        self.index.lock().get_mut(&path).into_iter().for_each(|slot| slot.unread_above(rev));
        self.set_bookmark(id, last.session, |bookmark| {
            (bookmark.seen, bookmark.glance) = (bookmark.seen.min(Some(rev)), bookmark.glance.min(rev))
        })?;
        self.journal.remove_landing(last.id)
    }
}
