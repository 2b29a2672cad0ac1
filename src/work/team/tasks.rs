//! `ortak task NAME`: starts a task, or goes back to one.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::rules::{Error, Result, SessionId, SessionName, text};
use crate::store::journal::Task;
use crate::system::caller::Caller;

/// Two sessions that start tasks at once must not get one name or one id. Take this lock before any other.
static SWITCHING: Mutex<()> = Mutex::new(());

#[derive(Serialize, Deserialize)]
pub struct SwitchTask {
    pub name: String,
    pub intent: Option<String>,
    /// This is the caller's own when absent.
    pub session: Option<String>,
}

impl Request for SwitchTask {
    /// Whether the task is new.
    type Reply = bool;
    const NAME: &str = "task";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<bool> {
        let roster = &live.roster;
        if let Some(intent) = &self.intent {
            text::check_length("an intent", intent)?;
        }
        let actor = live.command(caller)?;
        let owner = roster.lead(roster.named_or_own(self.session.as_deref(), &actor)?);
        if owner != actor.session {
            roster.require_person(&actor, &format!("choose {}'s task", roster.name(owner)))?;
        }
        let _switching = SWITCHING.lock();
        let mut old = row_of(live, roster.task_of(owner));
        old.intent = roster.intent_of_task(old.id);
        old.is_current = false;
        let (mut new, is_new) = self.find(live, owner)?;
        if new.id == old.id {
            new.intent.clone_from(&old.intent);
        }
        if let Some(intent) = self.intent.as_deref().map(str::trim).filter(|intent| !intent.is_empty()) {
            new.intent = Some(intent.to_owned());
        }
        new.owner = owner;
        new.is_current = true;
        let intent = new.intent.clone();
        let rows = if new.id == old.id { vec![new] } else { vec![old, new] };
        live.journal.write(|journal| {
            for row in &rows {
                journal.save_task(row)?;
                if let Some(branch) = &row.branch {
                    journal.give_branch(branch, row.id)?;
                }
            }
            Ok(())
        })?;
        roster.tasks.put(rows);
        roster.update(owner, |session| {
            // A prompt goes on standing in for an intent until one is given.
            if intent.is_some() || !session.intent_is_prompt {
                session.intent = intent;
                session.intent_is_prompt = false;
            }
        });
        live.ledger.save_unsaved()?;
        Ok(is_new)
    }
}

impl SwitchTask {
    /// Returns the task of that name, and whether it is new.
    fn find(&self, live: &Live, owner: SessionId) -> Result<(Task, bool)> {
        let roster = &live.roster;
        let name = &self.name;
        if roster.find(name) == Some(owner) {
            return Ok((row_of(live, owner), false));
        }
        if name.parse::<SessionName>().is_err() {
            return Err(Error::usage(format!("\"{}\" can't name a task", text::clip(&text::line(name), 100)))
                .hint("Choose a name that a session could have, such as fix-login."));
        }
        if let Some(task) = roster.tasks.named(name).filter(|task| task.id.is_named_task()) {
            // Whoever comes next may take over the task of an agent that has ended.
            let is_free = task.owner.is_agent() && owner.is_agent() && roster.state(task.owner) == SessionState::Ended;
            if task.owner == owner || is_free {
                return Ok((task, false));
            }
            return Err(
                Error::new(format!("the task {name} is {}'s", roster.name(task.owner))).hint("Choose another name.")
            );
        }
        if roster.find(name).is_some() {
            return Err(Error::new(format!("{name} is the name of a session, and so of its first task"))
                .hint("Choose another name."));
        }
        // A branch that `publish --branch` or `unmount` has started becomes a task of its own.
        let with_prefix = format!("{}{name}", live.config.publish.branch_prefix);
        let rows = live.journal.read()?.publishes()?;
        let row =
            rows.into_iter().rfind(|row| row.session == owner && (row.branch == *name || row.branch == with_prefix));
        let is_new = row.is_none();
        let intent = row.as_ref().and_then(|row| row.details.as_ref()?.intent.clone());
        let id = roster.tasks.next_id(owner);
        Ok((
            Task { id, name: name.clone(), owner, branch: row.map(|row| row.branch), intent, is_current: false },
            is_new,
        ))
    }
}

/// A session's own task has no row until the session first leaves it.
fn row_of(live: &Live, id: SessionId) -> Task {
    let own = Task { id, name: live.roster.name(id), owner: id, branch: None, intent: None, is_current: false };
    live.roster.tasks.get(id).unwrap_or(own)
}
