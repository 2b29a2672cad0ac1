//! `ortak tell` sends a message, and `ortak inbox` reads a session's messages.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::rules::{Error, Result, SessionId, Time, text};
use crate::store::journal::{Message, MessageId};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct Tell {
    /// A session, or `all` for the person and every agent that is still at work.
    pub to: String,
    pub text: String,
}

impl Request for Tell {
    /// The names of the recipients.
    type Reply = Vec<String>;
    const NAME: &str = "tell";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        text::check_length("a message", &self.text)?;
        let actor = &live.command(caller)?;
        let to = if self.to == "all" {
            let mut everyone: Vec<_> = live.roster.agents().into_iter().map(|session| session.id).collect();
            everyone.retain(|&id| live.roster.state(id) != SessionState::Ended);
            everyone.push(SessionId::HUMAN);
            everyone.retain(|&id| id != actor.session);
            everyone
        } else {
            vec![live.roster.heir(live.roster.named(&self.to)?)]
        };
        if to == [SessionId::UNKNOWN] {
            return Err(Error::new("unknown stands for changes with no author, and reads no messages")
                .hint("Tell human instead."));
        }
        live.journal.write(|journal| {
            for &recipient in &to {
                journal.add_message(recipient, Some(actor.session), &self.text, None, None)?;
            }
            Ok(())
        })?;
        Ok(to.into_iter().map(|id| live.roster.name(id)).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Inbox {
    pub session: Option<String>,
    pub read_too: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Mail {
    pub id: MessageId,
    pub time: Time,
    /// The sender's name, which is `ortak` for a message that no session wrote.
    pub from: String,
    pub text: String,
}

impl Mail {
    pub fn new(live: &Live, message: Message) -> Self {
        let from = message.from.map_or("ortak".to_owned(), |from| live.roster.name(from));
        Self { id: message.id, time: message.time, from, text: message.text }
    }
}

/// The text is safe to print. Its later lines are indented, so that one message can't pass for two.
impl std::fmt::Display for Mail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.time, self.from, text::block(self.text.trim_end()).replace('\n', "\n    "))
    }
}

/// Returns a session's unread messages, oldest first. Errors and regions run out with no event, so this is where that
/// is noticed and told.
pub fn unread(live: &Live, session: SessionId) -> Result<Vec<Message>> {
    drop(live.refusals.errors.lock()?);
    crate::engine::refusal::unread(&live.ledger, session)
}

impl Request for Inbox {
    /// The messages, and how to mark them read once they are printed. Another session's stay unread.
    type Reply = (Vec<Mail>, Option<MarkRead>);
    const NAME: &str = "inbox";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = &live.command(caller)?;
        let session = live.roster.named_or_own(self.session.as_deref(), actor)?;
        let unread = unread(live, session)?;
        let mark = match unread.last() {
            Some(last) if session == actor.session => Some(MarkRead(last.id)),
            _ => None,
        };
        let messages = if self.read_too { live.journal.read()?.messages(session, true)? } else { unread };
        Ok((messages.into_iter().map(|message| Mail::new(live, message)).collect(), mark))
    }
}

#[derive(Serialize, Deserialize)]
pub struct MarkRead(MessageId);

impl Request for MarkRead {
    type Reply = ();
    const NAME: &str = "mark-read";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        let actor = &live.command(caller)?;
        live.journal.write(|journal| journal.mark_read(actor.session, self.0))
    }
}
