//! Compares the files after a round with what the racers were told.
//!
//! A line may be gone only because a save that was aimed at it succeeded. The journal can't excuse a loss: it is
//! asked only to narrow down what a racer that cleared a whole file may have taken.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;

use super::commands::UPSTREAM;
use super::record::{Ending, Record};
use super::{FILES, is_whole};

pub type Files = HashMap<&'static str, Vec<String>>;

/// A row of `log -p --json`.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Change {
    pub path: String,
    pub session: String,
    pub renamed_from: Option<String>,
    pub diff: String,
}

impl Change {
    fn has(&self, sign: char, line: &str) -> bool {
        self.diff.contains(line) && self.diff.lines().any(|row| row.starts_with(sign) && row.contains(line))
    }
}

#[derive(Clone, Default)]
pub struct Round {
    pub before: Files,
    pub after: Files,
    /// The lines of each backup that a killed save has left, by its name.
    pub backups: HashMap<String, Vec<String>>,
    /// The lines that had been in a file, or been meant for one, and were in none when it began.
    pub gone: HashSet<String>,
    pub records: Vec<Record>,
    /// The changes that landed during it.
    pub changes: Vec<Change>,
    /// Each file's owners afterwards, as `"5 alice"`.
    pub owners: HashMap<&'static str, Vec<String>>,
}

/// An append continues the piece of a line that a killed writer has left, so a line may be part of a longer one.
fn has<'a>(lines: impl IntoIterator<Item = &'a String>, line: &str) -> bool {
    lines.into_iter().any(|other| other.contains(line))
}

