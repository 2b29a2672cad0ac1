//! Runs the save machine on a real inode: answers its questions from the ledger, and carries out its effects.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use nix::fcntl::FallocateFlags;

use super::desk::Writes;
use super::inodes::{Inode, Names};
use super::memory::Memory;
use super::overwrite::{self, Finding, Site};
use crate::engine::ledger::{self, Locked, Merged, Proposal, Purpose, Record, Sent};
use crate::engine::refusal::{Attempt, Listener};
use crate::engine::roster::Actor;
use crate::rules::gate::{Objection, Prefix, Standing};
use crate::rules::save::{Cache, Edit, Event, Reason, Refusal, SaveId, Since, Target, Way};
use crate::rules::weave::{Basis, Body, Mode, Weave};
use crate::rules::{Error, RepoPath, Result, SessionId, surviving_panic};
use crate::store::journal::FileId;
use crate::store::kept::Harm;
use crate::system::caller::Role;
use crate::system::config::StaleMode;
use crate::system::content::Content;
use crate::system::{Fingerprint, clock, memo};

/// On whose behalf an event is.
pub struct Acting<'a> {
    pub actor: &'a Actor,
    pub file: &'a std::fs::File,
    pub listener: Listener,
    /// The call names a path, so the kernel makes it once more after `ESTALE`.
    pub is_repeated: bool,
}

struct Real<'a, 'l> {
    writes: &'a Writes,
    locked: &'a mut Locked<'l>,
    inode: &'a Inode,
    names: Names,
    acting: &'a Acting<'a>,
    /// The file has changed in a way that the kernel didn't ask for.
    has_rolled_back: bool,
    /// The event is a handle's flush or release.
    is_closing: bool,
}

/// The gate's leave under each of the inode's names. With a merge, the file gets other bytes than were sent.
struct Pass {
    proposals: Vec<Proposal>,
    merge: Option<(Vec<u8>, Basis)>,
}

/// An objection under one of the inode's names.
type Objected = (FileId, Objection);

/// Gives an inode's saves one event. All its names must be locked.
pub fn step(writes: &Writes, locked: &mut Locked, inode: &Inode, acting: &Acting, event: Event) -> Result<Cache> {
    let mut saves = inode.saves.lock();
    let is_closing = matches!(event, Event::Flush(..) | Event::Release(_));
    let mut real = Real { writes, locked, inode, names: inode.names(), acting, has_rolled_back: false, is_closing };
    let result = surviving_panic(|| saves.step(event, clock::now(), &mut real));
    if saves.is_over() {
        writes.inodes.lock().remove(inode);
        *inode.memory.lock() = Memory::default();
    } else if memo::is_kept() {
        let id = real.first().ok();
        let rewrites: Option<Vec<_>> =
            id.and_then(|id| real.locked.if_in_memory(id)).map(|file| ledger::rewrites(file).collect());
        inode.memory.lock().set(&mut saves, id, &rewrites.unwrap_or_default());
    }
    result.map(|cache| if real.has_rolled_back { Cache::Stale } else { cache })
}

/// As [`step`], for an event that comes through none of the inode's handles.
pub fn notify(writes: &Writes, locked: &mut Locked, inode: &Inode, event: Event) -> Result<()> {
    let actor = Actor::found(SessionId::UNKNOWN);
    let acting = Acting { actor: &actor, file: &inode.file, listener: Listener::Nobody, is_repeated: false };
    step(writes, locked, inode, &acting, event).map(drop)
}

/// The handles open on `from` now reach `to`, or an inode that has lost this name to that session.
pub fn redirect(writes: &Writes, locked: &mut Locked, from: FileId, to: Option<FileId>, by: SessionId) -> Result<()> {
    let Some(inode) = writes.inodes.lock().unname(from) else { return Ok(()) };
    to.into_iter().for_each(|to| writes.inodes.lock().name(&inode, to));
    if inode.names().files.is_empty() { notify(writes, locked, &inode, Event::Lose(by)) } else { Ok(()) }
}

pub fn perform(edit: Edit, file: &std::fs::File) -> Result<()> {
    match edit {
        Edit::Write { offset, data } => file.write_all_at(data, offset)?,
        Edit::Append(data) => file.write_all_at(data, file.metadata()?.len())?,
        Edit::Truncate(size) => file.set_len(size)?,
        Edit::Allocate { offset, length, mode } => {
            let mode = FallocateFlags::from_bits_retain(mode);
            nix::fcntl::fallocate(file, mode, offset.cast_signed(), length.cast_signed())?;
        }
    }
    Ok(())
}

