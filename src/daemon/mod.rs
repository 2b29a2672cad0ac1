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
mod stop;
mod supervise;
mod unmount;
mod watch;

pub use detach::{clear_dead, take_turn};
pub use health::{Trouble, stranded, trouble_above};
pub use mount::{Mounted, check_fuse, mount, try_mount};
pub use record::{Crash, Record};
pub use serve::MountOptions;
pub use state::{MountState, dead_mount_above, mounts_above, state};
pub use supervise::supervise;
pub use unmount::{Unmounted, unmount};
