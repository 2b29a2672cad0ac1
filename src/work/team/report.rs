//! `ortak report`: finds an error's owner and stops the line.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::arbiter;
use super::errors::ErrorInfo;
use super::matcher::{Origin, Output};
use super::suspects::Suspicion;
use crate::engine::live::{Live, Request};
use crate::engine::refusal::{OpenErrors, Party};
use crate::engine::roster::SessionState;
use crate::rules::{Error, RepoPath, Result, SessionId, Time, text};
use crate::store::journal::{Decision, ErrorId, ErrorState, Matter, ReportedError, Ruling};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub output: Vec<u8>,
    pub command: Option<String>,
    /// The folder that the reporter is in.
    pub folder: RepoPath,
    /// The checkout's root as the reporter's shell spells it, which may be through a symlink.
    pub root: Option<Vec<u8>>,
    /// The session whose landing a bisection has found, and that landing.
    pub culprit: Option<(String, String)>,
}

#[derive(Serialize, Deserialize)]
pub struct Reported {
    pub outcome: Outcome,
    /// The error's owner, or the suspect that is still writing.
    pub owner: String,
    pub error: Option<ErrorInfo>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Opened,
    AlreadyOpen,
    /// Nothing was opened, and the reporter should try again.
    MidWrite,
}

impl Reported {
    fn new(live: &Live, outcome: Outcome, error: &ReportedError) -> Self {
        Self { outcome, owner: live.roster.name(error.owner), error: Some(ErrorInfo::of(live, error)) }
    }
}

/// A report on its way to an owner.
struct Case {
    error: ReportedError,
    suspicion: Suspicion,
}

enum Finding {
    /// This session owns the error, for this reason.
    Owner(SessionId, String),
    /// The arbiter has to choose.
    Unclear(Question),
}

struct Question {
    matter: Matter,
    prompt: String,
    choices: Vec<(SessionId, String)>,
}

impl Request for Report {
    type Reply = Reported;
    const NAME: &str = "report";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Reported> {
        let output = Output::new(&self.output);
        if output.is_empty() {
            return Err(Error::usage("there is no error to report: the text is empty")
                .hint("Most tools print errors on stderr: COMMAND 2>&1 | ortak report -"));
        }
        let roots: Vec<_> = self.root.into_iter().chain([live.checkout.root.as_os_str().as_bytes().to_vec()]).collect();
        let exists = |path: &RepoPath| live.sources.disk.fingerprint(path).is_ok_and(|found| found.is_file());
        let origin = Origin { roots: &roots, folder: &self.folder, exists: &exists };
        let actor = live.command(caller)?;
        let error = ReportedError {
            id: ErrorId::default(),
            time: Time::now(),
            reporter: actor.session,
            text: output.text(),
            command: self.command.map(|command| text::clip(&command, text::MAX_TEXT_BYTES)),
            signature: output.signature(),
            owner: actor.session,
            assigned: Time::now(),
            reason: String::new(),
            state: ErrorState::Open,
            closed: None,
        };
        let case = Case { error, suspicion: Suspicion::of(live, &output, &origin)? };
        let finding = match self.culprit {
            Some((name, landing)) => Finding::Owner(
                live.roster.heir(live.roster.named(&name)?),
                format!("it first fails after {name}'s {landing}"),
            ),
            None => case.examine(live, &output)?,
        };
        let (owner, reason) = match finding {
            Finding::Owner(owner, reason) => (owner, reason),
            Finding::Unclear(question) => case.ask_arbiter(live, question)?,
        };
        case.conclude(live, owner, reason)
    }
}

impl Case {
    /// Finds this error among the open ones.
    fn among(&self, open: &OpenErrors) -> Option<ReportedError> {
        open.iter().find(|open| open.signature == self.error.signature).cloned()
    }

