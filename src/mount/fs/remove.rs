//! Names that go: unlink, rmdir and rename. A node that loses its last name is pinned by a descriptor,
//! so that whoever has it open, or has just looked it up, is still served.

use std::fs::File;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag, RenameFlags};
use nix::unistd::{self, UnlinkatFlags};

use super::Fs;
use super::attr::NodeId;
use super::reach::{open_in, stat_in};
use super::receipt::{Effect, Named, Receipt};
use crate::engine::standstill::Upcoming;
use crate::engine::write::{self, by_name};
use crate::rules::Result;
use crate::system::config::StaleMode;

/// A name in a folder.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub parent: NodeId,
    pub name: &'a [u8],
}

impl Place<'_> {
    fn owned(self) -> Named {
        (self.parent, self.name.into())
    }
}

/// A descriptor on a node that is about to lose a name.
pub struct Pin {
    pub node: NodeId,
    file: File,
}

impl Fs {
    pub(super) fn unlink(&self, by: &Receipt, parent: NodeId, name: &[u8]) -> Result<()> {
        by_name(&self.live.writes, by.tid, |call| {
            let path = self.path_in(parent, name)?;
            write::unlink(call, &path, || self.remove_name(by, Place { parent, name }, UnlinkatFlags::NoRemoveDir))
        })
    }

    pub(super) fn rmdir(&self, by: &Receipt, parent: NodeId, name: &[u8]) -> Result<()> {
        let path = self.path_in(parent, name)?;
        self.live.writes.guard.check_removal(by.tid, &path)?;
        self.live.sources.tracked.will_delete(&path, by.tid);
        self.remove_name(by, Place { parent, name }, UnlinkatFlags::RemoveDir)?;
        self.live.sources.tracked.changed(&path);
        Ok(())
    }

    /// `answer` tells the caller of success before the call has ended.
    pub(super) fn rename(
        &self,
        by: &Receipt,
        from: Place<'_>,
        to: Place<'_>,
        flags: u32,
        answer: &dyn Fn(),
    ) -> Result<()> {
        // A whiteout would leave a device file that the ledger knows nothing of.
        if flags & !(libc::RENAME_NOREPLACE | libc::RENAME_EXCHANGE) != 0 {
            return Err(Errno::EINVAL.into());
        }
        let how = RenameFlags::from_bits_truncate(flags);
        by_name(&self.live.writes, by.tid, |call| {
            let source = self.path_in(from.parent, from.name)?;
            let target = self.path_in(to.parent, to.name)?;
            self.live.writes.guard.check_rename(by.tid, &source, &target)?;
            write::rename(call, &source, &target, flags, || self.move_name(by, from, to, how), answer)
        })?;
        if self.live.config.gate.stale == StaleMode::Merge {
            // A merge may have given the file other bytes than the kernel wrote.
            let moved = self.nodes.lock().child(to.parent, to.name);
            if let Some(node) = moved
                && self.take_difference(node)
            {
                self.doubt_pages(node);
                self.drop_attributes(node);
            }
        }
        Ok(())
    }

    fn remove_name(&self, by: &Receipt, place: Place<'_>, how: UnlinkatFlags) -> Result<()> {
        let folder = self.folder(place.parent)?;
        self.live.standstills.before(Upcoming::Naming, || self.path_in(place.parent, place.name).ok());
        let _names = self.names.write();
        let pin = self.pin(&folder, place.name);
        // The next daemon takes a missing name for this call's work, so one that is missing already gets no receipt.
        if pin.is_some() {
            by.note(Effect::Removes(place.owned()));
        }
        unistd::unlinkat(&folder, place.name, how)?;
        self.nodes.lock().expect_echo(place.parent, place.name);
        self.lose_name(place, pin);
        Ok(())
    }

    fn move_name(&self, by: &Receipt, from: Place<'_>, to: Place<'_>, flags: RenameFlags) -> Result<()> {
        let from_folder = self.folder(from.parent)?;
        let to_folder = self.folder(to.parent)?;
        let is_exchange = flags.contains(RenameFlags::RENAME_EXCHANGE);
        self.before_move(from, to);
        if is_exchange {
            self.before_move(to, from);
        }
        let _names = self.names.write();
        let pin = self.pin(&to_folder, to.name);
        let before = stat_in(&from_folder, from.name)?;
        let node = self.ids.of(&before);
        by.note(Effect::Moves { from: from.owned(), to: to.owned(), node });
        fcntl::renameat2(&from_folder, from.name, &to_folder, to.name, flags)?;
        if let Ok(after) = stat_in(&to_folder, to.name) {
            self.restamp(node, &before, &after);
        }
        if !is_exchange {
            self.lose_name(to, pin);
        }
        let mut nodes = self.nodes.lock();
        let moved = nodes.unname(from.parent, from.name);
        // Only in an exchange does a node still have the target's name.
        let exchanged = nodes.unname(to.parent, to.name);
        for (node, place) in [(moved, to), (exchanged, from)] {
            if let Some(node) = node {
                nodes.name(place.parent, place.name, node);
            }
            nodes.expect_echo(place.parent, place.name);
            if is_exchange {
                // inotify reports an exchange as two moves.
                nodes.expect_echo(place.parent, place.name);
            }
        }
        Ok(())
    }

    fn before_move(&self, from: Place<'_>, to: Place<'_>) {
        if let Ok(target) = self.path_in(to.parent, to.name) {
            self.live.standstills.before(Upcoming::Move(&target), || self.path_in(from.parent, from.name).ok());
        }
    }

    /// Call this before a name goes. If its file is open, the supervisor is given it too.
    pub(super) fn pin(&self, folder: &File, name: &[u8]) -> Option<Pin> {
        let file = open_in(folder, name, OFlag::O_PATH).ok()?;
        let node = self.ids.of(&nix::sys::stat::fstat(&file).ok()?);
        self.handles.lock().hold_deleted(node, &file);
        Some(Pin { node, file })
    }

    /// Takes a name that has gone from the disk out of the table.
    pub(super) fn lose_name(&self, place: Place<'_>, pin: Option<Pin>) {
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.unname(place.parent, place.name) else { return };
        if let Some(pin) = pin
            && pin.node == node
        {
            nodes.pin(node, pin.file);
        }
        nodes.drop_if_unused(node);
    }
}
