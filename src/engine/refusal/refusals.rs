//! Journals a refusal, and has its report sent to the refused program.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::appeal::Appeals;
use super::letters::{Letters, Listener};
use super::line::Errors;
use super::untold::Untold;
use super::waits::{start_waiting, stop_waiting};
use crate::engine::ledger::{self, Landed, Ledger, Locked, Sent, Study, at_risk};
use crate::engine::report::git::{Harm, Risk, sweep};
use crate::engine::report::merge::beneath;
use crate::engine::report::refusal::{Scene, advice, no_intent};
use crate::engine::roster::{Actor, Client};
use crate::rules::gate::{Objection, Subject};
use crate::rules::save::Reason;
use crate::rules::weave::Basis;
use crate::rules::{Error, Insight, LIMITS, Refused, RepoPath, Result, Revision, Time, text};
use crate::store::journal::{FileId, Hooks, Refusal, RefusalKind};
use crate::system::caller::{Caller, Identity, ProcessId};
use crate::system::clock;
use crate::system::content::token;

/// The call that is being refused.
pub struct Attempt<'a> {
    pub actor: &'a Actor,
    pub path: &'a RepoPath,
    pub content: Option<&'a [u8]>,
    /// It names a path, so the kernel makes it once more after `ESTALE`.
    pub is_repeated: bool,
    /// It was judged on the bytes so far, and more might have come.
    pub is_partial: bool,
    /// Its program will try another way, and hears only if that fails too.
    pub is_preliminary: bool,
    /// It brought all of its content at once, as a rename does.
    pub is_whole: bool,
    /// It is a delete or a move.
    pub takes_file: bool,
    pub listener: Listener,
}

pub struct Refusals {
    ledger: Arc<Ledger>,
    pub errors: Errors,
    pub appeals: Appeals,
    pub untold: Untold,
    pub letters: Arc<Letters>,
    /// Last.
    recent: Arc<Mutex<Recent>>,
}

#[derive(Default)]
struct Recent {
    /// By thread, each with when its refused call ended. The repeat of a delete or a move may find the file gone and
    /// never come, and the thread's next create is then no repeat.
    awaiting_repeat: Vec<(u32, (RepoPath, bool), Instant)>,
    told: Vec<(ProcessId, Option<FileId>, Instant)>,
}

impl<'a> Attempt<'a> {
    pub fn by_path(actor: &'a Actor, path: &'a RepoPath) -> Self {
        let listener = Listener::of(actor);
        let (content, is_partial, is_preliminary, is_whole, takes_file) = Default::default();
        Self { actor, path, content, is_repeated: true, is_partial, is_preliminary, is_whole, takes_file, listener }
    }
}

fn study(locked: &mut Locked, id: FileId, reason: &Reason<Objection>, attempt: &Attempt) -> Study {
    match reason {
        Reason::Gate(_) if attempt.is_preliminary => Study::default(),
        Reason::Gate(_) if attempt.takes_file => Study { subject: Subject::File, ..Study::default() },
        Reason::Gate(objection) => {
            let sent = attempt.content.map(|bytes| Sent { bytes, is_whole: attempt.is_whole });
            ledger::study(locked, id, attempt.actor, objection, sent).unwrap_or_default()
        }
        Reason::Busy(_) | Reason::Replaced(_) => Study::default(),
    }
}

impl Refusals {
    pub fn open(ledger: Arc<Ledger>, root: PathBuf) -> Result<Self> {
        Ok(Self {
            errors: Errors::open(Arc::clone(&ledger.journal), Arc::clone(&ledger.roster), Arc::clone(&ledger.config))?,
            appeals: Appeals::new(Arc::clone(&ledger)),
            untold: Untold::default(),
            letters: Arc::new(Letters::new(root)),
            recent: Arc::default(),
            ledger,
        })
    }

    /// Whether the process has just had a report.
    pub fn has_told(&self, process: Option<ProcessId>) -> bool {
        self.recent
            .lock()
            .told
            .iter()
            .any(|(told, _, at)| Some(*told) == process && clock::since(*at) < LIMITS.next_step)
    }

    /// Whether this is the kernel's repeat of a refused call. Time is counted between the two, since judging a huge
    /// file can itself take longer than a moment.
    pub fn is_repeat(&self, actor: &Actor, path: &RepoPath, takes_file: bool) -> bool {
        let is_its = |(tid, refused, ended): &(u32, (RepoPath, bool), Instant)| {
            *tid == actor.tid
                && (&refused.0, refused.1) == (path, takes_file)
                && actor.arrived < *ended + LIMITS.next_step
        };
        self.recent.lock().awaiting_repeat.iter().any(is_its)
    }

    /// As [`Self::is_repeat`], and expects one if this isn't.
    fn take_repeat(&self, locked: &mut Locked, &Attempt { actor, path, takes_file, .. }: &Attempt) -> bool {
        let (is_repeat, recent) = (self.is_repeat(actor, path, takes_file), Arc::clone(&self.recent));
        let (tid, path) = (actor.tid, path.clone());
        locked.afterwards(move || {
            let awaiting = &mut recent.lock().awaiting_repeat;
            awaiting.retain(|(other, _, ended)| *other != tid && clock::since(*ended) < LIMITS.one_command);
            awaiting.extend((!is_repeat).then(|| (tid, (path, takes_file), clock::now())));
        });
        is_repeat
    }

