//! Journals a refusal and gets its report to the refused program.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::errno::Errno;

use super::content::token;
use super::{Actor, Workspace};
use crate::base::{Error, RepoPath, Result, Revision, SessionId, Time};
use crate::caller::{Caller, Identity, ProcessId, Stderr};
use crate::gate::Objection;
use crate::journal::{FileId, Refusal, RefusalKind};

/// The kernel repeats a call at once; a program that saves another way does so within this too.
const MOMENT: Duration = Duration::from_secs(2);

pub(super) enum Reason {
    Gate(Objection),
    /// That session is half way through rewriting the file.
    Busy(SessionId),
    /// That session replaced or deleted the file under an open handle.
    Replaced(SessionId),
}

/// The call that is being refused.
pub(super) struct Attempt<'a> {
    pub actor: &'a Actor,
    pub path: &'a RepoPath,
    pub content: Option<&'a [u8]>,
    /// It names a path, so the kernel makes it once more after `ESTALE`.
    pub is_repeated: bool,
    /// It was judged on the bytes so far, and more might have come.
    pub is_partial: bool,
    pub listener: Listener,
}

/// Whose stderr gets a report.
#[derive(Clone)]
pub(super) enum Listener {
    Process(Arc<Caller>),
    /// Opened beforehand, for a refusal at close.
    Opened(Arc<Stderr>),
    Nobody,
}

pub(super) struct Letter(Listener, String);

#[derive(Default)]
pub(super) struct Recent {
    /// Sent once the lock is let go, and before the call fails.
    outbox: Vec<Letter>,
    /// Each with when its refused call ended, once it has.
    awaiting_repeat: Vec<(u32, RepoPath, Option<Instant>)>,
    told: Vec<(ProcessId, Option<FileId>, Instant)>,
}

impl<'a> Attempt<'a> {
    pub fn by_path(actor: &'a Actor, path: &'a RepoPath) -> Self {
        Self { actor, path, content: None, is_repeated: true, is_partial: false, listener: Listener::of(actor) }
    }
}

impl Listener {
    pub fn of(actor: &Actor) -> Self {
        actor.caller.clone().map_or(Self::Nobody, Self::Process)
    }
}

impl Letter {
    pub fn deliver(self, root: &Path) {
        match self.0 {
            Listener::Process(caller) => Stderr::of(&caller, root).iter().for_each(|stderr| stderr.tell(&self.1)),
            Listener::Opened(stderr) => stderr.tell(&self.1),
            Listener::Nobody => {}
        }
    }
}

impl Recent {
    /// Time is counted between calls, since judging a huge file can itself take longer than a moment.
    pub fn begin_call(&mut self) {
        self.awaiting_repeat.retain(|(.., ended)| ended.is_some_and(|ended| ended.elapsed() < MOMENT));
    }

    pub fn take_outbox(&mut self) -> Vec<Letter> {
        self.awaiting_repeat.iter_mut().for_each(|(.., ended)| _ = ended.get_or_insert_with(Instant::now));
        std::mem::take(&mut self.outbox)
    }

    pub fn send(&mut self, listener: Listener, text: String) {
        self.outbox.push(Letter(listener, text));
    }

    /// Whether the process has just had a report.
    pub fn has_told(&self, process: Option<ProcessId>) -> bool {
        self.told.iter().any(|(told, _, at)| Some(*told) == process && at.elapsed() < MOMENT)
    }

    pub fn is_repeat(&self, actor: &Actor, path: &RepoPath) -> bool {
        self.awaiting_repeat.iter().any(|(tid, refused, _)| *tid == actor.tid && refused == path)
    }

    /// Says whether this is the kernel's repeat, and if not expects one.
    fn take_repeat(&mut self, actor: &Actor, path: &RepoPath) -> bool {
        let is_repeat = self.is_repeat(actor, path);
        self.awaiting_repeat.retain(|(tid, ..)| *tid != actor.tid);
        self.awaiting_repeat.extend((!is_repeat).then(|| (actor.tid, path.clone(), None)));
        is_repeat
    }
}

