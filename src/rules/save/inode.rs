//! The handles that are open on one inode: whose turn it is, and which save each belongs to.

use std::time::{Duration, Instant};

use nix::errno::Errno;

use serde::{Deserialize, Serialize};

mod resume;

use super::advance::{Outcome, Stop};
use super::draft::Draft;
use super::edit::{Access, Call, Edit, HandleId, SaveId, Source};
use super::state::{Awaits, Save, State};
use super::target::{Cache, Reason, Refusal, Since, Target, Way};
use crate::rules::{Error, LIMITS, Result, SessionId};

/// A handle that was used this lately may have been closed already: a release comes after `close` has returned.
const CLOSING: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, Copy)]
pub enum Event<'a> {
    /// Other sessions' handles that have had the turn for `LIMITS.turn_wait` lose it.
    Open(HandleId, SessionId, Access),
    Create(HandleId, SessionId, Access),
    Edit(HandleId, Call<'a>),
    /// With whether it comes from the process that last wrote.
    Flush(HandleId, bool),
    Sync(HandleId),
    Release(HandleId),
    /// A command is about to look at the history, and may have overtaken a release.
    Look,
    /// That session is about to rename, replace or delete the file.
    Intrude(SessionId),
    /// That session has taken the inode's last tracked name.
    Lose(SessionId),
    Unmount,
    /// Another daemon has taken over.
    Resume,
    /// A write through the handle has failed, with nobody knowing how far it got.
    Cut(HandleId),
}

#[derive(Debug, Serialize, Deserialize)]
enum Part {
    Idle,
    In(SaveId),
    /// For good.
    Refused(Error),
}

#[derive(Debug, Serialize, Deserialize)]
struct Handle {
    id: HandleId,
    session: SessionId,
    access: Access,
    part: Part,
    /// Other sessions' opens wait for it.
    has_turn: bool,
    /// The other session that set about the file by name just after this was opened. An older handle is a logger's,
    /// which follows its file.
    intruder: Option<SessionId>,
    #[serde(skip, default = "Instant::now")]
    opened: Instant,
    #[serde(skip, default = "Instant::now")]
    active: Instant,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Saves {
    handles: Vec<Handle>,
    saves: Vec<Save>,
    begun: u64,
    /// Who took the inode out of the checkout.
    lost_to: Option<SessionId>,
}

impl Handle {
    fn new(id: HandleId, session: SessionId, access: Access, now: Instant) -> Self {
        Self { id, session, access, part: Part::Idle, has_turn: false, intruder: None, opened: now, active: now }
    }

    fn save(&self) -> Option<SaveId> {
        if let Part::In(save) = self.part { Some(save) } else { None }
    }
}

impl Saves {
    pub fn step<T: Target>(&mut self, event: Event, now: Instant, target: &mut T) -> Result<Cache> {
        match event {
            Event::Open(id, session, access) => self.open(id, session, access, now, target)?,
            Event::Create(id, session, access) => self.create(id, session, access, now, target)?,
            Event::Edit(id, call) => return self.edit(id, call, now, target),
            Event::Flush(id, by_writer) => return self.on_close(id, now, target, |save, it| save.flush(by_writer, it)),
            Event::Sync(id) => return self.on_close(id, now, target, Self::sync),
            Event::Release(id) => return self.release(id, now, target),
            Event::Look => self.look(target)?,
            Event::Intrude(session) => {
                for handle in &mut self.handles {
                    if handle.session != session && now - handle.opened < LIMITS.next_step {
                        handle.intruder = Some(session);
                    }
                }
                self.go_ahead(session, true, target)?;
            }
            Event::Lose(session) => self.lost_to = Some(session),
            Event::Unmount => self.unmount(target)?,
            Event::Resume => {}
            Event::Cut(id) => return self.cut(id, target),
        }
        Ok(Cache::Kept)
    }

    /// Whether nothing of it is needed any more.
    pub fn is_over(&self) -> bool {
        self.handles.is_empty() && self.saves.is_empty()
    }

    /// Whether an open by this session has to wait.
    pub fn is_taken(&self, session: SessionId) -> bool {
        self.others(session).any(|handle| handle.has_turn)
    }

