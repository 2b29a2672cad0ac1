//! Moves the copies that format 2 kept, each a file of its own with a row in the journal, into batches.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nix::fcntl::{self, AT_FDCWD};
use nix::unistd;

use super::copies::{Cause, Rank, batch_name};
use crate::rules::weave::Mode;
use crate::rules::{Result, SessionId, Time};
use crate::store::journal::{ListedCopy, SharedJournal};
use crate::system::Disk;

/// Moves those copies into batches in the folder `top`. It can be stopped at any point, and run again.
pub fn migrate_format_2(journal: &SharedJournal, top: &Path, name_of: impl Fn(SessionId) -> String) -> Result<()> {
    let copies = journal.read()?.listed_copies()?;
    if copies.is_empty() {
        return Ok(());
    }
    let mut time = Time(0);
    for copy in &copies {
        time = copy.time.max(Time(time.0 + 1));
        if top.join(&copy.id).exists() {
            let batch = batch_name(time, Rank::Precious, Cause::Deleted, &name_of(copy.session));
            move_copy(copy, &top.join(&copy.id), &top.join(batch).join("files"))?;
        }
    }
    if let Ok(top) = fs::File::open(top) {
        unistd::syncfs(top)?;
    }
    journal.write(|journal| journal.clear_listed_copies())
}

fn move_copy(copy: &ListedCopy, old: &Path, files: &Path) -> Result<()> {
    fs::create_dir_all(files)?;
    let folder = Disk::open(files)?.make_folder(&copy.path.parent())?;
    if Mode::from_bits(copy.mode) == Mode::Symlink {
        match unistd::symlinkat(&fs::read(old)?[..], &folder, copy.path.name()) {
            Ok(()) | Err(nix::errno::Errno::EEXIST) => return Ok(fs::remove_file(old)?),
            Err(errno) => return Err(errno.into()),
        }
    }
    fs::set_permissions(old, Permissions::from_mode(copy.mode & 0o777))?;
    Ok(fcntl::renameat(AT_FDCWD, old, &folder, copy.path.name())?)
}
