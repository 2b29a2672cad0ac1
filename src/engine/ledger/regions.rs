//! Whose work is in a file: what each session has seen of it, the regions, and what git would put at risk.

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::File;
use super::shared::Ledger;
use crate::engine::roster::{Roster, SessionState};
use crate::rules::gate::{self, Region, Tenure};
use crate::rules::sight::Sight;
use crate::rules::weave::Mark;
use crate::rules::{Result, Revision, SessionId, Time};
use crate::store::journal::{Decision, Matter, Stake};

impl File {
    /// Whether it is gone, and may be made again with no warning: it was empty, or has a placeholder's name.
    pub fn is_free_to_make(&self) -> bool {
        let was_empty = || self.weave.step(self.weave.rev()).is_none_or(|deletion| deletion.touched.is_empty());
        self.may_be_placeholder() || (!self.exists() && was_empty())
    }

    /// A crash forgets the latest reads, so a session that is older than this daemon may have read whatever has
    /// changed since it started.
    pub fn may_have_been_read(&self, roster: &Roster, session: SessionId) -> bool {
        let started = |session| roster.session(session).map(|session| session.started);
        let changed = self.weave.step(self.weave.rev()).map(|step| step.time);
        self.bookmark(session).has_read || started(session) < started(SessionId::HUMAN).min(changed)
    }

    /// What the session puts into such a file is judged all the same, if it may be an old copy.
    pub fn judges_new_content(&self, roster: &Roster, session: SessionId) -> bool {
        self.is_free_to_make()
            && self.may_have_been_read(roster, session)
            && self.sight(roster, session).has_missed_a_line(&self.weave)
    }

    pub fn sight(&self, roster: &Roster, session: SessionId) -> Sight {
        let bookmark = self.bookmark(session);
        let started = roster.session(session).map(|session| session.start_epoch).unwrap_or_default();
        Sight { shown: bookmark.shown, reread: bookmark.reread, started, ..Sight::new(session, bookmark.seen) }
    }
}

/// The regions in a file, but for those of `except`, its lead and their subagents.
pub fn regions(ledger: &Ledger, file: &File, except: Option<SessionId>) -> Vec<Region> {
    let (now, presence, roster) = (Time::now(), ledger.config.presence(), &ledger.roster);
    let except = except.map(|id| roster.lead(id));
    let recent = (file.editors.iter())
        .filter(|&(&id, &edited)| id.is_agent() && now.since(edited) < presence && Some(roster.lead(id)) != except);
    let tenures: FxHashMap<_, _> = recent.filter_map(|(&id, _)| Some((id, tenure(ledger, file, id)?))).collect();
    if tenures.is_empty() || !ledger.config.gate.regions || !file.exists() || ledger.sources.is_generated(&file.weave) {
        return Vec::new();
    }
    gate::regions(&file.weave, now, presence, |owner| tenures.get(&owner).copied())
}

fn tenure(ledger: &Ledger, file: &File, owner: SessionId) -> Option<Tenure> {
    // A subagent's lines are its own for as long as its lead's.
    let (roster, lead) = (&ledger.roster, ledger.roster.lead(owner));
    let session = roster.session(lead).filter(|_| roster.state(lead) != SessionState::Ended)?;
    let published = file.published.iter().filter(|mark| mark.session == lead).map(|mark| mark.rev).max();
    let before_start = session.ended.map(|ended| file.weave.rev_at(ended));
    let freed = published.max(before_start).unwrap_or_default().max(file.bookmark(owner).freed);
    let is_idle = roster.state(roster.heir(owner)) == SessionState::Idle;
    Some(Tenure { freed, margin: if is_idle { 0 } else { ledger.config.gate.margin_lines } })
}

/// The other agents' regions, but for those that the arbiter has opened to this one.
pub(super) fn binding_regions(
    ledger: &Ledger,
    file: &File,
    session: SessionId,
    takes_file: bool,
) -> Result<Vec<Region>> {
    let mut regions = regions(ledger, file, Some(session));
    if ledger.config.arbiter.enabled && !regions.is_empty() {
        let rulings = ledger.journal.read()?.rulings(session, Some(file.id()))?;
        for ruling in rulings.iter().filter(|ruling| ruling.decision == Decision::Allow) {
            let matter = |region| matter(&ledger.roster, file, session, std::slice::from_ref(region), takes_file);
            regions = regions.iter().filter(|region| !ruling.matter.covers(&matter(region))).cloned().collect();
        }
    }
    Ok(regions)
}

/// A conflict over these regions, in terms that edits elsewhere don't change.
pub fn matter(roster: &Roster, file: &File, session: SessionId, regions: &[Region], takes_file: bool) -> Matter {
    let stake = |region: &Region| Stake {
        owner: region.owner,
        intent: roster.intent(region.owner),
        rev: region.rev,
        lines: match file.weave.live().get(region.lines.clone()) {
            Some(lines) if !lines.is_empty() => lines.to_vec(),
            _ => {
                let is_owners = |mark: &Mark| mark.credit.author == region.owner;
                let gap = file.weave.gap(region.lines.start.min(file.weave.live().len()));
                gap.filter(|&line| file.weave.line(line).marks().last().is_some_and(is_owners)).collect()
            }
        },
    };
    Matter::Conflict { intent: roster.intent(session), takes_file, stakes: regions.iter().map(stake).collect() }
}

impl Matter {
    /// Whether a ruling on this is also one on `other`. A region stays the same until its owner writes in it again.
    pub fn covers(&self, other: &Self) -> bool {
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

/// Others' uncommitted work in a file, less what git may replace unseen.
pub fn at_risk(ledger: &Ledger, file: &File, session: SessionId) -> Vec<(SessionId, Option<Revision>)> {
    let roster = &ledger.roster;
    let is_safe = |mark: &Mark| {
        file.publish_of(mark).is_some()
            && (!mark.credit.ships_with.is_agent() || roster.state(mark.credit.ships_with) == SessionState::Ended)
    };
    let mut work = owners(file.weave.uncommitted().filter(|mark| !mark.is_some_and(is_safe)), session);
    work.retain(|(owner, _)| !(session == SessionId::HUMAN && *owner == SessionId::UNKNOWN));
    if work.is_empty() || is_committed_in_submodule(ledger, file) { Vec::new() } else { work }
}

/// A submodule's lines count as uncommitted until the project's own `HEAD` has them, but git can't lose these.
fn is_committed_in_submodule(ledger: &Ledger, file: &File) -> bool {
    let (sources, path) = (&ledger.sources, file.path());
    let entry = ledger.submodule_of(path).and_then(|folder| sources.project.entry_in_submodule(&folder, path));
    entry.is_some_and(|entry| sources.checked_out(path, entry).is_ok_and(|it| it.snapshot == file.weave.current()))
}

/// Whose these marks are, but for the session's own and a formatter's.
pub fn owners<'a>(
    marks: impl Iterator<Item = Option<&'a Mark>>,
    session: SessionId,
) -> Vec<(SessionId, Option<Revision>)> {
    let marks = marks.filter(|mark| mark.is_none_or(|mark| mark.credit.reformat.is_none()));
    let mut work: Vec<_> = marks
        .map(|mark| mark.map_or((SessionId::UNKNOWN, None), |mark| (mark.credit.author, Some(mark.credit.since))))
        .filter(|(owner, _)| *owner != session)
        .collect();
    work.sort_unstable_by_key(|&(owner, rev)| (rev, owner));
    work.dedup();
    work
}
