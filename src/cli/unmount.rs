use std::path::PathBuf;
use std::process::ExitCode;

use super::place::Place;
use super::{out, publish};
use crate::base::{Context, Result, text};
use crate::daemon;

/// Give the plain files back, and publish every agent's work
///
/// Work that depends on another's is stacked on that one's branch. Shells and editors that are still inside
/// keep working, with no gate.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak unmount --push")]
pub struct Unmount {
    /// A folder in the checkout [default: this one]
    dir: Option<PathBuf>,
    /// Leave the work unpublished
    #[arg(long)]
    no_publish: bool,
    /// Push the branches, and print the commands that open their pull requests
    #[arg(long, conflicts_with = "no_publish")]
    push: bool,
}

impl Unmount {
    pub fn run(self) -> Result<ExitCode> {
        let was_dead = daemon::dead_mount_above(&Place::absolute(self.dir.as_deref())?).is_some();
        let place = Place::revived(self.dir.as_deref())?;
        let shown = text::line(place.checkout.root.as_os_str().as_encoded_bytes());
        if place.daemon().is_none() && !was_dead {
            out::say(format_args!("{shown} isn't mounted."))?;
            return Ok(ExitCode::SUCCESS);
        }
        // This process must not be what keeps the old daemon alive.
        std::env::set_current_dir("/")?;
        daemon::unmount(&place.checkout.root)?;
        // Publishing doesn't depend on anybody reading this.
        let said = out::say(format_args!("Unmounted {shown}. Run `cd .` in shells that are inside."));
        if self.no_publish {
            return said.map(|()| ExitCode::SUCCESS);
        }
        let outcome = place
            .client()
            .and_then(|client| {
                crate::publish::publish_everyone(&place.checkout, client, &|| place.client_again(), self.push)
            })
            .context("the checkout is unmounted, but publishing failed")?;
        let status = publish::conclude(&outcome);
        if !outcome.errors.is_empty() {
            out::warn(
                "the checkout is unmounted, with all the work in its files. `ortak publish SESSION` still works.",
            );
        }
        out::print(|out| publish::print(out, &outcome)).map(|()| status)
    }
}
