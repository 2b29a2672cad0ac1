//! Region conflicts that go to the arbiter. What an allowance does to the gate is the ledger's business.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::hearing::Hearing;
use crate::engine::ledger::{self, File, Ledger};
use crate::engine::roster::Roster;
use crate::rules::gate::{Objection, Region};
use crate::rules::{LIMITS, RepoPath, Result, SessionId, Time, text};
use crate::store::journal::{Decision, FileId, Matter, Ruling};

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
    pending: Pending,
}

#[derive(Clone)]
struct Pending {
    session: SessionId,
    file: FileId,
    matter: Matter,
    hearing: Arc<Hearing>,
}

type Arbiter = Box<dyn Fn(Appeal) + Send + Sync>;

pub struct Appeals {
    ledger: Arc<Ledger>,
    /// Called with a file locked, so it only sets the work going.
    arbiter: OnceLock<Arbiter>,
    /// After any path's lock, and before the journal's.
    docket: Mutex<Docket>,
}

#[derive(Default)]
struct Docket {
    pending: Vec<Pending>,
    /// Hearings that a refused program was told to expect a message from.
    promised: Vec<Arc<Hearing>>,
}

impl Drop for Appeal {
    fn drop(&mut self) {
        self.pending.hearing.end();
    }
}

impl Party {
    pub fn of(roster: &Roster, id: SessionId, edits: Vec<(String, Time)>) -> Self {
        Self { name: roster.name(id), intent: roster.intent(id), edits }
    }
}

impl Docket {
    fn hearing(&self, id: FileId, session: SessionId, matter: &Matter) -> Option<Arc<Hearing>> {
        let mut open = self.pending.iter().filter(|pending| !pending.hearing.is_over());
        let same =
            open.find(|pending| (pending.file, pending.session) == (id, session) && pending.matter.covers(matter));
        same.map(|pending| Arc::clone(&pending.hearing))
    }
}

impl Appeals {
    pub(super) fn new(ledger: Arc<Ledger>) -> Self {
        Self { ledger, arbiter: OnceLock::new(), docket: Mutex::default() }
    }

    pub fn appoint(&self, arbiter: impl Fn(Appeal) + Send + Sync + 'static) {
        self.arbiter.get_or_init(|| Box::new(arbiter));
    }

    /// Comes before every refusal by the gate. Starts a hearing if one is due, and fails if the call is to wait for it.
    pub fn appeal(&self, file: &File, session: SessionId, objection: &Objection, takes_file: bool) -> Result<()> {
        let (Objection::Regions(regions), Some(arbiter)) = (objection, self.arbiter.get()) else { return Ok(()) };
        let (roster, id, (owners, regions)) = (&self.ledger.roster, file.id(), first_owners(regions));
        let matter = ledger::matter(roster, file, session, &regions, takes_file);
        let mut docket = self.docket.lock();
        if self.adverse_ruling(id, session, &matter)?.is_some() {
            return Ok(());
        }
        if let Some(hearing) = docket.hearing(id, session, &matter) {
            return hearing.adjourn();
        }
        docket.pending.retain(|pending| !pending.hearing.is_over());
        docket.promised.retain(|hearing| !hearing.is_over());
        if docket.pending.len() >= MAX_HEARINGS {
            return Ok(());
        }
        let party = |owner| {
            let theirs = regions.iter().filter(|region| region.owner == owner);
            Party::of(roster, owner, theirs.map(|region| (region.place(), region.edited)).collect())
        };
        let pending = Pending { session, file: id, matter, hearing: Hearing::open() };
        docket.pending.push(pending.clone());
        arbiter(Appeal {
            path: file.path().clone(),
            takes_file,
            requester: Party::of(roster, session, Vec::new()),
            owners: owners.into_iter().map(party).collect(),
            pending: pending.clone(),
        });
        pending.hearing.adjourn()
    }

    fn adverse_ruling(&self, id: FileId, session: SessionId, matter: &Matter) -> Result<Option<Ruling>> {
        let stands = |ruling: &Ruling| match ruling.decision {
            Decision::Deny => true,
            Decision::Failed => ruling.time.age() < LIMITS.arbiter_failure,
            Decision::Allow | Decision::Assign => false,
        };
        let mut rulings = self.ledger.journal.read()?.rulings(session, Some(id))?.into_iter();
        Ok(rulings.find(|ruling| stands(ruling) && ruling.matter.covers(matter)))
    }

    /// What a region report says of the arbiter.
    pub(super) fn note(&self, file: &File, session: SessionId, regions: &[Region]) -> Result<String> {
        if self.arbiter.get().is_none() {
            return Ok(String::new());
        }
        let (id, regions) = (file.id(), first_owners(regions).1);
        let matters = [false, true].map(|takes| ledger::matter(&self.ledger.roster, file, session, &regions, takes));
        let mut docket = self.docket.lock();
        if let Some(hearing) = matters.iter().find_map(|matter| docket.hearing(id, session, matter)) {
            docket.promised.push(hearing);
            let seconds = self.ledger.config.arbiter_timeout().as_secs() + 5;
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
        let (Pending { session, file, matter, hearing }, roster) = (appeal.pending.clone(), &self.ledger.roster);
        let (time, file) = (Time::now(), Some(file));
        let ruling = Ruling { time, session, file, matter, decision, owner: None, reason: reason.into() };
        // The file's lock keeps a ruling from coming between a verdict and its report.
        let (_locked, docket) = (self.ledger.lock_files(&[appeal.pending.file])?, self.docket.lock());
        self.ledger.journal.write(|journal| journal.add_ruling(&ruling, prompt))?;
        hearing.end();
        if docket.promised.iter().any(|promised| Arc::ptr_eq(promised, &hearing)) {
            let next_step = if decision == Decision::Allow { "\nMake the change again." } else { "" };
            let verdict = verdict(decision, &format!("your change to {}", appeal.path), reason);
            roster.send(session, None, &(verdict + next_step))?;
        }
        for owner in appeal.owners.iter().filter(|_| decision == Decision::Allow) {
            let places: Vec<_> = owner.edits.iter().map(|(place, _)| &place[..]).collect();
            let places = text::clip(&places.join(", "), 300);
            let change = format!("{}'s change to your work in {} ({places})", appeal.requester.name, appeal.path);
            roster.send(roster.named(&owner.name)?, None, &verdict(decision, &change, reason))?;
        }
        Ok(())
    }
}

/// As many owners as one hearing takes, and their regions. The rest get the next one.
fn first_owners(regions: &[Region]) -> (Vec<SessionId>, Vec<Region>) {
    let mut seen = FxHashSet::default();
    let owners: Vec<_> =
        regions.iter().map(|region| region.owner).filter(|&owner| seen.insert(owner)).take(MAX_PARTIES).collect();
    let theirs = regions.iter().filter(|region| owners.contains(&region.owner)).cloned().collect();
    (owners, theirs)
}

fn verdict(decision: Decision, change: &str, reason: &str) -> String {
    let verb = match decision {
        Decision::Allow => "allowed",
        Decision::Deny => "denied",
        Decision::Failed | Decision::Assign => "gave no usable ruling on",
    };
    format!("The arbiter {verb} {change}: {}", text::line(reason))
}
