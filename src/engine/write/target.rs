//! Runs the save machine of `rules::save` on a real inode: it answers the machine's questions from the ledger, and
//! carries out its effects. It keeps no state of its own from one event to the next.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use nix::fcntl::FallocateFlags;

use super::inodes::{Inode, InodeState, Names};
use super::memory::Memory;
use super::overwrite::{self, Finding, Site, Stretch};
use super::writes::Writes;
use crate::engine::ledger::{self, HandedOff, Judgement, Locked, Proposal, Purpose, Record, Sent};
use crate::engine::refusal::{Attempt, Listener};
use crate::engine::roster::Actor;
use crate::rules::gate::{Objection, Prefix, Standing};
use crate::rules::save::{Cache, Edit, Event, Known, Reason, Refusal, SaveId, Since, Target, Verdict, Way};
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

/// An inode and its files, for the length of one event.
struct RealFile<'a, 'l> {
    writes: &'a Writes,
    locked: &'a mut Locked<'l>,
    names: &'a Names,
    stretch: &'a mut Option<Stretch>,
    handed_off: &'a mut Vec<HandedOff>,
    acting: &'a Acting<'a>,
    /// The event is a handle's flush or release.
    is_closing: bool,
    /// The file has changed in a way that the kernel didn't ask for.
    has_rolled_back: bool,
}

/// The gate's permission under each of the inode's names.
struct Pass {
    proposals: Vec<Proposal>,
    merge: Option<Merge>,
}

/// The bytes that the file gets in place of a stale copy, and what that copy was made from.
struct Merge {
    bytes: Vec<u8>,
    basis: Basis,
}

/// An objection under one of the inode's names.
struct Objected {
    file: FileId,
    objection: Objection,
}

/// Gives an inode's saves one event. All its names must be locked.
pub fn step(writes: &Writes, locked: &mut Locked, inode: &Inode, acting: &Acting, event: Event) -> Result<Cache> {
    let InodeState { saves, stretch, handed_off, memory, .. } = &mut *inode.state.lock();
    let names = &inode.names();
    let is_closing = matches!(event, Event::Flush { .. } | Event::Release(_));
    let mut target =
        RealFile { writes, locked, names, stretch, handed_off, acting, is_closing, has_rolled_back: false };
    let result = surviving_panic(|| saves.step(event, clock::now(), &mut target));
    let has_rolled_back = target.has_rolled_back;

    if saves.is_over() {
        writes.inodes.lock().remove(inode);
        *memory = Memory::default();
    } else if memo::is_kept() {
        let rewrites = match names.first().and_then(|id| locked.if_in_memory(id)) {
            Some(file) => file.activity.saving.remember(file.weave.rev()),
            None => Vec::new(),
        };
        memory.set(saves, names.first(), rewrites);
    }
    let cache = result?;
    Ok(if has_rolled_back { Cache::Stale } else { cache })
}

/// As [`step`], for an event that comes through none of the inode's handles.
pub fn notify(writes: &Writes, locked: &mut Locked, inode: &Inode, event: Event) -> Result<()> {
    let actor = Actor::found(SessionId::UNKNOWN);
    let acting = Acting { actor: &actor, file: &inode.file, listener: Listener::Nobody, is_repeated: false };
    step(writes, locked, inode, &acting, event)?;
    Ok(())
}

