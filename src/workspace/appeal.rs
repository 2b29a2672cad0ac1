//! Region conflicts that go to the arbiter, and what its rulings do to the gate.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::hearing::Hearing;
use super::{Actor, File, Workspace};
use crate::base::{RepoPath, Result, SessionId, Time, text};
use crate::gate::{Objection, Region};
use crate::journal::{Decision, FileId, Matter, Ruling, Stake};

/// How many owners or suspects the arbiter is told of.
pub const MAX_PARTIES: usize = 5;

const MAX_HEARINGS: usize = 8;

/// A failure stands this long, so that a program's own retries don't each ask again.
const FAILURE_STANDS: Duration = Duration::from_secs(5);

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

#[derive(Default)]
pub(super) struct Appeals {
    /// Called under the lock, so it only sets the work going.
    arbiter: Option<Box<dyn Fn(Appeal) + Send>>,
    pending: Vec<Pending>,
    /// Hearings that a refused program was told to expect a message from.
    promised: Vec<Arc<Hearing>>,
}

impl Drop for Appeal {
    fn drop(&mut self) {
        self.pending.hearing.end();
    }
}

impl Matter {
    /// Whether a ruling on this is also one on `other`. A region stays the same until its owner writes in it again.
    fn covers(&self, other: &Self) -> bool {
        let (
            Self::Conflict { intent, takes_file, stakes },
            Self::Conflict { intent: why, takes_file: takes, stakes: parts },
        ) = (self, other)
        else {
            return false;
        };
        let is_within = |part: &Stake| {
            let same =
                |stake: &&Stake| stake.owner == part.owner && stake.intent == part.intent && stake.rev >= part.rev;
            let lines: FxHashSet<_> = stakes.iter().filter(same).flat_map(|stake| &stake.lines).collect();
            !lines.is_empty() && part.lines.iter().all(|line| lines.contains(line))
        };
        intent == why && takes_file == takes && parts.iter().all(is_within)
    }
}

impl Workspace {
    pub fn appoint_arbiter(&mut self, arbiter: impl Fn(Appeal) + Send + 'static) {
        self.appeals.arbiter = Some(Box::new(arbiter));
    }

    pub fn party(&self, id: SessionId, edits: Vec<(String, Time)>) -> Party {
        Party { name: self.name(id).to_owned(), intent: self.intent_of(id), edits }
    }

    fn intent_of(&self, id: SessionId) -> Option<String> {
        self.session(id)?.intent.clone()
    }

    fn matter(&self, file: &File, session: SessionId, regions: &[Region], takes_file: bool) -> Matter {
        let stake = |region: &Region| Stake {
            owner: region.owner,
            intent: self.intent_of(region.owner),
            rev: region.rev,
            lines: match file.weave.live().get(region.lines.clone()) {
                Some(lines) if !lines.is_empty() => lines.to_vec(),
                _ => {
                    let is_owners = |mark: &crate::weave::Mark| mark.credit.author == region.owner;
                    let gap = file.weave.gap(region.lines.start);
                    gap.filter(|&line| file.weave.line(line).marks().last().is_some_and(is_owners)).collect()
                }
            },
        };
        Matter::Conflict { intent: self.intent_of(session), takes_file, stakes: regions.iter().map(stake).collect() }
    }

    /// The other agents' regions, but for those that the arbiter has opened to this one.
    pub(super) fn binding_regions(&self, file: &File, session: SessionId, takes_file: bool) -> Result<Vec<Region>> {
        let mut regions = self.regions(file, Some(session));
        if self.appeals.arbiter.is_some() && !regions.is_empty() {
            for ruling in self.journal.rulings(session, Some(file.id()))? {
                regions.retain(|region| {
                    ruling.decision != Decision::Allow
                        || !ruling.matter.covers(&self.matter(file, session, std::slice::from_ref(region), takes_file))
                });
            }
        }
        Ok(regions)
    }

