//! The project's own repository: finding it, running git in it, and reading it from under the mount.

mod arriving;
mod attributes;
mod checkout;
mod command;
mod folder;
mod history;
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
