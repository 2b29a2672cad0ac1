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
use super::connection::Greeting;
use super::control::CONTROL;
use super::create::NewName;
use super::handles::{READER, is_reader};
use super::io::Write;
use super::receipt::Once;
use super::receipt::{Effect, Receipt, Receipted};
use super::reply::{self, Reply};
use super::ruling::Locked;
use super::setattr::Changes;
use crate::rules::Result;
use crate::rules::save::MAX_WRITE;

/// Left out on purpose: the writeback cache hides who wrote, and with `ATOMIC_O_TRUNC`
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

    /// For the steps of a save.
    fn run_writer(&self, call: &'static str, node: INodeNo, work: impl FnOnce(&Arc<Fs>) + Send + 'static) {
        if let Err(work) = self.run_if_free(call, node, work, |fs, work| work(fs)) {
            self.run_aside(call, node, work);
        }
    }

    /// Hands `request` back if it has to go to a side thread.
    fn run_if_free<R>(
        &self,
        call: &'static str,
        node: INodeNo,
        request: R,
        work: impl FnOnce(&Arc<Fs>, R),
    ) -> Result<(), R> {
        let enter = |writing| (writing < WRITING_THREADS).then_some(writing + 1);
        if self.writing.fetch_update(Ordering::Relaxed, Ordering::Relaxed, enter).is_err() {
            return Err(request);
        }
        serve(&self.fs, call, node, |fs| work(fs, request));
        self.writing.fetch_sub(1, Ordering::Relaxed);
        self.linger();
        Ok(())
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

fn new_name<'a>(by: &'a Receipt, owner: Owner, parent: INodeNo, name: &'a OsStr) -> NewName<'a> {
    NewName { by, owner, parent: parent.0, name: name.as_bytes() }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        let _ = self.fs.greeting.set(Greeting::of(config));
        let granted = WANTED & config.capabilities();
        let refused = || io::Error::other("the kernel's FUSE lacks a feature that it offered");
        config.add_capabilities(granted).map_err(|_| refused())?;
        config.set_max_write(MAX_WRITE as u32).map_err(|_| refused())?;
        config.set_max_background(64).map_err(|_| refused())?;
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
        self.run("forget", INodeNo(0), |fs| nodes.iter().for_each(|node| fs.forget(node.ino().0, node.nlookup())));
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
        let changes = Changes { handle, size, uid, gid, mode, accessed, modified, drops_privileges };
        let (by, reply) = Receipted::new(req, reply);
        self.run_writer("setattr", node, move |fs| {
            fs.answer_patiently(Locked::File, reply, move |fs| fs.setattr(&by, node.0, &changes))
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
        let ((by, reply), name) = (Receipted::new(req, reply), name.to_owned());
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
        let ((by, reply), name) = (Receipted::new(req, reply), name.to_owned());
        let unlink = move |fs: &Arc<Fs>| fs.unlink(&by, parent.0, name.as_bytes());
        self.run_writer("unlink", parent, |fs| fs.answer_patiently(Locked::Folder, reply, unlink));
    }

    fn rmdir(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let (by, reply) = Receipted::new(req, reply);
        self.answer("rmdir", parent, reply, |fs| fs.rmdir(&by, parent.0, name.as_bytes()));
    }

    fn symlink(&self, req: &Request, parent: INodeNo, name: &OsStr, target: &Path, owner: Owner, reply: ReplyEntry) {
        let ((by, reply), name, target) =
            (Receipted::new(req, reply), name.to_owned(), target.as_os_str().as_bytes().to_vec());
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
        let ((by, reply), from, to) = (Receipted::new(req, reply), name.to_owned(), new_name.to_owned());
        let reply = Once::new(reply);
        let early = reply.clone();
        let rename = move |fs: &Arc<Fs>| {
            let answer = || early.clone().send(Ok(()));
            fs.rename(&by, (parent.0, from.as_bytes()), (new_parent.0, to.as_bytes()), flags.bits(), &answer)
        };
        self.run_writer("rename", parent, |fs| fs.answer_patiently(Locked::Folder, reply, rename));
    }

    fn link(&self, req: &Request, node: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let ((by, reply), name) = (Receipted::new(req, reply), name.to_owned());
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
        let ((by, reply), name) = (Receipted::new(req, reply), name.to_owned());
        self.run_writer("create", parent, move |fs| {
            reply.send(fs.create(new_name(&by, owner, parent, &name), mode, flags))
        });
    }

    fn open(&self, req: &Request, node: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let tid = req.pid();
        match node.0 {
            CONTROL => self.answer("open", node, reply, |fs| fs.open_control(tid, req.uid())),
            _ if flags.0 & FOR_EXEC != 0 => self.run("open", node, |fs| fs.open_program(tid, node.0, reply)),
            _ if flags.0 & libc::O_ACCMODE == libc::O_RDONLY => {
                self.run("open", node, |fs| fs.open_reader(tid, node.0, reply))
            }
            _ => {
                let by = Receipt::new(req);
                self.run_writer("open", node, move |fs| fs.open_writer(by, node.0, flags.0, reply));
            }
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
            node => fs.read(req.pid(), (node, handle.0), offset, length as usize, reply),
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
        } else if let Err((reply, _)) =
            self.run_if_free("write", node, (reply, &write), |fs, (reply, write)| fs.write(handle.0, write, reply))
        {
            let (data, write) = (data.to_vec(), Write { data: &[], ..write });
            self.run_aside("write", node, move |fs| fs.write(handle.0, &Write { data: &data, ..write }, reply));
        }
    }

    fn flush(&self, request: &Request, node: INodeNo, handle: FileHandle, _: LockOwner, reply: ReplyEmpty) {
        let (_, reply) = Receipted::new(request, reply);
        match (node.0, handle.0) {
            (CONTROL, _) | (_, READER) => self.answer("flush", node, reply, |_| Ok(())),
            _ => self.run_writer("flush", node, move |fs| fs.flush(handle.0, reply)),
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
        let release = move |fs: &Arc<Fs>| {
            match node.0 {
                CONTROL => fs.control.close(handle.0),
                node => fs.release(node, handle.0),
            }
            reply.send(Ok(()));
        };
        if handle.0 == READER { self.run("release", node, release) } else { self.run_writer("release", node, release) }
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
        let allocate = move |fs: &Arc<Fs>| match node.0 {
            CONTROL => Err(Errno::EINVAL.into()),
            _ => fs.allocate(tid, handle.0, offset, length, mode),
        };
        self.run_writer("fallocate", node, move |fs| fs.answer_patiently(Locked::File, reply, allocate));
    }

    fn lseek(&self, _: &Request, node: INodeNo, handle: FileHandle, offset: i64, whence: i32, reply: ReplyLseek) {
        self.answer("lseek", node, reply, |fs| fs.seek(node.0, handle.0, offset, whence));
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