    /// The other session that is half way through a save.
    pub fn rival(&self, session: SessionId, now: Instant) -> Option<SessionId> {
        let is_saving =
            |handle: &&Handle| handle.has_turn && handle.save().is_some() && now - handle.active < LIMITS.save_lease;
        self.others(session).find(is_saving).map(|handle| handle.session)
    }

    /// Whether another session's release may be on its way.
    pub fn may_be_closing(&self, session: SessionId, now: Instant) -> bool {
        self.others(session).any(|handle| now - handle.active < CLOSING)
    }

    /// The saves under way, each with the time from which it is too silent to be worth waiting for.
    pub fn under_way(&self) -> Vec<(SaveId, SessionId, Instant)> {
        let under_way = self.saves.iter().filter(|save| save.is_under_way() && self.is_open(save.id));
        under_way.map(|save| (save.id, save.session, save.active + LIMITS.turn_wait)).collect()
    }

    /// Whether [`Event::Look`] would do anything.
    pub fn awaits_look(&self) -> bool {
        self.saves.iter().any(|save| self.lands_at_look(save))
    }

    /// The file as this handle must see it, while the real one has something else.
    pub fn draft_of(&self, id: HandleId) -> Option<&[u8]> {
        let save = self.handles.iter().find(|handle| handle.id == id)?.save()?;
        match &self.saves.iter().find(|known| known.id == save)?.state {
            State::Drafting(draft, _) => Some(&draft.bytes),
            _ => None,
        }
    }

