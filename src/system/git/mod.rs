//! The project's own repository: finding it, running git in it, and reading it from under the mount.
//!
//! # Terms
//!
//! - A [`Checkout`] is the three paths of a working tree and its repository. Commands run `git` through it.
//! - [`Project`] is the daemon's view of the repository's objects and index, and [`Refs`] of its refs.
//! - A file is **tracked** if the gate and the journal look after it. Unlike git's word, this includes a new file that
//!   no rule ignores. [`Tracked`] decides.
//! - A file is **withheld** if no rule ignores it, but it stays untracked because it once was ignored or came from a
//!   file that is.
//! - A [`Swap`] is a change that is about to be made to one of git's files. With swaps, [`Refs`] answers as it would
//!   afterwards, which lets the guard refuse the change.
//! - An [`Invocation`] is a git process's command line, read for what the command would do.
//!
//! # Assumptions
//!
//! - The daemon must not run git, nor let libgit2 open the repository by its path, since either would come back through
//!   the mount. So [`Project`], [`Refs`] and [`Tracked`] read git's files through descriptors that were opened before
//!   mounting, and refs are parsed here.
//! - git may be at work meanwhile. It replaces a file by a rename, and never changes an object or a reftable's table.
//! - Nothing that the daemon uses here writes to the repository.

mod arriving;
mod attributes;
mod checkout;
mod command;
mod error;
mod folder;
mod history;
pub mod hooks;
mod ignore_rules;
mod index;
mod invocation;
mod pathspec;
mod project;
mod refs;
mod reftable;
#[cfg(test)]
pub(crate) mod scratch;
mod settings;
mod submodules;
mod tracked;
pub mod tree;
mod unstage;

pub use arriving::{ChangedPath, changed_paths};
pub use attributes::Attributes;
pub use checkout::{Checkout, Covered};
pub use command::{command, run, run_with_input};
pub use invocation::{Invocation, Named, Sweep};
pub use pathspec::Pathspec;
pub use project::Project;
pub use refs::{Head, Refs, Swap, tables_of};
pub use settings::Settings;
pub use tracked::{Hold, Record as WithheldRecord, Staging, Tracked, is_dependency_folder};
pub use tree::Entry;
pub use unstage::unstage;