    /// Comes before every refusal by the gate. Starts a hearing if one is due, and fails if the call is to wait for it.
    pub(super) fn appeal(&mut self, id: FileId, actor: &Actor, objection: &Objection, takes_file: bool) -> Result<()> {
        let (Objection::Regions(regions), Some(arbiter)) = (objection, &self.appeals.arbiter) else { return Ok(()) };
        let (session, file) = (actor.session, self.loaded(id));
        let (owners, regions) = first_owners(regions);
        let matter = self.matter(file, session, &regions, takes_file);
        if self.adverse_ruling(id, session, &matter)?.is_some() {
            return Ok(());
        }
        if let Some(hearing) = self.hearing(id, session, &matter) {
            return hearing.adjourn();
        }
        if self.appeals.pending.iter().filter(|pending| !pending.hearing.is_over()).count() >= MAX_HEARINGS {
            return Ok(());
        }
        let edits = |owner| {
            regions
                .iter()
                .filter(|region| region.owner == owner)
                .map(|region| (region.place(), region.edited))
                .collect()
        };
        let pending = Pending { session, file: id, matter, hearing: Hearing::open() };
        arbiter(Appeal {
            path: file.path().clone(),
            takes_file,
            requester: self.party(session, Vec::new()),
            owners: owners.into_iter().map(|owner| self.party(owner, edits(owner))).collect(),
            pending: pending.clone(),
        });
        self.appeals.pending.retain(|pending| !pending.hearing.is_over());
        self.appeals.promised.retain(|hearing| !hearing.is_over());
        self.appeals.pending.push(pending.clone());
        pending.hearing.adjourn()
    }

    fn hearing(&self, id: FileId, session: SessionId, matter: &Matter) -> Option<Arc<Hearing>> {
        let mut open = self.appeals.pending.iter().filter(|pending| !pending.hearing.is_over());
        let same =
            open.find(|pending| (pending.file, pending.session) == (id, session) && pending.matter.covers(matter));
        same.map(|pending| Arc::clone(&pending.hearing))
    }

    fn adverse_ruling(&self, id: FileId, session: SessionId, matter: &Matter) -> Result<Option<Ruling>> {
        let stands = |ruling: &Ruling| match ruling.decision {
            Decision::Deny => true,
            Decision::Failed => ruling.time.age() < FAILURE_STANDS,
            Decision::Allow | Decision::Assign => false,
        };
        let mut rulings = self.journal.rulings(session, Some(id))?.into_iter();
        Ok(rulings.find(|ruling| stands(ruling) && ruling.matter.covers(matter)))
    }

    /// What a region report says of the arbiter.
    pub(super) fn ruling_note(&mut self, id: FileId, session: SessionId, regions: &[Region]) -> Result<String> {
        if self.appeals.arbiter.is_none() {
            return Ok(String::new());
        }
        let regions = first_owners(regions).1;
        let matters = [false, true].map(|takes_file| self.matter(self.loaded(id), session, &regions, takes_file));
        if let Some(hearing) = matters.iter().find_map(|matter| self.hearing(id, session, matter)) {
            self.appeals.promised.push(hearing);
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
    pub fn rule(&mut self, appeal: &Appeal, prompt: &str, decision: Decision, reason: &str) -> Result<()> {
        let Pending { session, file, matter, hearing } = appeal.pending.clone();
        let ruling = Ruling {
            time: Time::now(),
            session,
            file: Some(file),
            matter,
            decision,
            owner: None,
            reason: reason.into(),
        };
        self.journal.add_ruling(&ruling, prompt)?;
        hearing.end();
        if self.appeals.promised.iter().any(|promised| Arc::ptr_eq(promised, &hearing)) {
            let next_step = if decision == Decision::Allow { "\nMake the change again." } else { "" };
            let verdict = verdict(decision, &format!("your change to {}", appeal.path), reason);
            self.send(session, None, verdict + next_step)?;
        }
        for owner in appeal.owners.iter().filter(|_| decision == Decision::Allow) {
            let places: Vec<_> = owner.edits.iter().map(|(place, _)| &place[..]).collect();
            let places = text::clip(&places.join(", "), 300);
            let change = format!("{}'s change to your work in {} ({places})", appeal.requester.name, appeal.path);
            self.send(self.session_named(&owner.name)?, None, verdict(decision, &change, reason))?;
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
