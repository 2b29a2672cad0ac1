//! Asks a daemon to stop, and takes its mount away if it can't.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::detach::{detach_if_dead, detach_mount, take_turn};
use super::health::{self, Trouble};
use super::state::{self, MountState, state};
use super::stop::{Stop, require_nobody};
use super::wanted;
use crate::engine::live::Client;
use crate::rules::{Error, Result};
use crate::system::caller::{Callers, Identity, processes_where};
use crate::system::config::Config;

/// A daemon that has more to write out than this allows leaves the rest to recovery.
const LONGEST_STOP: Duration = Duration::from_secs(30);

pub enum Unmounted {
    Already,
    Now,
    /// The files are back, but the daemon didn't end well. The next command recovers from that.
    Roughly(Error),
}

/// Returns once the plain files are back, whatever state the daemon is in. Safe to repeat.
pub fn unmount(root: &Path) -> Result<Unmounted> {
    let _turn = take_turn(root);
    let Some(mount) = state::topmost(root) else {
        wanted::unmark(root);
        return Ok(Unmounted::Already);
    };
    let outcome = match health::trouble(root) {
        Some(Trouble::Dead) => {
            require_person_or_alone(root, "`ortak mount && cd .` starts the daemon again.")?;
            Unmounted::Now
        }
        Some(Trouble::Hung { .. }) => {
            require_person_or_alone(root, "`ortak restart` replaces the hung daemon.")?;
            detach_and_kill(root, &mount)?
        }
        None => {
            let client = Client::control(root);
            match state::within(LONGEST_STOP, move || client.ask(Stop)) {
                Some(Ok(())) => Unmounted::Now,
                Some(Err(error)) if matches!(state(root), MountState::Serving { .. }) => return Err(error),
                Some(Err(error)) => Unmounted::Roughly(error),
                None => detach_and_kill(root, &mount)?,
            }
        }
    };
    detach_if_dead(root)?;
    wanted::unmark(root);
    Ok(outcome)
}

/// Ends a mount whose daemon doesn't answer.
fn detach_and_kill(root: &Path, mount: &state::Mount) -> Result<Unmounted> {
    let pid = health::serving_pid(root, mount.founder.unwrap_or_default());
    // The mount goes first, so that the supervisor starts no other daemon.
    detach_mount(mount.id())?;
    let fate = if health::kill_daemon(pid) { "was killed" } else { "is out of this process's reach" };
    Ok(Unmounted::Roughly(Error::new(format!("the daemon ({pid}) didn't answer, and {fate}"))))
}

/// Fails for an agent while others are at work. The daemon can't say who is, so every agent that has a process in the
/// checkout counts.
fn require_person_or_alone(root: &Path, instead: &str) -> Result<()> {
    let callers = Callers::new(root, &Config::default());
    let own = callers.identify(std::process::id());
    if matches!(own.identity, Identity::Human) {
        return Ok(());
    }
    let mut others = BTreeSet::new();
    for (pid, _) in processes_where(|pid| health::works_inside(pid, root)) {
        let other = callers.identify(pid);
        if let Identity::Agent(name) = &other.identity
            && !other.shares_session_with(&own)
        {
            others.insert(name.to_string());
        }
    }
    require_nobody(&others, instead)
}
