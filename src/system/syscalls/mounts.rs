//! Carrying a mount from one mount namespace to another, which a plain bind mount can't do.

use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::CWD;
use rustix::mount::{self, MoveMountFlags, OpenTreeFlags};

use super::to_nix;

/// Copies what is mounted at a path and below it. The copy is in no namespace until [`attach`] puts it in one.
pub fn detached_copy(path: &Path) -> nix::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    mount::open_tree(CWD, path, flags).map_err(to_nix)
}

pub fn attach(copy: OwnedFd, place: &Path) -> nix::Result<()> {
    mount::move_mount(copy, "", CWD, place, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH).map_err(to_nix)
}
