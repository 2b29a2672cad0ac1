use std::ffi::OsString;

use super::out::{self, Format};
use super::place::Place;
use crate::rules::{RepoPath, Result, text};
use crate::store::journal::Store;
use crate::work::queries;

/// Remove a leaked secret from ortak's history
///
/// First take the secret out of the file, or delete the file, or have git ignore it. Every line that has been
/// in the file, and is in neither it nor HEAD now, then reads [forgotten] in its history, unless it is parked or
/// still due on a branch. So do the prompts and command lines that changed or name the file. That can't be undone,
/// and only a person may do it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  rm .env && ortak forget .env")]
pub struct Forget {
    /// A file, which may have been deleted, or a folder
    path: OsString,
    #[command(flatten)]
    format: Format,
}

fn list(paths: &[RepoPath]) -> String {
    text::clip(&paths.iter().map(RepoPath::to_string).collect::<Vec<_>>().join(", "), 300)
}

impl Forget {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let path = place.path(&self.path)?;
        let client = place.client()?;
        let progress = out::progress("Rewriting the journal and the shadow repository");
        let forgotten = client.ask(queries::Forget(path.clone()))?;
        drop(progress);
        self.format.print(&forgotten, |out| {
            let lines = text::count(forgotten.lines, "past line");
            let refused = text::count(forgotten.refused_writes, "refused write");
            if forgotten.kept_files > 0 {
                writeln!(
                    out,
                    "Removed {} of files that agents had deleted or changed.",
                    text::count(forgotten.kept_files, "kept version")
                )?;
            }
            let private = forgotten.prompts_and_commands;
            let path = if path.is_root() { "the checkout".to_owned() } else { path.to_string() };
            writeln!(out, "Forgot {lines} and {refused} of {path}, and {private} of the prompts and command lines.")
        })?;
        for spared in &forgotten.spared {
            out::warn(spared.explain());
        }
        if !forgotten.present.is_empty() {
            out::warn(format_args!(
                "what {} holds now is still in the journal. If the secret is there, take it out or have git ignore \
                 the file, then run this again.",
                list(&forgotten.present)
            ));
        }
        if !forgotten.committed.is_empty() {
            out::warn(format_args!("what HEAD has of {} is still in git and the journal.", list(&forgotten.committed)));
        }
        for branch in &forgotten.branches {
            out::warn(format_args!("the branch {branch} has what was published of it."));
        }
        for folder in Store::recorded(&place.checkout).iter().flat_map(Store::damaged_journals) {
            out::warn(format_args!("the damaged journal in {} was left as it is.", folder.display()));
        }
        Ok(())
    }
}
