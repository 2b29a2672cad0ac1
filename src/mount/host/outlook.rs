//! Finds out what a view would be here, by trying the steps that one takes.

use std::path::Path;
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use super::scratch::Scratch;
use super::{namespace, open_fuse, trap};
use crate::mount::daemon::{self, MountState};
use crate::rules::{Error, Result};
use crate::store::journal::Store;
use crate::system::git::Checkout;
use crate::work::view::own_program;

#[derive(Serialize, Deserialize)]
pub struct Outlook {
    pub kind: Kind,
    /// This says why the calls of a view's programs can't be trapped, if they can't.
    pub trap_trouble: Option<Error>,
}

#[derive(Serialize, Deserialize)]
pub enum Kind {
    InPlace,
    /// It is in place, and the daemon serves its files.
    ThroughDaemon,
    /// It is a copy, for this cause.
    Copy(Error),
}

impl Outlook {
    /// Asks another process, since one that tries can never leave its user namespace.
    pub fn of(root: &Path) -> Result<Self> {
        let answer = own_program("view-probe").arg(root).stdin(Stdio::null()).output()?;
        postcard::from_bytes(&answer.stdout)
            .map_err(|_| Error::new(String::from_utf8_lossy(answer.stderr.trim_ascii())))
    }

    /// The process must have one thread. `root` need not be a checkout's.
    pub fn try_here(root: &Path) -> Result<Self> {
        let store = Checkout::discover(root).ok().as_ref().and_then(Store::recorded);
        let scratch = Scratch::new(root, store)?;
        let overlay = namespace::gain_right_to_mount().and_then(|()| namespace::try_overlay(&scratch.path));
        let kind = match (overlay, open_fuse()) {
            (Ok(()), Ok(_)) => Kind::InPlace,
            (Ok(()), Err(_)) if matches!(daemon::state(root), MountState::Serving { .. }) => Kind::ThroughDaemon,
            (Ok(()), Err(cause)) | (Err(cause), _) => Kind::Copy(cause),
        };
        Ok(Self { kind, trap_trouble: trap::probe().err() })
    }
}