    /// Fails if the handle has been refused.
    pub fn check(&self, id: HandleId) -> Result<()> {
        match self.handles.iter().find(|handle| handle.id == id).map(|handle| &handle.part) {
            Some(Part::Refused(error)) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    /// Takes the place of a release after the unmount. Says whether no handle of a save is left.
    pub fn forget(&mut self, id: HandleId) -> bool {
        self.handles.retain(|handle| handle.id != id);
        self.handles.iter().all(|handle| handle.save().is_none())
    }

    fn others(&self, session: SessionId) -> impl Iterator<Item = &Handle> {
        self.handles.iter().filter(move |handle| handle.session != session)
    }

    fn handle(&mut self, id: HandleId) -> Result<&mut Handle> {
        Ok(self.handles.iter_mut().find(|handle| handle.id == id).ok_or(Errno::EBADF)?)
    }

    fn save(&mut self, id: SaveId) -> Result<&mut Save> {
        Ok(self.saves.iter_mut().find(|save| save.id == id).ok_or(Errno::EIO)?)
    }

    fn chosen(&self, test: impl Fn(&Save) -> bool) -> Vec<SaveId> {
        self.saves.iter().filter(|save| test(save)).map(|save| save.id).collect()
    }

    /// Whether a handle keeps the save going. A log that is merely appended to during a rewrite doesn't.
    fn is_open(&self, save: SaveId) -> bool {
        let is_rewrite = self.saves.iter().any(|known| known.id == save && known.way() == Way::Rewrite);
        let keeps = |handle: &Handle| !is_rewrite || !handle.access.appends || handle.id == save.0;
        self.handles.iter().any(|handle| handle.save() == Some(save) && keeps(handle))
    }

    fn open<T: Target>(
        &mut self,
        id: HandleId,
        session: SessionId,
        access: Access,
        now: Instant,
        target: &mut T,
    ) -> Result<()> {
        // One that only got its turn while this open waited keeps it.
        let is_overdue = |handle: &&Handle| handle.has_turn && now - handle.opened >= LIMITS.turn_wait;
        for (other, save) in Vec::from_iter(self.others(session).filter(is_overdue).map(|it| (it.id, it.save()))) {
            self.handle(other)?.has_turn = false;
            save.map(|save| self.save(save)?.yield_turn(target)).transpose()?;
        }
        let has_turn = !access.appends && !target.is_binary()?;
        self.handles.push(Handle { has_turn, ..Handle::new(id, session, access, now) });
        Ok(())
    }

    fn create<T: Target>(
        &mut self,
        id: HandleId,
        session: SessionId,
        access: Access,
        now: Instant,
        target: &mut T,
    ) -> Result<()> {
        let state = if access.appends { State::Appending } else { State::Emptied };
        let save = self.begin(id, session, state, now);
        let (part, has_turn) = (Part::In(save), !access.appends);
        self.handles.push(Handle { part, has_turn, ..Handle::new(id, session, access, now) });
        target.created(save, self.save(save)?.way())
    }

    fn begin(&mut self, handle: HandleId, session: SessionId, state: State, now: Instant) -> SaveId {
        self.begun += 1;
        let id = SaveId(handle, self.begun);
        self.saves.push(Save { id, session, state, end: 0, is_flushed: false, active: now });
        id
    }

    fn edit<T: Target>(&mut self, id: HandleId, call: Call, now: Instant, target: &mut T) -> Result<Cache> {
        self.check(id)?;
        let handle = self.handle(id)?;
        handle.active = now;
        let (session, access, current) = (handle.session, handle.access, handle.save());
        let overtaker = if current.is_none() { handle.intruder } else { None };
        let call = Call { edit: access.interpret(call.edit, call.source), ..call };
        let obstacle = match self.lost_to {
            Some(by) if by == session => {
                let cache = current.map_or(Ok(Cache::Kept), |save| self.save(save)?.write_out(target))?;
                return target.write_plainly(call.edit).map(|()| cache);
            }
            // The kernel opens the path again.
            Some(_) if call.source == Source::Open => return Err(Errno::ESTALE.into()),
            // Bytes written to an inode that has left the checkout would vanish unnoticed.
            Some(by) => Some(Reason::Replaced(by)),
            // An open that raced with the start of a save meant the file, and has reached its backup.
            None if overtaker.is_some() && target.is_backup()? => overtaker.map(Reason::Busy),
            None => self.rival(session, now).map(Reason::Busy),
        };
        if let Some(reason) = obstacle {
            // A truncation that was waiting for this write must not happen without it.
            let unfinished = self.chosen(|save| save.session == session && save.is_open_to(Way::Rewrite));
            if let Some(&save) = unfinished.first().filter(|_| current.is_none()) {
                self.handle(id)?.part = Part::In(save);
            }
            let refusal = Refusal { reason, content: call.edit.data().map(<[u8]>::to_vec), is_partial: false };
            return self.conclude(id, Err(Stop::Refused(refusal)), target);
        }
        self.go_ahead(session, false, target)?;
        let save = self.save_for(id, &call, now, target)?;
        let beside_another = self.saves.iter().any(|other| other.id != save && other.way() == Way::Append);
        let save = self.save(save)?;
        save.active = now;
        let (part, has_turn) = (Part::In(save.id), save.way() == Way::Rewrite);
        let outcome = save.edit(&call, access, beside_another, target);
        let handle = self.handle(id)?;
        (handle.part, handle.has_turn) = (part, has_turn);
        self.conclude(id, outcome, target)
    }

    /// The save that an edit belongs to: the handle's own, one that its session has left unfinished, or a new one.
    fn save_for<T: Target>(&mut self, id: HandleId, call: &Call, now: Instant, target: &mut T) -> Result<SaveId> {
        let &mut Handle { session, access, .. } = self.handle(id)?;
        let current = self.handle(id)?.save();
        let replaces = match call.edit {
            Edit::Truncate(size) => size == 0 || call.source == Source::Path,
            Edit::Write { offset, .. } => offset == 0 && !access.reads && current.is_none(),
            Edit::Append(_) | Edit::Allocate { .. } => false,
        };
        let way = match call.edit {
            _ if !replaces && target.is_binary()? => Way::Update,
            Edit::Append(_) => Way::Append,
            _ => Way::Rewrite,
        };
        if let Some(save) = current
            && goes_on(self.save(save)?, (id, access), call.edit, way, target)?
        {
            return Ok(save);
        }
        let is_joined = |save: &Save| save.session == session && Some(save.id) != current && save.is_open_to(way);
        if let Some(&save) = self.chosen(is_joined).first() {
            current.map(|current| self.end(current, target)).transpose()?;
            return Ok(save);
        }
        let is_spent =
            |save: &Save| Some(save.id) == current || (save.session == session && save.way() == Way::Rewrite);
        self.chosen(is_spent).into_iter().try_for_each(|save| self.end(save, target))?;
        let state = match way {
            Way::Rewrite => State::Whole,
            Way::Append => State::Appending,
            Way::Update => State::Updating,
        };
        Ok(self.begin(id, session, state, now))
    }

    /// Every other session's rewrite gives way. Zeros that nobody has the file open to fill are final.
    fn go_ahead<T: Target>(&mut self, session: SessionId, by_name: bool, target: &mut T) -> Result<()> {
        for save in self.chosen(|save| save.way() == Way::Rewrite && (save.session != session || by_name)) {
            if !self.is_open(save) {
                self.end(save, target)?;
            } else if self.save(save)?.session != session {
                let members = || self.handles.iter().filter(|handle| handle.save() == Some(save));
                if members().any(|handle| handle.has_turn) {
                    self.save(save)?.yield_turn(target)?;
                }
                self.handles.iter_mut().filter(|it| it.save() == Some(save)).for_each(|it| it.has_turn = false);
            }
        }
        Ok(())
    }

    /// What has been reported as safe on the disk is never rolled back.
    fn sync<T: Target>(save: &mut Save, target: &mut T) -> Outcome<T> {
        let cache = save.land(target)?;
        if matches!(save.state, State::Emptied | State::Written | State::Applied(_)) {
            target.end(save.id)?;
            save.state = State::Whole;
        }
        Ok(cache)
    }

    fn on_close<T: Target>(
        &mut self,
        id: HandleId,
        now: Instant,
        target: &mut T,
        work: impl FnOnce(&mut Save, &mut T) -> Outcome<T>,
    ) -> Result<Cache> {
        self.check(id)?;
        let (lost_to, Some(save)) = (self.lost_to, self.handle(id)?.save()) else { return Ok(Cache::Kept) };
        let session = self.save(save)?.session;
        let rival = self.rival(session, now);
        if lost_to.or(rival).is_none() && matches!(self.save(save)?.state, State::Drafting(_, Awaits::More)) {
            self.go_ahead(session, false, target)?;
        }
        let save = self.save(save)?;
        save.active = now;
        let reason = match lost_to {
            Some(by) if by != save.session => Some(Reason::Replaced(by)),
            Some(_) if matches!(save.state, State::Drafting(_, Awaits::More)) => return save.write_out(target),
            Some(_) => return Ok(Cache::Kept),
            None => rival.map(Reason::Busy),
        };
        let outcome = match (reason, &save.state) {
            (Some(reason), State::Drafting(draft, Awaits::More)) => Err(unsent(reason, draft)),
            (Some(_), State::Drafting(..)) => Ok(Cache::Kept),
            _ => work(save, target),
        };
        self.conclude(id, outcome, target)
    }

    fn release<T: Target>(&mut self, id: HandleId, now: Instant, target: &mut T) -> Result<Cache> {
        let handle = self.handle(id)?;
        let (save, was_refused) = (handle.save(), matches!(handle.part, Part::Refused(_)));
        handle.part = Part::Idle;
        let finished = match save.filter(|&save| !self.is_open(save)) {
            Some(save) => self.finish(id, save, now, target),
            None => Ok(if was_refused { Cache::Stale } else { Cache::Kept }),
        };
        self.handles.retain(|handle| handle.id != id);
        finished
    }

    /// No handle will add to the save.
    fn finish<T: Target>(&mut self, last: HandleId, id: SaveId, now: Instant, target: &mut T) -> Result<Cache> {
        self.handle(last)?.part = Part::In(id);
        if let State::Drafting(_, awaits) = &mut self.save(id)?.state {
            *awaits = Awaits::More;
        }
        let landed = self.on_close(last, now, target, Save::close);
        let is_named = self.lost_to.is_none();
        match self.save(id).map(|save| &save.state) {
            Err(_) => landed,
            Ok(State::Grown) if landed.is_ok() && is_named => landed,
            Ok(_) => self.end(id, target).and(landed),
        }
    }

    fn lands_at_look(&self, save: &Save) -> bool {
        self.lost_to.is_none() && (!self.is_open(save.id) || (save.is_flushed && matches!(save.state, State::Emptied)))
    }

    fn look<T: Target>(&mut self, target: &mut T) -> Result<()> {
        for save in self.chosen(|save| self.lands_at_look(save)) {
            if self.is_open(save) { target.land(save).map(drop) } else { self.end(save, target) }?;
        }
        Ok(())
    }

    /// A draft can no longer be judged, so it is refused. A save in the real file goes on there.
    fn unmount<T: Target>(&mut self, target: &mut T) -> Result<()> {
        let mut result = Ok(());
        for id in self.chosen(|_| true) {
            let (is_open, lost_to) = (self.is_open(id), self.lost_to);
            let save = self.save(id)?;
            let settled = match save.state {
                _ if lost_to == Some(save.session) => save.write_out(target).map(drop),
                State::Drafting(..) => {
                    let error = Error::with_errno(Errno::ESTALE, "the checkout was unmounted during this save");
                    let rolled_back = self.drop_save(id, target);
                    self.dismiss(id, &error.hint("Nothing was written. Save the file again."));
                    rolled_back
                }
                _ if is_open && save.is_under_way() && lost_to.is_none() => target.hand_off(id),
                _ => self.end(id, target),
            };
            result = result.and(settled);
        }
        result
    }

    /// The save is whole as it stands.
    fn end<T: Target>(&mut self, id: SaveId, target: &mut T) -> Result<()> {
        let is_update = self.save(id)?.way() == Way::Update;
        self.saves.retain(|save| save.id != id);
        self.handles.iter_mut().filter(|it| it.save() == Some(id)).for_each(|it| it.part = Part::Idle);
        target.end(id)?;
        if is_update { Ok(()) } else { target.land(id).map(drop) }
    }

    /// The save is absent, but for lines that it has appended.
    fn drop_save<T: Target>(&mut self, id: SaveId, target: &mut T) -> Result<()> {
        let way = self.save(id)?.way();
        self.saves.retain(|save| save.id != id);
        match way {
            Way::Rewrite => target.abandon(id),
            Way::Append => target.land(id).map(drop),
            Way::Update => Ok(()),
        }
    }

    fn dismiss(&mut self, save: SaveId, error: &Error) {
        for handle in self.handles.iter_mut().filter(|handle| handle.save() == Some(save)) {
            (handle.part, handle.has_turn) = (Part::Refused(error.clone()), false);
        }
    }

    fn conclude<T: Target>(&mut self, id: HandleId, outcome: Outcome<T>, target: &mut T) -> Result<Cache> {
        let stop = match outcome {
            Ok(cache) => return Ok(cache),
            Err(Stop::Error(error)) => return Err(error),
            Err(stop) => stop,
        };
        let save = self.handle(id)?.save();
        if let Some(Err(error)) = save.map(|save| self.drop_save(save, target)) {
            tracing::warn!("can't roll back a refused write: {error}");
        }
        let error = match stop {
            Stop::Refused(refusal) => target.refuse(refusal),
            Stop::Failed(error) | Stop::Error(error) => error,
        };
        save.into_iter().for_each(|save| self.dismiss(save, &error));
        let handle = self.handle(id)?;
        (handle.part, handle.has_turn) = (Part::Refused(error.clone()), false);
        Err(error)
    }
}

/// Whether an edit is part of its handle's save. If others have changed the file meanwhile, the save goes on as a
/// draft of its own bytes, which are never spliced into theirs.
fn goes_on<T: Target>(
    save: &mut Save,
    (handle, access): (HandleId, Access),
    edit: Edit,
    way: Way,
    target: &mut T,
) -> Result<bool> {
    Ok(match (&save.state, target.since(save.id)?) {
        (State::Drafting(..), _) => true,
        (State::Appending | State::Updating, _) => save.way() == way,
        // A database that this handle created or replaced.
        (State::Whole | State::Written, _) if way == Way::Update && access.reads => false,
        (State::Whole, _) | (_, Since::Nothing) => true,
        (_, Since::Own) => false,
        (_, Since::Another) if !save.is_continued_by(handle, edit) => false,
        (State::Applied(_), Since::Another) => true,
        (_, Since::Another) => match target.left_by(save.id)? {
            Some(bytes) => {
                save.state = State::Drafting(Draft::new(bytes, Some(save.end as usize), false), Awaits::More);
                true
            }
            None => false,
        },
    })
}

fn unsent<O>(reason: Reason<O>, draft: &Draft) -> Stop<O> {
    Stop::Refused(Refusal { reason, content: Some(draft.bytes.clone()), is_partial: false })
}