fn author(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

impl Round {
    pub fn faults(&self) -> Vec<String> {
        let failed = self.records.iter().filter(|record| record.ending == Ending::Failed);
        let failures = failed.map(|record| format!("a call failed: {record}\n{}", record.error)).collect();
        [failures, self.losses(), self.traces(), self.returns(), self.wrong_authors()].concat()
    }

    fn effective(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().filter(|record| record.ending.took_effect())
    }

    /// Each line that was there or was reported as written, with the file that it was in.
    pub fn due(&self) -> Vec<(&'static str, &String)> {
        let mut due = Vec::new();
        for (file, lines) in &self.before {
            due.extend(lines.iter().filter(|line| is_whole(line)).map(|line| (*file, line)));
        }
        for record in self.records.iter().filter(|record| record.ending == Ending::Done) {
            due.extend(record.adds.iter().map(|line| (record.file, line)));
        }
        due
    }

    fn losses(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for (file, line) in self.due() {
            let is_there = self.homes(file, line).iter().any(|home| has(&self.after[home], line));
            if !is_there && !self.has_followed_to_a_backup(file, line) && !self.may_be_gone(file, line) {
                faults.push(format!("{file} lost `{line}`"));
            }
        }
        faults
    }

    /// A save that is killed once it has moved its file to a backup has only moved it, and a command follows a move.
    fn has_followed_to_a_backup(&self, file: &str, line: &str) -> bool {
        let Some(first) = self.first_with(line) else { return false };
        let has_moved = |change: &Change| change.path == first.path && change.renamed_from.as_deref() == Some(file);
        self.changes.iter().any(has_moved) && self.backups.get(&first.path).is_some_and(|lines| has(lines, line))
    }

    /// The files to which moves may have carried a line of this one.
    fn homes(&self, file: &'static str, line: &str) -> Vec<&'static str> {
        // A command follows a file that has moved, and so does a handle. The mover needn't have seen their lines.
        let is_new = !has(&self.before[file], line);
        let came_after_a_move = is_new && self.first_with(line).is_some_and(|change| change.path != file);
        let follows = came_after_a_move || self.is_brought_back(line);
        let mut homes = vec![file];
        let mut next = 0;
        while let Some(&home) = homes.get(next) {
            for record in self.effective().filter(|record| record.file == home) {
                if let Some((target, seen)) = &record.moves
                    && (follows || has(seen, line))
                    && !homes.contains(target)
                {
                    homes.push(target);
                }
            }
            next += 1;
        }
        homes
    }

    pub fn may_be_gone(&self, file: &'static str, line: &str) -> bool {
        let homes = self.homes(file, line);
        self.effective().any(|record| {
            let is_aimed = homes.contains(&record.file) && has(&record.deletes, line);
            let is_cleared = homes.contains(&record.cleared_file()) && has(&record.clears, line);
            let is_taken_back = record.takes_back && record.agent == author(line);
            is_aimed || ((is_cleared || is_taken_back) && self.has_taken(record, line))
        })
    }

    /// Whether the journal shows that agent taking the line out, or leaving its file under the name of a backup.
    fn has_taken(&self, record: &Record, line: &str) -> bool {
        self.changes.iter().filter(|change| change.session == record.agent).any(|change| {
            let is_backup = change.renamed_from.as_deref() == Some(record.file) && !FILES.contains(&&*change.path);
            is_backup || change.has('-', line)
        })
    }

    /// A temporary file that a killed writer leaves is that writer's copy, and doesn't count.
    fn first_with(&self, line: &str) -> Option<&Change> {
        let is_raced = |change: &&Change| FILES.contains(&&*change.path) || self.backups.contains_key(&change.path);
        self.changes.iter().filter(is_raced).find(|change| change.has('+', line))
    }

    fn is_brought_back(&self, line: &str) -> bool {
        self.effective().any(|record| record.brings_back && record.agent == author(line))
    }

    /// What was refused isn't there.
    fn traces(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for record in self.records.iter().filter(|record| !record.ending.took_effect()) {
            if record.adds.as_ref().is_some_and(|line| has(self.after.values().flatten(), line)) {
                faults.push(format!("left a trace: {record}"));
            }
        }
        faults
    }

    /// A deleted line stays gone, unless its writer's take-back returns it.
    fn returns(&self) -> Vec<String> {
        let mut back = Vec::from_iter(self.after.values().flatten().filter(|line| self.gone.contains(*line)));
        for record in self.records.iter().filter(|record| record.ending == Ending::Done) {
            // An edit may have missed a line that was away in another file.
            let is_moved_to =
                self.effective().any(|other| other.moves.is_some() && other.cleared_file() == record.file);
            if !is_moved_to {
                back.extend(record.deletes.iter().filter(|line| self.after[record.file].contains(line)));
            }
        }
        back.retain(|line| is_whole(line) && !self.is_brought_back(line));
        back.into_iter().map(|line| format!("`{line}` is back")).collect()
    }

    /// The journal has each line that was reported as written, first from its writer, and `blame` agrees.
    fn wrong_authors(&self) -> Vec<String> {
        let mut faults = Vec::new();
        for record in &self.records {
            let Some(line) = &record.adds else { continue };
            let session = if record.agent == UPSTREAM { "unknown" } else { &record.agent };
            let first = self.first_with(line);
            if record.ending == Ending::Done && first.is_none_or(|change| change.session != session) {
                faults.push(format!("the journal has {first:?} for {record}"));
            }
            for (file, lines) in &self.after {
                if record.agent != UPSTREAM && lines.contains(line) && !self.is_owner(file, line, session) {
                    faults.push(format!("in {file}, `{line}` has the wrong author: {record}\n{:?}", self.owners[file]));
                }
            }
        }
        faults
    }

    fn is_owner(&self, file: &str, line: &str, session: &str) -> bool {
        // As it would alone on a plain disk, a writer that is stopped before its cut leaves old lines twice.
        let tail_leavers = self.records.iter().filter(|record| record.leaves_tail).map(|record| &*record.agent);
        tail_leavers.chain([session]).any(|session| {
            let mut places = (1..).zip(&self.after[file]).filter(|(_, other)| *other == line);
            places.any(|(number, _)| self.owners[file].contains(&format!("{number} {session}")))
        })
    }
}
