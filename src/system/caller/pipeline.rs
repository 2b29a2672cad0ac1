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
use crate::rules::LIMITS;

const MAX_PRINTERS: usize = 16;

pub(super) const POLL: Duration = Duration::from_micros(300);

const TERMINALS: [&str; 3] = ["/dev/pts/", "/dev/tty", "/dev/console"];

pub(super) const STDIN: u32 = 0;
pub(super) const STDOUT: u32 = 1;
pub(super) const STDERR: u32 = 2;

/// The printers that a file's lines pass through, and who gets what is left of them.
pub struct Printout {
    pipeline: Vec<Printer>,
    /// The shell whose `$(…)` takes the output. It is absent where the output leaves the command line.
    pub captured_by: Option<ProcessId>,
}

/// Where one printer's output goes.
enum Destination {
    /// It leaves the command line, for a terminal or for whoever runs the agent.
    Out,
    /// This shell takes it with `$(…)`.
    Shell(ProcessId),
    /// This program is the next in the pipeline.
    Program(Process),
}

impl Printout {
    /// The lines that come out, of a file that has `count` of them.
    pub fn lines(&self, count: usize) -> Vec<Range<usize>> {
        printed(&self.pipeline, count)
    }
}

impl ProcessId {
    pub(super) fn prints_to_terminal(&self) -> bool {
        self.target_of(STDOUT).is_some_and(|output| is_terminal(&output))
    }

    /// What this descriptor is open on: a path, or a label such as `pipe:[1234]`.
    pub(super) fn target_of(&self, number: u32) -> Option<Vec<u8>> {
        Some(Descriptor { pid: self.pid, number }.target()?.into_os_string().into_vec())
    }

    pub(super) fn has_at(&self, number: u32, pipe: &[u8]) -> bool {
        self.target_of(number).as_deref() == Some(pipe)
    }

    /// Whether it has the pipe open for reading, under any number.
    fn can_read(&self, pipe: &[u8]) -> bool {
        descriptors(self.pid).any(|descriptor| self.has_at(descriptor.number, pipe) && descriptor.is_readable())
    }
}

fn is_terminal(path: &[u8]) -> bool {
    TERMINALS.iter().any(|terminal| path.starts_with(terminal.as_bytes()))
}

impl Callers {
    /// Returns `None` where nobody is known to get any lines.
    pub fn printout(&self, caller: &Caller) -> Option<Printout> {
        let mut pipeline = vec![Printer::of(&caller.process)?];
        let mut last = caller.process.id;
        while pipeline.len() <= MAX_PRINTERS {
            match self.destination(caller, last)? {
                Destination::Out => return Some(Printout { pipeline, captured_by: None }),
                Destination::Shell(shell) => return Some(Printout { pipeline, captured_by: Some(shell) }),
                Destination::Program(next) => {
                    let printer = Printer::of(&next)?;
                    if !printer.reads_its_input {
                        return None;
                    }
                    pipeline.push(printer);
                    last = next.id;
                }
            }
        }
        None
    }

    fn destination(&self, caller: &Caller, printer: ProcessId) -> Option<Destination> {
        let output = printer.target_of(STDOUT)?;
        if !output.starts_with(b"pipe:") && !output.starts_with(b"socket:") {
            let is_claudes = caller.harness == Some(Harness::Claude) && Harness::is_claudes_output(&output);
            return if is_claudes || is_terminal(&output) { Some(Destination::Out) } else { None };
        }

        let lineage = Status::lineage(printer);
        let Some(maker_at) = maker_of(&output, &lineage) else { return Some(Destination::Out) };
        let maker = Process::read(&lineage[maker_at]);
        if program::is_shell(&maker) || maker.id.has_at(STDIN, &output) {
            return match await_reader(maker.id, &output)? {
                Destination::Shell(_) if !self.shares_session(&lineage, maker_at) => Some(Destination::Out),
                destination => Some(destination),
            };
        }
        // A shell becomes its last command, which then has the pipe of a `<(…)` that the shell made.
        if is_given_as_file(&maker, &output) {
            return None;
        }
        // A program that an agent's command line runs keeps what it reads. The one that runs the agent passes it on.
        let is_agents_command =
            matches!(caller.identity, Identity::Agent(_)) && lineage.get(maker_at + 1).is_some_and(runs_commands);
        if is_agents_command
            && Harness::of(&maker).is_none()
            && (caller.lifeline.is_some() || self.shares_session(&lineage, maker_at + 1))
        {
            return None;
        }
        Some(Destination::Out)
    }

