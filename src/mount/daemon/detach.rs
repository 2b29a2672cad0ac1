//! Taking a mount away. It is always detached, never waited for, so that shells inside don't stop it.

use std::fs::File;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::mount::{self, MntFlags};

use super::state::{self, MountState, state};
pub use crate::engine::live::REMOUNT;
use crate::rules::{Context, Error, Result, text};

const LONGEST_TURN: Duration = Duration::from_secs(60);

/// Takes away a mount whose daemon has died, and leaves any other alone.
pub fn clear_dead(root: &Path) -> Result<()> {
    let _turn = take_turn(root);
    detach_if_dead(root)
}

pub(super) fn detach_if_dead(root: &Path) -> Result<()> {
    while state(root) == MountState::Dead {
        detach(root)?;
    }
    Ok(())
}

/// Detaches that mount, if it is still there.
pub(super) fn detach_mount(id: state::MountId) -> Result<()> {
    let Some(own) = state::find(id)? else { return Ok(()) };
    if state::topmost(&own.place).is_none_or(|top| top.id() != id) {
        let cause = format!("another filesystem is mounted over {}", own.place.display());
        return Err(Error::with_errno(Errno::EBUSY, cause).hint("Unmount that one first."));
    }
    detach(&own.place)
}

fn detach(root: &Path) -> Result<()> {
    let doing = format!("can't unmount {}", root.display());
    match mount::umount2(root, MntFlags::MNT_DETACH | MntFlags::UMOUNT_NOFOLLOW) {
        Err(Errno::EPERM) => {}
        result => return result.context(doing),
    }
    // Only root may unmount by itself.
    let output = Command::new("fusermount3")
        .args(["-uz", "--"])
        .arg(root)
        .stdin(Stdio::null())
        .output()
        .context(format_args!("{doing}: fusermount3"))
        .map_err(|error| error.hint("Install the fuse3 package."))?;
    if output.status.success() {
        return Ok(());
    }
    Err(Error::new(format!("{doing}: {}", text::line(output.stderr.trim_ascii())))
        .hint("Run this as the user who mounted it, or as root."))
}

/// Makes commands that mount or unmount one place go one after another, for as long as the result is kept.
/// The lock is on the folder above, which is the same inode whatever is mounted. Where it can't be had,
/// the store's lock still keeps a second daemon out.
pub fn take_turn(root: &Path) -> Option<File> {
    let above = File::open(root.parent()?).ok()?;
    let start = Instant::now();
    while matches!(above.try_lock(), Err(std::fs::TryLockError::WouldBlock)) && start.elapsed() < LONGEST_TURN {
        thread::sleep(Duration::from_millis(5));
    }
    Some(above)
}
