use super::errors;
use super::out::Format;
use super::place::Place;
use crate::rules::Result;
use crate::work::team::errors::Resolve;

/// Say that this session's errors are fixed, so that the others can write again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  cargo check && ortak resolved")]
pub struct Resolved {
    /// Clear every open error; for a person only
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Clear another session's; for a person only
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Resolved {
    pub fn run(self) -> Result<()> {
        let left = Place::here()?.client()?.ask(Resolve { all: self.all, session: self.session })?;
        self.format.print(&left, |out| {
            for error in &left.resolved {
                writeln!(out, "Error {} is resolved.", error.id.0)?;
            }
            if left.open.is_empty() {
                return writeln!(out, "No error is open, and everyone can write.");
            }
            writeln!(out, "The line stays stopped for:")?;
            for error in &left.open {
                errors::describe(out, error)?;
            }
            Ok(())
        })
    }
}
