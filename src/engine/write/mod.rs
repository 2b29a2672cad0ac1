//! The write path: it turns each call that would change a tracked file into events for `save`, and carries out
//! what that decides on the disk and in the ledger.
//!
//! A caller is profiled before any path is locked, and its report is delivered after they are free again.

mod backups;
mod change;
mod create;
mod deletions;
mod desk;
mod entering;
mod folder;
mod forecast;
mod handle;
mod inodes;
mod leaving;
mod links;
mod memory;
mod open;
mod overwrite;
mod relay;
mod remove;
mod rename;
mod renames;
mod resume;
mod returns;
mod rewrite;
mod settle;
mod stopped_patch;
mod target;
mod together;
mod untracked;

pub use change::{Call, by_name};
pub use create::{chmod, create, link, symlink};
pub use desk::Writes;
pub use entering::note_open;
pub use forecast::would_refuse;
pub use handle::Writer;
pub use leaving::{Outside, follow_gate, outside_work};
pub use open::{Opened, open, truncate};
pub use relay::Errand;
pub use remove::unlink;
pub use rename::rename;
pub use resume::{Left, Reopened, claim_names, pause_until_now, resume};
pub use returns::follow_returns;
pub use rewrite::{Changed, Rewrite};
pub use settle::{Unfinished, await_saves, look, unmount};
pub use together::{Landings, together};
pub use untracked::Watch;
