//! Which branch a group's work goes to, and from which base.

use std::rc::Rc;

use git2::Oid;

use super::branches::{Branches, Commits, Open};

#[derive(Clone)]
pub struct Base {
    /// As the user gave it. `None` is `HEAD`.
    pub name: Option<String>,
    /// `None` before the first commit.
    pub commit: Option<Oid>,
}

pub struct Target {
    pub branch: String,
    pub base: Base,
    pub branches: Rc<Branches>,
}

impl Target {
    /// `None` where the branch starts afresh.
    pub fn open(&self) -> Option<&Open> {
        self.branches.open.get(&self.branch)
    }

    /// The publishes that the base and the branch hold.
    pub fn present(&self) -> Commits {
        self.branches.in_base.iter().chain(self.open().into_iter().flat_map(|open| &open.holds)).cloned().collect()
    }
}
