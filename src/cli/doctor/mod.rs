//! `ortak doctor`. Each check gives a **finding**, which is one line of the output with the command that mends it.
//! A check that fails is a finding too, so that the later checks still run.

mod checkout;
mod finding;
mod machine;
mod payloads;

use std::process::ExitCode;

use super::out::{self, Format};
use crate::rules::Result;
use finding::State;

/// Check the machine, the hooks, and that the files and their history agree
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

impl Doctor {
    pub fn run(self) -> Result<ExitCode> {
        let progress = out::progress("Checking the daemon");
        let (place, daemon) = checkout::reach(self.repair);
        progress.set_message("Checking the machine");
        let mut findings = machine::examine(place.as_ref());
        findings.extend(place.iter().flat_map(payloads::examine));
        findings.extend(daemon);
        progress.set_message("Comparing the files, the journal and the shadow repository");
        if let Some(place) = &place {
            findings.extend(checkout::examine(place, self.repair));
        }
        drop(progress);
        self.format.print(&findings, |out| {
            for finding in &findings {
                finding.print(out)?;
            }
            Ok(())
        })?;
        let has_problem = findings.iter().any(|finding| finding.state == State::Problem);
        Ok(if has_problem { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
