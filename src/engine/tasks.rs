//! Which tasks there are, and which one each session is working in.
//!
//! A task is the lines written under it, and its branch. Each session has one with its own name and id, which needs no
//! row until the session starts another. Marks name their task in `ships_with`.

use parking_lot::RwLock;

use crate::rules::{Result, SessionId};
use crate::store::journal::{SharedJournal, Task};

pub struct Tasks {
    /// Take this lock after all the others.
    rows: RwLock<Vec<Task>>,
}

impl Tasks {
    pub fn open(journal: &SharedJournal) -> Result<Self> {
        Ok(Self { rows: journal.read()?.tasks()?.into() })
    }

    pub fn all(&self) -> Vec<Task> {
        self.rows.read().clone()
    }

    pub fn get(&self, id: SessionId) -> Option<Task> {
        self.rows.read().iter().find(|task| task.id == id.task()).cloned()
    }

    pub fn named(&self, name: &str) -> Option<Task> {
        self.rows.read().iter().rfind(|task| task.name == name).cloned()
    }

    /// Returns the session that a task belongs to. A session's id stays as it is.
    pub fn owner(&self, id: SessionId) -> SessionId {
        if !id.is_named_task() {
            return id.task();
        }
        self.rows.read().iter().find(|task| task.id == id.task()).map_or(SessionId::UNKNOWN, |task| task.owner)
    }

    /// Returns the task that a session's writes go to.
    pub fn current(&self, owner: SessionId) -> SessionId {
        self.rows.read().iter().find(|task| task.owner == owner && task.is_current).map_or(owner, |task| task.id)
    }

    /// Returns the id for a new task of this session's.
    pub fn next_id(&self, owner: SessionId) -> SessionId {
        SessionId::named_task(self.rows.read().len(), owner)
    }

    /// Takes in rows that the journal has been given.
    pub fn put(&self, changed: Vec<Task>) {
        let mut rows = self.rows.write();
        rows.retain(|task| changed.iter().all(|other| other.id != task.id));
        rows.extend(changed);
        rows.sort_by_key(|task| task.id);
    }
}