/// The handles open on `from` now reach `to`, or an inode that has lost this name to that session.
pub fn redirect(writes: &Writes, locked: &mut Locked, from: FileId, to: Option<FileId>, by: SessionId) -> Result<()> {
    let Some(inode) = writes.inodes.lock().unname(from) else { return Ok(()) };
    if let Some(to) = to {
        writes.inodes.lock().name(&inode, to);
    }
    if inode.names().files.is_empty() {
        notify(writes, locked, &inode, Event::Lose(by))?;
    }
    Ok(())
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

impl RealFile<'_, '_> {
    fn first(&self) -> Result<FileId> {
        self.names.first().ok_or_else(|| Error::new("an open file has no name"))
    }

    fn first_file(&mut self) -> Result<&mut ledger::File> {
        let id = self.first()?;
        self.locked.file(id)
    }

    fn fingerprint(&self) -> Result<Fingerprint> {
        overwrite::fingerprint(self.acting.file)
    }

    fn ask<T>(&mut self, id: FileId, save: SaveId, question: impl FnOnce(&Standing, &Weave) -> T) -> Result<T> {
        let purpose = Purpose { save: Some(save), ..Purpose::default() };
        ledger::ask(self.locked, id, self.acting.actor, purpose, question)
    }

    /// Asks the gate about new content under each of the inode's names.
    fn propose(
        &mut self,
        save: SaveId,
        content_for: impl Fn(&RepoPath, Mode) -> Content,
    ) -> Result<Verdict<Self, Vec<Proposal>>> {
        let mut proposals = Vec::new();
        for &file in &self.names.files {
            let shape = self.locked.file(file)?.weave.shape();
            let content = content_for(&shape.path, shape.mode);
            match ledger::judge(self.locked, file, self.acting.actor, content, Some(save))? {
                Judgement::Passed(proposal) => proposals.push(proposal),
                Judgement::Refused { objection, .. } => return Ok(Err(Objected { file, objection })),
            }
        }
        Ok(Ok(proposals))
    }

    /// Whether a stale copy may be merged once it is whole. Its program must hear of a refusal then, or send it all at once.
    fn may_merge(&self) -> bool {
        self.writes.config.gate.stale == StaleMode::Merge
            && self.names.files.len() == 1
            && self.acting.actor.is(|caller| caller.role == Role::Harness || caller.habits.checks_close)
    }

    fn clear(&mut self, save: SaveId) -> Result<()> {
        for &id in &self.names.files {
            self.locked.file(id)?.activity.saving.clear(save);
        }
        Ok(())
    }

    /// Has the keeper copy what an edit would destroy and the journal lacks: the content of a large file, and the
    /// updates in place that have no landing yet.
    fn keep_unjournaled(&mut self, way: Way, edit: Edit) -> Result<()> {
        let limit = self.size_limit();
        let acting = self.acting;
        let file = self.first_file()?;
        let Some(caller) = &acting.actor.caller else { return Ok(()) };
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
            self.locked.afterwards(move || drop(refusals.explain(&caller, &path, error)));
        }
        kept
    }

    /// Makes an edit in the real file, with the ledger's notes around it. `edit` is `None` for the file's creation.
    fn write_on_record(&mut self, save: SaveId, way: Way, edit: Option<Edit>) -> Result<()> {
        if let Some(edit) = edit {
            self.keep_unjournaled(way, edit)?;
        }
        for &id in &self.names.files {
            ledger::note_write(self.locked, id, self.acting.actor, save, way, edit)?;
        }
        // An edit that fails may have changed the file all the same.
        let performed = edit.map_or(Ok(()), |edit| perform(edit, self.acting.file));
        let left = self.fingerprint()?;
        for &id in &self.names.files {
            ledger::note_left(self.locked, id, left)?;
        }
        performed
    }

    /// Runs one of the ledger's rollbacks on every file that the save may have changed.
    fn undo(&mut self, roll_back: impl Fn(&mut Locked, FileId, &std::fs::File) -> Result<bool>) -> Result<()> {
        for id in self.names.with_former() {
            if !roll_back(self.locked, id, self.acting.file)? {
                continue;
            }
            self.has_rolled_back = true;
            // The inode's other names have changed with it, and each has a save of its own to take back.
            let left = self.fingerprint()?;
            for &other in &self.names.files {
                ledger::note_rolled_back(self.locked, other, left)?;
            }
        }
        Ok(())
    }

    fn judge_append_to(&mut self, file: FileId, save: SaveId, data: &[u8]) -> Result<Verdict<Self>> {
        ledger::land_unlanded(self.locked, file)?;
        let quick_verdict =
            ledger::ask(self.locked, file, self.acting.actor, Purpose::default(), |standing, weave| {
                standing.judge_append(weave, data)
            })?;
        match quick_verdict {
            Some(Ok(_)) => Ok(Ok(())),
            Some(Err(objection)) => Ok(Err(Objected { file, objection })),
            None => {
                let whole = [&self.read()?, data].concat();
                Ok(self.judge_whole(save, &whole)?.map(drop))
            }
        }
    }
}

