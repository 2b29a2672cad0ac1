//! fuser's callbacks: each unpacks a request, calls [`Fs`] and replies.
//! Locks are left to the kernel, and so is copying, which it does with reads and writes that the gate sees.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use fuser::{
    BsdFileFlags, FileHandle, Filesystem, Forget, INodeNo, InitFlags, KernelConfig, LockOwner, OpenFlags, Owner,
    RenameFlags, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLseek, ReplyOpen,
    ReplyStatfs, ReplyWrite, ReplyXattr, Request, TimeOrNow, WriteFlags,
};
use nix::errno::Errno;
use nix::sys::statvfs;

use super::Fs;
use super::commit_hook::FOR_EXEC;
use super::connection::KernelInfo;
use super::control::CONTROL;
use super::create::NewName;
use super::handles::{READER, is_reader};
use super::io::Write;
use super::receipt::{Effect, Once, Receipt, Receipted};
use super::remove::Place;
use super::reply::{self, Reply};
use super::ruling::KernelLock;
use super::setattr::NewAttributes;
use super::window;
use crate::rules::Result;
use crate::rules::save::MAX_WRITE;

/// Two features are left out on purpose. The writeback cache hides who wrote, and with `ATOMIC_O_TRUNC`
/// the kernel zeroes its cached size even when the truncation was refused. A change here needs a new `memo::FORMAT`.
const WANTED: InitFlags = InitFlags::FUSE_DO_READDIRPLUS
    .union(InitFlags::FUSE_PARALLEL_DIROPS)
    .union(InitFlags::FUSE_CACHE_SYMLINKS)
    .union(InitFlags::FUSE_HANDLE_KILLPRIV_V2)
    .union(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP);

/// A step of a save may wait for its file, so only this many request threads take them. The rest stay for readers.
const WRITING_THREADS: usize = 2;

pub struct Adapter {
    fs: Arc<Fs>,
    on_end: Box<dyn Fn() + Send + Sync>,
    /// How many request threads are in the steps of saves.
    writing: AtomicUsize,
}

impl Adapter {
    /// `on_end` is called when the kernel has closed the connection.
    pub fn new(fs: Arc<Fs>, on_end: impl Fn() + Send + Sync + 'static) -> Self {
        Self { fs, on_end: Box::new(on_end), writing: AtomicUsize::new(0) }
    }

    fn run(&self, call: &'static str, node: INodeNo, work: impl FnOnce(&Arc<Fs>)) {
        serve(&self.fs, call, node, work);
        self.linger();
    }

    /// Runs a step of a save: on this thread if few enough are in such steps, and otherwise on a side thread.
    fn run_writer(&self, call: &'static str, node: INodeNo, work: impl FnOnce(&Arc<Fs>) + Send + 'static) {
        if self.take_writing_slot() {
            self.run_in_slot(call, node, work);
        } else {
            self.run_aside(call, node, work);
        }
    }

    /// Says whether this thread may run a step of a save. If so, it must go on to [`Self::run_in_slot`].
    fn take_writing_slot(&self) -> bool {
        let taken = self.writing.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |writing| {
            if writing < WRITING_THREADS { Some(writing + 1) } else { None }
        });
        taken.is_ok()
    }

    fn run_in_slot(&self, call: &'static str, node: INodeNo, work: impl FnOnce(&Arc<Fs>)) {
        serve(&self.fs, call, node, work);
        self.writing.fetch_sub(1, Ordering::Relaxed);
        self.linger();
    }

    fn run_aside(&self, call: &'static str, node: INodeNo, work: impl FnOnce(&Arc<Fs>) + Send + 'static) {
        let fs = Arc::clone(&self.fs);
        reply::aside(move || serve(&fs, call, node, work));
        self.linger();
    }

    fn linger(&self) {
        if let Some(listener) = self.fs.listener.get() {
            listener.linger();
        }
    }

    fn answer<R: Reply>(
        &self,
        call: &'static str,
        node: INodeNo,
        reply: R,
        work: impl FnOnce(&Arc<Fs>) -> Result<R::Value>,
    ) {
        self.run(call, node, |fs| reply.send(work(fs)));
    }
}