impl Workspace {
    /// Returns the error for the refused call.
    pub(super) fn refuse(&mut self, id: FileId, reason: &Reason, attempt: Attempt) -> Error {
        let (kind, errno, causes) = match reason {
            Reason::Gate(Objection::Stale(revs)) => (RefusalKind::Stale, Errno::ESTALE, revs.clone()),
            Reason::Gate(Objection::Regions(regions)) => {
                (RefusalKind::Region, Errno::ETXTBSY, regions.iter().map(|region| region.rev).collect())
            }
            Reason::Busy(_) => (RefusalKind::Busy, Errno::EBUSY, Vec::new()),
            Reason::Replaced(_) => (RefusalKind::Stale, Errno::ESTALE, Vec::new()),
        };
        let Attempt { actor, path, .. } = attempt;
        let error = Error::with_errno(errno, format!("refused {} on {path}: {kind}", self.name(actor.session)));
        if errno == Errno::ESTALE && attempt.is_repeated && self.refusals.take_repeat(actor, path) {
            return error;
        }
        let report = self
            .report(id, reason, &attempt)
            .unwrap_or_else(|failure| format!("ortak: {error}. The rest of the report failed: {failure}\n"));
        if let Reason::Gate(Objection::Regions(regions)) = reason
            && let Err(failure) = self.transact(|workspace| workspace.start_waiting(id, actor.session, regions))
        {
            tracing::warn!("an owner wasn't told of a refusal: {failure}");
        }
        self.record_refusal(Some(id), kind, causes, report, attempt);
        error
    }

    pub(super) fn record_refusal(
        &mut self,
        file: Option<FileId>,
        kind: RefusalKind,
        causes: Vec<Revision>,
        report: String,
        attempt: Attempt,
    ) {
        let Attempt { actor, path, .. } = attempt;
        self.refusals.send(attempt.listener, report.clone());
        self.untold.add(actor, path, file, &report);
        let process = actor.caller.as_ref().map(|caller| &caller.process);
        let refusal = Refusal {
            time: Time::now(),
            session: actor.session,
            file,
            path: path.clone(),
            kind,
            program: process.map(|process| process.program.clone()).unwrap_or_default(),
            command: process.map(|process| process.command_line()).unwrap_or_default(),
            report,
            causes,
            settled_by: None,
            content: attempt.content.map(token),
        };
        let journaled = self.transact(|workspace| {
            refusal
                .content
                .iter()
                .zip(attempt.content)
                .try_for_each(|(token, content)| workspace.journal.add_blob(token, content))?;
            workspace.journal.add_refusal(&refusal)?;
            file.map_or(Ok(()), |id| workspace.set_bookmark(id, actor.session, |bookmark| bookmark.refused = true))
        });
        if let Err(failure) = journaled {
            tracing::warn!("a refusal wasn't journaled: {failure}");
        }
        if let Some(caller) = &actor.caller {
            self.index.lock().get_mut(path).into_iter().for_each(|slot| slot.note_refusal(caller));
            self.refusals.told.retain(|(.., at)| at.elapsed() < MOMENT);
            self.refusals.told.push((caller.process.id, file, Instant::now()));
        }
    }

    /// Fails a call for a reason that isn't the gate's, and tells its program why.
    pub(super) fn explain(&mut self, caller: &Arc<Caller>, path: &RepoPath, error: Error) -> Error {
        if let Some(next_step) = error.next_step() {
            let report = format!("ortak: can't change {path}: {error}.\n{next_step}\n");
            if let Identity::Agent(name) = &caller.identity
                && let Ok(session) = self.session_named(name.as_str())
            {
                self.untold.add(&Actor::found(session), path, None, &report);
            }
            self.refusals.send(Listener::Process(caller.clone()), report);
        }
        error
    }

    /// A program that was refused one way and got through another must not leave anyone thinking that it failed.
    pub(super) fn settle_refusals(&mut self, id: FileId, actor: &Actor, rev: Revision) -> Result<()> {
        let told = self.refusals.told.len();
        self.refusals.told.retain(|(process, file, at)| {
            !(Some(*process) == actor.process() && *file == Some(id) && at.elapsed() < MOMENT)
        });
        if self.refusals.told.len() < told {
            self.stop_waiting(id, actor.session)?;
            self.untold.withdraw(actor, id);
            let path = self.file(id)?.path().clone();
            self.refusals.send(
                Listener::of(actor),
                format!("ortak: {path} was saved after all, as revision {rev}. The refusal above no longer applies.\n"),
            );
        }
        self.journal.settle_refusals(id, actor.session, rev)
    }
}
