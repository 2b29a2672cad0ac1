use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::place::Place;
use super::{mount, out, publish};
use crate::mount::daemon::{self, Record, Unmounted};
use crate::rules::{Context, Result, text};

/// Give the plain files back, and publish every agent's work
///
/// Work that depends on another's is stacked on that one's branch. Work under a new intent joins no branch that
/// has been pushed, and gets one of its own. Shells and editors that are still inside
/// keep working, with no gate. While other agents are active, only a person can do this.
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
        let folder = Place::absolute(self.dir.as_deref())?;
        // Nothing is read through a mount, which may be hung or dead.
        let root = match daemon::mounts_above(&folder).pop() {
            Some(root) => root,
            None => Place::at(Some(&folder))?.checkout.root,
        };
        let shown = text::line(root.as_os_str().as_encoded_bytes());
        if daemon::trouble_above(&root).is_none() {
            super::sandbox::require_outside(&root.join(".git"))?;
        }
        // This process must not be what keeps the old daemon alive.
        std::env::set_current_dir("/")?;
        match daemon::unmount(&root)? {
            Unmounted::Already => {
                out::say(format_args!("{shown} isn't mounted."))?;
                return Ok(ExitCode::SUCCESS);
            }
            Unmounted::Roughly(error) => out::warn(format_args!("{error}. Every finished save is in its file.")),
            Unmounted::Now => {}
        }
        // If nobody is reading this, the work is published all the same.
        let said = out::say(format_args!("Unmounted {shown}.{}", advice_for_those_inside(&root)));
        if self.no_publish {
            said?;
            return Ok(ExitCode::SUCCESS);
        }
        let place = Place::at(Some(&root))?;
        let outcome = crate::work::publish::publish_everyone(
            &place.checkout,
            &|| place.client_again(),
            self.push,
            &publish::announce,
        )
        .context("the checkout is unmounted, but publishing failed")?;
        let status = publish::conclude(&outcome);
        if !outcome.errors.is_empty() {
            out::warn(
                "the checkout is unmounted, with all the work in its files. `ortak publish SESSION` still works.",
            );
        }
        out::print(|out| publish::print_pushes(out, &outcome))?;
        Ok(status)
    }
}

/// Names the processes that are still on the old mount. The text is empty if there are none.
fn advice_for_those_inside(root: &Path) -> String {
    let Some((_, record)) = Record::find(root) else { return String::new() };
    let inside = mount::unless_helped(daemon::left_behind(root, &record.devices));
    if inside.is_empty() {
        return String::new();
    }
    format!(
        "\nStill inside: {}.\nRun `cd .` in a shell, and restart anything else. Until then a watcher misses others' changes.",
        mount::list(&inside)
    )
}
