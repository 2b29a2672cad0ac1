//! Runs a command from the user's settings: outside the checkout, in no session, and for a limited time.

use std::io::{Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::prctl;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::unistd::Pid;

use crate::rules::{Context, Error, Result, text};
use crate::system::caller::SESSION_VARIABLE;

const MAX_OUTPUT: usize = 256 * 1024;
const TICK_MILLISECONDS: u8 = 5;

/// Runs the command and returns what it printed. The input takes the placeholder's place, or else is its stdin.
pub fn run(words: &[String], placeholder: &str, input: &str, timeout: Duration) -> Result<Vec<u8>> {
    let (program, arguments) = words.split_first().ok_or_else(|| Error::new("the command is empty"))?;
    let mut stdin = std::fs::File::from(memfd_create("input", MFdFlags::MFD_CLOEXEC)?);
    if !arguments.iter().any(|word| word.contains(placeholder)) {
        stdin.write_all(input.as_bytes())?;
        stdin.rewind()?;
    }
    let mut command = Command::new(program);
    command.args(arguments.iter().map(|word| word.replace(placeholder, input)));
    command.current_dir("/").process_group(0).stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::null());
    // An agent may have started the daemon, and the command is no part of that agent.
    for variable in [SESSION_VARIABLE, "CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "PWD", "OLDPWD"] {
        command.env_remove(variable);
    }
    // SAFETY: between fork and exec this makes one system call, which neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(prctl::set_pdeathsig(Signal::SIGKILL)?)) };
    let mut child = command.spawn().context(format_args!("can't run {}", text::line(program)))?;
    let group = Pid::from_raw(child.id().cast_signed());
    let output = collect(&mut child, group, timeout);
    // The child isn't reaped yet, so the group's number is still its own.
    let _ = killpg(group, Signal::SIGKILL);
    let _ = child.kill();
    let status = child.wait()?;
    let output = output?;
    if status.success() { Ok(output) } else { Err(Error::new(format!("its command failed ({status})"))) }
}

/// Reads until the child has exited, whatever else still has its stdout open.
fn collect(child: &mut Child, pid: Pid, timeout: Duration) -> Result<Vec<u8>> {
    let started = Instant::now();
    let mut output = Vec::new();
    let mut stdout = child.stdout.take();
    loop {
        let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let has_exited = waitid(Id::Pid(pid), flags)? != WaitStatus::StillAlive;
        if !read_some(&mut stdout, &mut output)? && has_exited {
            return Ok(output);
        }
        if output.len() > MAX_OUTPUT {
            return Err(Error::new("it printed more than 256 KiB"));
        }
        if started.elapsed() > timeout {
            return Err(Error::new(format!("it didn't answer within {} s", timeout.as_secs_f64())));
        }
    }
}

/// Waits a tick for output, and says whether there may be more at once.
fn read_some(stdout: &mut Option<ChildStdout>, output: &mut Vec<u8>) -> Result<bool> {
    let mut waits: Vec<_> = stdout.iter().map(|pipe| PollFd::new(pipe.as_fd(), PollFlags::POLLIN)).collect();
    // Once the pipe has ended there is nothing to wait for, and this only sleeps.
    let ready = poll(&mut waits, TICK_MILLISECONDS);
    let Some(pipe) = stdout else { return Ok(false) };
    match ready {
        Ok(0) => return Ok(false),
        Ok(_) => {}
        // A signal has cut the wait short.
        Err(_) => return Ok(true),
    }
    let mut buffer = [0; 16 * 1024];
    match pipe.read(&mut buffer)? {
        0 => *stdout = None,
        length => output.extend_from_slice(&buffer[..length]),
    }
    Ok(stdout.is_some())
}
