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
use crate::engine::parts::Parts;
use crate::engine::report::git::{Harm, Risk, sweep};
use crate::engine::report::merge::beneath;
use crate::engine::report::refusal::{Situation, advice, no_intent};
use crate::engine::roster::{Actor, Client, Roster};
use crate::rules::gate::{Objection, Subject};
use crate::rules::save::Reason;
use crate::rules::weave::Basis;
use crate::rules::{Error, Insight, LIMITS, Refused, RepoPath, Result, Revision, SessionId, Time, text};
use crate::store::journal::{FileId, Hooks, Refusal, RefusalKind};
use crate::system::caller::{Caller, Identity, ProcessId};
use crate::system::clock;
use crate::system::config::Config;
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
    config: Arc<Config>,
    roster: Arc<Roster>,
    ledger: Arc<Ledger>,
    pub errors: Errors,
    pub appeals: Appeals,
    pub untold: Untold,
    pub letters: Arc<Letters>,
    /// No other lock is taken while this one is held.
    recent: Arc<Mutex<Recent>>,
}

/// What the journal says of why a call was refused.
pub struct Grounds {
    kind: RefusalKind,
    /// These are the revisions that stood in its way.
    causes: Vec<Revision>,
    study: Study,
}

#[derive(Default)]
struct Recent {
    awaiting_repeat: Vec<AwaitedRepeat>,
    told: Vec<Told>,
}

/// A refused call that the kernel is expected to make once more.
struct AwaitedRepeat {
    tid: u32,
    path: RepoPath,
    /// The repeat of a delete or a move may find the file gone and never come. The thread's next create is no repeat.
    takes_file: bool,
    /// When the refused call ended.
    ended: Instant,
}

/// A report that a process has had.
struct Told {
    process: ProcessId,
    file: Option<FileId>,
    time: Instant,
}

impl Told {
    fn is_fresh(&self) -> bool {
        clock::since(self.time) < LIMITS.next_step
    }
}

impl Grounds {
    pub fn new(kind: RefusalKind, causes: Vec<Revision>) -> Self {
        Self { kind, causes, study: Study::default() }
    }
}

impl<'a> Attempt<'a> {
    /// A plain call that names its file by a path.
    pub fn by_path(actor: &'a Actor, path: &'a RepoPath) -> Self {
        Self {
            actor,
            path,
            content: None,
            is_repeated: true,
            is_partial: false,
            is_preliminary: false,
            is_whole: false,
            takes_file: false,
            listener: Listener::of(actor),
        }
    }
}

