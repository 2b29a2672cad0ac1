use super::out::Format;
use super::place::Place;
use super::sessions;
use crate::rules::Result;
use crate::work::publish::{BareSurvey, State, list_branches};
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
        let place = Place::here()?;
        let client = place.client()?;
        let session = client.ask(SetIntent { session: self.session, text: self.text.join(" ") })?;
        // The intent is set, and a sandbox may leave git no way to tell of branches.
        let survey = client.ask(BareSurvey { session: Some(session.task.clone()) });
        let tasks = survey.and_then(|survey| list_branches(&place.checkout, &survey)).unwrap_or_default().tasks;
        self.format.print(&session, |out| {
            writeln!(out, "{}", sessions::summary(&session))?;
            if let Some(row) = tasks.iter().find(|row| row.current && row.state.is_some_and(State::is_open)) {
                writeln!(
                    out,
                    "This work will join {}, which has been published. To give it another branch: ortak task NAME",
                    row.branch
                )?;
            }
            Ok(())
        })
    }
}
