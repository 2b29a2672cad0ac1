//! Asks the gate about a save before it is tried, for a harness that can't pass a report on afterwards.

use bstr::BString;

use super::refuse::{Attempt, Reason};
use super::{Actor, Content, Workspace};
use crate::base::{RepoPath, Result};
use crate::gate::Objection;

impl Workspace {
    /// A refusal is journaled and reported like any other. Where the mount might yet let the save through,
    /// the answer is no. `bytes: None` is a delete.
    pub fn would_refuse(&mut self, actor: &Actor, path: &RepoPath, bytes: Option<BString>) -> Result<bool> {
        if !self.tracked.file(path) {
            return Ok(false);
        }
        if self.admit(actor, path).is_err() {
            return Ok(true);
        }
        if self.file_at(path).is_none() || self.config.is_generated(path) {
            return Ok(false);
        }
        let id = self.prepare(path)?;
        let Some(mode) = self.file(id)?.weave.current().mode else { return Ok(false) };
        let content = match &bytes {
            Some(bytes) => Content::new(path, mode, bytes.to_vec()),
            None => Content::absent(path),
        };
        let standing = self.standing(id, actor, bytes.is_none())?;
        match self.judge(id, &standing, content, None)? {
            Ok(_) => Ok(false),
            Err(Objection::Regions(_)) if self.config.arbiter.enabled => Ok(false),
            Err(objection) => {
                let content = bytes.as_ref().map(|bytes| &bytes[..]);
                let attempt = Attempt { content, is_repeated: false, ..Attempt::by_path(actor, path) };
                let _ = self.refuse(id, &Reason::Gate(objection), attempt);
                Ok(true)
            }
        }
    }
}
