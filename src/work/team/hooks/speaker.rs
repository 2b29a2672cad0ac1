//! Finds the session that a hook speaks for, making one for a new conversation or subagent.
//!
//! A **teammate** belongs to one of Claude Code's agent teams. It has a session under its own name, with its own regions
//! and branch. It runs inside its lead's process, as a subagent does, or else in a pane.

use parking_lot::Mutex;

use super::event::{Event, Hook};
use crate::engine::ledger;
use crate::engine::live::Live;
use crate::rules::{Result, SessionId, SessionName, text};
use crate::store::journal::Hooks;
use crate::system::caller::{Caller, Conversation, Harness, Identity, Phase};

/// A lead's name is cut to this length in its subagents' names, which leaves room for their numbers.
const MAX_LEAD_NAME: usize = 90;

/// Keeps two subagents that start at once from getting one number. Take this lock before any other.
static NAMING: Mutex<()> = Mutex::new(());

/// The conversation that a hook speaks for.
pub struct Speaker {
    pub own: Conversation,
    /// No hook has ever spoken for it.
    pub is_new: bool,
    /// It is a teammate inside its lead's process.
    pub is_teammate: bool,
}

/// Returns `None` where ortak can't tell whose writes the conversation's would be, or has nothing to do.
pub fn find(live: &Live, caller: &Caller, hook: &Hook) -> Result<Option<Speaker>> {
    let Some(lead) = find_lead(live, caller, hook)? else { return Ok(None) };
    match &hook.subagent {
        Some(id) => find_subagent(live, hook, lead.own, id),
        None => Ok(Some(lead)),
    }
}

/// Finds the conversation that the user started.
fn find_lead(live: &Live, caller: &Caller, hook: &Hook) -> Result<Option<Speaker>> {
    // A conversation that starts again may have moved to another process.
    let starts = hook.event == Event::Start && hook.subagent.is_none();
    if !starts
        && let Some(own) = known(live, &hook.conversation)
        && is_current(&own, caller)
    {
        if own.phase == Phase::Over && matches!(hook.event, Event::End { .. }) {
            return Ok(None);
        }
        return Ok(Some(Speaker { own, is_new: false, is_teammate: false }));
    }
    let earlier = earlier_name(live, &hook.conversation)?;
    let Some(mut own) = live.callers.name_conversation(caller, &hook.conversation, earlier.clone()) else {
        return Ok(None);
    };
    let _naming = NAMING.lock();
    let mut parent = None;
    if let Some(teammate) = live.callers.pane_teammate(caller) {
        // The pane is handed its lead's variable, which says no more than whose team it is in.
        let lead = earlier_name(live, &teammate.lead)?.unwrap_or(own.name);
        own.name = teammate_name(live, &lead, &teammate.name)?;
        own.lead = own.name.clone();
        own.place.variable = teammate.variable;
        parent = Some(ledger::enter(&live.ledger, &lead, None)?);
    }
    let speaker = Speaker { is_new: earlier.as_ref() != Some(&own.name), own, is_teammate: false };
    let id = speaker.register(live, hook.harness)?;
    if parent.is_some() {
        live.roster.update(id, |session| session.parent = parent);
    }
    Ok(Some(speaker))
}

fn find_subagent(live: &Live, hook: &Hook, lead: Conversation, id: &str) -> Result<Option<Speaker>> {
    let is_last = matches!(hook.event, Event::Stop { .. } | Event::End { .. });
    let is_teammate = hook.teammate.is_some();
    if let Some(own) = known(live, id)
        && live.callers.conversations.lock().is_under(&own, &lead)
    {
        if is_last && own.phase == Phase::Over {
            return Ok(None);
        }
        return Ok(Some(Speaker { own, is_new: false, is_teammate }));
    }
    let _naming = NAMING.lock();
    if let Some(given) = &hook.teammate {
        let name = teammate_name(live, &lead.name, given)?;
        let is_new = earlier_name(live, id)?.as_ref() != Some(&name);
        let speaker =
            Speaker { own: Conversation::new(id.to_owned(), name, lead.name, lead.place), is_new, is_teammate };
        speaker.register(live, hook.harness)?;
        return Ok(Some(speaker));
    }
    let delegator = delegator(live, &lead);
    let prefix = prefix_of(&delegator);
    let earlier = earlier_name(live, id)?.filter(|name| name.as_str().starts_with(&prefix));
    let is_new = earlier.is_none();
    // Claude Code also reports the end of helpers of its own, which never started.
    if is_new && is_last {
        return Ok(None);
    }
    let name = match earlier {
        Some(name) => name,
        None => unused_name(live, &prefix)?,
    };
    let speaker = Speaker { own: Conversation::new(id.to_owned(), name, delegator, lead.place), is_new, is_teammate };
    speaker.register(live, hook.harness)?;
    Ok(Some(speaker))
}

