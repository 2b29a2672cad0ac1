use std::ffi::OsString;
use std::process::ExitCode;

use super::out::{self, BOLD, Format, GREEN, Out, RED, YELLOW};
use super::place::Place;
use super::sandbox;
use super::whose::Whose;
use crate::rules::{Context, Result, text};
use crate::work::publish::{self, Announce, FileStat, Options, Outcome, Reason, Shipment};
use crate::work::queries::WhoAmI;
use crate::work::sync;

/// Put a task's work on its own branch
///
/// The branch is the base as upstream has it, the branches that the task needs, and the task's lines. HEAD and the index
/// don't move. A file that builds on unpublished work of another's is left out, and the exit status is 3.
/// If `git config ortak.check` names a command, the branch must pass it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak publish alice -m 'Fix the port' --try 'cargo test' --push")]
pub struct Publish {
    #[command(flatten)]
    whose: Whose,
    /// The commit message [default: the session's intent, else a summary of the files]
    #[arg(short, long)]
    message: Option<String>,
    /// Start this branch, with only the work that isn't published yet
    #[arg(long, value_name = "NAME")]
    branch: Option<String>,
    /// What the branch is built on, from now on [default: publish.base_branch, else the shared branch]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Also publish the unpublished work that this builds on, and stack on its branch
    #[arg(long)]
    stack: bool,
    /// Leave this file or folder unpublished; may be repeated
    #[arg(long, value_name = "PATH")]
    exclude: Vec<OsString>,
    /// Publish only this file or folder; may be repeated
    #[arg(long, value_name = "PATH")]
    only: Vec<OsString>,
    /// Publish only the work that was done under an intent with these words in it
    #[arg(long, value_name = "WORDS")]
    intent: Option<String>,
    /// Run this in a view of the branch, and commit what it changes, such as a lockfile
    #[arg(long, value_name = "CMD")]
    run: Option<String>,
    /// Publish only if this passes in a view of the branch, at the checkout's root
    #[arg(long = "try", value_name = "CMD")]
    trial: Option<String>,
    /// If a check fails alone and passes with everyone's work, find the lines of others that it needs
    #[arg(long)]
    explain: bool,
    /// Run the commit hooks for the branch [default: publish.hooks]
    #[arg(long)]
    hooks: bool,
    /// Bring home any commits that a reviewer has pushed, then push, and print the command that opens a pull request
    #[arg(long)]
    push: bool,
    /// Put the task on the shared branch as one commit, and sync; for a project with no forge
    #[arg(long, conflicts_with = "push")]
    merge: bool,
    /// Show what would be published, and move nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
    /// The page's flag: publish only the trees that its preview had
    #[arg(long, hide = true)]
    seal: Option<String>,
}

impl Publish {
    pub fn run(self) -> Result<ExitCode> {
        let place = Place::here()?;
        if let Err(error) = sandbox::require_outside(&place.checkout.common_dir) {
            let own = place.client()?.ask(WhoAmI)?.task;
            let name = self.whose.name().unwrap_or(own);
            let hint = error.next_step().unwrap_or_default().to_owned();
            let name = text::shell_word(name.as_bytes());
            return Err(error.hint(format!("{hint}\nOr ask the person you work for to run: ortak publish {name}")));
        }
        let options = Options {
            session: self.whose.name(),
            branch: self.branch,
            base: self.base,
            message: self.message,
            trial: self.trial,
            explain: self.explain,
            hooks: self.hooks,
            exclude: self.exclude.iter().map(|path| place.path(path)).collect::<Result<_>>()?,
            only: self.only.iter().map(|path| place.path(path)).collect::<Result<_>>()?,
            intent: self.intent,
            run: self.run,
            stack: self.stack,
            push: self.push,
            merge: self.merge,
            dry_run: self.dry_run,
            seal: self.seal,
        };
        let announce: Announce = if self.format.json { &|_| {} } else { &announce };
        let outcome = publish::publish(&place.checkout, place.client()?, &|| place.client_again(), &options, announce)?;
        if let Some(commit) = outcome.merge_commit.clone()
            && !self.dry_run
        {
            let options = sync::Options { target: Some(commit), is_merge: true, winners: Vec::new(), dry_run: false };
            sync::sync(&place.checkout, &place.client_again()?, options)
                .context("the task is published, and not merged")?;
        }
        self.format.print(&outcome, |out| print_pushes(out, &outcome))?;
        if !self.format.json && outcome.merge_commit.is_none() {
            for shipment in outcome.branches.iter().filter(|shipment| !shipment.files.is_empty()) {
                super::impact::summarize(&place, &shipment.task);
            }
        }
        Ok(conclude(&outcome))
    }
}

