//! The base that a branch has unless it names another: the shared branch as upstream has it now, with the person's
//! unpushed commits and without the agents'.

use git2::Oid;

use super::repo::Repo;
use super::survey::Survey;
use crate::rules::Result;
use crate::store::journal::AgentCommit;

#[derive(Default)]
pub struct Trunk {
    /// This is `None` before the first commit.
    pub commit: Option<Oid>,
    /// How many of the person's commits it has that upstream lacks.
    pub unpushed: usize,
    /// Where it has any of those, this is upstream's own commit.
    pub upstream: Option<Oid>,
    /// The agents' commits that `HEAD` has and upstream lacks, oldest first. Each is still its task's work.
    pub agents: Vec<(Oid, AgentCommit)>,
}

impl Trunk {
    pub fn find(repo: &Repo, survey: &Survey) -> Result<Self> {
        let head = survey.head()?;
        let upstream = survey.head_branch.as_ref().and_then(|branch| repo.upstream_tip(branch));
        let (Some(head), Some(upstream)) = (head, upstream) else {
            return Ok(Self { commit: head, ..Self::default() });
        };
        let mut trunk = Self::default();
        let mut persons = Vec::new();
        for commit in local_commits(repo, head, upstream)? {
            match agent_commit(survey, commit) {
                Some(made) => trunk.agents.push((commit, made.clone())),
                None => persons.push(commit),
            }
        }
        let base = if trunk.agents.is_empty() {
            joined(repo, head, upstream)?
        } else {
            with_copies(repo, upstream, &persons)?
        };
        trunk.commit = Some(base);
        if base != upstream {
            trunk.unpushed = persons.len();
            trunk.upstream = Some(upstream);
        }
        Ok(trunk)
    }
}

pub fn agent_commit(survey: &Survey, commit: Oid) -> Option<&AgentCommit> {
    let name = commit.to_string();
    survey.agent_commits.iter().find(|made| made.commit == name)
}

/// Returns the commits that were made on the shared branch itself and that `upstream` lacks, oldest first.
pub fn local_commits(repo: &Repo, head: Oid, upstream: Oid) -> Result<Vec<Oid>> {
    let mut walk = repo.objects.revwalk()?;
    walk.push(head)?;
    walk.hide(upstream)?;
    walk.simplify_first_parent()?;
    let mut commits = walk.collect::<Result<Vec<_>, _>>()?;
    commits.reverse();
    Ok(commits)
}

/// Returns a commit with all that both have, or `local` if they conflict.
pub fn joined(repo: &Repo, local: Oid, upstream: Oid) -> Result<Oid> {
    if repo.contains(upstream, local) {
        return Ok(upstream);
    }
    if repo.contains(local, upstream) {
        return Ok(local);
    }
    match repo.replay(repo.fork(local, upstream), local, Some(upstream))? {
        Ok(tree) if tree == repo.tree_of(Some(upstream))? => Ok(upstream),
        Ok(tree) => repo.commit_like(local, tree, &[upstream, local], "Merge the commits that upstream lacks\n"),
        Err(_) => Ok(local),
    }
}

/// Returns `onto` with those of the commits that apply there. One that builds on an agent's commit doesn't.
fn with_copies(repo: &Repo, mut onto: Oid, commits: &[Oid]) -> Result<Oid> {
    for &commit in commits {
        if let Some(copy) = copy_onto(repo, commit, onto)? {
            onto = copy;
        }
    }
    Ok(onto)
}

/// Returns a commit on top of `onto` with this one's change, `onto` itself if it has that, and `None` for a conflict.
pub fn copy_onto(repo: &Repo, commit: Oid, onto: Oid) -> Result<Option<Oid>> {
    let parent = repo.first_parent(commit)?;
    if parent == Some(onto) {
        return Ok(Some(commit));
    }
    match repo.replay(parent, commit, Some(onto))? {
        Ok(tree) if tree == repo.tree_of(Some(onto))? => Ok(Some(onto)),
        Ok(tree) => repo.commit_like(commit, tree, &[onto], &repo.message(commit)?).map(Some),
        Err(_) => Ok(None),
    }
}
