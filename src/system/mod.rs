//! What is outside ortak: the disk, git, processes and settings.

pub mod caller;
pub mod clock;
pub mod config;
pub mod content;
mod disk;
pub mod git;
pub mod heap;
pub mod memo;
pub mod mount_table;
mod oid;
pub mod syscalls;

pub use disk::{Disk, Fingerprint, by_descriptor};
pub use oid::AsOid;
