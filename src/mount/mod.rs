//! The kernel's side: the filesystem, the daemon that serves it, and the mounts of views.

pub mod daemon;
pub mod fs;
pub mod host;
mod resident;
