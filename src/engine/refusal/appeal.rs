//! Region conflicts that go to the arbiter. What an allowance does to the gate is the ledger's business.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::hearing::Hearing;
use crate::engine::ledger::{self, File, Ledger};
use crate::engine::parts::Parts;
use crate::engine::roster::Roster;
use crate::rules::gate::{Objection, Region};
use crate::rules::{LIMITS, RepoPath, Result, SessionId, Time, text};
use crate::store::journal::{Decision, FileId, Matter, Ruling, SharedJournal};
use crate::system::config::Config;

/// How many owners or suspects the arbiter is told of.
pub const MAX_PARTIES: usize = 5;

const MAX_HEARINGS: usize = 8;

/// A session as the arbiter sees it.
pub struct Party {
    pub name: String,
    pub intent: Option<String>,
    /// Where it wrote, and when.
    pub edits: Vec<(String, Time)>,
}

/// A conflict to rule on. Dropping it lets go of the calls that wait for the ruling.
pub struct Appeal {
    pub path: RepoPath,
    pub takes_file: bool,
    pub requester: Party,
    pub owners: Vec<Party>,
    question: Question,
}

/// What one session has asked to do to one file, and the hearing that will decide it.
#[derive(Clone)]
struct Question {
    session: SessionId,
    file: FileId,
    matter: Matter,
    hearing: Arc<Hearing>,
}

type Arbiter = Box<dyn Fn(Appeal) + Send + Sync>;

pub struct Appeals {
    config: Arc<Config>,
    journal: Arc<SharedJournal>,
    roster: Arc<Roster>,
    ledger: Arc<Ledger>,
    /// It is called with a file locked, so it only sets the work going.
    arbiter: OnceLock<Arbiter>,
    /// Take this after any path's lock, and before the journal's.
    open: Mutex<OpenAppeals>,
}

#[derive(Default)]
struct OpenAppeals {
    pending: Vec<Question>,
    /// Hearings that a refused program was told to expect a message from.
    promised: Vec<Arc<Hearing>>,
}

impl Drop for Appeal {
    fn drop(&mut self) {
        self.question.hearing.end();
    }
}

impl Party {
    pub fn of(roster: &Roster, id: SessionId, edits: Vec<(String, Time)>) -> Self {
        Self { name: roster.name(id), intent: roster.intent(id), edits }
    }
}

impl OpenAppeals {
    /// The hearing under way whose ruling will decide this matter too.
    fn hearing(&self, id: FileId, session: SessionId, matter: &Matter) -> Option<Arc<Hearing>> {
        let same = self.pending.iter().find(|question| {
            !question.hearing.is_over()
                && question.file == id
                && question.session == session
                && question.matter.covers(matter)
        })?;
        Some(Arc::clone(&same.hearing))
    }
}

impl Appeals {
    pub(super) fn new(parts: &Parts, ledger: Arc<Ledger>) -> Self {
        Self {
            config: Arc::clone(&parts.config),
            journal: Arc::clone(&parts.journal),
            roster: Arc::clone(&parts.roster),
            ledger,
            arbiter: OnceLock::new(),
            open: Mutex::default(),
        }
    }

    pub fn appoint(&self, arbiter: impl Fn(Appeal) + Send + Sync + 'static) {
        self.arbiter.get_or_init(|| Box::new(arbiter));
    }

    /// Call this before every refusal by the gate. It starts a hearing if one is due, and fails if the call is to wait
    /// for that. When it returns `Ok`, the refusal goes ahead.
    pub fn appeal(&self, file: &File, session: SessionId, objection: &Objection, takes_file: bool) -> Result<()> {
        let Objection::Regions(regions) = objection else { return Ok(()) };
        let Some(arbiter) = self.arbiter.get() else { return Ok(()) };
        let roster = &self.roster;
        let id = file.id();
        let owners = first_owners(regions);
        let regions = regions_of(&owners, regions);
        let matter = ledger::matter(roster, file, session, &regions, takes_file);
        let mut open = self.open.lock();
        if self.adverse_ruling(id, session, &matter)?.is_some() {
            return Ok(());
        }
        if let Some(hearing) = open.hearing(id, session, &matter) {
            return hearing.adjourn();
        }
        open.pending.retain(|question| !question.hearing.is_over());
        open.promised.retain(|hearing| !hearing.is_over());
        if open.pending.len() >= MAX_HEARINGS {
            return Ok(());
        }
        let question = Question { session, file: id, matter, hearing: Hearing::open() };
        open.pending.push(question.clone());
        let mut parties = Vec::new();
        for owner in owners {
            let theirs = regions.iter().filter(|region| region.owner == owner);
            parties.push(Party::of(roster, owner, theirs.map(|region| (region.place(), region.edited)).collect()));
        }
        arbiter(Appeal {
            path: file.path().clone(),
            takes_file,
            requester: Party::of(roster, session, Vec::new()),
            owners: parties,
            question: question.clone(),
        });
        question.hearing.adjourn()
    }

