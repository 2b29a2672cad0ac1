//! The files that a process has open, as `/proc/PID/fd` and `/proc/PID/fdinfo` show them.
//!
//! Nothing here asks the filesystem that such a file is on, so the daemon can look at a caller that is waiting for it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use bstr::ByteSlice;

use super::process;

/// One descriptor of a process. It may be closed, or reused, between any two questions.
#[derive(Debug, Clone, Copy)]
pub struct Descriptor {
    pub(super) pid: u32,
    pub(super) number: u32,
}

/// The list is empty for a process that has ended or that this one may not inspect.
pub fn descriptors(pid: u32) -> impl Iterator<Item = Descriptor> {
    process::numbered_entries(&format!("/proc/{pid}/fd")).map(move |number| Descriptor { pid, number })
}

impl Descriptor {
    pub(super) fn is_standard_stream(self) -> bool {
        self.number <= 2
    }

    /// The link in `/proc`. Following it does reach the file's own filesystem.
    pub(super) fn link(self) -> PathBuf {
        format!("/proc/{}/fd/{}", self.pid, self.number).into()
    }

    /// The file's path, or a label such as `pipe:[1234]`.
    pub fn target(self) -> Option<PathBuf> {
        fs::read_link(self.link()).ok()
    }

    pub(super) fn is_readable(self) -> bool {
        self.link_has_mode(libc::S_IRUSR)
    }

    pub(super) fn is_writable(self) -> bool {
        self.link_has_mode(libc::S_IWUSR)
    }

    /// The link's own permissions say what the file was opened for.
    fn link_has_mode(self, bit: u32) -> bool {
        self.link().symlink_metadata().is_ok_and(|link| link.mode() & bit != 0)
    }

    pub(super) fn info(self) -> Option<DescriptorInfo> {
        process::read(self.pid, &format!("fdinfo/{}", self.number)).map(DescriptorInfo)
    }
}

/// The text of a file in `/proc/PID/fdinfo`.
pub(super) struct DescriptorInfo(Vec<u8>);

impl DescriptorInfo {
    /// The flags of `open`.
    pub fn flags(&self) -> Option<i32> {
        i32::from_str_radix(process::field(&self.0, "flags:")?, 8).ok()
    }

    pub fn is_at_start(&self) -> bool {
        process::field(&self.0, "pos:") == Some("0")
    }

    pub fn inode(&self) -> Option<u64> {
        process::field(&self.0, "ino:")?.parse().ok()
    }

    pub fn mount_id(&self) -> Option<&str> {
        process::field(&self.0, "mnt_id:")
    }

    /// One line for each lock, such as `lock: 1: POSIX  ADVISORY  WRITE 1234 00:2d:5678 1073741824 1073742335`.
    pub fn locks(&self) -> impl Iterator<Item = &str> {
        self.0.lines().filter(|line| line.starts_with(b"lock:")).filter_map(|line| line.to_str().ok())
    }
}
