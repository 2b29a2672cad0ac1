//! Fetches and pushes tasks' branches.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use git2::Oid;

use super::branches::Branches;
use super::forge::Forge;
use super::lockfiles::advice;
use super::plan::Plan;
use super::record::Record;
use super::repo::Repo;
use super::ship::listed;
use super::survey::Survey;
use crate::rules::{Context, Error, Result, text};
use crate::system::git;

pub struct Remote {
    name: String,
    /// What is known of its branches is as they are now.
    pub is_fetched: bool,
}

impl Remote {
    /// Learns where the remotes have the tasks' branches, these `others` and the bases. If one can't be reached, the push
    /// says so.
    pub fn fetch(repo: &Repo, survey: &Survey, others: &[&str]) -> Result<Self> {
        let name = repo.remote();
        if repo.url_of(&name).is_none() {
            return Err(Error::new(format!("there is no remote named {}", text::line(&name)))
                .hint("Add it with `git remote add`, or choose another with `git config ortak.remote NAME`."));
        }
        let prefix = &survey.settings.branch_prefix;
        let mut wanted = BTreeMap::<String, BTreeSet<String>>::new();
        let own = wanted.entry(name.clone()).or_default();
        own.insert(prefix.clone());
        let branches = survey.publishes.iter().map(|row| row.branch.as_str()).chain(others.iter().copied());
        own.extend(branches.filter(|branch| !branch.starts_with(prefix)).map(str::to_owned));
        let mut bases: BTreeSet<_> = survey.publishes.iter().filter_map(|row| row.base.as_ref()).collect();
        bases.extend(survey.head_branch.iter().chain(&survey.settings.base_branch));
        for (remote, branch) in bases.into_iter().filter_map(|base| repo.upstream_of(base).or(repo.on_remote(base))) {
            wanted.entry(remote).or_default().insert(branch);
        }
        let mut is_fetched = false;
        for (remote, branches) in wanted {
            let mut git = repo.git();
            git.args(["-c", "maintenance.auto=false", "fetch", "--quiet", "--prune", "--no-tags"]);
            git.args(["--no-recurse-submodules", "--", &remote]);
            // As a pattern, a branch that isn't there is no error.
            git.args(branches.iter().map(|branch| format!("+refs/heads/{branch}*:refs/remotes/{remote}/{branch}*")));
            is_fetched |= git::run(&mut git).is_ok() && remote == name;
        }
        repo.forget_refs();
        Ok(Self { name, is_fetched })
    }

    /// Pushes them all in one go, and returns why each that failed did.
    fn push(&self, branches: &Branches, tips: &BTreeMap<String, Oid>) -> Result<BTreeMap<String, Error>> {
        let repo = branches.repo;
        let mut failures = BTreeMap::new();
        let mut git = repo.git();
        git.args(["push", "--porcelain"]);
        let mut sent = Vec::new();
        for (branch, &tip) in tips {
            match repo.remote_tip(branch) {
                Some(old) if old == tip && self.is_fetched => continue,
                Some(old) if repo.contains(tip, old) => {}
                Some(old) if branches.may_be_forced(branch, old, tip)? => {
                    git.arg(format!("--force-with-lease=refs/heads/{branch}:{old}"));
                }
                Some(_) => {
                    failures.insert(branch.clone(), self.anothers(branch));
                    continue;
                }
                None => {}
            }
            sent.push(branch);
        }
        if sent.is_empty() {
            return Ok(failures);
        }
        git.args(["--", &self.name]).args(sent.iter().map(|branch| format!("refs/heads/{branch}:refs/heads/{branch}")));
        let output = git.output().context("can't run git")?;
        repo.forget_refs();
        for branch in sent {
            // Each ref gets a line with a flag, its two names and a summary, with tabs between them.
            let names = format!("\trefs/heads/{branch}:refs/heads/{branch}\t");
            let summary = match output.stdout.lines().find_map(|line| line.split_once_str(&names)) {
                Some((flag, _)) if flag != b"!" => continue,
                Some((_, summary)) => summary,
                None => b"",
            };
            let said = text::block([summary, b"\n", output.stderr.trim_ascii()].concat().trim_ascii());
            failures.insert(branch.clone(), Error::new(format!("git push failed: {}", text::clip(&said, 4000))));
        }
        Ok(failures)
    }