impl Real<'_, '_> {
    fn first(&self) -> Result<FileId> {
        self.names.files.first().copied().or(self.names.former).ok_or_else(|| Error::new("an open file has no name"))
    }

    fn path(&mut self) -> Result<RepoPath> {
        let id = self.first()?;
        Ok(self.locked.file(id)?.path().clone())
    }

    fn fingerprint(&self) -> Result<Fingerprint> {
        Ok((&nix::sys::stat::fstat(self.acting.file)?).into())
    }

    fn ask<T>(&mut self, id: FileId, save: SaveId, question: impl FnOnce(&Standing, &Weave) -> T) -> Result<T> {
        let purpose = Purpose { save: Some(save), ..Purpose::default() };
        Ok(ledger::ask(self.locked, id, self.acting.actor, purpose, question)?.0)
    }

    /// Asks the gate about new content under each of the inode's names.
    fn propose(
        &mut self,
        save: SaveId,
        content: impl Fn(&RepoPath, Mode) -> Content,
    ) -> Result<Result<Vec<Proposal>, Objected>> {
        let mut proposals = Vec::new();
        for id in self.names.files.clone() {
            let shape = self.locked.file(id)?.weave.shape();
            let content = content(&shape.path, shape.mode);
            match ledger::judge(self.locked, id, self.acting.actor, content, Some(save))? {
                Ok(proposal) => proposals.push(proposal),
                Err((objection, _)) => return Ok(Err((id, objection))),
            }
        }
        Ok(Ok(proposals))
    }

    /// Whether a stale copy may be merged once it is whole. Its program must hear of a refusal then, or send it all at once.
    fn may_merge(&self) -> bool {
        self.writes.ledger.config.gate.stale == StaleMode::Merge
            && self.names.files.len() == 1
            && self.acting.actor.is(|caller| caller.role == Role::Harness || caller.habits.checks_close)
    }

    fn each_name(&mut self, mut work: impl FnMut(&mut Locked, FileId) -> Result<()>) -> Result<()> {
        self.names.files.iter().try_for_each(|&id| work(self.locked, id))
    }

    fn clear(&mut self, save: SaveId) -> Result<()> {
        self.each_name(|locked, id| locked.file(id).map(|file| file.activity.cleared = Some(save)))
    }

    /// The journal lacks the content of a large file, and the updates in place that have no landing yet.
    fn keep_unjournaled(&mut self, way: Way, edit: Edit) -> Result<()> {
        let limit = self.size_limit();
        let id = self.first()?;
        let file = self.locked.file(id)?;
        let Some(caller) = &self.acting.actor.caller else { return Ok(()) };
        if way != Way::Update && file.last_size().max(edit.size_after(file.last_size())) <= limit {
            return Ok(());
        }
        let is_new = !file.exists();
        let has_updates = way == Way::Update && file.activity.unlanded.is_some();
        let path = file.path().clone();
        let found = self.fingerprint()?;
        let keeper = &self.writes.keeper;
        if found.size <= limit && !has_updates {
            keeper.note_journaled(caller, &path, &found, is_new);
            return Ok(());
        }
        let kept = keeper.before_write(&|| Arc::clone(caller), &path, Harm::of(edit, found.size));
        if let Err(error) = kept.clone() {
            let refusals = Arc::clone(&self.writes.refusals);
            let caller = Arc::clone(caller);
            self.locked.afterwards(move || _ = refusals.explain(&caller, &path, error));
        }
        kept
    }

    fn note_write(&mut self, save: SaveId, way: Way, edit: Option<Edit>) -> Result<()> {
        let actor = self.acting.actor;
        if let Some(edit) = edit {
            self.keep_unjournaled(way, edit)?;
        }
        self.each_name(|locked, id| ledger::note_write(locked, id, actor, (save, way), edit))?;
        let performed = edit.map_or(Ok(()), |edit| perform(edit, self.acting.file));
        let left = self.fingerprint()?;
        self.each_name(|locked, id| ledger::note_left(locked, id, left)).and(performed)
    }

