use super::out::Format;
use super::place::Place;
use super::sessions;
use crate::rules::Result;
use crate::work::queries::SetIntent;

/// Say what this session is working on
///
/// It becomes the reason of the session's changes, and shows in the reports that others get.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak intent 'Fix the wrong port number'")]
pub struct Intent {
    /// An empty text clears it
    #[arg(required = true)]
    text: Vec<String>,
    /// Set another session's; for a person only
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Intent {
    pub fn run(self) -> Result<()> {
        let session = Place::here()?.client()?.ask(SetIntent { session: self.session, text: self.text.join(" ") })?;
        self.format.print(&session, |out| writeln!(out, "{}", sessions::summary(&session)))
    }
}