/// A panic drops the reply, which gives that one caller `EIO`.
fn serve(fs: &Arc<Fs>, call: &'static str, node: INodeNo, work: impl FnOnce(&Arc<Fs>)) {
    let _span = tracing::debug_span!("request", call, node = node.0).entered();
    if panic::catch_unwind(AssertUnwindSafe(|| work(fs))).is_err() {
        tracing::error!("{call} of node {} panicked, and its caller got EIO", node.0);
    }
}

fn release(fs: &Arc<Fs>, node: INodeNo, handle: FileHandle, reply: Receipted<ReplyEmpty>) {
    if node.0 == CONTROL {
        fs.control.close(handle.0);
    } else if !window::owns(node.0) {
        fs.release(node.0, handle.0);
    }
    reply.send(Ok(()));
}

fn feature_refused() -> io::Error {
    io::Error::other("the kernel's FUSE lacks a feature that it offered")
}

fn new_name<'a>(by: &'a Receipt, owner: Owner, parent: INodeNo, name: &'a OsStr) -> NewName<'a> {
    NewName { by, owner, parent: parent.0, name: name.as_bytes() }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let _ = self.fs.kernel_info.set(KernelInfo::of(config));
        let granted = WANTED & config.capabilities();
        config.add_capabilities(granted).map_err(|_| feature_refused())?;
        config.set_max_write(MAX_WRITE as u32).map_err(|_| feature_refused())?;
        config.set_max_background(64).map_err(|_| feature_refused())?;
        self.fs.maps_direct_io.store(granted.contains(InitFlags::FUSE_DIRECT_IO_ALLOW_MMAP), Ordering::Relaxed);
        Ok(())
    }

    fn destroy(&self) {
        (self.on_end)();
    }

    fn lookup(&self, _: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        self.answer("lookup", parent, reply, |fs| fs.lookup(parent.0, name.as_bytes()));
    }

    fn forget(&self, _: &Request, node: INodeNo, lookups: u64) {
        self.run("forget", node, |fs| fs.forget(node.0, lookups));
    }

    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        self.run("forget", INodeNo(0), |fs| {
            for node in nodes {
                fs.forget(node.ino().0, node.nlookup());
            }
        });
    }

    fn getattr(&self, _: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.answer("getattr", node, reply, |fs| fs.getattr(node.0));
    }

    fn setattr(
        &self,
        req: &Request,
        node: INodeNo,
        mode: Option<u32>,
        uid: Option<u32>,
        gid: Option<u32>,
        size: Option<u64>,
        accessed: Option<TimeOrNow>,
        modified: Option<TimeOrNow>,
        _: Option<SystemTime>,
        handle: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        drops_privileges: bool,
        reply: ReplyAttr,
    ) {
        let handle = handle.map(|handle| handle.0);
        let changes = NewAttributes { handle, size, uid, gid, mode, accessed, modified, drops_privileges };
        let (by, reply) = Receipted::new(req, reply);
        self.run_writer("setattr", node, move |fs| {
            fs.answer_patiently(KernelLock::File, reply, move |fs| fs.setattr(&by, node.0, &changes))
        });
    }

    fn readlink(&self, _: &Request, node: INodeNo, reply: ReplyData) {
        self.answer("readlink", node, reply, |fs| fs.readlink(node.0));
    }

    fn mknod(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        device: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let (by, reply) = Receipted::new(req, reply);
        let name = name.to_owned();
        self.run_writer("mknod", parent, move |fs| {
            reply.send(fs.mknod(new_name(&by, owner, parent, &name), mode, device))
        });
    }

    fn mkdir(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        owner: Owner,
        reply: ReplyEntry,
    ) {
        let (by, reply) = Receipted::new(req, reply);
        self.answer("mkdir", parent, reply, |fs| fs.mkdir(new_name(&by, owner, parent, name), mode));
    }

    fn unlink(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (by, reply) = Receipted::new(req, reply);
        let name = name.to_owned();
        self.run_writer("unlink", parent, move |fs| {
            fs.answer_patiently(KernelLock::Folder, reply, move |fs| fs.unlink(&by, parent.0, name.as_bytes()))
        });
    }

    fn rmdir(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (by, reply) = Receipted::new(req, reply);
        self.answer("rmdir", parent, reply, |fs| fs.rmdir(&by, parent.0, name.as_bytes()));
    }

    fn symlink(&self, req: &Request, parent: INodeNo, name: &OsStr, target: &Path, owner: Owner, reply: ReplyEntry) {
        let (by, reply) = Receipted::new(req, reply);
        let name = name.to_owned();
        let target = target.as_os_str().as_bytes().to_vec();
        self.run_writer("symlink", parent, move |fs| {
            reply.send(fs.symlink(new_name(&by, owner, parent, &name), &target))
        });
    }

    fn rename(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let (by, reply) = Receipted::new(req, reply);
        let name = name.to_owned();
        let new_name = new_name.to_owned();
        let reply = Once::new(reply);
        // The move of a folder is answered before all of its files have been journaled.
        let early = reply.clone();
        self.run_writer("rename", parent, move |fs| {
            fs.answer_patiently(KernelLock::Folder, reply, move |fs| {
                let from = Place { parent: parent.0, name: name.as_bytes() };
                let to = Place { parent: new_parent.0, name: new_name.as_bytes() };
                fs.rename(&by, from, to, flags.bits(), &|| early.clone().send(Ok(())))
            })
        });
    }

    fn link(&self, req: &Request, node: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let (by, reply) = Receipted::new(req, reply);
        let name = name.to_owned();
        self.run_writer("link", node, move |fs| reply.send(fs.link(node.0, new_name(&by, fs.user, parent, &name))));
    }

    fn create(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: u32,
        _umask: u32,
        flags: i32,
        _: bool,
        owner: Owner,
        reply: ReplyCreate,
    ) {
        let (by, reply) = Receipted::new(req, reply);
        let name = name.to_owned();
        self.run_writer("create", parent, move |fs| {
            reply.send(fs.create(new_name(&by, owner, parent, &name), mode, flags))
        });
    }

    fn open(&self, req: &Request, node: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let tid = req.pid();
        if node.0 == CONTROL {
            self.answer("open", node, reply, |fs| fs.open_control(tid, req.uid()));
        } else if window::owns(node.0) {
            self.answer("open", node, reply, |_| window::open(flags.0));
        } else if flags.0 & FOR_EXEC != 0 {
            self.run("open", node, |fs| fs.open_program(tid, node.0, reply));
        } else if flags.0 & libc::O_ACCMODE == libc::O_RDONLY {
            self.run("open", node, |fs| fs.open_reader(tid, node.0, reply));
        } else {
            let by = Receipt::new(req);
            self.run_writer("open", node, move |fs| fs.open_writer(by, node.0, flags.0, reply));
        }
    }

    fn read(
        &self,
        req: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        self.run("read", node, |fs| match node.0 {
            CONTROL => fs.read_control(handle.0, length as usize, reply),
            node if window::owns(node) => reply.send(window::read(node, offset, length as usize)),
            node => fs.read(req.pid(), node, handle.0, offset, length as usize, reply),
        });
    }

    fn write(
        &self,
        req: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        how: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let write = Write {
            tid: req.pid(),
            offset,
            data,
            append: flags.0 & libc::O_APPEND != 0,
            from_page_cache: how.contains(WriteFlags::FUSE_WRITE_CACHE),
            drops_privileges: how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID),
        };
        let (_, reply) = Receipted::new(req, reply);
        if node.0 == CONTROL {
            self.answer("write", node, reply, |fs| fs.control.write(handle.0, data));
        } else if self.take_writing_slot() {
            self.run_in_slot("write", node, |fs| fs.write(handle.0, &write, reply));
        } else {
            // The bytes lie in the request's buffer, which the next request will fill.
            let data = data.to_vec();
            let write = Write { data: &[], ..write };
            self.run_aside("write", node, move |fs| fs.write(handle.0, &Write { data: &data, ..write }, reply));
        }
    }

    fn flush(&self, request: &Request, node: INodeNo, handle: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        let (_, reply) = Receipted::new(request, reply);
        if node.0 == CONTROL || handle.0 == READER {
            self.answer("flush", node, reply, |_| Ok(()));
        } else {
            self.run_writer("flush", node, move |fs| fs.flush(handle.0, reply));
        }
    }

    fn release(
        &self,
        request: &Request,
        node: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let (by, reply) = Receipted::new(request, reply);
        if node.0 != CONTROL && !is_reader(handle.0) {
            by.note(Effect::Releases(handle.0));
        }
        if handle.0 == READER {
            self.run("release", node, |fs| release(fs, node, handle, reply));
        } else {
            self.run_writer("release", node, move |fs| release(fs, node, handle, reply));
        }
    }

    fn fsync(&self, _: &Request, node: INodeNo, handle: FileHandle, data_only: bool, reply: ReplyEmpty) {
        self.run("fsync", node, |fs| match node.0 {
            CONTROL => reply.send(Err(Errno::EINVAL.into())),
            node => fs.fsync(node, handle.0, data_only, reply),
        });
    }

    fn fallocate(
        &self,
        req: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u64,
        mode: i32,
        reply: ReplyEmpty,
    ) {
        let tid = req.pid();
        self.run_writer("fallocate", node, move |fs| {
            fs.answer_patiently(KernelLock::File, reply, move |fs| match node.0 {
                CONTROL => Err(Errno::EINVAL.into()),
                _ => fs.allocate(tid, handle.0, offset, length, mode),
            })
        });
    }

    fn lseek(&self, _: &Request, node: INodeNo, handle: FileHandle, offset: i64, whence: i32, reply: ReplyLseek) {
        self.answer("lseek", node, reply, |fs| match node.0 {
            node if window::owns(node) => window::seek(node, offset, whence),
            node => fs.seek(node, handle.0, offset, whence),
        });
    }

    /// After this answer the kernel opens folders without asking, and caches their listings.
    fn opendir(&self, _: &Request, node: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        self.answer("opendir", node, reply, |_| Err(Errno::ENOSYS.into()));
    }

    fn readdirplus(&self, _: &Request, node: INodeNo, _: FileHandle, offset: u64, mut reply: ReplyDirectoryPlus) {
        self.run("readdir", node, |fs| {
            let listed = fs.list(node.0, offset, &mut reply);
            reply.send(listed);
        });
    }

    fn fsyncdir(&self, _: &Request, node: INodeNo, _: FileHandle, data_only: bool, reply: ReplyEmpty) {
        self.run("fsyncdir", node, |fs| fs.fsync(node.0, READER, data_only, reply));
    }

    fn statfs(&self, _: &Request, node: INodeNo, reply: ReplyStatfs) {
        self.answer("statfs", node, reply, |fs| Ok(statvfs::fstatvfs(fs.disk.root())?));
    }

    fn setxattr(&self, _: &Request, node: INodeNo, name: &OsStr, value: &[u8], flags: i32, _: u32, reply: ReplyEmpty) {
        self.answer("setxattr", node, reply, |fs| fs.setxattr(node.0, name, value, flags));
    }

    fn getxattr(&self, _: &Request, node: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        self.answer("getxattr", node, reply, |fs| fs.getxattr(node.0, name, room));
    }

    fn listxattr(&self, _: &Request, node: INodeNo, room: u32, reply: ReplyXattr) {
        self.answer("listxattr", node, reply, |fs| fs.listxattr(node.0, room));
    }

    fn removexattr(&self, _: &Request, node: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        self.answer("removexattr", node, reply, |fs| fs.removexattr(node.0, name));
    }
}
