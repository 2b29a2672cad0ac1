//! The command's part in changing files: it makes the daemon's renames through the mount.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat;
use nix::unistd::{self, Uid};
use serde::{Deserialize, Serialize};

use super::client::{Client, Request};
use super::lifecycle::Live;
use crate::engine::ledger::staging::{self, steps};
use crate::engine::write::StagedRenames;
use crate::rules::{RepoPath, Result};
use crate::system::Disk;
use crate::system::caller::Caller;

/// Asks for the renames of this process's other request.
#[derive(Serialize, Deserialize)]
pub struct TakeRenames {
    /// That request hasn't been answered yet.
    waits: bool,
}

/// The renames that a command was given, and how many of them it has made.
struct Progress {
    renames: StagedRenames,
    made: usize,
}

impl Request for TakeRenames {
    type Reply = Option<StagedRenames>;
    const NAME: &str = "renames";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        Ok(live.writes.relay.take(caller.process.id, self.waits))
    }
}

impl Client {
    /// As [`Self::ask`], for a request that changes files.
    pub fn ask_to_change<R: Request>(&self, request: R) -> Result<R::Reply> {
        let Some(root) = self.mounted_root() else { return self.ask(request) };
        let disk = Disk::open(root)?;
        let is_answered = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let renamer = std::thread::Builder::new().spawn_scoped(scope, || self.make_renames(&disk, &is_answered))?;
            let reply = self.ask(request);
            is_answered.store(true, Ordering::Relaxed);
            if let Ok(Some(Progress { renames, made })) = renamer.join()
                && reply.is_ok()
            {
                staging::tidy(&disk, &renames.folder, &renames.steps);
                for step in &renames.steps[made..] {
                    wake_watchers(&disk, steps::path_of(step));
                }
            }
            reply
        })
    }

    /// Waits for the renames and makes them. Whatever fails here, the daemon does itself.
    fn make_renames(&self, disk: &Disk, is_answered: &AtomicBool) -> Option<Progress> {
        loop {
            let waits = !is_answered.load(Ordering::Relaxed);
            if let Some(renames) = self.ask(TakeRenames { waits }).ok()? {
                let mut made = 0;
                for step in &renames.steps {
                    if staging::rename(disk, &step.from, &step.to).is_err() {
                        break;
                    }
                    made += 1;
                }
                return Some(Progress { renames, made });
            }
            if !waits {
                return None;
            }
        }
    }
}

/// A watcher hears only of calls on the mount. Giving a file the owner that it has is one, and changes nothing else.
/// For a file that has gone, its nearest folder stands in.
fn wake_watchers(disk: &Disk, path: &RepoPath) {
    let Ok(file) = disk.open_at(path, OFlag::O_PATH) else {
        if !path.is_root() {
            wake_watchers(disk, &path.parent());
        }
        return;
    };
    if let Ok(found) = stat::fstat(&file) {
        let _ = unistd::fchownat(&file, "", Some(Uid::from_raw(found.st_uid)), None, AtFlags::AT_EMPTY_PATH);
    }
}
