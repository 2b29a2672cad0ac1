//! New names: files, folders, special files and links.

use std::fs::File;
use std::sync::Arc;

use fuser::{FileType, Owner};
use nix::errno::Errno;
use nix::fcntl::{self, AT_FDCWD, AtFlags, OFlag};
use nix::sys::stat::{self, FileStat, Mode, SFlag};
use nix::unistd::{self, Gid, Uid};

use super::attr::NodeId;
use super::handles::Opening;
use super::open::sync_flags;
use super::reach::{open_in, stat_in};
use super::receipt::{Effect, Named, Receipt};
use super::reply::{Entry, Granted};
use super::setattr::{SET_ID_BITS, set_mode};
use super::{Fs, attr};
use crate::engine::write::{self, Call, by_name};
use crate::rules::Result;
use crate::system::by_descriptor;

/// A name to be made, and who asks for it.
#[derive(Clone, Copy)]
pub struct NewName<'a> {
    pub by: &'a Receipt,
    pub owner: Owner,
    pub parent: NodeId,
    pub name: &'a [u8],
}

/// The set-id bits wait until the file has its owner.
fn first_mode(mode: u32) -> Mode {
    Mode::from_bits_truncate(mode & !SET_ID_BITS)
}

impl Fs {
    pub(super) fn create(&self, new: NewName<'_>, mode: u32, flags: i32) -> Result<(Entry, Granted)> {
        self.check_descriptors()?;
        let how = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC | sync_flags(flags);
        let mut made = None;
        let mut act = || {
            let (entry, file) = self.add_name(new, Effect::Creates, |folder| {
                let file = File::from(fcntl::openat(folder, new.name, how, first_mode(mode))?);
                Ok((self.hand_over(folder, &file, new.owner, mode)?, Arc::new(file)))
            })?;
            made = Some((entry, Arc::clone(&file)));
            Ok(file)
        };
        let create = |call: Call| write::create(call, &self.path_in(new.parent, new.name)?, flags, &mut act);
        let writer = by_name(&self.live.writes, new.by.tid, create);
        let writer = match writer {
            // It was made beneath the mount. The kernel looks again, checks permissions, and opens it as usual.
            Err(error) if error.errno() == Errno::EEXIST && flags & libc::O_EXCL == 0 => Err(Errno::ESTALE.into()),
            writer => writer,
        };
        let writer = writer.inspect_err(|_| self.take_back(made.as_ref().map(|(entry, _)| entry)))?;
        let (entry, file) = made.ok_or(Errno::EIO)?;
        if writer.is_none()
            && let Some(path) = self.path(entry.attr.ino.0)
        {
            self.live.writes.guard.note_open(new.by.tid, &path, &file);
        }
        let direct = flags & libc::O_ACCMODE == libc::O_WRONLY;
        let opening =
            Opening { id: 0, node: entry.attr.ino.0, flags, direct, call: new.by.id, opener: None, writer: None };
        Ok((entry, self.grant(opening, file, writer)))
    }

    pub(super) fn mknod(self: &Arc<Self>, new: NewName<'_>, mode: u32, device: u32) -> Result<Entry> {
        if attr::kind(mode) == FileType::RegularFile {
            let (entry, granted) = self.create(new, mode, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL)?;
            let writer = self.handle(granted.handle)?.writer;
            let flushed = writer.map(|writer| writer.flush(&self.live.writes, new.by.tid)).transpose();
            self.release(entry.attr.ino.0, granted.handle);
            flushed.inspect_err(|_| self.take_back(Some(&entry)))?;
            new.by.note(Effect::Makes((new.parent, new.name.into())));
            return Ok(entry);
        }
        let kind = SFlag::from_bits_truncate(mode & libc::S_IFMT);
        self.make(new, mode, |folder| stat::mknodat(folder, new.name, kind, first_mode(mode), device.into()))
    }

    pub(super) fn mkdir(&self, new: NewName<'_>, mode: u32) -> Result<Entry> {
        let path = self.path_in(new.parent, new.name)?;
        self.live.writes.guard.check_new_folder(new.by.tid, &path)?;
        let entry = self.make(new, mode, |folder| stat::mkdirat(folder, new.name, first_mode(mode)))?;
        self.live.ledger.sources.tracked.changed(&path);
        Ok(entry)
    }

