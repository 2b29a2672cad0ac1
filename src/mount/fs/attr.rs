//! A covered file's `stat` as the kernel wants it: node id, attributes, and a stamp to compare later.

use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use fuser::{FileAttr, FileType, INodeNo};
use nix::sys::stat::FileStat;
use rustc_hash::FxBuildHasher;

pub type NodeId = u64;

pub const ROOT: NodeId = 1;
/// This bit marks the id of an inode whose own number can't serve, such as one on another device.
const SYNTHETIC: NodeId = 1 << 63;

/// A node's id is the covered inode's number, or git would hash every file again.
pub struct Ids {
    device: u64,
    root: u64,
}

impl Ids {
    pub fn new(root: &FileStat) -> Self {
        Self { device: root.st_dev, root: root.st_ino }
    }

    pub fn of(&self, stat: &FileStat) -> NodeId {
        let ino = stat.st_ino;
        if stat.st_dev == self.device {
            if ino == self.root {
                return ROOT;
            }
            if ino > ROOT && ino < SYNTHETIC {
                return ino;
            }
        }
        // 62 bits of hash need no table, and leave the topmost ids for virtual files.
        let mut hasher = DefaultHasher::new();
        (stat.st_dev, ino).hash(&mut hasher);
        SYNTHETIC | (hasher.finish() >> 2)
    }

    pub fn is_synthetic(node: NodeId) -> bool {
        node >= SYNTHETIC
    }
}

/// Differs whenever a file's content or attributes do, reading aside.
pub fn stamp(stat: &FileStat) -> u64 {
    let times = (stat.st_mtime, stat.st_mtime_nsec, stat.st_ctime, stat.st_ctime_nsec);
    FxBuildHasher.hash_one((times, stat.st_size, stat.st_mode, stat.st_nlink, stat.st_uid, stat.st_gid))
}

pub fn kind(mode: u32) -> FileType {
    match mode & libc::S_IFMT {
        libc::S_IFDIR => FileType::Directory,
        libc::S_IFLNK => FileType::Symlink,
        libc::S_IFIFO => FileType::NamedPipe,
        libc::S_IFSOCK => FileType::Socket,
        libc::S_IFCHR => FileType::CharDevice,
        libc::S_IFBLK => FileType::BlockDevice,
        _ => FileType::RegularFile,
    }
}

pub fn mode(kind: FileType) -> u32 {
    let modes = [libc::S_IFDIR, libc::S_IFLNK, libc::S_IFIFO, libc::S_IFSOCK, libc::S_IFCHR, libc::S_IFBLK];
    modes.into_iter().find(|&mode| self::kind(mode) == kind).unwrap_or(libc::S_IFREG)
}

pub fn of(node: NodeId, stat: &FileStat) -> FileAttr {
    FileAttr {
        size: stat.st_size.unsigned_abs(),
        blocks: stat.st_blocks.unsigned_abs(),
        atime: time(stat.st_atime, stat.st_atime_nsec),
        mtime: time(stat.st_mtime, stat.st_mtime_nsec),
        ctime: time(stat.st_ctime, stat.st_ctime_nsec),
        perm: (stat.st_mode & 0o7777) as u16,
        nlink: stat.st_nlink as _,
        uid: stat.st_uid,
        gid: stat.st_gid,
        rdev: stat.st_rdev as u32,
        blksize: stat.st_blksize as u32,
        ..blank(node, kind(stat.st_mode))
    }
}

pub fn blank(node: NodeId, kind: FileType) -> FileAttr {
    FileAttr {
        ino: INodeNo(node),
        size: 0,
        blocks: 0,
        atime: UNIX_EPOCH,
        mtime: UNIX_EPOCH,
        ctime: UNIX_EPOCH,
        crtime: UNIX_EPOCH,
        kind,
        perm: 0,
        nlink: 1,
        uid: 0,
        gid: 0,
        rdev: 0,
        blksize: 4096,
        flags: 0,
    }
}

pub fn time(seconds: i64, nanoseconds: i64) -> SystemTime {
    let whole = Duration::from_secs(seconds.unsigned_abs());
    let time = if seconds < 0 { UNIX_EPOCH.checked_sub(whole) } else { UNIX_EPOCH.checked_add(whole) };
    time.and_then(|time| time.checked_add(Duration::from_nanos(nanoseconds.unsigned_abs()))).unwrap_or(UNIX_EPOCH)
}
