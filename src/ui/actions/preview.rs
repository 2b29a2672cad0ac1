//! What an action would do, as of a moment. It is worked out again when the action is confirmed, and must then agree.

use serde_json::Value;

use super::{Actions, CommandLine, Kind, digest, missing, required};
use crate::engine::roster::SessionState;
use crate::rules::{Error, Result, Time, text};
use crate::store::journal::{FileId, ThreadId, ThreadState};
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{self, Publishing, TakeRoster};
use crate::work::publish;
use crate::work::queries::Status;
use crate::work::team::comments::{Foretell, Foretold, Spot, Target, ThreadInfo, Threads};
use crate::work::team::errors::Errors;

pub struct Preview {
    pub kind: Kind,
    pub command: CommandLine,
    pub shown: Shown,
    /// A digest of what must still hold when the action is confirmed.
    pub seen: String,
    pub taken: Time,
}

pub enum Shown {
    /// What the command would do.
    Effect(String),
    /// Why the command would do nothing.
    Idle(String),
    /// Why the command would fail. An unpark may work all the same, if both versions are kept.
    Failure {
        said: String,
        can_keep_both: bool,
    },
    Comment(Foretold),
    Message {
        has_ended: bool,
    },
    Threads(Vec<ThreadInfo>),
    Publishing(Box<Publishing>),
    /// The sessions that could be given an error.
    Candidates(Vec<String>),
}

impl Shown {
    pub fn can_work(&self) -> bool {
        match self {
            Self::Idle(_) | Self::Failure { .. } => false,
            Self::Publishing(publishing) => {
                !publishing.outcome.moved.is_empty() || !publishing.outcome.riders.is_empty()
            }
            _ => true,
        }
    }

    fn essence(&self) -> String {
        match self {
            Self::Effect(said) | Self::Idle(said) | Self::Failure { said, .. } => said.clone(),
            Self::Comment(foretold) => foretold.recipient.name.clone(),
            Self::Threads(threads) => format!("{:?}", Vec::from_iter(threads.iter().map(|thread| thread.id))),
            Self::Publishing(publishing) => {
                let subjects = Vec::from_iter(publishing.outcome.branches.iter().map(|shipment| &shipment.subject));
                format!("{} {subjects:?}", publishing.seal)
            }
            Self::Message { .. } | Self::Candidates(_) => String::new(),
        }
    }
}

impl Actions {
    pub fn preview(&self, source: &Source, link: &Link) -> Result<Preview> {
        let taken = Time::now();
        let kind = Kind::of(link)?;
        let mut command = CommandLine::of(kind, link)?;
        let shown = match kind {
            Kind::Comment => Shown::Comment(source.used_client()?.ask(Foretell(target(link)?))?),
            Kind::Tell => {
                let roster = source.used_client()?.ask(TakeRoster)?;
                let session = roster.named(&required(link, "agent")?).and_then(|id| roster.get(id));
                Shown::Message { has_ended: session.ok_or_else(|| missing("agent"))?.state == SessionState::Ended }
            }
            Kind::Reply | Kind::Resolve | Kind::Reopen | Kind::Discard => thread(source, link)?,
            Kind::Review => drafts(source)?,
            Kind::Read => return Err(missing("action with a preview")),
            Kind::Check => match publish::own_check(&source.checkout)? {
                Some(check) => {
                    command = command.with(format!("--try={check}"));
                    Shown::Effect(text::line(check))
                }
                None => Shown::Idle("This checkout has no check. To set one: git config ortak.check CMD".to_owned()),
            },
            Kind::Publish => {
                let task = required(link, "agent")?;
                let stack = link.text("stack").is_some();
                Shown::Publishing(page::publishing(&source.checkout, &|| source.used_client(), &task, stack)?.into())
            }
            Kind::Rewind | Kind::Forward | Kind::Park | Kind::Unpark | Kind::Drop => {
                self.dry_run(source, kind, &command)?
            }
            Kind::Release => regions(source, link)?,
            Kind::Fixed => errors(source, link)?,
            Kind::Assign => candidates(source, link)?,
        };
        Ok(Preview { kind, command, seen: digest(&shown.essence()), shown, taken })
    }

