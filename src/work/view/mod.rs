//! A view: the checkout with chosen work in it, for one command. This folder says what a view holds, and what becomes
//! of the changes made in it. `mount::host` runs it, and `work::publish` chooses its work.
//!
//! # Terms
//!
//! - A [`View`] is a commit with some files in other states. A [`Job`] is a view with its command.
//! - The **host** is the process that runs a job. It tells the daemon when the view opens and closes (`opening`).
//! - [`Still`] is the files that a view starts with, which no later change to the checkout reaches. Whatever the command
//!   writes lies on top of them, in the view's **written** folder.
//! - An ignored file is **hidden** if work that the view leaves out went into it.
//! - A **graft** is a folder from elsewhere that the view has at some path, such as the dependencies for its lockfile.
//! - A view is **spoiled** once it has failed to give a file as it was. Its run then fails, whatever the command says.
//!
//! # Assumptions
//!
//! - Nothing is copied ahead of time, so a view opens quickly however large the checkout is.
//! - The kernel sets a file's times before it changes its content. So bytes are good if the times were right after the read.
//! - The daemon serves a `Still` for a host in a sandbox. That one runs no program, and has nothing that the sandbox covers.

mod changes;
mod dependencies;
mod installed;
mod keep;
mod opening;
mod private_git;
mod reading;
mod spec;
mod still;

pub use changes::{Change, Changes, changes};
pub use dependencies::{Install, installs_for};
pub use keep::{Keep, keep, with_moves};
pub use opening::{AskAboutServer, CloseView, OpenView};
pub use spec::{CANT_START, Fate, HOST_FAILED, Holds, Item, Job, Version, View, own_program};
pub use still::{Found, Graft, Incidents, Layout, Still, WAY_OUT};
