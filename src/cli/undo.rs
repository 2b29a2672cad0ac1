use super::changes::Preview;
use super::place::Place;
use crate::rules::Result;
use crate::work::takeback;

/// Take back your last change, or all your unpublished work
///
/// Everyone else's lines stay, also in the same file. The undo is a change itself, so a second one takes it back.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak undo\n  ortak undo --session alice --all")]
pub struct Undo {
    /// All the work that no publish has shipped
    #[arg(long)]
    all: bool,
    /// Another session's work; for a person only
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    preview: Preview,
}

impl Undo {
    pub fn run(self) -> Result<()> {
        let undo = takeback::Undo { session: self.session, all: self.all, dry_run: self.preview.dry_run };
        let place = Place::here()?;
        let changed = place.client()?.ask_to_change(undo)?;
        self.preview.unstage(&place, &changed, self.all);
        self.preview.print(&changed, "There is nothing to undo.")
    }
}
