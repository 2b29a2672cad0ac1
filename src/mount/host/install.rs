//! Gives a view the dependencies of its own lockfile, where the checkout has others.
//!
//! The project's install runs in the first view that needs them. What it made is then kept in the store, with the
//! tracked files that it read, and any later view that has the same lockfile and those same files gets it as a graft.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Host, Start, scratch};
use crate::mount::fs::window::INSTALLS;
use crate::rules::{Error, RepoPath, Result};
use crate::store::journal::Store;
use crate::system::content::token;
use crate::system::git::Checkout;
use crate::work::view::{Fate, Graft, Install, Job, Still, installs_for};

/// The store keeps the installs that were used last, up to this many.
const MAX_KEPT: usize = 4;

/// A kept install's folder has these two.
const FILES: &str = "files";
const RECEIPT: &str = "receipt";

#[derive(Serialize, Deserialize)]
struct Receipt {
    /// The token of each tracked file that the install read.
    read: BTreeMap<RepoPath, String>,
    /// The lockfile lacked something that the manifest asks for.
    is_despite_lockfile: bool,
}

pub struct Installs {
    folder: Option<PathBuf>,
    due: Vec<Install>,
    /// A check must fail where a fresh clone would, and `publish --run` is there to make the lockfile again.
    must_follow_lockfile: bool,
    /// A lock on each kept install that the view has, so that no other view removes it.
    in_use: Vec<File>,
}

impl Installs {
    /// Takes the wrong dependencies out of the view, and puts the right ones in where they have been kept.
    pub fn plan(job: &Job, checkout: &Checkout, still: &mut Still, lasting: Option<&Path>) -> Result<Self> {
        let mut installs = Self {
            folder: Store::recorded(checkout).map(|store| store.folder.join(INSTALLS)),
            due: Vec::new(),
            must_follow_lockfile: lasting.is_none() && matches!(job.fate, Fate::Ignore | Fate::Collect(_)),
            in_use: Vec::new(),
        };
        let start = Path::new(&job.folder).strip_prefix(&checkout.root).unwrap_or("".as_ref());
        for install in installs_for(still, &RepoPath::cleaned(start.as_os_str().as_encoded_bytes()))? {
            let has_its_own = lasting.is_some_and(|written| {
                install.folders.iter().any(|folder| written.join(super::UPPER).join(folder.as_path()).is_dir())
            });
            let kept = installs.find_kept(&install, still);
            for path in &install.folders {
                let folder = kept.as_ref().map(|kept| kept.join(FILES).join(path.as_path())).filter(|it| it.is_dir());
                still.graft(Graft { path: path.clone(), folder: folder.map(OsString::from), is_listed: true })?;
            }
            if kept.is_none() && !has_its_own && install.command.is_some() {
                installs.due.push(install);
            }
        }
        Ok(installs)
    }

    fn find_kept(&mut self, install: &Install, still: &Still) -> Option<PathBuf> {
        install.command?;
        for entry in fs::read_dir(self.folder.as_ref()?).ok()?.flatten() {
            let kept = entry.path();
            if entry.file_name().as_encoded_bytes().starts_with(install.key.as_bytes())
                && let Ok(lock) = File::open(&kept)
                && lock.try_lock_shared().is_ok()
                && self.fits(&kept, still)
            {
                // In a sandbox the store is read-only, and the install then merely looks less used than it is.
                let _ = lock.set_modified(SystemTime::now());
                self.in_use.push(lock);
                return Some(kept);
            }
        }
        None
    }

    fn fits(&self, kept: &Path, still: &Still) -> bool {
        let bytes = fs::read(kept.join(RECEIPT)).unwrap_or_default();
        let Ok(receipt) = postcard::from_bytes::<Receipt>(&bytes) else { return false };
        !(receipt.is_despite_lockfile && self.must_follow_lockfile)
            && receipt.read.iter().all(|(path, was)| token_of(still, path).as_ref() == Some(was))
    }

