//! Moves the index and `HEAD` at the end of a sync. It takes git's locks on both before any file changes, so that a
//! sync which couldn't move them changes nothing.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::rules::{Context, Error, Result};
use crate::system::git::{self, Checkout};
use crate::work::publish::RefUpdate;

/// `git status` holds the index's lock for a moment, so a lock that is taken gets this long to come free.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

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
        let mut git = checkout.git();
        git.args(["-c", "core.fsync=reference", "update-ref", "-m", "ortak sync", "--stdin"]);
        let from = from.map_or_else(|| "0".repeat(to.len()), str::to_owned);
        let refs = RefUpdate::prepare(git, &format!("update HEAD {to} {from}\n"), "HEAD")
            .map_err(|error| error.hint("Nothing was changed. Run `ortak sync` again once HEAD can move."))?;
        Ok(Self { checkout, to, index, refs })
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
