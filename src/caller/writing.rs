//! How a program writes a file, which says whether more may follow a write and who would hear of a late refusal.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::process::{field, read};
use super::{Process, ProcessId};

impl Process {
    /// GNU's copying tools fail when `close` does. Multi-call binaries and rewrites, which live
    /// under other names or in other folders, may not.
    pub fn checks_close(&self) -> bool {
        ["/usr/bin", "/bin"].iter().any(|folder| self.exe.parent() == Some(Path::new(folder)))
            && ["cat", "cp", "dd", "tee"].iter().any(|name| self.exe.ends_with(name))
    }

    /// Whether a large write to this inode may be one of several. C's stdio, which opens files without
    /// `O_CLOEXEC`, keeps back what doesn't fill a block; Python and Node copy in large chunks.
    pub fn splits_large_writes(&self, ino: u64) -> bool {
        let name = self.exe.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"python") || name.starts_with(b"node") || !self.id.closes_on_exec(ino)
    }
}

impl ProcessId {
    /// Unlike a process's status, this can be asked while it is in `exec` and waiting for the daemon.
    pub fn has_thread(&self, tid: u32) -> bool {
        Path::new(&format!("/proc/{}/task/{tid}", self.pid)).exists()
    }

    /// Cruder than [`Self::is_alive`], and as safe to ask as [`Self::has_thread`].
    pub fn exists(&self) -> bool {
        self.has_thread(self.pid)
    }

    fn closes_on_exec(&self, ino: u64) -> bool {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", self.pid)).into_iter().flatten().flatten();
        let flags = descriptors.filter_map(|entry| {
            let info = read(self.pid, &format!("fdinfo/{}", entry.file_name().to_str()?))?;
            let flags = i32::from_str_radix(field(&info, "flags:")?, 8).ok()?;
            (field(&info, "ino:")?.parse() == Ok(ino) && flags & libc::O_ACCMODE != libc::O_RDONLY).then_some(flags)
        });
        flags.reduce(|a, b| a & b).is_some_and(|flags| flags & libc::O_CLOEXEC != 0)
    }
}