    /// Whether the ancestor at that place has the same declared session as the first process, or both have none.
    fn shares_session(&self, lineage: &[Status], at: usize) -> bool {
        match (self.declared(&lineage[at..]), self.declared(lineage)) {
            (Some(Identity::Agent(theirs)), Some(Identity::Agent(own))) => theirs == own,
            (None, None) => true,
            _ => false,
        }
    }
}

/// The place in the lineage of the process that made the pipe. It is the first ancestor that doesn't print there itself.
fn maker_of(pipe: &[u8], lineage: &[Status]) -> Option<usize> {
    (1..lineage.len()).find(|&at| !lineage[at].id.has_at(STDOUT, pipe) && !lineage[at].id.has_at(STDERR, pipe))
}

/// Whether one of the program's arguments is a path such as `/dev/fd/63` that leads to the pipe.
fn is_given_as_file(process: &Process, pipe: &[u8]) -> bool {
    for arg in &process.args {
        if let Some((_, digits)) = arg.rsplit_once_str("/fd/")
            && let Ok(number) = digits.to_str_lossy().parse()
            && process.id.has_at(number, pipe)
        {
            return true;
        }
    }
    false
}

/// Whether it is a harness, or a shell that nobody types at.
fn runs_commands(status: &Status) -> bool {
    let is_typed_at = status.id.target_of(STDIN).is_some_and(|input| is_terminal(&input));
    let process = Process::read(status);
    (program::is_shell(&process) && !is_typed_at) || Harness::of(&process).is_some()
}

/// The kernel function that the process sleeps in. A wait for a mount such as this one doesn't count as sleep.
pub(super) fn sleep_of(status: &Status) -> Option<Vec<u8>> {
    if !status.is_asleep {
        return None;
    }
    let function = read(status.id.pid, "wchan").unwrap_or_default();
    if function.contains_str("request_wait") || function.contains_str("fuse") {
        return None;
    }
    Some(function)
}

/// Lists the processes that a shell has started.
pub(super) fn children_of(shell: ProcessId) -> Option<Vec<Status>> {
    let children = read(shell.pid, &format!("task/{}/children", shell.pid))?;
    Some(children.fields().filter_map(|pid| Status::of(pid.to_str().ok()?.parse().ok()?)).collect())
}

/// Finds who reads a pipe that this shell has made. A shell that is asleep has started all that it is going to.
fn await_reader(shell: ProcessId, pipe: &[u8]) -> Option<Destination> {
    let deadline = Instant::now() + LIMITS.turn_wait;
    while Instant::now() < deadline {
        let status = shell.status()?;
        let sleep = sleep_of(&status);
        // The pipeline has settled once none of its processes is still on the way to becoming a reader.
        let mut is_settled = sleep.is_some();
        let mut fork_has_pipe = false;
        // The shell is looked at too, since zsh may become a pipeline's last program itself.
        for process in children_of(shell)?.into_iter().chain([status]) {
            if process.is_fork && process.id != shell {
                if !process.exited && sleep_of(&process).is_none() {
                    is_settled = false;
                }
                // zsh sleeps on a pipe of its own until each child that it forks has run.
                if process.id.can_read(pipe) {
                    fork_has_pipe = true;
                }
            } else if process.id.has_at(STDIN, pipe) {
                let reader = Process::read(&process);
                if reader.args == [""] {
                    // A program's arguments show only at the end of its `exec`.
                    is_settled = false;
                } else if reader.id != shell || !program::is_shell(&reader) {
                    return Some(Destination::Program(reader));
                }
            }
        }
        // A shell that waits for its children keeps the pipe of a `<(…)` for one of them, and doesn't read it.
        let may_be_reading =
            sleep.is_some_and(|function| !function.contains_str("do_wait") && !function.contains_str("sigsuspend"));
        if may_be_reading && !fork_has_pipe && !shell.has_at(STDIN, pipe) && shell.can_read(pipe) {
            return Some(Destination::Shell(shell));
        }
        if is_settled {
            return None;
        }
        std::thread::sleep(POLL);
    }
    None
}
