//! Where published work is now. People merge, rebase, reset and delete branches, so the journal's
//! record is held against the repository each time.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use git2::Oid;

use super::base::{self, Trunk};
use super::message;
use super::repo::Repo;
use super::select::Publishes;
use super::survey::Survey;
use crate::rules::{Error, Result, SessionId, text};
use crate::store::journal::{Publish, PublishId, PublishKind};
use crate::system::AsOid;

/// How far down a rewritten branch to look for a commit that names its session.
const TRAILER_DEPTH: usize = 200;

/// The published branches, as they stand towards their bases.
pub struct Branches<'a> {
    pub repo: &'a Repo<'a>,
    pub survey: &'a Survey,
    pub trunk: &'a Trunk,
    /// Each branch's publishes, oldest first.
    rows: BTreeMap<&'a str, Vec<&'a Publish>>,
    merged: RefCell<BTreeMap<Oid, Rc<Publishes>>>,
}

/// A branch with published work that hasn't reached its base.
pub struct Open<'a> {
    /// Its publishes since it was last merged, oldest first.
    pub rows: Vec<&'a Publish>,
    pub last: &'a Publish,
    /// The commit of the last one, unless git has pruned it.
    pub tip: Option<Oid>,
}

/// What a branch starts from.
#[derive(Clone, Default)]
pub struct Base {
    /// The name to put on record. `None` is the shared branch.
    pub name: Option<String>,
    /// The task's branch that this name stands for, while that is open.
    pub lower: Option<String>,
    /// The ref beneath all tasks' branches, and its commit.
    pub root: Option<String>,
    pub commit: Option<Oid>,
}

/// Commits on a branch that ortak didn't make.
pub struct Foreign {
    pub head: Oid,
    /// The last state of the branch that whoever made them had.
    pub since: Oid,
}

impl Open<'_> {
    pub fn publishes(&self) -> Publishes {
        self.rows.iter().map(|row| row.id).collect()
    }
}

impl<'a> Branches<'a> {
    pub fn new(repo: &'a Repo<'a>, survey: &'a Survey, trunk: &'a Trunk) -> Self {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for row in &survey.publishes {
            rows.entry(row.branch.as_str()).or_default().push(row);
        }
        Self { repo, survey, trunk, rows, merged: RefCell::default() }
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.rows.keys().copied()
    }

    fn rows(&self, branch: &str) -> &[&'a Publish] {
        self.rows.get(branch).map_or(&[], Vec::as_slice)
    }

    /// Returns the publishes whose work this commit has, as far as a weave still has lines of them.
    pub fn merged_in(&self, base: Option<Oid>) -> Result<Rc<Publishes>> {
        let Some(base) = base else { return Ok(Rc::default()) };
        if let Some(known) = self.merged.borrow().get(&base) {
            return Ok(Rc::clone(known));
        }
        let mut merged = Publishes::new();
        for branch in self.with_uncommitted_work() {
            let Some(last) = self.last_merged(branch, base)? else { continue };
            merged.extend(self.up_to(last));
            // The branches beneath it have come along, whatever it has changed of theirs.
            for lower in last.holds.iter().filter_map(|commit| self.survey.publish_of_commit(commit)) {
                merged.extend(self.up_to(lower));
            }
        }
        let merged = Rc::new(merged);
        self.merged.borrow_mut().insert(base, Rc::clone(&merged));
        Ok(merged)
    }

