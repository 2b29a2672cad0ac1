use std::ffi::{OsStr, OsString};
use std::process::ExitCode;

use serde::Serialize;

use super::changes::Preview;
use super::out::{self, BOLD, Out};
use super::place::Place;
use crate::rules::weave::Side;
use crate::rules::{Error, RepoPath, Result, text};
use crate::system::git;
use crate::work::publish::{self, BareSurvey, MergedBranch, Outcome, State};
use crate::work::sync::{Options, Reverted, Synced, sync};

/// Move the checkout forward to a newer commit, keeping everyone's uncommitted lines
///
/// Two insertions at one place both stay. On a conflict it changes nothing, shows both texts, and tells their owner.
/// If it is interrupted, run it again.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ortak sync\n  ortak sync --push\n  ortak sync origin/main\n  ortak sync --ours src/cart.py --theirs"
)]
pub struct Sync {
    /// [default: the upstream branch, after a fetch]
    #[arg(value_name = "REF")]
    target: Option<String>,
    /// Settle conflicts with the checkout's lines, in these files or folders or else everywhere
    #[arg(long, value_name = "PATH", num_args = 0..)]
    ours: Option<Vec<OsString>>,
    /// Settle conflicts with upstream's lines, in these files or folders or else everywhere
    #[arg(long, value_name = "PATH", num_args = 0..)]
    theirs: Option<Vec<OsString>>,
    /// Also bring every open branch up to date, with its reviewers' commits, and push it; no new work ships
    #[arg(long)]
    push: bool,
    #[command(flatten)]
    preview: Preview,
}

/// The `--json`.
#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    synced: Option<&'a Synced>,
    #[serde(skip_serializing_if = "Option::is_none")]
    push: Option<&'a Outcome>,
}

impl Sync {
    fn options(&mut self, place: &Place) -> Result<Options> {
        let mut target = self.target.take();
        let mut winners = Vec::new();
        for (words, side) in [(&mut self.ours, Side::Ours), (&mut self.theirs, Side::Theirs)] {
            let Some(words) = words else { continue };
            if target.is_none() {
                target = words.pop_if(|word| is_commit(place, word)).and_then(|word| word.into_string().ok());
            }
            let paths = words.iter().map(|word| place.path(word)).collect::<Result<Vec<_>>>()?;
            for path in if paths.is_empty() { vec![RepoPath::root()] } else { paths } {
                if winners.iter().any(|(other, winner)| *other == path && *winner != side) {
                    return Err(Error::usage("--ours and --theirs are about the same files")
                        .hint("Give one of them paths, such as: ortak sync --ours src/cart.py --theirs"));
                }
                winners.push((path, side));
            }
        }
        Ok(Options { target, is_merge: false, winners, dry_run: self.preview.dry_run })
    }

    pub fn run(mut self) -> Result<ExitCode> {
        let place = Place::here()?;
        super::sandbox::require_outside(&place.checkout.common_dir)?;
        let options = self.options(&place)?;
        let client = place.client()?;
        let progress = out::progress("Syncing");
        let synced = sync(&place.checkout, &client, options);
        progress.finish_and_clear();
        drop(client);
        if self.push {
            return self.push(&place, synced);
        }
        let synced = synced?;
        self.preview.format.print(&synced, |out| {
            print(out, &synced)?;
            if !synced.dry_run && has_stale_branches(&place).unwrap_or(false) {
                writeln!(out, "Some branches are behind. To bring them up to date: ortak sync --push")?;
            }
            Ok(())
        })?;
        Ok(ExitCode::SUCCESS)
    }

