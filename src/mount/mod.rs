//! The kernel's side of ortak.
//!
//! - `fs` answers the kernel's FUSE requests. It asks the engine about every change, and decides nothing itself.
//! - `daemon` is the life of the process that does so: mounting, surviving a crash, and unmounting.
//! - `host` makes the mounts of a view, in which a command sees only some sessions' work. `served` has a view's
//!   files as nodes, for either of `host` and `fs` to serve.
//!
//! The mount lies on top of the checkout's own folder, which is then the *covered* folder. The daemon reaches that
//! through a descriptor that it opened before mounting. It must never follow a path through its own mount, where it
//! would wait for itself. A change that another program makes in the covered folder is made *beneath* the mount.

pub mod daemon;
pub mod fs;
pub mod host;
mod resident;
mod served;
