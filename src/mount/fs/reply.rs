//! The one place that replies to the kernel and logs failures.
//! A reply that is dropped unsent, as in a panic, gives the caller `EIO`.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fuser::{
    FileAttr, FileHandle, FopenFlags, Generation, ReplyAttr, ReplyCreate, ReplyData, ReplyDirectoryPlus, ReplyEmpty,
    ReplyEntry, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyWrite, ReplyXattr,
};
use nix::errno::Errno;
use nix::sys::statvfs::Statvfs;
use tokio::runtime::{Builder, Runtime};

use super::handles::HandleId;
use crate::rules::{Error, Result};

/// What the kernel is told of a name.
pub struct Entry {
    pub attr: FileAttr,
    pub generation: Generation,
    pub attr_lifetime: Duration,
    pub name_lifetime: Duration,
}

/// The answer to an open.
pub struct Granted {
    pub handle: HandleId,
    pub flags: FopenFlags,
}

pub enum Xattr {
    /// A caller that gave no room is told how much it needs.
    Size(usize),
    Data(Vec<u8>),
}

pub trait Reply {
    type Value;

    fn send(self, result: Result<Self::Value>);
}

/// Each piece of work aside holds a reference.
static RUNNING: LazyLock<Arc<()>> = LazyLock::new(Arc::default);

pub fn has_work_aside() -> bool {
    Arc::strong_count(&RUNNING) > 1
}

/// Runs work that may wait, and so must not occupy one of the few threads that take requests.
pub fn aside(work: impl FnOnce() + Send + 'static) {
    // The threads have no bound, since one piece of work may be waiting for another. Idle ones end by themselves.
    static POOL: LazyLock<io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_current_thread().thread_name("aside").max_blocking_threads(1 << 20).build());
    match &*POOL {
        Ok(pool) => {
            let running = Arc::clone(&RUNNING);
            pool.spawn_blocking(move || {
                work();
                drop(running);
            });
        }
        Err(error) => tracing::error!("can't start side threads: {error}"),
    }
}

/// Makes the errno for the kernel, and logs the error unless it is an everyday one.
fn logged(error: &Error) -> fuser::Errno {
    match error.errno() {
        Errno::EIO | Errno::ENOSPC | Errno::EMFILE | Errno::ENFILE => tracing::error!("a request failed: {error}"),
        errno if !error.is_bare_errno() => tracing::info!("{errno:?}: {error}"),
        _ => {}
    }
    fuser::Errno::from_i32(error.errno() as i32)
}

macro_rules! replies {
    ($($kind:ty: |$reply:ident, $value:tt: $type:ty| $send:expr;)*) => {$(
        impl Reply for $kind {
            type Value = $type;

            fn send(self, result: Result<$type>) {
                let $reply = self;
                match result {
                    Ok($value) => $send,
                    Err(error) => $reply.error(logged(&error)),
                }
            }
        }
    )*};
}

replies! {
    ReplyEmpty: |reply, (): ()| reply.ok();
    ReplyDirectoryPlus: |reply, (): ()| reply.ok();
    ReplyData: |reply, data: Vec<u8>| reply.data(&data);
    ReplyWrite: |reply, length: usize| reply.written(length as u32);
    ReplyLseek: |reply, offset: i64| reply.offset(offset);
    ReplyAttr: |reply, (attr, lifetime): (FileAttr, Duration)| reply.attr(&lifetime, &attr);
    ReplyOpen: |reply, granted: Granted| reply.opened(FileHandle(granted.handle), granted.flags);
    ReplyEntry: |reply, entry: Entry| {
        reply.entry_with_ttls(&entry.attr_lifetime, &entry.name_lifetime, &entry.attr, entry.generation)
    };
    ReplyCreate: |reply, (entry, granted): (Entry, Granted)| {
        let Entry { attr, generation, attr_lifetime, name_lifetime } = entry;
        let handle = FileHandle(granted.handle);
        reply.created_with_ttls(&attr_lifetime, &name_lifetime, &attr, generation, handle, granted.flags)
    };
    ReplyXattr: |reply, xattr: Xattr| match xattr {
        Xattr::Size(size) => reply.size(size as u32),
        Xattr::Data(data) => reply.data(&data),
    };
    ReplyStatfs: |reply, disk: Statvfs| reply.statfs(
        disk.blocks(),
        disk.blocks_free(),
        disk.blocks_available(),
        disk.files(),
        disk.files_free(),
        disk.block_size() as u32,
        disk.name_max() as u32,
        disk.fragment_size() as u32,
    );
}
