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
use crate::engine::standstill::Upcoming;
use crate::engine::write::{self, by_name};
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

/// A call that the write path has let succeed has made its name.
fn expect_made<T>(made: Option<T>) -> Result<T> {
    debug_assert!(made.is_some(), "a call succeeded without making its name");
    Ok(made.ok_or(Errno::EIO)?)
}

impl Fs {
    pub(super) fn create(&self, new: NewName<'_>, mode: u32, flags: i32) -> Result<(Entry, Granted)> {
        self.check_descriptors()?;
        let mut made = None;
        let created = by_name(&self.live.writes, new.by.tid, |call| {
            write::create(call, &self.path_in(new.parent, new.name)?, flags, &mut || {
                let (entry, file) = self.create_file(new, mode, flags)?;
                made = Some((entry, Arc::clone(&file)));
                Ok(file)
            })
        });
        let writer = match created {
            Ok(writer) => writer,
            Err(error) => {
                self.forget_unsent(made.as_ref().map(|(entry, _)| entry));
                if error.is(Errno::EEXIST) && flags & libc::O_EXCL == 0 {
                    // It was made beneath the mount. The kernel looks again, checks permissions, and opens it as usual.
                    return Err(Errno::ESTALE.into());
                }
                return Err(error);
            }
        };
        let (entry, file) = expect_made(made)?;
        let node = entry.attr.ino.0;
        if writer.is_none()
            && let Some(path) = self.path(node)
        {
            self.live.writes.guard.note_open(new.by.tid, &path, &file);
        }
        let direct = flags & libc::O_ACCMODE == libc::O_WRONLY;
        let opening = Opening { id: 0, node, flags, direct, call: new.by.id, opener: None, writer: None };
        Ok((entry, self.grant(opening, file, writer)))
    }

    fn create_file(&self, new: NewName<'_>, mode: u32, flags: i32) -> Result<(Entry, Arc<File>)> {
        let how = OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL | OFlag::O_CLOEXEC | sync_flags(flags);
        self.add_name(new, Effect::Creates, |folder| {
            let file = File::from(fcntl::openat(folder, new.name, how, first_mode(mode))?);
            let stat = self.give_to_caller(folder, &file, new.owner, mode)?;
            Ok((stat, Arc::new(file)))
        })
    }

    pub(super) fn mknod(self: &Arc<Self>, new: NewName<'_>, mode: u32, device: u32) -> Result<Entry> {
        if attr::kind(mode) == FileType::RegularFile {
            // To the gate this is a create that is closed at once.
            let (entry, granted) = self.create(new, mode, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL)?;
            let writer = self.handle(granted.handle)?.writer;
            let flushed = writer.map(|writer| writer.flush(&self.live.writes, new.by.tid));
            self.release(entry.attr.ino.0, granted.handle);
            if let Some(Err(error)) = flushed {
                self.forget_unsent(Some(&entry));
                return Err(error);
            }
            new.by.note(Effect::Makes((new.parent, new.name.into())));
            return Ok(entry);
        }
        let kind = SFlag::from_bits_truncate(mode & libc::S_IFMT);
        self.make(new, mode, |folder| stat::mknodat(folder, new.name, kind, first_mode(mode), device.into()))
    }

    pub(super) fn mkdir(&self, new: NewName<'_>, mode: u32) -> Result<Entry> {
        let path = self.path_in(new.parent, new.name)?;
        self.live.writes.guard.check_new_folder(new.by.tid, &path)?;
        self.live.standstills.before(Upcoming::NewFolder, || Some(path.clone()));
        let entry = self.make(new, mode, |folder| stat::mkdirat(folder, new.name, first_mode(mode)))?;
        self.live.sources.tracked.changed(&path);
        Ok(entry)
    }

    pub(super) fn symlink(&self, new: NewName<'_>, target: &[u8]) -> Result<Entry> {
        let mut made = None;
        let result = by_name(&self.live.writes, new.by.tid, |call| {
            write::symlink(call, &self.path_in(new.parent, new.name)?, &mut || {
                made = Some(self.make(new, 0, |folder| unistd::symlinkat(target, folder, new.name))?);
                Ok(())
            })
        });
        self.entry_or_error(made, result)
    }

    pub(super) fn link(&self, node: NodeId, new: NewName<'_>) -> Result<Entry> {
        let file = self.reach(node)?;
        let mut made = None;
        let result = by_name(&self.live.writes, new.by.tid, |call| {
            let source = self.path(node).ok_or(Errno::ESTALE)?;
            write::link(call, &source, &self.path_in(new.parent, new.name)?, &mut || {
                made = Some(self.make_link(node, &file, new)?);
                Ok(())
            })
        });
        self.entry_or_error(made, result)
    }

    fn make_link(&self, node: NodeId, file: &File, new: NewName<'_>) -> Result<Entry> {
        let (entry, ()) = self.add_name(new, Effect::Makes, |folder| {
            // Following the descriptor's link ends at the node itself, even when that is a symlink.
            let source = by_descriptor(file);
            self.own_change(node, file, |_| {
                Ok(unistd::linkat(AT_FDCWD, source.as_str(), folder, new.name, AtFlags::AT_SYMLINK_FOLLOW)?)
            })?;
            Ok((stat_in(folder, new.name)?, ()))
        })?;
        Ok(entry)
    }

    /// The answer to a call that has ended with `result`, and that may have `made` its name before it failed.
    fn entry_or_error(&self, made: Option<Entry>, result: Result<()>) -> Result<Entry> {
        if let Err(error) = result {
            self.forget_unsent(made.as_ref());
            return Err(error);
        }
        expect_made(made)
    }

    /// Has `call` make a name in the folder that it is given, and gives the new file to the caller.
    fn make(&self, new: NewName<'_>, mode: u32, call: impl FnOnce(&File) -> nix::Result<()>) -> Result<Entry> {
        let (entry, ()) = self.add_name(new, Effect::Makes, |folder| {
            call(folder)?;
            let file = open_in(folder, new.name, OFlag::O_PATH)?;
            Ok((self.give_to_caller(folder, &file, new.owner, mode)?, ()))
        })?;
        Ok(entry)
    }

    /// Has `make` add the name on disk, and adds it to the node table in the same step.
    fn add_name<T>(
        &self,
        new: NewName<'_>,
        effect: fn(Named) -> Effect,
        make: impl FnOnce(&File) -> Result<(FileStat, T)>,
    ) -> Result<(Entry, T)> {
        let folder = self.folder(new.parent)?;
        self.live.standstills.before(Upcoming::Naming, || self.path_in(new.parent, new.name).ok());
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

    /// Takes back the lookup of a name whose request failed after making it, since the kernel never hears of that one.
    fn forget_unsent(&self, entry: Option<&Entry>) {
        if let Some(entry) = entry {
            self.forget(entry.attr.ino.0, 1);
        }
    }

    /// Gives a new file the owner and mode that it would have had if the caller had made it.
    fn give_to_caller(&self, folder: &File, file: &File, owner: Owner, mut mode: u32) -> Result<FileStat> {
        if owner != self.user {
            let inherits_group = stat::fstat(folder)?.st_mode & libc::S_ISGID != 0;
            let group = if inherits_group { None } else { Some(Gid::from_raw(owner.gid)) };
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
