//! Lists the reported errors, hands them on and clears them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::matcher::Output;
use crate::engine::live::{Live, Request};
use crate::rules::{Error, Result, Time, text};
use crate::store::journal::{ErrorId, ErrorState, ReportedError};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct ErrorInfo {
    pub id: ErrorId,
    pub owner: String,
    pub open: bool,
    pub state: ErrorState,
    /// Why it has this owner, or why it lapsed.
    pub reason: String,
    pub reporter: String,
    pub time: Time,
    pub closed: Option<Time>,
    pub command: Option<String>,
    pub headline: String,
    pub text: String,
}

/// Asks for the errors, oldest first.
#[derive(Serialize, Deserialize)]
pub struct Errors {
    pub only_open: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Assign {
    /// The error's number, as it was typed.
    pub id: String,
    pub session: String,
}

#[derive(Serialize, Deserialize)]
pub struct Resolve {
    pub all: bool,
    pub session: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Resolution {
    pub resolved: Vec<ErrorInfo>,
    pub open: Vec<ErrorInfo>,
}

impl ErrorInfo {
    pub(super) fn of(live: &Live, error: &ReportedError) -> Self {
        Self {
            id: error.id,
            owner: live.roster.name(error.owner),
            open: error.state == ErrorState::Open,
            state: error.state,
            reason: error.reason.clone(),
            reporter: live.roster.name(error.reporter),
            time: error.time,
            closed: error.closed,
            command: error.command.clone(),
            headline: Output::new(error.text.as_bytes()).headline(),
            text: error.text.clone(),
        }
    }
}

pub fn list(live: &Live, only_open: bool) -> Result<Vec<ErrorInfo>> {
    // Taking the lock passes on the errors whose owners have left.
    drop(live.refusals.errors.lock()?);
    Ok(live.journal.read()?.errors(only_open)?.iter().map(|error| ErrorInfo::of(live, error)).collect())
}

impl Request for Errors {
    type Reply = Vec<ErrorInfo>;
    const NAME: &str = "errors";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller)?;
        list(live, self.only_open)
    }
}

impl Request for Assign {
    type Reply = ErrorInfo;
    const NAME: &str = "assign";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<ErrorInfo> {
        let actor = &live.command(caller)?;
        let mut open = live.refusals.errors.lock()?;
        let Some(error) = open.iter().find(|error| self.id.parse() == Ok(error.id.0)).cloned() else {
            let ids: Vec<_> = open.iter().map(|error| error.id.0.to_string()).collect();
            let valid = if ids.is_empty() {
                "No error is open; `ortak errors` lists the closed ones.".to_owned()
            } else {
                format!("The open errors are: {}", ids.join(", "))
            };
            let typed = text::clip(&text::line(&self.id), 40);
            return Err(Error::new(format!("there is no open error {typed}")).hint(valid));
        };
        let owner = live.roster.named(&self.session)?;
        if !live.roster.is_present(owner) {
            let agents = live.roster.agents();
            let present = agents.iter().filter(|agent| live.roster.is_present(agent.id));
            let names: Vec<_> = present.map(|agent| &agent.name[..]).chain(["human"]).collect();
            return Err(Error::new(format!("{} isn't active, so it can't fix an error", live.roster.name(owner)))
                .hint(format!("Choose one of: {}", text::clip(&names.join(", "), 1000))));
        }
        let former = error.owner;
        let by = live.roster.name(actor.session);
        let error = open.assign(error, owner, format!("{by} assigned it"), Some(actor.session))?;
        if former != owner && former != actor.session {
            live.roster.send(former, None, &format!("{by} gave your error {} to {}.", error.id.0, self.session))?;
        }
        Ok(ErrorInfo::of(live, &error))
    }
}

impl Request for Resolve {
    type Reply = Resolution;
    const NAME: &str = "resolved";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Resolution> {
        let actor = &live.command(caller)?;
        let owner = live.roster.named_or_own(self.session.as_deref(), actor)?;
        if self.all || owner != actor.session {
            live.roster.require_person(actor, "clear others' errors")?;
        }
        let mut open = live.refusals.errors.lock()?;
        let mut errors = open.to_vec();
        errors.retain(|error| self.all || error.owner == owner);
        if errors.is_empty()
            && let Some(anothers) = open.first()
        {
            let name = live.roster.name(owner);
            let other = live.roster.name(anothers.owner);
            return Err(Error::new(format!("{name} owns no open error, and the line stays stopped for {other}"))
                .hint("Take an error over with `ortak assign ID SESSION`. A person can run `ortak resolved --all`."));
        }
        let mut resolved = Vec::new();
        for error in errors {
            let error = open.close(error, ErrorState::Resolved, Some(actor.session))?;
            resolved.push(ErrorInfo::of(live, &error));
        }
        drop(open);
        Ok(Resolution { resolved, open: list(live, true)? })
    }
}
