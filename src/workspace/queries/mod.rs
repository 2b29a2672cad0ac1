//! The requests behind the session and history commands. Their replies are the `--json` formats:
//! a field may be added, and none renamed or removed.

mod blame;
mod catchup;
mod diff;
mod incoming;
mod log;
mod sessions;
mod show;
mod status;
mod undo;

pub use blame::{Blame, numbered_line};
pub use catchup::{Catchup, Seen};
pub use diff::{Diff, Work};
pub use incoming::{Arrival, Conflict, FollowHead, Incoming, Publishes};
pub use log::{Log, LogEntry};
pub use sessions::{Force, Join, Run, SessionInfo, Sessions, SetIntent, WhoAmI};
pub use show::{Show, ShowRefused};
pub use status::{FileWork, Overview, Status};
pub use undo::{Restore, Undo};

use super::{Content, Workspace};
use crate::base::{Error, RepoPath, Result};
use crate::journal::FileId;
use crate::weave::Weave;

impl Workspace {
    /// The file at a path, or the one that last moved away from it.
    pub fn find(&self, path: &RepoPath) -> Result<Option<FileId>> {
        self.file_at(path).map_or_else(|| self.journal.former_file(path), |id| Ok(Some(id)))
    }

    /// Shows `look` a file's weave. An untouched file has one with no landings.
    pub fn with_weave<T>(&mut self, path: &RepoPath, look: impl FnOnce(&Self, &Weave) -> Result<T>) -> Result<T> {
        if let Some(id) = self.find(path)? {
            self.file(id)?;
            return look(self, &self.loaded(id).weave);
        }
        look(self, &Weave::new(&self.untouched(path)?.snapshot))
    }

    /// A tracked file that has no history.
    fn untouched(&self, path: &RepoPath) -> Result<Content> {
        let (content, found) = self.on_disk(path)?;
        if found.is_folder() {
            Err(Error::new(format!("{path} is a folder")).hint("Name a file."))
        } else if !found.is_file() {
            Err(Error::new(format!("there is no file {path}, and none in the journal"))
                .hint("Check the path; `ortak log` lists the files that have a history."))
        } else if !self.tracked.file(path) {
            Err(Error::new(format!("{path} isn't tracked, so it has no history"))
                .hint("ortak leaves alone what git or workspace.ignore ignores."))
        } else {
            Ok(content)
        }
    }

    /// As [`Self::files_for`], only those that may hold uncommitted work.
    pub fn pending_files_for(&self, path: &RepoPath) -> Result<Vec<FileId>> {
        let named: std::collections::HashSet<_> = self.files_for(path)?.into_iter().collect();
        Ok(self.journal.pending_files()?.into_iter().filter(|id| named.contains(id)).collect())
    }

    /// The files that a path on a command line stands for: a folder's, or one file's.
    pub fn files_for(&self, path: &RepoPath) -> Result<Vec<FileId>> {
        let mut files: Vec<_> = self.files_under(path).into_iter().map(|(_, id)| id).collect();
        files.extend(self.find(path)?.filter(|id| !files.contains(id)));
        if files.is_empty() && !self.disk.fingerprint(path)?.is_folder() {
            self.untouched(path)?;
        }
        Ok(files)
    }
}
