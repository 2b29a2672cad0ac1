//! A view as plain files, where it can't be mounted.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::mount::fs::attr;
use crate::rules::{RepoPath, Result};
use crate::system::Fingerprint;
use crate::system::git::Checkout;
use crate::work::view::{Found, Source, Still};

/// git's objects are borrowed, and every other file is copied with its time.
pub fn make(still: &Still, checkout: &Checkout, place: &Path) -> Result<()> {
    let (objects, mut due) = (RepoPath::from(".git/objects"), vec![RepoPath::root()]);
    while let Some(path) = due.pop() {
        let (Some(found), target) = (still.find(&path)?, place.join(path.as_path())) else { continue };
        match &found {
            _ if path == objects => {
                fs::create_dir_all(target.join("info"))?;
                fs::write(target.join("info/alternates"), checkout.common_dir.join("objects").as_os_str().as_bytes())?;
            }
            Found { source: Source::Folder, .. } => {
                fs::create_dir_all(target)?;
                due.extend(still.candidates(&path)?);
            }
            Found { stat, .. } if Fingerprint::from(stat).is_symlink() => {
                symlink(OsStr::from_bytes(&still.content(&path, &found)?), target)?
            }
            Found { stat, source } => {
                let mut file = File::create(target)?;
                match source {
                    Source::Live(live) => drop(std::io::copy(&mut still.open_live(live)?, &mut file)?),
                    _ => file.write_all(&still.content(&path, &found)?)?,
                }
                file.set_permissions(Permissions::from_mode(stat.st_mode & 0o777))?;
                file.set_modified(attr::of(0, stat).mtime)?;
            }
        }
    }
    Ok(())
}
