//! Work apart: what a task writes in a view that lasts, which `ortak run --apart` starts.
//!
//! Such work is in no weave. Its only copy is the **upper layer** of the view's overlay, a plain folder in the store, and
//! nothing has to be saved from there when the command ends. So a kill can't lose any of it. Every command that is about
//! the work reads that folder afresh, and turns it into a tree of git's.
//!
//! # Terms
//!
//! - The **lower** commit gives the view the files that the upper layer doesn't have.
//! - The **floor** is the base's commit that the files are built on. It is the lower commit, unless git has been used
//!   inside the view to merge or rebase.
//! - A **stage** is the view's files at one moment. The **start** is the floor with what the task had in the checkout,
//!   and each publish adds a stage.
//! - The **work** is the difference between the last stage that has been merged, or else the start, and the files now.
//!
//! | File | Its job |
//! |---|---|
//! | `upper`, `private_git`, `work` | Read the upper layer, the view's own `HEAD`, and from those the work. |
//! | `opening`, `rewriting` | Start a view or take it up again, and move it to a newer commit. |
//! | `summary`, `trying`, `unpark`, `ending` | Serve `status` and `diff`, `try`, `unpark` and `drop`. |
//! | `clash` | Merges one file's change onto the checkout's, for both `status` and `unpark`. |
//! | `sessions` | What the daemon knows of it. |
//!
//! `publish/apart.rs` puts the work on a branch, and `mount/host/lasting.rs` runs the view.
//!
//! # Assumptions
//!
//! - The view may be running while it is read. The upper layer is written directly only while it isn't.
//! - The work's trees are made in the command's own process, since that runs git.

mod clash;
mod ending;
mod opening;
mod private_git;
mod rewriting;
mod sessions;
mod summary;
mod trying;
mod unpark;
mod upper;
mod work;

pub use ending::{DroppedApart, Dropping};
pub use opening::{check_start, open};
pub use sessions::{MovedApart, RequireFree, briefing, forget_files};
pub use summary::{Summary, diffs, stamp, summaries};
pub use trying::{add_to_view, as_written};
pub use unpark::{BringIn, unpark};
pub use upper::Saves;
pub use work::{Work, folder_of, tasks_apart};
