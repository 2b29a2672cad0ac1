use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::mount::{self, Process};
use super::out::{self, BOLD, DIM, Format, GREEN, Out, RED, YELLOW};
use super::place::{Place, REPLACE_HUNG};
use super::{branches, errors, sessions};
use crate::mount::daemon::{self, Crash, Record, Trouble};
use crate::rules::{Result, text};
use crate::store::journal::Store;
use crate::work::apart::{self, Summary};
use crate::work::publish::{BareSurvey, BranchInfo, list_branches};
use crate::work::queries::{self, Overview, SessionWork};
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
    /// The daemon's last crash since `ortak mount`.
    crash: Option<Crash>,
    log: Option<String>,
    /// The folders in which damaged journals were set aside.
    damaged_journals: Vec<String>,
    /// The processes that are in the covered folder, where the gate doesn't see their writes.
    beneath: Vec<Process>,
    /// The processes that are left on a dead mount.
    stranded: Vec<Process>,
    /// A line for each harness that is at work without hooks.
    missing_hooks: Vec<String>,
    /// The errors that are still open.
    errors: Vec<ErrorInfo>,
    /// The published branches that are neither merged nor dropped.
    branches: Vec<BranchInfo>,
    /// The tasks that are running apart, or have work there.
    apart: Vec<Summary>,
    #[serde(flatten)]
    overview: Overview,
}

impl Status {
    pub fn run(self) -> Result<()> {
        let folder = Place::absolute(None)?;
        let report = match Report::of_trouble(&folder) {
            Some(report) => report,
            // The daemon may die while it is being asked.
            None => Report::gather().or_else(|error| Report::of_trouble(&folder).ok_or(error))?,
        };
        self.format.print(&report, |out| report.print(out))
    }
}

