//! Ties a publish to the exact trees that its preview had, and keeps the result of each branch's last check.

use std::sync::Arc;

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::repo::Repo;
use crate::engine::live::{Live, Request};
use crate::rules::{Error, Result};
use crate::store::journal::CheckRun;
use crate::system::caller::Caller;
use crate::system::content::token;
use crate::system::git::Checkout;

/// A branch that a publish moves.
pub struct Moved {
    pub branch: String,
    /// The tree that its own work starts from, and the one that it gets.
    pub trees: (Option<Oid>, Oid),
}

/// Returns a text that stands for these branches with exactly these files.
pub fn seal(moved: &[Moved]) -> String {
    let lines: Vec<_> = moved.iter().map(|it| format!("{} {}", it.branch, it.trees.1)).collect();
    token(lines.join("\n").as_bytes())
}

impl Plan<'_> {
    /// Lists the planned moves in the outcome, and fails unless they are what the command was told to expect.
    pub fn require_sealed(&mut self) -> Result<()> {
        let branches = self.branches();
        let mut moved = Vec::new();
        for (branch, &tip) in &self.moves {
            let floor = branches.open(branch)?.and_then(|open| branches.floor_of(&open));
            let trees = (Some(self.repo.tree_of(floor)?), self.repo.tree_of(Some(tip))?);
            moved.push(Moved { branch: branch.clone(), trees });
        }
        drop(branches);
        if self.options.seal.as_ref().is_some_and(|expected| *expected != seal(&moved)) {
            return Err(Error::new("nothing was published, because the files have changed since the preview")
                .hint("Look at a new preview."));
        }
        self.outcome.moved = moved;
        Ok(())
    }
}

/// Returns the command that every branch must pass.
pub fn own_check(checkout: &Checkout) -> Result<Option<String>> {
    Ok(Repo::open(checkout, true)?.own_check())
}

#[derive(Serialize, Deserialize)]
pub struct RecordCheck(pub(super) CheckRun);

impl Request for RecordCheck {
    type Reply = ();
    const NAME: &str = "record-check";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<()> {
        live.journal.write(|journal| journal.save_check_run(&self.0))
    }
}
