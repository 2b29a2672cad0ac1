//! Which work a name on the command line stands for: a task's, or that of one of a task's branches.

use std::collections::BTreeSet;

use crate::engine::ledger::File;
use crate::engine::live::Live;
use crate::engine::roster::Actor;
use crate::rules::weave::Mark;
use crate::rules::{Result, SessionId};
use crate::store::journal::{PublishId, PublishKind};

pub struct Scope {
    pub task: SessionId,
    /// The name was that of this branch.
    pub branch: Option<String>,
    publishes: BTreeSet<PublishId>,
    /// The task's unpublished work belongs to it. That of a branch does if the task last published there.
    pub has_unpublished: bool,
}

impl Scope {
    /// A session's name stands for the task that has that name. No name stands for the actor's current task.
    pub fn named(live: &Live, name: Option<&str>, actor: &Actor) -> Result<Self> {
        let mut rows = live.journal.read()?.publishes()?;
        let (task, branch) = match live.roster.shipper(name, actor) {
            Ok(task) => (task, None),
            Err(error) => {
                let name = name.unwrap_or_default();
                let with_prefix = format!("{}{name}", live.config.publish.branch_prefix);
                let row = rows.iter().rfind(|row| row.branch == name || row.branch == with_prefix).ok_or(error)?;
                (row.task, Some(row.branch.clone()))
            }
        };
        rows.retain(|row| row.task == task);
        let mut has_unpublished = true;
        if let Some(branch) = &branch {
            has_unpublished =
                rows.iter().rfind(|row| row.kind() == PublishKind::Work).is_some_and(|row| row.branch == *branch);
            rows.retain(|row| row.branch == *branch);
        }
        Ok(Self { task, branch, publishes: rows.iter().map(|row| row.id).collect(), has_unpublished })
    }

    pub fn covers(&self, file: &File, mark: &Mark) -> bool {
        match file.publish_of(mark) {
            Some(published) => self.publishes.contains(&published.publish),
            None => self.has_unpublished && mark.credit.ships_with.task() == self.task,
        }
    }
}