impl Report {
    fn new(root: &Path, record: Option<(Store, Record)>) -> Self {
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

    /// Describes a dead or hung daemon whose mount the folder is on, without asking it anything.
    fn of_trouble(folder: &Path) -> Option<Self> {
        let (root, trouble) = daemon::trouble_above(folder)?;
        let report = Self::new(&root, Record::find(&root));
        Some(match trouble {
            Trouble::Dead => Self { dead: true, ..report },
            Trouble::Hung { pid } => Self { mounted: true, pid: Some(pid), hung: true, ..report },
        })
    }

    fn gather() -> Result<Self> {
        let place = Place::here()?;
        let root = &place.checkout.root;
        let client = place.client_if_used()?;
        let pid = place.daemon();
        let mut store = None;
        let mut overview = Overview::default();
        let mut errors = Vec::new();
        let mut branches = Vec::new();
        let mut lost = BTreeSet::new();
        if let Some(client) = client {
            store = Store::recorded(&place.checkout);
            errors = client.ask(Errors { only_open: true })?;
            match list_branches(&place.checkout, &client.ask(BareSurvey { session: None })?) {
                Ok(listing) => {
                    branches = listing.branches.into_iter().filter(|branch| branch.state.is_open()).collect();
                    lost = listing.lost;
                }
                // The rest is worth having where git can't be asked, as in a sandbox with nowhere to write.
                Err(error) => out::warn(format_args!("can't list the branches: {error}")),
            }
            overview = client.ask(queries::Status { lost })?;
        }
        let mut apart = Vec::new();
        if store.is_some() {
            match apart::summaries(&place.checkout, &|| place.client_again()) {
                Ok(summaries) => apart = summaries,
                Err(error) => out::warn(format_args!("can't list the work apart: {error}")),
            }
        }
        let record = store.as_ref().map(Record::of);
        let beneath = match &record {
            Some(record) if pid.is_some() => mount::beneath(root, record),
            _ => Vec::new(),
        };
        let mut report = Self { pid, beneath, errors, branches, apart, overview, ..Self::new(root, store.zip(record)) };
        if pid.is_some() {
            report.mounted = true;
            report.missing_hooks = super::setup::missing_hooks(root, &report.overview);
        } else {
            // The record is of a mount that has ended.
            report.supervised = false;
            report.crash = None;
        }
        Ok(report)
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
        if let Some(log) = &self.log
            && (self.dead || self.hung || self.crash.is_some())
        {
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
        for line in &self.missing_hooks {
            writeln!(out, "{line}")?;
        }
        if self.mounted && !self.hung && self.overview.sessions.is_empty() {
            writeln!(out, "No agent is active. Start one with: ortak run NAME -- COMMAND")?;
        }
        if !self.errors.is_empty() {
            writeln!(out, "\n{RED}The line is stopped.{RED:#} Only people and the owners of these errors can write:")?;
        }
        for error in &self.errors {
            errors::describe(out, error)?;
        }
        for work in &self.overview.sessions {
            print_work(out, work)?;
        }
        for name in &self.overview.parked {
            writeln!(out, "\n{name}'s work is {YELLOW}parked{YELLOW:#}. To bring it back: ortak unpark {name}")?;
        }
        for summary in &self.apart {
            print_apart(out, summary)?;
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

fn shown(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn print_work(out: Out, work: &SessionWork) -> std::io::Result<()> {
    writeln!(out, "\n{}", sessions::summary(&work.session))?;
    for file in work.files.iter().take(MAX_FILES) {
        let mut places: Vec<_> = file.regions.iter().take(MAX_REGIONS).map(|region| region.place.clone()).collect();
        if file.regions.len() > MAX_REGIONS {
            places.push(format!("{} more", file.regions.len() - MAX_REGIONS));
        }
        let mut holds = String::new();
        if file.tasks.iter().any(|task| *task != work.session.task) {
            holds += &format!("  in {}", Vec::from_iter(file.tasks.iter().map(String::as_str)).join(" and "));
        }
        if file.rides {
            holds += "  rides on another task";
        }
        if !places.is_empty() {
            holds += &format!("  holds {}", places.join(", "));
        }
        writeln!(out, "  {}  {GREEN}+{}{GREEN:#} {RED}-{}{RED:#}{holds}", file.path, file.added, file.removed)?;
    }
    if work.files.len() > MAX_FILES {
        let more = text::count(work.files.len() - MAX_FILES, "more file");
        writeln!(out, "  {DIM}and {more}: ortak diff {}{DIM:#}", work.session.task)?;
    }
    Ok(())
}

fn print_apart(out: Out, summary: &Summary) -> std::io::Result<()> {
    let Summary { task, files, clashes, .. } = summary;
    let base = summary.base.as_ref().map(|base| format!(" on {}", text::line(base))).unwrap_or_default();
    if summary.running {
        write!(out, "\n{task} is working {YELLOW}apart{YELLOW:#}{base}.")?;
    } else {
        write!(out, "\n{task}'s work is {YELLOW}parked{YELLOW:#}, apart{base}.")?;
    }
    if files.is_empty() {
        writeln!(out)?;
    } else {
        let published = if summary.unpublished { "" } else { " It is published." };
        writeln!(out, "{published} To bring it into the checkout: ortak unpark {task}")?;
    }
    for file in files.iter().take(MAX_FILES) {
        writeln!(out, "  {}  {GREEN}+{}{GREEN:#} {RED}-{}{RED:#}", file.path, file.added, file.removed)?;
    }
    if files.len() > MAX_FILES {
        let more = text::count(files.len() - MAX_FILES, "more file");
        writeln!(out, "  {DIM}and {more}: ortak diff {task}{DIM:#}")?;
    }
    for clash in clashes.iter().take(MAX_FILES) {
        writeln!(out, "  would {RED}clash{RED:#} with the checkout at {}", clash.in_words())?;
    }
    if clashes.len() > MAX_FILES {
        writeln!(out, "  {DIM}and in {}{DIM:#}", text::count(clashes.len() - MAX_FILES, "more file"))?;
    }
    for path in summary.left_out.iter().take(MAX_FILES) {
        writeln!(out, "  {path}  {DIM}is left out; `ortak publish {task} --dry-run` says why{DIM:#}")?;
    }
    Ok(())
}
