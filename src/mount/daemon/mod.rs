//! The processes that serve a mount: starting them, finding them, and stopping them.
//!
//! - The *daemon* answers the kernel (`serve`). The first daemon of a mount is its *founder*, whose pid stays in the
//!   mount table for as long as the mount does.
//! - The *supervisor* forks each daemon, and another when it dies (`supervise`). `ortak restart` starts a new
//!   supervisor, its *successor*, and the old one hands the mount over.
//! - A *channel* is a descriptor of `/dev/fuse` on the mount's connection. Each daemon reads from its own. The mount
//!   lives while any channel is open, and a call fails when the channel that it was read from closes.
//! - A *memo* is a small value in shared memory that the next daemon can read (`system::memo`).
//!
//! A daemon may be killed between any two instructions. What it leaves is the journal, the covered folder, and what its
//! supervisor holds (`held`): its channel, its memos and the deleted files that are still open. Calls wait meanwhile,
//! and the next daemon carries on from those in `fs::resume`. If the supervisor dies too, the mount is *dead*: every
//! call fails, and the next `ortak mount` recovers from the store alone.
//!
//! Any call on a mount can hang, so a command that asks how the daemon is does that with a time limit (`state`, `health`).

mod detach;
#[cfg(test)]
mod encodings;
mod gaps;
mod health;
mod held;
mod independence;
mod link;
mod log;
mod mount;
mod record;
mod requests;
mod restart;
mod serve;
mod setup;
mod stale_copies;
mod state;
mod stop;
mod supervise;
mod unmount;
mod wanted;
mod warm;
mod watch;

pub use detach::{REMOUNT, clear_dead, take_turn};
pub use health::{Trouble, left_behind, stranded, trouble_above};
pub use mount::{Mounted, check_fuse, mount, try_mount};
pub use record::{Crash, Record};
pub use restart::{replace_hung, restart};
pub use setup::MountOptions;
pub use state::{MountState, dead_mount_above, mounts_above, state, within};
pub use supervise::supervise;
pub use unmount::{Unmounted, unmount};
pub use wanted::lost_mount_above;
pub use warm::warm;
