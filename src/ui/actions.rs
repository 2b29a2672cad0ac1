//! What the page can do. Each action is one of ortak's commands, run as a child of this process, so it makes the same
//! request with the rights of whoever started the page.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use parking_lot::Mutex;
use strum::{Display, EnumString};

use super::link::Link;
use super::source::Source;
use crate::rules::{Context, Error, RepoPath, Result, Time, text};
use crate::system::caller::SESSION_VARIABLE;
use crate::system::content::token;
use crate::work::page::{Row, RowKind};
use crate::work::queries::{Blame, BlameLine};

/// This many outcomes are remembered, so that a second click shows the first one's result and does nothing.
const REMEMBERED: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Comment,
    Publish,
    Rewind,
    Park,
    Unpark,
    Drop,
    Release,
}

pub struct Action {
    pub kind: Kind,
    /// Whose work it is about, or who gets the comment.
    pub session: String,
    /// The command's arguments. For a comment, the text is added when it is sent.
    pub words: Vec<OsString>,
    /// The line that a comment is about.
    pub line: Option<CommentedLine>,
}

pub struct CommentedLine {
    pub path: RepoPath,
    /// Where the line is now, which may not be where the page showed it.
    pub number: usize,
    pub text: String,
}

#[derive(Clone)]
pub struct Outcome {
    /// The command's exit status, if it had one.
    pub status: Option<i32>,
    pub said: String,
}

/// What an action would do, as of a moment.
pub struct Preview {
    pub outcome: Outcome,
    pub taken: Time,
}

pub struct Actions {
    /// The agent that started the page. Its children stay that agent's even if its shell has gone.
    agent: Option<String>,
    /// The latest outcomes, each with its ticket. This lock is held during an action, so actions go one at a time.
    done: Mutex<VecDeque<(String, Outcome)>>,
}

/// Stands for a line's text in an address.
pub fn digest(text: &str) -> String {
    token(text.as_bytes())[..12].to_owned()
}

impl Outcome {
    /// A publish that leaves something out has still published.
    pub fn has_worked(&self) -> bool {
        matches!(self.status, Some(0 | 3))
    }
}

fn stale(what: &str) -> Error {
    Error::new(format!("nothing was done, because {what}")).hint("Look at it again as it is now.")
}

fn missing(what: &str) -> Error {
    Error::usage(format!("the address names no {what}")).hint("Choose a view above.")
}

/// Returns a line's text as the page shows it.
fn shown(line: &BlameLine) -> String {
    Row::new(RowKind::Kept, line.line, &line.text, false).text
}

impl CommentedLine {
    /// Makes the message that quotes the line, with what was typed.
    fn message(&self, link: &Link) -> Result<String> {
        let said = link.text("text").unwrap_or_default();
        if said.trim().is_empty() {
            return Err(Error::usage("the comment is empty").hint("Write something, then send it."));
        }
        Ok(format!("On {}:{}\n> {}\n{}", self.path, self.number, self.text, said.trim()))
    }
}

impl Action {
    pub fn named_by(source: &Source, link: &Link) -> Result<Self> {
        let kind: Kind = link.parsed("do")?.ok_or_else(|| missing("action"))?;
        let path = link.path("path").ok_or_else(|| missing("file"));
        if kind == Kind::Comment {
            return Self::comment(source, path?, link);
        }
        let session = link.text("agent").ok_or_else(|| missing("agent"))?;
        let mut words = vec![OsString::from(kind.to_string())];
        match kind {
            Kind::Rewind => words.push(format!("--session={session}").into()),
            Kind::Release => words.extend([format!("--session={session}").into(), "--".into(), path?.as_path().into()]),
            _ => {
                if kind == Kind::Publish && link.text("stack").is_some() {
                    words.push("--stack".into());
                }
                words.extend(["--".into(), (&session).into()]);
            }
        }
        Ok(Self { kind, session, words, line: None })
    }

