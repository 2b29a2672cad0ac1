//! The copies that ortak's own commands make and use, whoever runs them.

use super::Keeper;
use crate::rules::weave::Body;
use crate::rules::{Error, RepoPath, Result, Time};
use crate::store::kept::{Cause, Command, CopyRequest, Rank, Written};
use crate::system::Fingerprint;
use crate::system::caller::Caller;
use crate::system::content::Content;

impl Keeper {
    /// Keeps the file in whose place the caller is about to put an earlier copy.
    pub fn displace(&self, caller: &Caller, path: &RepoPath) -> Result<()> {
        let command = Command::of(caller);
        let (_, found) = self.keep_for(&command, path, Cause::Displaced, Rank::Precious)?;
        let mut written = Written::default();
        written.note_copy(&command, false);
        self.writers.lock().set(found.ino, written);
        Ok(())
    }

    /// Keeps the large file that a take-back is about to remove or replace, so that [`Self::open_large`] finds it.
    pub fn keep_taken_back(&self, caller: &Caller, path: &RepoPath, token: &str) -> Result<()> {
        let (batch, found) = self.keep_for(&Command::of(caller), path, Cause::Changed, Rank::TakenBack)?;
        let copy = self.copies.lock().under(path).into_iter().find(|copy| copy.time == batch);
        // The file may have been touched since the journal gave it that token.
        if let Some(copy) = copy
            && let Some(modified) = Content::large_time(token)
        {
            let file = copy.open()?;
            file.set_modified(modified)?;
            file.sync_all()?;
        }
        self.writers.lock().forget(found.ino);
        Ok(())
    }

    /// Keeps a file, and gives its batch's time and its fingerprint. A command of ortak's may yet fail and leave the
    /// file where it is, so a link wouldn't do.
    fn keep_for(&self, command: &Command, path: &RepoPath, cause: Cause, rank: Rank) -> Result<(Time, Fingerprint)> {
        let found = self.sources.disk.fingerprint(path)?;
        let mut files = vec![(path.clone(), found)];
        files.extend(self.log_of(path, command));
        let request = CopyRequest { command, cause, rank, source: path, is_leaving: false, waits: true };
        let batch = self.copies.lock().keep(&self.sources, &files, request).map_err(|error| {
            Error::with_errno(error.errno(), format!("a copy of {path} can't be kept: {error}"))
                .hint("Move it out of the checkout first.")
        })?;
        Ok((batch, found))
    }

    /// Opens the copy of the large file that the journal knows by this token.
    pub fn open_large(&self, token: &str) -> Result<Option<std::fs::File>> {
        let sources = &self.sources;
        let copies = self.copies.lock().under(&RepoPath::root());
        for copy in copies.iter().rev() {
            if copy.found.size <= self.config.max_file_bytes() {
                continue;
            }
            let file = copy.open()?;
            let content = sources.read_open(&copy.path, &file, &copy.found)?;
            if matches!(&content.snapshot.body, Body::Whole(found) if found == token) {
                return Ok(Some(file));
            }
        }
        Ok(None)
    }
}
