//! The command's part in changing files: it makes the daemon's renames through the mount.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};

use super::client::{Client, Request};
use super::parts::Live;
use crate::base::{Disk, Result};
use crate::caller::Caller;
use crate::ledger::staging;
use crate::write::Errand;

/// Asks for the renames that this process's other request is waiting for.
#[derive(Serialize, Deserialize)]
pub struct TakeErrand;

impl Request for TakeErrand {
    type Reply = Option<Errand>;
    const NAME: &str = "errand";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        Ok(live.writes.relay.errand(caller.process.id))
    }
}

impl Client {
    /// As [`Self::ask`], for a request that changes files.
    pub fn ask_to_change<R: Request>(&self, request: R) -> Result<R::Reply> {
        let Some(root) = self.mounted_root() else { return self.ask(request) };
        let (disk, is_answered) = (Disk::open(root)?, AtomicBool::new(false));
        // Whatever fails here, the daemon does itself.
        let run_errand = || {
            let mut polls = std::iter::repeat_with(|| self.ask(TakeErrand));
            let errand =
                polls.find(|poll| !matches!(poll, Ok(None)) || is_answered.load(Ordering::Relaxed))?.ok()??;
            errand.1.iter().try_for_each(|step| staging::rename(&disk, &step.from, &step.to)).ok().map(|()| errand)
        };
        std::thread::scope(|scope| {
            let helper = std::thread::Builder::new().spawn_scoped(scope, run_errand)?;
            let reply = self.ask(request);
            is_answered.store(true, Ordering::Relaxed);
            if let (Ok(Some((folder, steps))), Ok(_)) = (helper.join(), &reply) {
                staging::tidy(&disk, &folder, &steps);
            }
            reply
        })
    }
}
