use std::ffi::OsString;

use super::out::{self, Format};
use super::place::Place;
use crate::rules::{Result, Revision};
use crate::work::queries::{self, ShowRefused};

/// Print a file as it was at a revision, or the content of a refused write
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak show src/server.go@7\n  ortak show --refused > ../mine.go")]
pub struct Show {
    /// Revision 0 is the baseline; with none, the current one
    #[arg(value_name = "PATH@REV", required_unless_present = "refused")]
    path: Option<OsString>,
    /// Print what the last refused write, to PATH if given, would have written
    #[arg(long)]
    refused: bool,
    /// Whose refused write [default: yours]
    #[arg(long, value_name = "NAME", requires = "refused")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Show {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let shown = match self.path.as_deref() {
            Some(typed) if !self.refused => {
                let (path, rev) = place.numbered_path(typed, "@")?;
                place.client()?.ask(queries::Show { path, rev: rev.map(Revision) })?
            }
            typed => place.client()?.ask(ShowRefused { path: place.optional_path(typed)?, session: self.session })?,
        };
        if self.format.json {
            self.format.print(&shown, |_| Ok(()))
        } else {
            out::content(&shown.content, |out, text| write!(out, "{text}"))
        }
    }
}
