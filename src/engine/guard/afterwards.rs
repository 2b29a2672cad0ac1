//! Notices afterwards what couldn't be refused, because the repository lies outside the mount.
//!
//! Every client reads the file `.git` first. ortak looks at the branches then, and whenever one of its commands runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;
use git2::Oid;

use super::dropping::{Made, Scope};
use super::{Guard, branch_ref};
use crate::engine::ledger::{self, Ledger};
use crate::engine::report::git as report;
use crate::rules::{RepoPath, Result, SessionId};
use crate::system::caller::{Caller, Identity};
use crate::system::git::{self, Invocation};

/// These are git's commands that can move a branch.
const MOVING: &str = "am branch checkout cherry-pick commit fast-import fetch filter-branch history merge pull push \
    rebase receive-pack reset revert switch update-ref";

/// What is known of a repository that lies outside the mount.
pub(super) struct Outside {
    repository: PathBuf,
    /// Where each branch was last seen that has been checked out since this daemon started.
    tips: BTreeMap<BString, Oid>,
    /// The programs that may have moved a branch since the last look.
    visitors: Vec<Arc<Caller>>,
}

impl Outside {
    pub fn of(ledger: &Ledger) -> Option<Self> {
        let repository = ledger.sources.project.refs().outside.clone()?;
        ledger.head.start_noting_commits();
        let head = ledger.sources.project.head().unwrap_or_default();
        let mut tips = BTreeMap::new();
        if let Some(branch) = head.branch
            && let Some(commit) = head.commit
        {
            tips.insert(branch, commit);
        }
        Some(Self { repository, tips, visitors: Vec::new() })
    }
}

impl Guard {
    /// Call this when a program reads the file `.git`.
    pub(super) fn note_visitor(&self, caller: &Arc<Caller>) {
        self.look_back();
        let process = &caller.process;
        let may_move = if process.is_git() {
            let verb = Invocation::parse(&process.args).verb;
            MOVING.split(' ').any(|moving| moving == verb)
        } else {
            !process.is_ortak()
        };
        if may_move && let Some(outside) = &self.outside {
            let visitors = &mut outside.lock().visitors;
            if visitors.iter().all(|known| known.process.id != process.id) {
                visitors.push(Arc::clone(caller));
            }
        }
    }

    /// Tells of the harm that has been done since the last look. No path may be locked.
    pub fn look_back(&self) {
        if let Some(outside) = &self.outside
            && self.is_on()
            && let Err(error) = self.compare(&mut outside.lock())
        {
            tracing::warn!("can't check how git's branches have moved: {error}");
        }
    }

    fn compare(&self, outside: &mut Outside) -> Result<()> {
        let project = &self.sources.project;
        // A program that ends after this line may have done its work after the look below.
        let mut running = outside.visitors.clone();
        running.retain(|visitor| visitor.process.id.is_alive());
        let head = project.head()?;
        self.credit_commit(head.commit)?;
        ledger::keep_up_with_head(&self.ledger)?;
        let mover = self.mover(&outside.visitors);
        for (branch, old) in outside.tips.clone() {
            // A branch that has gone is compared with the next one of its name.
            let Some(new) = project.refs().target(&branch_ref(&branch), &[]) else { continue };
            if new != old && mover != SessionId::HUMAN {
                self.tell_of_dropped(outside, &branch, old, new, mover)?;
            }
            outside.tips.insert(branch, new);
        }
        if let Some(branch) = head.branch
            && let Some(commit) = head.commit
        {
            outside.tips.entry(branch).or_insert(commit);
        }
        self.tell_of_committed(mover)?;
        outside.visitors = running;
        Ok(())
    }

    /// Who has moved the branches: the one agent among the visitors, or the person if there is none. In any doubt it is
    /// `unknown`.
    fn mover(&self, visitors: &[Arc<Caller>]) -> SessionId {
        let roster = &self.roster;
        let mut sessions = BTreeSet::new();
        for visitor in visitors {
            sessions.insert(match &visitor.identity {
                Identity::Human => SessionId::HUMAN,
                Identity::Agent(name) => roster.find(name.as_str()).map_or(SessionId::UNKNOWN, |id| roster.lead(id)),
                _ => SessionId::UNKNOWN,
            });
        }
        if sessions.len() > 1 {
            sessions.remove(&SessionId::HUMAN);
        }
        match sessions.first() {
            Some(&only) if sessions.len() == 1 => only,
            _ => SessionId::UNKNOWN,
        }
    }

    fn tell_of_dropped(&self, outside: &Outside, branch: &BString, old: Oid, new: Oid, mover: SessionId) -> Result<()> {
        let project = &self.sources.project;
        if project.parents(new)?.contains(&old) {
            return Ok(());
        }
        let divergence = project.divergence(old, Some(new))?;
        let others = self.others_among(mover, old, &divergence.dropped, Scope::Branch)?;
        let mut told = BTreeSet::new();
        // A maker's newest commit comes first, and brings the older ones back with it.
        for Made { commit, maker } in self.without_copies(others, &divergence.added)? {
            if !told.insert(maker) {
                continue;
            }
            let keeper = format!("refs/ortak/dropped/{commit:.12}");
            let mut git = git::command();
            git.current_dir("/").env("GIT_DIR", &outside.repository);
            git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsync=reference", "update-ref", &keeper]);
            let kept = git::run(git.arg(commit.to_string())).map(|_| keeper);
            self.tell(maker, &report::dropped(branch, commit, self.maker_name(maker), kept))?;
        }
        Ok(())
    }

    fn tell_of_committed(&self, mover: SessionId) -> Result<()> {
        let ledger = &self.ledger;
        let mut taken = BTreeMap::<(Oid, SessionId), Vec<RepoPath>>::new();
        for (commit, owner, path) in ledger.head.take_committed() {
            let owner = self.roster.lead(owner);
            let committer = self.journal.read()?.maker(commit)?.unwrap_or(mover);
            if committer != SessionId::HUMAN && self.roster.lead(committer) != owner {
                taken.entry((commit, owner)).or_default().push(path);
            }
        }
        for ((commit, owner), paths) in taken {
            self.tell(Some(owner), &report::committed(commit, &self.roster.name(owner), &paths))?;
        }
        Ok(())
    }

    /// Sends the news to the person, and also to the session if that is an agent.
    fn tell(&self, session: Option<SessionId>, news: &str) -> Result<()> {
        if let Some(agent) = session.filter(|session| session.is_agent()) {
            self.roster.send(agent, None, news)?;
        }
        self.roster.send(SessionId::HUMAN, None, news)
    }
}
