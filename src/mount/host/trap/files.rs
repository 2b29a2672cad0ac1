//! The trapped calls that name a path.
//!
//! In every view, the files that are written outside the checkout are noted. A view that is a copy still has the real
//! checkout at its own path, so there every call that leads into that is refused.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use libc::c_long;
use nix::errno::Errno;
use nix::fcntl::{self, OFlag};
use nix::sys::stat::Mode;
use parking_lot::Mutex;

use super::absolute;
use crate::mount::host::Tell;
use crate::mount::host::outside::Written;
use crate::rules::{RepoPath, normalize};
use crate::system::by_descriptor;
use crate::system::caller::ProcessId;
use crate::system::git::{Checkout, is_dependency_folder};
use crate::system::syscalls::seccomp::{Answer, Call, Rule};
use crate::work::view::Still;

const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR) as u32;

/// What a call does at a path.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// It opens the file, with the flags that the argument of this index has.
    Open(usize),
    /// As `Open`, but the argument points to the flags.
    OpenIndirectly(usize),
    Read,
    Write,
    /// It puts a file there by a rename.
    Replace,
    /// It makes or removes the name, and follows no symlink at its end.
    Name,
}

/// One of a call's paths. `folder` and `path` are the indexes of its arguments.
struct PathArgument {
    number: c_long,
    folder: Option<usize>,
    path: usize,
    is_for: Use,
}

const fn at(number: c_long, folder: usize, is_for: Use) -> PathArgument {
    PathArgument { number, folder: Some(folder), path: folder + 1, is_for }
}

const fn plain(number: c_long, path: usize, is_for: Use) -> PathArgument {
    PathArgument { number, folder: None, path, is_for }
}

const CALLS: &[PathArgument] = &[
    at(libc::SYS_openat, 0, Use::Open(2)),
    at(libc::SYS_openat2, 0, Use::OpenIndirectly(2)),
    plain(libc::SYS_execve, 0, Use::Read),
    at(libc::SYS_execveat, 0, Use::Read),
    plain(libc::SYS_chdir, 0, Use::Read),
    plain(libc::SYS_truncate, 0, Use::Write),
    at(libc::SYS_fchmodat, 0, Use::Write),
    at(libc::SYS_renameat2, 0, Use::Name),
    at(libc::SYS_renameat2, 2, Use::Replace),
    at(libc::SYS_unlinkat, 0, Use::Name),
    at(libc::SYS_mkdirat, 0, Use::Name),
    at(libc::SYS_linkat, 0, Use::Name),
    at(libc::SYS_linkat, 2, Use::Name),
    at(libc::SYS_symlinkat, 1, Use::Name),
];

/// Only the older architectures have these.
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[PathArgument] = &[
    plain(libc::SYS_open, 0, Use::Open(1)),
    plain(libc::SYS_creat, 0, Use::Write),
    plain(libc::SYS_chmod, 0, Use::Write),
    plain(libc::SYS_rename, 0, Use::Name),
    plain(libc::SYS_rename, 1, Use::Replace),
    at(libc::SYS_renameat, 0, Use::Name),
    at(libc::SYS_renameat, 2, Use::Replace),
    plain(libc::SYS_unlink, 0, Use::Name),
    plain(libc::SYS_rmdir, 0, Use::Name),
    plain(libc::SYS_mkdir, 0, Use::Name),
    plain(libc::SYS_link, 0, Use::Name),
    plain(libc::SYS_link, 1, Use::Name),
    plain(libc::SYS_symlink, 1, Use::Name),
];
/// This is `renameat`, which the libc crate doesn't name there.
#[cfg(target_arch = "aarch64")]
const OLDER_CALLS: &[PathArgument] = &[at(38, 0, Use::Name), at(38, 2, Use::Replace)];
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
const OLDER_CALLS: &[PathArgument] = &[];

pub struct Files {
    /// No other lock is taken while this one is held.
    pub written: Mutex<Written>,
    pub fence: Option<Fence>,
}

/// Keeps the programs of a view that is a copy from the real checkout.
pub struct Fence {
    checkout: Checkout,
    still: Arc<Still>,
    tell: Tell,
    has_told: AtomicBool,
}

