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

use crate::engine::ledger::shared::Ledger;
use crate::engine::ledger::staging::{self, is_staged};
use crate::rules::{Context, Error, RepoPath, Result};
use crate::store::journal::Rename;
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
    (a.ino, a.size, a.modified) == (b.ino, b.size, b.modified)
}

/// Fails where a rename would, as far as that can be known without making it.
pub fn check(disk: &Disk, folder: &RepoPath, steps: &[Rename]) -> Result<()> {
    let home = describe(disk, folder)?;
    let mut checked = FxHashSet::default();
    for step in steps {
        let path = path_of(step);
        let mut check_step = || {
            let parent = nearest_folder(disk, path)?;
            if checked.insert(parent.clone()) {
                check_folder(disk, &parent, &home)?;
            }
            if step.displaces.is_file() { check_entry(&describe(disk, path)?, &home) } else { check_room(disk, path) }
        };
        check_step().context(format_args!("can't change {path}"))?;
    }
    Ok(())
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

fn front(ledger: &Ledger) -> Option<Arc<dyn Front>> {
    ledger.front.get().and_then(Weak::upgrade)
}

fn change_names(ledger: &Ledger, paths: &[&RepoPath], mut act: impl FnMut() -> Result<()>) -> Result<()> {
    match front(ledger) {
        Some(front) => front.change_names(paths, &mut act),
        None => act(),
    }
}

/// Makes a step unless it has been made. A file that anyone has changed since the plan stays as it is.
fn make_step(ledger: &Ledger, step: &Rename) -> Result<()> {
    let disk = &ledger.sources.disk;
    let is_arrival = is_staged(&step.from);
    let is_in_folder = disk.fingerprint(if is_arrival { &step.from } else { &step.to })?.is_file();
    if is_in_folder != is_arrival {
        return Ok(());
    }
    let found = disk.fingerprint(path_of(step))?;
    if found.is_file() && !is_same_file(&found, &step.displaces) {
        return if is_arrival { Err(Error::new("it has been written to beneath the mount")) } else { Ok(()) };
    }
    if !found.is_file() && !is_arrival {
        return Ok(());
    }
    change_names(ledger, &[&step.from, &step.to], || staging::rename(disk, &step.from, &step.to))
}

/// Makes the steps from `first` on, and removes the staging folder. One that fails keeps no other from being made.
pub fn finish(ledger: &Ledger, folder: &RepoPath, steps: &[Rename], first: usize) -> Result<()> {
    let disk = &ledger.sources.disk;
    let mut made = Ok(());
    for step in &steps[first..] {
        let path = path_of(step);
        made = made.and(make_step(ledger, step).context(format_args!("can't change {path}")));
    }
    if let Err(error) = made {
        // A large file that was on its way to another path has no other copy.
        let aside = staging::set_aside(disk, folder)?;
        return Err(error.hint(format!(
            "The other files have changed. `ortak log` shows which, and {aside} holds what couldn't be put in place."
        )));
    }
    let mut doomed = BTreeSet::from([folder.clone()]);
    doomed.extend(disk.list(folder).unwrap_or_default().into_iter().map(|entry| entry.path));
    for step in steps.iter().filter(|step| !is_staged(&step.from)) {
        let mut above = step.from.parent();
        while !above.is_root() && doomed.insert(above.clone()) {
            above = above.parent();
        }
    }
    change_names(ledger, &Vec::from_iter(doomed.iter().rev()), || {
        staging::tidy(disk, folder, steps);
        Ok(())
    })
}

/// What is left to do once the paths are free: to tell the kernel of the daemon's own renames, and to drop the record.
pub fn ending(ledger: &Ledger, folder: RepoPath, unannounced: &[Rename]) -> impl FnOnce() + use<> {
    let mut paths = Vec::from_iter(unannounced.iter().map(path_of).cloned());
    if !paths.is_empty() {
        paths.push(folder.clone());
    }
    let front = front(ledger);
    let journal = Arc::clone(&ledger.journal);
    let drop_record = move || {
        // The next start finds that there is nothing to do.
        if let Err(error) = journal.write(|journal| journal.remove_staging(&folder)) {
            tracing::warn!("can't note the end of a command's change: {error}");
        }
    };
    move || match front {
        Some(front) => front.announce(paths, Box::new(drop_record)),
        None => drop_record(),
    }
}

/// Finishes the changes that a daemon or a command died in the middle of.
pub fn recover(ledger: &Ledger) -> Result<()> {
    let disk = &ledger.sources.disk;
    let stagings = ledger.journal.read()?.stagings()?;
    for (folder, steps) in stagings {
        if disk.fingerprint(&folder)?.is_folder()
            && let Err(error) = finish(ledger, &folder, &steps, 0)
        {
            tracing::warn!("{error}. {}", error.next_step().unwrap_or_default());
        }
        ending(ledger, folder, &steps)();
    }
    // These belong to changes that never landed, or whose command died before it had cleared up.
    for folder in staging::folders(disk) {
        finish(ledger, &folder, &[], 0)?;
    }
    Ok(())
}
