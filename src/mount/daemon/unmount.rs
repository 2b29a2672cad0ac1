//! Asks a daemon to stop, and takes its mount away if it can't.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use super::detach::{detach_if_dead, detach_mount, take_turn};
use super::health::{self, Trouble};
use super::record::Record;
use super::state::{self, MountState, state};
use super::stop::{MayStop, Stop, require_nobody};
use crate::engine::live::{Client, is_other_build};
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
    let Some(mount) = state::topmost(root) else { return Ok(Unmounted::Already) };
    let (client, trouble) = (Client::control(root), health::trouble(root));
    match trouble {
        Some(Trouble::Dead) => require_person_or_alone(root, "`ortak mount && cd .` starts the daemon again.")?,
        Some(Trouble::Hung { .. }) => require_person_or_alone(root, "`ortak restart` replaces the hung daemon.")?,
        // The first release's daemon stops for anyone.
        None if client.ask(MayStop).is_err_and(|error| is_other_build(&error)) => {
            require_person_or_alone(root, "The daemon is another build of ortak.")?
        }
        None => {}
    }
    let stopped = match trouble {
        Some(Trouble::Dead) => Some(Ok(())),
        Some(Trouble::Hung { .. }) => None,
        None => state::within(LONGEST_STOP, move || client.ask(Stop)),
    };
    let outcome = match stopped {
        Some(Ok(())) => Unmounted::Now,
        Some(Err(error)) if matches!(state(root), MountState::Serving { .. }) => return Err(error),
        Some(Err(error)) => Unmounted::Roughly(error),
        None => {
            let founder = mount.founder.unwrap_or_default();
            let pid = Record::find(root).map_or(founder, |(_, record)| record.serving(founder));
            // First, so that the supervisor starts no other.
            detach_mount(mount.id())?;
            let fate = if health::kill_daemon(pid) { "was killed" } else { "is out of this process's reach" };
            Unmounted::Roughly(Error::new(format!("the daemon ({pid}) didn't answer, and {fate}")))
        }
    };
    detach_if_dead(root).map(|()| outcome)
}

/// For when the daemon can't say who is at work. The agents that have a process in the checkout are.
fn require_person_or_alone(root: &Path, instead: &str) -> Result<()> {
    let callers = Callers::new(root, &Config::default());
    let own = callers.identify(std::process::id());
    if matches!(own.identity, Identity::Human) {
        return Ok(());
    }
    let is_inside = |pid| std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|folder| folder.starts_with(root));
    let mut others = BTreeSet::new();
    for (pid, _) in processes_where(is_inside) {
        let other = callers.identify(pid);
        if let Identity::Agent(name) = &other.identity
            && !other.shares_session_with(&own)
        {
            others.insert(name.to_string());
        }
    }
    require_nobody(&others, instead)
}
