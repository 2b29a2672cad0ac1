use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use super::place::Place;
use super::view_host::tell;
use crate::rules::{Error, Result, Revision, Time};
use crate::work::publish::{Choice, Composer, Since, chosen_view, survey_for_view};
use crate::work::view::{Fate, HOST_FAILED, Job};

/// Run a command on your work alone, at the checkout's own path
///
/// The view has HEAD, your work and the ignored files. It stands still, and nothing that the command writes reaches
/// the checkout. A person's view has everyone's work.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ortak try -- cargo test\n  ortak try --with bob -- npm test\n  ortak try --at 14:05 -- make\n  ortak try --with all --keep -- ./codemod"
)]
pub struct Try {
    /// That session's work instead of yours
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// That session's work too, or with "all" everyone's; may be repeated
    #[arg(long, value_name = "NAME")]
    with: Vec<String>,
    /// Everyone's work but that session's; may be repeated
    #[arg(long, value_name = "NAME")]
    without: Vec<String>,
    /// The checkout as it was: at a time such as 14:05 or 30m, or just after PATH@REV
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["session", "with", "without"])]
    at: Option<OsString>,
    /// If the command succeeds, keep its changes to tracked files as yours, all or none
    #[arg(long)]
    keep: bool,
    /// Let programs outside, such as your browser, reach the command's servers at their own ports
    #[arg(long)]
    share_ports: bool,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Reads a moment in the past, which is a time, a span such as 30m, or `PATH@REV`.
pub fn moment(place: &Place, typed: &OsStr) -> Result<Since> {
    if let Some(time) = typed.to_str().and_then(|text| text.parse().ok()) {
        if time > Time::now() {
            return Err(
                Error::usage(format!("{time} is still to come")).hint("Give an earlier time, or a span such as 30m.")
            );
        }
        return Ok(Since::Time(time));
    }
    match place.numbered_path(typed, "@")? {
        (path, Some(rev)) => Ok(Since::Revision(path, Revision(rev))),
        (path, None) => Err(Error::usage(format!("{path} is neither a time nor a revision"))
            .hint("Write it like 14:05, 30m or src/main.rs@3.")),
    }
}

impl Try {
    pub fn run(self) -> Result<ExitCode> {
        self.start().or_else(|error| {
            super::out::error(&error);
            Ok(ExitCode::from(HOST_FAILED))
        })
    }

    fn start(self) -> Result<ExitCode> {
        let place = Place::here()?;
        let connect = || place.client_again();
        let (view, shares_ports) = match &self.at {
            Some(typed) => {
                let survey = survey_for_view(place.client()?, None)?;
                let past = connect()?.ask(moment(&place, typed)?)?;
                (past.view(&Composer::new(&place.checkout, &survey, &connect)?, 0)?, false)
            }
            None => {
                let choice = Choice { session: self.session, with: self.with, without: self.without };
                let chosen = chosen_view(&place.checkout, place.client()?, &connect, &choice)?;
                for note in &chosen.notes {
                    tell(note);
                }
                (chosen.view, chosen.is_everyones)
            }
        };
        let fate = if self.keep { Fate::Keep } else { Fate::Drop };
        let mut job = Job::new(view, &place.checkout.root, place.typed_in(), self.command, fate);
        job.shares_ports = shares_ports || self.share_ports;
        job.launch(|host| Err(host.exec()))
    }
}
