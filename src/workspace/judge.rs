//! Gathers the facts that the gate needs about one writer and one file, and asks it.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::index::{Scan, same_session};
use super::land::Proposal;
use super::{Actor, Content, File, Grant, SessionState, Workspace, WriterId};
use crate::base::{Result, Revision, SessionId, Time};
use crate::caller::Role;
use crate::config::StaleMode;
use crate::gate::{self, Gate, Objection, Region, Tenure};
use crate::journal::{FileId, Hooks};
use crate::sight::Sight;
use crate::weave::{Author, Weave};

/// An edit tool reads the file again just before it saves; a model takes longer than this to answer a read.
const THINKING_TIME: Duration = Duration::from_millis(500);

/// Where a writer stands with a file.
pub(super) struct Standing {
    /// `None` lets every write through.
    pub gate: Option<Gate>,
    pub author: Author,
    /// Something in its session has read every change that others made.
    pub has_read: bool,
}

/// What the writer's own reads of the file come to.
#[derive(Default)]
struct Reads {
    by_process: Option<Revision>,
    by_program: Option<Revision>,
    by_session: Option<Revision>,
    after_refusal: Option<Revision>,
}

impl Standing {
    pub fn is_contested(&self, weave: &Weave) -> bool {
        self.gate.as_ref().is_some_and(|gate| gate.is_contested(weave))
    }

    pub fn unseen(&self, weave: &Weave) -> Vec<Revision> {
        self.gate.iter().flat_map(|gate| gate.sight.unseen(weave)).collect()
    }

    #[must_use]
    pub fn ungated(self) -> Self {
        Self { gate: None, ..self }
    }
}

impl Workspace {
    pub fn sight(&self, file: &File, session: SessionId) -> Sight {
        let bookmark = file.bookmark(session);
        let started = self.session(session).map_or(self.epoch, |session| session.start_epoch);
        Sight { session, bookmark: bookmark.seen, glance: bookmark.glance, started }
    }

    /// The regions in a file, but for those of `except`, its lead and their subagents.
    pub fn regions(&self, file: &File, except: Option<SessionId>) -> Vec<Region> {
        let (now, presence) = (Time::now(), self.config.presence());
        let except = except.map(|id| self.lead(id));
        let recent = file
            .editors
            .iter()
            .filter(|&(&id, &edited)| id.is_agent() && Some(self.lead(id)) != except && now.since(edited) < presence);
        let holds: FxHashMap<_, _> = recent.filter_map(|(&id, _)| Some((id, self.hold(file, id)?))).collect();
        if holds.is_empty() || !self.config.gate.regions || !file.exists() || self.config.is_generated(file.path()) {
            return Vec::new();
        }
        gate::regions(&file.weave, now, presence, |owner| holds.get(&owner).copied())
    }

    fn hold(&self, file: &File, owner: SessionId) -> Option<Tenure> {
        // A subagent's lines are held for as long as its lead's.
        let lead = self.lead(owner);
        let session = self.session(lead).filter(|_| self.state(lead) != SessionState::Ended)?;
        let published = file.published.iter().filter(|mark| mark.session == lead).map(|mark| mark.rev).max();
        let before_start = session.ended.map(|ended| file.weave.rev_at(ended));
        let freed = published.max(before_start).unwrap_or_default().max(file.bookmark(owner).freed);
        let is_idle = self.state(self.heir(owner)) == SessionState::Idle;
        Some(Tenure { freed, margin: if is_idle { 0 } else { self.config.gate.margin_lines } })
    }

    fn reads(&self, file: &File, actor: &Actor) -> Reads {
        let index = self.index.lock();
        let (Some(slot), Some(caller)) = (index.get(file.path()).filter(|slot| slot.file == file.id()), &actor.caller)
        else {
            return Reads::default();
        };
        let own = slot.scan_by(caller.process.id).filter(|scan| scan.rev > Revision::BASELINE);
        let latest = |test: &dyn Fn(&Scan) -> bool| {
            slot.scans.iter().filter(|scan| same_session(&scan.caller, caller) && test(scan)).map(|scan| scan.rev).max()
        };
        let considered = slot
            .scan_by(caller.process.id)
            .and_then(|scan| scan.since_refusal.as_ref()?.iter().rfind(|(_, at)| at.elapsed() >= THINKING_TIME));
        Reads {
            by_process: own.map(|scan| scan.rev),
            by_program: latest(&|scan| scan.caller.process.exe == caller.process.exe),
            by_session: latest(&|_| true),
            after_refusal: considered.map(|(rev, _)| *rev),
        }
    }

