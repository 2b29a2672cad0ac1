use super::out::{self, Format};
use super::place::Place;
use crate::base::Result;
use crate::live::{Client, Rewrite, Staging};
use crate::queries;

/// Take back your last landing, or all your unpublished work
///
/// Everyone else's lines stay, also in the same file. The undo is a landing itself, so a second one takes it back.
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
    format: Format,
}

impl Undo {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let client = place.client()?;
        let rewrites = client.ask(queries::Undo { session: self.session, all: self.all })?;
        apply(&place, &client, &rewrites, &self.format, "There is nothing to undo.")
    }
}

#[derive(serde::Serialize)]
struct Changed<'a> {
    path: &'a crate::base::RepoPath,
    change: &'a str,
}

/// Makes the changes, saying each as it is made, so that a refusal half way leaves no doubt.
pub fn apply(place: &Place, client: &Client, rewrites: &[Rewrite], format: &Format, if_none: &str) -> Result<()> {
    let (staging, mut made) = (Staging::new(client, &place.checkout.root)?, Vec::new());
    for rewrite in rewrites {
        staging.apply(rewrite)?;
        let change = match rewrite {
            Rewrite::Write { .. } => "wrote",
            Rewrite::Move { .. } => "moved back",
            Rewrite::Delete(_) => "deleted",
        };
        if !format.json {
            out::say(format_args!("{change} {}", rewrite.path()))?;
        }
        made.push(Changed { path: rewrite.path(), change });
    }
    format.print(&made, |out| if made.is_empty() { writeln!(out, "{if_none}") } else { Ok(()) })
}
