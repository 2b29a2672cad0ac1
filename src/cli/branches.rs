use super::out::{BOLD, DIM, Format, GREEN, Out, RED, YELLOW};
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::publish::{self, BareSurvey, BranchInfo, State};

const MAX_NAMED_FILES: usize = 3;

/// List the published branches, and what has become of each
///
/// A branch is open, behind (its base has moved on), conflicts (git can't merge it into the base), merged or dropped.
/// The remote isn't asked, so run `ortak sync` first. `ortak sync --push` brings them all up to date.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak branches")]
pub struct Branches {
    #[command(flatten)]
    format: Format,
}

impl Branches {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let survey = place.client()?.ask(BareSurvey { session: None })?;
        let list = publish::list_branches(&place.checkout, &survey)?.branches;
        self.format.print(&list, |out| {
            if list.is_empty() { writeln!(out, "Nothing has been published yet.") } else { print(out, &list, "") }
        })
    }
}

pub fn print(out: Out, list: &[BranchInfo], indent: &str) -> std::io::Result<()> {
    let width = list.iter().map(|it| it.branch.chars().count()).max().unwrap_or_default().min(40);
    for info in list {
        let style = match info.state {
            State::Open => GREEN,
            State::Behind => YELLOW,
            State::Conflicts => RED,
            State::Merged | State::Dropped => DIM,
        };
        let BranchInfo { branch, state, .. } = info;
        let state = state.to_string();
        writeln!(out, "{indent}{BOLD}{branch:width$}{BOLD:#}  {style}{state:9}{style:#}  {}", notes(info).join(", "))?;
    }
    if list.iter().any(|it| it.has_review || matches!(it.state, State::Behind | State::Conflicts)) {
        writeln!(out, "{indent}To bring them up to date: ortak sync --push")?;
    }
    Ok(())
}

fn notes(info: &BranchInfo) -> Vec<String> {
    let mut notes = vec![info.sessions.join(" and ")];
    if !info.sessions.contains(&info.task) {
        notes.push(format!("task {}", info.task));
    }
    notes.extend(info.stacked_on.last().map(|lower| format!("on {lower}")));
    notes.extend(info.conflicts.iter().take(MAX_NAMED_FILES).map(|path| format!("in {path}")));
    if info.conflicts.len() > MAX_NAMED_FILES {
        notes.push(format!("in {}", text::count(info.conflicts.len() - MAX_NAMED_FILES, "more file")));
    }
    if info.state.is_open() && !info.pushed {
        notes.push("not pushed".to_owned());
    }
    if info.has_review {
        notes.push("the remote has more".to_owned());
    }
    notes
}
