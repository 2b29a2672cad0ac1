//! Puts a task's work apart on its branch. No weave has that work, so the branch holds it as extras.
//!
//! It ships only when its task is named. Rival attempts must not all get a pull request from one `unmount --push`.

use git2::Oid;

use super::branches::Open;
use super::draft::Draft;
use super::extras;
use super::outcome::{LeftOut, Outcome, Reason};
use super::plan::{Aim, Plan};
use super::repo::Difference;
use super::select::Selection;
use super::ship::listed;
use super::trees::{Added, Held};
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::store::apart::Turn;
use crate::store::journal::{Extra, Publish, PublishKind};
use crate::work::apart::{Saves, Work, folder_of, tasks_apart};

/// Work apart that a plan is to ship.
pub struct Apart {
    pub work: Work,
    /// A plan that moves no branch takes none.
    turn: Option<Turn>,
}

/// What a branch gets of it.
#[derive(Default)]
pub struct FromApart {
    pub extras: Vec<Extra>,
    /// The tree of the work's next stage, which has what has shipped so far.
    stage: Option<Oid>,
    conflicts: Vec<RepoPath>,
    excluded: Vec<RepoPath>,
}

impl Plan<'_> {
    /// From now on the task's work apart ships with its other work.
    pub fn include_apart(&mut self, task: SessionId, saves: Saves) -> Result<()> {
        let folder = folder_of(self.repo.checkout, &self.survey, task)?;
        if !folder.exists() {
            return Ok(());
        }
        let mut turn = None;
        if !self.options.dry_run {
            turn = Some(folder.take_turn()?);
            // Whoever had the turn may have published it.
            self.look_again()?;
        }
        if let Some(work) = Work::read(self.repo, &self.survey, task, saves)? {
            self.apart.insert(task, Apart { work, turn });
        }
        Ok(())
    }

    pub fn apart_for(&self, aim: &Aim) -> Option<&Apart> {
        if aim.ships() && aim.narrowing.intents.is_none() { self.apart.get(&aim.task) } else { None }
    }

    /// Returns the base that the work was started on. Once it has been published, its branch knows better.
    pub fn base_of_apart(&self, aim: &Aim, open: Option<&Open>) -> Option<&str> {
        let work = &self.apart_for(aim)?.work;
        if open.is_some() && !work.published.is_empty() {
            return None;
        }
        work.record.base.as_deref().filter(|name| self.repo.resolve(name).is_some())
    }

    /// Adds what has changed apart since its last stage to the new work.
    pub fn add_apart(
        &self,
        aim: &Aim,
        open: Option<&Open>,
        selection: &Selection,
        held: &mut Held,
        added: &mut Added,
    ) -> Result<FromApart> {
        let repo = self.repo;
        let mut found = FromApart::default();
        let Some(Apart { work, .. }) = self.apart_for(aim) else { return Ok(found) };
        let mut stages = work.published.iter().filter(|stage| !selection.forgotten.contains(&stage.row.id));
        let last = stages.next_back().map_or(work.origin, |stage| stage.tree);
        let mut changes = repo.differences(Some(last), Some(work.tree))?;
        // A conflict with the base may have been settled inside the view. The file is then taken from there afresh,
        // unless that would lose a reviewer's lines.
        if open.is_some_and(|open| open.rows.iter().all(|row| row.kind() != PublishKind::Review)) {
            for whole in work.changes(repo)?.into_iter().filter(|it| !aim.narrowing.excludes([&it.path, &it.path])) {
                if held.conflicts.contains(&whole.path)
                    && whole.old == repo.entry(Some(held.tree), &whole.path)?
                    && whole.old == repo.entry(Some(added.tree), &whole.path)?
                {
                    held.conflicts.retain(|path| *path != whole.path);
                    changes.retain(|change| change.path != whole.path);
                    changes.push(whole);
                }
            }
        }
        let mut branch = Draft::new(repo, Some(added.tree));
        let mut stage = Draft::new(repo, Some(last));
        for Difference { path, old, new } in changes {
            if aim.narrowing.excludes([&path, &path]) {
                found.excluded.push(path);
            } else if let Some(merged) = repo.merge_touching(old, new, branch.get(&path)?)? {
                branch.set(&path, merged);
                stage.set(&path, new);
            } else {
                found.conflicts.push(path);
            }
        }
        // A file can't take the place of a folder that stays, nor the other way round.
        for path in [branch.clashing()?, stage.clashing()?].concat() {
            branch.set(&path, repo.entry(Some(added.tree), &path)?);
            stage.set(&path, repo.entry(Some(last), &path)?);
            found.conflicts.push(path);
        }
        found.conflicts.sort();
        found.conflicts.dedup();
        let tree = branch.write()?;
        for change in repo.differences(Some(added.tree), Some(tree))? {
            found.extras.push(extras::extra(change, None));
        }
        found.stage = Some(stage.write()?);
        added.tree = tree;
        added.commit_conflicts.extend(found.conflicts.iter().cloned());
        Ok(found)
    }

    /// Notes the stage that the planned `rows` have published, and says what stays behind.
    pub fn conclude_apart(&self, aim: &Aim, found: &FromApart, rows: &[Publish], outcome: &mut Outcome) -> Result<()> {
        let Some(Apart { work, turn }) = self.apart_for(aim) else { return Ok(()) };
        let excluded = found.excluded.iter().map(|path| (path.clone(), Reason::Excluded));
        for (path, reason) in work.left_out.iter().cloned().chain(excluded) {
            outcome.left_out.push(LeftOut::new(&self.survey, path, [aim.task], reason));
        }
        if !found.conflicts.is_empty() {
            let base = work.record.base.as_deref().or(self.survey.head_branch.as_deref()).unwrap_or("HEAD");
            outcome.warnings.push(format!(
                "{}'s work apart conflicts in {}. If {base} has moved on, commit the work inside its view and settle that with `git rebase {base}`.",
                work.name,
                listed(&found.conflicts),
                base = text::shell_word(base.as_bytes())
            ));
        }
        let row = rows.iter().find(|row| row.kind() == PublishKind::Work);
        if let (Some(turn), Some(row), Some(stage)) = (turn, row, found.stage)
            && !found.extras.is_empty()
        {
            work.note_publish(self.repo, stage, &row.commit, turn)?;
        }
        Ok(())
    }

    /// Warns of the work apart that no branch has, after a command that has published everyone.
    pub fn name_work_apart(&mut self) {
        for task in tasks_apart(self.repo.checkout, &self.survey) {
            let name = self.survey.name(task);
            match Work::read(self.repo, &self.survey, task, Saves::AsTheyAre) {
                Ok(Some(work)) if work.has_unpublished() => self.outcome.warnings.push(format!(
                    "{name}'s work apart is kept, and is on no branch. `ortak publish {name}` puts it on one."
                )),
                Ok(_) => {}
                Err(error) => self.outcome.warnings.push(error.to_string()),
            }
        }
    }
}
