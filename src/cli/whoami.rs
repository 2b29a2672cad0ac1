use super::out::Format;
use super::place::Place;
use crate::rules::Result;
use crate::work::queries::{SessionInfo, WhoAmI};

/// Print the session that ortak takes this shell for
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak whoami")]
pub struct Whoami {
    #[command(flatten)]
    format: Format,
}

#[derive(serde::Serialize)]
struct Me<'a> {
    session: &'a str,
    #[serde(flatten)]
    info: &'a SessionInfo,
}

impl Whoami {
    pub fn run(self) -> Result<()> {
        let info = Place::here()?.client()?.ask(WhoAmI)?;
        self.format.print(&Me { session: &info.name, info: &info }, |out| writeln!(out, "{}", info.name))
    }
}
