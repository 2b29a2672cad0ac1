//! What is outside ortak: the disk, git, processes, settings and the clock.
//!
//! # Terms
//!
//! - The **covered folder** is the checkout's real folder, which the mount hides. To work **beneath** the mount is to
//!   reach that folder through a descriptor that was opened before mounting, as [`Disk`] does.
//! - A [`Fingerprint`] is what `stat` says of a file. While it stays the same, so does the content.
//! - A **memo** is a value that outlives a daemon which is killed, for the next one to read.
//!
//! # Assumptions
//!
//! - The daemon never uses a path that could lead through its own mount, since it would wait for itself. What runs git
//!   or takes such a path is for commands, and for the time before mounting.
//! - Other programs change files, refs and processes at any moment. An answer from here says how things just were.
//! - This folder reports facts and decides nothing about a save. It uses only `rules/`.

pub mod apparmor;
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
#[cfg(test)]
pub mod shape;
pub mod syscalls;

pub use disk::{Disk, Fingerprint, by_descriptor};
pub use oid::AsOid;

/// Drops the byte order mark that some editors put at the start of a UTF-8 file.
fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}