impl Target for RealFile<'_, '_> {
    type Pass = Pass;
    type Objection = Objected;

    fn size(&mut self) -> Result<u64> {
        Ok(self.fingerprint()?.size)
    }

    fn size_limit(&self) -> u64 {
        self.writes.config.max_file_bytes()
    }

    fn read(&mut self) -> Result<Vec<u8>> {
        let path = self.first_file()?.path().clone();
        let (content, _) = self.writes.sources.on_disk(&path)?;
        content.into_bytes().ok_or_else(|| Error::new(format!("{path} outgrew journal.max_file_mb during a write")))
    }

    fn is_binary(&mut self) -> Result<bool> {
        Ok(self.first_file()?.is_one_line())
    }

    fn is_backup(&mut self) -> Result<bool> {
        Ok(self.first_file()?.is_backup())
    }

    fn since(&mut self, save: SaveId) -> Result<Since> {
        Ok(self.first_file()?.saving(save).map_or(Since::Own, |saving| saving.since))
    }

    fn left_by(&mut self, save: SaveId) -> Result<Option<Vec<u8>>> {
        let ledger = &self.writes.ledger;
        let file = self.first_file()?;
        match file.saving(save).and_then(|saving| saving.left_at()) {
            Some(rev) => ledger.bytes_of(file.weave.at(rev)),
            None => Ok(None),
        }
    }

    fn known(&mut self, save: SaveId) -> Result<Known> {
        let (old, unseen_ending) =
            self.ask(self.first()?, save, |standing, weave| (weave.current(), standing.unseen_ending(weave)))?;
        let unseen = if matches!(old.body, Body::Text(_)) { unseen_ending } else { 0 };
        let bytes = self.writes.ledger.bytes_of(old)?.unwrap_or_default();
        Ok(Known { seen_end: bytes.len().saturating_sub(unseen), bytes })
    }

    fn admit(&mut self) -> Result<()> {
        let path = self.first_file()?.path().clone();
        self.writes.refusals.admit(self.locked, self.acting.actor, &path)
    }

    fn is_clear(&mut self, save: SaveId) -> Result<bool> {
        // A placeholder wasn't admitted when it was created.
        if self.first_file()?.may_be_placeholder() {
            self.admit()?;
        }
        for &id in &self.names.files {
            if !self.locked.file(id)?.activity.saving.is_cleared(save) && self.ask(id, save, Standing::is_contested)? {
                return Ok(false);
            }
        }
        self.clear(save)?;
        Ok(true)
    }

    fn judge_emptying(&mut self, save: SaveId) -> Result<Verdict<Self>> {
        if self.may_merge() {
            // Only the whole copy can be merged, so the verdict waits for that.
            return Ok(Ok(()));
        }
        let by_shell = self.acting.actor.is(|caller| caller.habits.is_shell);
        for &file in &self.names.files {
            if let Err(objection) = self.ask(file, save, |standing, weave| standing.judge_emptying(weave, by_shell))? {
                return Ok(Err(Objected { file, objection }));
            }
        }
        Ok(Ok(()))
    }

    fn judge_start(&mut self, save: SaveId, start: &[u8]) -> Result<Verdict<Self, Prefix>> {
        if self.is_binary()? {
            return Ok(Ok(Prefix::MayBeAll));
        }
        let file = self.first()?;
        Ok(match self.ask(file, save, |standing, weave| standing.judge_start(weave, start))? {
            Ok(prefix) => Ok(prefix),
            Err(Objection::Stale(_)) if self.may_merge() => Ok(Prefix::MoreToCome),
            Err(objection) => Err(Objected { file, objection }),
        })
    }

