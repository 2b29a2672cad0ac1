//! Chooses a session's branch, and finds what is open on a base.

use std::rc::Rc;

use git2::Oid;

use super::branches::{self, Branches};
use super::plan::Plan;
use super::target::{Base, Target};
use crate::rules::{Error, Result, SessionId};
use crate::system::AsOid;

impl Plan<'_> {
    /// The branch that was asked for, else the session's latest while that is open, else the one named after it.
    pub fn target(&mut self, session: SessionId, asked: Option<&str>) -> Result<Target> {
        let latest = self
            .survey
            .publishes
            .iter()
            .rfind(|publish| publish.session == session)
            .map(|publish| publish.branch.clone());
        if let Some(latest) = latest.filter(|_| asked.is_none()) {
            let target = self.aim_at(latest)?;
            if target.open().is_some() {
                return Ok(target);
            }
        }
        self.aim_at(asked.map_or_else(|| branches::default_name(&self.survey, session), str::to_owned))
    }

    /// An open branch keeps the base that it was started from.
    fn aim_at(&mut self, branch: String) -> Result<Target> {
        let last = self.survey.publishes.iter().rfind(|publish| publish.branch == branch);
        let earlier =
            last.and_then(|publish| publish.base.clone()).filter(|name| Some(name) != self.base.name.as_ref());
        if let Some(name) = earlier.filter(|_| self.options.base.is_none())
            && let Ok(commit) = self.repo.resolve(&name)
        {
            let branches = self.branches(Some(commit))?;
            if branches.open.contains_key(&branch) {
                return Ok(Target { branch, base: Base { name: Some(name), commit: Some(commit) }, branches });
            }
        }
        let target = Target { branch, base: self.base.clone(), branches: self.branches(self.base.commit)? };
        if let Some((asked, open)) = self.options.base.as_ref().zip(target.open())
            && open.last.base.as_ref() != Some(asked)
            && !self.has_only_moved_on(&target)
        {
            return Err(Error::new(format!("{} is open, and started from commits that {asked} lacks", target.branch))
                .hint("Put the later work on a new branch with --branch NAME, or delete this one to publish all of it again."));
        }
        Ok(target)
    }

    /// Whether the base still has the commit that the open branch last stood on.
    pub fn has_only_moved_on(&self, target: &Target) -> bool {
        let then = target.open().and_then(|open| open.last.base_commit.as_ref()?.oid().ok());
        then.is_none_or(|then| target.base.commit.is_some_and(|now| self.repo.contains(now, then)))
    }

    pub fn branches(&mut self, base: Option<Oid>) -> Result<Rc<Branches>> {
        if let Some(known) = self.by_base.get(&base) {
            return Ok(known.clone());
        }
        let mut wanted: Vec<_> = self.options.branch.iter().cloned().collect();
        for session in self.sessions_with_work().into_iter().chain([self.survey.session]) {
            wanted.push(branches::default_name(&self.survey, session));
            wanted.extend(
                self.survey
                    .publishes
                    .iter()
                    .rfind(|publish| publish.session == session)
                    .map(|publish| publish.branch.clone()),
            );
        }
        let branches = Rc::new(Branches::read(self.repo, &self.survey, base, &wanted, &self.moves)?);
        self.by_base.insert(base, branches.clone());
        Ok(branches)
    }
}
