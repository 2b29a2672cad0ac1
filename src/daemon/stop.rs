//! Ends the one mount that this process serves.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::detach;
use super::state::MountId;
use crate::base::{Error, Result};
use crate::caller::Caller;
use crate::fs::Fs;
use crate::live::{Live, Request};

/// A process serves one mount. The request to stop finds it here.
static SERVING: OnceLock<Serving> = OnceLock::new();

struct Serving {
    fs: Arc<Fs>,
    live: Arc<Live>,
    mount: MountId,
    /// How closing the store went. Taken before every other lock, and held while stopping.
    stopped: Mutex<Option<Result<()>>>,
}

#[derive(Serialize, Deserialize)]
pub struct Stop;

impl Request for Stop {
    type Reply = ();
    const NAME: &str = "stop";

    fn run(self, _: &Live, _: &Arc<Caller>) -> Result<()> {
        stop()
    }
}

pub(super) fn register(fs: &Arc<Fs>, live: &Arc<Live>, mount: MountId) -> Result<()> {
    let serving = Serving { fs: Arc::clone(fs), live: Arc::clone(live), mount, stopped: Mutex::new(None) };
    SERVING.set(serving).map_err(|_| Error::new("this process already serves a mount"))
}

/// Detaches the mount and closes the store, once.
pub(super) fn stop() -> Result<()> {
    let serving = SERVING.get().ok_or_else(|| Error::new("this process serves no mount"))?;
    let mut stopped = serving.stopped.lock();
    if stopped.is_none() {
        // First, so that a failure leaves the mount as it was, gate and all.
        detach::detach_mount(serving.mount)?;
    }
    let close = || {
        let closed = serving.live.close();
        serving.fs.stop_caching();
        tracing::info!("unmounted");
        closed
    };
    stopped.get_or_insert_with(close).clone()
}
