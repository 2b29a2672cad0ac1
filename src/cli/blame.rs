use std::ffi::OsString;

use super::out::{BOLD, DIM, Format};
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::queries;

/// Show whose each uncommitted line of a file is
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak blame src/server.go:12")]
pub struct Blame {
    #[arg(value_name = "PATH[:LINE]")]
    path: OsString,
    #[command(flatten)]
    format: Format,
}

impl Blame {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let (path, line) = place.numbered_path(&self.path, ":")?;
        let lines = place.client()?.ask(queries::Blame { path, line })?;
        self.format.page(&lines, |out| {
            let owners: Vec<_> = lines
                .iter()
                .map(|line| line.session.as_ref().map(|session| format!("{session} @{}", line.rev)).unwrap_or_default())
                .collect();
            let width = owners.iter().map(|owner| owner.chars().count()).max().unwrap_or_default();
            let digits = lines.last().map_or(0, |last| last.line.to_string().len());
            for (line, owner) in lines.iter().zip(owners) {
                let content = text::line(&line.text);
                writeln!(out, "{BOLD}{owner:width$}{BOLD:#} {DIM}{:digits$}{DIM:#} {content}", line.line)?;
            }
            Ok(())
        })
    }
}