    /// `takes_file` is for a delete or a move, which no formatter or generator is excused for.
    pub(super) fn standing(&mut self, id: FileId, actor: &Actor, takes_file: bool) -> Result<Standing> {
        self.file(id)?;
        let reads = self.reads(self.loaded(id), actor);
        let is_git = actor.is(|caller| caller.process.is_git());
        if let Some(rev) = reads.by_process.or(reads.by_program).filter(|_| {
            actor.session == SessionId::HUMAN
                && !is_git
                && self.grant(actor, self.loaded(id)).is_none()
                && !actor.is(|caller| caller.role == Role::Harness)
        }) {
            self.see(id, actor.session, rev)?;
        }
        let has_hooks = self.session(actor.session).is_some_and(|session| session.hooks == Hooks::Heard);
        if let Some(rev) = reads.after_refusal.filter(|_| !has_hooks) {
            self.glance(id, actor.session, rev)?;
        }
        let file = self.loaded(id);
        let sight = self.sight(file, actor.session);
        let grant = self.grant(actor, file);
        let last_foreign = file
            .editors
            .keys()
            .any(|&editor| editor != actor.session)
            .then(|| file.weave.last_by_another(actor.session, sight.bookmark))
            .flatten();
        let is_current = |read: Option<Revision>| read >= last_foreign;
        // A read of a file with no landings leaves no record, and can have missed nothing.
        let has_read_itself = file.weave.rev() == Revision::BASELINE
            || reads.by_process.is_some_and(|read| file.weave.last_by_another(actor.session, Some(read)).is_none());
        let is_formatter = actor.is(|caller| caller.is_formatter) && file.exists() && !takes_file && has_read_itself;
        let excused = is_formatter
            || actor.is(|caller| caller.forced)
            || (is_git && self.git_may_replace(file, actor))
            || (!takes_file
                && last_foreign.is_some()
                && is_current(reads.by_process.or(reads.by_session))
                && self.config.is_generated(file.path()));
        let author = Author {
            session: actor.session,
            ships_with: self.lead(actor.session),
            is_formatter,
            is_restoring: is_git || grant.is_some(),
            behind: last_foreign.filter(|_| !excused).map(|_| sight.bookmark.unwrap_or_default()),
        };
        let is_bound = actor.session.is_agent() && !excused;
        let regions = if is_bound { self.binding_regions(file, actor.session, takes_file)? } else { Vec::new() };
        let gate = (!excused).then(|| Gate { sight, strict: self.config.gate.stale == StaleMode::File, regions });
        let gate = gate.map(|gate| grant.into_iter().fold(gate, Grant::apply));
        Ok(Standing { gate, author, has_read: is_current(reads.by_session) })
    }

    /// Plans a change and asks the gate, leaving the file as it was. A landing that `writer` may still
    /// amend is set aside meanwhile, so that the save is judged as a whole.
    pub(super) fn judge(
        &mut self,
        id: FileId,
        standing: &Standing,
        content: Content,
        writer: Option<WriterId>,
    ) -> Result<Result<Proposal, Objection>> {
        self.file(id)?.before_amendment(writer, |weave, amends| {
            let patch = weave.plan(&content.snapshot, &standing.author);
            let verdict = standing.gate.as_ref().map_or(Ok(()), |gate| gate.judge(weave, &patch));
            Ok(verdict.map(|()| Proposal { file: id, content, patch, amends, writer, fingerprint: None }))
        })
    }
}

impl File {
    /// Shows `look` the weave without the landing that `writer` may amend, and says whether there is one.
    pub(super) fn before_amendment<T>(&mut self, writer: Option<WriterId>, look: impl FnOnce(&Weave, bool) -> T) -> T {
        let Some(last) = self.last.as_ref().filter(|last| writer.is_some() && last.writer == writer) else {
            return look(&self.weave, false);
        };
        self.weave.retract(&last.patch);
        let aside = Aside { weave: &mut self.weave, last };
        look(aside.weave, true)
    }
}

/// Puts a landing back when dropped, also after a panic.
struct Aside<'a> {
    weave: &'a mut Weave,
    last: &'a super::file::Last,
}

impl Drop for Aside<'_> {
    fn drop(&mut self) {
        self.weave.apply(&self.last.patch, self.last.session, self.last.time);
    }
}
