//! Decides when an idle agent is woken.
//!
//! A **waker** is an `ortak hook --wait` that outlives a turn. It asks here now and then, and when it is told to, it
//! gives its harness a prompt. That prompt only starts a turn. The news comes with the turn's first hook, like any other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::rules::{Result, SessionId, text};
use crate::system::caller::{Caller, Conversation, Harness, Phase, ProcessId};
use crate::work::team::messages::unread;

/// A waker's question. It is no activity of the session.
#[derive(Serialize, Deserialize)]
pub struct ShouldWake {
    pub harness: Harness,
    pub conversation: String,
}

#[derive(Serialize, Deserialize)]
pub enum Waking {
    NotYet,
    /// No hook has spoken for the conversation, though one may be about to.
    Unknown,
    /// The waker has nothing more to do.
    Never,
    Now {
        prompt: String,
        /// The harness's process.
        host: Option<ProcessId>,
    },
}

impl Request for ShouldWake {
    type Reply = Waking;
    const NAME: &str = "should-wake";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Waking> {
        let is_borrowed = live.callers.runner_of(caller).is_some_and(|runner| runner != self.harness);
        if live.config.wake.limit == 0 || is_borrowed {
            return Ok(Waking::Never);
        }
        let Some(own) = live.callers.conversations.lock().get(&self.conversation).cloned() else {
            return Ok(Waking::Unknown);
        };
        let session = live.roster.named(own.name.as_str())?;
        let host = own.place.host;
        let state = live.roster.state(session);
        let is_over = own.phase == Phase::Over || state == SessionState::Ended;
        if is_over || host.is_some_and(|host| !host.is_alive()) || !is_newest_waker(live, session, &own, caller) {
            return Ok(Waking::Never);
        }
        if own.phase == Phase::Idle && state == SessionState::Idle && take_waking(live, session)? {
            return Ok(Waking::Now {
                prompt: notice("There is news for you. If it isn't here, run: ortak inbox"),
                host,
            });
        }
        for teammate in idle_teammates(live, &own) {
            if take_waking(live, live.roster.named(teammate.name.as_str())?)? {
                return Ok(Waking::Now { prompt: prompt_for_lead(&teammate), host });
            }
        }
        Ok(Waking::NotYet)
    }
}

/// The tag marks a prompt as none of the person's.
fn notice(words: &str) -> String {
    format!("<ortak>{words}</ortak>")
}

/// The end of each turn starts a waker, and the earlier ones give way to it.
fn is_newest_waker(live: &Live, session: SessionId, conversation: &Conversation, waker: &Caller) -> bool {
    let asking = waker.process.id;
    let mut pending = live.refusals.untold.of(session);
    let newest = pending.wakers.entry(conversation.id.clone()).or_insert(asking);
    if (asking.started, asking.pid) > (newest.started, newest.pid) {
        *newest = asking;
    }
    *newest == asking
}

/// The teammates inside this conversation's process. A prompt can't reach those, so their lead is asked to wake them.
fn idle_teammates(live: &Live, lead: &Conversation) -> Vec<Conversation> {
    let mut idle = Vec::new();
    for other in live.callers.conversations.lock().all() {
        let is_inside = other.is_subagent() && other.lead == lead.name && other.place.host == lead.place.host;
        if is_inside && other.phase == Phase::Idle {
            idle.push(other.clone());
        }
    }
    idle
}

fn prompt_for_lead(teammate: &Conversation) -> String {
    let session = teammate.name.as_str();
    let name = session.strip_prefix(&format!("{}.", teammate.lead)).unwrap_or(session);
    notice(&format!("Your teammate {name} is idle, and has news. Use SendMessage to tell it to run: ortak inbox"))
}

/// Says whether the session is to be woken now, and counts that. A message wakes it only once.
///
/// A turn costs money, so without a word from the person only `wake.limit` wakings come in a row.
fn take_waking(live: &Live, session: SessionId) -> Result<bool> {
    if unread(live, session)?.is_empty() || live.journal.read()?.waking_messages(session)?.is_empty() {
        return Ok(false);
    }
    let limit = live.config.wake.limit;
    let name = live.roster.name(session);
    live.journal.write(|journal| {
        let messages = journal.waking_messages(session)?;
        journal.spend_waking_messages(session)?;
        if messages.is_empty() {
            return Ok(false);
        }
        if messages.iter().any(|message| message.from == Some(SessionId::HUMAN)) {
            journal.forget_wakings(session)?;
            return Ok(true);
        }
        let in_a_row = journal.count_waking(session)?;
        if in_a_row == limit + 1 {
            let news = format!(
                "{name} has news and stays idle, since it has been woken {} in a row (wake.limit). To wake it: ortak tell {name} 'Go on'",
                text::count(limit as usize, "time")
            );
            journal.add_waking_message(SessionId::HUMAN, &news)?;
        }
        Ok(in_a_row <= limit)
    })
}

/// The person has given this session a prompt, so it and its teammates may be woken again.
pub fn start_count_anew(live: &Live, session: SessionId) -> Result<()> {
    let mut team = live.roster.agents();
    team.retain(|agent| agent.id == session || (agent.parent == Some(session) && !agent.is_subagent));
    live.journal.write(|journal| {
        for agent in &team {
            journal.forget_wakings(agent.id)?;
        }
        Ok(())
    })
}