    /// Whether [`Self::admit`] could refuse anyone.
    pub fn may_bar(&self) -> bool {
        self.ledger.config.gate.require_intent || self.errors.is_any_open()
    }

    /// The checks that bar a session from every tracked file, whatever it would write. Every gated change passes
    /// here first. A save that has begun is not asked again.
    pub fn admit(&self, locked: &mut Locked, actor: &Actor, path: &RepoPath) -> Result<()> {
        let (ledger, session) = (&self.ledger, actor.session);
        if !session.is_agent() {
            return Ok(());
        }
        let stopped = self.errors.lock()?.stop(session, path)?;
        let (kind, why, report) = match stopped {
            Some(report) => (RefusalKind::Line, Refused::Line, report),
            None if ledger.config.gate.require_intent
                && ledger.roster.intent_for(session, &Insight::Everyone).is_none() =>
            {
                (RefusalKind::Intent, Refused::Intent, no_intent(path))
            }
            None => return Ok(()),
        };
        let file = ledger.file_at(path).or_else(|| ledger::touch(locked, path).ok());
        self.record(locked, file, (kind, Vec::new()), report, Attempt::by_path(actor, path));
        Err(Error::refused(why, format!("refused {} on {path}: {kind}", ledger.roster.name(session))))
    }

    /// Returns the error for the refused call.
    pub fn refuse(&self, locked: &mut Locked, id: FileId, reason: &Reason<Objection>, attempt: Attempt) -> Error {
        // Lines that a save under way has written are no region yet, and come free in a moment.
        let whole = locked.file(id).map_or(Revision(u32::MAX), |file| file.whole_rev());
        let reason = match reason {
            Reason::Gate(Objection::Regions(regions)) if regions.iter().all(|region| region.rev > whole) => {
                &Reason::Busy(regions[0].owner)
            }
            reason => reason,
        };
        let (kind, why, causes) = match reason {
            Reason::Gate(Objection::Stale(revs)) => (RefusalKind::Stale, Refused::Stale, revs.clone()),
            Reason::Gate(Objection::Regions(regions)) => {
                (RefusalKind::Region, Refused::Region, regions.iter().map(|region| region.rev).collect())
            }
            Reason::Busy(_) => (RefusalKind::Busy, Refused::Busy, Vec::new()),
            Reason::Gate(Objection::Torn(_)) | Reason::Replaced(_) => (RefusalKind::Stale, Refused::Stale, Vec::new()),
        };
        let Attempt { actor, path, .. } = attempt;
        let error =
            Error::refused(why, format!("refused {} on {path}: {kind}", self.ledger.roster.name(actor.session)));
        if why == Refused::Stale && attempt.is_repeated && self.take_repeat(locked, &attempt) {
            return error;
        }
        let study = study(locked, id, reason, &attempt);
        let report = self
            .report(locked, id, reason, &attempt, study.can_retry)
            .unwrap_or_else(|failure| format!("ortak: {error}. The rest of the report failed: {failure}\n"));
        if let Reason::Gate(Objection::Regions(regions)) = reason
            && let Err(failure) = start_waiting(locked, id, actor.session, regions)
        {
            tracing::warn!("an owner wasn't told of a refusal: {failure}");
        }
        self.record_studied(locked, Some(id), (kind, causes, study), report, attempt);
        error
    }

    fn report(
        &self,
        locked: &mut Locked,
        id: FileId,
        reason: &Reason<Objection>,
        attempt: &Attempt,
        can_retry: bool,
    ) -> Result<String> {
        let (ledger, file, session) = (&self.ledger, locked.file(id)?, attempt.actor.session);
        // Reading the file again wouldn't help a git client.
        let is_client = ledger.config.gate.git && attempt.actor.client != Client::No;
        if let Some(caller) =
            attempt.actor.caller.as_ref().filter(|_| is_client && matches!(reason, Reason::Gate(Objection::Stale(_))))
            && let Some(risk) = Risk::new(id, file.path(), at_risk(ledger, file, session))
        {
            let title = format!("{}, as a git client,", text::clip(&caller.process.program, 30));
            return Ok(sweep(ledger.history(), session, &title, Harm::Replaces, &[risk]));
        }
        let scene = Scene {
            history: ledger.history(),
            file: id,
            weave: &file.weave,
            bookmark: file.bookmark(session),
            sight: file.sight(&ledger.roster, session),
            presence: ledger.config.presence(),
            can_retry,
            takes_file: attempt.takes_file,
            is_judged_anew: !file.exists() && file.judges_new_content(&ledger.roster, session),
            has_hooks: ledger.roster.session(session).is_some_and(|session| session.hooks == Hooks::Heard),
        };
        let mut report = scene.report(reason, attempt.path)?;
        if let Reason::Gate(Objection::Regions(regions)) = reason {
            report += &self.appeals.note(file, session, regions)?;
        }
        Ok(report + &advice(attempt.actor, attempt.is_partial))
    }

