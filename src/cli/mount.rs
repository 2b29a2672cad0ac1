use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::out;
use super::place::Place;
use crate::mount::daemon::{self, MountOptions, Mounted, Record};
use crate::rules::{Result, text};
use crate::store::journal::Store;
use crate::system::caller;

/// This variable holds the pid of a shell that has `ortak shell-init`, and so steps onto the mount as soon as this
/// command ends.
const SHELL_VARIABLE: &str = "ORTAK_SHELL";

/// Mount the checkout over itself, and start the daemon
///
/// It is safe to repeat, and clears a dead mount.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak mount && cd .")]
pub struct Mount {
    /// A folder in the checkout [default: this one]
    dir: Option<PathBuf>,
    /// Stay attached until the checkout is unmounted
    #[arg(long)]
    foreground: bool,
    /// Serve other users too, as Docker and sudo need
    #[arg(long)]
    allow_other: bool,
}

impl Mount {
    pub fn run(self) -> Result<()> {
        let place = Place::revived(self.dir.as_deref())?;
        let root = &place.checkout.root;
        let shown = text::line(root.as_os_str().as_encoded_bytes());
        match place.mount(MountOptions { foreground: self.foreground, allow_other: self.allow_other })? {
            Mounted::Now if self.foreground => return Ok(()),
            Mounted::Now => out::say(format_args!("Mounted {shown}."))?,
            Mounted::Already => out::say(format_args!("{shown} is mounted already."))?,
        }
        if !caller::running_harnesses(root).is_empty() {
            let overview = place.client()?.ask(crate::work::queries::Status::default())?;
            for line in super::setup::missing_hooks(root, &overview) {
                out::say(line)?;
            }
        }
        for name in place.client()?.ask(crate::work::queries::Parked)? {
            out::say(format_args!("{name}'s work is parked. To bring it back: ortak unpark {name}"))?;
        }
        for need in super::packages::needs(root) {
            out::say(format_args!("Outside `ortak run`, {}. To prevent that: {}", need.trouble, need.fix))?;
        }
        let store = Store::recorded(&place.checkout);
        for folder in store.iter().flat_map(Store::damaged_journals) {
            out::warn(describe_damage(&folder));
        }
        let record = store.as_ref().map(Record::of).unwrap_or_default();
        let beneath = all_beneath(root, &record);
        let stranded = stranded(&record);
        out::print(|out| {
            warn_of_beneath(out, &beneath)?;
            warn_of_stranded(out, &stranded)
        })
    }
}

#[derive(serde::Serialize)]
pub struct Process {
    pid: u32,
    program: String,
}

/// Returns the device of the folder that the mount covers, which is taken to be that of its parent.
fn covered_device(root: &Path) -> u64 {
    root.parent().and_then(|parent| parent.metadata().ok()).map_or(0, |parent| parent.dev())
}

/// Adds to [`beneath`] the processes that are elsewhere but have a covered file open for writing. That takes a look at
/// every descriptor.
fn all_beneath(root: &Path, record: &Record) -> Vec<Process> {
    let mut all = beneath(root, record);
    for (pid, program) in caller::writers_beneath(root, covered_device(root)) {
        if all.iter().all(|known| known.pid != pid) {
            all.push(Process { pid, program });
        }
    }
    all
}

/// The processes that were inside before the mount, or on an earlier one.
pub fn beneath(root: &Path, record: &Record) -> Vec<Process> {
    unless_helped(
        [caller::processes_beneath(root, covered_device(root)), daemon::left_behind(root, &record.devices)].concat(),
    )
}

/// Leaves out the shell that will step on or off the mount by itself.
pub fn unless_helped(mut processes: Vec<(u32, String)>) -> Vec<Process> {
    if let Ok(shell) = std::env::var(SHELL_VARIABLE) {
        processes.retain(|(pid, _)| pid.to_string() != shell);
    }
    processes.into_iter().map(|(pid, program)| Process { pid, program }).collect()
}

pub fn warn_of_beneath(out: out::Out, processes: &[Process]) -> std::io::Result<()> {
    if processes.is_empty() {
        return Ok(());
    }
    writeln!(out, "Not on the mount yet: {}.", list(processes))?;
    writeln!(out, "Run `cd .` in a shell, and restart anything else. Until then ortak can't guard their writes.")
}

/// The processes that are still on the mount of a daemon that died.
pub fn stranded(record: &Record) -> Vec<Process> {
    daemon::stranded(&record.devices).into_iter().map(|(pid, program)| Process { pid, program }).collect()
}

pub fn warn_of_stranded(out: out::Out, processes: &[Process]) -> std::io::Result<()> {
    if processes.is_empty() {
        return Ok(());
    }
    writeln!(out, "Left on a dead mount: {}.", list(processes))?;
    writeln!(out, "Run `cd .` in a shell, and restart anything else. Until then their reads and writes fail.")
}

pub fn list(processes: &[Process]) -> String {
    let names: Vec<_> =
        processes.iter().map(|process| format!("{} ({})", text::line(&process.program), process.pid)).collect();
    text::clip(&names.join(", "), 500)
}

pub fn describe_damage(folder: &Path) -> String {
    format!(
        "a damaged journal was set aside in {}. The files are whole, but their history starts again, and the work \
         that was uncommitted then is `unknown`'s. Remove that folder when you no longer need it.",
        text::line(folder.as_os_str().as_encoded_bytes())
    )
}

#[derive(clap::Args)]
#[command(hide = true)]
pub struct Daemon {
    root: PathBuf,
    #[arg(long)]
    allow_other: bool,
    #[arg(long)]
    take_over: bool,
    #[arg(long)]
    warm: bool,
}

impl Daemon {
    pub fn run(self) -> Result<()> {
        if self.warm {
            daemon::warm(&self.root)
        } else {
            daemon::supervise(&self.root, self.allow_other, self.take_over)
        }
    }
}
