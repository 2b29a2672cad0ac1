//! What fuser lacks for a connection that outlives its daemon, written from `linux/fuse.h`: taking over one that is
//! past its `INIT`, answering a call that another process has read, and having unanswered calls sent again.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use fuser::{Filesystem, InitFlags, KernelConfig, Session};
use nix::errno::Errno;
use nix::sys::stat::FileStat;
use serde::{Deserialize, Serialize};

use super::attr::NodeId;
use super::reply::Granted;

const INIT: u32 = 26;
/// An `INIT` request is this many 32-bit words long.
const INIT_WORDS: u32 = 26;
const NOTIFY_RESEND: i32 = 7;
/// `_IOR(229, 0, uint32_t)`
const DEV_IOC_CLONE: libc::Ioctl = libc::_IOR::<u32>(229, 0);

/// What the kernel said of itself when the mount was made. It never says it again.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct KernelInfo {
    version: (u32, u32),
    capabilities: u64,
}

impl KernelInfo {
    pub(super) fn of(config: &KernelConfig) -> Self {
        let version = config.kernel_abi();
        let mut capabilities = config.capabilities();
        if std::env::var_os("ORTAK_NO_RESEND").is_some() {
            capabilities.remove(InitFlags::FUSE_HAS_RESEND);
        }
        Self { version: (version.0, version.1), capabilities: capabilities.bits() }
    }

    /// Whether the kernel can send unanswered calls again, as it can since Linux 6.9.
    pub fn can_resend(self) -> bool {
        self.capabilities & InitFlags::FUSE_HAS_RESEND.bits() != 0
    }

    /// Starts a session on a connection whose `INIT` an earlier daemon has answered. fuser waits for one, so it is sent
    /// a copy over a socket. That socket's descriptor then becomes a new channel to the same connection as `channel`.
    pub fn adopt<F: Filesystem>(
        self,
        filesystem: F,
        channel: BorrowedFd,
        config: fuser::Config,
    ) -> io::Result<Session<F>> {
        let flags = self.capabilities | InitFlags::FUSE_INIT_EXT.bits();
        // `fuse_in_header` has the length in bytes, the opcode, the call's id, and a node and a caller that are left 0.
        let mut words = vec![4 * INIT_WORDS, INIT, 2, 0, 0, 0, 0, 0, 0, 0];
        // `fuse_init_in` has the version, the most read-ahead, the flags in two halves, and unused words.
        words.extend([self.version.0, self.version.1, 128 << 10, flags as u32, (flags >> 32) as u32]);
        words.resize(INIT_WORDS as usize, 0);
        let (kernel, daemon) = UnixDatagram::pair()?;
        kernel.send(&Vec::from_iter(words.into_iter().flat_map(u32::to_ne_bytes)))?;
        let session = Session::from_fd(filesystem, daemon.into(), config.acl, config)?;
        replace_with_clone(channel, session.as_fd())?;
        Ok(session)
    }
}

/// Makes `target` a channel of its own to the connection. When the last copy of a channel closes, the kernel fails the calls
/// that were read from it and not answered.
pub(super) fn replace_with_clone(channel: BorrowedFd, target: BorrowedFd) -> io::Result<()> {
    let clone = File::options().read(true).write(true).open("/dev/fuse")?;
    let number = channel.as_raw_fd();
    // SAFETY: the ioctl reads one number, and `target` stays open throughout.
    unsafe {
        Errno::result(libc::ioctl(clone.as_raw_fd(), DEV_IOC_CLONE, &number))?;
        Errno::result(libc::dup3(clone.as_raw_fd(), target.as_raw_fd(), libc::O_CLOEXEC))?;
    }
    Ok(())
}

/// Writes `fuse_out_header`, which is 16 bytes long, and the body.
fn send(channel: &OwnedFd, call: u64, status: i32, body: &[u8]) -> io::Result<()> {
    let length = (16 + body.len() as u32).to_ne_bytes();
    File::from(channel.try_clone()?)
        .write_all(&[&length[..], &status.to_ne_bytes(), &call.to_ne_bytes(), body].concat())
}

/// The answer to a call that an earlier daemon read. Its body is as the kernel wants it.
#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub call: u64,
    pub body: Vec<u8>,
}

impl Answer {
    /// Nothing happens if the call has had its answer.
    pub fn give(&self, channels: &[OwnedFd]) {
        // Only the channel that the call was read from takes its answer.
        for channel in channels {
            if send(channel, self.call, 0, &self.body).is_ok() {
                break;
            }
        }
    }
}

/// Fails a call that an earlier daemon read. Says whether it was still waiting.
pub fn fail(channels: &[OwnedFd], call: u64, errno: Errno) -> bool {
    channels.iter().any(|channel| send(channel, call, -(errno as i32), &[]).is_ok())
}

/// Every call that has been read from any channel, and not answered, comes again.
pub fn resend(channel: &OwnedFd) -> io::Result<()> {
    send(channel, 0, NOTIFY_RESEND, &[])
}

/// Encodes a `fuse_write_out`.
pub fn written(length: u64) -> Vec<u8> {
    [length as u32, 0].map(u32::to_ne_bytes).concat()
}

/// Encodes a `fuse_open_out`.
pub fn opened(granted: &Granted) -> Vec<u8> {
    [&granted.handle.to_ne_bytes()[..], &granted.flags.bits().to_ne_bytes(), &[0; 4]].concat()
}

/// Encodes a `fuse_entry_out` whose lifetimes are 0, so that the kernel caches nothing.
pub fn entry(node: NodeId, generation: u32, stat: &FileStat) -> Vec<u8> {
    [[node, generation.into(), 0].map(u64::to_ne_bytes).concat(), attributes(node, stat)].concat()
}

/// Encodes a `fuse_attr_out` whose lifetime is 0.
pub fn attributes(node: NodeId, stat: &FileStat) -> Vec<u8> {
    let sizes = [stat.st_size, stat.st_blocks, stat.st_atime, stat.st_mtime, stat.st_ctime].map(i64::cast_unsigned);
    let wide = [0, 0, node].into_iter().chain(sizes);
    let times = [stat.st_atime_nsec, stat.st_mtime_nsec, stat.st_ctime_nsec].map(|time| time as u32);
    let rest = [stat.st_mode, stat.st_nlink as _, stat.st_uid, stat.st_gid, stat.st_rdev as _, stat.st_blksize as _, 0];
    wide.flat_map(u64::to_ne_bytes).chain(times.into_iter().chain(rest).flat_map(u32::to_ne_bytes)).collect()
}
