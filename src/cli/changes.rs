//! The flags and the output of the commands that change files.

use super::out::{Format, Out};
use crate::base::Result;
use crate::write::Changed;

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
}

pub fn print_changes(out: Out, changed: &[Changed], is_dry_run: bool, if_none: &str) -> std::io::Result<()> {
    changed.iter().try_for_each(|Changed { path, change }| writeln!(out, "{change} {path}"))?;
    match changed {
        [] => writeln!(out, "{if_none}"),
        _ if is_dry_run => writeln!(out, "That was a dry run, so nothing has changed."),
        _ => Ok(()),
    }
}
