use super::errors;
use super::out::Format;
use super::place::Place;
use crate::rules::Result;
use crate::work::team;

/// Hand an open error to another session, or take it over
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak assign 1 bob")]
pub struct Assign {
    /// The error's number, as `ortak errors` shows it
    id: String,
    /// An active agent, or human
    session: String,
    #[command(flatten)]
    format: Format,
}

impl Assign {
    pub fn run(self) -> Result<()> {
        let error = Place::here()?.client()?.ask(team::errors::Assign { id: self.id, session: self.session })?;
        self.format.print(&error, |out| errors::describe(out, &error))
    }
}
