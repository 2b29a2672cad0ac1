//! Extended attributes. Every call follows symlinks, so [`crate::system::by_descriptor`] gives a path for an open file.

use std::ffi::OsStr;
use std::path::Path;

use rustix::fs::{self, XattrFlags};

use super::to_nix;

/// Returns the value's length. With an empty buffer it does nothing else.
pub fn get(path: impl AsRef<Path>, name: &OsStr, buffer: &mut [u8]) -> nix::Result<usize> {
    if buffer.is_empty() {
        return fs::getxattr_query(path.as_ref(), name).map_err(to_nix);
    }
    fs::getxattr(path.as_ref(), name, buffer).map_err(to_nix)
}

/// Fills the buffer with the names, each followed by a NUL, and returns their length as [`get`] does.
pub fn list(path: impl AsRef<Path>, buffer: &mut [u8]) -> nix::Result<usize> {
    if buffer.is_empty() {
        return fs::listxattr_query(path.as_ref()).map_err(to_nix);
    }
    fs::listxattr(path.as_ref(), buffer).map_err(to_nix)
}

/// `flags` is `XATTR_CREATE`, `XATTR_REPLACE` or zero.
pub fn set(path: impl AsRef<Path>, name: &OsStr, value: &[u8], flags: i32) -> nix::Result<()> {
    fs::setxattr(path.as_ref(), name, value, XattrFlags::from_bits_retain(flags.cast_unsigned())).map_err(to_nix)
}

pub fn remove(path: impl AsRef<Path>, name: &OsStr) -> nix::Result<()> {
    fs::removexattr(path.as_ref(), name).map_err(to_nix)
}
