//! Names that go: unlink, rmdir and rename. A node that loses its last name is pinned by a descriptor,
//! so that whoever has it open, or has just looked it up, is still served.

use std::fs::File;

use nix::errno::Errno;
use nix::fcntl::{self, OFlag, RenameFlags};
use nix::unistd::{self, UnlinkatFlags};

use super::Fs;
use super::attr::NodeId;
use super::reach::{open_in, stat_in};
use super::receipt::{Effect, Receipt};
use crate::engine::write::{self, by_name};
use crate::rules::Result;
use crate::system::config::StaleMode;

/// A folder and a name in it.
type Place<'a> = (NodeId, &'a [u8]);

impl Fs {
    pub(super) fn unlink(&self, by: &Receipt, parent: NodeId, name: &[u8]) -> Result<()> {
        let act = || self.remove_name(by, (parent, name), UnlinkatFlags::NoRemoveDir);
        by_name(&self.live.writes, by.tid, |call| write::unlink(call, &self.path_in(parent, name)?, act))
    }

    pub(super) fn rmdir(&self, by: &Receipt, parent: NodeId, name: &[u8]) -> Result<()> {
        let path = self.path_in(parent, name)?;
        self.live.writes.guard.check_removal(by.tid, &path)?;
        self.live.ledger.sources.tracked.will_delete(&path, by.tid);
        self.remove_name(by, (parent, name), UnlinkatFlags::RemoveDir)?;
        self.live.ledger.sources.tracked.changed(&path);
        Ok(())
    }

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
        let act = || self.move_name(by, from, to, RenameFlags::from_bits_truncate(flags));
        by_name(&self.live.writes, by.tid, |call| {
            let source = self.path_in(from.0, from.1)?;
            let target = self.path_in(to.0, to.1)?;
            self.live.writes.guard.check_rename(by.tid, &source, &target)?;
            write::rename(call, (&source, &target), flags, act, answer)
        })?;
        // A merge has given the file other bytes than the kernel wrote.
        let node =
            (self.live.config.gate.stale == StaleMode::Merge).then(|| self.nodes.lock().child(to.0, to.1)).flatten();
        if let Some(node) = node.filter(|&node| self.stat(node).is_ok_and(|stat| self.take_difference(node, &stat))) {
            self.nodes.lock().get_mut(node).into_iter().for_each(|node| node.doubtful = true);
            self.drop_attributes(node);
        }
        Ok(())
    }

    fn remove_name(&self, by: &Receipt, (parent, name): Place<'_>, how: UnlinkatFlags) -> Result<()> {
        let folder = self.folder(parent)?;
        let _names = self.names.write();
        let pin = self.pin(&folder, name);
        if pin.is_some() {
            by.note(Effect::Removes((parent, name.into())));
        }
        unistd::unlinkat(&folder, name, how)?;
        self.nodes.lock().expect_echo(parent, name);
        self.lose_name((parent, name), pin);
        Ok(())
    }

    fn move_name(&self, by: &Receipt, from: Place<'_>, to: Place<'_>, flags: RenameFlags) -> Result<()> {
        let (from_folder, to_folder) = (self.folder(from.0)?, self.folder(to.0)?);
        let exchange = flags.contains(RenameFlags::RENAME_EXCHANGE);
        let _names = self.names.write();
        let pin = self.pin(&to_folder, to.1);
        let before = stat_in(&from_folder, from.1)?;
        let (node, [source, target]) = (self.ids.of(&before), [from, to].map(|(parent, name)| (parent, name.into())));
        by.note(Effect::Moves { from: source, to: target, node });
        fcntl::renameat2(&from_folder, from.1, &to_folder, to.1, flags)?;
        if let Ok(after) = stat_in(&to_folder, to.1) {
            self.restamp(node, &before, &after);
        }
        if !exchange {
            self.lose_name(to, pin);
        }
        let mut nodes = self.nodes.lock();
        let arrivals = [(nodes.unname(from.0, from.1), to), (nodes.unname(to.0, to.1), from)];
        for (node, (parent, name)) in arrivals {
            if let Some(node) = node {
                nodes.name(parent, name, node);
            }
            // inotify reports an exchange as two moves.
            for _ in 0..=u8::from(exchange) {
                nodes.expect_echo(parent, name);
            }
        }
        Ok(())
    }

    /// For a name that is about to go.
    pub(super) fn pin(&self, folder: &File, name: &[u8]) -> Option<(NodeId, File)> {
        let pin = open_in(folder, name, OFlag::O_PATH).ok()?;
        let node = self.ids.of(&nix::sys::stat::fstat(&pin).ok()?);
        self.handles.lock().deposit(node, &pin);
        Some((node, pin))
    }

    pub(super) fn lose_name(&self, (parent, name): Place<'_>, pin: Option<(NodeId, File)>) {
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.unname(parent, name) else { return };
        if let Some((_, pin)) = pin.filter(|(pinned, _)| *pinned == node) {
            nodes.pin(node, pin);
        }
        nodes.drop_if_unused(node);
    }
}
