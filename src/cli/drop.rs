use super::changes::{Preview, print_changes};
use super::out::Out;
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::apart::DroppedApart;
use crate::work::publish;

/// Take all of a task's work out, and delete its branch
///
/// This is for a pull request that was rejected. Its published and unpublished lines leave the checkout, and nothing
/// publishes them again. Others' edits within those lines go with them. The journal keeps it all.
/// Only a person can drop another session's work.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak drop bob")]
pub struct Drop {
    /// A task, or a session for the task that has its name
    #[arg(value_name = "TASK")]
    session: String,
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    as_of: super::as_of::AsOf,
}

impl Drop {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let dry_run = self.preview.dry_run;
        super::sandbox::require_outside(&place.checkout.common_dir)?;
        let dropped = publish::drop_task(&place.checkout, &place.client()?, self.session, dry_run, self.as_of.time())?;
        self.preview.unstage(&place, &dropped.files, true);
        self.preview.format.print(&dropped, |out| {
            let verb = if dry_run { "Would delete" } else { "Deleted" };
            for deleted in &dropped.branches {
                writeln!(out, "{verb} the branch {} (at {:.7}).", deleted.branch, deleted.commit)?;
            }
            for path in &dropped.parked {
                writeln!(out, "{} the parked work in {path}.", if dry_run { "Would drop" } else { "Dropped" })?;
            }
            let mut if_none = format!("No file has work of {}'s to take out.", dropped.session);
            if !dropped.parked.is_empty() {
                if_none = "That work is out of the checkout already, so no file changes.".to_owned();
            }
            if let Some(apart) = &dropped.apart {
                print_apart(out, apart, dry_run)?;
            }
            if dropped.apart.is_none() || !dropped.files.is_empty() {
                print_changes(out, &dropped.files, dry_run, &if_none)?;
            }
            for branch in &dropped.pushed {
                let remote = text::shell_word(dropped.remote.as_bytes());
                let branch = text::shell_word(branch.as_bytes());
                writeln!(out, "To delete the remote's copy too: git push {remote} --delete {branch}")?;
            }
            for commit in &dropped.commits {
                writeln!(
                    out,
                    "Its commit {commit:.7} stays on the shared branch. To take that out too: git revert {commit:.10}"
                )?;
            }
            if !dropped.stacked.is_empty() {
                writeln!(out, "To take that work off {}: ortak sync --push", dropped.stacked.join(" and "))?;
            }
            Ok(())
        })
    }
}

fn print_apart(out: Out, apart: &DroppedApart, dry_run: bool) -> std::io::Result<()> {
    let verb = if dry_run { "Would drop" } else { "Dropped" };
    let commit = apart.commit.as_ref().map(|commit| format!(" (at {commit:.10})")).unwrap_or_default();
    writeln!(out, "{verb} the work apart{commit}, in {}.", text::count(apart.files.len(), "file"))?;
    for path in &apart.files {
        writeln!(out, "  {path}")?;
    }
    if let Some(folder) = &apart.kept_in {
        writeln!(out, "What was written there stays for a week in {}", text::line(folder))?;
    }
    Ok(())
}