/// Works out what the refused content was made from, and whether `ortak retry` could land it.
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
    pub fn open(parts: &Parts, ledger: Arc<Ledger>, root: PathBuf) -> Result<Self> {
        Ok(Self {
            config: Arc::clone(&parts.config),
            roster: Arc::clone(&parts.roster),
            errors: Errors::open(Arc::clone(&parts.journal), Arc::clone(&parts.roster), Arc::clone(&parts.config))?,
            appeals: Appeals::new(parts, Arc::clone(&ledger)),
            untold: Untold::default(),
            letters: Arc::new(Letters::new(root)),
            recent: Arc::default(),
            ledger,
        })
    }

    /// Whether the process has just had a report.
    pub fn has_told(&self, process: Option<ProcessId>) -> bool {
        self.recent.lock().told.iter().any(|told| Some(told.process) == process && told.is_fresh())
    }

    /// Whether this is the kernel's repeat of a refused call. Time is counted between the two, since judging a huge
    /// file can itself take longer than a moment.
    pub fn is_repeat(&self, actor: &Actor, path: &RepoPath, takes_file: bool) -> bool {
        self.recent.lock().awaiting_repeat.iter().any(|awaited| {
            awaited.tid == actor.tid
                && awaited.path == *path
                && awaited.takes_file == takes_file
                && actor.arrived < awaited.ended + LIMITS.next_step
        })
    }

    /// Says whether the attempt is the kernel's repeat. If it isn't, a repeat is awaited from the end of this call.
    fn take_repeat(&self, locked: &mut Locked, attempt: &Attempt) -> bool {
        let takes_file = attempt.takes_file;
        let is_repeat = self.is_repeat(attempt.actor, attempt.path, takes_file);
        let recent = Arc::clone(&self.recent);
        let tid = attempt.actor.tid;
        let path = attempt.path.clone();
        locked.afterwards(move || {
            let awaiting = &mut recent.lock().awaiting_repeat;
            awaiting.retain(|awaited| awaited.tid != tid && clock::since(awaited.ended) < LIMITS.one_command);
            if !is_repeat {
                awaiting.push(AwaitedRepeat { tid, path, takes_file, ended: clock::now() });
            }
        });
        is_repeat
    }

    /// Whether [`Self::admit`] could refuse anyone.
    pub fn may_bar(&self) -> bool {
        self.config.gate.require_intent || self.errors.is_any_open()
    }

    /// The checks that bar a session from every tracked file, whatever it would write. Every gated change passes
    /// here first. A save that has begun is not asked again.
    pub fn admit(&self, locked: &mut Locked, actor: &Actor, path: &RepoPath) -> Result<()> {
        let ledger = &self.ledger;
        let session = actor.session;
        if !session.is_agent() {
            return Ok(());
        }
        let stopped = self.errors.lock()?.stop(session, path)?;
        let (kind, report) = if let Some(report) = stopped {
            (RefusalKind::Line, report)
        } else if self.config.gate.require_intent && self.roster.intent_for(session, &Insight::Everyone).is_none() {
            (RefusalKind::Intent, no_intent(path))
        } else {
            return Ok(());
        };
        let file = ledger.file_at(path).or_else(|| ledger::touch(locked, path).ok());
        self.record(locked, file, Grounds::new(kind, Vec::new()), report, Attempt::by_path(actor, path));
        Err(self.error(kind, session, path))
    }

    fn error(&self, kind: RefusalKind, session: SessionId, path: &RepoPath) -> Error {
        let why = match kind {
            RefusalKind::Stale => Refused::Stale,
            RefusalKind::Region => Refused::Region,
            RefusalKind::Busy => Refused::Busy,
            RefusalKind::Git => Refused::Git,
            RefusalKind::Line => Refused::Line,
            RefusalKind::Intent => Refused::Intent,
        };
        Error::refused(why, format!("refused {} on {path}: {kind}", self.roster.name(session)))
    }

    /// Refuses a change to the file `id`, which must be locked. Returns the error for the refused call.
    pub fn refuse(&self, locked: &mut Locked, id: FileId, reason: &Reason<Objection>, attempt: Attempt) -> Error {
        // Lines that a save under way has written are no region yet, and come free in a moment.
        let whole = locked.file(id).map_or(Revision(u32::MAX), |file| file.whole_rev());
        let reason = match reason {
            Reason::Gate(Objection::Regions(regions)) if regions.iter().all(|region| region.rev > whole) => {
                &Reason::Busy(regions[0].owner)
            }
            reason => reason,
        };
        let mut grounds = match reason {
            Reason::Gate(Objection::Stale(revs)) => Grounds::new(RefusalKind::Stale, revs.clone()),
            Reason::Gate(Objection::Regions(regions)) => {
                Grounds::new(RefusalKind::Region, regions.iter().map(|region| region.rev).collect())
            }
            Reason::Busy(_) => Grounds::new(RefusalKind::Busy, Vec::new()),
            Reason::Gate(Objection::Torn(_)) | Reason::Replaced(_) => Grounds::new(RefusalKind::Stale, Vec::new()),
        };
        let session = attempt.actor.session;
        let error = self.error(grounds.kind, session, attempt.path);
        if grounds.kind == RefusalKind::Stale && attempt.is_repeated && self.take_repeat(locked, &attempt) {
            return error;
        }
        grounds.study = study(locked, id, reason, &attempt);
        let report = match self.report(locked, id, reason, &attempt, grounds.study.can_retry) {
            Ok(report) => report,
            Err(failure) => format!("ortak: {error}. The rest of the report failed: {failure}\n"),
        };
        if let Reason::Gate(Objection::Regions(regions)) = reason
            && let Err(failure) = start_waiting(locked, id, session, regions)
        {
            tracing::warn!("an owner wasn't told of a refusal: {failure}");
        }
        self.record(locked, Some(id), grounds, report, attempt);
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
        let ledger = &self.ledger;
        let file = locked.file(id)?;
        let session = attempt.actor.session;
        // Reading the file again wouldn't help a git client.
        let is_client = self.config.gate.git && attempt.actor.client != Client::No;
        if is_client
            && matches!(reason, Reason::Gate(Objection::Stale(_)))
            && let Some(caller) = &attempt.actor.caller
            && let Some(risk) = Risk::new(id, file.path(), at_risk(ledger, file, session))
        {
            let title = format!("{}, as a git client,", text::clip(&caller.process.program, 30));
            return Ok(sweep(ledger.history(), session, &title, Harm::Replaces, &[risk]));
        }
        let situation = Situation {
            history: ledger.history(),
            file: id,
            weave: &file.weave,
            bookmark: file.bookmark(session),
            sight: file.sight(&self.roster, session),
            presence: self.config.presence(),
            can_retry,
            takes_file: attempt.takes_file,
            is_judged_anew: !file.exists() && file.judges_new_content(&self.roster, session),
            has_hooks: self.roster.session(session).is_some_and(|session| session.hooks == Hooks::Heard),
        };
        let mut report = situation.report(reason, attempt.path)?;
        if let Reason::Gate(Objection::Regions(regions)) = reason {
            report += &self.appeals.note(file, session, regions)?;
        }
        Ok(report + &advice(attempt.actor, attempt.is_partial))
    }

    /// Journals a refusal and has its report delivered. `file` must be among the locked ones.
    pub fn record(
        &self,
        locked: &mut Locked,
        file: Option<FileId>,
        grounds: Grounds,
        report: String,
        attempt: Attempt,
    ) {
        // What landed earlier in this call must not pass for the answer to this refusal.
        self.settle(locked);
        let Attempt { actor, path, content, is_preliminary, .. } = attempt;
        self.send_report(locked, file, report.clone(), attempt);
        self.untold.add(actor, path, file, &report);
        let process = actor.caller.as_ref().map(|caller| &caller.process);
        let refusal = Refusal {
            time: Time::now(),
            session: actor.session,
            file,
            path: path.clone(),
            kind: grounds.kind,
            program: process.map(|process| process.program.clone()).unwrap_or_default(),
            command: process.map(|process| process.command_line()).unwrap_or_default(),
            report,
            causes: grounds.causes,
            settled_by: None,
            content: content.map(token),
            subject: grounds.study.subject,
            basis: grounds.study.basis,
        };
        let journaled = locked.transact(|locked| {
            locked.keep_blob(refusal.content.clone().zip(content.map(<[u8]>::to_vec)))?;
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
            told.retain(Told::is_fresh);
            if !is_preliminary {
                told.push(Told { process: caller.process.id, file, time: clock::now() });
            }
        }
    }

    /// Has the report written to its program once no path is locked, or for a preliminary attempt once that exits.
    fn send_report(&self, locked: &mut Locked, file: Option<FileId>, report: String, attempt: Attempt) {
        let letters = Arc::clone(&self.letters);
        let caller = attempt.actor.caller.clone();
        let Attempt { listener, is_preliminary, .. } = attempt;
        locked.afterwards(move || {
            if let Some(caller) = caller
                && let Some(file) = file
            {
                if is_preliminary {
                    letters.postpone(&caller, file, report);
                    return;
                }
                letters.withdraw(caller.process.id, file);
            }
            letters.deliver(&listener, &report);
        });
    }

    /// Fails a call for a reason that isn't the gate's, and tells its program why. No path may be locked.
    pub fn explain(&self, caller: &Arc<Caller>, path: &RepoPath, error: Error) -> Error {
        if let Some(next_step) = error.next_step() {
            let report = format!("ortak: can't change {path}: {error}.\n{next_step}\n");
            if let Identity::Agent(name) = &caller.identity
                && let Some(session) = self.roster.find(name.as_str())
            {
                self.untold.add(&Actor::found(session), path, None, &report);
            }
            self.letters.deliver(&Listener::Process(Arc::clone(caller)), &report);
        }
        error
    }

    /// Tells a writer that its save has landed with others' changes merged in.
    pub fn tell_of_merge(&self, locked: &mut Locked, id: FileId, actor: &Actor, basis: Basis, listener: Listener) {
        if let Err(error) = self.send_merge_notice(locked, id, actor.session, basis, listener) {
            tracing::warn!("a writer wasn't told of a merge: {error}");
        }
    }

    fn send_merge_notice(
        &self,
        locked: &mut Locked,
        id: FileId,
        session: SessionId,
        basis: Basis,
        listener: Listener,
    ) -> Result<()> {
        let text = beneath(self.ledger.history(), id, &locked.file(id)?.weave, basis, session)?;
        let letters = Arc::clone(&self.letters);
        let letter = format!("ortak: {text}");
        locked.afterwards(move || letters.deliver(&listener, &letter));
        let topic = format!("merged {}", id.0);
        locked.write(move |journal| journal.add_message(session, None, &text, Some(&topic), None))
    }

    /// Says whether the process has just had a report about the file, and forgets that it has.
    fn take_told(&self, process: ProcessId, file: FileId) -> bool {
        let all = &mut self.recent.lock().told;
        let count = all.len();
        all.retain(|told| !(told.process == process && told.file == Some(file) && told.is_fresh()));
        all.len() < count
    }

    /// Takes back the refusals that this call's landings have answered. A program that was refused one way and got
    /// through another must not leave anyone thinking that it failed.
    pub fn settle(&self, locked: &mut Locked) {
        for Landed { file, path, actor, rev } in locked.take_landed() {
            let Some(caller) = &actor.caller else { continue };
            let Some(process) = actor.process() else { continue };
            let was_told = self.take_told(process, file);
            let was_postponed = self.letters.withdraw(process, file);
            if !was_told && !was_postponed {
                continue;
            }
            let session = actor.session;
            let command = caller.process.command_line();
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