    fn examine(&self, live: &Live, output: &Output) -> Result<Finding> {
        if let Some(open) = self.among(&live.refusals.errors.lock()?) {
            return Ok(Finding::Owner(open.owner, open.reason));
        }
        let reporter = self.error.reporter;
        let Suspicion { suspects, places, .. } = &self.suspicion;
        if suspects.len() == 1
            && let Some(&suspect) = suspects.first()
            && suspect != SessionId::UNKNOWN
        {
            let places = text::clip(&places.join(", "), 300);
            return Ok(Finding::Owner(
                suspect,
                format!("it points at {}'s edits ({places})", live.roster.name(suspect)),
            ));
        }
        let mut candidates = self.suspicion.candidates(live);
        if !live.config.arbiter.enabled || candidates.iter().all(|&candidate| candidate == reporter) {
            let names: Vec<_> = suspects.iter().map(|&suspect| live.roster.name(suspect)).collect();
            let doubt = match &names[..] {
                [] => "it names no file that was edited lately".to_owned(),
                names => format!("it points at edits by {}", text::clip(&names.join(" and "), 300)),
            };
            return Ok(Finding::Owner(reporter, format!("it falls to its reporter, since {doubt}")));
        }
        let matter = Matter::Error { signature: self.error.signature.clone(), suspects: candidates.clone() };
        let rulings = live.journal.read()?.rulings(reporter, None)?;
        for ruling in &rulings {
            // The arbiter isn't asked again about what it has lately decided.
            if ruling.owner.is_some() && ruling.matter == matter && ruling.time.age() < live.config.presence() {
                let (owner, reason) = owner_by(ruling);
                return Ok(Finding::Owner(owner, reason));
            }
        }
        let parties = candidates.iter().map(|&id| self.suspicion.party(live, id)).collect::<Result<Vec<_>>>()?;
        let prompt =
            arbiter::error_prompt(&output.headline(), places, &Party::of(&live.roster, reporter, Vec::new()), &parties);
        if !candidates.contains(&reporter) {
            candidates.push(reporter);
        }
        let choices = candidates.into_iter().map(|id| (id, live.roster.name(id))).collect();
        Ok(Finding::Unclear(Question { matter, prompt, choices }))
    }

    fn ask_arbiter(&self, live: &Live, Question { matter, prompt, choices }: Question) -> Result<(SessionId, String)> {
        let names: Vec<_> = choices.iter().map(|(_, name)| &name[..]).collect();
        let (decision, owner, reason) = match arbiter::ask(&live.config, &prompt, "owner", &names) {
            Ok((choice, reason)) => (Decision::Assign, Some(choices[choice].0), reason),
            Err(failure) => (Decision::Failed, None, failure.to_string()),
        };
        let session = self.error.reporter;
        let ruling = Ruling { time: Time::now(), session, file: None, matter, decision, owner, reason };
        live.journal.write(|journal| journal.add_ruling(&ruling, &prompt))?;
        Ok(owner_by(&ruling))
    }

    fn conclude(self, live: &Live, mut owner: SessionId, mut reason: String) -> Result<Reported> {
        // Another session may have reported the same error meanwhile, so look for it again.
        let mut errors = live.refusals.errors.lock()?;
        if let Some(open) = self.among(&errors) {
            return Ok(Reported::new(live, Outcome::AlreadyOpen, &open));
        }
        let reporter = self.error.reporter;
        if owner != reporter && !live.roster.is_present(owner) {
            reason = format!(
                "{reason}, but {} has ended or gone silent, so it falls to its reporter",
                live.roster.name(owner)
            );
            owner = reporter;
        }
        // An agent whose turn has ended is not half way through, however lately it wrote.
        let is_writing = live.roster.state(owner) != SessionState::Idle
            && self.suspicion.last_write(owner).is_some_and(|time| time.age() < live.config.mid_write());
        if owner != reporter && is_writing {
            let message = format!(
                "{} met an error, and {reason}. You seem to be half way through, so nobody is stopped yet.\n{}",
                live.roster.name(reporter),
                self.error.excerpt()
            );
            let heir = live.roster.heir(owner);
            live.journal.write(|journal| journal.add_waking_message(heir, &message))?;
            return Ok(Reported { outcome: Outcome::MidWrite, owner: live.roster.name(owner), error: None });
        }
        let error = errors.assign(self.error, owner, reason, Some(reporter))?;
        Ok(Reported::new(live, Outcome::Opened, &error))
    }
}

fn owner_by(ruling: &Ruling) -> (SessionId, String) {
    let reason = ruling.reason.trim_end_matches('.');
    match ruling.owner {
        Some(owner) => (owner, format!("the arbiter chose so ({reason})")),
        None => (ruling.session, format!("it falls to its reporter, since the arbiter named no owner ({reason})")),
    }
}
