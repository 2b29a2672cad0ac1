//! What an agent is told while the line is stopped.

use std::fmt::Write;

use super::landings::reason;
use crate::engine::roster::Roster;
use crate::rules::{RepoPath, text};
use crate::store::journal::ReportedError;

const MAX_REPORTED: usize = 3;
const MAX_EXCERPT: usize = 1200;

impl ReportedError {
    /// The command and the start of its output, indented and safe to print.
    pub fn excerpt(&self) -> String {
        let mut whole = String::new();
        if let Some(command) = &self.command {
            let _ = writeln!(whole, "$ {}", text::clip(&text::line(command), 200));
        }
        whole.push_str(&text::block(&self.text));
        text::clip(&whole, MAX_EXCERPT).lines().map(|line| format!("  {line}\n")).collect()
    }
}

pub fn stopped(roster: &Roster, errors: &[ReportedError], path: &RepoPath) -> String {
    let mut out = format!(
        "ortak: refused: the line is stopped for an error, so {} can't be changed. Nothing was written.\n",
        text::clip(&path.to_string(), 250)
    );
    for error in errors.iter().take(MAX_REPORTED) {
        let intent = roster.intent(error.owner);
        let _ = write!(
            out,
            "\nError {}, reported by {} {} ago, belongs to {}{}\n{}",
            error.id.0,
            roster.name(error.reporter),
            text::duration(error.time.age()),
            roster.name(error.owner),
            reason(intent.as_deref()),
            text::clip(&error.excerpt(), 2000)
        );
    }
    if errors.len() > MAX_REPORTED {
        let _ = writeln!(out, "\n({} more; see ortak errors)", errors.len() - MAX_REPORTED);
    }
    out.push_str(
            "\nWays forward:\n\
             - Wait with ortak inbox --wait 300, which returns when you can write again. Reading and building still work.\n\
             - If the fix is yours to make, take the error over: ortak assign ID YOUR_SESSION\n",
        );
    out
}
