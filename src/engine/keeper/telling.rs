//! The messages about files that an agent has destroyed.

use crate::engine::ledger::Ledger;
use crate::rules::{RepoPath, Result, SessionId};
use crate::store::kept::{Cause, Command, folders_above};

/// Past this many unread messages about kept files, one more stands for the rest.
const MAX_MESSAGES: u32 = 10;

/// One message's worth of news.
#[derive(Clone, PartialEq)]
pub struct News {
    command: Command,
    cause: Cause,
    /// This is the outermost ignored folder that the file is in, or else the file.
    top: RepoPath,
    /// This session hears of it besides the person.
    writer: Option<SessionId>,
    has_copy: bool,
}

impl News {
    pub fn new(ledger: &Ledger, command: &Command, path: &RepoPath, cause: Cause, has_copy: bool) -> Self {
        let ignored = folders_above(path).take_while(|folder| !ledger.folder_is_tracked(folder));
        // Only deleted files come back with their folder.
        let comes_with_folder = has_copy && cause == Cause::Deleted && !path.as_bytes().starts_with(b".git/");
        let top = if comes_with_folder { ignored.last() } else { None };
        Self { command: command.clone(), cause, top: top.unwrap_or(path.clone()), writer: None, has_copy }
    }

    #[must_use]
    pub fn also_for(self, ledger: &Ledger, writer: Option<&str>) -> Self {
        let Some(name) = writer else { return self };
        if name == self.command.session {
            return self;
        }
        match session(ledger, name) {
            Some(id) if id.is_agent() => Self { writer: Some(ledger.roster.heir(id)), ..self },
            _ => self,
        }
    }

    /// Sends the message. Nobody gets it again before they have read it.
    pub fn send(&self, ledger: &Ledger, path: &RepoPath) -> Result<()> {
        let Self { command: Command { session: name, .. }, cause, top, .. } = self;
        let kind = if ledger.is_tracked(path) { "large or binary" } else { "ignored" };
        let what = if top == path {
            format!("the {kind} file {path}")
        } else {
            format!("{kind} files in {top}, such as {path}")
        };
        for to in [SessionId::HUMAN].into_iter().chain(self.writer) {
            let (topic, text) = if !self.has_copy {
                let text = format!("{name} {cause} {what}. There was no room for a copy (workspace.keep_deleted_mb).");
                (format!("not kept {path}"), text)
            } else if ledger.journal.read()?.count_unread_on(to, "kept *")? < MAX_MESSAGES {
                let restore = format!("ortak restore {}", top.quoted());
                let text = format!("{name} {cause} {what}. For up to a week, this brings that back: {restore}");
                (format!("kept {name} {cause} {top}"), text)
            } else {
                let text = format!("{name} or others deleted or changed more files. To see them: ortak restore --list");
                ("kept more".to_owned(), text)
            };
            ledger.journal.write(|journal| journal.add_message(to, None, &text, Some(&topic), None))?;
        }
        Ok(())
    }
}

/// Finds a session by its name, or starts it. An agent that has written nothing but ignored files has none yet.
fn session(ledger: &Ledger, name: &str) -> Option<SessionId> {
    if let Some(id) = ledger.roster.find(name) {
        return Some(id);
    }
    ledger.roster.enter(&name.parse().ok()?, None, || Ok(ledger.epoch())).ok()
}
