//! Works out what `sync` must write: incoming changes merged with everyone's uncommitted lines.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::rewrites::rewrites;
use crate::base::{Disk, Error, RepoPath, Result, Revision};
use crate::caller::Caller;
use crate::gate::Grant;
use crate::journal::{FileId, PublishId};
use crate::ledger::{self, File, Ledger, Locked};
use crate::live::{Live, Request, Rewrite};
use crate::weave::{self, Clash, Mark, Share, Snapshot};
use crate::write::{self, Unfinished};

#[derive(Serialize, Deserialize)]
pub struct Incoming {
    pub commit: String,
    /// The files that differ between `HEAD` and the new commit, in order.
    pub paths: Vec<RepoPath>,
    /// Where those that the new commit has are checked out.
    pub staged: RepoPath,
    /// The publishes whose commits it descends from.
    pub merged: Vec<PublishId>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Arrival {
    /// Not to be made if there is any conflict.
    pub rewrites: Vec<Rewrite>,
    pub conflicts: Vec<Conflict>,
}

#[derive(Serialize, Deserialize)]
pub struct Conflict {
    pub path: RepoPath,
    /// The first and the last, counted from 1; `None` for the whole file.
    pub lines: Option<(usize, usize)>,
    pub owners: Vec<String>,
}

impl Request for Incoming {
    type Reply = Arrival;
    const NAME: &str = "incoming";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Arrival> {
        let (ledger, mut arrival, mut grants) = (&live.ledger, Arrival::default(), Vec::new());
        // A save that is still under way would be merged half done, and then refused.
        for Unfinished { path, session } in write::await_saves(&live.writes) {
            if self.has(&path) {
                let cause = format!("{} is half way through saving {path}", live.roster.name(session));
                return Err(
                    Error::new(cause).hint("HEAD hasn't moved. Run `ortak sync` again once that save has ended.")
                );
            }
        }
        ledger::follow_head(ledger)?;
        for path in self.paths.iter().filter(|path| !ledger.sources.project.is_sparse(path)) {
            let locked = ledger.lock_with([path.clone()].into(), || ledger.journal.read()?.strays_from(path));
            let Some((id, rev, in_the_way)) = self.arrive(&mut locked?, path, &mut arrival)? else { continue };
            arrival.conflicts.extend(in_the_way.map(|path| conflict_at(ledger, path)).transpose()?);
            grants.push((id, Grant::Sync(rev)));
        }
        ledger.grants.allow(&live.command(caller)?, grants);
        arrival.rewrites.sort_by_key(|rewrite| !matches!(rewrite, Rewrite::Delete(_)));
        Ok(arrival)
    }
}

impl Incoming {
    fn has(&self, path: &RepoPath) -> bool {
        self.paths.binary_search(path).is_ok()
    }

    /// Returns the file, the revision that was merged, and any other file that is in its way.
    fn arrive(
        &self,
        locked: &mut Locked,
        path: &RepoPath,
        arrival: &mut Arrival,
    ) -> Result<Option<(FileId, Revision, Option<RepoPath>)>> {
        let (ledger, sources, staged) = (locked.ledger, &locked.ledger.sources, self.staged.join(path.as_bytes()));
        let from_head = ledger.journal.read()?.file_from_head(path)?;
        let id = match from_head {
            // It has moved here, and not to a path that upstream has too.
            Some(id) if locked.file(id)?.path() != path => match locked.file(id)?.path().clone() {
                moved if self.has(&moved) && sources.disk.stat(&staged)?.is_none() => return Ok(None),
                moved => ledger::prepare(locked, &moved).map(|_| id)?,
            },
            _ => ledger::prepare(locked, path)?,
        };
        let mut theirs = sources.on_disk(&staged)?.0;
        let is_merged = !locked.file(id)?.weave.equals_head();
        if let Some(entry) = sources.project.entry(Some(self.commit.parse()?), path)?.filter(|_| is_merged) {
            ledger.expect_blob(entry.oid, theirs.clone().at(path));
        }
        locked.keep_blob(theirs.take_blob())?;
        let file = locked.file(id)?;
        file.seal();
        let (ours, theirs) = (file.weave.current(), Snapshot { path: file.path().clone(), ..theirs.snapshot });
        let in_the_way = theirs.mode.and_then(|_| self.in_the_way(&sources.disk, &ours.path));
        match merge(file, &ours, &theirs, &self.merged) {
            _ if in_the_way.is_some() => {}
            Ok(merged) if merged == ours => {}
            Ok(merged) if merged == theirs && merged.mode.is_some() => {
                arrival.rewrites.push(Rewrite::Move { from: staged, to: ours.path })
            }
            Ok(merged) => arrival.rewrites.extend(rewrites(ledger, &ours, merged)?),
            Err(clashes) => arrival.conflicts.extend(clashes.into_iter().map(|clash| conflict(ledger, file, clash))),
        }
        Ok(Some((id, file.weave.rev(), in_the_way)))
    }

