use super::out::{self, Format};
use super::place::Place;
use crate::base::{Result, text};

/// Move the checkout forward to a newer commit, keeping everyone's uncommitted lines
///
/// On a conflict it changes nothing, and names the lines and their owner. If it is interrupted, run it again.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak sync\n  ortak sync origin/main")]
pub struct Sync {
    /// [default: the upstream branch, after a fetch]
    #[arg(value_name = "REF")]
    target: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Sync {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        super::sandbox::require_outside(&place.checkout.common_dir)?;
        let (client, progress) = (place.client()?, out::progress("Syncing"));
        let synced = crate::sync::sync(&place.checkout, &client, self.target.as_deref(), |done, all| {
            progress.set_message(format!("Syncing: {done} of {all} files"))
        });
        progress.finish_and_clear();
        let synced = synced?;
        self.format.print(&synced, |out| match synced.from.as_ref() == Some(&synced.to) {
            true => writeln!(out, "Already up to date."),
            false => writeln!(
                out,
                "Moved to {:.10}: {} changed. Uncommitted lines kept their owners.",
                synced.to,
                text::count(synced.files.len(), "file")
            ),
        })
    }
}
