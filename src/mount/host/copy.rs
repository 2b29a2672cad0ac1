//! A view as plain files, where it can't be mounted.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::mount::fs::attr;
use crate::rules::{Context, RepoPath, Result};
use crate::system::git::Checkout;
use crate::work::view::{Found, Still};

const PIECE: usize = 1 << 20;

/// git's objects are borrowed, and every other file is copied with its time.
pub fn make(still: &Still, checkout: &Checkout, place: &Path) -> Result<()> {
    let mut folders = vec![RepoPath::root()];
    while let Some(folder) = folders.pop() {
        let target = place.join(folder.as_path());
        if folder.as_bytes() == b".git/objects" {
            fs::create_dir_all(target.join("info"))?;
            fs::write(target.join("info/alternates"), checkout.common_dir.join("objects").as_os_str().as_bytes())?;
            continue;
        }
        fs::create_dir_all(target)?;
        for (path, found) in still.list(&folder)? {
            if found.is_folder() {
                folders.push(path);
            } else {
                copy_file(still, &path, &found, &place.join(path.as_path()))
                    .context(format_args!("can't read {path}"))?;
            }
        }
    }
    Ok(())
}

fn copy_file(still: &Still, path: &RepoPath, found: &Found, target: &Path) -> Result<()> {
    let stat = &found.stat;
    if stat.is_symlink() {
        return Ok(symlink(OsStr::from_bytes(&still.content(path, found)?), target)?);
    }
    if !stat.is_file() {
        // A socket only has to be there. A connection to it goes to the checkout's.
        return Ok(nix::sys::stat::mknod(target, nix::sys::stat::SFlag::S_IFSOCK, nix::sys::stat::Mode::S_IRWXU, 0)?);
    }
    let mut file = File::create(target)?;
    for offset in (0..stat.size).step_by(PIECE) {
        file.write_all(&still.read(path, found, offset, PIECE)?)?;
    }
    file.set_permissions(Permissions::from_mode(stat.mode & 0o777))?;
    Ok(file.set_modified(attr::time(stat.modified.0, stat.modified.1))?)
}
