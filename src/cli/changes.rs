//! The flags and the output of the commands that change files.

use super::out::{self, Format, Out};
use super::place::Place;
use crate::engine::write::Changed;
use crate::rules::{RepoPath, Result};
use crate::system::git;

#[derive(clap::Args)]
pub struct Preview {
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub format: Format,
}

impl Preview {
    pub fn print(&self, changed: &[Changed], if_none: &str) -> Result<()> {
        self.format.print(&changed, |out| print_changes(out, changed, self.dry_run, if_none))
    }

    /// What was taken back must not stay staged, for the next commit to take. Unless `is_all` of a session's work has
    /// gone, that is known only of the files that are as committed now.
    pub fn unstage(&self, place: &Place, changed: &[Changed], is_all: bool) {
        let mut paths: Vec<&RepoPath> = Vec::new();
        if !self.dry_run {
            for file in changed {
                if file.is_as_committed || (is_all && file.change != Changed::LEFT) {
                    paths.extend(&file.from);
                    paths.push(&file.path);
                }
            }
        }
        if let Err(error) = git::unstage(&place.checkout, &paths) {
            out::warn(format_args!("what was taken back may still be staged, which `git reset -q` mends: {error}"));
        }
    }
}

pub fn print_changes(out: Out, changed: &[Changed], is_dry_run: bool, if_none: &str) -> std::io::Result<()> {
    for Changed { path, change, lines, .. } in changed {
        let why = if change == Changed::LEFT {
            " as it is: others have generated it too, so run its generator again"
        } else {
            ""
        };
        let change = match &change[..] {
            "wrote" if is_dry_run => "would write",
            "deleted" if is_dry_run => "would delete",
            "moved back" if is_dry_run => "would move back",
            Changed::LEFT if is_dry_run => "would leave",
            done => done,
        };
        let size = match lines {
            Some([added, removed]) if is_dry_run => format!(" | +{added} -{removed}"),
            _ => String::new(),
        };
        writeln!(out, "{change} {path}{size}{why}")?;
    }
    if changed.is_empty() {
        writeln!(out, "{if_none}")?;
    } else if is_dry_run {
        writeln!(out, "That was a dry run, so nothing has changed.")?;
    }
    Ok(())
}
