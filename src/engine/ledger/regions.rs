//! Whose work is in a file: what each session has seen of it, the regions, and what git would put at risk.

use rustc_hash::{FxHashMap, FxHashSet};

use super::file::File;
use super::shared::Ledger;
use crate::engine::roster::{Roster, SessionState};
use crate::rules::gate::{self, Region, Tenure};
use crate::rules::sight::Sight;
use crate::rules::weave::{LineId, Mark, Weave};
use crate::rules::{Result, Revision, SessionId, Time};
use crate::store::journal::{Decision, Matter, Stake};

impl File {
    /// Whether it is gone, and may be made again with no warning: it was empty, or has a placeholder's name.
    pub fn is_free_to_make(&self) -> bool {
        if self.exists() {
            return false;
        }
        self.may_be_placeholder()
            || self.weave.step(self.weave.rev()).is_none_or(|deletion| deletion.touched.is_empty())
    }

    /// A crash forgets the latest reads, so a session that is older than this daemon may have read whatever has
    /// changed since it started.
    pub fn may_have_been_read(&self, roster: &Roster, session: SessionId) -> bool {
        if self.bookmark(session).has_read {
            return true;
        }
        let session_started = roster.session(session).map(|session| session.started);
        // The person's session starts with each daemon.
        let daemon_started = roster.session(SessionId::HUMAN).map(|person| person.started);
        let changed = self.weave.step(self.weave.rev()).map(|step| step.time);
        session_started < daemon_started && session_started < changed
    }

    /// What the session puts into a file that is free to make is judged all the same, if it may be an old copy.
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
    let roster = &ledger.roster;
    let now = Time::now();
    let presence = ledger.config.presence();
    let excepted_lead = except.map(|id| roster.lead(id));
    let mut tenures = FxHashMap::default();
    for (&editor, &edited) in &file.editors {
        if editor.is_agent()
            && now.since(edited) < presence
            && Some(roster.lead(editor)) != excepted_lead
            && let Some(tenure) = tenure(ledger, file, editor)
        {
            tenures.insert(editor, tenure);
        }
    }
    if tenures.is_empty() || !ledger.config.gate.regions || !file.exists() || ledger.sources.is_generated(&file.weave) {
        return Vec::new();
    }
    gate::regions(&file.weave, now, presence, |owner| tenures.get(&owner).copied())
}

/// The terms on which a session holds its lines in this file. It is `None` while the session is idle, and once it has
/// ended.
fn tenure(ledger: &Ledger, file: &File, owner: SessionId) -> Option<Tenure> {
    let roster = &ledger.roster;
    // A subagent's lines are its own for as long as its lead's.
    let lead = roster.lead(owner);
    if roster.state(lead) == SessionState::Ended || roster.state(roster.heir(owner)) == SessionState::Idle {
        return None;
    }
    let published = last_published(roster, file, lead);
    let before_start = roster.session(lead)?.ended.map(|ended| file.weave.rev_at(ended));
    let freed = published.max(before_start).unwrap_or_default().max(file.bookmark(owner).freed);
    Some(Tenure { freed, margin: ledger.config.gate.margin_lines })
}

/// The other agents' regions, but for those that the arbiter has opened to this one.
pub fn binding_regions(ledger: &Ledger, file: &File, session: SessionId, takes_file: bool) -> Result<Vec<Region>> {
    let mut regions = regions(ledger, file, Some(session));
    if !ledger.config.arbiter.enabled || regions.is_empty() {
        return Ok(regions);
    }
    let rulings = ledger.journal.read()?.rulings(session, Some(file.id()))?;
    for ruling in &rulings {
        if ruling.decision == Decision::Allow {
            regions.retain(|region| {
                !ruling.matter.covers(&matter(&ledger.roster, file, session, std::slice::from_ref(region), takes_file))
            });
        }
    }
    Ok(regions)
}

/// A conflict over these regions, in terms that edits elsewhere don't change.
pub fn matter(roster: &Roster, file: &File, session: SessionId, regions: &[Region], takes_file: bool) -> Matter {
    let mut stakes = Vec::new();
    for region in regions {
        let intent = roster.intent(region.owner);
        stakes.push(Stake { owner: region.owner, intent, rev: region.rev, lines: lines_at_stake(&file.weave, region) });
    }
    Matter::Conflict { intent: roster.intent(session), takes_file, stakes }
}

