//! The ways by which what one process has read can reach another: down a pipeline, and between a program and its children.
//!
//! This may wait for a shell to start the rest of a pipeline, so no request thread and no lock may be kept for it.

use std::time::Instant;

use bstr::ByteSlice;

use super::descriptors::{Descriptor, descriptors};
use super::pipeline::{POLL, STDERR, STDIN, STDOUT, children_of, sleep_of};
use super::process::Status;
use super::{Caller, Callers, Identity, Origin, Process, ProcessId, Role, program};
use crate::rules::{LIMITS, RepoPath, text};

/// Where an argument that starts so leads, the mount sees nothing.
const SCRATCH_FOLDERS: [&str; 4] = ["/tmp/", "/var/tmp/", "/dev/shm/", "../"];

/// One process of a command.
#[derive(Clone, Copy)]
pub struct Member {
    pub id: ProcessId,
    /// It is a shell that was given a command line, so the programs that it runs have nothing to do with each other.
    /// Any other process, a shell's script included, may pass on whatever its children have read.
    pub is_command_line: bool,
    /// It only searches files or prints them.
    pub only_looks: bool,
    is_fork: bool,
}

/// The processes that get what one writes to its standard output.
#[derive(Default)]
pub struct Downstream {
    /// The later stages of its pipeline.
    pub stages: Vec<ProcessId>,
    /// The ancestor that takes what comes out at the end, as a shell does for `$(…)`.
    pub captor: Option<ProcessId>,
}

/// A pipe that carries the output, by its label in `/proc`.
struct Pipe {
    label: Vec<u8>,
    has_stage: bool,
}

impl Callers {
    /// Lists the caller and its ancestors within its command, nearest first. A harness's own process has no command.
    pub fn members_of_command(&self, caller: &Caller) -> Vec<Member> {
        let mut members = Vec::new();
        if caller.origin.chain.is_empty() {
            return members;
        }
        members.push(Member::of(&caller.process, !caller.forked_from.is_empty()));
        for &id in caller.origin.chain.iter().rev().filter(|&&id| id != caller.process.id) {
            let Some(status) = id.status() else { continue };
            let member = Member::of(&Process::read(&status), status.is_fork);
            // A program that runs command lines in the checkout from somewhere else is no step of a build.
            let runs_command_line = members.last().is_some_and(|child: &Member| child.is_command_line);
            if runs_command_line && !self.works_in_checkout(id) {
                break;
            }
            members.push(member);
        }
        members
    }

    pub fn works_in_checkout(&self, process: ProcessId) -> bool {
        process.cwd().is_some_and(|folder| folder.starts_with(&self.root))
    }

    /// Returns a command line that runs the program again from the checkout's root, unless its shell did a part of the work.
    pub fn recipe(&self, program: &Member) -> Option<String> {
        let root = self.root.as_os_str().as_encoded_bytes();
        let is_redirected = program.id.target_of(STDOUT).is_some_and(|output| output.starts_with(root));
        if program.is_command_line || program.only_looks || is_redirected {
            return None;
        }
        let process = Process::read(&program.id.status()?);
        let line = match &process.args[..] {
            // npm writes its command line over its arguments, as one word.
            [title, rest @ ..] if title.contains(&b' ') && rest.iter().all(|arg| arg.is_empty()) => {
                title.fields().map(text::shell_word).collect::<Vec<_>>().join(" ")
            }
            _ => process.command_line(),
        };
        let folder = program.id.cwd()?;
        let folder = RepoPath::new(folder.strip_prefix(&self.root).ok()?.as_os_str().as_encoded_bytes()).ok()?;
        Some(if folder.is_root() { line } else { format!("cd {} && {line}", folder.quoted()) })
    }

    /// Whether the program was given a path outside the checkout, where another on its command line may have left something for it.
    pub fn is_given_scratch_file(&self, program: &Member) -> bool {
        let Some(status) = program.id.status() else { return false };
        let root = self.root.as_os_str().as_encoded_bytes();
        for arg in Process::read(&status).args.iter().skip(1) {
            let path = arg.split_once_str("=").map_or(arg.as_slice(), |(_, value)| value);
            if SCRATCH_FOLDERS.iter().any(|folder| path.starts_with_str(folder)) && !path.starts_with(root) {
                return !program.is_command_line;
            }
        }
        false
    }
}

impl Caller {
    /// Whether it is a person's program that has been running for a while with no terminal, as an editor with a window has.
    pub fn may_be_persons_editor(&self) -> bool {
        let own = Origin { call: None, chain: vec![self.process.id] };
        matches!(self.identity, Identity::Human)
            && own.age().is_some_and(|age| age >= LIMITS.starts_commands)
            && self.process.id.status().is_some_and(|status| !status.has_terminal())
    }
}