    /// Runs one of the ledger's ways back on every file that the save may have changed.
    fn undo(&mut self, undo: impl Fn(&mut Locked, FileId, Option<&std::fs::File>) -> Result<bool>) -> Result<()> {
        for id in self.names.with_former() {
            if undo(self.locked, id, Some(self.acting.file))? {
                self.has_rolled_back = true;
                // The inode's other names have changed with it, and each has a save of its own to take back.
                let left = self.fingerprint()?;
                self.each_name(|locked, other| ledger::note_rolled_back(locked, other, left))?;
            }
        }
        Ok(())
    }
}

impl Target for Real<'_, '_> {
    type Pass = Pass;
    type Objection = Objected;

    fn size(&mut self) -> Result<u64> {
        Ok(self.fingerprint()?.size)
    }

    fn size_limit(&self) -> u64 {
        self.writes.ledger.config.max_file_bytes()
    }

    fn read(&mut self) -> Result<Vec<u8>> {
        let path = self.path()?;
        let bytes = self.writes.ledger.sources.on_disk(&path)?.0.into_bytes();
        bytes.ok_or_else(|| Error::new(format!("{path} outgrew journal.max_file_mb during a write")))
    }

    fn is_binary(&mut self) -> Result<bool> {
        let id = self.first()?;
        Ok(self.locked.file(id)?.is_one_line())
    }

    fn is_backup(&mut self) -> Result<bool> {
        let id = self.first()?;
        Ok(self.locked.file(id)?.is_backup())
    }

    fn since(&mut self, save: SaveId) -> Result<Since> {
        let id = self.first()?;
        Ok(self.locked.file(id)?.saving(save).map_or(Since::Own, |saving| saving.since))
    }

    fn left_by(&mut self, save: SaveId) -> Result<Option<Vec<u8>>> {
        let id = self.first()?;
        let file = self.locked.file(id)?;
        let last = file.saving(save).and_then(|saving| saving.revs.last());
        last.map_or(Ok(None), |&last| self.writes.ledger.bytes_of(file.weave.at(last)))
    }

    fn known(&mut self, save: SaveId) -> Result<(Vec<u8>, usize)> {
        let (old, unseen) = self.ask(self.first()?, save, |it, weave| (weave.current(), it.unseen_ending(weave)))?;
        let is_text = matches!(old.body, Body::Text(_));
        let old = self.writes.ledger.bytes_of(old)?.unwrap_or_default();
        let known_end = old.len().saturating_sub(if is_text { unseen } else { 0 });
        Ok((old, known_end))
    }

    fn admit(&mut self) -> Result<()> {
        let path = self.path()?;
        self.writes.refusals.admit(self.locked, self.acting.actor, &path)
    }

    fn is_clear(&mut self, save: SaveId) -> Result<bool> {
        let id = self.first()?;
        if self.locked.file(id)?.may_be_placeholder() {
            self.admit()?;
        }
        for id in self.names.files.clone() {
            if self.locked.file(id)?.activity.cleared != Some(save) && self.ask(id, save, Standing::is_contested)? {
                return Ok(false);
            }
        }
        self.clear(save).map(|()| true)
    }

    fn judge_emptying(&mut self, save: SaveId) -> Result<Result<(), Objected>> {
        let by_shell = self.acting.actor.is(|caller| caller.habits.is_shell);
        let may_merge = self.may_merge();
        for id in self.names.files.clone().into_iter().filter(|_| !may_merge) {
            if let Err(objection) = self.ask(id, save, |standing, weave| standing.judge_emptying(weave, by_shell))? {
                return Ok(Err((id, objection)));
            }
        }
        Ok(Ok(()))
    }

    fn judge_start(&mut self, save: SaveId, start: &[u8]) -> Result<Result<Prefix, Objected>> {
        if self.is_binary()? {
            return Ok(Ok(Prefix::MayBeAll));
        }
        let id = self.first()?;
        Ok(match self.ask(id, save, |standing, weave| standing.judge_start(weave, start))? {
            Err(Objection::Stale(_)) if self.may_merge() => Ok(Prefix::MoreToCome),
            verdict => verdict.map_err(|objection| (id, objection)),
        })
    }

