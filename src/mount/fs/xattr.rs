//! Extended attributes, passed through. They are no part of a file's history.

use std::ffi::OsStr;

use nix::errno::Errno;

use super::Fs;
use super::attr::NodeId;
use super::control::CONTROL;
use super::reply::Xattr;
use crate::rules::Result;
use crate::system::by_descriptor;
use crate::system::syscalls::xattr;

/// Linux's limit for a value and for a list of names.
const MAX_BYTES: u32 = 64 * 1024;

impl Fs {
    pub(super) fn getxattr(&self, node: NodeId, name: &OsStr, room: u32) -> Result<Xattr> {
        self.fetch(node, room, |path, buffer| xattr::get(path, name, buffer))
    }

    pub(super) fn listxattr(&self, node: NodeId, room: u32) -> Result<Xattr> {
        self.fetch(node, room, |path, buffer| xattr::list(path, buffer))
    }

    pub(super) fn setxattr(&self, node: NodeId, name: &OsStr, value: &[u8], flags: i32) -> Result<()> {
        self.alter(node, |path| xattr::set(path, name, value, flags))
    }

    pub(super) fn removexattr(&self, node: NodeId, name: &OsStr) -> Result<()> {
        self.alter(node, |path| xattr::remove(path, name))
    }

    fn fetch(
        &self,
        node: NodeId,
        room: u32,
        call: impl FnOnce(&str, &mut [u8]) -> nix::Result<usize>,
    ) -> Result<Xattr> {
        if node == CONTROL || super::window::owns(node) {
            return Err(Errno::EOPNOTSUPP.into());
        }
        let file = self.reach(node)?;
        let mut data = vec![0; room.min(MAX_BYTES) as usize];
        let size = call(&by_descriptor(&file), &mut data)?;
        data.truncate(size);
        Ok(if room == 0 { Xattr::Size(size) } else { Xattr::Data(data) })
    }

    fn alter(&self, node: NodeId, call: impl FnOnce(&str) -> nix::Result<()>) -> Result<()> {
        if node == CONTROL {
            return Err(Errno::EOPNOTSUPP.into());
        }
        let file = self.reach(node)?;
        self.own_change(node, &file, |_| Ok(call(&by_descriptor(&file))?))?;
        // Setting an access list changes the mode.
        self.drop_attributes(node);
        Ok(())
    }
}