    fn judge_whole(&mut self, save: SaveId, bytes: &[u8]) -> Result<Verdict<Self, Pass>> {
        let objected = match self.propose(save, |path, mode| Content::new(path, mode, bytes.to_vec()))? {
            Ok(proposals) => return Ok(Ok(Pass { proposals, merge: None })),
            Err(objected) => objected,
        };
        let actor = self.acting.actor;
        let has_sent_all = self.is_closing || actor.is(|caller| caller.role == Role::Harness);
        let sent = Sent { bytes, is_whole: false };
        if self.may_merge()
            && has_sent_all
            && let Some(merged) =
                ledger::merge(self.locked, objected.file, actor, &objected.objection, sent, Some(save))?
        {
            let merge = Merge { bytes: merged.bytes, basis: merged.basis };
            return Ok(Ok(Pass { proposals: vec![merged.proposal], merge: Some(merge) }));
        }
        Ok(Err(objected))
    }

    fn judge_append(&mut self, save: SaveId, data: &[u8], beside_another: bool) -> Result<Verdict<Self>> {
        let is_large = self.size()? + data.len() as u64 > self.size_limit();
        let is_strict = self.writes.config.gate.stale == StaleMode::File;
        if is_large && is_strict {
            return self.judge_large(save);
        }
        // Two programs that append to one file may each stop in the middle of a line.
        if !is_large && (is_strict || !beside_another) {
            for &file in &self.names.files {
                if let Err(objected) = self.judge_append_to(file, save, data)? {
                    return Ok(Err(objected));
                }
            }
        }
        self.clear(save)?;
        Ok(Ok(()))
    }

    fn judge_large(&mut self, save: SaveId) -> Result<Verdict<Self>> {
        if let Err(objected) = self.propose(save, |path, mode| Content::large(path, mode, "new", (0, 0)))? {
            return Ok(Err(objected));
        }
        self.clear(save)?;
        Ok(Ok(()))
    }

    fn judge_update(&mut self, save: SaveId, edit: Edit) -> Result<Verdict<Self>> {
        let site = Site { id: self.first()?, file: self.acting.file, actor: self.acting.actor, save };
        let stretch = match overwrite::examine(self.locked, site, self.stretch.take(), edit)? {
            Finding::Update => return Ok(Ok(())),
            Finding::Undecided(stretch) => {
                *self.stretch = Some(stretch);
                return Ok(Ok(()));
            }
            Finding::Save(stretch) => stretch,
        };
        self.has_rolled_back = true;
        let withdrawn = stretch.withdraw(self.locked, site)?;
        let verdict = self.judge_large(save)?;
        if verdict.is_ok() {
            for edit in withdrawn.edits() {
                self.write_on_record(save, Way::Update, Some(edit))?;
            }
        }
        Ok(verdict)
    }

    fn appeal(&mut self, save: SaveId, objected: &Objected) -> Result<()> {
        let appeals = &self.writes.refusals.appeals;
        let session = self.acting.actor.session;
        let file = self.locked.file(objected.file)?;
        file.before_amendment(Some(save), |file| appeals.appeal(file, session, &objected.objection, false))
    }

    fn make_way(&mut self, save: SaveId, way: Way) -> Result<()> {
        for &id in &self.names.files {
            if let Some(unlanded) = &self.locked.file(id)?.activity.unlanded {
                // A database's writers take turns too often for each turn to have a landing.
                let are_both_updates = unlanded.way == Way::Update && way == Way::Update;
                if unlanded.save != Some(save) && !are_both_updates {
                    ledger::land_unlanded(self.locked, id)?;
                }
            }
            if way == Way::Rewrite {
                ledger::begin_save(self.locked, id, self.acting.actor, save)?;
            }
        }
        Ok(())
    }

