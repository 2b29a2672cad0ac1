//! Finds the files that a path on a command line stands for.

use std::collections::HashSet;

use crate::engine::ledger::Ledger;
use crate::rules::weave::Weave;
use crate::rules::{Error, RepoPath, Result};
use crate::store::journal::FileId;
use crate::system::content::Content;

/// Shows `look` a file's weave. An untouched file has one with no landings.
pub fn with_weave<T>(ledger: &Ledger, path: &RepoPath, look: impl FnOnce(&Weave) -> Result<T>) -> Result<T> {
    let mut locked = ledger.lock_path(path)?;
    match ledger.find(path)? {
        Some(id) => look(&locked.file(id)?.weave),
        None => look(&Weave::new(&untouched(ledger, path)?.snapshot)),
    }
}

/// Reads a tracked file that has no history. For anything else at the path, the error says what it is.
fn untouched(ledger: &Ledger, path: &RepoPath) -> Result<Content> {
    let (content, found) = ledger.sources.on_disk(path)?;
    if found.is_folder() {
        Err(Error::new(format!("{path} is a folder")).hint("Name a file."))
    } else if !found.is_file() {
        Err(Error::new(format!("there is no file {path}, and none in the journal"))
            .hint("Check the path; `ortak log` lists the files that have a history."))
    } else if !ledger.is_tracked(path) {
        Err(Error::new(format!("{path} isn't tracked, so it has no history"))
            .hint("ortak leaves alone what git or workspace.ignore ignores."))
    } else {
        Ok(content)
    }
}

/// Returns the files with a history in a folder, or the one file that the path names.
pub fn files_for(ledger: &Ledger, path: &RepoPath) -> Result<Vec<FileId>> {
    let mut files: Vec<_> = ledger.files_under(path).into_iter().map(|(_, id)| id).collect();
    if let Some(id) = ledger.find(path)?
        && !files.contains(&id)
    {
        files.push(id);
    }
    if files.is_empty() && !ledger.sources.disk.fingerprint(path)?.is_folder() {
        // This fails, with the reason, unless the path is a tracked file that nobody has changed.
        untouched(ledger, path)?;
    }
    Ok(files)
}

/// Returns those of [`files_for`] that may hold uncommitted work.
pub fn pending_files_for(ledger: &Ledger, path: &RepoPath) -> Result<Vec<FileId>> {
    let named: HashSet<_> = files_for(ledger, path)?.into_iter().collect();
    Ok(ledger.pending_files()?.into_iter().filter(|id| named.contains(id)).collect())
}
