//! The daemon's part of a sync: it merges each incoming file, and lands them all or none.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::conflicts::{self, Conflict, Settled};
use crate::engine::ledger::{self, ExpectedHead, File, Ledger, Locked};
use crate::engine::live::{Live, Request};
use crate::engine::roster::Actor;
use crate::engine::write::{self, Rewrite, Unfinished, together};
use crate::rules::weave::{Carried, Mark, Merger, Normalized, Published, Reach, Side, Snapshot};
use crate::rules::{Error, RepoPath, Result, SessionId};
use crate::store::journal::FileId;
use crate::system::caller::Caller;
use crate::system::content::Content;
use crate::system::{AsOid, Disk};
use crate::work::publish::Arrivals;

#[derive(Serialize, Deserialize)]
pub struct Incoming {
    pub commit: String,
    /// The files that differ between `HEAD` and the new commit, each with whether that has it.
    pub paths: BTreeMap<RepoPath, bool>,
    /// Where those that it has are checked out.
    pub staged: RepoPath,
    pub arrivals: Arrivals,
    /// Who wins the conflicts at or under each path. The longest path counts.
    pub winners: Vec<(RepoPath, Side)>,
    pub dry_run: bool,
}

/// What a sync would do.
#[derive(Default)]
struct Plan {
    rewrites: Vec<Rewrite>,
    conflicts: Vec<Conflict>,
    settled: Vec<Settled>,
    carried: BTreeMap<FileId, Carried>,
}

impl Request for Incoming {
    /// The files in which it settled conflicts.
    type Reply = Vec<RepoPath>;
    const NAME: &str = "incoming";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let ledger = &live.ledger;
        let asker = live.command(caller)?;
        // The files are taken out of that folder, so it must be one that a sync has made.
        if !self.staged.as_bytes().starts_with(b".ortak/staging-") {
            return Err(Error::usage(format!("{} is no folder of a sync's", self.staged)));
        }
        // A save that is still under way would be merged half done, and then refused.
        for Unfinished { path, session } in write::await_saves(&live.writes) {
            if self.paths.contains_key(&path) {
                let cause = format!("{} is half way through saving {path}", live.roster.name(session));
                return Err(
                    Error::new(cause).hint("HEAD hasn't moved. Run `ortak sync` again once that save has ended.")
                );
            }
        }
        let mut plan = Plan::default();
        let make_plan = || {
            plan = self.plan(ledger, asker.session)?;
            Ok(std::mem::take(&mut plan.rewrites))
        };
        // Incoming changes are no session's work, and even the one that asked for them hasn't seen them.
        let actor = Actor { session: SessionId::UNKNOWN, ..asker.clone() };
        together(&live.writes, &actor, self.dry_run, make_plan, |_, _| Ok(()))?;
        if !self.dry_run {
            let merged = self.arrivals.publishes;
            ledger.expect_head(ExpectedHead { commit: self.commit.oid()?, merged, carried: plan.carried });
            for settled in &plan.settled {
                settled.tell_losers(ledger, asker.session);
            }
        }
        Ok(plan.settled.into_iter().map(|settled| settled.path).collect())
    }
}

impl Incoming {
    /// A conflict is an error, and its owners are told.
    fn plan(&self, ledger: &Ledger, asker: SessionId) -> Result<Plan> {
        let mut plan = Plan::default();
        for (id, path) in self.files(ledger)? {
            self.plan_file(&mut plan, &mut ledger.lock_files(&[id])?, asker, id, path)?;
        }
        plan.rewrites.extend(self.refills(ledger)?);
        if plan.conflicts.is_empty() {
            return Ok(plan);
        }
        if !self.dry_run {
            for conflict in &plan.conflicts {
                conflict.tell_owners(ledger, asker);
            }
        }
        Err(conflicts::error(&plan.conflicts))
    }

    /// Returns each file that the new commit changes, with the path at which that has it or has deleted it.
    fn files(&self, ledger: &Ledger) -> Result<BTreeMap<FileId, &RepoPath>> {
        ledger::follow_head(ledger)?;
        let mut files = BTreeMap::new();
        for (path, &is_there) in self.paths.iter().filter(|(path, _)| !ledger.sources.project.is_sparse(path)) {
            let locked = &mut ledger.lock_with([path.clone()].into(), || ledger.journal.read()?.strays_from(path))?;
            let from_head = ledger.journal.read()?.file_from_head(path)?;
            let id = match from_head.or(ledger::published_at(locked, path, Some(self.commit.oid()?))?) {
                Some(id) if locked.file(id)?.path() != path => {
                    let moved = locked.file(id)?.path().clone();
                    ledger::prepare(locked, &moved)?;
                    id
                }
                _ => ledger::prepare(locked, path)?,
            };
            // A file that upstream has moved too isn't deleted with its old path.
            let known = files.entry(id).or_insert(path);
            if is_there && !self.paths[*known] {
                *known = path;
            } else if is_there && *known != path {
                let moved = locked.file(id)?.path();
                let old = if from_head.is_some() { path } else { *known };
                return Err(Error::new(format!(
                    "{old} has moved to {moved} here, and upstream has a file at both paths"
                ))
                .hint("Nothing was changed. Move it back or to another name, then sync again."));
            }
        }
        Ok(files)
    }

