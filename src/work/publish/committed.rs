//! Finds the names that a branch uses and that only another agent's commit on the shared branch defines.
//!
//! `HEAD` has such a commit, so no weave knows its lines as anyone's. But upstream lacks it, and so does the branch.

use std::rc::Rc;

use git2::Oid;

use super::outcome::Reason;
use super::plan::Plan;
use super::select::{Change, Place, Selection};
use crate::rules::code::{self, Found, Outline, Resolver, Use};
use crate::rules::weave::{LineId, Mark};
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::journal::{AgentCommit, FileId};
use crate::system::git::Entry;
use crate::work::names::Version;

pub struct CommitNeed {
    pub user: FileId,
    pub made: AgentCommit,
    /// The file in which the commit has the name.
    pub path: RepoPath,
}

/// What one commit that the branch lacks did to one file.
struct Step<'a> {
    made: &'a AgentCommit,
    path: RepoPath,
    before: Option<Entry>,
    after: Option<Entry>,
}

impl Plan<'_> {
    /// Notes these needs in the selection, and leaves out the new changes that have any.
    pub fn need_commits(
        &self,
        selection: &mut Selection,
        task: SessionId,
        held: &[Change],
        new: &mut [Change],
    ) -> Result<()> {
        let steps = self.steps_lacked(selection, task)?;
        if steps.is_empty() {
            return Ok(());
        }
        let mut users: Vec<_> =
            held.iter().chain(&*new).filter(|it| it.left_out.is_none()).map(|it| it.file.id).collect();
        users.sort_unstable();
        selection.by_name.commits = self.commit_needs(selection, &users, &steps)?;
        for change in new.iter_mut().filter(|change| change.left_out.is_none() && !change.is_empty()) {
            if selection.by_name.commits.iter().any(|need| need.user == change.file.id) {
                change.left_out = Some(Reason::Depends);
            }
        }
        Ok(())
    }

    fn steps_lacked(&self, selection: &Selection, task: SessionId) -> Result<Vec<Step<'_>>> {
        let mut steps = Vec::new();
        for (commit, made) in self.trunk.agents.iter().filter(|(_, made)| made.task != task) {
            let mut rows = selection.beneath.iter().chain(&selection.held).filter_map(|&id| self.survey.publish(id));
            if rows.any(|row| made.branch.as_ref() == Some(&row.branch)) {
                continue;
            }
            for difference in self.repo.differences(self.repo.first_parent(*commit)?, Some(*commit))? {
                steps.push(Step { made, path: difference.path, before: difference.old, after: difference.new });
            }
        }
        Ok(steps)
    }

    /// `users` are the branch's files, in order.
    fn commit_needs(&self, selection: &Selection, users: &[FileId], steps: &[Step]) -> Result<Vec<CommitNeed>> {
        let files = &selection.survey.files;
        let scene = self.names.scene(selection.survey)?;
        let branch =
            Version::new(&scene, |file, line, mark| selection.place(&files[file], line, mark) != Place::Elsewhere);
        let resolver = Resolver::new(&branch);
        let mut needs = Vec::<CommitNeed>::new();
        for (index, file) in files.iter().enumerate().filter(|(_, file)| users.binary_search(&file.id).is_ok()) {
            let (Some(path), Some(text), Some(outline)) =
                (branch.path_of(index), branch.text_of(index), branch.outline_of(index))
            else {
                continue;
            };
            let is_own = |line: LineId, mark: &Mark| {
                !matches!(selection.place(file, Some(line), mark), Place::Beneath | Place::Elsewhere)
            };
            for used in &outline.uses {
                let Some(&line) = text.lines.get(used.line) else { continue };
                if !file.weave.line(line).pending().iter().any(|mark| is_own(line, mark)) {
                    continue;
                }
                let trail = resolver.follow(path, used.line, used);
                if trail.is_guess && code::is_common_member(used.name()) {
                    continue;
                }
                for found in trail.steps.iter().map(|step| &step.found) {
                    for step in steps.iter().filter(|step| found.iter().any(|it| it.path == step.path)) {
                        let is_known = needs.iter().any(|it| it.user == file.id && it.made.commit == step.made.commit);
                        if !is_known && self.brings(step, found, used) {
                            needs.push(CommitNeed { user: file.id, made: step.made.clone(), path: step.path.clone() });
                        }
                    }
                }
            }
        }
        Ok(needs)
    }

    /// Whether the commit brought in all that one lookup has found.
    fn brings(&self, step: &Step, found: &[Found], used: &Use) -> bool {
        let [before, after] = [step.before, step.after].map(|entry| self.outline_of(&step.path, entry?.oid));
        found.iter().all(|found| {
            if found.path != step.path {
                return false;
            }
            match (&before, &after) {
                _ if step.before.is_none() => step.after.is_some(),
                (Some(before), Some(after)) => has(after, found, used) && !has(before, found, used),
                _ => false,
            }
        })
    }

    fn outline_of(&self, path: &RepoPath, blob: Oid) -> Option<Rc<Outline>> {
        code::family_of(path)?;
        self.names.index.outline(path, &self.names.index.blob(&self.names.project, path, blob)?)
    }
}

/// Whether another version of a file has what was found in it, in a form that serves the use.
fn has(outline: &Outline, found: &Found, used: &Use) -> bool {
    if let Some(import) = found.import() {
        return outline.imports.iter().any(|other| other.name == import.name && other.target == import.target);
    }
    let Some(definition) = found.definition() else { return true };
    outline.named(&definition.name).any(|(_, other)| {
        let takes_call = match (&used.call, &other.signature) {
            (Some(call), Some(signature)) if other.name == used.name() => signature.accepts(call),
            _ => true,
        };
        other.owner == definition.owner && other.is_private == definition.is_private && takes_call
    })
}