    fn created(&mut self, save: SaveId, way: Way) -> Result<()> {
        let actor = self.acting.actor;
        if way == Way::Rewrite {
            for &id in &self.names.files {
                ledger::begin_save(self.locked, id, actor, save)?;
            }
        }
        self.write_on_record(save, way, None)?;
        // A save that began by taking the file away is judged against what it took.
        let roster = &self.writes.roster;
        let file = self.first_file()?;
        if !file.exists() && !file.judges_new_content(roster, actor.session) {
            self.clear(save)?;
        }
        Ok(())
    }

    fn write(&mut self, save: SaveId, edit: Edit, way: Way) -> Result<()> {
        self.write_on_record(save, way, Some(edit))
    }

    fn write_plainly(&mut self, edit: Edit) -> Result<()> {
        perform(edit, self.acting.file)
    }

    fn replace(&mut self, _: SaveId, pass: Pass, sent: &[u8]) -> Result<()> {
        let actor = self.acting.actor;
        let old = self.read()?;
        let file = self.first_file()?;
        let record = Record {
            file: file.id(),
            rev: file.weave.rev(),
            session: actor.session,
            new: pass.merge.as_ref().map_or(sent, |merge| &merge.bytes).into(),
            unlanded: if file.activity.unlanded.is_some() { Some(old[..].into()) } else { None },
        };
        for &id in &self.names.files {
            ledger::tear_reads(self.locked, id, actor)?;
        }
        self.writes.ledger.applying.apply(&record, self.acting.file, &old, || {
            self.locked.transact(|locked| {
                for proposal in pass.proposals {
                    ledger::land(locked, actor, proposal)?;
                }
                Ok(())
            })
        })?;
        if let Some(merge) = &pass.merge {
            let listener = self.acting.listener.clone();
            self.writes.refusals.tell_of_merge(self.locked, record.file, actor, merge.basis, listener);
        }
        for &id in &self.names.files {
            self.locked.file(id)?.activity.unlanded = None;
        }
        Ok(())
    }

    fn land(&mut self, save: SaveId) -> Result<bool> {
        let mut has_landed = true;
        for &id in &self.names.files {
            let file = self.locked.file(id)?;
            let path = file.path().clone();
            if self.is_closing && file.may_land_late(self.acting.actor.session) {
                ledger::land_when_able(self.locked, id);
            } else if file.unlanded_save() == Some(save) {
                match ledger::land_unlanded(self.locked, id) {
                    Ok(landed) => has_landed &= landed,
                    Err(error) => {
                        // What it wrote is in the file, and must get its landing even if its handle is gone by then.
                        ledger::land_when_able(self.locked, id);
                        return Err(error);
                    }
                }
            }
            self.writes.sources.tracked.changed_by_name(&path);
        }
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
        for id in self.names.with_former() {
            ledger::end_save(self.locked, id, save);
        }
        for &id in &self.names.files {
            self.writes.sources.tracked.changed_by_name(self.locked.file(id)?.path());
        }
        self.undo(ledger::settle_abandoned)
    }

    fn hand_off(&mut self, save: SaveId) -> Result<()> {
        for &id in &self.names.files {
            self.handed_off.extend(ledger::hand_off(self.locked, id, save)?);
        }
        Ok(())
    }

    fn refuse(&mut self, refusal: Refusal<Objected>) -> Error {
        let (id, reason) = match refusal.reason {
            Reason::Gate(Objected { file, objection }) => (Ok(file), Reason::Gate(objection)),
            Reason::Busy(saver) => (self.first(), Reason::Busy(saver)),
            Reason::Replaced(taker) => (self.first(), Reason::Replaced(taker)),
        };
        let file = match id.and_then(|id| self.locked.file(id)) {
            Ok(file) => file,
            Err(error) => return error,
        };
        let id = file.id();
        let path = file.path().clone();
        let attempt = Attempt {
            content: refusal.content.as_deref(),
            is_repeated: self.acting.is_repeated,
            is_partial: refusal.is_partial,
            listener: self.acting.listener.clone(),
            ..Attempt::by_path(self.acting.actor, &path)
        };
        self.writes.refusals.refuse(self.locked, id, &reason, attempt)
    }
}
