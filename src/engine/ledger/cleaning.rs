//! Parks the published work that leaves the checkout when a person puts a file back as committed.
//!
//! Such a landing is journaled like any other, and its marks ship with the marks that they reverse. So to everyone
//! else the two cancel, and a line that `git stash pop` brings back has its owner. A [`Cleaning`] only keeps those
//! marks off their session's branch, for as long as any of that work is still away.

use std::collections::{BTreeMap, BTreeSet};

use super::file::File;
use super::locked::Locked;
use super::shared::Ledger;
use crate::engine::roster::{Actor, Client};
use crate::rules::weave::{Line, Mark, Patch, Share, Weave};
use crate::rules::{Result, Revision, SessionId};
use crate::store::journal::{Cleaning, FileId, Publish, PublishId};
use crate::system::AsOid;

impl File {
    /// The cleanings whose work hasn't all come back.
    pub fn parked(&self) -> Vec<Cleaning> {
        let is_parked = |cleaning: &Cleaning| {
            let is_together = |other: &&Cleaning| cleaning.is_entangled && other.last == cleaning.last;
            let mut together = self.cleanings.iter().filter(is_together);
            is_in_effect(&self.weave, cleaning) || together.any(|other| is_in_effect(&self.weave, other))
        };
        self.cleanings.iter().copied().filter(is_parked).collect()
    }

    /// Whether the file is only there because a person has put back the path that a published move had left.
    pub fn is_refill(&self) -> bool {
        self.exists() && self.parked().iter().any(|it| it.refills() && it.last == self.weave.rev())
    }

    /// Whether this mark is part of parked work, or of its leaving.
    pub fn is_parked(&self, mark: &Mark) -> bool {
        self.cleanings.iter().any(|it| it.covers(mark)) && self.parked().iter().any(|it| it.covers(mark))
    }
}

/// Whether the cleaning still has the last word on a line, or on the file's place, mode or existence.
fn is_in_effect(weave: &Weave, cleaning: &Cleaning) -> bool {
    let before = cleaning.first.previous();
    if weave.shape() != weave.shape_at(before) && weave.reshapings().next_back().is_some_and(|it| cleaning.made(it.0)) {
        return true;
    }
    let steps = weave.steps_after(before).take_while(|(rev, _)| *rev <= cleaning.last);
    let mut lines = steps.flat_map(|(_, step)| &step.touched).map(|&line| weave.line(line));
    lines.any(|line| {
        line.is_live() != line.was_live_at(before) && line.pending().last().is_some_and(|it| cleaning.made(it))
    })
}

/// A person's deleting a file whose move is published goes with that move, so that bringing the file back cancels it.
pub(super) fn ship_with_move(file: &File, actor: &Actor, patch: &mut Patch) {
    if actor.session.is_agent() || patch.after.exists || patch.before.path == file.weave.head_shape().path {
        return;
    }
    if let Some((mark, ..)) = file.weave.pending_reshapings().rfind(|(mark, ..)| file.publish_of(mark).is_some()) {
        patch.credit.ships_with = mark.credit.ships_with;
    }
}

/// Looks at the landing that has just been made, within its transaction.
pub fn note_cleaning(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    if actor.session.is_agent() || file.published.is_empty() {
        return Ok(());
    }
    let first = first_landing(&file.weave);
    // Deleting a file that `HEAD` has puts nothing back, though it leaves none of the work.
    let head = file.weave.head_shape();
    if !file.exists() && head.exists && head.path == *file.path() {
        return Ok(());
    }
    if !is_put_back(ledger, &file.weave, actor, first)? {
        return Ok(());
    }
    let cleanings = cleanings_of(file, first);
    file.cleanings.extend(&cleanings);
    locked.write(move |journal| cleanings.iter().try_for_each(|cleaning| journal.add_cleaning(id, cleaning)))
}

