//! The command's part in changing files: it makes the daemon's renames through the mount.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::fcntl::{AtFlags, OFlag};
use nix::sys::stat;
use nix::unistd::{self, Uid};
use serde::{Deserialize, Serialize};

use super::client::{Client, Request};
use super::parts::Live;
use crate::engine::ledger::staging::{self, steps};
use crate::engine::write::Errand;
use crate::rules::{RepoPath, Result};
use crate::system::Disk;
use crate::system::caller::Caller;

/// Asks for the renames of this process's other request.
#[derive(Serialize, Deserialize)]
pub struct TakeErrand {
    /// That request hasn't been answered yet.
    waits: bool,
}

impl Request for TakeErrand {
    type Reply = Option<Errand>;
    const NAME: &str = "errand";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        Ok(live.writes.relay.errand(caller.process.id, self.waits))
    }
}

impl Client {
    /// As [`Self::ask`], for a request that changes files.
    pub fn ask_to_change<R: Request>(&self, request: R) -> Result<R::Reply> {
        let Some(root) = self.mounted_root() else { return self.ask(request) };
        let disk = Disk::open(root)?;
        let is_answered = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let helper = std::thread::Builder::new().spawn_scoped(scope, || self.run_errand(&disk, &is_answered))?;
            let reply = self.ask(request);
            is_answered.store(true, Ordering::Relaxed);
            if let (Ok(Some(((folder, all), made))), Ok(_)) = (helper.join(), &reply) {
                staging::tidy(&disk, &folder, &all);
                for step in &all[made..] {
                    wake_watchers(&disk, steps::path_of(step));
                }
            }
            reply
        })
    }

    /// Returns the errand, and how many of its steps it has made. Whatever fails here, the daemon does itself.
    fn run_errand(&self, disk: &Disk, is_answered: &AtomicBool) -> Option<(Errand, usize)> {
        loop {
            let waits = !is_answered.load(Ordering::Relaxed);
            if let Some(errand) = self.ask(TakeErrand { waits }).ok()? {
                let made = errand.1.iter().take_while(|step| staging::rename(disk, &step.from, &step.to).is_ok());
                let made = made.count();
                return Some((errand, made));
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