    /// A file that stays where upstream has a folder, or in a folder where upstream has a file.
    fn in_the_way(&self, disk: &Disk, path: &RepoPath) -> Option<RepoPath> {
        let above = std::iter::successors(Some(path.parent()), |folder| Some(folder.parent()))
            .take_while(|folder| !folder.is_root());
        let above = above.filter(|folder| disk.fingerprint(folder).is_ok_and(|found| found.is_file()));
        above.chain(disk.walk(path, |_| true)).find(|file| !self.has(file))
    }
}

fn conflict_at(ledger: &Ledger, path: RepoPath) -> Result<Conflict> {
    let known = ledger.file_at(&path).map(|id| ledger.with_file(id, |file| Ok(conflict(ledger, file, Clash(None)))));
    Ok(known.transpose()?.flatten().unwrap_or(Conflict { path, lines: None, owners: Vec::new() }))
}

fn conflict(ledger: &Ledger, file: &File, Clash(lines): Clash) -> Conflict {
    let weave = &file.weave;
    let around = |lines: &std::ops::Range<usize>| {
        let ids = (lines.start..=lines.end)
            .flat_map(|index| weave.gap(index))
            .chain(weave.live()[lines.clone()].iter().copied());
        ids.filter_map(|id| weave.line(id).uncommitted()).collect::<Vec<_>>()
    };
    let marks = lines
        .as_ref()
        .map(around)
        .filter(|marks| !marks.is_empty())
        .unwrap_or_else(|| weave.uncommitted().flatten().collect());
    let mut owners: Vec<_> = marks.into_iter().map(|mark| ledger.roster.name(mark.credit.author)).collect();
    owners.sort_unstable();
    owners.dedup();
    Conflict {
        path: file.path().clone(),
        lines: lines.map(|lines| (lines.start + 1, lines.end.max(lines.start + 1))),
        owners,
    }
}

/// Merges from `HEAD` plus the uncommitted work that upstream has already, so that a reviewer's change to it
/// and others' lines beside it are no conflict.
fn merge(file: &File, ours: &Snapshot, theirs: &Snapshot, merged: &[PublishId]) -> Result<Snapshot, Vec<Clash>> {
    // A piece of work is one publish, or what one session hasn't published.
    let piece = |mark: &Mark| (file.publish_of(mark).map(|published| published.publish), mark.credit.ships_with);
    let view = |pieces: &[_]| {
        file.weave.split(|mark| if pieces.contains(&piece(mark)) { Share::Shipping } else { Share::LeftOut })
    };
    let mut pieces: Vec<_> = file.weave.pending_marks().map(piece).collect();
    pieces.sort_unstable_by_key(|&(publish, session)| (publish.is_none(), publish, session));
    pieces.dedup();
    let (mut arrived, others): (Vec<_>, Vec<_>) =
        pieces.iter().partition(|(publish, _)| publish.is_some_and(|publish| merged.contains(&publish)));
    // A squash merge leaves no ancestry, and may hold several of a session's publishes.
    for (index, (_, session)) in others.iter().enumerate() {
        let more: Vec<_> =
            arrived.iter().chain(others[..=index].iter().filter(|other| other.1 == *session)).copied().collect();
        let (base, with) = (view(&arrived).after, view(&more));
        if with.needs.is_empty()
            && weave::merge(&base, &with.after, theirs, false)
                .is_ok_and(|both| (both.mode, &both.body) == (theirs.mode, &theirs.body))
        {
            arrived = more;
        }
    }
    // An insertion that was published may be upstream in another form.
    let keep_both = pieces.iter().all(|piece| piece.0.is_none() || arrived.contains(piece));
    weave::merge(&view(&arrived).after, ours, theirs, keep_both)
}

/// Every publish so far, oldest first.
#[derive(Serialize, Deserialize)]
pub struct Publishes;

impl Request for Publishes {
    type Reply = Vec<crate::journal::Publish>;
    const NAME: &str = "publishes";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Self::Reply> {
        live.journal.read()?.publishes()
    }
}

/// Has the ledger take in a move of `HEAD` now.
#[derive(Serialize, Deserialize)]
pub struct FollowHead;

impl Request for FollowHead {
    type Reply = ();
    const NAME: &str = "follow-head";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<()> {
        ledger::follow_head(&live.ledger)
    }
}
