//! Moves refs in two steps, so that something else can happen once it is certain that they will move.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::poll::{PollFd, PollFlags, poll};

use crate::rules::{Context, Error, Result, text};

/// In milliseconds. Before 2.34 git doesn't say that it has a ref's lock, so a git that hasn't failed by then has it.
const ANSWER_PATIENCE: u16 = 2000;

/// A `git update-ref` that holds the refs' locks. It gives them up by itself if its input ends with no `commit`.
pub struct RefUpdate {
    child: Option<Child>,
    /// What is being moved, for errors.
    subject: &'static str,
}

impl RefUpdate {
    /// `git` is a `git update-ref --stdin`, and `orders` are lines for it. All of them take effect, or none does.
    pub fn prepare(mut git: Command, orders: &str, subject: &'static str) -> Result<Self> {
        // In a group of its own, it doesn't get the terminal's Ctrl-C.
        git.process_group(0);
        let child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut update = Self { child: Some(child.context("can't run git")?), subject };
        update.send(&format!("start\n{orders}prepare\n"));
        if update.is_prepared()? {
            return Ok(update);
        }
        update.wait()?;
        Err(Error::new(format!("git didn't lock {subject}")))
    }

    /// If git has stopped reading, its status says why.
    fn send(&mut self, commands: &str) {
        if let Some(input) = self.child.as_mut().and_then(|child| child.stdin.as_mut()) {
            let _ = input.write_all(commands.as_bytes());
        }
    }

    fn is_prepared(&mut self) -> Result<bool> {
        let Some(output) = self.child.as_mut().and_then(|child| child.stdout.as_mut()) else { return Ok(false) };
        if poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], ANSWER_PATIENCE)? == 0 {
            return Ok(true);
        }
        Ok(BufReader::new(output).lines().map_while(io::Result::ok).any(|line| line == "prepare: ok"))
    }

    pub fn commit(mut self) -> Result<()> {
        self.send("commit\n");
        self.wait()
    }

    fn wait(&mut self) -> Result<()> {
        let Some(child) = self.child.take() else { return Ok(()) };
        let output = child.wait_with_output()?;
        if output.status.success() {
            return Ok(());
        }
        let said = text::block(output.stderr.trim_ascii());
        Err(Error::new(format!("git can't move {} ({}): {said}", self.subject, output.status)))
    }
}

impl Drop for RefUpdate {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
