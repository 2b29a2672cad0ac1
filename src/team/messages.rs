//! `tell` and `inbox`.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result, SessionId, Time, text};
use crate::caller::Caller;
use crate::journal::{Message, MessageId};
use crate::workspace::{Live, Request, SessionState, Workspace};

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
        live.command(caller, |workspace, actor| {
            let to = if self.to == "all" {
                let agents = workspace
                    .agents()
                    .into_iter()
                    .map(|session| session.id)
                    .filter(|&id| workspace.state(id) != SessionState::Ended);
                agents.chain([SessionId::HUMAN]).filter(|&id| id != actor.session).collect()
            } else {
                vec![workspace.heir(workspace.session_named(&self.to)?)]
            };
            if to == [SessionId::UNKNOWN] {
                return Err(Error::new("unknown stands for changes with no author, and reads no messages")
                    .hint("Tell human instead."));
            }
            workspace.transact(|workspace| {
                to.iter().try_for_each(|&to| workspace.send(to, Some(actor.session), self.text.clone()))
            })?;
            Ok(to.into_iter().map(|id| workspace.name(id).to_owned()).collect())
        })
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
    /// `ortak` for a message that no session wrote.
    pub from: String,
    pub text: String,
}

impl Mail {
    pub fn new(workspace: &Workspace, message: Message) -> Self {
        let from = message.from.map_or("ortak", |from| workspace.name(from)).to_owned();
        Self { id: message.id, time: message.time, from, text: message.text }
    }
}

/// Safe to print. Later lines are indented, so that a message can't pass for two.
impl std::fmt::Display for Mail {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}: {}", self.time, self.from, text::block(self.text.trim_end()).replace('\n', "\n    "))
    }
}

impl Request for Inbox {
    /// The messages, and how to mark them read once they are printed. Another session's stay unread.
    type Reply = (Vec<Mail>, Option<MarkRead>);
    const NAME: &str = "inbox";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.command(caller, |workspace, actor| {
            let session = workspace.session_or_own(self.session.as_deref(), actor)?;
            let unread = workspace.unread(session)?;
            let mark = unread.last().filter(|_| session == actor.session).map(|last| MarkRead(last.id));
            let messages = if self.read_too { workspace.journal.messages(session, true)? } else { unread };
            Ok((messages.into_iter().map(|message| Mail::new(workspace, message)).collect(), mark))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub struct MarkRead(MessageId);

impl Request for MarkRead {
    type Reply = ();
    const NAME: &str = "mark-read";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        live.command(caller, |workspace, actor| workspace.journal.mark_read(actor.session, self.0))
    }
}
