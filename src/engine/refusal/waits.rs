//! Who is waiting for whose lines: the owner hears that they are wanted, and the waiter that they have come free.

use crate::engine::ledger::{self, Ledger, Locked};
use crate::engine::report::notices;
use crate::rules::gate::Region;
use crate::rules::{Result, SessionId};
use crate::store::journal::{FileId, Message, Wait};

fn topic(file: FileId, waiter: SessionId) -> String {
    format!("wanted {} {}", file.0, waiter.0)
}

/// Each owner hears once, for as long as the refused agent is waiting for it in this file.
pub fn start_waiting(locked: &mut Locked, id: FileId, waiter: SessionId, regions: &[Region]) -> Result<()> {
    let ledger = locked.ledger;
    let known = ledger.journal.read()?.waits(waiter)?;
    let mut told: Vec<_> = known.into_iter().filter(|wait| wait.file == id).map(|wait| wait.owner).collect();
    let (file, mut waits, mut messages) = (locked.file(id)?, Vec::new(), Vec::new());
    for region in regions {
        let live = file.weave.live();
        waits.push(Wait {
            file: id,
            owner: region.owner,
            anchor: live.get(region.lines.start).or(live.last()).copied(),
        });
        if !told.contains(&region.owner) {
            told.push(region.owner);
            messages
                .push((ledger.roster.heir(region.owner), notices::wanted(&ledger.roster, waiter, region, file.path())));
        }
    }
    locked.write(move |journal| {
        waits.iter().try_for_each(|wait| journal.add_wait(waiter, wait))?;
        messages.iter().try_for_each(|(to, text)| journal.add_message(*to, None, text, Some(&topic(id, waiter)), None))
    })
}

/// The refused program got through another way.
pub fn stop_waiting(locked: &mut Locked, id: FileId, waiter: SessionId) -> Result<()> {
    locked.write(move |journal| {
        journal.end_waits(waiter, id, None).and_then(|()| journal.withdraw_messages(&topic(id, waiter)))
    })
}

/// A session's unread messages, oldest first. Regions run out with no event, so that is noticed here.
pub fn unread(ledger: &Ledger, session: SessionId) -> Result<Vec<Message>> {
    let mut files: Vec<_> = ledger.journal.read()?.waits(session)?.into_iter().map(|wait| wait.file).collect();
    files.dedup();
    files.into_iter().try_for_each(|id| end_waits_in(&mut ledger.lock_files(&[id])?, id, session))?;
    ledger.journal.read()?.messages(session, false)
}

fn end_waits_in(locked: &mut Locked, id: FileId, session: SessionId) -> Result<()> {
    let ledger = locked.ledger;
    let mut waits = ledger.journal.read()?.waits(session)?;
    waits.retain(|wait| wait.file == id);
    for waits in waits.chunk_by(|a, b| a.owner == b.owner) {
        let (file, owner) = (locked.file(id)?, waits[0].owner);
        let regions = ledger::regions(ledger, file, Some(session));
        let stands = |wait: &Wait| {
            let at = wait.anchor.map_or(0, |anchor| file.weave.place_of(anchor));
            regions.iter().any(|region| region.owner == owner && region.lines.start <= at + 1 && at <= region.lines.end)
        };
        if !waits.iter().any(stands) {
            let (to, text) = (ledger.roster.heir(session), notices::freed(&ledger.roster.name(owner), file.path()));
            locked.write(move |journal| {
                journal.add_message(to, None, &text, None, None)?;
                journal.end_waits(session, id, Some(owner))
            })?;
        }
    }
    Ok(())
}
