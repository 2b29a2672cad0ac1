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

pub fn culprit(place: &Place, since: Since, words: &[OsString]) -> Result<Moment> {
    let (survey, connect) = (survey_for_view(place.client()?, None)?, || place.client_again());
    let (composer, past) = (Composer::new(&place.checkout, &survey, &connect)?, connect()?.ask(since)?);
    let passes = |count| {
        let job =
            Job::new(past.view(&composer, count)?, &place.checkout.root, &place.folder, words.into(), Fate::Ignore);
        let status = job.launch(|host| host.stdin(Stdio::null()).stdout(std::io::stderr()).status())?;
        // A shell gives 127 too, for a script that an earlier state lacks.
        match status.code() {
            Some(code)
                if code == i32::from(HOST_FAILED)
                    || (code == i32::from(CANT_START) && count == past.landings.len()) =>
            {
                Err(Error::new(format!("the command didn't run ({status}), so nothing was found")))
            }
            _ => Ok(status.success()),
        }
    };
    past.bisect(passes).cloned()
}

impl Bisect {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let since = self.since.map_or(Ok(Since::Commit), |typed| moment(&place, &typed))?;
        let found = culprit(&place, since, &self.command)?;
        self.format.print(&found, |out| {
            let Moment { session, path, rev, time, command } = &found;
            writeln!(out, "It first fails after {path}@{rev}, by {session} at {time}.")?;
            command.iter().try_for_each(|command| writeln!(out, "  $ {}", text::clip(&text::line(command), 200)))?;
            writeln!(out, "See the change: ortak log -p {}", path.quoted())
        })
    }
}
