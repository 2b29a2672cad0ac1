//! Follows a printer's output through its pipeline, to where it ends up.
//!
//! This may wait for a shell to start the rest of the pipeline, so no request thread and no lock may be kept for it.

use std::ops::Range;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use super::descriptors::{Descriptor, descriptors};
use super::printer::{Printer, printed};
use super::process::{Status, read};
use super::{Caller, Callers, Harness, Identity, Process, ProcessId, program};

const MAX_PRINTERS: usize = 16;

const POLL: Duration = Duration::from_micros(300);

/// Only a shell that computes without a pause is neither starting a reader nor asleep for this long.
const PATIENCE: Duration = Duration::from_secs(2);

const TERMINALS: [&str; 3] = ["/dev/pts/", "/dev/tty", "/dev/console"];

pub struct Printout {
    pipeline: Vec<Printer>,
    /// The shell whose `$(…)` takes it. `None` where it leaves the command line.
    pub captured_by: Option<ProcessId>,
}

enum Destination {
    Out,
    Shell(ProcessId),
    Program(Process),
}

impl Printout {
    /// Of a file with this many.
    pub fn lines(&self, count: usize) -> Vec<Range<usize>> {
        printed(&self.pipeline, count)
    }
}

fn descriptor(process: ProcessId, number: u32) -> Option<Vec<u8>> {
    Some(Descriptor { pid: process.pid, number }.target()?.into_os_string().into_vec())
}

impl ProcessId {
    pub(super) fn prints_to_terminal(&self) -> bool {
        descriptor(*self, 1).is_some_and(|output| is_terminal(&output))
    }
}

fn is_terminal(path: &[u8]) -> bool {
    TERMINALS.iter().any(|terminal| path.starts_with(terminal.as_bytes()))
}

/// Whether it has the pipe open for reading.
fn keeps(process: ProcessId, pipe: &[u8]) -> bool {
    descriptors(process.pid).any(|it| descriptor(process, it.number).as_deref() == Some(pipe) && it.is_readable())
}

/// What it sleeps in, unless that is a call on a mount like this one.
fn sleep_of(status: &Status) -> Option<Vec<u8>> {
    let function = status.is_asleep.then(|| read(status.id.pid, "wchan").unwrap_or_default());
    function.filter(|function| !function.contains_str("request_wait") && !function.contains_str("fuse"))
}

impl Callers {
    /// `None` where nobody is known to get any lines.
    pub fn printout(&self, caller: &Caller) -> Option<Printout> {
        let (mut pipeline, mut last) = (vec![Printer::of(&caller.process)?], caller.process.id);
        while pipeline.len() <= MAX_PRINTERS {
            match self.destination(caller, last)? {
                Destination::Out => return Some(Printout { pipeline, captured_by: None }),
                Destination::Shell(shell) => return Some(Printout { pipeline, captured_by: Some(shell) }),
                Destination::Program(next) => {
                    pipeline.push(Printer::of(&next).filter(|printer| printer.reads_its_input)?);
                    last = next.id;
                }
            }
        }
        None
    }

    fn destination(&self, caller: &Caller, printer: ProcessId) -> Option<Destination> {
        let output = descriptor(printer, 1)?;
        if !output.starts_with(b"pipe:") && !output.starts_with(b"socket:") {
            let is_claudes = caller.harness == Some(Harness::Claude) && Harness::is_claudes_output(&output);
            return (is_claudes || is_terminal(&output)).then_some(Destination::Out);
        }
        // The first ancestor that doesn't print there itself has made it.
        let lineage = Status::lineage(printer);
        let prints_there =
            |status: &Status| [1, 2].iter().any(|&it| descriptor(status.id, it).as_ref() == Some(&output));
        let Some(at) = (1..lineage.len()).find(|&at| !prints_there(&lineage[at])) else {
            return Some(Destination::Out);
        };
        let maker = Process::read(&lineage[at]);
        let is_in_session = |from: usize| match (self.declared(&lineage[from..]), self.declared(&lineage)) {
            (Some(Identity::Agent(theirs)), Some(Identity::Agent(own))) => theirs == own,
            (theirs, own) => theirs.is_none() && own.is_none(),
        };
        if program::is_shell(&maker) || descriptor(maker.id, 0).as_ref() == Some(&output) {
            return match await_reader(maker.id, &output)? {
                Destination::Shell(_) if !is_in_session(at) => Some(Destination::Out),
                destination => Some(destination),
            };
        }
        // A shell becomes its last command, which then has the pipe of a `<(…)` that the shell made.
        let numbers = maker.args.iter().filter_map(|arg| arg.rsplit_once_str("/fd/")?.1.to_str().ok()?.parse().ok());
        if { numbers }.any(|number: u32| descriptor(maker.id, number).as_ref() == Some(&output)) {
            return None;
        }
        // A program that an agent's command line runs keeps what it reads. The one that runs the agent passes it on.
        let is_commanded = lineage.get(at + 1).is_some_and(|parent| {
            let is_typed_at = descriptor(parent.id, 0).is_some_and(|input| is_terminal(&input));
            let parent = Process::read(parent);
            let runs_commands = (program::is_shell(&parent) && !is_typed_at) || Harness::of(&parent).is_some();
            matches!(caller.identity, Identity::Agent(_)) && runs_commands
        });
        let is_harness = Harness::of(&maker).is_some();
        (is_harness || !is_commanded || !(caller.lifeline.is_some() || is_in_session(at + 1)))
            .then_some(Destination::Out)
    }
}

/// Who reads a pipe that this shell has made. A shell that is asleep has started all that it is going to.
fn await_reader(shell: ProcessId, pipe: &[u8]) -> Option<Destination> {
    let deadline = Instant::now() + PATIENCE;
    let reads_it = |process| descriptor(process, 0).as_deref() == Some(pipe);
    while Instant::now() < deadline {
        let status = shell.status()?;
        let sleep = sleep_of(&status);
        let (mut is_settled, mut is_passed_on) = (sleep.is_some(), false);
        let children = read(shell.pid, &format!("task/{}/children", shell.pid))?;
        let children = children.fields().filter_map(|pid| Status::of(pid.to_str().ok()?.parse().ok()?));
        // zsh may become a pipeline's last program itself.
        for process in children.chain([status]) {
            if process.is_fork && process.id != shell {
                is_settled &= process.exited || sleep_of(&process).is_some();
                // zsh sleeps on a pipe of its own until each child that it forks has run.
                is_passed_on |= keeps(process.id, pipe);
            } else if reads_it(process.id) {
                // Its arguments show only at the end of its `exec`.
                match Process::read(&process) {
                    reader if reader.args == [""] => is_settled = false,
                    reader if reader.id == shell && program::is_shell(&reader) => {}
                    reader => return Some(Destination::Program(reader)),
                }
            }
        }
        // A shell that waits for its children keeps the pipe of a `<(…)` for one of them.
        let may_be_reading = sleep.is_some_and(|it| !it.contains_str("do_wait") && !it.contains_str("sigsuspend"));
        if may_be_reading && !is_passed_on && !reads_it(shell) && keeps(shell, pipe) {
            return Some(Destination::Shell(shell));
        } else if is_settled {
            return None;
        }
        std::thread::sleep(POLL);
    }
    None
}
