use std::ffi::OsString;
use std::process::ExitCode;

use super::out::{self, BOLD, Format, GREEN, Out, RED, YELLOW};
use super::place::Place;
use super::sandbox;
use super::whose::Whose;
use crate::rules::{Result, text};
use crate::work::publish::{self, Options, Outcome, Reason, Shipment};
use crate::work::queries::WhoAmI;

/// Put one session's work on its own branch
///
/// The branch is the base with that session's changes and nobody else's. HEAD and the index
/// don't move. A file that builds on another session's work is left out, and the exit status is 3.
/// A base that has moved is merged in, also when there is no new work.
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
    /// What the branch starts from [default: publish.base_branch, else HEAD]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Build on the branches of the sessions that this work depends on, publishing them if need be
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
    /// Publish only if this passes on a scratch copy of the branch [default: publish.check]
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Bring home any commits that a reviewer has pushed, then push, and print the command that opens a pull request
    #[arg(long)]
    push: bool,
    /// Show what would be published, and move nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    as_of: super::as_of::AsOf,
}

impl Publish {
    pub fn run(self) -> Result<ExitCode> {
        let place = Place::here()?;
        if let Err(error) = sandbox::require_outside(&place.checkout.common_dir) {
            let own = place.client()?.ask(WhoAmI)?.name;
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
            check: self.check,
            trial: self.trial,
            explain: self.explain,
            hooks: self.hooks,
            exclude: self.exclude.iter().map(|path| place.path(path)).collect::<Result<_>>()?,
            only: self.only.iter().map(|path| place.path(path)).collect::<Result<_>>()?,
            intent: self.intent,
            run: self.run,
            stack: self.stack,
            push: self.push,
            dry_run: self.dry_run,
            as_of: self.as_of.time(),
        };
        let outcome = publish::publish(&place.checkout, place.client()?, &|| place.client_again(), &options)?;
        self.format.print(&outcome, |out| print(out, &outcome))?;
        if !self.format.json {
            outcome
                .branches
                .iter()
                .flat_map(|branch| &branch.sessions)
                .for_each(|session| super::impact::summarize(&place, session));
        }
        Ok(conclude(&outcome))
    }
}

/// Prints the errors, and gives the exit status.
pub fn conclude(outcome: &Outcome) -> ExitCode {
    outcome.warnings.iter().for_each(out::warn);
    outcome.errors.iter().for_each(out::error);
    ExitCode::from(match outcome.errors.len() {
        0 if outcome.is_partial() => 3,
        0 => 0,
        _ => 1,
    })
}

pub fn print(out: Out, outcome: &Outcome) -> std::io::Result<()> {
    for review in outcome.reviews.iter().filter(|review| review.is_rewrite) {
        let verb = if outcome.dry_run { "would follow" } else { "follows" };
        writeln!(
            out,
            "{} was rebased or amended on the remote, and {verb} that here. The checkout's files stay as they are.",
            review.branch
        )?;
    }
    for review in outcome.reviews.iter().filter(|review| !review.is_rewrite) {
        let verb = if outcome.dry_run { "Would bring" } else { "Brought" };
        writeln!(
            out,
            "{verb} {} from the remote's {} into the checkout:",
            text::count(review.commits.len(), "commit"),
            review.branch
        )?;
        review.commits.iter().try_for_each(|commit| writeln!(out, "  {commit}"))?;
        review.files.iter().try_for_each(|file| writeln!(out, "  {} {}", file.change, file.path))?;
    }
    if outcome.branches.is_empty() && outcome.errors.is_empty() {
        writeln!(
            out,
            "{}",
            if outcome.left_out.is_empty() { "Nothing to publish." } else { "Nothing was published." }
        )?;
    }
    for shipment in &outcome.branches {
        print_branch(out, shipment, outcome.dry_run)?;
    }
    if !outcome.left_out.is_empty() {
        writeln!(out, "{YELLOW}Left out, and still in the checkout:{YELLOW:#}")?;
    }
    for file in &outcome.left_out {
        writeln!(out, "  {} ({}): {}", file.path, file.sessions.join(", "), file.explanation())?;
    }
    let first =
        |reason| outcome.left_out.iter().find(|file| file.reason == reason).and_then(|file| file.sessions.first());
    if let Some(session) = first(Reason::Depends) {
        writeln!(out, "To build on that work's branch: ortak publish {session} --stack")?;
    }
    if let Some(session) = first(Reason::Unpublished) {
        writeln!(out, "To give a session's files a branch, name it: ortak publish {session}")?;
    }
    Ok(())
}

fn print_branch(out: Out, shipment: &Shipment, dry_run: bool) -> std::io::Result<()> {
    let Shipment { branch, files, .. } = shipment;
    let sessions = shipment.sessions.join(" and ");
    for name in &shipment.merged {
        writeln!(
            out,
            "{} {} into {BOLD}{branch}{BOLD:#}.",
            if dry_run { "Would merge" } else { "Merged" },
            text::line(name)
        )?;
    }
    if files.is_empty() {
        writeln!(out, "Nothing new from {sessions} for {BOLD}{branch}{BOLD:#}.")?;
    } else {
        let verb = if dry_run { "Would publish" } else { "Published" };
        let commit = shipment.commit.as_ref().map(|commit| format!(" ({commit:.7})")).unwrap_or_default();
        let stack = if shipment.stacked_on.is_empty() {
            String::new()
        } else {
            format!(", stacked on {}", shipment.stacked_on.join(" and "))
        };
        writeln!(out, "{verb} {sessions} to {BOLD}{branch}{BOLD:#}{commit}{stack}: {}", text::line(&shipment.subject))?;
        let names: Vec<_> = files
            .iter()
            .map(|file| {
                file.from.iter().map(|from| format!("{from} => ")).chain([file.path.to_string()]).collect::<String>()
            })
            .collect();
        let width = names.iter().map(|name| name.chars().count()).max().unwrap_or_default().min(60);
        for (file, name) in files.iter().zip(names) {
            if file.binary {
                writeln!(out, "  {name:width$} | binary")?;
            } else {
                writeln!(out, "  {name:width$} | {GREEN}+{}{GREEN:#} {RED}-{}{RED:#}", file.added, file.removed)?;
            }
        }
        let added = text::count(files.iter().map(|file| file.added).sum(), "insertion");
        let removed = text::count(files.iter().map(|file| file.removed).sum(), "deletion");
        writeln!(out, "  {} changed, {added}(+), {removed}(-)", text::count(files.len(), "file"))?;
    }
    for path in &shipment.regenerated {
        writeln!(out, "{} {path} as the command left it.", if dry_run { "Would commit" } else { "Committed" })?;
    }
    match &shipment.pull_request {
        Some(command) => writeln!(out, "Pushed {branch}. To open its pull request:\n  {command}"),
        None if shipment.pushed => writeln!(out, "Pushed {branch}."),
        None => Ok(()),
    }
}