    /// Runs the installs that are due. Returns the status of one that a signal has ended, since that was meant for all.
    pub fn run(&self, host: &Host) -> Result<Option<ExitStatus>> {
        let mut read = BTreeSet::new();
        for install in &self.due {
            let (ended, newly_read) = host.still.noting_reads(|| self.run_one(host, install));
            // The kernel has kept what an earlier install read, and doesn't ask for it again.
            read.extend(newly_read);
            let Attempt { status, is_despite_lockfile } = ended?;
            if status.code().is_none() {
                return Ok(Some(status));
            }
            if !status.success() {
                let mut words = vec!["rm".into(), "-rf".into(), "--".into()];
                words.extend(install.folders.iter().map(|folder| folder.as_path().into()));
                host.start(&Start::aside(words, host.top().to_owned()), || Ok(()))??;
                (host.tell)(&format!("that failed, so the view has no {}.", install.folders[0]));
            } else if host.sees_every_read()
                && let Err(error) = self.keep(host, install, &read, is_despite_lockfile)
            {
                (host.tell)(&format!("the next view will have to install them again: {error}"));
            }
        }
        Ok(None)
    }

    fn run_one(&self, host: &Host, install: &Install) -> Result<Attempt> {
        let command = install.command.unwrap_or_default();
        let lockfile = &install.lockfile;
        (host.tell)(&format!("what is installed doesn't agree with this view's {lockfile}, so it runs: {command}"));
        let status = run_in_project(host, install, command)?;
        if let Some(command) = install.despite_lockfile
            && status.code().is_some_and(|code| code != 0)
            && !self.must_follow_lockfile
        {
            (host.tell)(&format!(
                "that failed, as it would in a fresh clone. To go by the manifest, it runs: {command}"
            ));
            return Ok(Attempt { status: run_in_project(host, install, command)?, is_despite_lockfile: true });
        }
        Ok(Attempt { status, is_despite_lockfile: false })
    }

    fn keep(&self, host: &Host, install: &Install, read: &BTreeSet<RepoPath>, is_despite_lockfile: bool) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        fs::create_dir_all(folder)?;
        let kept = tempfile::Builder::new().prefix(&format!("{}-", install.key)).tempdir_in(folder)?;
        let lock = File::open(kept.path())?;
        lock.lock()?;
        let files = kept.path().join(FILES);
        fs::create_dir(&files)?;
        let made: Vec<_> =
            install.folders.iter().map(RepoPath::as_path).filter(|it| host.written.join(it).is_dir()).collect();
        if !made.is_empty() {
            let mut copy = Command::new("cp");
            copy.current_dir(&host.written).args(["-a", "--parents", "--"]).args(made).arg(files);
            if !copy.stdin(Stdio::null()).status()?.success() {
                return Err(Error::new(format!("can't copy them to {}", folder.display())));
            }
        }
        let read = read.iter().filter_map(|path| Some((path.clone(), token_of(&host.still, path)?))).collect();
        // The receipt comes last, since it makes the folder count.
        fs::write(kept.path().join(RECEIPT), postcard::to_stdvec(&Receipt { read, is_despite_lockfile })?)?;
        let _ = kept.keep();
        remove_least_used(folder)
    }
}

struct Attempt {
    status: ExitStatus,
    is_despite_lockfile: bool,
}

fn run_in_project(host: &Host, install: &Install, command: &str) -> Result<ExitStatus> {
    let words = ["sh", "-c", command].map(OsString::from).into();
    host.start(&Start::aside(words, host.top().join(install.project.as_path())), || Ok(()))?
}

fn token_of(still: &Still, path: &RepoPath) -> Option<String> {
    Some(token(&still.file(path).ok()??))
}

fn remove_least_used(folder: &Path) -> Result<()> {
    let mut kept = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        kept.push((entry.metadata()?.modified()?, entry.path()));
    }
    kept.sort();
    for (_, path) in kept.iter().rev().skip(MAX_KEPT) {
        if let Ok(lock) = File::open(path)
            && lock.try_lock().is_ok()
        {
            // Without its receipt, what a failure leaves of the folder is never used.
            let _ = fs::remove_file(path.join(RECEIPT));
            scratch::remove(path)?;
        }
    }
    Ok(())
}
