//! A command's change to several files: all of them change and land, or none does.

use rustc_hash::FxHashSet;

use super::create::{arrival, vacancy};
use super::operation::{Call, Operation, by_name};
use super::rewrite::{Changed, Rewrite};
use super::staged;
use super::writes::Writes;
use crate::engine::ledger::{self, File, Locked, Proposal};
use crate::engine::refusal::patiently;
use crate::engine::roster::Actor;
use crate::rules::save::Arrival;
use crate::rules::{Error, LIMITS, Refused, RepoPath, Result, Revision, SessionId};
use crate::store::journal::FileId;
use crate::system::{Disk, Fingerprint, clock};

/// How often to start over when someone lands on a file between its plan and its change.
const ATTEMPTS: u32 = 50;

/// Each file with the revision that it has landed as.
pub type Landings<'a> = &'a [(FileId, Revision)];

/// A command's change, which may have to be planned several times.
struct Attempts<'a, P, A> {
    actor: &'a Actor,
    is_dry_run: bool,
    plan: P,
    also: A,
    made: u32,
}

/// Makes the changes that `plan` gives, which is asked again if a file changes meanwhile. What `also` writes goes into
/// the landings' transaction. A dry run stops before the gate.
pub fn together(
    writes: &Writes,
    actor: &Actor,
    is_dry_run: bool,
    plan: impl FnMut() -> Result<Vec<Rewrite>>,
    also: impl Fn(&mut Locked, Landings) -> Result<()>,
) -> Result<Vec<Changed>> {
    let mut attempts = Attempts { actor, is_dry_run, plan, also, made: 0 };
    let (result, hearing) = patiently(|| by_name(writes, actor.tid, |call| attempts.next(call)));
    let Some(hearing) = hearing else { return result };
    hearing.wait(writes.config.arbiter_timeout());
    by_name(writes, actor.tid, |call| attempts.next(call))
}

impl<P, A> Attempts<'_, P, A>
where
    P: FnMut() -> Result<Vec<Rewrite>>,
    A: Fn(&mut Locked, Landings) -> Result<()>,
{
    fn next(&mut self, call: Call) -> Result<Vec<Changed>> {
        let writes = call.writes;
        if self.made == ATTEMPTS {
            return Err(Error::new("its files kept changing, so nothing was changed").hint("Run this again."));
        }
        self.made += 1;
        ledger::land_everything(&writes.ledger)?;
        let mut rewrites = (self.plan)()?;
        // A path is emptied before it is filled, so deletions come first and moves next.
        rewrites.sort_by_key(|rewrite| (rewrite.then.snapshot.mode.is_some(), !rewrite.moves()));
        let changed = rewrites.iter().flat_map(Rewrite::changes).collect();
        rewrites.retain(|rewrite| !rewrite.is_left);
        if self.is_dry_run {
            check_paths(&writes.sources.disk, &rewrites)?;
            return Ok(changed);
        }
        let paths: Vec<_> = rewrites.iter().flat_map(Rewrite::paths).cloned().collect();
        if let Some(caller) = &self.actor.caller {
            writes.callers.require_access(caller, &paths)?;
        }
        let mut operation = call.lock(self.actor.clone(), &paths)?;
        if interrupts_a_save(&mut operation, &rewrites)? {
            drop(operation);
            // Half of the attempts outlast the time that the save has for its next step.
            clock::sleep(LIMITS.next_step / (ATTEMPTS / 2));
            return Err(Error::outdated());
        }
        make(&mut operation, &rewrites, &self.also)?;
        Ok(changed)
    }
}

