//! The renames that bring the disk up to a command's change, as the daemon makes them itself.
//!
//! The change lands before its first rename, and from then on only goes forward: whoever has opened one of its files
//! may be working from it. So whatever could make a rename fail is looked for beforehand.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use nix::errno::Errno;
use nix::fcntl::{AtFlags, OFlag};
use nix::unistd::{AccessFlags, faccessat};
use rustc_hash::FxHashSet;

use crate::engine::ledger::staging::{self, is_staged};
use crate::rules::{Context, Error, RepoPath, Result};
use crate::store::journal::{Rename, SharedJournal};
use crate::system::syscalls::{self, Placement};
use crate::system::{Disk, Fingerprint};

/// The mount in front of the disk. It has to hear of the names that change without the kernel's asking.
pub trait Front: Send + Sync {
    /// Runs `act`, which changes these names. Whoever has one of their files open goes on reading it.
    fn change_names(&self, paths: &[&RepoPath], act: &mut dyn FnMut() -> Result<()>) -> Result<()>;

    /// Has the kernel forget what it knew of these paths, and then calls `then`. No path may be locked.
    fn announce(self: Arc<Self>, paths: Vec<RepoPath>, then: Box<dyn FnOnce() + Send>);

    /// Whether a program has the file at this path open.
    fn is_open(&self, path: &RepoPath) -> bool;
}

/// The step's end that isn't in the staging folder.
pub fn path_of(step: &Rename) -> &RepoPath {
    if is_staged(&step.from) { &step.to } else { &step.from }
}

/// Whether a file is the one that it was, though it may have been renamed.
pub fn is_same_file(a: &Fingerprint, b: &Fingerprint) -> bool {
    a.ino == b.ino && a.size == b.size && a.modified == b.modified
}

/// Fails where a rename would, as far as that can be known without making it.
pub fn check(disk: &Disk, folder: &RepoPath, steps: &[Rename]) -> Result<()> {
    let home = describe(disk, folder)?;
    let mut checked = FxHashSet::default();
    for step in steps {
        check_step(disk, step, &home, &mut checked).context(format_args!("can't change {}", path_of(step)))?;
    }
    Ok(())
}

/// `home` is the staging folder, and `checked` has the other folders that have passed already.
fn check_step(disk: &Disk, step: &Rename, home: &Placement, checked: &mut FxHashSet<RepoPath>) -> Result<()> {
    let path = path_of(step);
    let parent = nearest_folder(disk, path)?;
    if checked.insert(parent.clone()) {
        check_folder(disk, &parent, home)?;
    }
    if step.displaces.is_file() { check_entry(&describe(disk, path)?, home) } else { check_room(disk, path) }
}

fn describe(disk: &Disk, path: &RepoPath) -> Result<Placement> {
    let entry = disk.open_at(path, OFlag::O_PATH)?;
    Ok(syscalls::placement(entry)?)
}

/// The lowest folder above the path that is there already.
fn nearest_folder(disk: &Disk, path: &RepoPath) -> Result<RepoPath> {
    let mut folder = path.parent();
    while !folder.is_root() && !disk.fingerprint(&folder)?.is_folder() {
        folder = folder.parent();
    }
    Ok(folder)
}

fn check_folder(disk: &Disk, folder: &RepoPath, home: &Placement) -> Result<()> {
    check_entry(&describe(disk, folder)?, home)?;
    let opened = disk.open_at(folder, OFlag::O_PATH | OFlag::O_DIRECTORY)?;
    Ok(faccessat(opened, ".", AccessFlags::W_OK | AccessFlags::X_OK, AtFlags::AT_EACCESS)?)
}

fn check_entry(entry: &Placement, home: &Placement) -> Result<()> {
    if entry.is_fixed {
        return Err(Errno::EPERM.into());
    }
    if entry.mount_id != home.mount_id {
        return Err(Errno::EXDEV.into());
    }
    Ok(())
}

/// A new name may need a block and an inode for each of its parts.
fn check_room(disk: &Disk, path: &RepoPath) -> Result<()> {
    let room = nix::sys::statvfs::fstatvfs(disk.root())?;
    if path.parts().any(|name| name.len() as u64 > room.name_max()) {
        return Err(Errno::ENAMETOOLONG.into());
    }
    let needed = path.parts().count() as u64;
    // A filesystem that sets no limit reports a total of zero.
    if (room.blocks() > 0 && room.blocks_available() < needed) || (room.files() > 0 && room.files_available() < needed)
    {
        return Err(Errno::ENOSPC.into());
    }
    Ok(())
}

