use std::ffi::OsString;
use std::process::Stdio;

use super::out::Format;
use super::place::Place;
use super::try_it::moment;
use crate::rules::{Error, Result, text};
use crate::work::publish::{Composer, Moment, Since, survey_for_view};
use crate::work::view::{CANT_START, Fate, HOST_FAILED, Job};

/// Find the change that made a command fail, and whose it is
///
/// It runs the command in views of the checkout as it was, about log2 of the changes times, and disturbs nobody.
/// The command's output goes to stderr.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak bisect -- pytest tests/test_cart.py")]
pub struct Bisect {
    /// When it still passed: a time such as 14:05 or 2h, or PATH@REV [default: before any uncommitted work]
    #[arg(long, value_name = "WHEN")]
    since: Option<OsString>,
    #[command(flatten)]
    format: Format,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Finds the first landing after `since` with which the command in `words` fails.
pub fn culprit(place: &Place, since: Since, words: &[OsString]) -> Result<Moment> {
    let survey = survey_for_view(place.client()?, None)?;
    let connect = || place.client_again();
    let composer = Composer::new(&place.checkout, &survey, &connect)?;
    let past = connect()?.ask(since)?;
    let found = past.bisect(|count| {
        let view = past.view(&composer, count)?;
        let job = Job::new(view, &place.checkout.root, &place.folder, words.into(), Fate::Ignore);
        let status = job.launch(|host| host.stdin(Stdio::null()).stdout(std::io::stderr()).status())?;
        // A shell gives 127 too, for a script that an earlier state lacks. So that only counts in the latest state.
        let cant_start = status.code() == Some(CANT_START.into()) && count == past.landings.len();
        if cant_start || status.code() == Some(HOST_FAILED.into()) {
            return Err(Error::new(format!("the command didn't run ({status}), so nothing was found")));
        }
        Ok(status.success())
    });
    found.cloned()
}

impl Bisect {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let since = match &self.since {
            Some(typed) => moment(&place, typed)?,
            None => Since::Commit,
        };
        let found = culprit(&place, since, &self.command)?;
        self.format.print(&found, |out| {
            let Moment { session, path, rev, time, command } = &found;
            writeln!(out, "It first fails after {path}@{rev}, by {session} at {time}.")?;
            if let Some(command) = command {
                writeln!(out, "  $ {}", text::clip(&text::line(command), 200))?;
            }
            writeln!(out, "See the change: ortak log -p {}", path.quoted())
        })
    }
}
