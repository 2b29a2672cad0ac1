//! A command's change to several files: all of them change and land, or none does.

use rustc_hash::FxHashSet;

use super::change::{Call, Change, by_name};
use super::create::{arrival, vacancy};
use super::desk::Writes;
use super::renames;
use super::rewrite::{Changed, Rewrite};
use crate::engine::ledger::{self, Ledger, Locked, Proposal};
use crate::engine::refusal::patiently;
use crate::engine::roster::Actor;
use crate::rules::save::Arrival;
use crate::rules::weave::Step;
use crate::rules::{Error, LIMITS, Refused, Result, Revision};
use crate::store::journal::FileId;
use crate::system::{Fingerprint, clock};

/// How often to start over when someone lands on a file between its plan and its change.
const ATTEMPTS: usize = 50;

/// Each file with the revision that it has landed as.
pub type Landings<'a> = &'a [(FileId, Revision)];

/// Makes the changes that `plan` gives, which is asked again if a file changes meanwhile. What `also` writes goes into
/// the landings' transaction. A dry run stops before the gate.
pub fn together(
    writes: &Writes,
    actor: &Actor,
    is_dry_run: bool,
    mut plan: impl FnMut() -> Result<Vec<Rewrite>>,
    also: impl Fn(&mut Locked, Landings) -> Result<()>,
) -> Result<Vec<Changed>> {
    let (ledger, mut attempts) = (&writes.ledger, 0..ATTEMPTS);
    let mut attempt = |call: Call| {
        let restless = || Error::new("its files kept changing, so nothing was changed").hint("Run this again.");
        attempts.next().ok_or_else(restless)?;
        ledger::land_everything(ledger)?;
        let mut rewrites = plan()?;
        // A path is emptied before it is filled.
        rewrites.sort_by_key(|it| (it.then.snapshot.mode.is_some(), !it.moves()));
        let changed = rewrites.iter().flat_map(Rewrite::changes).collect();
        rewrites.retain(|it| !it.is_left);
        if is_dry_run {
            return check_paths(ledger, &rewrites).map(|()| changed);
        }
        let paths: Vec<_> =
            rewrites.iter().flat_map(|it| [it.now.path.clone(), it.then.snapshot.path.clone()]).collect();
        if let Some(caller) = &actor.caller {
            writes.callers.require_access(caller, &paths)?;
        }
        let mut change = call.lock(actor.clone(), &paths)?;
        if interrupts_a_save(&mut change, &rewrites)? {
            drop(change);
            clock::sleep(LIMITS.next_step / (ATTEMPTS as u32 / 2));
            return Err(Error::outdated());
        }
        make(&mut change, rewrites, &also).map(|()| changed)
    };
    match patiently(|| by_name(writes, actor.tid, &mut attempt)) {
        (result, None) => result,
        (_, Some(hearing)) => {
            hearing.wait(ledger.config.arbiter_timeout());
            by_name(writes, actor.tid, &mut attempt)
        }
    }
}

