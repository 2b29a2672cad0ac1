//! Every request that the daemon answers on its control file.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::Result;
use crate::caller::Caller;
use crate::publish;
use crate::story;
use crate::team;
use crate::workspace::{self, Live, Request, queries};

macro_rules! requests {
    ($($request:ty),* $(,)?) => {
        pub fn answer(frame: &[u8], live: &Live, caller: &Arc<Caller>) -> Vec<u8> {
            workspace::answer(frame, |name, body| {
                $(if name == <$request>::NAME {
                    return Some(workspace::serve::<$request>(body, live, caller));
                })*
                None
            })
        }
    };
}

requests![
    Heartbeat,
    Stop,
    workspace::Audit,
    workspace::Forget,
    queries::Blame,
    queries::Catchup,
    queries::Diff,
    queries::FollowHead,
    queries::Force,
    queries::Incoming,
    queries::Join,
    queries::Log,
    queries::Publishes,
    queries::Restore,
    queries::Run,
    queries::Seen,
    queries::Sessions,
    queries::SetIntent,
    queries::Show,
    queries::ShowRefused,
    queries::Status,
    queries::Undo,
    queries::WhoAmI,
    queries::Work,
    story::ListFiles,
    story::OpenEvent,
    story::ReadFeed,
    story::ReadFile,
    story::TakeBoard,
    story::TakeRoster,
    team::handover::Claim,
    team::handover::Release,
    team::hooks::Hook,
    team::messages::Inbox,
    team::messages::MarkRead,
    team::messages::Tell,
    team::why::Why,
    publish::Contents,
    publish::PeekSurvey,
    publish::Record,
    publish::TakeSurvey,
    crate::team::errors::Assign,
    crate::team::errors::Errors,
    crate::team::errors::Resolve,
    crate::team::report::Report,
];

/// Whether the workspace can be reached. It is answered on demand, so that an idle daemon sleeps.
#[derive(Serialize, Deserialize)]
pub struct Heartbeat;

impl Request for Heartbeat {
    type Reply = bool;
    const NAME: &str = "heartbeat";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<bool> {
        Ok(live.comes_free_within(super::health::HEARTBEAT_LIMIT))
    }
}

/// Detaches the mount and closes the workspace.
#[derive(Serialize, Deserialize)]
pub struct Stop;

impl Request for Stop {
    type Reply = ();
    const NAME: &str = "stop";

    fn run(self, _: &Live, _: &Arc<Caller>) -> Result<()> {
        super::serve::stop()
    }
}