/// Prints the warnings and the errors, and gives the exit status.
pub fn conclude(outcome: &Outcome) -> ExitCode {
    for warning in &outcome.warnings {
        out::warn(warning);
    }
    for error in &outcome.errors {
        out::error(error);
    }
    if !outcome.errors.is_empty() {
        ExitCode::from(1)
    } else if outcome.is_partial() {
        ExitCode::from(3)
    } else {
        ExitCode::SUCCESS
    }
}

/// Says what has been published. The push goes ahead even if nobody is reading.
pub fn announce(outcome: &Outcome) {
    let _ = out::print(|out| print(out, outcome));
}

fn print(out: Out, outcome: &Outcome) -> std::io::Result<()> {
    print_reviews(out, outcome)?;
    if outcome.branches.is_empty() && outcome.errors.is_empty() {
        let is_idle = outcome.left_out.is_empty() && outcome.riders.is_empty();
        writeln!(out, "{}", if is_idle { "Nothing to publish." } else { "Nothing was published." })?;
    }
    for shipment in &outcome.branches {
        print_branch(out, shipment, outcome.dry_run)?;
    }
    if !outcome.borrowed.is_empty() && !outcome.branches.is_empty() {
        writeln!(out, "These lines are borrowed, since the work uses them. They ship on both branches:")?;
        for line in &outcome.borrowed {
            writeln!(out, "  {}:{} ({}): {}", line.path, line.line, line.session, text::clip(line.text.trim(), 200))?;
        }
    }
    if !outcome.riders.is_empty() {
        writeln!(
            out,
            "These edits lie within another task's new lines. Each joins whichever branch is merged second:"
        )?;
    }
    for rider in &outcome.riders {
        writeln!(out, "  {} ({}): rides on {}", rider.path, rider.task, rider.rides_on.join(" and "))?;
    }
    if !outcome.riders.is_empty() {
        writeln!(out, "If this branch needs them now, give it that task's branch with --base.")?;
    }
    if !outcome.left_out.is_empty() {
        writeln!(out, "{YELLOW}Left out, and still in the checkout:{YELLOW:#}")?;
    }
    for file in &outcome.left_out {
        writeln!(out, "  {} ({}): {}", file.path, file.sessions.join(", "), file.explanation())?;
    }
    if let Some(task) = first_task(outcome, Reason::Depends) {
        writeln!(out, "To publish that work too, and build on its branch: ortak publish {task} --stack")?;
    }
    if let Some(task) = first_task(outcome, Reason::Unpublished) {
        writeln!(out, "To give a session's files a branch, name it: ortak publish {task}")?;
    }
    Ok(())
}

fn first_task(outcome: &Outcome, reason: Reason) -> Option<&String> {
    outcome.left_out.iter().find(|file| file.reason == reason)?.tasks.first()
}

pub fn print_reviews(out: Out, outcome: &Outcome) -> std::io::Result<()> {
    for review in &outcome.reviews {
        if review.is_rewrite {
            let verb = if outcome.dry_run { "would go" } else { "goes" };
            writeln!(out, "{} was rebased or amended, and {verb} on from that.", review.branch)?;
        } else {
            let verb = if outcome.dry_run { "Would bring" } else { "Brought" };
            let commits = text::count(review.commits.len(), "commit");
            writeln!(out, "{verb} {commits} from {} into the checkout:", review.branch)?;
            for commit in &review.commits {
                writeln!(out, "  {commit}")?;
            }
        }
        for file in &review.files {
            writeln!(out, "  {} {}", file.change, file.path)?;
        }
        for path in &review.stayed {
            writeln!(out, "  left {path} as it is here; the branch keeps that change")?;
        }
    }
    Ok(())
}