/// Makes the daemon's own renames.
pub struct Renamer<'a> {
    pub disk: &'a Disk,
    pub journal: &'a Arc<SharedJournal>,
    /// This is `None` in a command's own process, where there is no mount.
    pub front: Option<&'a Weak<dyn Front>>,
}

impl Renamer<'_> {
    /// Makes the steps from `first` on, and removes the staging folder. One that fails keeps no other from being made.
    pub fn finish(&self, folder: &RepoPath, steps: &[Rename], first: usize) -> Result<()> {
        let mut made = Ok(());
        for step in &steps[first..] {
            made = made.and(self.make_step(step).context(format_args!("can't change {}", path_of(step))));
        }
        if let Err(error) = made {
            // A large file that was on its way to another path has no other copy.
            let aside = staging::set_aside(self.disk, folder)?;
            return Err(error.hint(format!(
                "The other files have changed. `ortak log` shows which, and {aside} holds what couldn't be put in place."
            )));
        }
        let mut may_go = BTreeSet::from([folder.clone()]);
        may_go.extend(self.disk.list(folder).unwrap_or_default().into_iter().map(|entry| entry.path));
        for step in steps.iter().filter(|step| !is_staged(&step.from)) {
            let mut above = step.from.parent();
            while !above.is_root() && may_go.insert(above.clone()) {
                above = above.parent();
            }
        }
        let deepest_first: Vec<_> = may_go.iter().rev().collect();
        self.change_names(&deepest_first, || {
            staging::tidy(self.disk, folder, steps);
            Ok(())
        })
    }

    /// Returns what is left to do once the paths are free: to tell the kernel of the daemon's own renames, and then to
    /// drop the journal's record of the change.
    pub fn ending(&self, folder: RepoPath, unannounced: &[Rename]) -> impl FnOnce() + use<> {
        let mut paths: Vec<_> = unannounced.iter().map(path_of).cloned().collect();
        if !paths.is_empty() {
            paths.push(folder.clone());
        }
        let front = self.front.and_then(Weak::upgrade);
        let journal = Arc::clone(self.journal);
        move || match front {
            Some(front) => front.announce(paths, Box::new(move || drop_record(&journal, &folder))),
            None => drop_record(&journal, &folder),
        }
    }

    /// Finishes the changes that a daemon or a command died in the middle of.
    pub fn recover(&self) -> Result<()> {
        let stagings = self.journal.read()?.stagings()?;
        for (folder, steps) in stagings {
            if self.disk.fingerprint(&folder)?.is_folder()
                && let Err(error) = self.finish(&folder, &steps, 0)
            {
                tracing::warn!("{error}. {}", error.next_step().unwrap_or_default());
            }
            self.ending(folder, &steps)();
        }
        // These belong to changes that never landed, or whose command died before it had cleared up.
        for folder in staging::folders(self.disk) {
            self.finish(&folder, &[], 0)?;
        }
        Ok(())
    }

    /// Makes a step unless it has been made. A file that anyone has changed since the plan stays as it is.
    fn make_step(&self, step: &Rename) -> Result<()> {
        let is_arrival = is_staged(&step.from);
        let staged_end = if is_arrival { &step.from } else { &step.to };
        let is_made = self.disk.fingerprint(staged_end)?.is_file() != is_arrival;
        if is_made {
            return Ok(());
        }
        let found = self.disk.fingerprint(path_of(step))?;
        let has_changed = found.is_file() && !is_same_file(&found, &step.displaces);
        if is_arrival && has_changed {
            return Err(Error::new("it has been written to beneath the mount"));
        }
        if !is_arrival && (has_changed || !found.is_file()) {
            return Ok(());
        }
        self.change_names(&[&step.from, &step.to], || staging::rename(self.disk, &step.from, &step.to))
    }

    fn change_names(&self, paths: &[&RepoPath], mut act: impl FnMut() -> Result<()>) -> Result<()> {
        match self.front.and_then(Weak::upgrade) {
            Some(front) => front.change_names(paths, &mut act),
            None => act(),
        }
    }
}

/// If this fails, the next start finds that there is nothing to do.
fn drop_record(journal: &SharedJournal, folder: &RepoPath) {
    if let Err(error) = journal.write(|journal| journal.remove_staging(folder)) {
        tracing::warn!("can't note the end of a command's change: {error}");
    }
}
