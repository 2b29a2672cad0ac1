//! The files in which a harness keeps its settings.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::adapter::Home;
use crate::rules::{Error, Result};

impl Home {
    pub fn find(&self) -> Result<PathBuf> {
        if let Some(chosen) = env::var_os(self.variable).map(PathBuf::from)
            && chosen.is_absolute()
        {
            return Ok(chosen.join(self.within));
        }
        match env::home_dir() {
            Some(home) => Ok(home.join(self.usual)),
            None => Err(Error::new("there is no home folder to find settings in").hint("Set HOME, or use --project.")),
        }
    }
}

/// Replaces a file in one step, since a running harness watches its settings. A symlink and the file's mode stay.
pub(super) fn replace(file: &Path, text: &str) -> Result<()> {
    let file = if file.is_symlink() { file.canonicalize()? } else { file.to_owned() };
    let folder = file.parent().unwrap_or(&file);
    fs::create_dir_all(folder)?;
    // This is asked first for the sake of the errno, which tempfile hides.
    nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK)?;
    let mut new = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    if let Ok(old) = file.metadata() {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.write_all(text.as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(&file).map_err(|failure| failure.error)?;
    Ok(())
}