fn print_branch(out: Out, shipment: &Shipment, dry_run: bool) -> std::io::Result<()> {
    let Shipment { branch, task, files, pull_request_files, .. } = shipment;
    for name in &shipment.merged {
        let verb = if dry_run { "Would merge" } else { "Merged" };
        writeln!(out, "{verb} {} into {BOLD}{branch}{BOLD:#}.", text::line(name))?;
    }
    if files.is_empty() {
        writeln!(out, "Nothing new from {task} for {BOLD}{branch}{BOLD:#}.")?;
    } else {
        let verb = if dry_run { "Would publish" } else { "Published" };
        let commit = shipment.commit.as_ref().map(|commit| format!(" ({commit:.7})")).unwrap_or_default();
        let mut stack = String::new();
        if !shipment.stacked_on.is_empty() {
            stack = format!(", stacked on {}", shipment.stacked_on.join(" and "));
        }
        writeln!(out, "{verb} {task} to {BOLD}{branch}{BOLD:#}{commit}{stack}: {}", text::line(&shipment.subject))?;
        print_files(out, files)?;
    }
    for path in &shipment.regenerated {
        writeln!(out, "{} {path} as the command left it.", if dry_run { "Would commit" } else { "Committed" })?;
    }
    if shipment.is_changed && !pull_request_files.iter().map(FileStat::counts).eq(files.iter().map(FileStat::counts)) {
        let against = shipment.base.as_ref().map(|base| format!(" against {}", text::line(base))).unwrap_or_default();
        writeln!(out, "In all, its pull request{against} shows:")?;
        print_files(out, pull_request_files)?;
    }
    Ok(())
}

fn print_files(out: Out, files: &[FileStat]) -> std::io::Result<()> {
    let mut names = Vec::new();
    for file in files {
        names.push(match &file.from {
            Some(from) => format!("{from} => {}", file.path),
            None => file.path.to_string(),
        });
    }
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or_default().min(60);
    for (file, name) in files.iter().zip(names) {
        if file.binary {
            writeln!(out, "  {name:width$} | binary")?;
        } else {
            writeln!(out, "  {name:width$} | {GREEN}+{}{GREEN:#} {RED}-{}{RED:#}", file.added, file.removed)?;
        }
    }
    writeln!(out, "  {}", totals(files))
}

pub fn totals(files: &[FileStat]) -> String {
    let added = text::count(files.iter().map(|file| file.added).sum(), "insertion");
    let removed = text::count(files.iter().map(|file| file.removed).sum(), "deletion");
    format!("{} changed, {added}(+), {removed}(-)", text::count(files.len(), "file"))
}

/// Says what has come of pushing or merging.
pub fn print_pushes(out: Out, outcome: &Outcome) -> std::io::Result<()> {
    for Shipment { branch, pull_request, .. } in outcome.branches.iter().filter(|shipment| shipment.pushed) {
        match pull_request {
            Some(command) => writeln!(out, "Pushed {branch}. To open its pull request:\n  {command}")?,
            None => writeln!(out, "Pushed {branch}.")?,
        }
    }
    for why in &outcome.unpushed {
        writeln!(out, "{YELLOW}{why}{YELLOW:#}")?;
    }
    match &outcome.merge_commit {
        Some(_) if outcome.dry_run => writeln!(out, "Would put it on the shared branch as one commit."),
        Some(commit) => {
            writeln!(out, "Put it on the shared branch as {commit:.7}, and moved the checkout there. It isn't pushed.")
        }
        None => Ok(()),
    }
}
