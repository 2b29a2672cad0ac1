use std::path::Path;

use serde::Serialize;

use super::mount::{self, Process};
use super::out::{self, BOLD, DIM, Format, GREEN, Out, RED, YELLOW};
use super::place::{Place, REPLACE_HUNG};
use super::{branches, errors, sessions};
use crate::engine::live::Client;
use crate::mount::daemon::{self, Crash, Record, Trouble};
use crate::rules::{Result, text};
use crate::store::journal::Store;
use crate::work::publish::{BareSurvey, BranchInfo, list_branches};
use crate::work::queries::{self, Overview};
use crate::work::team::errors::{ErrorInfo, Errors};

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
    /// A supervisor will start the daemon again if it dies.
    supervised: bool,
    /// The daemon is there and doesn't answer.
    hung: bool,
    /// The last one since `ortak mount`.
    crash: Option<Crash>,
    log: Option<String>,
    /// The folders in which they were set aside.
    damaged_journals: Vec<String>,
    beneath: Vec<Process>,
    /// The processes that are left on a dead mount.
    stranded: Vec<Process>,
    /// A line for each harness at work that has none.
    missing_hooks: Vec<String>,
    /// The open ones.
    errors: Vec<ErrorInfo>,
    /// The published ones that are neither merged nor dropped.
    branches: Vec<BranchInfo>,
    #[serde(flatten)]
    overview: Overview,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let folder = Place::absolute(None)?;
        let troubled = || daemon::trouble_above(&folder).map(|(root, trouble)| Report::troubled(&root, trouble));
        let report = match troubled() {
            Some(report) => report,
            // The daemon may die while it is being asked.
            None => Report::gather().or_else(|error| troubled().ok_or(error))?,
        };
        self.format.print(&report, |out| report.print(out))
    }
}

impl Report {
    fn new(root: &Path, record: Option<(Store, Record)>) -> Self {
        let shown = |path: &Path| path.to_string_lossy().into_owned();
        let Some((store, record)) = record else { return Self { root: shown(root), ..Self::default() } };
        Self {
            root: shown(root),
            supervised: record.is_supervised(),
            stranded: mount::stranded(&record),
            crash: record.crash,
            log: Some(shown(&store.log())),
            damaged_journals: store.damaged_journals().iter().map(|folder| shown(folder)).collect(),
            ..Self::default()
        }
    }

    fn troubled(root: &Path, trouble: Trouble) -> Self {
        let report = Self::new(root, Record::find(root));
        match trouble {
            Trouble::Dead => Self { dead: true, ..report },
            Trouble::Hung { pid } => Self { mounted: true, pid: Some(pid), hung: true, ..report },
        }
    }

    fn gather() -> Result<Self> {
        let place = Place::here()?;
        let (root, client) = (&place.checkout.root, place.client_if_used()?);
        let pid = place.daemon();
        let store = Store::recorded(&place.checkout).filter(|_| client.is_some());
        let ask = |client: Client| -> Result<_> {
            let (overview, errors) = (client.ask(queries::Status)?, client.ask(Errors { only_open: true })?);
            let branches = list_branches(&place.checkout, &client.ask(BareSurvey { session: None })?);
            // The rest is worth having where git can't be asked, as in a sandbox with nowhere to write.
            let branches = branches.inspect_err(|error| out::warn(format_args!("can't list the branches: {error}")));
            Ok((overview, errors, branches.into_iter().flatten().filter(|it| it.state.is_open()).collect()))
        };
        let (overview, errors, branches) = client.map(ask).transpose()?.unwrap_or_default();
        let record = store.as_ref().map(Record::of);
        let beneath = pid.and(record.as_ref()).map(|record| mount::beneath(root, record)).unwrap_or_default();
        let report = Self::new(root, store.zip(record));
        Ok(Self {
            mounted: pid.is_some(),
            pid,
            supervised: report.supervised && pid.is_some(),
            crash: report.crash.filter(|_| pid.is_some()),
            beneath,
            missing_hooks: pid.map(|_| super::setup::missing_hooks(root, &overview)).unwrap_or_default(),
            errors,
            branches,
            overview,
            ..report
        })
    }

    fn print_daemon(&self, out: Out) -> std::io::Result<()> {
        let root = text::line(&self.root);
        match self.pid {
            Some(pid) if self.hung => {
                writeln!(out, "The daemon for {root} ({pid}) is {RED}hung{RED:#}: it is there, and isn't answering.")?;
                writeln!(out, "If that lasts, replace it: {REPLACE_HUNG}")?;
            }
            Some(pid) => writeln!(out, "{root} is {GREEN}mounted{GREEN:#} (daemon {pid}).")?,
            None if self.dead && self.supervised => {
                writeln!(out, "The daemon for {root} has {RED}died{RED:#}, and is being started again.")?
            }
            None if self.dead => {
                writeln!(out, "The daemon for {root} has {RED}died{RED:#}. Start it again with: ortak mount && cd .")?
            }
            None => writeln!(out, "{root} is {YELLOW}not mounted{YELLOW:#}. Mount it with: ortak mount && cd .")?,
        }
        if let Some(Crash { time, count, cause, gave_up }) = &self.crash {
            let times = text::count(*count, "time");
            writeln!(out, "The daemon has crashed {times} since `ortak mount`. At {time} it {cause}.")?;
            if let Some(reason) = gave_up {
                writeln!(out, "The supervisor {RED}gave up{RED:#}, because {}.", text::line(reason))?;
            }
        }
        if let Some(log) = self.log.as_ref().filter(|_| self.dead || self.hung || self.crash.is_some()) {
            writeln!(out, "Its log is {}", text::line(log))?;
        }
        for folder in &self.damaged_journals {
            writeln!(out, "{YELLOW}Warning:{YELLOW:#} {}", mount::describe_damage(folder.as_ref()))?;
        }
        mount::warn_of_stranded(out, &self.stranded)
    }

    fn print(&self, out: Out) -> std::io::Result<()> {
        self.print_daemon(out)?;
        mount::warn_of_beneath(out, &self.beneath)?;
        self.missing_hooks.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        if self.mounted && !self.hung && self.overview.sessions.is_empty() {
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
        for name in &self.overview.parked {
            writeln!(out, "\n{name}'s work is {YELLOW}parked{YELLOW:#}. To bring it back: ortak unpark {name}")?;
        }
        if !self.branches.is_empty() {
            writeln!(out, "\n{BOLD}Branches{BOLD:#}")?;
            branches::print(out, &self.branches[..self.branches.len().min(MAX_FILES)], "  ")?;
        }
        if self.branches.len() > MAX_FILES {
            writeln!(out, "  {DIM}and {} more: ortak branches{DIM:#}", self.branches.len() - MAX_FILES)?;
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
            writeln!(out, "\n{path} is over journal.max_file_mb: the journal keeps who changed it, not its content.")?;
        }
        Ok(())
    }
}
