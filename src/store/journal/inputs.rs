//! Which uncommitted work has gone into the files that programs wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::columns::{Packed, unpack};
use super::{FileId, Journal};
use crate::rules::weave::{Span, Weave};
use crate::rules::{RepoPath, Result, Revision, Time, words};
use crate::system::caller::ProcessId;

/// Past this many files, inputs stand for all uncommitted work. So a program that reads and writes many files costs no
/// more for each than for the first few.
const MAX_FILES: usize = 256;

/// The files with uncommitted work that a program has read. This is a stored format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    files: BTreeMap<FileId, Input>,
    /// Any file may have been read, from the first of these times to the second.
    any_file: Option<(Time, Time)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Input {
    span: Span,
    /// It tells a package manager what to install.
    is_manifest: bool,
}

/// What a file was made from. This is a stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub inputs: Arc<Inputs>,
    /// The first process of the command that wrote it. A file that has moved since has none.
    pub command: Option<ProcessId>,
    /// A command line that would make it again. It may hold a secret, so it is never stored.
    #[serde(skip)]
    pub recipe: Option<Arc<str>>,
}

/// A landing whose program had read uncommitted work in other files.
#[derive(Serialize, Deserialize)]
pub struct Derivation {
    pub rev: Revision,
    pub inputs: Inputs,
    pub program: Option<String>,
    /// The words and phrases of its command line.
    pub typed: Vec<Vec<u8>>,
}

impl Inputs {
    pub fn of_read(file: FileId, rev: Revision, is_manifest: bool) -> Self {
        let input = Input { span: Span { first: rev, last: rev }, is_manifest };
        Self { files: BTreeMap::from([(file, input)]), any_file: None }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.any_file.is_none()
    }

    /// Lists the files that are known to have been read.
    pub fn files(&self) -> impl Iterator<Item = (FileId, Span)> {
        self.files.iter().map(|(&file, input)| (file, input.span))
    }

    pub fn may_have_any_file(&self) -> bool {
        self.any_file.is_some()
    }

    /// Returns the revisions of the file that may have been read.
    pub fn span_of(&self, file: FileId, weave: &Weave) -> Option<Span> {
        let known = self.files.get(&file).map(|input| input.span);
        let Some((from, until)) = self.any_file else { return known };
        let possible = Span { first: weave.rev_at(from), last: weave.rev_at(until) };
        Some(known.map_or(possible, |known| known.join(possible)))
    }

    /// Adds what has been read by the time `now`, and says whether any of it is new.
    pub fn add(&mut self, other: &Self, now: Time) -> bool {
        let mut is_new = false;
        let mut unlisted = other.any_file;
        for (&file, input) in &other.files {
            let has_room = self.files.len() < MAX_FILES;
            match self.files.get_mut(&file) {
                Some(known) => {
                    let span = known.span.join(input.span);
                    is_new |= span != known.span;
                    known.span = span;
                }
                None if has_room => {
                    self.files.insert(file, *input);
                    is_new = true;
                }
                None => unlisted = Some(join_times(unlisted, (now, now))),
            }
        }
        if let Some(unlisted) = unlisted {
            let any_file = Some(join_times(self.any_file, unlisted));
            is_new |= any_file != self.any_file;
            self.any_file = any_file;
        }
        is_new
    }

    #[must_use]
    pub fn without_manifests(&self) -> Self {
        let mut rest = self.clone();
        rest.files.retain(|_, input| !input.is_manifest);
        rest
    }

    #[must_use]
    pub fn without(&self, file: FileId) -> Self {
        let mut rest = self.clone();
        rest.files.remove(&file);
        rest
    }
}

fn join_times(known: Option<(Time, Time)>, (from, until): (Time, Time)) -> (Time, Time) {
    match known {
        Some(known) => (known.0.min(from), known.1.max(until)),
        None => (from, until),
    }
}

impl Journal {
    pub fn outputs(&self) -> Result<Vec<(RepoPath, Output)>> {
        self.rows("SELECT path, output FROM outputs", [], |row| Ok((row.get(0)?, unpack(row, 1)?)))
    }

    /// With `None`, the file is forgotten.
    pub fn set_output(&self, path: &RepoPath, output: Option<&Output>) -> Result<()> {
        match output {
            Some(output) => self.run("INSERT OR REPLACE INTO outputs VALUES (?, ?)", params![path, Packed(output)]),
            None => self.run("DELETE FROM outputs WHERE path = ?", [path]),
        }
    }

    pub fn set_inputs(&self, file: FileId, rev: Revision, inputs: &Inputs) -> Result<()> {
        self.run("UPDATE landings SET inputs = ? WHERE file = ? AND rev = ?", params![Packed(inputs), file, rev])
    }

    /// Lists the file's derivations from revision `first` on, oldest first. Their command lines are private.
    pub fn derivations(&self, file: FileId, first: Revision) -> Result<Vec<Derivation>> {
        let sql = "SELECT rev, inputs, program, command FROM landings
                   WHERE file = ? AND rev >= ? AND inputs NOT NULL ORDER BY rev";
        self.rows(sql, params![file, first], |row| {
            let command = row.get::<_, Option<String>>(3)?.unwrap_or_default();
            let typed = words::words(command.as_bytes()).chain(words::terms(command.as_bytes()));
            let typed = BTreeSet::from_iter(typed).into_iter().map(<[u8]>::to_vec).collect();
            Ok(Derivation { rev: row.get(0)?, inputs: unpack(row, 1)?, program: row.get(2)?, typed })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn inputs_past_the_limit_stand_for_any_file() {
        let mut inputs = Inputs::default();
        for file in 0..MAX_FILES as i64 {
            assert!(inputs.add(&Inputs::of_read(FileId(file), Revision(1), false), Time(5)));
        }
        assert!(!inputs.add(&Inputs::of_read(FileId(0), Revision(1), false), Time(6)));
        assert!(!inputs.may_have_any_file());
        assert!(inputs.add(&Inputs::of_read(FileId(-1), Revision(1), false), Time(7)));
        assert_eq!((inputs.files.len(), inputs.any_file), (MAX_FILES, Some((Time(7), Time(7)))));
    }
}