    fn judge_whole(&mut self, save: SaveId, bytes: &[u8]) -> Result<Result<Pass, Objected>> {
        let (id, objection) = match self.propose(save, |path, mode| Content::new(path, mode, bytes.to_vec()))? {
            Ok(proposals) => return Ok(Ok(Pass { proposals, merge: None })),
            Err(objected) => objected,
        };
        let (actor, sent) = (self.acting.actor, Sent { bytes, is_whole: false });
        let is_all = self.may_merge() && (self.is_closing || actor.is(|caller| caller.role == Role::Harness));
        Ok(
            match is_all
                .then(|| ledger::merge(self.locked, id, actor, &objection, (sent, Some(save))))
                .transpose()?
                .flatten()
            {
                Some(Merged { proposal, bytes, basis }) => {
                    Ok(Pass { proposals: vec![proposal], merge: Some((bytes, basis)) })
                }
                None => Err((id, objection)),
            },
        )
    }

    fn judge_append(&mut self, save: SaveId, data: &[u8], beside_another: bool) -> Result<Result<(), Objected>> {
        let is_large = self.size()? + data.len() as u64 > self.size_limit();
        let is_strict = self.writes.ledger.config.gate.stale == StaleMode::File;
        if is_large && is_strict {
            return self.judge_large(save);
        }
        // Two programs that append to one file may each stop in the middle of a line.
        let is_judged = !is_large && (is_strict || !beside_another);
        for id in self.names.files.clone().into_iter().filter(|_| is_judged) {
            ledger::land_unlanded(self.locked, id)?;
            let actor = self.acting.actor;
            let question = |standing: &Standing, weave: &Weave| standing.judge_append(weave, data);
            let verdict = match ledger::ask(self.locked, id, actor, Purpose::default(), question)?.0 {
                Some(verdict) => verdict.map(drop).map_err(|objection| (id, objection)),
                None => self.read().and_then(|old| self.judge_whole(save, &[&old, data].concat()))?.map(drop),
            };
            if verdict.is_err() {
                return Ok(verdict);
            }
        }
        self.clear(save).map(Ok)
    }

    fn judge_large(&mut self, save: SaveId) -> Result<Result<(), Objected>> {
        match self.propose(save, |path, mode| Content::large(path, mode, "new", (0, 0)))? {
            Ok(_) => self.clear(save).map(Ok),
            Err(objected) => Ok(Err(objected)),
        }
    }

    fn judge_update(&mut self, save: SaveId, edit: Edit) -> Result<Result<(), Objected>> {
        let site = Site { id: self.first()?, file: self.acting.file, actor: self.acting.actor, save };
        let stretch = self.inode.stretch.lock().take();
        let stretch = match overwrite::examine(self.locked, site, stretch, edit)? {
            Finding::Update => return Ok(Ok(())),
            Finding::Undecided(stretch) => {
                *self.inode.stretch.lock() = Some(stretch);
                return Ok(Ok(()));
            }
            Finding::Save(stretch) => stretch,
        };
        self.has_rolled_back = true;
        let withdrawn = stretch.withdraw(self.locked, site)?;
        let verdict = self.judge_large(save)?;
        if verdict.is_ok() {
            for edit in withdrawn.edits() {
                self.note_write(save, Way::Update, Some(edit))?;
            }
        }
        Ok(verdict)
    }

    fn appeal(&mut self, save: SaveId, (id, objection): &Objected) -> Result<()> {
        let (appeals, session) = (&self.writes.refusals.appeals, self.acting.actor.session);
        self.locked.file(*id)?.before_amendment(Some(save), |file| appeals.appeal(file, session, objection, false)).0
    }

    fn make_way(&mut self, save: SaveId, way: Way) -> Result<()> {
        let actor = self.acting.actor;
        self.each_name(|locked, id| {
            let unlanded = locked.file(id)?.activity.unlanded.as_ref();
            if unlanded.is_some_and(|it| it.save != Some(save) && (it.way, way) != (Way::Update, Way::Update)) {
                ledger::land_unlanded(locked, id)?;
            }
            if way == Way::Rewrite { ledger::begin_save(locked, id, actor, save) } else { Ok(()) }
        })
    }

    fn created(&mut self, save: SaveId, way: Way) -> Result<()> {
        let actor = self.acting.actor;
        if way == Way::Rewrite {
            self.each_name(|locked, id| ledger::begin_save(locked, id, actor, save))?;
        }
        self.note_write(save, way, None)?;
        // A save that began by taking the file away is judged against what it took.
        let id = self.first()?;
        let file = self.locked.file(id)?;
        if file.exists() || file.judges_new_content(&self.writes.ledger.roster, actor.session) {
            Ok(())
        } else {
            self.clear(save)
        }
    }

