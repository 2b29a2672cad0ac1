//! Parks the published work that leaves the checkout when a person puts a file back as committed, as `git stash` or
//! `git reset --hard` does. That is called a cleaning.
//!
//! Such a landing is journaled like any other, and its marks ship with the marks that they reverse. So to everyone
//! else the two cancel, and a line that `git stash pop` brings back has its owner. A [`Cleaning`] only keeps those
//! marks off their session's branch, for as long as any of that work is still away.

use std::collections::{BTreeMap, BTreeSet};

use super::file::File;
use super::locked::Locked;
use super::shared::Ledger;
use crate::engine::roster::{Actor, Client};
use crate::rules::weave::{Mark, Patch, Share, Weave};
use crate::rules::{Result, Revision, SessionId};
use crate::store::journal::{Cleaning, FileId, Publish, PublishId};
use crate::system::AsOid;

impl File {
    /// The cleanings whose work hasn't all come back.
    pub fn parked(&self) -> Vec<Cleaning> {
        self.cleanings.iter().copied().filter(|cleaning| self.is_still_away(cleaning)).collect()
    }

    /// Work that is entangled with other sessions' stays away for as long as any of theirs does.
    fn is_still_away(&self, cleaning: &Cleaning) -> bool {
        if is_in_effect(&self.weave, cleaning) {
            return true;
        }
        cleaning.is_entangled
            && self.cleanings.iter().any(|other| other.last == cleaning.last && is_in_effect(&self.weave, other))
    }

    /// Whether the file is only there because a person has put back the path that a published move had left.
    pub fn is_refill(&self) -> bool {
        self.exists() && self.parked().iter().any(|cleaning| cleaning.refills() && cleaning.last == self.weave.rev())
    }

    /// Whether this mark is part of parked work, or of its leaving.
    pub fn is_parked(&self, mark: &Mark) -> bool {
        self.cleanings.iter().any(|cleaning| cleaning.covers(mark) && self.is_still_away(cleaning))
    }

    /// The session whose branch has the file's latest published move, creation or change of mode.
    fn publisher_of_reshaping(&self) -> Option<SessionId> {
        let (mark, ..) = self.weave.pending_reshapings().rfind(|(mark, ..)| self.publish_of(mark).is_some())?;
        Some(mark.credit.ships_with)
    }
}

/// Whether the cleaning still has the last word on a line, or on the file's place, mode or existence.
fn is_in_effect(weave: &Weave, cleaning: &Cleaning) -> bool {
    let before = cleaning.first.previous();
    if weave.shape() != weave.shape_at(before)
        && weave.reshapings().next_back().is_some_and(|(mark, ..)| cleaning.made(mark))
    {
        return true;
    }
    let steps = weave.steps_after(before).take_while(|(rev, _)| *rev <= cleaning.last);
    let mut lines = steps.flat_map(|(_, step)| &step.touched).map(|&line| weave.line(line));
    lines.any(|line| {
        line.is_live() != line.was_live_at(before) && line.pending().last().is_some_and(|mark| cleaning.made(mark))
    })
}

/// A person's deleting a file whose move is published goes with that move, so that bringing the file back cancels it.
pub(super) fn ship_with_move(file: &File, actor: &Actor, patch: &mut Patch) {
    if actor.session.is_agent() || patch.after.exists || patch.before.path == file.weave.head_shape().path {
        return;
    }
    if let Some(publisher) = file.publisher_of_reshaping() {
        patch.credit.ships_with = publisher;
    }
}

/// Looks at the landing that has just been made, within its transaction.
pub fn note_cleaning(locked: &mut Locked, id: FileId, actor: &Actor) -> Result<()> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    if actor.session.is_agent() || file.published.is_empty() {
        return Ok(());
    }
    // Deleting a file that `HEAD` has puts nothing back, though it leaves none of the work.
    let head = file.weave.head_shape();
    if !file.exists() && head.exists && head.path == *file.path() {
        return Ok(());
    }
    let first = first_landing(&file.weave);
    if !is_put_back(ledger, &file.weave, actor, first)? {
        return Ok(());
    }
    let cleanings = cleanings_of(file, first);
    add_cleanings(locked, id, cleanings)
}

