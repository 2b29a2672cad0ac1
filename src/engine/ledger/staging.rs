//! The folder through which a command changes several files.
//!
//! Each new file is written there first, and each file that is deleted or moved goes there. No file ever has a name in
//! that folder and another in the checkout, so a write to one that is there can always be turned away.

pub mod steps;

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};

use nix::fcntl::{self, OFlag};
use nix::sys::stat;
use nix::unistd::{self, UnlinkatFlags};

use crate::rules::weave::Mode;
use crate::rules::{Context, RepoPath, Result, Time};
use crate::store::journal::Rename;
use crate::system::syscalls::xattr;
use crate::system::{Disk, Fingerprint, by_descriptor};

const HOME: &str = ".ortak";
const PREFIX: &str = ".ortak/rewrite-";

/// Linux's limit for an extended attribute, and for a list of their names.
const MAX_ATTRIBUTE_BYTES: usize = 64 * 1024;

/// A disk flushes once for all the files that are waiting for it, so many are synced at once.
const SYNCING_THREADS: usize = 16;

pub fn is_staged(path: &RepoPath) -> bool {
    path.as_bytes().starts_with(PREFIX.as_bytes())
}

pub fn make_folder(disk: &Disk, number: u64) -> Result<RepoPath> {
    let folder = RepoPath::new(format!("{PREFIX}{}-{number}", Time::now().0))?;
    disk.make_folder(&folder).context("can't make a folder in .ortak")?;
    Ok(folder)
}

fn parent(disk: &Disk, path: &RepoPath) -> Result<OwnedFd> {
    Ok(disk.open_at(&path.parent(), OFlag::O_PATH | OFlag::O_DIRECTORY)?)
}

/// Makes a new file with the permissions of the `old` one, except that `mode` says whether it is executable.
pub fn write(disk: &Disk, path: &RepoPath, mode: Mode, bytes: &[u8], old: Fingerprint) -> Result<()> {
    let folder = parent(disk, path)?;
    if mode == Mode::Symlink {
        return Ok(unistd::symlinkat(OsStr::from_bytes(bytes), folder, path.name())?);
    }
    let flags = OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC;
    let mut file =
        std::fs::File::from(fcntl::openat(folder, path.name(), flags, stat::Mode::from_bits_truncate(0o666))?);
    let usual = if old.is_file() && !old.is_symlink() { old.mode } else { file.metadata()?.permissions().mode() };
    let mut bits = usual & 0o777;
    if Mode::from_bits(bits) != mode {
        if mode == Mode::Executable {
            // The owner may run it, and so may whoever else may read it.
            bits |= 0o100 | ((bits & 0o044) >> 2);
        } else {
            bits &= !0o111;
        }
    }
    file.set_permissions(Permissions::from_mode(bits))?;
    Ok(file.write_all(bytes)?)
}

/// Gives a new file the owner and the extended attributes, access lists among them, of the one that it will replace.
/// What the daemon may not set is left out, as it is by `sed -i`.
pub fn inherit(disk: &Disk, old: &RepoPath, new: &RepoPath) -> Result<()> {
    let Ok(old) = disk.reader(old) else { return Ok(()) };
    let Ok(new) = disk.reader(new) else { return Ok(()) };
    let was = old.metadata()?;
    let permissions = new.metadata()?.permissions();
    if fchown(&new, Some(was.uid()), Some(was.gid())).is_err() {
        let _ = fchown(&new, None, Some(was.gid()));
    }
    if xattr::list(by_descriptor(&old), &mut []).unwrap_or_default() == 0 {
        return Ok(());
    }
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = xattr::list(by_descriptor(&old), &mut names).unwrap_or_default();
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    for name in names[..length].split(|&byte| byte == 0) {
        if name.is_empty() || name == b"security.capability" {
            continue;
        }
        let name = OsStr::from_bytes(name);
        if let Ok(length) = xattr::get(by_descriptor(&old), name, &mut value) {
            let _ = xattr::set(by_descriptor(&new), name, &value[..length], 0);
        }
    }
    // An access list sets the mode too.
    Ok(new.set_permissions(permissions)?)
}

/// Waits until the files in the folder are on the disk, and runs `meanwhile`. Otherwise a rename could get there
/// before the content does, and a power cut would leave the file empty.
pub fn sync_files(disk: &Disk, folder: &RepoPath, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
    let files: Vec<_> = disk.list(folder)?.into_iter().map(|entry| entry.path).collect();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for share in files.chunks(files.len().div_ceil(SYNCING_THREADS).max(1)) {
            threads.push(std::thread::Builder::new().spawn_scoped(scope, || sync_each(disk, share))?);
        }
        meanwhile()?;
        for thread in threads {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(())
    })
}

fn sync_each(disk: &Disk, files: &[RepoPath]) -> Result<()> {
    for path in files {
        let found = disk.fingerprint(path)?;
        if !found.is_symlink() {
            disk.reader(path).or_else(|_| disk.reader_despite_mode(path, found.mode))?.sync_data()?;
        }
    }
    Ok(())
}

/// Renames a file. It makes the folders above `to`, and takes the place of one that holds no file.
pub fn rename(disk: &Disk, from: &RepoPath, to: &RepoPath) -> Result<()> {
    if disk.fingerprint(to)?.is_folder() {
        remove_empty(disk, to)?;
    }
    Ok(fcntl::renameat(parent(disk, from)?, from.name(), disk.make_folder(&to.parent())?, to.name())?)
}

fn remove_empty(disk: &Disk, folder: &RepoPath) -> Result<()> {
    let mut folders = vec![folder.clone()];
    disk.walk(folder, |inner| {
        folders.push(inner.clone());
        true
    });
    for folder in folders.iter().rev() {
        remove(disk, folder, UnlinkatFlags::RemoveDir)?;
    }
    Ok(())
}

fn remove(disk: &Disk, path: &RepoPath, how: UnlinkatFlags) -> Result<()> {
    Ok(unistd::unlinkat(parent(disk, path)?, path.name(), how)?)
}

/// Gives the folder a name under which nothing clears it away.
pub fn set_aside(disk: &Disk, folder: &RepoPath) -> Result<RepoPath> {
    let aside = RepoPath::from(HOME).join(&[b"unfinished-", folder.name()].concat());
    rename(disk, folder, &aside)?;
    Ok(aside)
}

/// Removes the staging folder. As git does, it also removes the folders that the steps have left empty, except the one
/// that this process is in.
pub fn tidy(disk: &Disk, folder: &RepoPath, steps: &[Rename]) {
    for file in disk.list(folder).unwrap_or_default() {
        let _ = remove(disk, &file.path, UnlinkatFlags::NoRemoveDir);
    }
    let _ = remove(disk, folder, UnlinkatFlags::RemoveDir);
    let here = stat::stat(".").map(|here| here.st_ino).ok();
    for path in steps.iter().flat_map(|step| [&step.from, &step.to]).filter(|path| !is_staged(path)) {
        let mut folder = path.parent();
        while !folder.is_root()
            && !disk.fingerprint(path).is_ok_and(|found| found.is_file())
            && disk.fingerprint(&folder).is_ok_and(|found| Some(found.ino) != here)
            && remove(disk, &folder, UnlinkatFlags::RemoveDir).is_ok()
        {
            folder = folder.parent();
        }
    }
}

pub fn folders(disk: &Disk) -> Vec<RepoPath> {
    let entries = disk.list(&HOME.into()).unwrap_or_default();
    entries.into_iter().map(|entry| entry.path).filter(is_staged).collect()
}
