//! Finds the session that a hook speaks for, making one for a new conversation or subagent.

use parking_lot::Mutex;

use super::event::{Event, Hook};
use crate::engine::ledger;
use crate::engine::live::Live;
use crate::rules::{Result, SessionId, SessionName, text};
use crate::store::journal::Hooks;
use crate::system::caller::{Caller, Conversation, Harness, Identity, Phase};

/// Leaves room in a name for a subagent's number.
const MAX_LEAD_NAME: usize = 90;

/// Keeps two subagents that start at once from getting one number. It comes before every other lock.
static NAMING: Mutex<()> = Mutex::new(());

pub struct Seat {
    pub own: Conversation,
    /// No hook has ever spoken for it.
    pub is_new: bool,
}

/// `None` where ortak can't tell whose writes the conversation's would be, or has nothing to do.
pub fn find(live: &Live, caller: &Caller, hook: &Hook) -> Result<Option<Seat>> {
    let known = |id: &str| live.callers.conversations.lock().get(id).cloned();
    let is_current = |known: &Conversation| match (known.place.host, &caller.identity) {
        (Some(host), _) => host.is_alive(),
        (None, Identity::Agent(name)) => *name == known.name,
        (None, _) => false,
    };
    // A conversation that starts again may have moved to another process.
    let starts = hook.event == Event::Start && hook.subagent.is_none();
    let lead = match known(&hook.conversation).filter(|known| !starts && is_current(known)) {
        Some(known) if known.phase == Phase::Over && matches!(hook.event, Event::End { .. }) => return Ok(None),
        Some(own) => Seat { own, is_new: false },
        None => {
            let earlier = earlier_name(live, &hook.conversation)?;
            let Some(own) = live.callers.name_conversation(caller, &hook.conversation, earlier.clone()) else {
                return Ok(None);
            };
            let seat = Seat { is_new: earlier.as_ref() != Some(&own.name), own };
            seat.take(live, hook.harness)?;
            seat
        }
    };
    let Some(id) = &hook.subagent else { return Ok(Some(lead)) };
    let known = known(id).filter(|known| (&known.lead, known.place.host) == (&lead.own.name, lead.own.place.host));
    let is_last = matches!(hook.event, Event::Stop { .. } | Event::End { .. });
    if let Some(own) = known {
        return Ok((!is_last || own.phase != Phase::Over).then_some(Seat { own, is_new: false }));
    }
    let _naming = NAMING.lock();
    let prefix = format!("{}.", text::clip(lead.own.name.as_str(), MAX_LEAD_NAME).trim_end_matches(['…', '.']));
    let earlier = earlier_name(live, id)?.filter(|name| name.as_str().starts_with(&prefix));
    // Claude Code also reports the end of helpers of its own, which never started.
    if earlier.is_none() && is_last {
        return Ok(None);
    }
    let unused = (1..).map(|number| format!("{prefix}{number}")).find(|name| live.roster.named(name).is_err());
    let is_new = earlier.is_none();
    let name = earlier.map_or_else(|| unused.unwrap_or_default().parse(), Ok)?;
    let seat = Seat { own: Conversation::new(id.clone(), name, lead.own.name, lead.own.place), is_new };
    seat.take(live, hook.harness).map(|()| Some(seat))
}

fn earlier_name(live: &Live, conversation: &str) -> Result<Option<SessionName>> {
    Ok(live.journal.read()?.conversation(conversation)?.and_then(|id| live.roster.name(id).parse().ok()))
}

impl Seat {
    fn take(&self, live: &Live, harness: Harness) -> Result<()> {
        let id = self.enter(live, harness)?;
        live.ledger.save_unsaved()?;
        live.journal.write(|journal| journal.save_conversation(&self.own.id, id))?;
        live.callers.add_conversation(self.own.clone());
        Ok(())
    }

    /// Notes activity of the session and of its lead.
    pub fn enter(&self, live: &Live, harness: Harness) -> Result<SessionId> {
        let enter = |name| {
            let id = ledger::enter(&live.ledger, name, Some(harness.name()))?;
            live.roster.update(id, |session| session.hooks = Hooks::Heard);
            // A server's conversation goes on when its client has left.
            self.own.place.lifeline.into_iter().filter(|it| it.is_alive()).for_each(|it| live.roster.tie(id, it));
            Result::<_>::Ok(id)
        };
        let lead = enter(&self.own.lead)?;
        if !self.own.is_subagent() {
            return Ok(lead);
        }
        let id = enter(&self.own.name)?;
        let intent = live.roster.session(lead).and_then(|lead| lead.intent.clone());
        live.roster.update(id, |session| {
            (session.parent, session.is_subagent) = (Some(lead), true);
            if session.intent.is_none() {
                (session.intent, session.intent_is_prompt) = (intent, true);
            }
        });
        Ok(id)
    }
}