    /// Removes the files that a person's git put back at paths which the new commit has emptied too.
    fn refills(&self, ledger: &Ledger) -> Result<Vec<Rewrite>> {
        let cleaned = ledger.journal.read()?.cleaned_files()?;
        let mut rewrites = Vec::new();
        for id in cleaned {
            let remove = |file: &mut File| {
                if self.paths.get(file.path()) != Some(&false) || !file.is_refill() {
                    return Ok(None);
                }
                let back = file.weave.take_back(Reach::All, |_, _| true);
                Ok(Rewrite::new(file, back.then.into(), vec![back.patch]))
            };
            rewrites.extend(ledger.with_file(id, remove)?.flatten());
        }
        Ok(rewrites)
    }

    /// Returns a file as the new commit has it, to go where the checkout has that file now.
    fn their_version(&self, locked: &mut Locked, id: FileId, path: &RepoPath) -> Result<Snapshot> {
        let ledger = locked.ledger;
        let mut theirs = Content::absent(path);
        if self.paths[path] {
            let staged = self.staged.join(path.as_bytes());
            (theirs, _) = ledger.sources.on_disk(&staged)?;
            if theirs.snapshot.mode.is_none() {
                let hint = "Nothing was changed. Run `ortak sync` again.";
                return Err(Error::new(format!("{staged} has gone")).hint(hint));
            }
        }
        if !locked.file(id)?.weave.equals_head()
            && let Some(entry) = ledger.sources.project.entry(Some(self.commit.oid()?), path)?
        {
            ledger.expect_blob(entry.oid, theirs.clone().at(path));
        }
        let blob = theirs.take_blob();
        if !self.dry_run {
            locked.keep_blob(blob)?;
        }
        Ok(theirs.at(locked.file(id)?.path()).snapshot)
    }

    fn plan_file(
        &self,
        plan: &mut Plan,
        locked: &mut Locked,
        asker: SessionId,
        id: FileId,
        path: &RepoPath,
    ) -> Result<()> {
        let ledger = locked.ledger;
        let theirs = self.their_version(locked, id, path)?;
        let file = locked.file(id)?;
        let here = file.path().clone();
        if theirs.mode.is_some()
            && let Some(other) = self.in_the_way(&ledger.sources.disk, &here)
        {
            plan.conflicts.push(Conflict::in_the_way(ledger, other, &here)?);
            return Ok(());
        }
        // Parked work and its leaving are one piece that changes nothing, so what upstream has of it comes in anew.
        let parked = file.parked();
        let record = |mark: &Mark| {
            if parked.iter().any(|cleaning| cleaning.covers(mark)) {
                return Some(Published { number: 0, is_merged: false });
            }
            file.publish_record(mark, &self.arrivals.publishes)
        };
        // A commit that names a session has some form of its published work.
        let may_be_upstream =
            |mark: &Mark| file.publish_of(mark).is_some_and(|it| self.arrivals.tasks.contains(&it.session.task()));
        let normalized = Normalized::new(&theirs);
        let merger = Merger::new(&file.weave, &normalized, &record, &may_be_upstream);
        let winner = self.winner([path, &here]);
        let clashes = merger.clashes();
        if !clashes.is_empty() {
            let conflict = Conflict::in_lines(ledger, &merger, &file.weave.current(), &theirs, clashes);
            let Some(winner) = winner else {
                plan.conflicts.push(conflict);
                return Ok(());
            };
            let mut losers = conflict.owners;
            losers.retain(|&id| winner == Side::Theirs && ledger.roster.lead(id) != ledger.roster.lead(asker));
            if asker.is_agent() && !losers.is_empty() && !ledger.sources.is_generated(&file.weave) {
                let cause = format!("--theirs would discard work of {} in {here}", conflicts::names(ledger, &losers));
                return Err(Error::new(cause)
                    .hint("Nothing was changed. Leave that to its owner or to a person, or keep it with --ours."));
            }
            plan.settled.push(Settled { path: here, rev: file.weave.rev(), losers });
        }
        let merged = merger.sync(winner.unwrap_or(Side::Theirs));
        let staged = if merged.content == theirs { Some(self.staged.join(path.as_bytes())) } else { None };
        let has_patches = !merged.patches.is_empty();
        let rewrite = Rewrite::new(file, merged.content.into(), merged.patches);
        if rewrite.is_some() == has_patches {
            plan.carried.insert(id, merged.carried);
        }
        plan.rewrites.extend(rewrite.map(|rewrite| rewrite.taken_from(staged)));
        Ok(())
    }

    /// Returns the side that is to win a file's conflicts. The file may be named by upstream's path or the checkout's.
    fn winner(&self, paths: [&RepoPath; 2]) -> Option<Side> {
        let chosen = self.winners.iter().filter(|(folder, _)| paths.iter().any(|path| path.below(folder).is_some()));
        chosen.max_by_key(|(folder, _)| folder.as_bytes().len()).map(|&(_, side)| side)
    }

    /// Returns a file that stays where upstream has a folder, or in a folder where upstream has a file.
    fn in_the_way(&self, disk: &Disk, path: &RepoPath) -> Option<RepoPath> {
        let mut above = path.parent();
        while !above.is_root() {
            if !self.paths.contains_key(&above) && disk.fingerprint(&above).is_ok_and(|found| found.is_file()) {
                return Some(above);
            }
            above = above.parent();
        }
        disk.walk(path, |_| true).into_iter().find(|file| !self.paths.contains_key(file))
    }
}