/// Finds whom a new subagent works for, which its hooks don't say. That is the lead, unless one of the teammates in its
/// process is waiting for a subagent that has yet to start.
fn delegator(live: &Live, lead: &Conversation) -> SessionName {
    let hosted: Vec<_> = match lead.place.host {
        Some(host) => live.callers.conversations.lock().hosted_by(host).cloned().collect(),
        None => Vec::new(),
    };
    let mut waiting = Vec::new();
    for member in hosted.iter().filter(|member| member.is_subagent() && member.lead == lead.name) {
        let is_teammate = live.roster.find(member.name.as_str()).is_some_and(|id| live.roster.lead(id) == id);
        // Only a call for a subagent has a description and no command.
        let asked = member.open_calls().filter(|call| call.note.is_some() && call.command.is_none()).count();
        let started = hosted.iter().filter(|other| other.lead == member.name && other.phase != Phase::Over).count();
        if is_teammate && asked > started {
            waiting.push(&member.name);
        }
    }
    if let [teammate] = waiting[..] { teammate.clone() } else { lead.name.clone() }
}

/// How the names start that are made from this lead's.
fn prefix_of(lead: &SessionName) -> String {
    format!("{}.", text::clip(lead.as_str(), MAX_LEAD_NAME).trim_end_matches(['…', '.']))
}

/// A teammate gets the name that its team calls it by. If that is someone else's, whose work it would inherit, its lead's
/// name goes in front.
fn teammate_name(live: &Live, lead: &SessionName, given: &str) -> Result<SessionName> {
    let prefix = prefix_of(lead);
    let lead = live.roster.find(lead.as_str());
    for candidate in [given.to_owned(), format!("{prefix}{given}")] {
        let is_free = match live.roster.find(&candidate).and_then(|id| live.roster.session(id)) {
            Some(session) => session.parent.is_some() && session.parent == lead && !session.is_subagent,
            None => live.roster.tasks.named(&candidate).is_none(),
        };
        if is_free && let Ok(name) = candidate.parse() {
            return Ok(name);
        }
    }
    unused_name(live, &prefix)
}

fn known(live: &Live, conversation: &str) -> Option<Conversation> {
    live.callers.conversations.lock().get(conversation).cloned()
}

/// Whether what is known of a conversation still holds: its process is alive, or else the caller has its name.
fn is_current(known: &Conversation, caller: &Caller) -> bool {
    match (known.place.host, &caller.identity) {
        (Some(host), _) => host.is_alive(),
        (None, Identity::Agent(name)) => *name == known.name,
        (None, _) => false,
    }
}

fn unused_name(live: &Live, prefix: &str) -> Result<SessionName> {
    let mut number = 1;
    while live.roster.named(&format!("{prefix}{number}")).is_ok() {
        number += 1;
    }
    format!("{prefix}{number}").parse()
}

fn earlier_name(live: &Live, conversation: &str) -> Result<Option<SessionName>> {
    Ok(live.journal.read()?.conversation(conversation)?.and_then(|id| live.roster.name(id).parse().ok()))
}

impl Speaker {
    fn register(&self, live: &Live, harness: Harness) -> Result<SessionId> {
        let id = self.enter(live, harness)?;
        live.ledger.save_unsaved()?;
        live.journal.write(|journal| journal.save_conversation(&self.own.id, id))?;
        live.callers.add_conversation(self.own.clone());
        Ok(id)
    }

    /// Notes activity of the session and of its lead.
    pub fn enter(&self, live: &Live, harness: Harness) -> Result<SessionId> {
        let lead = self.enter_as(live, harness, &self.own.lead)?;
        if !self.own.is_subagent() {
            return Ok(lead);
        }
        let id = self.enter_as(live, harness, &self.own.name)?;
        if self.is_teammate {
            live.roster.update(id, |session| session.parent = Some(lead));
            return Ok(id);
        }
        let intent = live.roster.session(lead).and_then(|lead| lead.intent.clone());
        live.roster.update(id, |session| {
            session.parent = Some(lead);
            session.is_subagent = true;
            if session.intent.is_none() {
                session.intent = intent;
                session.intent_is_prompt = true;
            }
        });
        Ok(id)
    }

    fn enter_as(&self, live: &Live, harness: Harness, name: &SessionName) -> Result<SessionId> {
        let id = ledger::enter(&live.ledger, name, Some(harness.name()))?;
        live.roster.update(id, |session| session.hooks = Hooks::Heard);
        // A server's conversation goes on when its client has left, so the session isn't tied to a dead process.
        if let Some(process) = self.own.place.lifeline
            && process.is_alive()
        {
            live.roster.tie(id, process);
        }
        Ok(id)
    }
}
