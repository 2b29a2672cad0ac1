//! Works out what `sync` must write: incoming changes merged with everyone's uncommitted lines.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{RepoPath, Result};
use crate::caller::Caller;
use crate::journal::{FileId, PublishId};
use crate::weave::{self, Clash, Mark, Share, Snapshot};
use crate::workspace::{File, Grant, Live, Request, Rewrite, Workspace};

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
        let (mut arrival, mut grants) = (Arrival::default(), Vec::new());
        // One file for each hold of the lock, so that agents keep working.
        for path in &self.paths {
            live.with(|workspace| workspace.arrive(&self, path, &mut arrival).map(|grant| grants.extend(grant)))?;
        }
        live.command(caller, |workspace, actor| {
            workspace.allow(actor, grants);
            Ok(())
        })?;
        arrival.rewrites.sort_by_key(|rewrite| !matches!(rewrite, Rewrite::Delete(_)));
        Ok(arrival)
    }
}

impl Workspace {
    fn arrive(
        &mut self,
        incoming: &Incoming,
        path: &RepoPath,
        arrival: &mut Arrival,
    ) -> Result<Option<(FileId, Grant)>> {
        let is_incoming = |path: &RepoPath| incoming.paths.binary_search(path).is_ok();
        let staged = |path: &RepoPath| incoming.staged.join(path.as_bytes());
        if self.project.is_sparse(path) {
            return Ok(None);
        }
        let id = match self.journal.file_from_head(path)? {
            // It has moved here, and not to a path that upstream has too.
            Some(id) if self.file(id)?.path() != path => match self.file(id)?.path().clone() {
                moved if is_incoming(&moved) && self.disk.stat(&staged(path))?.is_none() => return Ok(None),
                moved => self.prepare(&moved).map(|_| id)?,
            },
            _ => self.prepare(path)?,
        };
        let theirs = self.on_disk(&staged(path))?.0;
        self.keep_blob(&theirs)?;
        self.file(id)?.seal();
        // A merged file can't show the daemon, which runs no filter, what the new blob looks like checked out.
        let is_merged = !self.loaded(id).weave.equals_head();
        if let Some(entry) = self.project.entry(Some(incoming.commit.parse()?), path)?.filter(|_| is_merged) {
            self.incoming.insert((path.clone(), entry.oid), theirs.clone().at(path));
        }
        let file = self.loaded(id);
        let (ours, theirs) = (file.weave.current(), Snapshot { path: file.path().clone(), ..theirs.snapshot });
        let in_the_way = theirs.mode.is_some().then(|| self.in_the_way(&ours.path, &is_incoming)).flatten();
        match merge(file, &ours, &theirs, &incoming.merged) {
            _ if in_the_way.is_some() => arrival.conflicts.extend(in_the_way.map(|path| self.conflict_at(path))),
            Ok(merged) if merged == ours => {}
            Ok(merged) if merged == theirs && merged.mode.is_some() => {
                arrival.rewrites.push(Rewrite::Move { from: staged(path), to: ours.path })
            }
            Ok(merged) => arrival.rewrites.extend(self.rewrites(&ours, merged)?),
            Err(clashes) => arrival.conflicts.extend(clashes.into_iter().map(|clash| self.conflict(file, clash))),
        }
        Ok(Some((id, Grant::Sync(file.weave.rev()))))
    }

    /// A file that stays where upstream has a folder, or in a folder where upstream has a file.
    fn in_the_way(&self, path: &RepoPath, is_incoming: &impl Fn(&RepoPath) -> bool) -> Option<RepoPath> {
        let above = std::iter::successors(Some(path.parent()), |folder| Some(folder.parent()))
            .take_while(|folder| !folder.is_root());
        let above = above.filter(|folder| self.disk.fingerprint(folder).is_ok_and(|found| found.is_file()));
        above.chain(self.disk.walk(path, |_| true)).find(|file| !is_incoming(file))
    }

    fn conflict_at(&self, path: RepoPath) -> Conflict {
        match self.file_at(&path).and_then(|id| self.files.get(&id)) {
            Some(file) => self.conflict(file, Clash(None)),
            None => Conflict { path, lines: None, owners: Vec::new() },
        }
    }

    fn conflict(&self, file: &File, Clash(lines): Clash) -> Conflict {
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
        let mut owners: Vec<_> = marks.into_iter().map(|mark| self.name(mark.credit.author).to_owned()).collect();
        owners.sort_unstable();
        owners.dedup();
        Conflict {
            path: file.path().clone(),
            lines: lines.map(|lines| (lines.start + 1, lines.end.max(lines.start + 1))),
            owners,
        }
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
        live.with(|workspace| workspace.journal.publishes())
    }
}

/// Has the workspace take in a move of `HEAD` now.
#[derive(Serialize, Deserialize)]
pub struct FollowHead;

impl Request for FollowHead {
    type Reply = ();
    const NAME: &str = "follow-head";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<()> {
        live.with(Workspace::follow_head)
    }
}