/// git leaves a moved file where it is if the index lacks it, and writes the old path again. That parks the half of
/// the move that emptied the path. `id` is the file that git wrote, and `mover` is the one that had moved.
pub fn note_refill(locked: &mut Locked, id: FileId, mover: FileId) -> Result<()> {
    let found = locked.file(id)?.weave.current();
    let moved = locked.file(mover)?;
    let Some(publisher) = moved.publisher_of_reshaping().filter(|session| session.is_agent()) else { return Ok(()) };
    let committed = moved.weave.split(|_| Share::LeftOut).before;
    if committed != found || locked.file(id)?.is_refill() {
        return Ok(());
    }
    locked.transact(|locked| {
        let file = locked.alter(id)?;
        file.seal_regardless();
        let first = Revision::BASELINE.next();
        let last = file.weave.rev();
        let mut sessions: BTreeSet<_> = file.weave.pending_marks().map(|mark| mark.credit.ships_with).collect();
        sessions.insert(publisher);
        let cleanings = sessions.into_iter().map(|session| Cleaning { session, first, last, is_entangled: true });
        add_cleanings(locked, id, cleanings.collect())
    })
}

fn add_cleanings(locked: &mut Locked, id: FileId, cleanings: Vec<Cleaning>) -> Result<()> {
    locked.file(id)?.cleanings.extend(&cleanings);
    locked.write(move |journal| {
        for cleaning in &cleanings {
            journal.add_cleaning(id, cleaning)?;
        }
        Ok(())
    })
}

/// The landing with which a cleaning began. git deletes a file before it writes it again, and that may have been a
/// landing of its own.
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
    let has_older_work = weave.all().any(|id| {
        let line = weave.line(id);
        line.uncommitted().is_some() && line.pending().iter().any(|mark| mark.rev < first)
    });
    if has_older_work || shape != weave.head_shape() {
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
    for mark in weave.pending_marks() {
        if mark.rev >= first && !has_moved {
            continue;
        }
        shippers.insert(mark.credit.ships_with);
        let was_parked = parked.iter().any(|cleaning| cleaning.covers(mark) && cleaning.last < first);
        if file.publish_of(mark).is_some() && !was_parked {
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
    let split = weave.split(|mark| {
        if mark.credit.ships_with == session && mark.rev < first { Share::Shipping } else { Share::LeftOut }
    });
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
        locked.write(move |journal| {
            for cleaning in &over {
                journal.remove_cleaning(id, cleaning)?;
            }
            Ok(())
        })
    })
}

/// Tells whether parked work is still worth bringing back. Only a sync is told what has been merged, and a pull isn't.
pub struct Unmerged<'a> {
    ledger: &'a Ledger,
    publishes: Vec<Publish>,
    /// The answers of [`Self::is_in_head`] so far.
    known: BTreeMap<PublishId, bool>,
}

impl<'a> Unmerged<'a> {
    pub fn new(ledger: &'a Ledger) -> Result<Self> {
        Ok(Self { ledger, publishes: ledger.journal.read()?.publishes()?, known: BTreeMap::new() })
    }

    /// Whether the cleaning took out published work that `HEAD` lacks, from a file that `HEAD` hasn't removed since.
    pub fn still_have(&mut self, file: &File, cleaning: &Cleaning) -> bool {
        if cleaning.refills() {
            return cleaning.session.is_agent() && is_committed_path(self.ledger, file);
        }
        let weave = &file.weave;
        let was_committed = weave.shape_at(Revision::BASELINE).exists || weave.shape_at(cleaning.last).exists;
        if was_committed && weave.rev() > cleaning.last && !file.exists() && !weave.head_shape().exists {
            return false;
        }
        let mut marks = file.published.iter();
        marks.any(|mark| {
            mark.session == cleaning.session && mark.first < cleaning.first && !self.is_in_head(mark.publish)
        })
    }

    fn is_in_head(&mut self, id: PublishId) -> bool {
        if let Some(&is_in_head) = self.known.get(&id) {
            return is_in_head;
        }
        let is_in_head = self.ask_git(id);
        self.known.insert(id, is_in_head);
        is_in_head
    }

    fn ask_git(&self, id: PublishId) -> bool {
        let project = &self.ledger.sources.project;
        let Some(publish) = self.publishes.iter().find(|publish| publish.id == id) else { return false };
        let Ok(commit) = publish.commit.oid() else { return false };
        // A commit that has been pruned is in no history.
        project.parents(commit).is_ok()
            && project.divergence(commit, self.ledger.head()).is_ok_and(|divergence| divergence.dropped.is_empty())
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
        for cleaning in &parked {
            if branches.still_have(file, cleaning) {
                sessions.insert(cleaning.session);
            }
        }
        // While the last landing can be retracted, a cleaning that it has undone may yet count again.
        if file.last.is_none() {
            let has_outlived_the_move = !is_committed_path(ledger, file);
            end_cleanings(&mut locked, id, |cleaning| {
                !parked.contains(cleaning) || (cleaning.refills() && has_outlived_the_move)
            })?;
        }
    }
    Ok(sessions)
}
