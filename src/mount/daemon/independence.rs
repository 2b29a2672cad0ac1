//! Takes the supervisor away from whoever started it. That may be an agent, whose harness ends a command by killing its
//! process tree or its cgroup.

use std::fs;
use std::io;
use std::path::Path;

use nix::unistd::{self, ForkResult};

use crate::rules::{Context, Result};
use crate::system::mount_table;

/// The cgroup that a user's mounts share.
const CGROUP: &str = "ortak.scope";

/// Returns in a process that has lost its parent. This process must have one thread.
pub fn leave_starter() -> Result<()> {
    // SAFETY: this process has one thread.
    let fork = unsafe { unistd::fork() }.context("can't start the daemon")?;
    if let ForkResult::Parent { .. } = fork {
        signal_hook::low_level::exit(0);
    }
    // Only root, or a user to whom systemd has delegated that part of the tree, can do this. Anyone else stays.
    let _ = leave_cgroup();
    Ok(())
}

fn leave_cgroup() -> io::Result<()> {
    let mounts = mount_table::parse(&fs::read(super::state::MOUNT_TABLE)?);
    match mounts.iter().find(|mount| mount.kind == b"cgroup2" && mount.root == Path::new("/")) {
        Some(tree) => move_beside(&tree.place, &fs::read_to_string("/proc/self/cgroup")?),
        None => Ok(()),
    }
}

/// It goes only one level up, so the limits that hold for all the user's programs hold for it too.
fn move_beside(tree: &Path, membership: &str) -> io::Result<()> {
    let own = membership.lines().find_map(|line| line.strip_prefix("0::/"));
    let Some(above) = own.and_then(|own| Path::new(own).parent()) else { return Ok(()) };
    let beside = tree.join(above).join(CGROUP);
    fs::create_dir_all(&beside)?;
    fs::write(beside.join("cgroup.procs"), std::process::id().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_moves_beside_its_cgroup_and_stays_in_the_topmost() {
        let tree = tempfile::tempdir().unwrap();
        move_beside(tree.path(), "4:memory:/a/b\n0::/\n").unwrap();
        assert_eq!(fs::read_dir(&tree).unwrap().count(), 0);
        move_beside(tree.path(), "0::/user.slice/app.slice/agent.scope\n").unwrap();
        let members = fs::read_to_string(tree.path().join("user.slice/app.slice/ortak.scope/cgroup.procs")).unwrap();
        assert_eq!(members, std::process::id().to_string());
    }
}
