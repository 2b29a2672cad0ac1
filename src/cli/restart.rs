use std::path::PathBuf;

use super::out;
use super::place::Place;
use crate::mount::daemon;
use crate::rules::{Error, Result, text};

/// Take up a newly installed ortak and changed settings, while everyone keeps working
///
/// The mount stays, and calls on it wait for a moment. If the settings don't load or the new daemon can't start,
/// the mount goes on as it was. A hung daemon is replaced too.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak restart")]
pub struct Restart {
    /// A folder in the checkout [default: this one]
    dir: Option<PathBuf>,
}

impl Restart {
    pub fn run(self) -> Result<()> {
        let folder = Place::absolute(self.dir.as_deref())?;
        if let Some(root) = daemon::mounts_above(&folder).last()
            && daemon::replace_hung(root)?
        {
            out::warn("the daemon wasn't answering, and was killed");
        }
        let place = Place::at(Some(&folder))?;
        let shown = text::line(place.checkout.root.as_os_str().as_encoded_bytes());
        if !place.is_mounted() {
            return Err(Error::new(format!("{shown} isn't mounted")).hint("Mount it with: ortak mount && cd ."));
        }
        super::sandbox::require_outside(&place.checkout.common_dir)?;
        daemon::restart(&place.checkout)?;
        out::say(format_args!("Restarted the daemon for {shown}. It is ortak {} now.", env!("CARGO_PKG_VERSION")))
    }
}
