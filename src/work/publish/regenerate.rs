//! `publish --run`: a file that several sessions generated is made again from one branch's work alone.

use std::ffi::OsStr;

use git2::Oid;

use super::draft::Draft;
use super::plan::Plan;
use crate::rules::{Error, Result, text};
use crate::work::view::{Change, Fate};

impl Plan<'_> {
    /// Returns the tree of `tip` with what the command changes in a view of it.
    pub fn regenerate(&self, command: &str, branch: &str, tip: Oid) -> Result<Oid> {
        let list = tempfile::NamedTempFile::new()?;
        let view = self.composer()?.of_commit(tip)?;
        let status = self.shell(view, &[OsStr::new(command)], Fate::Collect(list.path().into()), false)?;
        if !status.success() {
            return Err(Error::new(format!("`{}` failed on {branch} alone ({status})", text::line(command)))
                .hint("Nothing was published there. `ortak try -- COMMAND` runs a command on your work alone."));
        }
        let mut draft = Draft::new(self.repo, Some(tip));
        for Change { path, after, .. } in postcard::from_bytes::<Vec<Change>>(&std::fs::read(&list)?)? {
            let slot = match after {
                Some(version) => Some(self.repo.store(&path, &version)?),
                None => None,
            };
            draft.set(&path, slot);
        }
        draft.write()
    }
}
