mod checkout;
mod machine;

use std::process::ExitCode;

use serde::Serialize;

use super::out::{self, Format, GREEN, Out, RED, YELLOW};
use crate::base::{Error, Result, text};

/// Check the machine, the hooks, and that the files, the journal and the shadow repository agree
///
/// Each finding comes with what fixes it. It exits with 1 while there is a problem, and not for a warning.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak doctor --repair")]
pub struct Doctor {
    /// Mend what can be made again, replace a dead mount, and set a damaged journal aside
    #[arg(long)]
    repair: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum State {
    Ok,
    Repaired,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    state: State,
    detail: String,
    fix: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, state: State::Ok, detail: detail.into(), fix: None }
    }

    fn repaired(check: &'static str, detail: impl Into<String>) -> Self {
        Self { state: State::Repaired, ..Self::ok(check, detail) }
    }

    fn warning(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Warning, fix: Some(fix.into()), ..Self::ok(check, detail) }
    }

    fn problem(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Problem, ..Self::warning(check, detail, fix) }
    }

    fn failed(check: &'static str, error: &Error) -> Self {
        Self::problem(check, error.to_string(), error.next_step().unwrap_or("Remove the cause, then run: ortak doctor"))
    }

    fn print(&self, out: Out) -> std::io::Result<()> {
        let style = match self.state {
            State::Ok | State::Repaired => GREEN,
            State::Warning => YELLOW,
            State::Problem => RED,
        };
        writeln!(out, "{style}{:<9}{style:#}{:<10}{}", self.state, self.check, text::line(&self.detail))?;
        self.fix.iter().try_for_each(|fix| writeln!(out, "{:19}Fix: {}", "", text::line(fix)))
    }
}

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let progress = out::progress("Checking the daemon");
        let (place, daemon) = checkout::reach(self.repair);
        progress.set_message("Checking the machine");
        let mut findings = machine::examine(place.as_ref());
        findings.extend(daemon);
        progress.set_message("Comparing the files, the journal and the shadow repository");
        findings.extend(place.iter().flat_map(|place| checkout::examine(place, self.repair)));
        drop(progress);
        self.format.print(&findings, |out| findings.iter().try_for_each(|finding| finding.print(out)))?;
        Ok(ExitCode::from(u8::from(findings.iter().any(|finding| finding.state == State::Problem))))
    }
}
