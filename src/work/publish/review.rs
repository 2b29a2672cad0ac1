//! Brings home the commits that someone else has pushed to a session's branch.
//!
//! Their lines land as that branch's published work, in one step with the record, and then the branch moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::branches::{Open, is_rewrite};
use super::draft::Draft;
use super::message;
use super::outcome::Review;
use super::plan::Plan;
use super::push::is_made_here;
use super::record::{Record, reread};
use super::repo::Move;
use super::requests::Shipped;
use crate::engine::ledger::{self, Ledger, Locked};
use crate::engine::live::{Live, Request};
use crate::engine::report;
use crate::engine::roster::Actor;
use crate::engine::write::{Changed, Landings, Rewrite, together};
use crate::rules::weave::{Author, Body, Mode, Side, Snapshot, merge, merge_for};
use crate::rules::{Error, RepoPath, Result, SessionId, Time, WorkPath, text};
use crate::store::journal::Publish;
use crate::system::AsOid;
use crate::system::caller::Caller;
use crate::system::content::Content;
use crate::system::git::{self, Entry};
use crate::work::view::Version;

/// A file before and after a run of commits.
type Edit = [Option<Version>; 2];

#[derive(Serialize, Deserialize)]
pub struct TakeReview {
    edits: BTreeMap<WorkPath, Vec<Edit>>,
    /// The commits, and last the one that the branch moves to.
    rows: Vec<Publish>,
    dry_run: bool,
}

impl Plan<'_> {
    /// `None` where the remote's branch has nothing that can come home.
    pub fn bring_home(&self, session: SessionId, open: &Open) -> Result<Option<Review>> {
        let (repo, branch) = (self.repo, &open.last.branch);
        let Some(theirs) = repo.remote_tip(branch) else { return Ok(None) };
        let own =
            self.survey.publishes.iter().filter(|row| row.branch == *branch).filter_map(|row| row.commit.oid().ok());
        let own: Vec<_> = own.filter(|&commit| repo.contains(open.tip, commit)).collect();
        if own.iter().any(|&commit| repo.contains(commit, theirs)) {
            return Ok(None);
        }
        let fork = repo.objects.merge_base(open.tip, theirs).ok();
        git::changed_paths(repo.checkout, fork.map(|fork| fork.to_string()).as_deref(), &theirs.to_string())?;
        // A branch that has none of its published commits has been rewritten, here or there.
        if own.is_empty() {
            return self.follow_rewrite(open, theirs);
        }
        let line = std::iter::successors(repo.objects.find_commit(theirs).ok(), |commit| commit.parent(0).ok());
        let mut commits: Vec<_> =
            line.take_while(|it| !own.iter().any(|&known| repo.contains(known, it.id()))).collect();
        commits.reverse();
        if !commits.first().and_then(|first| first.parent_ids().next()).is_some_and(|parent| own.contains(&parent)) {
            return self.follow_rewrite(open, theirs);
        }
        // The branch has been reset here, and what it dropped mustn't come back.
        if commits.iter().any(|commit| is_made_here(repo, &self.survey, commit.id())) {
            return Ok(None);
        }
        repo.require_not_checked_out(branch)?;
        let mut edits = BTreeMap::<_, Vec<_>>::new();
        // A merge brings the base's changes, which are a sync's to bring.
        for run in commits.split(|commit| commit.parent_count() > 1).filter(|run| !run.is_empty()) {
            let (old, new) = (run[0].parent_ids().next(), Some(run[run.len() - 1].id()));
            for path in repo.project.changed_paths(old, new)? {
                let edit = [self.checked_out(old, &path)?, self.checked_out(new, &path)?];
                edits.entry(WorkPath::try_from(path)?).or_default().push(edit);
            }
        }
        let tip = match fork {
            _ if fork == Some(theirs) => open.tip,
            _ if fork == Some(open.tip) => theirs,
            _ => self.merge_review(session, open, fork, theirs)?,
        };
        let plain =
            commits.iter().filter(|commit| commit.parent_count() == 1).map(git2::Commit::id).filter(|&id| id != tip);
        let holds: Vec<_> = open.holds.iter().cloned().collect();
        let row = |commit: Oid| Publish {
            time: Time::now(),
            session,
            commit: commit.to_string(),
            holds: holds.clone(),
            ..open.last.clone()
        };
        let (rows, dry_run) = (plain.chain([tip]).map(row).collect(), self.options.dry_run);
        let files = (self.builder.connect)()?.ask_to_change(TakeReview { edits, rows, dry_run })?;
        if !dry_run {
            repo.move_branches(&[Move { branch: branch.clone(), from: repo.tip(branch), to: tip }])?;
        }
        let describe = |it: &git2::Commit| {
            let (author, subject) =
                (text::line(it.author().name_bytes()), text::line(it.summary_bytes().unwrap_or_default()));
            format!("{:.7} {author}: {subject}", it.id())
        };
        Ok(Some(Review {
            branch: branch.clone(),
            commits: commits.iter().map(describe).collect(),
            files,
            is_rewrite: false,
        }))
    }

    /// Takes the remote's form of a branch, if all that is here had been pushed before it was rebased or amended there.
    fn follow_rewrite(&self, open: &Open, theirs: Oid) -> Result<Option<Review>> {
        let (repo, branch) = (self.repo, &open.last.branch);
        let log = repo.objects.reflog(&format!("refs/remotes/{}/{branch}", repo.remote()))?;
        if theirs == open.tip
            || !log.iter().any(|it| it.id_new() == open.tip)
            || !is_rewrite(repo, &self.survey, theirs, &open.last)?
        {
            return Ok(None);
        }
        repo.require_not_checked_out(branch)?;
        if !self.options.dry_run {
            repo.move_branches(&[Move { branch: branch.clone(), from: repo.tip(branch), to: theirs }])?;
        }
        Ok(Some(Review { branch: branch.clone(), commits: Vec::new(), files: Vec::new(), is_rewrite: true }))
    }

    fn checked_out(&self, commit: Option<Oid>, path: &RepoPath) -> Result<Option<Version>> {
        let Some(Entry { oid, mode }) = self.repo.entry(commit, path)? else { return Ok(None) };
        let (mode, mut git) = (Mode::from_bits(mode), self.repo.git());
        git.args(["cat-file", "--filters", "--path"]).arg(path.as_path()).arg(oid.to_string());
        let bytes = if mode == Mode::Symlink { self.repo.blob(oid) } else { git::run(&mut git) };
        Ok(Some(Version { mode, bytes: bytes?.into() }))
    }

    /// The reviewer wins where the two clash, since the lines land only once the checkout agrees with them there.
    fn merge_review(&self, session: SessionId, open: &Open, fork: Option<Oid>, theirs: Oid) -> Result<Oid> {
        let (repo, branch, mut draft) = (self.repo, &open.last.branch, Draft::new(self.repo, Some(open.tip)));
        for path in repo.project.changed_paths(fork, Some(theirs))? {
            let slots =
                [repo.entry(fork, &path)?, repo.entry(Some(open.tip), &path)?, repo.entry(Some(theirs), &path)?];
            let read = |slot| repo.snapshot(slot);
            let slot = match repo.merge_work(slots[0], slots[1], slots[2])? {
                Some(slot) => slot,
                None => match merge_for(Side::Theirs, &read(slots[0])?, &read(slots[1])?, &read(slots[2])?) {
                    Snapshot { mode: Some(mode), body: Body::Text(text), .. } => {
                        Some(Entry { oid: repo.objects.blob(&text)?, mode: mode.git_bits() })
                    }
                    _ => slots[2],
                },
            };
            draft.set(&path, slot);
        }
        let subject = format!("Merge {}/{branch} into {branch}", repo.remote());
        repo.commit(
            draft.write()?,
            &[open.tip, theirs],
            &message::with_trailers(&subject, &self.survey.names(&[session])),
        )
    }
}

