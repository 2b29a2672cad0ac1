//! Has `git commit` start its hooks through ortak while others have uncommitted work, with no change to `.git/`.
//!
//! An open for `execve` that is answered with direct I/O runs whatever `#!` line it then reads, and every other
//! reader keeps the real file.

use std::sync::Arc;

use fuser::{FopenFlags, ReplyOpen};

use super::Fs;
use super::attr::NodeId;
use super::handles::COMMIT_HOOK;
use super::reply::{self, Granted, Reply};
use crate::system::git::Invocation;

/// The kernel's `__FMODE_EXEC`.
pub const FOR_EXEC: i32 = 0x20;

/// A part of the script that git runs in place of its hook.
/// It names ortak through `/proc`, since a `#!` line can hold neither a space nor a long path.
pub fn script(offset: u64, length: usize) -> Vec<u8> {
    format!("#!/proc/{}/exe commit-hook\n", std::process::id()).bytes().skip(offset as usize).take(length).collect()
}

/// Whether the process would find the script's interpreter, which it wouldn't in a sandbox with its own `/proc`.
fn can_run_script(process: u32) -> bool {
    let own = format!("/proc/{}/exe", std::process::id());
    let Ok(theirs) = std::fs::read_link(format!("/proc/{process}/root{own}")) else { return false };
    std::fs::read_link(own).is_ok_and(|ours| ours == theirs)
}

impl Fs {
    /// A hook may be a symlink to any name, so `ortak commit-hook` is what tells one from another.
    pub(super) fn open_program(self: &Arc<Self>, tid: u32, node: NodeId, reply: ReplyOpen) {
        let caller = self.live.callers.identify(tid);
        if self.is_detached() || !caller.process.is_git() || Invocation::parse(&caller.process.args).verb != "commit" {
            return self.open_reader(tid, node, reply);
        }
        let fs = Arc::clone(self);
        reply::aside(move || {
            let guard = &fs.live.writes.guard;
            if !can_run_script(tid) || !guard.commits_beside_others(&caller, tid).unwrap_or(false) {
                return fs.open_reader(tid, node, reply);
            }
            fs.handles.lock().count_readers(node, 1);
            reply.send(Ok(Granted {
                handle: COMMIT_HOOK,
                flags: FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_NOFLUSH,
            }));
        });
    }
}
