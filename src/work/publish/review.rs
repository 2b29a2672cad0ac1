//! Finds what someone else has committed on a task's branch, here or on the remote, and makes it part of the task.

use git2::Oid;

use super::branches::{Branches, Foreign, Open};
use super::check::Hooks;
use super::draft::Draft;
use super::outcome::Review;
use super::plan::{Aim, Plan};
use super::record::Record;
use super::repo::Difference;
use super::take_review::{ReviewedFile, TakeReview};
use super::{extras, message};
use crate::rules::{Result, Time, WorkPath, text};
use crate::store::journal::{Publish, PublishDetails, PublishKind};
use crate::system::git;
use crate::work::apart::folder_of;

/// A review that is ready to go on record.
struct Found {
    row: Publish,
    changes: Vec<Difference>,
    review: Review,
}

impl Plan<'_> {
    /// The remote's commits are taken only by a command that pushes.
    pub fn take_reviews(&mut self, aim: &Aim) -> Result<()> {
        let mut heads = Vec::from_iter(self.repo.tip(&aim.branch));
        if self.options.push {
            heads.extend(self.repo.remote_tip(&aim.branch));
        }
        for head in heads {
            if let Some(found) = self.find_review(aim, head)? {
                self.take_review(found)?;
            }
        }
        Ok(())
    }

    fn find_review(&self, aim: &Aim, head: Oid) -> Result<Option<Found>> {
        let repo = self.repo;
        let branches = self.branches();
        let Some(open) = branches.open(&aim.branch)? else { return Ok(None) };
        let Some(foreign) = branches.foreign(&open.rows, head)? else { return Ok(None) };
        if self.survey.owner(open.last.task) != self.survey.owner(aim.task) {
            return Ok(None);
        }
        git::changed_paths(repo.checkout, Some(&foreign.since.to_string()), &head.to_string())?;
        repo.require_not_checked_out(&aim.branch)?;
        let base = branches.base(None, Some(&open))?.commit;
        let mut beneath = Vec::from_iter(base);
        for lower in &open.last.stacked_on {
            beneath.extend(repo.remote_tip(lower).or(repo.tip(lower)));
        }
        let changes = self.reviewers_changes(&branches, &aim.branch, &foreign, &beneath)?;
        let is_rewrite = !repo.contains(head, foreign.since);
        let commit = self.with_unpushed(aim, &open, &foreign, is_rewrite)?;
        let row = self.review_row(&branches, &open, commit, base)?;
        beneath.push(foreign.since);
        let mut commits = Vec::new();
        for id in repo.commits_between(&beneath, head)? {
            let commit = repo.objects.find_commit(id)?;
            let author = text::line(commit.author().name_bytes());
            commits.push(format!("{id:.7} {author}: {}", text::line(commit.summary_bytes().unwrap_or_default())));
        }
        let review = Review { branch: aim.branch.clone(), commits, files: Vec::new(), stayed: Vec::new(), is_rewrite };
        Ok(Some(Found { row, changes, review }))
    }

    /// Returns how the foreign commits differ from the state that they began with, leaving aside what a merge or a rebase
    /// has brought from the commits `beneath`. That is a sync's to bring. The work of a branch that was stacked on this
    /// one and has been merged into it is left aside too, since the checkout has that.
    fn reviewers_changes(
        &self,
        branches: &Branches,
        branch: &str,
        foreign: &Foreign,
        beneath: &[Oid],
    ) -> Result<Vec<Difference>> {
        let repo = self.repo;
        let mut expected = Draft::new(repo, Some(foreign.since));
        for &commit in beneath {
            for change in repo.differences(repo.fork(foreign.since, commit), repo.fork(foreign.head, commit))? {
                let own = expected.get(&change.path)?;
                expected.set(&change.path, repo.merge_for_theirs(change.old, change.new, own)?);
            }
        }
        for upper in branches.names() {
            let Some(open) = branches.open(upper)? else { continue };
            if !open.last.stacked_on.iter().any(|lower| lower == branch) {
                continue;
            }
            let Some(merged) = branches.last_merged(upper, foreign.head)? else { continue };
            let Some(tip) = repo.existing(&merged.commit) else { continue };
            for change in repo.differences(repo.fork(tip, foreign.since), Some(tip))? {
                let own = expected.get(&change.path)?;
                expected.set(&change.path, repo.merge_for_theirs(change.old, own, change.new)?);
            }
        }
        repo.differences(Some(expected.write()?), Some(foreign.head))
    }

    /// Returns a commit with the foreign ones and with what has been published since they began.
    fn with_unpushed(&self, aim: &Aim, open: &Open, foreign: &Foreign, is_rewrite: bool) -> Result<Oid> {
        let repo = self.repo;
        let Some(tip) = open.tip.filter(|&tip| tip != foreign.since) else { return Ok(foreign.head) };
        // The reviewer wins where the two clash, since the lines land only once the checkout agrees with them there.
        let mut draft = Draft::new(repo, Some(tip));
        for change in repo.differences(Some(foreign.since), Some(foreign.head))? {
            let own = draft.get(&change.path)?;
            draft.set(&change.path, repo.merge_for_theirs(change.old, own, change.new)?);
        }
        let mut subject = format!("Merge the review of {}", aim.branch);
        if self.runs_hooks() || is_rewrite {
            subject = format!("{}\n\n{subject}", self.branches().subject(open));
        }
        let parents = if is_rewrite { vec![foreign.head] } else { vec![tip, foreign.head] };
        let message = message::with_trailer(subject.trim_start(), self.survey.owner_name(aim.task));
        self.commit(aim, draft.write()?, &parents, &message, Hooks::Message)
    }

    fn review_row(&self, branches: &Branches, open: &Open, commit: Oid, base: Option<Oid>) -> Result<Publish> {
        let repo = self.repo;
        let earlier = open.last.details.as_ref();
        let base_commit = base.and_then(|base| repo.fork(commit, base));
        let mut floor = branches.floor_of(open);
        if open.last.stacked_on.is_empty()
            && base_commit.is_some_and(|new| floor.is_none_or(|old| repo.contains(new, old)))
        {
            floor = base_commit;
        }
        Ok(Publish {
            id: self.next_id(),
            time: Time::now(),
            commit: commit.to_string(),
            base_commit: base_commit.map(|it| it.to_string()),
            is_pushed: repo.remote_tip(&open.last.branch) == Some(commit),
            details: Some(PublishDetails {
                kind: PublishKind::Review,
                floor: floor.map(|it| it.to_string()),
                extras: branches.extras(open)?,
                lacks: earlier.map(|it| it.lacks.clone()).unwrap_or_default(),
                outdated: earlier.map(|it| it.outdated.clone()).unwrap_or_default(),
                intent: earlier.and_then(|it| it.intent.clone()),
            }),
            ..open.last.clone()
        })
    }

    fn take_review(&mut self, Found { mut row, changes, mut review }: Found) -> Result<()> {
        // The checkout lacks what is reviewed of work apart, so such a review stays on its branch.
        let is_apart = folder_of(self.repo.checkout, &self.survey, row.task)?.exists();
        let mut files = Vec::new();
        for change in changes {
            let is_submodule = [change.old, change.new].iter().flatten().any(|entry| !entry.is_file());
            let mut versions = None;
            if !is_submodule && !is_apart && self.request.is_some() {
                versions = Some([
                    self.repo.checked_out(change.old, &change.path)?,
                    self.repo.checked_out(change.new, &change.path)?,
                ]);
            }
            let path = WorkPath::try_from(change.path.clone())?;
            files.push(ReviewedFile { path, versions, extra: extras::extra(change, None) });
        }
        let dry_run = self.options.dry_run;
        let extras: Vec<_> = files.iter().map(|file| file.extra.clone()).collect();
        if self.request.is_some() {
            let taken = (self.connect)()?.ask_to_change(TakeReview { files, row: row.clone(), dry_run })?;
            review.files = taken.changed;
            review.stayed = taken.stayed;
        }
        self.outcome.reviews.push(review);
        if !dry_run {
            return self.look_again();
        }
        // Nothing has landed, so the plan goes on as if none of it could.
        if let Some(details) = &mut row.details {
            details.extras.extend(extras);
        }
        self.note(Record { publishes: vec![row], ..Record::default() });
        Ok(())
    }
}
