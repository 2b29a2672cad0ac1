use serde::Serialize;

use super::mount::{self, Process};
use super::out::{BOLD, DIM, Format, GREEN, Out, RED, YELLOW};
use super::place::Place;
use super::{errors, sessions};
use crate::base::{Result, text};
use crate::daemon;
use crate::team::errors::{ErrorInfo, Errors};
use crate::workspace::Client;
use crate::workspace::queries::{self, Overview};

const MAX_FILES: usize = 12;
const MAX_REGIONS: usize = 4;

/// Show who is active, on which files and lines, and what was refused lately
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak status")]
pub struct Status {
    #[command(flatten)]
    format: Format,
}

#[derive(Default, Serialize)]
struct Report {
    root: String,
    mounted: bool,
    pid: Option<u32>,
    /// The mount is there and its daemon isn't.
    dead: bool,
    beneath: Vec<Process>,
    /// The open ones.
    errors: Vec<ErrorInfo>,
    #[serde(flatten)]
    overview: Overview,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let report = match daemon::dead_mount_above(&Place::absolute(None)?) {
            Some(root) => Report { root: root.to_string_lossy().into_owned(), dead: true, ..Report::default() },
            None => {
                let place = Place::here()?;
                let (root, pid) = (&place.checkout.root, place.daemon());
                let ask = |client: Client| -> Result<_> {
                    Ok((client.ask(queries::Status)?, client.ask(Errors { only_open: true })?))
                };
                let (overview, errors) = place.client_if_used()?.map(ask).transpose()?.unwrap_or_default();
                Report {
                    root: root.to_string_lossy().into_owned(),
                    mounted: pid.is_some(),
                    pid,
                    dead: false,
                    beneath: pid.map(|_| mount::beneath(root)).unwrap_or_default(),
                    errors,
                    overview,
                }
            }
        };
        self.format.print(&report, |out| report.print(out))
    }
}

impl Report {
    fn print(&self, out: Out) -> std::io::Result<()> {
        let root = text::line(&self.root);
        match self.pid {
            Some(pid) => writeln!(out, "{root} is {GREEN}mounted{GREEN:#} (daemon {pid}).")?,
            None if self.dead => {
                writeln!(out, "The daemon for {root} has {RED}died{RED:#}. Start it again with: ortak mount && cd .")?
            }
            None => writeln!(out, "{root} is {YELLOW}not mounted{YELLOW:#}. Mount it with: ortak mount && cd .")?,
        }
        mount::warn_of_beneath(out, &self.beneath)?;
        if self.mounted && self.overview.sessions.is_empty() {
            writeln!(out, "No agent is active. Start one with: ortak run NAME -- COMMAND")?;
        }
        if !self.errors.is_empty() {
            writeln!(out, "\n{RED}The line is stopped.{RED:#} Only people and the owners of these errors can write:")?;
        }
        self.errors.iter().try_for_each(|error| errors::describe(out, error))?;
        for work in &self.overview.sessions {
            writeln!(out, "\n{}", sessions::summary(&work.session))?;
            for file in work.files.iter().take(MAX_FILES) {
                let mut places: Vec<_> =
                    file.regions.iter().take(MAX_REGIONS).map(|region| region.place.clone()).collect();
                places.extend(
                    (file.regions.len() > MAX_REGIONS).then(|| format!("{} more", file.regions.len() - MAX_REGIONS)),
                );
                let holds = if places.is_empty() { String::new() } else { format!("  holds {}", places.join(", ")) };
                writeln!(out, "  {}  {GREEN}+{}{GREEN:#} {RED}-{}{RED:#}{holds}", file.path, file.added, file.removed)?;
            }
            if work.files.len() > MAX_FILES {
                writeln!(
                    out,
                    "  {DIM}and {}: ortak diff {}{DIM:#}",
                    text::count(work.files.len() - MAX_FILES, "more file"),
                    work.session.name
                )?;
            }
        }
        if !self.overview.refusals.is_empty() {
            writeln!(out, "\n{BOLD}Refused lately{BOLD:#}")?;
        }
        for refusal in &self.overview.refusals {
            let settled = if refusal.settled { ", got through since" } else { "" };
            writeln!(
                out,
                "  {DIM}{}{DIM:#}  {} ({}) on {}: {}{settled}",
                refusal.time,
                refusal.session,
                text::line(&refusal.program),
                refusal.path,
                refusal.kind
            )?;
        }
        for path in &self.overview.large_files {
            writeln!(out, "\n{path} is over journal.max_file_mb: the journal keeps its landings, not its content.")?;
        }
        Ok(())
    }
}
