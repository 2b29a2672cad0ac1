//! The write path: it turns each call that would change a tracked file into events for `rules::save`, and carries out
//! what that decides on the disk and in the ledger.
//!
//! # Terms
//!
//! - A `Call` names paths, as a rename or a create does. Once its caller is known and its paths are locked, it is an
//!   `Operation`. The mount passes the real system call along as `act`, which runs only if the gate lets it.
//! - A [`Writer`] is a tracked file that is open for writing. It follows its `Inode` through renames. The inode's
//!   **names** are the ledger's files that it is, of which hard links make several.
//! - To **secure** a file is to check that the session may change it now, and to journal what it holds.
//! - A **temporary** file holds one save by one session. Once it is renamed over another or deleted, it leaves no trace.
//! - A [`Rewrite`] is one file's part in the change that a command of ortak's makes.
//!
//! # Where things are
//!
//! | Job | Modules |
//! |---|---|
//! | What all writes share | `writes`, `operation`, `inodes`, `links` |
//! | Saves through a handle | `open`, `handle`, `target`, `overwrite`, `settle` |
//! | Calls by name | `create`, `remove`, `rename`, `folder`, `backups` |
//! | Commands' changes | `together`, `rewrite`, `staged`, `relay`, `forecast` |
//! | The edge of the gate | `untracked`, `entering`, `leaving` |
//! | What programs have read | `noting` |
//! | What git does | `returns`, `stopped_patch`, `deletions` |
//! | From one daemon to the next | `memory`, `resume` |
//!
//! A save through a handle is refused in `target.rs`, and a call by name in `operation.rs`.
//!
//! # Assumptions
//!
//! - A caller is identified before any path is locked, and its report is delivered after they are free again.
//! - Once `act` has succeeded, the call succeeds whatever the journal does, since the kernel would otherwise go on
//!   showing the old names. A landing that fails then is tried again later.
//! - After the unmount there is no gate. Calls and open handles go straight to the disk.

mod backups;
mod create;
mod deletions;
mod entering;
mod folder;
mod forecast;
mod handle;
mod inodes;
mod leaving;
mod links;
mod memory;
mod noting;
mod open;
mod operation;
mod overwrite;
mod relay;
mod remove;
mod rename;
mod resume;
mod returns;
mod rewrite;
mod settle;
mod staged;
mod stopped_patch;
mod target;
mod together;
mod untracked;
mod writes;

pub use create::{chmod, create, link, symlink};
pub use forecast::would_refuse;
pub use handle::{Writer, WriterId};
pub use leaving::{Outside, follow_gate, outside_work};
pub use noting::{note_edit, note_open};
pub use open::{Opened, open, truncate};
pub use operation::by_name;
pub use relay::StagedRenames;
pub use remove::unlink;
pub use rename::rename;
pub use resume::{Left, Reopened, claim_names, pause_until_now, resume};
pub use returns::follow_returns;
pub use rewrite::{Changed, Rewrite};
pub use settle::{Unfinished, await_saves, look, unmount};
pub use together::{Landings, together};
pub use untracked::Watch;
pub use writes::Writes;
