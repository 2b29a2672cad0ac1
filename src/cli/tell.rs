use super::out::Format;
use super::place::Place;
use crate::rules::Result;
use crate::work::team::messages;

/// Send a message to a session, or to everyone who is at work
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak tell bob 'May I have the port setting?'")]
pub struct Tell {
    #[arg(value_name = "SESSION|all")]
    to: String,
    #[arg(required = true)]
    text: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Tell {
    pub fn run(self) -> Result<()> {
        let told = Place::here()?.client()?.ask(messages::Tell { to: self.to, text: self.text.join(" ") })?;
        self.format.print(&told, |out| {
            if told.is_empty() {
                writeln!(out, "Nobody else is at work.")
            } else {
                writeln!(out, "Told {}.", told.join(", "))
            }
        })
    }
}
