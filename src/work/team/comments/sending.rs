//! Stores comments, and tells of them in the same transaction.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::listing::{Listed, Place, parties};
use super::target::Target;
use crate::engine::ledger;
use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::rules::{Error, Result, SessionId, text};
use crate::store::journal::{Thread, ThreadId, ThreadState};
use crate::system::caller::Caller;

/// Starts a thread.
#[derive(Serialize, Deserialize)]
pub struct Open {
    pub target: Target,
    pub text: String,
    pub is_draft: bool,
}

/// Adds to a thread, or changes its state, or both.
#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub id: ThreadId,
    pub text: Option<String>,
    pub state: Option<ThreadState>,
}

/// Sends all of the caller's drafts, in one message to each recipient.
#[derive(Serialize, Deserialize)]
pub struct SendReview {
    pub summary: Option<String>,
}

/// Deletes one of the caller's drafts.
#[derive(Serialize, Deserialize)]
pub struct Discard(pub ThreadId);

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub ids: Vec<ThreadId>,
    pub told: Vec<Recipient>,
}

#[derive(Serialize, Deserialize)]
pub struct Recipient {
    pub name: String,
    /// It reads nothing unless it is started again.
    pub has_ended: bool,
}

impl Recipient {
    pub(super) fn of(live: &Live, session: SessionId) -> Self {
        Self { name: live.roster.name(session), has_ended: live.roster.state(session) == SessionState::Ended }
    }

    pub fn warning(&self) -> Option<String> {
        let name = &self.name;
        if !self.has_ended {
            return None;
        }
        Some(format!(
            "{name} has ended, so nobody is reading. Comments are kept, and {name} gets them if it starts again."
        ))
    }
}

impl Sent {
    fn new(live: &Live, ids: Vec<ThreadId>, told: impl IntoIterator<Item = SessionId>) -> Self {
        Self { ids, told: told.into_iter().map(|session| Recipient::of(live, session)).collect() }
    }
}

fn require_words(words: &str) -> Result<()> {
    if words.trim().is_empty() {
        return Err(Error::usage("the comment is empty").hint("Write something, then send it."));
    }
    text::check_length("a comment", words)
}

fn find_thread(live: &Live, id: ThreadId, reader: SessionId) -> Result<Thread> {
    match live.journal.read()?.thread(id)? {
        Some(thread) if thread.state != ThreadState::Draft || thread.opener == reader => Ok(thread),
        _ => Err(no_thread(id)),
    }
}

fn no_thread(id: ThreadId) -> Error {
    Error::new(format!("there is no comment {}", id.0)).hint("`ortak comment` lists the open ones.")
}

fn wording(id: ThreadId, place: &Place, words: &str) -> String {
    format!("Comment {} on {place}\n{}{}", id.0, place.quotation(), words.trim())
}

fn how_to_answer(id: &str) -> String {
    format!("To answer: ortak reply {id} 'TEXT', with --resolve once it is dealt with.")
}

impl Request for Open {
    type Reply = Sent;
    const NAME: &str = "comment";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Sent> {
        require_words(&self.text)?;
        let actor = live.command(caller)?;
        let target = &self.target;
        // A wrong path or line must not start a history for the file.
        target.look(live, |weave| target.address(live, &actor, weave))?;
        let id = match target.file.or(live.ledger.find(&target.path)?) {
            Some(id) => id,
            None => ledger::prepare(&mut live.ledger.lock_path(&target.path)?, &target.path)?,
        };
        let found = live.ledger.with_file(id, |file| {
            let addressed = target.address(live, &actor, &file.weave)?;
            // The thread names its line, so the last landing must not be amended, which would number the lines anew.
            file.seal_regardless();
            Ok((Place::of(live, &file.weave, addressed.line), addressed))
        })?;
        let (place, addressed) = found.ok_or_else(|| Error::new(format!("{} has just gone", target.path)))?;
        let thread = Thread {
            id: ThreadId::default(),
            file: id,
            line: addressed.line,
            is_removal: addressed.is_removal,
            task: addressed.task,
            recipient: addressed.recipient,
            opener: actor.session,
            state: if self.is_draft { ThreadState::Draft } else { ThreadState::Open },
        };
        let heir = live.roster.heir(thread.recipient);
        let told = if self.is_draft || heir == actor.session { None } else { Some(heir) };
        let id = live.journal.write(|journal| {
            let id = journal.add_thread(&thread)?;
            journal.add_comment(id, actor.session, self.text.trim())?;
            if let Some(to) = told {
                let message = format!("{}\n{}", wording(id, &place, &self.text), how_to_answer(&id.0.to_string()));
                journal.add_message(to, Some(actor.session), &message, None, None)?;
            }
            Ok(id)
        })?;
        Ok(Sent::new(live, vec![id], told))
    }
}

