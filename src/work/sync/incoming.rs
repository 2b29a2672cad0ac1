//! The daemon's part of a sync: it merges each incoming file, and lands them all or none.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, ExpectedHead, File, Ledger, Locked};
use crate::engine::live::{Live, Request};
use crate::engine::report;
use crate::engine::roster::Actor;
use crate::engine::write::{self, Rewrite, Unfinished, together};
use crate::rules::weave::{Carried, Clash, Mark, Merger, Normalized, Published, Reach, Side, Snapshot};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId};
use crate::store::journal::FileId;
use crate::system::caller::Caller;
use crate::system::content::Content;
use crate::system::{AsOid, Disk};
use crate::work::publish::Arrivals;

const MAX_CONFLICTS: usize = 20;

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

/// What planning a sync finds out, beside the files' new contents.
#[derive(Default)]
struct Notes {
    settled: Vec<Settled>,
    carried: BTreeMap<FileId, Carried>,
}

/// One file's conflicts, in words.
struct Conflict {
    path: RepoPath,
    owners: BTreeSet<SessionId>,
    text: String,
    /// If not, a file is in the way, and no side can win.
    is_in_lines: bool,
}

/// A file in which a side has won.
struct Settled {
    path: RepoPath,
    /// From before that.
    rev: Revision,
    /// The others whose lines have gone.
    losers: BTreeSet<SessionId>,
}

impl Settled {
    fn tell(&self, ledger: &Ledger, asker: SessionId) {
        let (Self { path, rev, .. }, name) = (self, ledger.roster.name(asker));
        let news = format!(
            "{name} ran `ortak sync --theirs`, so upstream's lines replaced yours in {path}. Yours are in: ortak show {}@{rev}",
            path.quoted()
        );
        let told = self.losers.iter().try_for_each(|&loser| ledger.roster.send(loser, None, &news));
        told.unwrap_or_else(|error| tracing::warn!("can't tell of a settled conflict: {error}"));
    }
}

impl Request for Incoming {
    /// The files in which it settled conflicts.
    type Reply = Vec<RepoPath>;
    const NAME: &str = "incoming";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let ledger = &live.ledger;
        let asker = live.command(caller)?;
        let mut notes = Notes::default();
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
        let plan = || {
            let (mut rewrites, mut conflicts) = (Vec::new(), Vec::new());
            notes = Notes::default();
            for (id, path) in self.files(ledger)? {
                let locked = &mut ledger.lock_files(&[id])?;
                match self.arrive(locked, asker.session, (id, path), &mut notes)? {
                    Ok(rewrite) => rewrites.extend(rewrite),
                    Err(conflict) => conflicts.push(conflict),
                }
            }
            rewrites.extend(self.refills(ledger)?);
            if conflicts.is_empty() { Ok(rewrites) } else { Err(self.report(ledger, asker.session, &conflicts)) }
        };
        // Incoming changes are no session's work, and even the one that asked for them hasn't seen them.
        let actor = Actor { session: SessionId::UNKNOWN, ..asker.clone() };
        together(&live.writes, &actor, self.dry_run, plan, |_, _| Ok(()))?;
        if !self.dry_run {
            let merged = self.arrivals.publishes;
            ledger.expect_head(ExpectedHead { commit: self.commit.oid()?, merged, carried: notes.carried });
            for settled in &notes.settled {
                settled.tell(ledger, asker.session);
            }
        }
        Ok(notes.settled.into_iter().map(|settled| settled.path).collect())
    }
}

