//! Lists threads, each with the place that its line has now. These types are the `--json` of `ortak comment`.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::live::{Live, Request};
use crate::rules::weave::{LineId, Weave};
use crate::rules::{RepoPath, Result, SessionId, Time, text};
use crate::store::journal::{FileId, Thread, ThreadId, ThreadState};
use crate::system::caller::Caller;

/// A longer line isn't quoted. A part of it would be of little use, and `ortak forget` wouldn't know it for a quote.
const MAX_QUOTE: usize = 1000;

/// A line's earlier forms are listed up to this many.
const MAX_EARLIER_FORMS: usize = 64;

/// Where a line or a file is now.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    pub path: RepoPath,
    /// A line that has gone has the number of the line below its place. A whole file has none.
    pub line: Option<usize>,
    /// The line, or the whole file, is no longer in the checkout.
    pub is_gone: bool,
    /// The line as it was commented on.
    pub quote: Option<String>,
    /// What has been written in its place, if that reads differently.
    pub rewrite: Option<Rewrite>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rewrite {
    pub session: String,
    pub text: String,
}

#[derive(Serialize, Deserialize)]
pub struct ThreadInfo {
    pub id: ThreadId,
    pub state: ThreadState,
    pub place: Place,
    pub task: String,
    pub recipient: String,
    pub comments: Vec<CommentInfo>,
}

#[derive(Serialize, Deserialize)]
pub struct CommentInfo {
    pub session: String,
    pub time: Time,
    pub text: String,
}

/// A thread, with what it takes to show it beside its line.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub info: ThreadInfo,
    pub file: FileId,
    /// The numbers in the weave of the line, then of its later forms, and then of its earlier ones.
    pub forms: Vec<u32>,
    pub is_removal: bool,
}

/// Asks for threads, oldest first. Others' drafts are never among them.
#[derive(Serialize, Deserialize)]
pub enum Threads {
    /// For an agent, these are only the ones that it has a part in.
    Unresolved,
    InFile(FileId),
    AtPath(RepoPath),
}

fn quote(line: &[u8]) -> String {
    if !line.ends_with(b"\n") {
        "(binary content)".to_owned()
    } else if line.len() > MAX_QUOTE {
        format!("(a line of {} bytes)", line.len())
    } else {
        text::content_line(line)
    }
}

impl Place {
    pub(super) fn of(live: &Live, weave: &Weave, line: Option<LineId>) -> Self {
        let shape = weave.shape();
        let mut place =
            Self { path: shape.path.clone(), line: None, is_gone: !shape.exists, quote: None, rewrite: None };
        let Some(id) = line else { return place };
        let latest = weave.later_forms(id).pop().unwrap_or(id);
        place.line = Some(weave.place_of(latest) + 1);
        place.is_gone = !weave.line(latest).is_live();
        place.quote = Some(quote(weave.text(id)));
        if !place.is_gone
            && weave.text(latest) != weave.text(id)
            && let Some(step) = weave.line(latest).marks().last().and_then(|mark| weave.step(mark.rev))
        {
            place.rewrite = Some(Rewrite { session: live.roster.name(step.actor), text: quote(weave.text(latest)) });
        }
        place
    }

    /// Quotes the line, and says what has become of it. Each line of this ends in a newline.
    pub fn quotation(&self) -> String {
        let mut lines = self.quote.as_ref().map(|quote| format!("> {quote}\n")).unwrap_or_default();
        if let Some(Rewrite { session, text }) = &self.rewrite {
            lines += &format!("{session} has since made that line:\n> {text}\n");
        }
        lines
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, self.is_gone) {
            (Some(line), false) => write!(f, "{}:{line}", self.path),
            (Some(line), true) => write!(f, "the line that was removed at {}:{line}", self.path),
            (None, false) => write!(f, "{}", self.path),
            (None, true) => write!(f, "the deleted file {}", self.path),
        }
    }
}

impl Listed {
    /// Returns `None` if the thread's file was a temporary one, and has been erased.
    pub(super) fn of(live: &Live, thread: &Thread) -> Result<Option<Self>> {
        let mut comments = Vec::new();
        for comment in live.journal.read()?.comments(thread.id)? {
            comments.push(CommentInfo {
                session: live.roster.name(comment.session),
                time: comment.time,
                text: comment.text,
            });
        }
        live.ledger.with_file(thread.file, |file| {
            let weave = &file.weave;
            let line = thread.line.and_then(|id| weave.numbered(id.number()));
            let mut forms = line.map(|id| weave.later_forms(id)).unwrap_or_default();
            if let (Some(&first), Some(&latest)) = (forms.first(), forms.last()) {
                forms.extend(weave.lineage(latest).take(MAX_EARLIER_FORMS));
                forms.extend(weave.lineage(first).take(MAX_EARLIER_FORMS));
            }
            let info = ThreadInfo {
                id: thread.id,
                state: thread.state,
                place: Place::of(live, weave, line),
                task: live.roster.name(thread.task),
                recipient: live.roster.name(live.roster.heir(thread.recipient)),
                comments,
            };
            let forms = forms.into_iter().map(LineId::number).collect();
            Ok(Self { info, file: thread.file, forms, is_removal: thread.is_removal })
        })
    }
}

/// Lists who has a part in a thread: its recipient, and whoever has written in it.
pub(super) fn parties(live: &Live, thread: &Thread) -> Result<Vec<SessionId>> {
    let mut parties = vec![thread.recipient];
    parties.extend(live.journal.read()?.comments(thread.id)?.iter().map(|comment| comment.session));
    Ok(parties)
}

impl Threads {
    fn find(&self, live: &Live) -> Result<Vec<Thread>> {
        let file = match self {
            Self::Unresolved => return live.journal.read()?.unresolved_threads(),
            Self::InFile(file) => Some(*file),
            Self::AtPath(path) => live.ledger.find(path)?,
        };
        match file {
            Some(file) => live.journal.read()?.threads_on(file),
            None => Ok(Vec::new()),
        }
    }
}

impl Request for Threads {
    type Reply = Vec<Listed>;
    const NAME: &str = "threads";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Vec<Listed>> {
        let roster = &live.roster;
        let Some(reader) = roster.session_of(caller) else { return Ok(Vec::new()) };
        let mut listed = Vec::new();
        for thread in self.find(live)? {
            if thread.state == ThreadState::Draft && thread.opener != reader {
                continue;
            }
            if matches!(self, Self::Unresolved)
                && reader.is_agent()
                && parties(live, &thread)?.iter().all(|&party| roster.lead(party) != roster.lead(reader))
            {
                continue;
            }
            listed.extend(Listed::of(live, &thread)?);
        }
        Ok(listed)
    }
}
