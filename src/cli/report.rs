use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use super::bisect;
use super::errors;
use super::out::Format;
use super::place::Place;
use crate::rules::{Context, Result, text};
use crate::work::publish::Since;
use crate::work::team::report::{self, Outcome};

/// Input is read this far, so that the command which prints it isn't cut off by a broken pipe.
const MAX_SKIPPED: u64 = 64 << 20;

/// Report a failed build or test, and stop the other agents until it is fixed
///
/// The error goes to whoever lately edited the files and lines that it names, or else to you.
/// If that session wrote a moment ago, it only gets a message, and you should try again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo check 2>&1 | ortak report --command 'cargo check' -")]
pub struct Report {
    /// The error's output, or - to read it from stdin
    #[arg(allow_hyphen_values = true, required_unless_present = "bisect")]
    text: Option<OsString>,
    /// More words of the output
    #[arg(hide = true)]
    more: Vec<OsString>,
    /// The command that failed
    #[arg(long)]
    command: Option<OsString>,
    /// Give the error to the session whose change made that command fail, as `ortak bisect` finds it
    #[arg(long, requires = "command")]
    bisect: bool,
    #[command(flatten)]
    format: Format,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let mut output = Vec::new();
        if self.text.as_ref().is_some_and(|text| text == "-") {
            let mut stdin = std::io::stdin().lock().take(text::MAX_TEXT_BYTES as u64);
            stdin.read_to_end(&mut output).context("can't read the error from stdin")?;
            stdin.set_limit(MAX_SKIPPED);
            let _ = std::io::copy(&mut stdin, &mut std::io::sink());
        } else {
            let mut words = match self.text {
                Some(text) => vec![text],
                None => vec!["this fails:".into(), self.command.clone().unwrap_or_default()],
            };
            words.extend(self.more);
            output = words.join(OsStr::new(" ")).into_vec();
            output.truncate(text::MAX_TEXT_BYTES);
        }
        let mut culprit = None;
        if self.bisect
            && let Some(command) = &self.command
        {
            let found = bisect::culprit(&place, Since::Commit, &["sh".into(), "-c".into(), command.clone()])?;
            culprit = Some((found.session, format!("{}@{}", found.path, found.rev)));
        }
        let command = self.command.map(|command| command.to_string_lossy().into_owned());
        let request = report::Report {
            output,
            command,
            folder: place.path(OsStr::new("."))?,
            root: shells_root(&place),
            culprit,
        };
        let reported = place.client()?.ask(request)?;
        self.format.print(&reported, |out| {
            let owner = &reported.owner;
            let Some(error) = &reported.error else {
                return writeln!(
                    out,
                    "{owner} wrote a moment ago, is probably half way through a change, and has been told.\n\
                     Nobody is stopped. Try again shortly, and report it again if it still fails."
                );
            };
            if reported.outcome == Outcome::AlreadyOpen {
                writeln!(out, "This error is already open.")?;
            }
            errors::describe(out, error)?;
            writeln!(out, "The line is stopped until {owner} fixes it and runs: ortak resolved")
        })
    }
}

/// Returns the checkout's root as the shell spells it. Go prints paths under `PWD`, symlinks and all.
fn shells_root(place: &Place) -> Option<Vec<u8>> {
    let folder = PathBuf::from(std::env::var_os("PWD")?);
    let root = folder.ancestors().find(|above| above.canonicalize().is_ok_and(|real| real == place.checkout.root))?;
    Some(root.as_os_str().as_bytes().to_vec())
}