impl Request for TakeReview {
    type Reply = Vec<Changed>;
    const NAME: &str = "take-review";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (actor, ledger) = (Actor { session: SessionId::UNKNOWN, ..live.command(caller)? }, &live.ledger);
        let Some(last) = self.rows.last() else { return Ok(Vec::new()) };
        let plan =
            || self.edits.iter().filter_map(|(path, edits)| rewrite(ledger, last, path, edits).transpose()).collect();
        let landed = parking_lot::Mutex::new(Vec::new());
        let record = |locked: &mut Locked, landings: Landings| {
            landed.lock().extend(landings.iter().map(|(id, _)| *id));
            let shipped = |rev| Shipped { session: last.session, first: rev, last: rev, commit: last.commit.clone() };
            let shipped = landings.iter().map(|&(id, rev)| (id, shipped(rev))).collect();
            let record = Record { publishes: self.rows.clone(), shipped, loans: Vec::new() };
            locked.write(move |journal| record.save(journal))
        };
        let changed = together(&live.writes, &actor, self.dry_run, plan, record)?;
        reread(ledger, landed.into_inner()).map(|()| changed)
    }
}

fn rewrite(
    ledger: &Ledger,
    Publish { session, branch, .. }: &Publish,
    path: &RepoPath,
    edits: &[Edit],
) -> Result<Option<Rewrite>> {
    let locked = &mut ledger.lock_path(path)?;
    let is_expected = edits.first().is_some_and(|[before, _]| before.is_some());
    let moved = ledger.journal.read()?.former_file(path)?.filter(|_| is_expected && ledger.file_at(path).is_none());
    let file = moved.map_or_else(|| ledger::prepare(locked, path), Ok).and_then(|id| locked.file(id))?;
    let (here, mut merged) = (file.path().clone(), Content::from(file.weave.current()));
    for edit in edits {
        let [before, after] = edit
            .clone()
            .map(|it| it.map_or_else(|| Content::absent(&here), |it| Content::new(&here, it.mode, it.bytes.into())));
        let both = merge(&before.snapshot, &merged.snapshot, &after.snapshot, true).map_err(|clashes| {
            let sides = report::merge::sides(&before.snapshot, [("Here", &merged.snapshot), ("Theirs", &after.snapshot)], &clashes);
            Error::new(format!("commits that were pushed to {branch} conflict with {here} as it is here:\n{}", sides.trim_end()))
                .hint("Nothing was changed. Make those lines as they have them, and publish again. After that, you can change them.")
        })?;
        merged = if both == after.snapshot { after } else { both.into() };
    }
    let mut patch = file.weave.plan(&merged.snapshot, &Author::plain(SessionId::UNKNOWN));
    patch.credits_mut().for_each(|credit| credit.ships_with = *session);
    Ok(Rewrite::new(file, merged, vec![patch]))
}