/// Finds the program on the command line that a process is part of. `members` start with that process.
pub fn first_program(members: &[Member]) -> Option<&Member> {
    let mut rest = members;
    while let [.., child, outermost] = rest {
        // A sandbox's first process is a fork of its launcher, and an unknown harness is far older than its command lines.
        let is_older =
            child.id.started > outermost.id.started + LIMITS.starts_commands.as_secs() * procfs::ticks_per_second();
        if !(outermost.is_command_line || outermost.is_fork || (is_older && child.is_command_line)) {
            break;
        }
        rest = &rest[..rest.len() - 1];
    }
    rest.last()
}

impl Member {
    /// Whether all that it reads goes straight to whoever ran the command line of `shell`.
    pub fn only_shows(&self, shell: &Member) -> bool {
        self.only_looks && self.id.target_of(STDOUT).is_some_and(|output| shell.id.has_at(STDOUT, &output))
    }

    fn of(process: &Process, is_fork: bool) -> Self {
        Self {
            is_fork,
            id: process.id,
            is_command_line: program::is_shell(process) && program::script(process).is_none(),
            only_looks: process.is_searcher() || Role::of(process, &[]) == Role::Printer,
        }
    }
}

impl ProcessId {
    /// Follows the process's standard output. Call it while the process waits for the mount, and so has yet to end its
    /// pipeline.
    pub fn downstream(&self) -> Downstream {
        let mut found = Downstream::default();
        let Some(label) = self.target_of(STDOUT).filter(|label| is_pipe(label)) else { return found };
        let mut pipes = vec![Pipe { label, has_stage: false }];
        let mut below = *self;
        let mut next = self.status().and_then(|status| status.parent());
        while let Some(status) = next {
            let ancestor = status.id;
            let is_passed_on =
                |pipe: &Pipe| ancestor.has_at(STDOUT, &pipe.label) || ancestor.has_at(STDERR, &pipe.label);
            if !pipes.iter().all(is_passed_on) {
                if program::is_shell(&Process::read(&status)) {
                    await_stages(ancestor, below, &mut pipes, &mut found.stages);
                }
                // zsh runs the last stage itself.
                if pipes.iter().any(|pipe| ancestor.has_at(STDIN, &pipe.label)) {
                    found.stages.push(ancestor);
                } else if ancestor.is_left_to_read(&pipes) {
                    found.captor = Some(ancestor);
                }
                pipes.retain(is_passed_on);
            }
            if pipes.is_empty() {
                break;
            }
            below = ancestor;
            next = status.parent();
        }
        found
    }

    /// Lists its open pipes. A child that a shell has just forked moves them to lower numbers, so the highest comes first.
    fn pipes(&self) -> Vec<(Descriptor, Vec<u8>)> {
        let mut open: Vec<_> = descriptors(self.pid).filter(|descriptor| descriptor.number != STDERR).collect();
        open.sort_by_key(|descriptor| std::cmp::Reverse(descriptor.number));
        let mut pipes = Vec::new();
        for descriptor in open {
            if let Some(label) = self.target_of(descriptor.number).filter(|label| is_pipe(label)) {
                pipes.push((descriptor, label));
            }
        }
        pipes
    }

    /// Whether it has the reading end of one of these pipes that no stage has.
    fn is_left_to_read(&self, pipes: &[Pipe]) -> bool {
        self.pipes().iter().any(|(descriptor, label)| {
            pipes.iter().any(|pipe| !pipe.has_stage && pipe.label == *label) && descriptor.is_readable()
        })
    }
}

fn is_pipe(label: &[u8]) -> bool {
    label.starts_with(b"pipe:")
}

/// Finds the shell's children that the pipes lead through. The shell keeps a pipe's reading end until it has started the
/// next stage, or for good if it reads that itself, which it does asleep.
fn await_stages(shell: ProcessId, sender: ProcessId, pipes: &mut Vec<Pipe>, stages: &mut Vec<ProcessId>) {
    let deadline = Instant::now() + LIMITS.turn_wait;
    while Instant::now() < deadline {
        let has_started_all = !shell.is_left_to_read(pipes) || shell.status().is_none_or(|it| sleep_of(&it).is_some());
        let known = stages.len();
        for child in children_of(shell).unwrap_or_default() {
            if child.id != sender && !stages.contains(&child.id) && add_stage(&child, pipes) {
                stages.push(child.id);
            }
        }
        if stages.len() == known {
            if has_started_all {
                return;
            }
            std::thread::sleep(POLL);
        }
    }
}

/// Says whether the process reads one of the pipes. If it does, those that it writes to are added.
fn add_stage(process: &Status, pipes: &mut Vec<Pipe>) -> bool {
    let mut is_stage = false;
    let mut outputs = Vec::new();
    for (descriptor, label) in process.id.pipes() {
        // One that has been closed since is neither, and shows again under its lower number.
        if descriptor.is_writable() {
            outputs.push(label);
        } else if let Some(pipe) = pipes.iter_mut().find(|pipe| pipe.label == label) {
            pipe.has_stage = true;
            is_stage = true;
        }
    }
    if !is_stage {
        return false;
    }
    for label in outputs {
        if pipes.iter().all(|pipe| pipe.label != label) {
            pipes.push(Pipe { label, has_stage: false });
        }
    }
    true
}