    /// Returns the branches that a weave still has lines of. A survey with no files can't tell, so then all count.
    fn with_uncommitted_work(&self) -> BTreeSet<&'a str> {
        let survey = self.survey;
        if survey.files.is_empty() {
            return self.names().collect();
        }
        let mut rows = BTreeSet::new();
        for file in &survey.files {
            rows.extend(file.shipped.iter().map(|run| run.publish));
            rows.extend(file.loans.iter().filter_map(|loan| Some(survey.publish_of_commit(loan.commit.as_ref()?)?.id)));
        }
        rows.into_iter().filter_map(|id| survey.publish(id)).map(|row| row.branch.as_str()).collect()
    }

    /// Returns this publish and the earlier ones of its branch.
    fn up_to(&self, last: &Publish) -> impl Iterator<Item = PublishId> {
        let earlier = self.rows(&last.branch).iter().filter(|row| row.id <= last.id || row.commit == last.commit);
        earlier.map(|row| row.id).collect::<Vec<_>>().into_iter()
    }

    /// Returns the branch's last publish whose work `base` has.
    pub fn last_merged(&self, branch: &str, base: Oid) -> Result<Option<&'a Publish>> {
        let rows = self.rows(branch);
        // A squash may have taken the branch together with a reviewer's changes to its lines.
        let mut reviewed = Vec::new();
        for head in [self.repo.tip(branch), self.repo.remote_tip(branch)].into_iter().flatten() {
            if let Some(foreign) = self.foreign(rows, head)?
                && self.repo.has_reached(head, base)?
            {
                reviewed.push(foreign.since);
            }
        }
        for &row in rows.iter().rev() {
            let commit = row.commit.oid()?;
            let recorded = self.survey.merged_as.get(&row.id).and_then(|name| self.repo.existing(name));
            let is_on_record = recorded.is_some_and(|merge| self.repo.contains(base, merge));
            if is_on_record || reviewed.contains(&commit) || self.repo.has_reached(commit, base)? {
                return Ok(Some(row));
            }
        }
        Ok(None)
    }

    /// Returns `None` for a branch that has never been published, or has been merged or dropped since.
    pub fn open(&self, branch: &str) -> Result<Option<Open<'a>>> {
        let mut rows = self.rows(branch).to_vec();
        let Some(&last) = rows.last() else { return Ok(None) };
        for base in self.destinations(last) {
            if let Some(merged) = self.last_merged(branch, base)? {
                rows.retain(|row| row.id > merged.id && row.commit != merged.commit);
            }
            let merged = self.merged_in(Some(base))?;
            rows.retain(|row| !merged.contains(&row.id));
        }
        // A stacked branch's pull request may have been merged into the branch beneath.
        let lowers: BTreeSet<_> = rows.iter().flat_map(|row| &row.stacked_on).collect();
        for lower in lowers {
            let taken = self.merged_into(branch, lower)?;
            rows.retain(|row| !taken.contains(&row.id));
        }
        if rows.is_empty() {
            return Ok(None);
        }
        Ok(Some(Open { rows, last, tip: self.repo.existing(&last.commit) }))
    }

    /// Returns the commits at which a publish counts as merged. A fix for a release branch is still due there when the
    /// shared branch has it.
    fn destinations(&self, row: &Publish) -> BTreeSet<Oid> {
        let base = self.root_base(row);
        let mut commits = BTreeSet::from_iter(base.commit);
        let shared = self.survey.head_branch.as_ref().map(|branch| format!("{}/{branch}", self.repo.remote()));
        if base.root.is_none() || base.root == shared {
            commits.extend(self.trunk.commit);
        }
        commits
    }

    /// Returns the publishes of `upper` that have been merged into `lower`.
    fn merged_into(&self, upper: &str, lower: &str) -> Result<Publishes> {
        let Some(tip) = self.rows(lower).last().and_then(|row| self.repo.existing(&row.commit)) else {
            return Ok(Publishes::new());
        };
        // Only someone else merges into a task's branch.
        if self.rows(lower).iter().all(|row| row.details.is_some() && row.kind() != PublishKind::Review) {
            return Ok(Publishes::new());
        }
        Ok(self.last_merged(upper, tip)?.into_iter().flat_map(|last| self.up_to(last)).collect())
    }

    /// Returns the publishes whose work belongs on this branch: its own, and those that were merged into it.
    pub fn held_by(&self, open: &Open) -> Result<Publishes> {
        let mut held = open.publishes();
        for upper in self.names() {
            if self.rows(upper).iter().any(|row| row.stacked_on.contains(&open.last.branch)) {
                held.extend(self.merged_into(upper, &open.last.branch)?);
            }
        }
        Ok(held)
    }

    /// Returns the open branch that has a publish's work.
    pub fn home(&self, publish: PublishId) -> Result<Option<&'a str>> {
        let Some(row) = self.survey.publish(publish) else { return Ok(None) };
        for branch in [&row.branch].into_iter().chain(&row.stacked_on) {
            if let Some(open) = self.open(branch)?
                && self.held_by(&open)?.contains(&publish)
            {
                return Ok(Some(branch));
            }
        }
        Ok(None)
    }

    /// Whether neither this repository nor the remote has the branch.
    pub fn is_deleted(&self, branch: &str) -> bool {
        self.repo.tip(branch).is_none() && self.repo.remote_tip(branch).is_none()
    }

    /// Returns `lower` if `row` was stacked on publishes of it that are still open. It may have started afresh since.
    fn still_beneath(&self, row: &Publish, lower: &str) -> Result<Option<Open<'a>>> {
        Ok(self.open(lower)?.filter(|open| open.rows.iter().any(|own| row.holds.contains(&own.commit))))
    }

    /// Returns the open branches that a publish was stacked on.
    pub fn lowers_of(&self, row: &Publish) -> Result<Vec<String>> {
        let mut lowers = Vec::new();
        for lower in &row.stacked_on {
            if self.still_beneath(row, lower)?.is_some() {
                lowers.push(lower.clone());
            }
        }
        Ok(lowers)
    }

    /// Returns these branches and all that they are stacked on, each after those beneath it.
    pub fn stack_of(&self, tops: &[String]) -> Result<Vec<Open<'a>>> {
        let mut stack = Vec::new();
        let mut seen = BTreeSet::new();
        for top in tops {
            self.add_to_stack(top, &mut stack, &mut seen)?;
        }
        Ok(stack)
    }

    fn add_to_stack(&self, branch: &str, stack: &mut Vec<Open<'a>>, seen: &mut BTreeSet<String>) -> Result<()> {
        if !seen.insert(branch.to_owned()) {
            return Ok(());
        }
        if let Some(open) = self.open(branch)? {
            for lower in self.lowers_of(open.last)? {
                self.add_to_stack(&lower, stack, seen)?;
            }
            stack.push(open);
        }
        Ok(())
    }

    /// Returns the task's branch that a base's name stands for, here or on the remote.
    fn task_branch<'n>(&self, name: &'n str) -> Option<&'n str> {
        let on_remote = name.strip_prefix(&format!("{}/", self.repo.remote()));
        let mut spellings = [Some(name), name.strip_prefix("refs/heads/"), on_remote].into_iter().flatten();
        spellings.find(|branch| self.survey.all_rows(branch).next().is_some())
    }

    /// Returns the base beneath a publish and all the tasks' branches that it names. Its `lower` isn't filled in.
    fn root_base(&self, row: &Publish) -> Base {
        let mut row = row;
        let mut seen = BTreeSet::new();
        while let Some(branch) = row.base.as_deref().and_then(|name| self.task_branch(name)) {
            let held = self.survey.all_rows(branch).filter(|lower| row.holds.contains(&lower.commit));
            let lower = held.max_by_key(|it| it.id).or(self.survey.all_rows(branch).max_by_key(|it| it.id));
            match lower {
                Some(lower) if seen.insert(branch) => row = lower,
                _ => return self.default_base(),
            }
        }
        // A base that is gone has been merged or given up.
        row.base.as_deref().and_then(|name| self.plain_base(name)).unwrap_or_else(|| self.default_base())
    }

    fn default_base(&self) -> Base {
        let set = self.survey.settings.base_branch.as_deref().and_then(|name| self.plain_base(name));
        set.unwrap_or(Base { commit: self.trunk.commit, ..Base::default() })
    }

    /// Returns a base that is no task's branch, with whatever its upstream has gained.
    fn plain_base(&self, name: &str) -> Option<Base> {
        if name == "HEAD" || self.survey.head_branch.as_deref() == Some(name) {
            return Some(Base { commit: self.trunk.commit, ..Base::default() });
        }
        let mut commit = self.repo.resolve(name)?;
        if let Some(upstream) = self.repo.upstream_tip(name) {
            commit = base::joined(self.repo, commit, upstream).unwrap_or(commit);
        }
        Some(Base { name: Some(name.to_owned()), lower: None, root: Some(name.to_owned()), commit: Some(commit) })
    }

    /// Returns upstream's commit where a branch lacks the person's unpushed commits and can do without them. It then takes
    /// them in only with new work, since its pull request would show them.
    fn upstream_alone(&self, open: &Open) -> Result<Option<Oid>> {
        let Some(upstream) = self.trunk.upstream else { return Ok(None) };
        let built_on = open.last.base_commit.as_ref().and_then(|name| self.repo.existing(name));
        if !built_on.is_some_and(|commit| self.repo.contains(upstream, commit)) {
            return Ok(None);
        }
        let merged_here = self.merged_in(self.trunk.commit)?;
        let mut beneath = open.last.holds.iter().filter_map(|commit| self.survey.publish_of_commit(commit));
        let merged_upstream = self.merged_in(Some(upstream))?;
        if beneath.any(|row| merged_here.contains(&row.id) && !merged_upstream.contains(&row.id)) {
            return Ok(None);
        }
        Ok(Some(upstream))
    }

    /// Returns the base that was asked for, else the one that an open branch has, else the default.
    pub fn base(&self, asked: Option<&str>, open: Option<&Open>) -> Result<Base> {
        if let (None, Some(open)) = (asked, open) {
            let mut base = self.root_base(open.last);
            if let Some(lower) = open.last.base.as_deref().and_then(|name| self.task_branch(name))
                && !self.is_deleted(lower)
                && let Some(beneath) = self.still_beneath(open.last, lower)?
            {
                base = self.base_on(&beneath);
            }
            if base.root.is_none()
                && let Some(upstream) = self.upstream_alone(open)?
            {
                base.commit = Some(upstream);
            }
            return Ok(base);
        }
        let Some(name) = asked.or(self.survey.settings.base_branch.as_deref()) else { return Ok(self.default_base()) };
        if let Some(branch) = self.task_branch(name) {
            if let Some(lower) = self.open(branch)? {
                return Ok(self.base_on(&lower));
            }
            if let Some(last) = self.survey.all_rows(branch).max_by_key(|row| row.id) {
                return Ok(self.root_base(last));
            }
        }
        self.plain_base(name).ok_or_else(|| {
            Error::new(format!("the base {} names no commit", text::line(name)))
                .hint("Give --base a branch, tag or commit that exists here. A remote's branch may need `git fetch`.")
        })
    }

    fn base_on(&self, lower: &Open) -> Base {
        let branch = Some(lower.last.branch.clone());
        Base { name: branch.clone(), lower: branch, ..self.root_base(lower.last) }
    }

    /// Returns the branch that a task's next publish goes to: that of its last, while it is open, and else its own.
    pub fn target(&self, task: SessionId) -> Result<String> {
        let mut rows = self.survey.publishes.iter();
        if let Some(last) = rows.rfind(|row| row.task == task && row.kind() == PublishKind::Work)
            && self.open(&last.branch)?.is_some_and(|open| open.last.task == task)
        {
            return Ok(last.branch.clone());
        }
        Ok(self.survey.default_branch(task).to_owned())
    }

    /// Whether the commit is part of any state that ortak has on record for the branch.
    pub fn is_known(&self, branch: &str, commit: Oid) -> bool {
        let name = commit.to_string();
        self.survey.all_rows(branch).any(|row| row.commit == name)
            || self.survey.all_rows(branch).any(|row| row.commit.oid().is_ok_and(|it| self.repo.contains(it, commit)))
    }

    /// Returns what someone has added to these publishes of one branch, or made of them, to arrive at `head`.
    pub fn foreign(&self, rows: &[&Publish], head: Oid) -> Result<Option<Foreign>> {
        let Some(last) = rows.last() else { return Ok(None) };
        if self.is_known(&last.branch, head) {
            return Ok(None);
        }
        let is_local = self.repo.tip(&last.branch) == Some(head);
        let is_rewrite = self.is_rewrite(last, head)?;
        for row in rows.iter().rev() {
            let Some(since) = self.repo.existing(&row.commit) else { continue };
            if self.repo.contains(head, since) || (is_rewrite && (is_local || self.was_pushed(row))) {
                return Ok(Some(Foreign { head, since }));
            }
        }
        Ok(None)
    }

    /// git's log of the remote's branch also knows of a push by hand.
    pub fn was_pushed(&self, row: &Publish) -> bool {
        if row.is_pushed {
            return true;
        }
        let log = self.repo.objects.reflog(&format!("refs/remotes/{}/{}", self.repo.remote(), row.branch));
        log.is_ok_and(|log| log.iter().any(|entry| entry.id_new().to_string() == row.commit))
    }

    /// An amended or rebased branch is known by its trailer, on a commit that ortak didn't make.
    pub fn is_rewrite(&self, last: &Publish, head: Oid) -> Result<bool> {
        let mut walk = self.repo.objects.revwalk()?;
        walk.push(head)?;
        walk.simplify_first_parent()?;
        // What the checkout has is not the branch's own.
        for known in self.survey.head.iter().chain(&last.base_commit).filter_map(|name| self.repo.existing(name)) {
            walk.hide(known)?;
        }
        for id in walk.take(TRAILER_DEPTH) {
            let commit = self.repo.objects.find_commit(id?)?;
            let named: Vec<_> = message::sessions_in(commit.message_bytes()).collect();
            if !named.is_empty() {
                let is_its = named.contains(&self.survey.name(last.session).as_bytes());
                return Ok(is_its && !self.is_known(&last.branch, commit.id()));
            }
        }
        Ok(false)
    }

    /// Whether ortak made every commit that `head` has and the `kept` ones lack, so that they may be replaced.
    pub fn is_all_made_here(&self, head: Oid, kept: &[Oid]) -> Result<bool> {
        for id in self.repo.commits_between(kept, head)? {
            let commit = self.repo.objects.find_commit(id)?;
            let mut rows = self.survey.publishes.iter().chain(&self.survey.dropped);
            let is_made_here = if message::is_a_link(&commit) {
                rows.any(|row| row.commit.oid().is_ok_and(|it| self.repo.contains(it, id)))
            } else {
                // An amended commit has the trailer too.
                let name = id.to_string();
                message::sessions_in(commit.message_bytes()).next().is_some()
                    && rows.any(|row| row.commit == name && row.kind() != PublishKind::Review)
            };
            if !is_made_here {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fails unless this task may create or move the branch.
    pub fn require_own(&self, branch: &str, task: SessionId) -> Result<()> {
        let survey = self.survey;
        self.repo.require_not_checked_out(branch)?;
        let open = self.open(branch)?;
        let holder = open.as_ref().map(|open| open.last.task).or(survey.namesake(branch));
        let cause = match (holder, self.repo.tip(branch)) {
            (Some(holder), _) if survey.owner(holder) != survey.owner(task) => {
                format!("the branch {branch} is {}'s", survey.owner_name(holder))
            }
            (_, Some(head)) if !self.may_replace(branch, head, open.as_ref())? => {
                format!("the branch {branch} exists, and isn't one that {} published", survey.owner_name(task))
            }
            _ => return Ok(()),
        };
        Err(Error::new(cause)
            .hint(format!("It was left alone. Choose another name: ortak publish {} --branch NAME", survey.name(task))))
    }

    /// Whether nothing is lost when a local branch leaves this commit.
    fn may_replace(&self, branch: &str, head: Oid, open: Option<&Open>) -> Result<bool> {
        if self.is_known(branch, head) {
            return Ok(true);
        }
        if let Some(open) = open
            && self.foreign(&open.rows, head)?.is_some()
        {
            return Ok(true);
        }
        let Some(last) = self.rows(branch).last() else { return Ok(false) };
        for base in [self.root_base(last).commit, self.trunk.commit].into_iter().flatten() {
            if self.repo.has_reached(head, base)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

pub fn check_name(branch: &str) -> Result<()> {
    let is_valid = !branch.starts_with('-') && branch != "@" && git2::Branch::name_is_valid(branch).unwrap_or(false);
    if is_valid && text::line(branch) == branch {
        return Ok(());
    }
    Err(Error::new(format!("\"{}\" can't name a branch", text::line(branch))).hint("Choose a name such as fix-login."))
}
