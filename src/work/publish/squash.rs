//! `publish --merge`: the commit that puts a task on the shared branch.

use git2::Oid;

use super::check::Hooks;
use super::message;
use super::plan::{Aim, Plan};
use super::ship::listed;
use crate::rules::{Error, Result};

impl Plan<'_> {
    /// Returns a commit on top of `HEAD` with all of the planned branch's work, once that has passed the checkout's check.
    pub fn squash(&self, aim: &Aim) -> Result<Oid> {
        let repo = self.repo;
        let branches = self.branches();
        let name = self.survey.name(aim.task);
        let open = branches.open(&aim.branch)?;
        let (Some(open), Some(tip)) = (&open, open.as_ref().and_then(|open| open.tip)) else {
            return Err(
                Error::new(format!("{name} has no work to merge")).hint("`ortak branches` shows what has been merged.")
            );
        };
        if let Some(lower) = branches.stack_of(&branches.lowers_of(open.last)?)?.first() {
            let first = self.survey.name(lower.last.task);
            return Err(Error::new(format!("{} is built on {}, which isn't merged", aim.branch, lower.last.branch))
                .hint(format!("Nothing was published. Merge that first: ortak publish {first} --merge")));
        }
        if let Some(base) = branches.base(None, Some(open))?.root
            && self.survey.settings.base_branch.as_ref() != Some(&base)
        {
            return Err(Error::new(format!("{} is based on {base}, and not on the shared branch", aim.branch))
                .hint("Nothing was published. Merge it with git, or give it the shared branch with --base HEAD."));
        }
        if let Some(why) = self.why_incomplete(open.last) {
            return Err(Error::new(format!("nothing was published, because {why}")));
        }
        let floor = branches.floor_of(open);
        let head = self.applier.head;
        let onto = if floor.zip(head).is_some_and(|(floor, head)| repo.contains(floor, head)) { floor } else { head };
        let tree = repo.replay(floor, tip, onto)?.map_err(|paths| {
            Error::new(format!("{} conflicts with the shared branch in {}", aim.branch, listed(&paths)))
                .hint("Nothing was published. Merge it with git.")
        })?;
        let description = match &self.options.message {
            Some(given) => given.trim().to_owned(),
            None => branches.description(open),
        };
        let message = message::with_trailer(&description, self.survey.owner_name(aim.task));
        let commit = self.commit(aim, tree, &Vec::from_iter(onto), &message, Hooks::Message)?;
        self.pass_own_check(aim, commit)?;
        Ok(commit)
    }
}