    fn anothers(&self, branch: &str) -> Error {
        let remote = text::shell_word(self.name.as_bytes());
        let word = text::shell_word(branch.as_bytes());
        Error::new("the remote has someone else's branch of that name").hint(format!(
            "`git log {word}..{remote}/{word}` shows its commits. To push under another name: git push {remote} {word}:NAME"
        ))
    }
}

impl Branches<'_> {
    /// Whether the remote's branch may go from `old` to a `new` commit that lacks it. That loses only ortak's own commits,
    /// or those that someone has rewritten here.
    pub fn may_be_forced(&self, branch: &str, old: Oid, new: Oid) -> Result<bool> {
        if !self.is_known(branch, old) {
            return Ok(false);
        }
        // What its earlier bases had is on other branches.
        let bases = self.survey.all_rows(branch).filter_map(|row| self.repo.existing(row.base_commit.as_ref()?));
        let mut kept: Vec<_> = bases.collect();
        kept.push(new);
        self.is_all_made_here(old, &kept)
    }
}

impl Plan<'_> {
    /// Pushes the outcome's branches, and those beneath them, but for any that is known to be incomplete.
    /// `again` is the command that tries once more, if it isn't each task's publish.
    pub fn push(&mut self, remote: &Remote, again: Option<&str>) -> Result<()> {
        let mut outcome = std::mem::take(&mut self.outcome);
        let branches = self.branches();
        let mut tips = BTreeMap::new();
        let mut stacks = Vec::new();
        for shipment in &outcome.branches {
            let mut stack = branches.stack_of(std::slice::from_ref(&shipment.branch))?;
            if let Some(why) = stack.iter().find_map(|open| self.why_incomplete(open.last)) {
                outcome.unpushed.push(format!("{} was not pushed, because {why}", shipment.branch));
                stack.clear();
            }
            for open in &stack {
                tips.extend(self.repo.tip(&open.last.branch).map(|tip| (open.last.branch.clone(), tip)));
            }
            stacks.push(stack);
        }
        let failures = remote.push(&branches, &tips)?;
        for (shipment, stack) in outcome.branches.iter_mut().zip(&stacks) {
            shipment.pushed = !stack.is_empty() && stack.iter().all(|open| !failures.contains_key(&open.last.branch));
            if let Some(open) = stack.last()
                && shipment.pushed
            {
                let root = branches.base_name(branches.base(None, Some(open))?.root.as_deref());
                shipment.pull_request = Forge::find(self.repo, &self.survey).map(|it| it.pull_request(shipment, root));
            }
        }
        let mut record = Record::default();
        for (branch, tip) in tips {
            let commit = tip.to_string();
            let is_new = !self.survey.all_rows(&branch).any(|row| row.commit == commit && row.is_pushed);
            if is_new && !failures.contains_key(&branch) {
                record.pushed.push((branch, commit));
            }
        }
        for (branch, error) in failures {
            let task =
                self.survey.all_rows(&branch).max_by_key(|row| row.id).map_or("", |row| self.survey.name(row.task));
            let command = again.map_or(format!("ortak publish {task} --push"), str::to_owned);
            let hint = error.next_step().map_or(format!("To try again: {command}"), str::to_owned);
            outcome.errors.push(
                Error::new(format!("can't push {branch}: {error}")).hint(format!("The branch is kept here. {hint}")),
            );
        }
        drop(stacks);
        self.outcome = outcome;
        if !record.is_empty() {
            (self.connect)()?.ask(record)?;
        }
        Ok(())
    }

    pub fn why_incomplete(&self, last: &crate::store::journal::Publish) -> Option<String> {
        let details = last.details.as_ref()?;
        let name = self.survey.name(last.task);
        if let Some(path) = details.outdated.first() {
            return Some(format!("{path} must be made again on {}; {} --push", last.branch, advice(path, name)));
        }
        if details.lacks.is_empty() {
            return None;
        }
        Some(format!(
            "{} lacks its work in {}; `ortak publish {name} --push` says why",
            last.branch,
            listed(&details.lacks)
        ))
    }
}
