//! Every request that the daemon answers on its control file.

use std::sync::Arc;

use super::health::Heartbeat;
use super::stop::Stop;
use crate::caller::Caller;
use crate::live::{self, Live, Request};
use crate::publish;
use crate::queries;
use crate::story;
use crate::takeback;
use crate::team;

macro_rules! requests {
    ($($request:ty),* $(,)?) => {
        pub fn answer(frame: &[u8], live: &Live, caller: &Arc<Caller>) -> Vec<u8> {
            live::answer(frame, |name, body| {
                $(if name == <$request>::NAME {
                    return Some(live::serve::<$request>(body, live, caller));
                })*
                None
            })
        }
    };
}

requests![
    Heartbeat,
    Stop,
    live::TakeErrand,
    crate::sync::Incoming,
    queries::Audit,
    queries::Blame,
    queries::Catchup,
    queries::Deleted,
    queries::Diff,
    queries::FollowHead,
    queries::Force,
    queries::Forget,
    queries::Join,
    queries::Log,
    queries::Retry,
    queries::Run,
    queries::Seen,
    queries::Sessions,
    queries::SetIntent,
    queries::Show,
    queries::ShowRefused,
    queries::Status,
    queries::WhoAmI,
    queries::Work,
    story::ListFiles,
    story::OpenEvent,
    story::ReadFeed,
    story::ReadFile,
    story::TakeBoard,
    story::TakeRoster,
    takeback::DropWork,
    takeback::Park,
    takeback::Restore,
    takeback::Rewind,
    takeback::Undo,
    takeback::Unpark,
    team::handover::Claim,
    team::handover::Release,
    team::hooks::Hook,
    team::messages::Inbox,
    team::messages::MarkRead,
    team::messages::Tell,
    team::why::Why,
    publish::BareSurvey,
    publish::Borrow,
    publish::Contents,
    publish::TakeReview,
    publish::PeekSurvey,
    publish::Record,
    publish::Since,
    publish::TakeSurvey,
    crate::view::Keep,
    crate::team::errors::Assign,
    crate::team::errors::Errors,
    crate::team::errors::Resolve,
    crate::team::report::Report,
];