    pub(super) fn symlink(&self, new: NewName<'_>, target: &[u8]) -> Result<Entry> {
        let mut made = None;
        let mut act = || {
            made = Some(self.make(new, 0, |folder| unistd::symlinkat(target, folder, new.name))?);
            Ok(())
        };
        let symlink = |call: Call| write::symlink(call, &self.path_in(new.parent, new.name)?, &mut act);
        let result = by_name(&self.live.writes, new.by.tid, symlink);
        result.inspect_err(|_| self.take_back(made.as_ref()))?;
        Ok(made.ok_or(Errno::EIO)?)
    }

    pub(super) fn link(&self, node: NodeId, new: NewName<'_>) -> Result<Entry> {
        let file = self.reach(node)?;
        let mut made = None;
        let mut act = || {
            let (entry, ()) = self.add_name(new, Effect::Makes, |folder| {
                // Following the descriptor's link ends at the node itself, even when that is a symlink.
                let (source, follow) = (by_descriptor(&file), AtFlags::AT_SYMLINK_FOLLOW);
                let link = |_: &_| Ok(unistd::linkat(AT_FDCWD, source.as_str(), folder, new.name, follow)?);
                self.own_change(node, &file, link)?;
                Ok((stat_in(folder, new.name)?, ()))
            })?;
            made = Some(entry);
            Ok(())
        };
        let result = by_name(&self.live.writes, new.by.tid, |call| {
            write::link(call, &self.path(node).ok_or(Errno::ESTALE)?, &self.path_in(new.parent, new.name)?, &mut act)
        });
        result.inspect_err(|_| self.take_back(made.as_ref()))?;
        Ok(made.ok_or(Errno::EIO)?)
    }

    fn make(&self, new: NewName<'_>, mode: u32, call: impl FnOnce(&File) -> nix::Result<()>) -> Result<Entry> {
        let made = self.add_name(new, Effect::Makes, |folder| {
            call(folder)?;
            Ok((self.hand_over(folder, &open_in(folder, new.name, OFlag::O_PATH)?, new.owner, mode)?, ()))
        });
        Ok(made?.0)
    }

    fn add_name<T>(
        &self,
        new: NewName<'_>,
        effect: fn(Named) -> Effect,
        make: impl FnOnce(&File) -> Result<(FileStat, T)>,
    ) -> Result<(Entry, T)> {
        let folder = self.folder(new.parent)?;
        let _names = self.names.write();
        new.by.note(effect((new.parent, new.name.into())));
        let (stat, made) = make(&folder)?;
        let mut nodes = self.nodes.lock();
        nodes.expect_echo(new.parent, new.name);
        if stat.st_nlink == 1 || attr::kind(stat.st_mode) == FileType::Directory {
            // It is no hard link, so a node with its number stands for an inode that was deleted beneath the mount.
            nodes.mark_gone(self.ids.of(&stat));
        }
        drop(nodes);
        Ok((self.admit(new.parent, &folder, new.name, &stat)?, made))
    }

    /// For a name that was made by a request that then failed, so that the kernel never hears of it.
    fn take_back(&self, entry: Option<&Entry>) {
        if let Some(entry) = entry {
            self.forget(entry.attr.ino.0, 1);
        }
    }

    /// Gives a new file the owner and mode that it would have had if the caller had made it.
    fn hand_over(&self, folder: &File, file: &File, owner: Owner, mut mode: u32) -> Result<FileStat> {
        if owner != self.user {
            let inherits_group = stat::fstat(folder)?.st_mode & libc::S_ISGID != 0;
            let group = (!inherits_group).then(|| Gid::from_raw(owner.gid));
            if unistd::fchownat(file, "", Some(Uid::from_raw(owner.uid)), group, AtFlags::AT_EMPTY_PATH).is_err() {
                // Only root can give a file away. It stays ours, and must not run with our rights.
                mode &= !SET_ID_BITS;
            }
        }
        let stat = stat::fstat(file)?;
        let missing = mode & (self.umask | SET_ID_BITS) & !stat.st_mode;
        if missing == 0 {
            return Ok(stat);
        }
        set_mode(file, stat.st_mode | missing)?;
        Ok(stat::fstat(file)?)
    }
}
