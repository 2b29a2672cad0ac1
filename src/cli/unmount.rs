use std::path::PathBuf;

use super::out;
use super::place::Place;
use crate::base::{Result, text};
use crate::daemon;

/// Give the plain files back
///
/// Shells and editors that are still inside keep working, with no gate.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak unmount")]
pub struct Unmount {
    /// A folder in the checkout [default: this one]
    dir: Option<PathBuf>,
    /// Leave the work unpublished
    #[arg(long)]
    no_publish: bool,
}

impl Unmount {
    pub fn run(self) -> Result<()> {
        let place = Place::revived(self.dir.as_deref())?;
        let shown = text::line(place.checkout.root.as_os_str().as_encoded_bytes());
        if place.daemon().is_none() {
            return out::say(format_args!("{shown} isn't mounted."));
        }
        // This process must not be what keeps the old daemon alive.
        std::env::set_current_dir("/")?;
        daemon::unmount(&place.checkout.root)?;
        out::say(format_args!("Unmounted {shown}. Run `cd .` in shells that are inside."))
    }
}