/// git leaves a moved file where it is if the index lacks it, and writes the old path again. That parks the half of
/// the move that emptied the path.
pub fn note_refill(locked: &mut Locked, id: FileId, mover: FileId) -> Result<()> {
    let found = locked.file(id)?.weave.current();
    let moved = locked.file(mover)?;
    let published = moved.weave.pending_reshapings().rfind(|(mark, ..)| moved.publish_of(mark).is_some());
    let publisher = published.map(|(mark, ..)| mark.credit.ships_with).filter(|it| it.is_agent());
    let Some(publisher) = publisher else { return Ok(()) };
    if moved.weave.split(|_| Share::LeftOut).before != found || locked.file(id)?.is_refill() {
        return Ok(());
    }
    locked.transact(|locked| {
        let file = locked.alter(id)?;
        file.seal_regardless();
        let first = Revision::BASELINE.next();
        let last = file.weave.rev();
        let mut sessions: BTreeSet<_> = file.weave.pending_marks().map(|mark| mark.credit.ships_with).collect();
        sessions.insert(publisher);
        let cleanings: Vec<_> =
            sessions.into_iter().map(|session| Cleaning { session, first, last, is_entangled: true }).collect();
        file.cleanings.extend(&cleanings);
        locked.write(move |journal| cleanings.iter().try_for_each(|cleaning| journal.add_cleaning(id, cleaning)))
    })
}

/// git deletes a file before it writes it again, and that may have been a landing of its own.
fn first_landing(weave: &Weave) -> Revision {
    let before = weave.rev().previous();
    let is_persons = weave.step(before).is_some_and(|step| !step.actor.is_agent());
    if is_persons && !weave.shape_at(before).exists { before } else { weave.rev() }
}

/// Whether the landings from `first` on have left the file's path as a commit has it.
fn is_put_back(ledger: &Ledger, weave: &Weave, actor: &Actor, first: Revision) -> Result<bool> {
    let shape = weave.shape();
    if weave.equals_head() || (!shape.exists && shape.path != weave.head_shape().path) {
        return Ok(true);
    }
    // A reset to another commit changes the files before the weave hears of that commit.
    let is_older_work = |line: &Line| line.uncommitted().is_some() && line.pending().iter().any(|it| it.rev < first);
    if weave.all().any(|line| is_older_work(weave.line(line))) || weave.shape() != weave.head_shape() {
        return Ok(false);
    }
    if actor.client == Client::CheckingOut || actor.is(|caller| caller.process.is_git()) {
        return Ok(true);
    }
    let head = ledger.sources.project.head()?.commit;
    if head == ledger.head() {
        return Ok(false);
    }
    let entry = ledger.sources.project.entry(head, &shape.path)?;
    Ok(ledger.sources.checked_out(&shape.path, entry)?.snapshot == weave.current())
}

/// Work that was never published has simply been thrown away, unless published work is tied up with it.
fn cleanings_of(file: &File, first: Revision) -> Vec<Cleaning> {
    let weave = &file.weave;
    let mut publishers = BTreeSet::new();
    let mut shippers = BTreeSet::new();
    // Only a moved file leaves with committed lines, and so with marks of the person's own.
    let has_moved = weave.shape_at(first.previous()).path != weave.head_shape().path;
    let parked = file.parked();
    for mark in weave.pending_marks().filter(|mark| mark.rev < first || has_moved) {
        shippers.insert(mark.credit.ships_with);
        if file.publish_of(mark).is_some() && !parked.iter().any(|it| it.covers(mark) && it.last < first) {
            publishers.insert(mark.credit.ships_with);
        }
    }
    if publishers.is_empty() {
        return Vec::new();
    }
    let is_entangled = weave.pending_reshapings().next().is_some()
        || publishers.iter().any(|session| !session.is_agent())
        || shippers.iter().any(|&session| builds_on_another(weave, session, first));
    let sessions = if is_entangled { shippers } else { publishers };
    sessions.into_iter().map(|session| Cleaning { session, first, last: weave.rev(), is_entangled }).collect()
}

