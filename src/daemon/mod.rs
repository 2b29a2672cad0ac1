//! The process that serves a mount: starting it, finding it, and stopping it.

mod detach;
mod log;
mod mount;
mod requests;
mod serve;
mod state;
mod watch;

pub use detach::{clear_dead, unmount};
pub use mount::{MountOptions, Mounted, mount};
pub use serve::serve;
pub use state::{MountState, dead_mount_above, state};
