//! What the daemon does for a session that works apart, whose files it never sees.

use std::sync::Arc;

use nix::errno::Errno;
use serde::{Deserialize, Serialize};

use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::rules::{Error, Result, SessionId, SessionName, text};
use crate::store::apart::Folder;
use crate::store::journal::TakeBack;
use crate::system::caller::Caller;
use crate::work::team::hooks::{Event, Hook};

const BRIEFING: &str = "\
Nobody else's unfinished work is in your files, and yours isn't in theirs. Tests and git see only your work. Your \
commits and branches stay here, and your files are kept when you stop.
- ortak intent 'TEXT': say what you are doing
- ortak status: who is where, and where your work would clash with theirs
- ortak tell NAME 'TEXT': send a message
- ortak publish: put your files, committed or not, on your own branch";

/// Fails if a run with this name would make one session of two, of which one works apart.
#[derive(Serialize, Deserialize)]
pub struct RequireFree {
    pub name: SessionName,
    pub is_apart: bool,
}

impl Request for RequireFree {
    type Reply = ();
    const NAME: &str = "require-free";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        let roster = &live.roster;
        let Some(id) = roster.find(self.name.as_str()) else { return Ok(()) };
        if is_running_apart(live, id) {
            return Err(already_running(&self.name));
        }
        // An agent may step aside itself, for a command that needs quiet.
        if self.is_apart
            && roster.state(id) != SessionState::Ended
            && roster.outlasts(id, caller.process.id)
            && roster.lead(live.command(caller)?.session) != id
        {
            return Err(already_running(&self.name));
        }
        Ok(())
    }
}

/// Says that what a task had parked from the checkout is in its view now, and so is parked no longer there.
#[derive(Serialize, Deserialize)]
pub struct MovedApart {
    pub task: String,
}

impl Request for MovedApart {
    type Reply = ();
    const NAME: &str = "moved-apart";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        let task = live.roster.shipper(Some(&self.task), &live.command(caller)?)?;
        if !Folder::of(&live.store, task, &self.task).is_running() {
            return Err(Error::new(format!("{} isn't running apart", text::line(&self.task))));
        }
        live.callers.require_git_access(caller, &live.checkout.common_dir)?;
        live.journal.write(|journal| journal.end_parking(task, TakeBack::Settled))
    }
}

pub(super) fn already_running(name: &SessionName) -> Error {
    Error::with_errno(Errno::EBUSY, format!("{name} is already running: let it end first, or choose another name"))
}

fn is_running_apart(live: &Live, session: SessionId) -> bool {
    let task = live.roster.task_of(session);
    Folder::of(&live.store, task, &live.roster.name(task)).is_running()
}

/// Returns what a model is told at its start, if its session works apart.
pub fn briefing(live: &Live, session: SessionId) -> Option<String> {
    if !is_running_apart(live, session) {
        return None;
    }
    Some(format!(
        "ortak: you are {}, working apart from a checkout that others share.\n{BRIEFING}",
        live.roster.name(session)
    ))
}

/// Takes out of a hook all that it says about files. They are the view's, so reading them is no seeing of the
/// checkout's, and the gate has no say in writing them.
pub fn forget_files(hook: &mut Hook) {
    hook.recorded.clear();
    match &mut hook.event {
        Event::Before { call, quotes, outcomes, .. } => {
            call.reads = None;
            call.writes.clear();
            quotes.clear();
            outcomes.clear();
        }
        Event::After { read, output, may_be_cut, .. } => {
            *read = None;
            *may_be_cut = false;
            output.clear();
        }
        _ => {}
    }
}
