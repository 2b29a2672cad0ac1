//! The process that serves a mount: starting it, finding it, and stopping it.

mod detach;
mod gaps;
mod health;
mod log;
mod mount;
mod record;
mod requests;
mod serve;
mod state;
mod supervise;
mod watch;

pub use detach::{Unmounted, clear_dead, take_turn, unmount};
pub use health::{Trouble, stranded, trouble_above};
pub use mount::{MountOptions, Mounted, check_fuse, mount, try_mount};
pub use record::{Crash, Record};
pub use state::{MountState, dead_mount_above, mounts_above, state};
pub use supervise::supervise;