    /// An earlier ruling that keeps the session from asking about this matter again.
    fn adverse_ruling(&self, id: FileId, session: SessionId, matter: &Matter) -> Result<Option<Ruling>> {
        let rulings = self.journal.read()?.rulings(session, Some(id))?;
        for ruling in rulings {
            let stands = match ruling.decision {
                Decision::Deny => true,
                Decision::Failed => ruling.time.age() < LIMITS.arbiter_failure,
                Decision::Allow | Decision::Assign => false,
            };
            if stands && ruling.matter.covers(matter) {
                return Ok(Some(ruling));
            }
        }
        Ok(None)
    }

    /// What a region report says of the arbiter.
    pub(super) fn note(&self, file: &File, session: SessionId, regions: &[Region]) -> Result<String> {
        if self.arbiter.get().is_none() {
            return Ok(String::new());
        }
        let id = file.id();
        let regions = regions_of(&first_owners(regions), regions);
        // The appeal may have been about the lines, or about taking the whole file.
        let matters = [false, true].map(|takes| ledger::matter(&self.roster, file, session, &regions, takes));
        let mut open = self.open.lock();
        if let Some(hearing) = matters.iter().find_map(|matter| open.hearing(id, session, matter)) {
            open.promised.push(hearing);
            let seconds = self.config.arbiter_timeout().as_secs() + 5;
            return Ok(format!(
                "\nThe arbiter's ruling is on its way. Wait for it with ortak inbox --wait {seconds}, then try again.\n"
            ));
        }
        for matter in &matters {
            if let Some(ruling) = self.adverse_ruling(id, session, matter)? {
                return Ok(format!("\n{}\n", verdict(ruling.decision, "this change", &ruling.reason)));
            }
        }
        Ok(String::new())
    }

    /// Journals the arbiter's answer, and tells those whom it concerns.
    pub fn rule(&self, appeal: &Appeal, prompt: &str, decision: Decision, reason: &str) -> Result<()> {
        let Question { session, file, matter, hearing } = appeal.question.clone();
        let roster = &self.roster;
        let ruling = Ruling {
            time: Time::now(),
            session,
            file: Some(file),
            matter,
            decision,
            owner: None,
            reason: reason.into(),
        };
        // The file's lock keeps a ruling from coming between a verdict and its report.
        let _locked = self.ledger.lock_files(&[file])?;
        let open = self.open.lock();
        self.journal.write(|journal| journal.add_ruling(&ruling, prompt))?;
        hearing.end();
        if open.promised.iter().any(|promised| Arc::ptr_eq(promised, &hearing)) {
            let next_step = if decision == Decision::Allow { "\nMake the change again." } else { "" };
            let verdict = verdict(decision, &format!("your change to {}", appeal.path), reason);
            let news = verdict + next_step;
            let heir = roster.heir(session);
            self.journal.write(|journal| journal.add_waking_message(heir, &news))?;
        }
        if decision == Decision::Allow {
            for owner in &appeal.owners {
                let places: Vec<_> = owner.edits.iter().map(|(place, _)| &place[..]).collect();
                let places = text::clip(&places.join(", "), 300);
                let change = format!("{}'s change to your work in {} ({places})", appeal.requester.name, appeal.path);
                roster.send(roster.named(&owner.name)?, None, &verdict(decision, &change, reason))?;
            }
        }
        Ok(())
    }
}

/// As many of the regions' owners as one hearing takes. The rest get the next one.
fn first_owners(regions: &[Region]) -> Vec<SessionId> {
    let mut owners = Vec::new();
    for region in regions {
        if owners.len() < MAX_PARTIES && !owners.contains(&region.owner) {
            owners.push(region.owner);
        }
    }
    owners
}

fn regions_of(owners: &[SessionId], regions: &[Region]) -> Vec<Region> {
    regions.iter().filter(|region| owners.contains(&region.owner)).cloned().collect()
}

fn verdict(decision: Decision, change: &str, reason: &str) -> String {
    let verb = match decision {
        Decision::Allow => "allowed",
        Decision::Deny => "denied",
        Decision::Failed | Decision::Assign => "gave no usable ruling on",
    };
    format!("The arbiter {verb} {change}: {}", text::line(reason))
}