/// Whether another session has just deleted or moved one of the files and may be about to make it anew, or has just
/// made it as a backup and may be about to remove it.
fn interrupts_a_save(operation: &mut Operation, rewrites: &[Rewrite]) -> Result<bool> {
    let session = operation.session();
    for rewrite in rewrites {
        // The path that it fills may have been left by a file that the command doesn't change.
        let path = &rewrite.then.snapshot.path;
        if let Some(former) = operation.ledger.find(path)?
            && former != rewrite.file
            && matches!(arrival(operation, former, path)?, Some(Arrival::Interrupts(_)))
        {
            return Ok(true);
        }
        let Some(file) = operation.locked.if_in_memory(rewrite.file) else { continue };
        if is_anothers_fresh_backup(file, session) {
            return Ok(true);
        }
        let left = file.weave.shape_at(file.weave.rev().previous()).path.clone();
        if matches!(arrival(operation, rewrite.file, &left)?, Some(Arrival::Interrupts(_))) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_anothers_fresh_backup(file: &File, session: SessionId) -> bool {
    let Some(step) = file.weave.step(file.weave.rev()) else { return false };
    file.is_backup()
        && step.actor != session
        && step.time.age() < LIMITS.next_step
        // After a takeover nobody knows which process made it.
        && file.activity.changer.is_none_or(|process| process.exists())
}

fn make(
    operation: &mut Operation,
    rewrites: &[Rewrite],
    also: impl Fn(&mut Locked, Landings) -> Result<()>,
) -> Result<()> {
    if rewrites.is_empty() {
        return operation.locked.transact(|locked| also(locked, &[]));
    }
    let mut new_bytes = 0;
    for rewrite in rewrites {
        secure(operation, rewrite).map_err(|error| explain(error, rewrite))?;
        if !rewrite.keeps_content() {
            new_bytes += rewrite.then.bytes().map_or(0, |bytes| bytes.len() as u64);
        }
    }
    check_paths(&operation.sources.disk, rewrites)?;
    operation.ledger.room.check(new_bytes.min(operation.writes.config.max_file_bytes()))?;
    let mut proposals = Vec::new();
    for rewrite in rewrites {
        proposals.push(propose(operation, rewrite).map_err(|error| explain(error, rewrite))?);
    }
    staged::carry_out(operation, rewrites, |operation, results| {
        let mut landings = Vec::new();
        for ((rewrite, proposals), &result) in rewrites.iter().zip(proposals).zip(results) {
            for mut proposal in proposals {
                // The path still has the old file, so its fingerprint can't be taken from there.
                let exists = proposal.accepted.patch().after.exists;
                proposal.fingerprint = Some(if exists { result } else { Fingerprint::ABSENT });
                operation.land(proposal)?;
            }
            let file = operation.locked.file(rewrite.file)?;
            file.seal_regardless();
            landings.push((rewrite.file, file.weave.rev()));
        }
        also(&mut operation.locked, &landings)
    })
}

/// Fails as outdated unless the file is as it was planned on.
fn secure(operation: &mut Operation, rewrite: &Rewrite) -> Result<()> {
    operation.admit(&rewrite.now.path)?;
    for path in rewrite.paths() {
        if operation.ledger.file_at(path).is_some() {
            operation.take_turn(path)?;
            ledger::prepare(&mut operation.locked, path)?;
        }
    }
    if operation.ledger.home(rewrite.file)?.as_ref() != Some(&rewrite.now.path) {
        return Err(Error::outdated());
    }
    match operation.locked.try_file(rewrite.file)? {
        Some(file) if file.weave.rev() == rewrite.rev && file.weave.current() == rewrite.now => Ok(()),
        _ => Err(Error::outdated()),
    }
}

fn propose(operation: &mut Operation, rewrite: &Rewrite) -> Result<Vec<Proposal>> {
    let id = rewrite.file;
    let mut content = rewrite.then.clone();
    if !rewrite.patches.is_empty() {
        let mut blob = content.take_blob();
        return Ok(rewrite.patches.iter().map(|patch| Proposal::planned(id, patch.clone(), blob.take())).collect());
    }
    if rewrite.now.mode.is_some() {
        return Ok(vec![operation.pass(id, &rewrite.now.path, content)?]);
    }
    vacancy(operation, &rewrite.now.path)?;
    Ok(vec![ledger::acknowledge(&mut operation.locked, id, &operation.actor, content, None)?])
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
fn check_paths(disk: &Disk, rewrites: &[Rewrite]) -> Result<()> {
    let emptied: FxHashSet<_> = rewrites.iter().filter(|it| it.leaves()).map(|it| &it.now.path).collect();
    let mut filled = FxHashSet::default();
    for rewrite in rewrites.iter().filter(|rewrite| rewrite.arrives()) {
        let path = &rewrite.then.snapshot.path;
        let obstacle = match files_in_the_way(disk, path).into_iter().find(|file| !emptied.contains(file)) {
            Some(other) if other != *path => other.to_string(),
            None if filled.insert(path) => continue,
            _ => "another file".to_owned(),
        };
        return Err(Error::new(format!("nothing was changed, because {path} can't be made: {obstacle} is there now"))
            .hint("Move that one away first."));
    }
    Ok(())
}

/// The files at this path, in place of a folder above it, or below it.
fn files_in_the_way(disk: &Disk, path: &RepoPath) -> Vec<RepoPath> {
    let mut files = Vec::new();
    let mut place = path.clone();
    while !place.is_root() {
        if disk.fingerprint(&place).is_ok_and(|found| found.ino != 0 && !found.is_folder()) {
            files.push(place.clone());
        }
        place = place.parent();
    }
    files.extend(disk.walk(path, |_| true));
    files
}
