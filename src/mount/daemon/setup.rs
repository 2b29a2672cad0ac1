//! All that a daemon needs from the checkout's path. It is gathered beforehand, since a daemon that takes over a mount
//! would wait for itself if it looked there.

use std::os::fd::OwnedFd;
use std::path::Path;

use nix::sys::resource::{self, Resource};

use crate::rules::Result;
use crate::store::journal::Store;
use crate::system::config::Config;
use crate::system::git::{Checkout, Covered};
use crate::system::{Disk, by_descriptor};

#[derive(Debug, Clone, Copy, Default)]
pub struct MountOptions {
    /// Serve from this process, and return only when the mount has ended.
    pub foreground: bool,
    pub allow_other: bool,
}

pub struct Setup {
    pub checkout: Checkout,
    pub store: Store,
    pub config: Config,
    pub options: MountOptions,
    /// The folder beneath the mount.
    pub folder: OwnedFd,
    /// The content of git's global ignore file.
    excludes: Vec<u8>,
}

impl Setup {
    /// Where the checkout is mounted already, `folder` is the mount's until it is replaced.
    pub fn gather(checkout: Checkout, store: Store, options: MountOptions) -> Result<Self> {
        // Every file that any caller writes is open in the daemon too.
        if let Ok((_, most)) = resource::getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = resource::setrlimit(Resource::RLIMIT_NOFILE, most, most);
        }
        let (config, _warnings) = Config::load(&checkout.root)?;
        let folder = Disk::open(&checkout.root)?.root().try_clone_to_owned()?;
        Ok(Self { excludes: checkout.covered().excludes, checkout, store, config, options, folder })
    }

    pub fn covered(&self) -> Covered {
        Covered {
            paths: self.checkout.at_root(Path::new(&by_descriptor(&self.folder))),
            excludes: self.excludes.clone(),
        }
    }
}