impl Files {
    pub fn rules(&self) -> Vec<Rule> {
        let mut rules = Vec::new();
        for &PathArgument { number, is_for, .. } in CALLS.iter().chain(OLDER_CALLS) {
            match is_for {
                _ if self.fence.is_some() => rules.push(Rule { number, only_with: None }),
                Use::Open(flags) => rules.push(Rule { number, only_with: Some((flags, WRITING)) }),
                Use::OpenIndirectly(_) | Use::Replace => rules.push(Rule { number, only_with: None }),
                Use::Read | Use::Write | Use::Name => {}
            }
        }
        rules
    }

    pub fn answer(&self, call: &Call) -> Answer {
        for argument in CALLS.iter().chain(OLDER_CALLS).filter(|argument| argument.number == call.number) {
            let is_for = argument.use_in(call);
            let writes = matches!(is_for, Use::Write | Use::Replace);
            if !writes && self.fence.is_none() {
                continue;
            }
            let Some(path) = argument.path_in(call) else { continue };
            if self.fence.as_ref().is_some_and(|fence| fence.refuses(call, &path, is_for)) {
                return Answer::Done(Err(Errno::EACCES));
            }
            if writes {
                self.written.lock().note(normalize(&path));
            }
        }
        Answer::Proceed
    }
}

impl PathArgument {
    fn path_in(&self, call: &Call) -> Option<PathBuf> {
        let folder = self.folder.map_or(libc::AT_FDCWD, |index| call.arguments[index] as i32);
        absolute(call, folder, &call.string(self.path)?)
    }

    /// An open is a read or a write, by its flags.
    fn use_in(&self, call: &Call) -> Use {
        let flags = match self.is_for {
            Use::Open(index) => call.arguments[index],
            Use::OpenIndirectly(index) => {
                let bytes = call.read(call.arguments[index], size_of::<u64>()).unwrap_or_default();
                bytes.try_into().map_or(0, u64::from_ne_bytes)
            }
            other => return other,
        };
        if flags as u32 & (WRITING | libc::O_CREAT as u32) == 0 { Use::Read } else { Use::Write }
    }
}

impl Fence {
    pub fn new(checkout: Checkout, still: Arc<Still>, tell: Tell) -> Self {
        Self { checkout, still, tell, has_told: AtomicBool::new(false) }
    }

    fn refuses(&self, call: &Call, path: &Path, is_for: Use) -> bool {
        // These would lead to the host's own files, and not to the caller's.
        if path.starts_with("/proc") || path.starts_with("/dev") {
            return false;
        }
        let follows = matches!(is_for, Use::Read | Use::Write);
        let Some(real) = resolve(path, follows) else { return false };
        let Ok(inside) = real.strip_prefix(&self.checkout.root) else { return false };
        let inside = RepoPath::cleaned(inside.as_os_str().as_encoded_bytes());
        if (is_for == Use::Read && self.is_same_in_view(&real, &inside)) || is_ortaks(call) {
            return false;
        }
        if !self.has_told.swap(true, Ordering::Relaxed) {
            (self.tell)(&format!("the command was kept from {}, which has everyone's work.", real.display()));
        }
        true
    }

    /// The copy borrows git's objects. A Python environment's scripts name their interpreter by its full path.
    fn is_same_in_view(&self, real: &Path, inside: &RepoPath) -> bool {
        real.starts_with(self.checkout.common_dir.join("objects"))
            || (inside.parts().any(is_dependency_folder) && self.still.has_as_in_checkout(inside))
    }
}

/// Returns the path with no symlink in it. With `follows`, that goes for its last part too, if that exists.
fn resolve(path: &Path, follows: bool) -> Option<PathBuf> {
    if follows && let Ok(file) = fcntl::open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()) {
        return fs::read_link(by_descriptor(&file)).ok();
    }
    let folder = fcntl::open(path.parent()?, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).ok()?;
    Some(fs::read_link(by_descriptor(&folder)).ok()?.join(path.file_name()?))
}

/// `ortak status` in a view is about the real checkout, and so is the git that it runs.
fn is_ortaks(call: &Call) -> bool {
    let own = fs::read_link("/proc/self/exe").ok();
    let lineage = std::iter::successors(ProcessId::of(call.tid), ProcessId::parent);
    let mut in_view = lineage.take(2).take_while(|process| process.pid != std::process::id());
    // Until its `exec`, the command itself is a copy of the host.
    in_view.any(|process| {
        let command = fs::read(format!("/proc/{}/cmdline", process.pid)).ok();
        fs::read_link(format!("/proc/{}/exe", process.pid)).ok() == own
            && command != fs::read("/proc/self/cmdline").ok()
    })
}