    fn write(&mut self, save: SaveId, edit: Edit, way: Way) -> Result<()> {
        self.note_write(save, way, Some(edit))
    }

    fn write_plainly(&mut self, edit: Edit) -> Result<()> {
        perform(edit, self.acting.file)
    }

    fn replace(&mut self, _: SaveId, Pass { proposals, merge }: Pass, bytes: &[u8]) -> Result<()> {
        let bytes = merge.as_ref().map_or(bytes, |(merged, _)| merged);
        let (id, old, actor) = (self.first()?, self.read()?, self.acting.actor);
        let file = self.locked.file(id)?;
        let unlanded = file.activity.unlanded.as_ref().map(|_| old[..].into());
        let record = Record { file: id, rev: file.weave.rev(), session: actor.session, new: bytes.into(), unlanded };
        self.each_name(|locked, id| ledger::tear_reads(locked, id, actor))?;
        let land = |locked: &mut Locked| proposals.into_iter().try_for_each(|it| ledger::land(locked, actor, it));
        self.writes.ledger.applying.apply(&record, self.acting.file, &old, || self.locked.transact(land))?;
        if let Some((_, basis)) = merge {
            self.writes.refusals.tell_of_merge(self.locked, id, actor, basis, self.acting.listener.clone());
        }
        self.each_name(|locked, id| locked.file(id).map(|file| file.activity.unlanded = None))
    }

    fn land(&mut self, save: SaveId) -> Result<bool> {
        let (tracked, mut has_landed) = (&self.writes.ledger.sources.tracked, true);
        let closer = self.is_closing.then_some(self.acting.actor.session);
        self.each_name(|locked, id| {
            let file = locked.file(id)?;
            let path = file.path().clone();
            if closer.is_some_and(|session| file.may_land_late(session)) {
                ledger::land_when_able(locked, id);
            } else if file.activity.unlanded.as_ref().is_some_and(|unlanded| unlanded.save == Some(save)) {
                // What it wrote is in the file, and must get its landing even if its handle is gone by then.
                has_landed &= ledger::land_unlanded(locked, id).inspect_err(|_| ledger::land_when_able(locked, id))?;
            }
            tracked.changed_by_name(&path);
            Ok(())
        })?;
        Ok(has_landed)
    }

    fn roll_back(&mut self, save: SaveId) -> Result<()> {
        self.undo(|locked, id, open| ledger::roll_back(locked, id, save, open))?;
        self.undo(ledger::settle_abandoned)
    }

    fn abandon(&mut self, save: SaveId) -> Result<()> {
        self.undo(|locked, id, open| ledger::abandon(locked, id, save, open))
    }

    fn end(&mut self, save: SaveId) -> Result<()> {
        self.names.with_former().into_iter().try_for_each(|id| ledger::end_save(self.locked, id, save))?;
        let tracked = &self.writes.ledger.sources.tracked;
        self.each_name(|locked, id| locked.file(id).map(|file| tracked.changed_by_name(file.path())))?;
        self.undo(ledger::settle_abandoned)
    }

    fn hand_off(&mut self, save: SaveId) -> Result<()> {
        let inode = self.inode;
        self.each_name(|locked, id| {
            let (session, rev) = (ledger::hand_off(locked, id, save)?, locked.file(id)?.weave.rev());
            inode.handed_off.lock().extend(session.map(|session| (id, session, rev)));
            Ok(())
        })
    }

    fn refuse(&mut self, Refusal { reason, content, is_partial }: Refusal<Objected>) -> Error {
        let (id, reason) = match reason {
            Reason::Gate((id, objection)) => (Ok(id), Reason::Gate(objection)),
            Reason::Busy(saver) => (self.first(), Reason::Busy(saver)),
            Reason::Replaced(by) => (self.first(), Reason::Replaced(by)),
        };
        let (id, path) = match id.and_then(|id| Ok((id, self.locked.file(id)?.path().clone()))) {
            Ok(found) => found,
            Err(error) => return error,
        };
        let Acting { actor, is_repeated, ref listener, .. } = *self.acting;
        let (content, listener) = (content.as_deref(), listener.clone());
        let attempt = Attempt { content, is_repeated, is_partial, listener, ..Attempt::by_path(actor, &path) };
        self.writes.refusals.refuse(self.locked, id, &reason, attempt)
    }
}