/// Whether another session has just deleted or moved one of the files and may be about to make it anew, or has just
/// made it as a backup and may be about to remove it.
fn interrupts_a_save(change: &mut Change, rewrites: &[Rewrite]) -> Result<bool> {
    for rewrite in rewrites {
        // The path that it fills may have been left by a file that the command doesn't change.
        let path = &rewrite.then.snapshot.path;
        if let Some(former) = change.ledger.find(path)?.filter(|&id| id != rewrite.file)
            && matches!(arrival(change, former, path)?, Some(Arrival::Interrupts(_)))
        {
            return Ok(true);
        }
        let Some(file) = change.locked.if_in_memory(rewrite.file) else { continue };
        let is_anothers_and_fresh =
            |step: &Step| step.actor != change.actor.session && step.time.age() < LIMITS.next_step;
        if file.is_backup()
            && file.weave.step(file.weave.rev()).is_some_and(is_anothers_and_fresh)
            // After a takeover nobody knows which process made it.
            && file.activity.changer.is_none_or(|process| process.exists())
        {
            return Ok(true);
        }
        let left = file.weave.shape_at(file.weave.rev().previous()).path.clone();
        if matches!(arrival(change, rewrite.file, &left)?, Some(Arrival::Interrupts(_))) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn make(change: &mut Change, rewrites: Vec<Rewrite>, also: impl Fn(&mut Locked, Landings) -> Result<()>) -> Result<()> {
    if rewrites.is_empty() {
        return change.locked.transact(|locked| also(locked, &[]));
    }
    let ledger = change.ledger;
    rewrites.iter().try_for_each(|rewrite| secure(change, rewrite).map_err(|error| explain(error, rewrite)))?;
    check_paths(ledger, &rewrites)?;
    let kept = rewrites.iter().filter(|it| !it.keeps_content()).filter_map(|it| it.then.bytes());
    ledger.check_room(kept.map(|bytes| bytes.len() as u64).sum::<u64>().min(ledger.config.max_file_bytes()))?;
    let proposals = rewrites.iter().map(|rewrite| propose(change, rewrite).map_err(|error| explain(error, rewrite)));
    let proposals = proposals.collect::<Result<Vec<_>>>()?;
    renames::carry_out(change, &rewrites, |change, results| {
        let mut landings = Vec::new();
        for ((rewrite, proposals), &result) in rewrites.iter().zip(proposals).zip(results) {
            for mut proposal in proposals {
                // The path still has the old file.
                let exists = proposal.accepted.patch().after.exists;
                proposal.fingerprint = Some(if exists { result } else { Fingerprint::ABSENT });
                ledger::land(&mut change.locked, &change.actor, proposal)?;
            }
            let file = change.locked.file(rewrite.file)?;
            file.seal_regardless();
            landings.push((rewrite.file, file.weave.rev()));
        }
        also(&mut change.locked, &landings)
    })
}

/// Fails as outdated unless the file is as it was planned on.
fn secure(change: &mut Change, Rewrite { file: id, rev, now, then, .. }: &Rewrite) -> Result<()> {
    change.admit(&now.path)?;
    for path in [&now.path, &then.snapshot.path] {
        if change.ledger.file_at(path).is_some() {
            change.take_turn(path)?;
            ledger::prepare(&mut change.locked, path)?;
        }
    }
    let is_there = change.ledger.home(*id)?.as_ref() == Some(&now.path);
    let file = if is_there { change.locked.try_file(*id)? } else { None };
    file.filter(|file| file.weave.rev() == *rev && file.weave.current() == *now).map(drop).ok_or(Error::outdated())
}

fn propose(change: &mut Change, rewrite: &Rewrite) -> Result<Vec<Proposal>> {
    let (id, path, mut content) = (rewrite.file, &rewrite.now.path, rewrite.then.clone());
    if !rewrite.patches.is_empty() {
        let mut blob = content.take_blob();
        Ok(rewrite.patches.iter().map(|patch| Proposal::planned(id, patch.clone(), blob.take())).collect())
    } else if rewrite.now.mode.is_none() {
        vacancy(change, path)?;
        ledger::acknowledge(&mut change.locked, id, &change.actor, content, None).map(|proposal| vec![proposal])
    } else {
        change.pass(id, path, content).map(|proposal| vec![proposal])
    }
}

fn explain(error: Error, rewrite: &Rewrite) -> Error {
    match error.refusal() {
        Some(why @ (Refused::Stale | Refused::Region | Refused::Busy | Refused::Line)) => {
            Error::refused(why, format!("the gate refused the change to {}", rewrite.now.path))
                .hint("Nothing was changed. Follow its report, then run this again.")
        }
        _ => error,
    }
}

/// A file must not take the place of one that stays, or of another that arrives.
fn check_paths(ledger: &Ledger, rewrites: &[Rewrite]) -> Result<()> {
    let (disk, mut taken) = (&ledger.sources.disk, FxHashSet::default());
    let emptied: FxHashSet<_> = rewrites.iter().filter(|it| it.leaves()).map(|it| &it.now.path).collect();
    for path in rewrites
        .iter()
        .filter(|it| it.moves() || (it.now.mode.is_none() && !it.keeps_content()))
        .map(|it| &it.then.snapshot.path)
    {
        let above = std::iter::successors(Some(path.clone()), |it| Some(it.parent())).take_while(|it| !it.is_root());
        let above = above.filter(|it| disk.fingerprint(it).is_ok_and(|found| found.ino != 0 && !found.is_folder()));
        let other = above.chain(disk.walk(path, |_| true)).find(|file| !emptied.contains(file));
        if let Some(other) = other.or_else(|| taken.replace(path).cloned()) {
            let what = if other == *path { "another file".to_owned() } else { other.to_string() };
            return Err(Error::new(format!("nothing was changed, because {path} can't be made: {what} is there now"))
                .hint("Move that one away first."));
        }
    }
    Ok(())
}
