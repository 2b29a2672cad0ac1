//! Moves the index and `HEAD` at the end of a sync. It takes git's locks on both before any file changes, so that a
//! sync which couldn't move them changes nothing.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::rules::{Context, Error, Result, text};
use crate::system::git::{self, Checkout};

/// `git status` holds the index's lock for a moment, so a lock that is taken gets this long to come free.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// In milliseconds. Before 2.34 git doesn't say that it has a ref's lock, so a git that hasn't failed by then has it.
const ANSWER_PATIENCE: u16 = 2000;

/// Both locks are given up when this is dropped.
pub struct HeadMove<'a> {
    checkout: &'a Checkout,
    to: &'a str,
    index: IndexLock,
    refs: RefUpdate,
}

impl<'a> HeadMove<'a> {
    pub fn prepare(checkout: &'a Checkout, from: Option<&str>, to: &'a str) -> Result<Self> {
        // From here on a sync is brief, and one that Ctrl-C ended would leave the index locked.
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        let index = IndexLock::take(checkout)?;
        Ok(Self { checkout, to, index, refs: RefUpdate::prepare(checkout, from, to)? })
    }

    /// `paths` are those that differ between the two commits, each ending in NUL.
    pub fn finish(self, paths: &[u8]) -> Result<()> {
        if !paths.is_empty() {
            let mut reset = self.checkout.git();
            // Unless it is told to be quiet, every git also refreshes the entries, which keeps `git status` fast.
            reset.args(["--literal-pathspecs", "reset", self.to, "--pathspec-from-file=-", "--pathspec-file-nul"]);
            git::run_with_input(reset.env("GIT_INDEX_FILE", &self.index.path).process_group(0), paths)?;
            self.index.commit()?;
        }
        self.refs.commit()
    }
}

/// `index.lock`, holding a copy of the index for git to work on.
struct IndexLock {
    path: PathBuf,
    is_held: bool,
}

impl IndexLock {
    fn take(checkout: &Checkout) -> Result<Self> {
        let path = checkout.git_dir.join("index.lock");
        let started = Instant::now();
        let mut copy = loop {
            match File::create_new(&path) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                    return Err(error).context(format_args!("can't make {}", path.display()));
                }
                Err(_) if started.elapsed() > LOCK_PATIENCE => {
                    return Err(Error::new(format!("another git holds {}", path.display())).hint(
                        "Nothing was changed. Run `ortak sync` again once it has ended. If no git is running, remove that file first.",
                    ));
                }
                Err(_) => std::thread::sleep(Duration::from_millis(20)),
                Ok(copy) => break copy,
            }
        };
        let lock = Self { path, is_held: true };
        match File::open(lock.path.with_extension("")) {
            Ok(mut index) => {
                io::copy(&mut index, &mut copy).context("can't copy git's index")?;
                // git trusts only the entries that are older than the index.
                copy.set_modified(index.metadata()?.modified()?)?;
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                fs::remove_file(&lock.path)?;
                git::run(checkout.git().env("GIT_INDEX_FILE", &lock.path).args(["read-tree", "--empty"]))?;
            }
            Err(error) => return Err(error).context("can't read git's index"),
        }
        Ok(lock)
    }

    fn commit(mut self) -> Result<()> {
        // By default git syncs neither the index nor a ref, and a power cut can leave either empty.
        File::open(&self.path).and_then(|index| index.sync_data()).context("can't write git's index")?;
        fs::rename(&self.path, self.path.with_extension("")).context("can't replace git's index")?;
        self.is_held = false;
        Ok(())
    }
}

impl Drop for IndexLock {
    fn drop(&mut self) {
        if self.is_held {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A `git update-ref` that holds `HEAD`'s locks. It gives them up by itself if its input ends with no `commit`.
struct RefUpdate(Option<Child>);

impl RefUpdate {
    fn prepare(checkout: &Checkout, from: Option<&str>, to: &str) -> Result<Self> {
        let mut git = checkout.git();
        git.args(["-c", "core.fsync=reference", "update-ref", "-m", "ortak sync", "--stdin"]);
        // In a group of its own, it doesn't get the terminal's Ctrl-C.
        git.process_group(0);
        let child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut update = Self(Some(child.context("can't run git")?));
        let from = from.map_or_else(|| "0".repeat(to.len()), str::to_owned);
        update.send(&format!("start\nupdate HEAD {to} {from}\nprepare\n"));
        if update.is_prepared()? {
            return Ok(update);
        }
        let error = update.wait().err().unwrap_or_else(|| Error::new("git didn't lock HEAD"));
        Err(error.hint("Nothing was changed. Run `ortak sync` again once HEAD can move."))
    }

    /// If git has stopped reading, its status says why.
    fn send(&mut self, commands: &str) {
        if let Some(input) = self.0.as_mut().and_then(|child| child.stdin.as_mut()) {
            let _ = input.write_all(commands.as_bytes());
        }
    }

    fn is_prepared(&mut self) -> Result<bool> {
        let Some(output) = self.0.as_mut().and_then(|child| child.stdout.as_mut()) else { return Ok(false) };
        if poll(&mut [PollFd::new(output.as_fd(), PollFlags::POLLIN)], ANSWER_PATIENCE)? == 0 {
            return Ok(true);
        }
        Ok(BufReader::new(output).lines().map_while(io::Result::ok).any(|line| line == "prepare: ok"))
    }

    fn commit(mut self) -> Result<()> {
        self.send("commit\n");
        self.wait()
    }

    fn wait(&mut self) -> Result<()> {
        let Some(child) = self.0.take() else { return Ok(()) };
        let output = child.wait_with_output()?;
        if output.status.success() {
            return Ok(());
        }
        Err(Error::new(format!("git can't move HEAD ({}): {}", output.status, text::block(output.stderr.trim_ascii()))))
    }
}

impl Drop for RefUpdate {
    fn drop(&mut self) {
        let _ = self.wait();
    }
}
