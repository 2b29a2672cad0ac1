//! One line of what `doctor` says.

use serde::Serialize;

use crate::cli::out::{GREEN, Out, RED, YELLOW};
use crate::rules::{Error, text};

#[derive(Clone, Copy, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Ok,
    Repaired,
    Warning,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    check: &'static str,
    pub state: State,
    detail: String,
    pub fix: Option<String>,
}

impl Finding {
    pub fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self { check, state: State::Ok, detail: detail.into(), fix: None }
    }

    pub fn repaired(check: &'static str, detail: impl Into<String>) -> Self {
        Self { state: State::Repaired, ..Self::ok(check, detail) }
    }

    pub fn warning(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Warning, fix: Some(fix.into()), ..Self::ok(check, detail) }
    }

    pub fn problem(check: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { state: State::Problem, ..Self::warning(check, detail, fix) }
    }

    pub fn failed(check: &'static str, error: &Error) -> Self {
        Self::problem(check, error.to_string(), error.next_step().unwrap_or("Remove the cause, then run: ortak doctor"))
    }

    pub fn print(&self, out: Out) -> std::io::Result<()> {
        let style = match self.state {
            State::Ok | State::Repaired => GREEN,
            State::Warning => YELLOW,
            State::Problem => RED,
        };
        writeln!(out, "{style}{:<9}{style:#}{:<10}{}", self.state, self.check, text::line(&self.detail))?;
        if let Some(fix) = &self.fix {
            writeln!(out, "{:19}Fix: {}", "", text::line(fix))?;
        }
        Ok(())
    }
}
