use super::changes::Preview;
use super::out;
use super::place::Place;
use super::whose::Whose;
use crate::rules::{Context, Result, text};
use crate::work::{apart, takeback};

/// Set a session's unpublished work aside
///
/// Its lines leave the checkout, and everyone else's stay. The journal keeps them until `ortak unpark`, also across
/// unmounts. Only a person can park another session's work.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak park bob")]
pub struct Park {
    #[command(flatten)]
    whose: Whose,
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    as_of: super::as_of::AsOf,
}

/// Bring parked work back, with its owners
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak unpark bob")]
pub struct Unpark {
    #[command(flatten)]
    whose: Whose,
    /// Where someone has changed the same line since, keep both versions
    #[arg(long)]
    keep_both: bool,
    #[command(flatten)]
    preview: Preview,
}

impl Park {
    pub fn run(self) -> Result<()> {
        let park =
            takeback::Park { session: self.whose.name(), dry_run: self.preview.dry_run, as_of: self.as_of.time() };
        let place = Place::here()?;
        let changed = place.client()?.ask_to_change(park)?;
        self.preview.unstage(&place, &changed, true);
        self.preview.print(&changed, "There is no unpublished work to park.")
    }
}

impl Unpark {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let name = self.whose.name();
        let dry_run = self.preview.dry_run;
        let unpark = takeback::Unpark { session: name.clone(), keep_both: self.keep_both, dry_run };
        let mut changed = place.client()?.ask_to_change(unpark)?;
        let mut from_apart = apart::unpark(&place.checkout, &|| place.client_again(), name, self.keep_both, dry_run);
        if !changed.is_empty() && !dry_run {
            from_apart = from_apart.context("only what was parked from the checkout is back");
        }
        let from_apart = from_apart?;
        changed.extend(from_apart.changed);
        for file in &from_apart.left_out {
            out::warn(format_args!("{} stays apart: {}", file.path, file.explanation()));
        }
        if let Some(folder) = &from_apart.kept_in {
            let folder = text::line(folder.as_os_str().as_encoded_bytes());
            anstream::eprintln!("ortak: the view has ended. Its ignored files stay for a week in {folder}");
        }
        self.preview.print(&changed, "There is no parked work to bring back.")
    }
}
