//! Which branch a group's work goes to, and from which base.

use std::rc::Rc;

use git2::Oid;

use super::branches::{self, Commits, Ledger, Open};
use super::plan::Plan;
use crate::base::{Error, Result, SessionId};

#[derive(Clone)]
pub struct Base {
    /// As the user gave it. `None` is `HEAD`.
    pub name: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<Oid>,
}

pub struct Target {
    pub branch: String,
    pub base: Base,
    pub ledger: Rc<Ledger>,
}

impl Target {
    /// `None` where the branch starts afresh.
    pub fn open(&self) -> Option<&Open> {
        self.ledger.open.get(&self.branch)
    }

    /// The publishes that the base and the branch hold.
    pub fn present(&self) -> Commits {
        self.ledger.in_base.iter().chain(self.open().into_iter().flat_map(|open| &open.holds)).cloned().collect()
    }
}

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
            let ledger = self.ledger(Some(commit))?;
            if ledger.open.contains_key(&branch) {
                return Ok(Target { branch, base: Base { name: Some(name), commit: Some(commit) }, ledger });
            }
        }
        let target = Target { branch, base: self.base.clone(), ledger: self.ledger(self.base.commit)? };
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
        let then = target.open().and_then(|open| open.last.base_commit.as_ref()?.parse().ok());
        then.is_none_or(|then| target.base.commit.is_some_and(|now| self.repo.contains(now, then)))
    }

    pub fn ledger(&mut self, base: Option<Oid>) -> Result<Rc<Ledger>> {
        if let Some(known) = self.ledgers.get(&base) {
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
        let ledger = Rc::new(Ledger::read(self.repo, &self.survey, base, &wanted, &self.moves)?);
        self.ledgers.insert(base, ledger.clone());
        Ok(ledger)
    }
}