    /// `file` must be among the locked ones.
    pub fn record(
        &self,
        locked: &mut Locked,
        file: Option<FileId>,
        (kind, causes): (RefusalKind, Vec<Revision>),
        report: String,
        attempt: Attempt,
    ) {
        self.record_studied(locked, file, (kind, causes, Study::default()), report, attempt);
    }

    fn record_studied(
        &self,
        locked: &mut Locked,
        file: Option<FileId>,
        (kind, causes, Study { subject, basis, .. }): (RefusalKind, Vec<Revision>, Study),
        report: String,
        attempt: Attempt,
    ) {
        // What landed earlier in this call must not pass for the answer to this refusal.
        self.settle(locked);
        let Attempt { actor, path, listener, is_preliminary, .. } = attempt;
        let (letters, text, caller) = (Arc::clone(&self.letters), report.clone(), actor.caller.clone());
        locked.afterwards(move || match caller.zip(file) {
            Some((caller, file)) if is_preliminary => letters.postpone(&caller, file, text),
            about => {
                about.inspect(|(caller, file)| _ = letters.withdraw(caller.process.id, *file));
                letters.deliver(&listener, &text);
            }
        });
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
            subject,
            basis,
        };
        let journaled = locked.transact(|locked| {
            locked.keep_blob(refusal.content.clone().zip(attempt.content.map(<[u8]>::to_vec)))?;
            locked.write(move |journal| journal.add_refusal(&refusal))?;
            let Some(id) = file else { return Ok(()) };
            locked.file(id)?.refused.insert(actor.session);
            locked.set_bookmark(id, actor.session, |bookmark| bookmark.refused = true)
        });
        if let Err(failure) = journaled {
            tracing::warn!("a refusal wasn't journaled: {failure}");
        }
        if let Some(caller) = &actor.caller {
            self.ledger.note_refusal(path, caller);
            let told = &mut self.recent.lock().told;
            told.retain(|(.., at)| clock::since(*at) < LIMITS.next_step);
            told.extend((!is_preliminary).then(|| (caller.process.id, file, clock::now())));
        }
    }

    /// Fails a call for a reason that isn't the gate's, and tells its program why. No path may be locked.
    pub fn explain(&self, caller: &Arc<Caller>, path: &RepoPath, error: Error) -> Error {
        if let Some(next_step) = error.next_step() {
            let report = format!("ortak: can't change {path}: {error}.\n{next_step}\n");
            if let Identity::Agent(name) = &caller.identity
                && let Some(session) = self.ledger.roster.find(name.as_str())
            {
                self.untold.add(&Actor::found(session), path, None, &report);
            }
            self.letters.deliver(&Listener::Process(Arc::clone(caller)), &report);
        }
        error
    }

    /// Tells a writer that its save has landed with others' changes merged in.
    pub fn tell_of_merge(&self, locked: &mut Locked, id: FileId, actor: &Actor, basis: Basis, listener: Listener) {
        let (session, letters) = (actor.session, Arc::clone(&self.letters));
        let told = locked.file(id).and_then(|file| beneath(self.ledger.history(), id, &file.weave, basis, session));
        let told = told.and_then(|text| {
            let (letter, topic) = (format!("ortak: {text}"), format!("merged {}", id.0));
            locked.afterwards(move || letters.deliver(&listener, &letter));
            locked.write(move |journal| journal.add_message(session, None, &text, Some(&topic), None))
        });
        told.unwrap_or_else(|error| tracing::warn!("a writer wasn't told of a merge: {error}"));
    }

    /// A program that was refused one way and got through another must not leave anyone thinking that it failed.
    pub fn settle(&self, locked: &mut Locked) {
        for Landed { file, path, actor, rev } in locked.take_landed() {
            let Some((caller, process)) = actor.caller.as_ref().zip(actor.process()) else { continue };
            let is_answered = |(told, about, at): &mut (ProcessId, Option<FileId>, Instant)| {
                (*told, *about) == (process, Some(file)) && clock::since(*at) < LIMITS.next_step
            };
            let was_told = self.recent.lock().told.extract_if(.., is_answered).count() > 0;
            if !self.letters.withdraw(process, file) && !was_told {
                continue;
            }
            let (session, command) = (actor.session, caller.process.command_line());
            let settled = locked.write(move |journal| journal.settle_command((file, rev), session, &command, was_told));
            if let Err(error) = settled.and_then(|()| stop_waiting(locked, file, session)) {
                tracing::warn!("a refusal that no longer applies still stands: {error}");
            }
            self.untold.withdraw(&actor, file);
            if was_told {
                let text = format!(
                    "ortak: {path} was saved after all, as revision {rev}. The refusal above no longer applies.\n"
                );
                let letters = Arc::clone(&self.letters);
                locked.afterwards(move || letters.deliver(&Listener::of(&actor), &text));
            }
        }
    }
}