fn builds_on_another(weave: &Weave, session: SessionId, first: Revision) -> bool {
    let is_its = |mark: &Mark| mark.credit.ships_with == session && mark.rev < first;
    let split = weave.split(|mark| if is_its(mark) { Share::Shipping } else { Share::LeftOut });
    !split.needs.is_empty()
}

/// Forgets the chosen cleanings of a file.
pub fn end_cleanings(locked: &mut Locked, id: FileId, is_over: impl Fn(&Cleaning) -> bool) -> Result<()> {
    let over: Vec<_> = locked.file(id)?.cleanings.iter().copied().filter(&is_over).collect();
    if over.is_empty() {
        return Ok(());
    }
    locked.transact(|locked| {
        locked.alter(id)?.cleanings.retain(|cleaning| !is_over(cleaning));
        locked.write(move |journal| over.iter().try_for_each(|cleaning| journal.remove_cleaning(id, cleaning)))
    })
}

/// Tells whether parked work is still worth bringing back. Only a sync is told what has been merged, and a pull isn't.
pub struct Unmerged<'a> {
    ledger: &'a Ledger,
    publishes: Vec<Publish>,
    is_in_head: BTreeMap<PublishId, bool>,
}

impl<'a> Unmerged<'a> {
    pub fn new(ledger: &'a Ledger) -> Result<Self> {
        Ok(Self { ledger, publishes: ledger.journal.read()?.publishes()?, is_in_head: BTreeMap::new() })
    }

    /// Whether the cleaning took out published work that `HEAD` lacks, from a file that `HEAD` hasn't removed since.
    pub fn still_have(&mut self, file: &File, cleaning: &Cleaning) -> bool {
        if cleaning.refills() {
            return cleaning.session.is_agent() && is_committed_path(self.ledger, file);
        }
        let weave = &file.weave;
        let was_committed = [Revision::BASELINE, cleaning.last].iter().any(|&rev| weave.shape_at(rev).exists);
        if was_committed && weave.rev() > cleaning.last && !file.exists() && !weave.head_shape().exists {
            return false;
        }
        let mut marks = file.published.iter().filter(|it| it.session == cleaning.session && it.first < cleaning.first);
        marks.any(|mark| !self.is_in_head(mark.publish))
    }

    fn is_in_head(&mut self, id: PublishId) -> bool {
        let project = &self.ledger.sources.project;
        *self.is_in_head.entry(id).or_insert_with(|| {
            let commit = self.publishes.iter().find(|publish| publish.id == id).and_then(|it| it.commit.oid().ok());
            // A commit that has been pruned is in no history.
            let commit = commit.filter(|&commit| project.parents(commit).is_ok());
            commit.is_some_and(|it| project.divergence(it, self.ledger.head()).is_ok_and(|it| it.dropped.is_empty()))
        })
    }
}

fn is_committed_path(ledger: &Ledger, file: &File) -> bool {
    !matches!(ledger.sources.project.entry(ledger.head(), file.path()), Ok(None))
}

/// The sessions whose work `ortak park` or a cleaning has parked. It also forgets the cleanings that are undone for good.
pub fn parked_sessions(ledger: &Ledger) -> Result<BTreeSet<SessionId>> {
    let mut sessions = BTreeSet::from_iter(ledger.journal.read()?.parked_sessions()?);
    let files = ledger.journal.read()?.cleaned_files()?;
    if files.is_empty() {
        return Ok(sessions);
    }
    let mut branches = Unmerged::new(ledger)?;
    for id in files {
        let mut locked = ledger.lock_files(&[id])?;
        let Some(file) = locked.try_file(id)? else { continue };
        let parked = file.parked();
        sessions.extend(parked.iter().filter(|it| branches.still_have(file, it)).map(|it| it.session));
        if file.last.is_none() {
            let has_outlived_the_move = !is_committed_path(ledger, file);
            end_cleanings(&mut locked, id, |it| !parked.contains(it) || (it.refills() && has_outlived_the_move))?;
        }
    }
    Ok(sessions)
}