/// A region's lines, or for a region with none, the lines that its owner removed there.
fn lines_at_stake(weave: &Weave, region: &Region) -> Vec<LineId> {
    if let Some(lines) = weave.live().get(region.lines.clone())
        && !lines.is_empty()
    {
        return lines.to_vec();
    }
    let removed = weave.gap(region.lines.start.min(weave.live().len()));
    removed.filter(|&line| weave.line(line).marks().last().is_some_and(|it| it.credit.author == region.owner)).collect()
}

impl Matter {
    /// Whether a ruling on this is also one on `other`. A region stays the same until its owner writes in it again.
    pub fn covers(&self, other: &Self) -> bool {
        let Self::Conflict { intent, takes_file, stakes } = self else { return false };
        let Self::Conflict { intent: other_intent, takes_file: other_takes_file, stakes: other_stakes } = other else {
            return false;
        };
        intent == other_intent
            && takes_file == other_takes_file
            && other_stakes.iter().all(|other| is_within(other, stakes))
    }
}

fn is_within(part: &Stake, stakes: &[Stake]) -> bool {
    let mut lines = FxHashSet::default();
    for stake in stakes {
        if stake.owner == part.owner && stake.intent == part.intent && stake.rev >= part.rev {
            lines.extend(stake.lines.iter().copied());
        }
    }
    !lines.is_empty() && part.lines.iter().all(|line| lines.contains(line))
}

/// Others' uncommitted work in a file, less what git may replace unseen. It is given as by [`owners`].
pub fn at_risk(ledger: &Ledger, file: &File, session: SessionId) -> Vec<(SessionId, Option<Revision>)> {
    let unsafe_marks =
        file.weave.uncommitted().filter(|mark| !mark.is_some_and(|it| is_safe(&ledger.roster, file, it)));
    let mut work = owners(unsafe_marks, session);
    if session == SessionId::HUMAN {
        work.retain(|(owner, _)| *owner != SessionId::UNKNOWN);
    }
    if work.is_empty() || is_committed_in_submodule(ledger, file) { Vec::new() } else { work }
}

/// Whether a mark is on a branch, and no running agent still needs it in the checkout.
fn is_safe(roster: &Roster, file: &File, mark: &Mark) -> bool {
    let shipper = mark.credit.ships_with;
    file.publish_of(mark).is_some() && (!shipper.is_agent() || roster.state(shipper) == SessionState::Ended)
}

/// A submodule's lines count as uncommitted until the project's own `HEAD` has them, but git can't lose these.
fn is_committed_in_submodule(ledger: &Ledger, file: &File) -> bool {
    let sources = &ledger.sources;
    let Some(folder) = ledger.submodule_of(file.path()) else { return false };
    let Some(entry) = sources.project.entry_in_submodule(&folder, file.path()) else { return false };
    sources.checked_out(file.path(), entry).is_ok_and(|committed| committed.snapshot == file.weave.current())
}

/// Whose these marks are and from which revision, but for the session's own and a formatter's. A difference from
/// `HEAD` that has no mark is `unknown`'s, with no revision.
pub fn owners<'a>(
    marks: impl Iterator<Item = Option<&'a Mark>>,
    session: SessionId,
) -> Vec<(SessionId, Option<Revision>)> {
    let mut work = Vec::new();
    for mark in marks {
        let (owner, rev) = match mark {
            Some(mark) if mark.credit.reformat.is_some() => continue,
            Some(mark) => (mark.credit.author, Some(mark.credit.since)),
            None => (SessionId::UNKNOWN, None),
        };
        if owner != session {
            work.push((owner, rev));
        }
    }
    work.sort_unstable_by_key(|&(owner, rev)| (rev, owner));
    work.dedup();
    work
}

/// Returns the revision up to which a session's lines in the file have been published. Publishing one task frees no line
/// of another.
fn last_published(roster: &Roster, file: &File, lead: SessionId) -> Option<Revision> {
    let last = file.published.iter().filter(|mark| roster.lead(mark.session) == lead).max_by_key(|mark| mark.rev)?;
    let mut rev = last.rev;
    for mark in file.weave.pending_marks() {
        let task = mark.credit.ships_with;
        let is_other_task = task != last.session && !task.is_riding() && roster.lead(task) == lead;
        if is_other_task && file.publish_of(mark).is_none() {
            rev = rev.min(mark.rev.previous());
        }
    }
    Some(rev)
}
