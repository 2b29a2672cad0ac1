//! The process that serves a mount: starting it, finding it, and stopping it.

mod detach;
mod estate;
mod gaps;
mod health;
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
pub use warm::warm;