    /// Finds the line by its text, because it may have moved since it was shown, and a branch numbers its lines in its
    /// own way. Of several alike, the one nearest to the shown number is meant.
    fn comment(source: &Source, path: RepoPath, link: &Link) -> Result<Self> {
        let near: usize = link.parsed("line")?.unwrap_or_default();
        let wanted = link.text("digest");
        let lines = source.used_client()?.ask(Blame { path: path.clone(), line: None })?;
        let alike = lines.iter().filter(|line| line.session.is_some() && Some(digest(&shown(line))) == wanted);
        let Some(line @ BlameLine { session: Some(session), .. }) = alike.min_by_key(|line| line.line.abs_diff(near))
        else {
            return Err(stale(&format!("that line of {path} has since been changed or committed")));
        };
        let words = ["tell", "--", session].map(OsString::from).into();
        let line = CommentedLine { path, number: line.line, text: shown(line) };
        Ok(Self { kind: Kind::Comment, session: session.clone(), words, line: Some(line) })
    }

    /// Returns the command as a person would type it.
    pub fn command(&self) -> String {
        let words =
            self.words.iter().filter(|word| *word != "--").map(|word| text::shell_word(word.as_encoded_bytes()));
        format!("ortak {}", words.collect::<Vec<_>>().join(" "))
    }
}

impl Actions {
    pub fn new(agent: Option<String>) -> Self {
        Self { agent, done: Mutex::default() }
    }

    fn run(&self, source: &Source, action: &Action, flag: Option<String>, last: Option<String>) -> Result<Outcome> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("ortak").args(action.words.first()).args(flag).args(action.words.iter().skip(1)).args(last);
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

    pub fn preview(&self, source: &Source, action: &Action, link: &Link) -> Result<Preview> {
        let taken = Time::now();
        let outcome = match action.kind {
            Kind::Comment => Outcome { status: Some(0), said: action.session.clone() },
            Kind::Release => regions(source, action, link)?,
            _ => self.run(source, action, Some("--dry-run".to_owned()), None)?,
        };
        Ok(Preview { outcome, taken })
    }

    /// Runs an action that has had its preview. The link has what the preview gave it: a `ticket` that works once, a
    /// digest of what was `seen`, and when the preview was `taken`.
    pub fn perform(&self, source: &Source, link: &Link) -> Result<Outcome> {
        let (Some(ticket), Some(taken)) = (link.text("ticket"), link.parsed::<i64>("taken")?) else {
            return Err(Error::usage("this action has had no preview").hint("Start it from one of the views."));
        };
        let mut done = self.done.lock();
        if let Some((_, outcome)) = done.iter().find(|(known, _)| *known == ticket) {
            return Ok(outcome.clone());
        }
        let action = Action::named_by(source, link)?;
        let preview = self.preview(source, &action, link)?;
        if Some(digest(&preview.outcome.said)) != link.text("seen") {
            return Err(stale("what it would do has changed since the preview"));
        }
        let as_of = match action.kind {
            Kind::Publish | Kind::Rewind | Kind::Park | Kind::Drop => Some(format!("--as-of={taken}")),
            Kind::Comment | Kind::Unpark | Kind::Release => None,
        };
        let message = action.line.as_ref().map(|line| line.message(link)).transpose()?;
        let outcome = self.run(source, &action, as_of, message)?;
        done.truncate(REMEMBERED);
        done.push_front((ticket, outcome.clone()));
        Ok(outcome)
    }
}

/// `ortak release` has no dry run, so this lists what it would free.
fn regions(source: &Source, action: &Action, link: &Link) -> Result<Outcome> {
    let client = source.used_client()?;
    let path = link.path("path").unwrap_or_default();
    let overview = client.ask(crate::work::queries::Status::default())?;
    let own = overview.sessions.iter().filter(|work| work.session.name == action.session);
    let regions = own.flat_map(|work| &work.files).filter(|file| file.path == path).flat_map(|file| &file.regions);
    let places = Vec::from_iter(regions.map(|region| &region.place[..]));
    if places.is_empty() {
        return Ok(Outcome { status: Some(1), said: format!("{} holds no region in {path}.", action.session) });
    }
    Ok(Outcome { status: Some(0), said: format!("Others may then change these in {path}: {}.", places.join(", ")) })
}