    /// A branch is worked out on its base as upstream has it, so a sync that failed holds up only those that conflict.
    fn push(&self, place: &Place, synced: Result<Synced>) -> Result<ExitCode> {
        let format = &self.preview.format;
        match &synced {
            Ok(synced) if !format.json => out::print(|out| print(out, synced))?,
            Ok(_) => {}
            Err(error) => out::error(error),
        }
        let outcome = publish::refresh_branches(&place.checkout, &|| place.client_again(), self.preview.dry_run)?;
        let report = Report { synced: synced.as_ref().ok(), push: Some(&outcome) };
        format.print(&report, |out| print_branches(out, &outcome))?;
        let status = super::publish::conclude(&outcome);
        if synced.is_err() {
            Ok(ExitCode::FAILURE)
        } else if outcome.errors.is_empty() && outcome.branches.iter().any(|it| !it.conflicts.is_empty()) {
            Ok(ExitCode::from(3))
        } else {
            Ok(status)
        }
    }
}

/// As git does, a sync takes a word that names a commit and no file for the commit.
fn is_commit(place: &Place, word: &OsStr) -> bool {
    let parse = ["rev-parse", "--verify", "--quiet", "--end-of-options"];
    std::fs::symlink_metadata(word).is_err() && git::run(place.checkout.git().args(parse).arg(word)).is_ok()
}

fn has_stale_branches(place: &Place) -> Result<bool> {
    let survey = place.client_again()?.ask(BareSurvey { session: None })?;
    let branches = publish::list_branches(&place.checkout, &survey)?.branches;
    Ok(branches.iter().any(|it| it.has_review || matches!(it.state, State::Behind | State::Conflicts)))
}

fn print(out: Out, synced: &Synced) -> std::io::Result<()> {
    let to = &synced.to;
    let files = text::count(synced.files.len(), "file");
    if synced.from.as_ref() == Some(to) {
        return writeln!(out, "Already up to date.");
    }
    if synced.dry_run {
        writeln!(out, "Would move to {to:.10}, which changes {files}:")?;
        for path in &synced.files {
            writeln!(out, "  {path}")?;
        }
        for path in &synced.settled {
            writeln!(out, "Would settle the conflicts in {path}.")?;
        }
        return Ok(());
    }
    for path in &synced.settled {
        writeln!(out, "Settled the conflicts in {path}.")?;
    }
    writeln!(out, "Moved to {to:.10}: {files} changed. Uncommitted lines kept their owners.")?;
    for MergedBranch { branch, came_along } in &synced.merged {
        if *came_along {
            writeln!(
                out,
                "{branch} was merged along with a branch that was stacked on it. Its pull request can be closed."
            )?;
        } else {
            writeln!(out, "{branch} is merged.")?;
        }
    }
    for Reverted { path, session } in &synced.reverted {
        writeln!(out, "Upstream merged {session}'s work in {path}, and no longer has it. It stays here, unpublished.")?;
    }
    if !synced.reverted.is_empty() {
        writeln!(out, "To ship it again: ortak publish TASK. To take all of a task's work out: ortak drop TASK")?;
    }
    Ok(())
}

fn print_branches(out: Out, outcome: &Outcome) -> std::io::Result<()> {
    super::publish::print_reviews(out, outcome)?;
    for shipment in &outcome.branches {
        let branch = &shipment.branch;
        let news = match (shipment.is_changed, outcome.dry_run) {
            (true, true) => "would be brought up to date",
            (true, false) => "was brought up to date",
            (false, _) if shipment.conflicts.is_empty() => "is up to date",
            (false, _) => "stays as it was",
        };
        let pushed = if shipment.pushed { ", and is pushed" } else { "" };
        writeln!(out, "{BOLD}{branch}{BOLD:#} {news}{pushed}.")?;
        for file in &shipment.files {
            writeln!(out, "  It has taken in the edits that were riding on {}.", file.path)?;
        }
        if shipment.is_changed {
            let against = shipment.base.as_ref().map(|base| format!("Against {}", text::line(base)));
            let totals = super::publish::totals(&shipment.pull_request_files);
            writeln!(out, "  {}: {totals}", against.as_deref().unwrap_or("In all"))?;
        }
    }
    for why in &outcome.unpushed {
        writeln!(out, "{why}")?;
    }
    Ok(())
}
