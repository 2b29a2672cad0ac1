//! Every request that the daemon answers on its control file.

use std::sync::Arc;

use super::health::Heartbeat;
use super::stop::Stop;
use crate::engine::live::{self, Live, Request};
use crate::mount::fs::window;
use crate::rules::Result;
use crate::system::caller::Caller;
use crate::work::apart;
use crate::work::page;
use crate::work::publish;
use crate::work::queries;
use crate::work::takeback;
use crate::work::team;
use crate::work::view;

/// These say what the repository holds, which lifts the gate, or they end the protection of everyone. A caller that is
/// kept from changing the repository is believed in none of them.
const NEEDING_GIT: [&str; 8] = [
    crate::work::sync::Arrived::NAME,
    crate::work::sync::Incoming::NAME,
    publish::TakeReview::NAME,
    publish::Record::NAME,
    publish::RecordCheck::NAME,
    takeback::DropWork::NAME,
    queries::Forget::NAME,
    Stop::NAME,
];

fn admit(name: &str, live: &Live, caller: &Caller) -> Result<()> {
    if NEEDING_GIT.contains(&name) {
        live.callers.require_git_access(caller, &live.checkout.common_dir)?;
    }
    Ok(())
}

macro_rules! requests {
    (repeatable: [$($repeatable:ty),* $(,)?], once: [$($once:ty),* $(,)?] $(,)?) => {
        /// `begin` is called before a request that must not be made again if the daemon dies during it.
        pub fn answer(frame: &[u8], live: &Live, caller: &Arc<Caller>, begin: &mut dyn FnMut()) -> Vec<u8> {
            live::answer(frame, |frame| {
                $(if frame.name == <$repeatable>::NAME {
                    return Some(frame.serve::<$repeatable>(live, caller, || admit(frame.name, live, caller)));
                })*
                $(if frame.name == <$once>::NAME {
                    begin();
                    return Some(frame.serve::<$once>(live, caller, || admit(frame.name, live, caller)));
                })*
                None
            })
        }
    };
}

requests! {
    repeatable: [
        Heartbeat,
        Stop,
        live::TakeRenames,
        apart::MovedApart,
        apart::RequireFree,
        queries::Audit,
        queries::Blame,
        queries::Catchup,
        queries::Deleted,
        queries::Diff,
        queries::Force,
        queries::Join,
        queries::Log,
        queries::Run,
        queries::Seen,
        queries::Sessions,
        queries::SetIntent,
        queries::Show,
        queries::ShowRefused,
        queries::Parked,
        queries::Status,
        queries::WhoAmI,
        queries::Work,
        page::FindFiles,
        page::MarkFileRead,
        page::OpenEvent,
        page::ReadFeed,
        page::ReadFile,
        page::TakeBoard,
        page::TakeProgress,
        page::TakeRoster,
        team::comments::Foretell,
        team::comments::Threads,
        team::hooks::Hook,
        team::hooks::Receipt,
        team::hooks::UnknownShapes,
        team::hooks::ShouldWake,
        team::messages::Inbox,
        team::messages::MarkRead,
        publish::BareSurvey,
        publish::Contents,
        publish::TakeReview,
        publish::PeekSurvey,
        publish::RecordCheck,
        publish::Since,
        publish::TakeSurvey,
        publish::WithParkedBack,
        view::AskAboutServer,
        view::CloseView,
        view::OpenView,
        window::CloseWindow,
        window::OpenWindow,
        crate::work::team::errors::Errors,
    ],
    once: [
        crate::work::sync::Arrived,
        crate::work::sync::Incoming,
        apart::BringIn,
        queries::Forget,
        queries::MakeWay,
        queries::Retry,
        takeback::DropWork,
        takeback::Park,
        takeback::Restore,
        takeback::Rewind,
        takeback::Undo,
        takeback::Unpark,
        team::comments::Discard,
        team::comments::Open,
        team::comments::Reply,
        team::comments::SendReview,
        team::handover::Claim,
        team::handover::Release,
        team::messages::Tell,
        team::why::Why,
        publish::Borrow,
        publish::Record,
        team::tasks::SwitchTask,
        view::Keep,
        crate::work::team::errors::Assign,
        crate::work::team::errors::Resolve,
        crate::work::team::report::Report,
    ],
}