    fn dry_run(&self, source: &Source, kind: Kind, command: &CommandLine) -> Result<Shown> {
        let command = command.clone().with("--dry-run");
        let outcome = self.run(source, &command)?;
        let said = outcome.said.clone();
        if !outcome.has_worked() {
            let can_keep_both = kind == Kind::Unpark && self.run(source, &command.with("--keep-both"))?.has_worked();
            return Ok(Shown::Failure { said, can_keep_both });
        }
        // Any warnings follow the JSON.
        let json = self.run(source, &command.with("--json"))?.said;
        match serde_json::Deserializer::from_str(&json).into_iter().next() {
            Some(Ok(answer)) if !lists_anything(&answer) => Ok(Shown::Idle(said)),
            _ => Ok(Shown::Effect(said)),
        }
    }
}

/// Whether a take-back's `--json` lists a file, a step or a branch.
fn lists_anything(answer: &Value) -> bool {
    match answer {
        Value::Array(rows) => !rows.is_empty(),
        Value::Object(fields) => fields.values().any(lists_anything),
        _ => false,
    }
}

fn target(link: &Link) -> Result<Target> {
    Ok(Target {
        path: link.path("path").ok_or_else(|| missing("file"))?,
        file: link.parsed("file")?.map(FileId),
        spot: link.parsed("at")?.map_or(Spot::WholeFile, Spot::Line),
        task: link.text("agent"),
    })
}

fn thread(source: &Source, link: &Link) -> Result<Shown> {
    let id = link.parsed("thread")?.map(ThreadId);
    let file = link.parsed("file")?.map(FileId).ok_or_else(|| missing("file"))?;
    let found = source.used_client()?.ask(Threads::InFile(file))?.into_iter().find(|it| Some(it.info.id) == id);
    let found = found.ok_or_else(|| Error::usage("that comment is no longer there").hint("Choose a view above."))?;
    Ok(Shown::Threads(vec![found.info]))
}

fn drafts(source: &Source) -> Result<Shown> {
    let threads = source.used_client()?.ask(Threads::Unresolved)?.into_iter().map(|listed| listed.info);
    let drafts: Vec<_> = threads.filter(|thread| thread.state == ThreadState::Draft).collect();
    Ok(if drafts.is_empty() { Shown::Idle("You have no drafts to send.".to_owned()) } else { Shown::Threads(drafts) })
}

/// `ortak release` has no dry run, so this lists what it would free.
fn regions(source: &Source, link: &Link) -> Result<Shown> {
    let name = required(link, "agent")?;
    let path = link.path("path").unwrap_or_default();
    let overview = source.used_client()?.ask(Status::default())?;
    let own = overview.sessions.iter().filter(|work| work.session.name == name);
    let regions = own.flat_map(|work| &work.files).filter(|file| file.path == path).flat_map(|file| &file.regions);
    let places = Vec::from_iter(regions.map(|region| &region.place[..]));
    if places.is_empty() {
        return Ok(Shown::Idle(format!("{name} holds no region in {path}.")));
    }
    Ok(Shown::Effect(format!("Others may then change these in {path}: {}.", places.join(", "))))
}

fn errors(source: &Source, link: &Link) -> Result<Shown> {
    let name = required(link, "agent")?;
    let mut lines = Vec::new();
    for error in source.used_client()?.ask(Errors { only_open: true })? {
        if error.owner == name {
            lines.push(format!("Error {}: {}", error.id.0, text::line(&error.headline)));
        }
    }
    Ok(if lines.is_empty() {
        Shown::Idle(format!("{name} owns no open error."))
    } else {
        Shown::Effect(lines.join("\n"))
    })
}

fn candidates(source: &Source, link: &Link) -> Result<Shown> {
    let id = link.parsed::<i64>("error")?;
    let client = source.used_client()?;
    let Some(error) = client.ask(Errors { only_open: true })?.into_iter().find(|error| Some(error.id.0) == id) else {
        return Ok(Shown::Idle("That error is no longer open.".to_owned()));
    };
    let roster = client.ask(TakeRoster)?;
    let names = roster.present.iter().map(|&id| roster.name(id).to_owned());
    Ok(Shown::Candidates(names.filter(|name| *name != error.owner).collect()))
}
