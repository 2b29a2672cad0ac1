//! A private view: the checkout with chosen work in it, for one command. This is what a view holds, and what becomes
//! of the changes made in it. `host/` runs it.

mod changes;
mod keep;
mod private_git;
mod spec;
mod still;

pub use changes::{Change, changes};
pub use keep::{Keep, keep};
pub use spec::{CANT_START, Fate, HOST_FAILED, Item, Job, Version, View, own_program};
pub use still::{Found, Source, Still, WAY_OUT};