impl Request for Reply {
    type Reply = Sent;
    const NAME: &str = "reply";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Sent> {
        if self.text.is_some() || self.state.is_none() {
            require_words(self.text.as_deref().unwrap_or_default())?;
        }
        let sender = live.command(caller)?.session;
        let id = self.id;
        let thread = find_thread(live, id, sender)?;
        if thread.state == ThreadState::Draft || self.state == Some(ThreadState::Draft) {
            return Err(Error::new(format!("comment {} is a draft", id.0)).hint("First: ortak comment --send"));
        }
        let place = Listed::of(live, &thread)?.ok_or_else(|| no_thread(id))?.info.place;
        let is_reopened = self.state == Some(ThreadState::Open) && thread.state == ThreadState::Resolved;
        let mut told = BTreeSet::new();
        // That a thread is resolved is no reason to interrupt an agent.
        if self.text.is_some() || is_reopened {
            told.extend(parties(live, &thread)?.into_iter().map(|party| live.roster.heir(party)));
            told.remove(&sender);
        }
        let verb = match self.state {
            Some(ThreadState::Resolved) => "Resolved",
            _ if is_reopened => "Reopened",
            _ => "Reply to",
        };
        let words = self.text.as_deref().map(str::trim);
        let mut message = format!("{verb} comment {} on {place}\n{}", id.0, words.unwrap_or_default());
        if self.state.unwrap_or(thread.state) == ThreadState::Open {
            message = format!("{}\n{}", message.trim_end(), how_to_answer(&id.0.to_string()));
        }
        live.journal.write(|journal| {
            if let Some(words) = words {
                journal.add_comment(id, sender, words)?;
            }
            if let Some(state) = self.state {
                journal.set_thread_state(id, state)?;
            }
            for &to in &told {
                journal.add_message(to, Some(sender), &message, None, None)?;
            }
            Ok(())
        })?;
        Ok(Sent::new(live, vec![id], told))
    }
}

impl Request for SendReview {
    type Reply = Sent;
    const NAME: &str = "send-review";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Sent> {
        if let Some(summary) = &self.summary {
            require_words(summary)?;
        }
        let sender = live.command(caller)?.session;
        let mut drafts = live.journal.read()?.unresolved_threads()?;
        drafts.retain(|thread| thread.state == ThreadState::Draft && thread.opener == sender);
        let mut ids = Vec::new();
        let mut parts = BTreeMap::<SessionId, Vec<String>>::new();
        for draft in &drafts {
            let Some(Listed { info, .. }) = Listed::of(live, draft)? else { continue };
            let words = info.comments.first().map_or("", |comment| &comment.text);
            parts.entry(live.roster.heir(draft.recipient)).or_default().push(wording(draft.id, &info.place, words));
            ids.push(draft.id);
        }
        if ids.is_empty() {
            return Err(
                Error::new("you have no drafts to send").hint("Write one: ortak comment PATH:LINE TEXT --draft")
            );
        }
        parts.remove(&sender);
        live.journal.write(|journal| {
            for &id in &ids {
                journal.set_thread_state(id, ThreadState::Open)?;
            }
            for (&to, comments) in &parts {
                let mut paragraphs = vec![format!("A review with {}.", text::count(comments.len(), "comment"))];
                paragraphs.extend(self.summary.iter().map(|summary| summary.trim().to_owned()));
                paragraphs.extend(comments.iter().cloned());
                paragraphs.push(how_to_answer("NUMBER"));
                journal.add_message(to, Some(sender), &paragraphs.join("\n\n"), None, None)?;
            }
            Ok(())
        })?;
        Ok(Sent::new(live, ids, parts.into_keys()))
    }
}

impl Request for Discard {
    type Reply = Sent;
    const NAME: &str = "discard-draft";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Sent> {
        let id = self.0;
        if find_thread(live, id, live.command(caller)?.session)?.state != ThreadState::Draft {
            return Err(Error::new(format!("comment {} has been sent", id.0))
                .hint(format!("To close it: ortak reply {} --resolve", id.0)));
        }
        live.journal.write(|journal| journal.remove_thread(id))?;
        Ok(Sent::new(live, vec![id], None))
    }
}
