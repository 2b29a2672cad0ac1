use std::ffi::OsString;

use super::out::{BOLD, DIM, Format, Out};
use super::place::Place;
use crate::rules::{Result, text};
use crate::store::journal::{FileId, ThreadId, ThreadState};
use crate::work::queries::Blame;
use crate::work::team::comments::{self, Anchor, Sent, Spot, Target, ThreadInfo, Threads};

/// Comment on a line or a file, or list the comments
///
/// The line's author gets the comment as a message. It stays with that line through rewrites and moves, until someone
/// resolves it. With no text, this lists a file's comments, and with no path your open ones.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak comment\n  ortak comment src/server.go:12 'Why not 8080?'\n  \
                        ortak comment src/server.go:30 'This leaks' --draft && ortak comment --send")]
pub struct Comment {
    #[arg(value_name = "PATH[:LINE]", conflicts_with_all = ["send", "discard"])]
    path: Option<OsString>,
    text: Vec<String>,
    /// Whose session gets a comment on a whole file, or on a line that is no agent's
    #[arg(long = "for", value_name = "TASK", requires = "text")]
    task: Option<String>,
    /// Keep it back, to be sent with others as one review
    #[arg(long, requires = "text")]
    draft: bool,
    /// Send your drafts, in one message to each agent
    #[arg(long, value_name = "SUMMARY", num_args = 0..=1, default_missing_value = "", conflicts_with = "discard")]
    send: Option<String>,
    /// Delete a draft
    #[arg(long, value_name = "NUMBER")]
    discard: Option<i64>,
    /// The page names a file by its number in the journal
    #[arg(long, hide = true)]
    file: Option<i64>,
    /// The page names a line by its place in the weave
    #[arg(long, hide = true)]
    at: Option<Anchor>,
    #[command(flatten)]
    format: Format,
}

/// Answer a comment, or resolve it
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak reply 3 'It is 8080 now' --resolve")]
pub struct Reply {
    /// The comment's number, as its message and `ortak comment` give it
    number: i64,
    text: Vec<String>,
    /// It is dealt with
    #[arg(long)]
    resolve: bool,
    /// It isn't dealt with after all
    #[arg(long, conflicts_with = "resolve")]
    reopen: bool,
    #[command(flatten)]
    format: Format,
}

impl Comment {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        if let Some(number) = self.discard {
            let sent = place.client()?.ask(comments::Discard(ThreadId(number)))?;
            return report(&self.format, &sent, &format!("Deleted the draft {number}."));
        }
        if let Some(summary) = self.send {
            let summary = if summary.trim().is_empty() { None } else { Some(summary) };
            let sent = place.client()?.ask(comments::SendReview { summary })?;
            return report(&self.format, &sent, &format!("The review has {}.", text::count(sent.ids.len(), "comment")));
        }
        let Some(typed) = &self.path else { return self.list(&place, Threads::Unresolved, None) };
        let is_from_page = self.file.is_some() || self.at.is_some();
        let (path, line) = if is_from_page { (place.path(typed)?, None) } else { place.numbered_path(typed, ":")? };
        if self.text.is_empty() {
            // This fails, with the reason, for a line that the file doesn't have.
            if line.is_some() {
                place.client()?.ask(Blame { path: path.clone(), line })?;
            }
            return self.list(&place, Threads::AtPath(path), line);
        }
        let spot = match (self.at, line) {
            (Some(anchor), _) => Spot::Line(anchor),
            (None, Some(number)) => Spot::Number(number),
            (None, None) => Spot::WholeFile,
        };
        let target = Target { path, file: self.file.map(FileId), spot, task: self.task };
        let sent = place.client()?.ask(comments::Open { target, text: self.text.join(" "), is_draft: self.draft })?;
        let number = sent.ids.first().copied().unwrap_or_default().0;
        let state = if self.draft { "is a draft, until: ortak comment --send" } else { "is open." };
        report(&self.format, &sent, &format!("Comment {number} {state}"))
    }

    fn list(&self, place: &Place, which: Threads, line: Option<usize>) -> Result<()> {
        let mut threads: Vec<_> = place.client()?.ask(which)?.into_iter().map(|listed| listed.info).collect();
        threads.retain(|thread| line.is_none() || thread.place.line == line);
        self.format.page(&threads, |out| {
            if threads.is_empty() {
                writeln!(out, "{}", if self.path.is_some() { "It has no comments." } else { "No comment is open." })?;
            }
            for thread in &threads {
                print_thread(out, thread)?;
            }
            Ok(())
        })
    }
}

impl Reply {
    pub fn run(self) -> Result<()> {
        let number = self.number;
        let (state, done) = if self.resolve {
            (Some(ThreadState::Resolved), format!("Comment {number} is resolved."))
        } else if self.reopen {
            (Some(ThreadState::Open), format!("Comment {number} is open."))
        } else {
            (None, format!("Replied to comment {number}."))
        };
        let text = if self.text.is_empty() { None } else { Some(self.text.join(" ")) };
        let sent = Place::here()?.client()?.ask(comments::Reply { id: ThreadId(number), text, state })?;
        report(&self.format, &sent, &done)
    }
}

fn report(format: &Format, sent: &Sent, done: &str) -> Result<()> {
    format.print(sent, |out| {
        writeln!(out, "{done}")?;
        for recipient in &sent.told {
            writeln!(out, "{}", recipient.warning().unwrap_or_else(|| format!("Told {}.", recipient.name)))?;
        }
        Ok(())
    })
}

fn print_thread(out: Out, thread: &ThreadInfo) -> std::io::Result<()> {
    let ThreadInfo { id, state, place, recipient, .. } = thread;
    writeln!(out, "{BOLD}Comment {}{BOLD:#} on {place}, for {recipient} ({state})", id.0)?;
    for line in place.quotation().lines() {
        writeln!(out, "  {DIM}{line}{DIM:#}")?;
    }
    for comment in &thread.comments {
        writeln!(out, "  {}: {}", comment.session, text::block(&comment.text).replace('\n', "\n    "))?;
    }
    Ok(())
}
