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

/// Room for the program's own error message, in a file whose offset can't be shared.
const GAP: usize = 400;

/// Drop it soon: while it lives, the reader of a pipe sees no end of file.
#[derive(Debug)]
pub struct Stderr {
    file: File,
    kind: Kind,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Plain,
    Socket,
    /// A file that the program will go on writing at its own offset, over whatever was appended.
    Overwritten,
}

impl Stderr {
    /// `None` where a report would do harm or can't be delivered.
    pub fn of(caller: &Caller, root: &Path) -> Option<Self> {
        let pid = caller.process.id.pid;
        if caller.role == Role::Harness || !caller.process.id.is_alive() {
            return None;
        }
        let descriptor = Descriptor { pid, number: 2 };
        let link = descriptor.link();
        let target = descriptor.target()?;
        let info = descriptor.info()?;
        let flags = info.flags()?;
        if target.starts_with(root) || flags & libc::O_ACCMODE == libc::O_RDONLY {
            return None;
        }
        let reopen = |kind| {
            let pinned = OpenOptions::new().read(true).custom_flags(libc::O_PATH).open(&link).ok()?;
            // Under --allow-other, another user's process could point its stderr at a file that only we may write.
            let user = fs::metadata(format!("/proc/{pid}")).ok()?.uid();
            (user == geteuid().as_raw() || user == pinned.metadata().ok()?.uid()).then_some(())?;
            let file = OpenOptions::new()
                .append(true)
                .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
                .open(by_descriptor(&pinned));
            Some(Self { file: file.ok()?, kind })
        };
        let target = target.as_os_str().as_bytes();
        if target.starts_with(b"socket:") {
            Some(Self { file: share(pid)?, kind: Kind::Socket })
        } else if target.starts_with(b"pipe:") {
            reopen(Kind::Plain)
        } else if is_on_an_ortak_mount(pid, &info) {
            None
        } else if fs::metadata(&link).ok()?.is_file() && flags & libc::O_APPEND == 0 {
            share(pid).map(|file| Self { file, kind: Kind::Plain }).or_else(|| reopen(Kind::Overwritten))
        } else {
            reopen(Kind::Plain).filter(|stderr| {
                !stderr.file.is_terminal() || (stderr.is_line_mode() && !role::is_full_screen(&caller.process))
            })
        }
    }

    fn is_line_mode(&self) -> bool {
        tcgetattr(&self.file).is_ok_and(|terminal| terminal.local_flags.contains(LocalFlags::ICANON))
    }

    /// Writes as much as fits without waiting. The rest is dropped; `ortak catchup` still has it.
    pub fn tell(&self, text: &str) {
        match self.kind {
            Kind::Plain => _ = (&self.file).write_all(text.as_bytes()),
            Kind::Overwritten => _ = (&self.file).write_all(format!("{:GAP$}\n{text}", "").as_bytes()),
            Kind::Socket => {
                let _ = send(self.file.as_raw_fd(), text.as_bytes(), MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL);
            }
        }
    }
}

/// In a container the mount has another path, so the link alone doesn't give it away.
fn is_on_an_ortak_mount(pid: u32, info: &DescriptorInfo) -> bool {
    let (Some(id), Some(mounts)) = (info.mount_id(), process::read(pid, "mountinfo")) else {
        return false;
    };
    let mount = mounts.lines().find(|line| line.split_str(" ").next() == Some(id.as_bytes()));
    mount.and_then(|line| line.split_once_str(" - fuse")).is_some_and(|(_, source)| source.contains_str("ortak"))
}

/// The process's own open file, offset and all. The kernel allows this only where it would allow ptrace.
fn share(pid: u32) -> Option<File> {
    syscalls::copy_descriptor_of(pid, libc::STDERR_FILENO).ok().map(File::from)
}
