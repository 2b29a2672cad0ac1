//! A refused program's standard error, where its report goes.

use std::fs::{self, File, OpenOptions};
use std::io::{IsTerminal, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use bstr::ByteSlice;
use nix::sys::socket::{MsgFlags, send};
use nix::sys::termios::{LocalFlags, tcgetattr};
use nix::unistd::geteuid;

use super::descriptors::{Descriptor, DescriptorInfo};
use super::{Caller, Role, process, role};
use crate::system::{by_descriptor, syscalls};

/// In a file whose offset can't be shared, this many spaces leave room for the program's own error message.
const GAP: usize = 400;

/// Drop it soon: while it lives, the reader of a pipe sees no end of file.
#[derive(Debug)]
pub struct Stderr {
    file: File,
    delivery: Delivery,
}

#[derive(Debug, PartialEq)]
enum Delivery {
    Plain,
    Socket,
    /// It is a file that the program will go on writing at its own offset, over whatever was appended.
    Overwritten,
}

impl Stderr {
    /// Returns `None` where a report would do harm or can't be delivered.
    pub fn of(caller: &Caller, root: &Path) -> Option<Self> {
        let pid = caller.process.id.pid;
        if caller.role == Role::Harness || !caller.process.id.is_alive() {
            return None;
        }
        let descriptor = Descriptor { pid, number: 2 };
        let target = descriptor.target()?;
        let info = descriptor.info()?;
        let flags = info.flags()?;
        if target.starts_with(root) || flags & libc::O_ACCMODE == libc::O_RDONLY {
            return None;
        }

        let target = target.as_os_str().as_bytes();
        if target.starts_with(b"socket:") {
            return Some(Self { file: share(pid)?, delivery: Delivery::Socket });
        }
        if target.starts_with(b"pipe:") {
            return Some(Self { file: reopen(descriptor)?, delivery: Delivery::Plain });
        }
        if is_on_an_ortak_mount(pid, &info) {
            return None;
        }
        if fs::metadata(descriptor.link()).ok()?.is_file() && flags & libc::O_APPEND == 0 {
            return match share(pid) {
                Some(file) => Some(Self { file, delivery: Delivery::Plain }),
                None => Some(Self { file: reopen(descriptor)?, delivery: Delivery::Overwritten }),
            };
        }

        let stderr = Self { file: reopen(descriptor)?, delivery: Delivery::Plain };
        // A report would garble the screen of a program that has taken over the terminal.
        if stderr.file.is_terminal() && (!stderr.is_line_mode() || role::is_full_screen(&caller.process)) {
            return None;
        }
        Some(stderr)
    }

    fn is_line_mode(&self) -> bool {
        tcgetattr(&self.file).is_ok_and(|terminal| terminal.local_flags.contains(LocalFlags::ICANON))
    }

    /// Writes as much as fits without waiting. The rest is dropped; `ortak catchup` still has it.
    pub fn tell(&self, text: &str) {
        match self.delivery {
            Delivery::Plain => {
                let _ = (&self.file).write_all(text.as_bytes());
            }
            Delivery::Overwritten => {
                let _ = (&self.file).write_all(format!("{:GAP$}\n{text}", "").as_bytes());
            }
            Delivery::Socket => {
                let _ = send(self.file.as_raw_fd(), text.as_bytes(), MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL);
            }
        }
    }
}

/// Opens the descriptor's file anew, to append to it without waiting.
fn reopen(descriptor: Descriptor) -> Option<File> {
    let pinned = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(descriptor.link()).ok()?;
    // Under --allow-other, another user's process could point its stderr at a file that only we may write.
    let user = fs::metadata(format!("/proc/{}", descriptor.pid)).ok()?.uid();
    if user != geteuid().as_raw() && user != pinned.metadata().ok()?.uid() {
        return None;
    }
    OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(by_descriptor(&pinned)).ok()
}

/// In a container the mount has another path, so the link alone doesn't give it away.
fn is_on_an_ortak_mount(pid: u32, info: &DescriptorInfo) -> bool {
    let Some(id) = info.mount_id() else { return false };
    let Some(mounts) = process::read(pid, "mountinfo") else { return false };
    let mount = mounts.lines().find(|line| line.split_str(" ").next() == Some(id.as_bytes()));
    mount.and_then(|line| line.split_once_str(" - fuse")).is_some_and(|(_, source)| source.contains_str("ortak"))
}

/// The process's own open file, offset and all. The kernel allows this only where it would allow ptrace.
fn share(pid: u32) -> Option<File> {
    syscalls::copy_descriptor_of(pid, libc::STDERR_FILENO).ok().map(File::from)
}