impl Incoming {
    /// Each file that the new commit changes, with the path at which that has it or has deleted it.
    fn files(&self, ledger: &Ledger) -> Result<BTreeMap<FileId, &RepoPath>> {
        ledger::follow_head(ledger)?;
        let mut files = BTreeMap::new();
        for (path, &is_there) in self.paths.iter().filter(|(path, _)| !ledger.sources.project.is_sparse(path)) {
            let locked = &mut ledger.lock_with([path.clone()].into(), || ledger.journal.read()?.strays_from(path))?;
            let from_head = ledger.journal.read()?.file_from_head(path)?;
            let id = match from_head.or(ledger::published_at(locked, path, Some(self.commit.oid()?))?) {
                Some(id) if locked.file(id)?.path() != path => {
                    let moved = locked.file(id)?.path().clone();
                    ledger::prepare(locked, &moved).map(|_| id)?
                }
                _ => ledger::prepare(locked, path)?,
            };
            // A file that upstream has moved too isn't deleted with its old path.
            let known = files.entry(id).or_insert(path);
            if is_there && !self.paths[*known] {
                *known = path;
            } else if is_there && *known != path {
                let (moved, old) = (locked.file(id)?.path(), if from_head.is_some() { path } else { *known });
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

    fn arrive(
        &self,
        locked: &mut Locked,
        asker: SessionId,
        (id, path): (FileId, &RepoPath),
        notes: &mut Notes,
    ) -> Result<Result<Option<Rewrite>, Conflict>> {
        let (ledger, sources, staged) = (locked.ledger, &locked.ledger.sources, self.staged.join(path.as_bytes()));
        let mut theirs = if self.paths[path] { sources.on_disk(&staged)?.0 } else { Content::absent(path) };
        if self.paths[path] && theirs.snapshot.mode.is_none() {
            return Err(Error::new(format!("{staged} has gone")).hint("Nothing was changed. Run `ortak sync` again."));
        }
        let is_merged = !locked.file(id)?.weave.equals_head();
        if let Some(entry) = sources.project.entry(Some(self.commit.oid()?), path)?.filter(|_| is_merged) {
            ledger.expect_blob(entry.oid, theirs.clone().at(path));
        }
        locked.keep_blob(theirs.take_blob().filter(|_| !self.dry_run))?;
        let file = locked.file(id)?;
        let (here, theirs) = (file.path().clone(), theirs.at(file.path()).snapshot);
        if let Some(other) = theirs.mode.and_then(|_| self.in_the_way(&sources.disk, &here)) {
            let last = |id| ledger.journal.read().ok()?.last_lander(id).ok()?;
            let owners = BTreeSet::from_iter(ledger.file_at(&other).and_then(last));
            let text = format!("{other} ({})\n  It is in the way of {here}.\n", names(ledger, &owners));
            return Ok(Err(Conflict { path: other, owners, text, is_in_lines: false }));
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
        let is_about = |(folder, _): &&(RepoPath, Side)| [path, &here].iter().any(|it| it.below(folder).is_some());
        let winner = self.winners.iter().filter(is_about).max_by_key(|it| it.0.as_bytes().len()).map(|it| it.1);
        let clashes = merger.clashes();
        if !clashes.is_empty() {
            let conflict = conflict(ledger, &merger, [&file.weave.current(), &theirs], clashes);
            let Some(winner) = winner else { return Ok(Err(conflict)) };
            let mut losers = conflict.owners;
            losers.retain(|&id| winner == Side::Theirs && ledger.roster.lead(id) != ledger.roster.lead(asker));
            if asker.is_agent() && !losers.is_empty() && !sources.is_generated(&file.weave) {
                let cause = format!("--theirs would discard work of {} in {here}", names(ledger, &losers));
                return Err(Error::new(cause)
                    .hint("Nothing was changed. Leave that to its owner or to a person, or keep it with --ours."));
            }
            notes.settled.push(Settled { path: here, rev: file.weave.rev(), losers });
        }
        let plan = merger.sync(winner.unwrap_or(Side::Theirs));
        let staged = (plan.content == theirs).then_some(staged);
        let is_planned = !plan.patches.is_empty();
        let rewrite = Rewrite::new(file, plan.content.into(), plan.patches);
        if rewrite.is_some() == is_planned {
            notes.carried.insert(id, plan.carried);
        }
        Ok(Ok(rewrite.map(|rewrite| rewrite.taken_from(staged))))
    }

    /// A file that stays where upstream has a folder, or in a folder where upstream has a file.
    fn in_the_way(&self, disk: &Disk, path: &RepoPath) -> Option<RepoPath> {
        let above = std::iter::successors(Some(path.parent()), |folder| Some(folder.parent()))
            .take_while(|folder| !folder.is_root());
        let above = above.filter(|folder| disk.fingerprint(folder).is_ok_and(|found| found.is_file()));
        above.chain(disk.walk(path, |_| true)).find(|file| !self.paths.contains_key(file))
    }

    /// Tells the owners too.
    fn report(&self, ledger: &Ledger, asker: SessionId, conflicts: &[Conflict]) -> Error {
        let mut cause = "the incoming changes conflict with uncommitted work:\n".to_owned();
        conflicts.iter().take(MAX_CONFLICTS).for_each(|conflict| cause += &conflict.text);
        if conflicts.len() > MAX_CONFLICTS {
            let _ = writeln!(cause, "and {} more files", conflicts.len() - MAX_CONFLICTS);
        }
        for Conflict { path, owners, text, .. } in conflicts.iter().filter(|_| !self.dry_run) {
            let news = format!(
                "{} couldn't sync, because upstream conflicts with your work:\n{text}",
                ledger.roster.name(asker)
            );
            for owner in
                owners.iter().map(|&id| ledger.roster.heir(id)).filter(|&id| id != asker && id != SessionId::UNKNOWN)
            {
                let topic = format!("sync {path}");
                let told = ledger.journal.write(|it| it.add_message(owner, None, news.trim_end(), Some(&topic), None));
                told.unwrap_or_else(|error| tracing::warn!("can't tell of a conflict: {error}"));
            }
        }
        let hint = match conflicts.iter().all(|conflict| conflict.is_in_lines) {
            true => {
                "Keep the lines that are here with `ortak sync --ours`, or take upstream's with `ortak sync --theirs`. Paths may follow either."
            }
            false => "Move away what is in the way, then sync again.",
        };
        Error::new(cause.trim_end()).hint(format!("Nothing was changed. {hint}"))
    }
}

fn names(ledger: &Ledger, owners: &BTreeSet<SessionId>) -> String {
    let names: Vec<_> = owners.iter().map(|&id| ledger.roster.name(id)).collect();
    if names.is_empty() { "not tracked".to_owned() } else { names.join(", ") }
}

fn conflict(ledger: &Ledger, merger: &Merger, [ours, theirs]: [&Snapshot; 2], clashes: Vec<[Clash; 2]>) -> Conflict {
    let (clashes, their_clashes): (Vec<_>, Vec<_>) = clashes.into_iter().map(|[ours, theirs]| (ours, theirs)).unzip();
    let path = ours.path.clone();
    let mut owners = BTreeSet::new();
    let mut text = String::new();
    for (number, clash) in clashes.iter().enumerate() {
        let authors = merger.marks_at(clash).into_iter().map(|mark| mark.credit.author).collect();
        let lines = clash.0.as_ref().map_or(String::new(), |lines| match lines.len() {
            0 | 1 => format!(":{}", lines.start + 1),
            _ => format!(":{}-{}", lines.start + 1, lines.end),
        });
        if number < MAX_CONFLICTS {
            let _ = writeln!(text, "{path}{lines} ({})", names(ledger, &authors));
        }
        owners.extend(authors);
    }
    let sides = if ours.mode.is_some() == theirs.mode.is_some() {
        report::merge::side("Here", ours, &clashes) + &report::merge::side("Upstream", theirs, &their_clashes)
    } else {
        report::merge::sides(&merger.base(), [("Here", ours), ("Upstream", theirs)], &clashes)
    };
    sides.lines().for_each(|line| _ = writeln!(text, "  {line}"));
    Conflict { path, owners, text, is_in_lines: true }
}
