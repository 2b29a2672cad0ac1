//! Does a hook's work in a child process, and prints for it.
//!
//! The kernel doesn't let a process go once the daemon has read its request, not even for `SIGKILL`. So the process
//! that the harness waits for never touches the mount, and the one that does holds none of the harness's output pipes.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::sys::signal::{self, Signal};
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult};
use serde::{Deserialize, Serialize};

use super::out;
use crate::rules::{Context, Error, Result};

/// What the child wants printed. Either text may be empty.
#[derive(Serialize, Deserialize)]
pub struct Parcel {
    pub stdout: String,
    pub stderr: String,
}

/// The child's end of the line to its parent.
pub struct Sender(UnixStream);

impl Sender {
    /// Returns once the parent has printed the parcel, and fails if it couldn't.
    pub fn print(&mut self, parcel: Parcel) -> Result<()> {
        self.send(&Ok(parcel))?;
        Ok(self.0.read_exact(&mut [0])?)
    }

    fn send(&mut self, outcome: &Result<Parcel>) -> Result<()> {
        let bytes = postcard::to_stdvec(outcome)?;
        Ok(self.0.write_all(&[&bytes.len().to_ne_bytes()[..], &bytes].concat())?)
    }
}

/// Returns when the work has ended, or has taken as long as `patience`. This process must have one thread.
pub fn run(patience: Duration, work: impl FnOnce(&mut Sender) -> Result<()>) -> Result<()> {
    let (mut ours, theirs) = UnixStream::pair()?;
    // SAFETY: this process has one thread.
    let ForkResult::Parent { child } = unsafe { unistd::fork() }.context("can't start the hook")? else {
        drop(ours);
        work_and_exit(Sender(theirs), work)
    };
    drop(theirs);
    let deadline = Instant::now() + patience;
    let outcome = relay(&mut ours, deadline);
    if outcome.as_ref().is_ok_and(|end| *end == End::Silent) {
        // It ends as soon as the kernel lets it.
        let _ = signal::kill(child, Signal::SIGKILL);
        return Ok(());
    }
    let _ = ours.shutdown(Shutdown::Both);
    let _ = waitpid(child, None);
    outcome.map(drop)
}

fn work_and_exit(mut sender: Sender, work: impl FnOnce(&mut Sender) -> Result<()>) -> ! {
    let outcome = let_go_of_output().and_then(|()| work(&mut sender));
    if let Err(error) = outcome {
        let _ = sender.send(&Err(error));
    }
    signal_hook::low_level::exit(0)
}

fn let_go_of_output() -> Result<()> {
    let nowhere = std::fs::File::options().write(true).open("/dev/null")?;
    unistd::dup2_stdout(&nowhere)?;
    Ok(unistd::dup2_stderr(&nowhere)?)
}

#[derive(PartialEq)]
enum End {
    Exited,
    Silent,
}

/// Prints each parcel, and tells the child that it has.
fn relay(child: &mut UnixStream, deadline: Instant) -> Result<End> {
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        child.set_read_timeout(Some(left.max(Duration::from_millis(1))))?;
        let bytes = match receive(child) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(End::Exited),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(End::Silent),
            Err(error) => return Err(error.into()),
        };
        let parcel = postcard::from_bytes::<Result<Parcel, Error>>(&bytes)??;
        if !parcel.stderr.is_empty() {
            let _ = writeln!(std::io::stderr(), "{}", parcel.stderr);
        }
        if !parcel.stdout.is_empty() {
            out::say(parcel.stdout)?;
        }
        child.write_all(b".")?;
    }
}

fn receive(child: &mut UnixStream) -> std::io::Result<Vec<u8>> {
    let mut length = [0; size_of::<usize>()];
    child.read_exact(&mut length)?;
    let mut bytes = vec![0; usize::from_ne_bytes(length)];
    child.read_exact(&mut bytes)?;
    Ok(bytes)
}
