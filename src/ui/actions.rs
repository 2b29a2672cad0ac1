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
use crate::work::page::{Change, Row};
use crate::work::queries::{Blame, BlameLine};

/// How many outcomes are kept, for the second click.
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
    /// The command's arguments. A comment's lack its text.
    pub words: Vec<OsString>,
    /// For a comment: where the line is now, and its text.
    pub line: Option<(RepoPath, usize, String)>,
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
    /// By their tickets. It is held during an action, so they go one at a time.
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

impl Action {
    pub fn named_by(source: &Source, link: &Link) -> Result<Self> {
        let missing = |what| Error::usage(format!("the address names no {what}")).hint("Choose a view above.");
        let kind: Kind = link.parsed("do")?.ok_or_else(|| missing("action"))?;
        let path = || link.path("path").ok_or_else(|| missing("file"));
        if kind == Kind::Comment {
            return Self::comment(source, path()?, link);
        }
        let session = link.text("agent").ok_or_else(|| missing("agent"))?;
        let mut words = vec![OsString::from(kind.to_string())];
        match kind {
            Kind::Rewind | Kind::Release => words.push(format!("--session={session}").into()),
            Kind::Publish if link.text("stack").is_some() => words.push("--stack".into()),
            _ => {}
        }
        match kind {
            Kind::Rewind => {}
            Kind::Release => words.extend(["--".into(), path()?.as_path().into()]),
            _ => words.extend(["--".into(), (&session).into()]),
        }
        Ok(Self { kind, session, words, line: None })
    }

    /// The line may have moved since it was shown, and a branch numbers its lines in its own way.
    fn comment(source: &Source, path: RepoPath, link: &Link) -> Result<Self> {
        let (near, wanted) = (link.parsed("line")?.unwrap_or_default(), link.text("digest"));
        let lines = source.used_client()?.ask(Blame { path: path.clone(), line: None })?;
        let shown = |line: &BlameLine| Row::new(Change::Kept, line.line, &line.text, false).text;
        let alike = lines.iter().filter(|line| line.session.is_some() && Some(digest(&shown(line))) == wanted);
        let found = alike.min_by_key(|line| line.line.abs_diff(near)).and_then(|it| Some((it, it.session.clone()?)));
        let (line, session) =
            found.ok_or_else(|| stale(&format!("that line of {path} has since been changed or committed")))?;
        let words = ["tell", "--", &session].map(OsString::from).into();
        Ok(Self { kind: Kind::Comment, session, words, line: Some((path, line.line, shown(line))) })
    }

    /// As it would be typed.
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
        command.envs(self.agent.iter().map(|name| (SESSION_VARIABLE, name)));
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

    /// The link has what its preview gave it: a `ticket` that works once, a digest of what was `seen`, and when it was `taken`.
    pub fn perform(&self, source: &Source, link: &Link) -> Result<Outcome> {
        let unseen = || Error::usage("this action has had no preview").hint("Start it from one of the views.");
        let (ticket, taken) = link.text("ticket").zip(link.parsed::<i64>("taken")?).ok_or_else(unseen)?;
        let mut done = self.done.lock();
        if let Some((_, outcome)) = done.iter().find(|(known, _)| *known == ticket) {
            return Ok(outcome.clone());
        }
        let action = Action::named_by(source, link)?;
        if Some(digest(&self.preview(source, &action, link)?.outcome.said)) != link.text("seen") {
            return Err(stale("what it would do has changed since the preview"));
        }
        let as_of = matches!(action.kind, Kind::Publish | Kind::Rewind | Kind::Park | Kind::Drop);
        let comment = |(path, line, quoted): &(RepoPath, usize, String)| {
            let said = link.text("text").filter(|said| !said.trim().is_empty());
            let said =
                said.ok_or_else(|| Error::usage("the comment is empty").hint("Write something, then send it."))?;
            Ok::<_, Error>(format!("On {path}:{line}\n> {quoted}\n{}", said.trim()))
        };
        let outcome = self.run(
            source,
            &action,
            as_of.then(|| format!("--as-of={taken}")),
            action.line.as_ref().map(comment).transpose()?,
        )?;
        done.truncate(REMEMBERED);
        done.push_front((ticket, outcome.clone()));
        Ok(outcome)
    }
}

/// `ortak release` has no dry run, so this lists what it would free.
fn regions(source: &Source, action: &Action, link: &Link) -> Result<Outcome> {
    let (client, path) = (source.used_client()?, link.path("path").unwrap_or_default());
    let overview = client.ask(crate::work::queries::Status)?;
    let own = overview.sessions.iter().filter(|work| work.session.name == action.session);
    let regions = own.flat_map(|work| &work.files).filter(|file| file.path == path).flat_map(|file| &file.regions);
    let places = Vec::from_iter(regions.map(|region| &region.place[..]));
    Ok(match places[..] {
        [] => Outcome { status: Some(1), said: format!("{} holds no region in {path}.", action.session) },
        _ => {
            Outcome { status: Some(0), said: format!("Others may then change these in {path}: {}.", places.join(", ")) }
        }
    })
}
