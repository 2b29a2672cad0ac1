//! Who is waiting for whose lines: the owner hears that they are wanted, and the waiter that they have come free.

use crate::engine::ledger::{self, Ledger, Locked};
use crate::engine::report::notices;
use crate::rules::gate::Region;
use crate::rules::weave::Weave;
use crate::rules::{Result, SessionId};
use crate::store::journal::{FileId, Message, Wait};

impl Wait {
    /// Whether one of these regions still covers the place that is waited for.
    pub fn is_held(&self, weave: &Weave, regions: &[Region]) -> bool {
        let at = self.anchor.map_or(0, |anchor| weave.place_of(anchor));
        regions
            .iter()
            .any(|region| region.owner == self.owner && region.lines.start <= at + 1 && at <= region.lines.end)
    }
}

/// The messages about one wait share this topic, by which they can be withdrawn.
fn topic(file: FileId, waiter: SessionId) -> String {
    format!("wanted {} {}", file.0, waiter.0)
}

/// Notes that a refused agent waits for these regions, and tells their owners. Each owner hears once, for as long as the
/// agent is waiting for it in this file.
pub fn start_waiting(locked: &mut Locked, id: FileId, waiter: SessionId, regions: &[Region]) -> Result<()> {
    let ledger = locked.ledger;
    let known = ledger.journal.read()?.waits(waiter)?;
    let mut told: Vec<_> = known.into_iter().filter(|wait| wait.file == id).map(|wait| wait.owner).collect();
    let file = locked.file(id)?;
    let mut waits = Vec::new();
    let mut messages = Vec::new();
    for region in regions {
        let live = file.weave.live();
        let anchor = live.get(region.lines.start).or(live.last()).copied();
        waits.push(Wait { file: id, owner: region.owner, anchor });
        if !told.contains(&region.owner) {
            told.push(region.owner);
            let text = notices::wanted(&ledger.roster, waiter, region, file.path());
            messages.push((ledger.roster.heir(region.owner), text));
        }
    }
    locked.write(move |journal| {
        for wait in &waits {
            journal.add_wait(waiter, wait)?;
        }
        for (to, text) in &messages {
            journal.add_message(*to, None, text, Some(&topic(id, waiter)), None)?;
        }
        Ok(())
    })
}

/// Ends the waits of a refused program that has got through another way.
pub fn stop_waiting(locked: &mut Locked, id: FileId, waiter: SessionId) -> Result<()> {
    locked.write(move |journal| {
        journal.end_waits(waiter, id, None)?;
        journal.withdraw_messages(&topic(id, waiter))
    })
}

/// A session's unread messages, oldest first. Regions run out with no event, so that is noticed here.
pub fn unread(ledger: &Ledger, session: SessionId) -> Result<Vec<Message>> {
    let mut files: Vec<_> = ledger.journal.read()?.waits(session)?.into_iter().map(|wait| wait.file).collect();
    files.dedup();
    for id in files {
        end_waits_in(&mut ledger.lock_files(&[id])?, id, session)?;
    }
    ledger.journal.read()?.messages(session, false)
}

/// Tells the session of each owner whose regions in this file no longer cover any line that it waits for.
fn end_waits_in(locked: &mut Locked, id: FileId, session: SessionId) -> Result<()> {
    let ledger = locked.ledger;
    let mut waits = ledger.journal.read()?.waits(session)?;
    waits.retain(|wait| wait.file == id);
    for waits in waits.chunk_by(|a, b| a.owner == b.owner) {
        let file = locked.file(id)?;
        let owner = waits[0].owner;
        let regions = ledger::regions(ledger, file, Some(session));
        if waits.iter().any(|wait| wait.is_held(&file.weave, &regions)) {
            continue;
        }
        let to = ledger.roster.heir(session);
        let text = notices::freed(&ledger.roster.name(owner), file.path());
        locked.write(move |journal| {
            journal.add_waking_message(to, &text)?;
            journal.end_waits(session, id, Some(owner))
        })?;
    }
    Ok(())
}
