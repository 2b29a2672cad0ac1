use super::out::{BOLD, DIM, Format, GREEN, Out, RED, YELLOW};
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::publish::{self, BareSurvey, BranchInfo, State};

const MAX_NAMED_FILES: usize = 3;

/// List the published branches, and what has become of each
///
/// A branch is open, behind (its base has moved on), conflicts (git can't merge it into the base), merged or dropped.
/// The remote isn't asked, so run `ortak sync` first.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak branches")]
pub struct Branches {
    #[command(flatten)]
    format: Format,
}

impl Branches {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let list = publish::list_branches(&place.checkout, &place.client()?.ask(BareSurvey { session: None })?)?;
        self.format.print(&list, |out| match list.is_empty() {
            true => writeln!(out, "Nothing has been published yet."),
            false => print(out, &list, ""),
        })
    }
}

pub fn print(out: Out, list: &[BranchInfo], indent: &str) -> std::io::Result<()> {
    let width = list.iter().map(|it| it.branch.chars().count()).max().unwrap_or_default().min(40);
    for BranchInfo { branch, sessions, state, stacked_on, conflicts, pushed, has_review, .. } in list {
        let style = match state {
            State::Open => GREEN,
            State::Behind => YELLOW,
            State::Conflicts => RED,
            State::Merged | State::Dropped => DIM,
        };
        let mut notes = vec![sessions.join(" and ")];
        notes.extend(stacked_on.last().map(|lower| format!("on {lower}")));
        notes.extend(conflicts.iter().take(MAX_NAMED_FILES).map(|path| format!("in {path}")));
        let more = conflicts.len().saturating_sub(MAX_NAMED_FILES);
        notes.extend((more > 0).then(|| format!("in {}", text::count(more, "more file"))));
        notes.extend((state.is_open() && !pushed).then(|| "not pushed".to_owned()));
        notes.extend(has_review.then(|| "the remote has more".to_owned()));
        writeln!(
            out,
            "{indent}{BOLD}{branch:width$}{BOLD:#}  {style}{:9}{style:#}  {}",
            state.to_string(),
            notes.join(", ")
        )?;
    }
    let stale = list.iter().find(|it| it.has_review || matches!(it.state, State::Behind | State::Conflicts));
    stale.and_then(|it| it.sessions.first().zip(Some(&it.branch))).map_or(Ok(()), |(session, branch)| {
        let branch = text::shell_word(branch.as_bytes());
        writeln!(out, "{indent}To bring one up to date: ortak publish {session} --branch {branch} --push")
    })
}
