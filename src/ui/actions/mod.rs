//! What the page can do. Each action is one of ortak's commands, run as a child of this process, so it makes the same
//! request with the rights of whoever started the page.
//!
//! `command.rs` turns an action's link into that command, and `preview.rs` finds out what it would do.

mod command;
mod preview;

use std::collections::VecDeque;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use strum::{Display, EnumString};

use super::link::Link;
use super::source::Source;
use crate::rules::{Context, Error, Result, Revision, text};
use crate::store::journal::{FileId, FileRead};
use crate::system::caller::SESSION_VARIABLE;
use crate::system::content::token;
use crate::work::page::MarkFileRead;

pub use command::CommandLine;
pub use preview::{Preview, Shown};

/// This many outcomes are remembered, so that a second click shows the first one's result and does nothing.
const REMEMBERED: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Comment,
    /// It stands in for a comment on what no weave has, such as work apart.
    Tell,
    Reply,
    Resolve,
    Reopen,
    Discard,
    /// It sends the drafts.
    Review,
    /// It marks a branch's file as read. That is the page's own business, so it has no command.
    Read,
    Check,
    Publish,
    Rewind,
    Forward,
    Park,
    Unpark,
    Drop,
    Release,
    /// It clears a session's errors.
    Fixed,
    Assign,
}

#[derive(Clone)]
pub struct Outcome {
    /// The command's exit status, if it had one.
    pub status: Option<i32>,
    pub said: String,
}

/// A ticket's outcome, once its action has worked. This is locked while the action runs.
type Slot = Arc<Mutex<Option<Outcome>>>;

pub struct Actions {
    /// The agent that started the page. Its children stay that agent's even if its shell has gone.
    agent: Option<String>,
    /// The latest tickets come first.
    tickets: Mutex<VecDeque<(String, Slot)>>,
}

/// Stands for a text in an address or an element's id.
pub fn digest(text: &str) -> String {
    token(text.as_bytes())[..12].to_owned()
}

fn missing(what: &str) -> Error {
    Error::usage(format!("the address names no {what}")).hint("Choose a view above.")
}

fn required(link: &Link, key: &str) -> Result<String> {
    link.text(key).ok_or_else(|| missing(key))
}

impl Kind {
    pub fn of(link: &Link) -> Result<Self> {
        link.parsed("do")?.ok_or_else(|| missing("action"))
    }

    /// Whether it needs no preview, since it loses nothing and can be done twice.
    pub fn is_immediate(self) -> bool {
        matches!(self, Self::Resolve | Self::Reopen | Self::Read)
    }
}

impl Outcome {
    /// A publish that leaves something out has still published.
    pub fn has_worked(&self) -> bool {
        matches!(self.status, Some(0 | 3))
    }
}

impl Actions {
    pub fn new(agent: Option<String>) -> Self {
        Self { agent, tickets: Mutex::default() }
    }

    fn run(&self, source: &Source, line: &CommandLine) -> Result<Outcome> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("ortak").args(line.arguments());
        command.current_dir(&source.checkout.root).env("NO_COLOR", "1").stdin(Stdio::null());
        if let Some(name) = &self.agent {
            command.env(SESSION_VARIABLE, name);
        }
        let output = command.output().context("can't run ortak")?;
        Ok(Outcome {
            status: output.status.code(),
            said: text::block([output.stdout, output.stderr].concat().trim_ascii()),
        })
    }

    fn slot(&self, ticket: String) -> Slot {
        let mut tickets = self.tickets.lock();
        if let Some((_, slot)) = tickets.iter().find(|(known, _)| *known == ticket) {
            return Arc::clone(slot);
        }
        let slot = Slot::default();
        tickets.truncate(REMEMBERED);
        tickets.push_front((ticket, Arc::clone(&slot)));
        slot
    }

    /// Runs an action that has had its preview. The link has what the preview gave it: a `ticket` that works once, a
    /// digest of what was `seen`, and when the preview was `taken`.
    pub fn perform(&self, source: &Source, link: &Link) -> Result<Outcome> {
        let kind = Kind::of(link)?;
        if kind == Kind::Read {
            return mark_read(source, link);
        }
        if kind.is_immediate() {
            return self.run(source, &CommandLine::of(kind, link)?);
        }
        let (Some(ticket), Some(taken)) = (link.text("ticket"), link.parsed::<i64>("taken")?) else {
            return Err(Error::usage("this action has had no preview").hint("Start it from one of the views."));
        };
        let slot = self.slot(ticket);
        let mut done = slot.lock();
        if let Some(outcome) = &*done {
            return Ok(outcome.clone());
        }
        let preview = self.preview(source, link)?;
        if Some(&preview.seen) != link.text("seen").as_ref() {
            return Err(Error::new("nothing was done, because what it would do has changed since the preview")
                .hint("Look at it again as it is now."));
        }
        let mut line = preview.command;
        if let Shown::Publishing(publishing) = &preview.shown {
            line = line.with(format!("--seal={}", publishing.seal));
        } else if matches!(kind, Kind::Rewind | Kind::Forward | Kind::Park | Kind::Drop) {
            line = line.with(format!("--as-of={taken}"));
        }
        let outcome = self.run(source, &line)?;
        if outcome.has_worked() {
            *done = Some(outcome.clone());
        }
        Ok(outcome)
    }
}

fn mark_read(source: &Source, link: &Link) -> Result<Outcome> {
    let read = FileRead {
        branch: required(link, "branch")?,
        path: link.path("path").ok_or_else(|| missing("file"))?,
        version: required(link, "version")?,
        history: link.parsed("file")?.map(FileId).zip(link.parsed("rev")?.map(Revision)),
    };
    source.used_client()?.ask(MarkFileRead(read))?;
    Ok(Outcome { status: Some(0), said: "It is marked as read.".to_owned() })
}
