//! Compares the files after a round with what the agents were told.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;

use super::agent::Record;
use super::hands::Ending;
use super::{FILES, is_whole};
use crate::fixture::*;

type Files = HashMap<&'static str, Vec<String>>;

#[derive(Default)]
pub struct Verdict {
    files: Files,
    pub present: HashSet<String>,
    /// The lines that have been in a file, and weren't after the last round.
    gone: HashSet<String>,
    pub endings: BTreeMap<Ending, usize>,
}

fn took_effect(record: &&Record) -> bool {
    !matches!(record.ending, Ending::Refused | Ending::Away)
}

/// An append continues the piece of a line that a killed writer has left, so a line is known by its ending.
fn has(lines: &HashSet<String>, line: &str) -> bool {
    lines.contains(line) || lines.iter().any(|other| other.ends_with(line))
}

/// The first landing that added this line to one of the raced files. A temporary file that a killed writer leaves is
/// that writer's copy.
fn first_with<'a>(log: &'a [Value], line: &str) -> Option<&'a Value> {
    let mut raced = log.iter().filter(|row| FILES.iter().any(|file| row["path"] == *file));
    raced.find(|row| row["diff"].as_str().unwrap().lines().any(|it| it.starts_with('+') && it.ends_with(line)))
}

impl Verdict {
    pub fn new(c: &Checkout) -> Self {
        let mut verdict = Self::default();
        verdict.read_files(c);
        verdict
    }

    /// Returns them as they were.
    fn read_files(&mut self, c: &Checkout) -> Files {
        let lines = |file| c.bytes(file).unwrap_or_default().to_string().lines().map(String::from).collect();
        let before = std::mem::replace(&mut self.files, FILES.into_iter().map(|file| (file, lines(file))).collect());
        self.present = self.files.values().flatten().cloned().collect();
        before
    }

    /// The faults of one round.
    pub fn judge(&mut self, c: &Checkout, records: &[Record]) -> Vec<String> {
        let before = self.read_files(c);
        for record in records {
            *self.endings.entry(record.ending).or_default() += 1;
        }
        let log = c.json(HUMAN, &format!("log -p --limit {}", 4 * records.iter().filter(took_effect).count() + 50));
        let log = log.as_array().unwrap();
        let faults =
            [self.losses(&before, records), self.returns(&before, records), self.wrong_authors(c, records, log)];
        self.gone.extend(before.into_values().flatten().chain(records.iter().filter_map(|record| record.adds.clone())));
        self.gone.retain(|line| !self.present.contains(line));
        faults.concat()
    }

    /// Every line is there or was given up by someone who had seen it, and no refused one is.
    fn losses(&self, before: &Files, records: &[Record]) -> Vec<String> {
        let any_moved = records.iter().any(|record| record.moves_to.is_some());
        let is_lost = |file: &str, line: &String| {
            let gave_up = |record: &Record| (record.file == file || any_moved) && has(&record.gives_up, line);
            !has(&self.present, line) && !records.iter().any(gave_up)
        };
        let mut faults = Vec::new();
        for (file, lines) in before {
            faults.extend(
                lines
                    .iter()
                    .filter(|line| is_whole(line) && is_lost(file, line))
                    .map(|line| format!("{file} lost `{line}`")),
            );
        }
        for record in records {
            let Some(line) = &record.adds else { continue };
            match record.ending {
                Ending::Done if is_lost(record.file, line) => faults.push(format!("`{line}` is lost: {record}")),
                Ending::Refused if has(&self.present, line) => faults.push(format!("left a trace: {record}")),
                _ => {}
            }
        }
        faults
    }

    /// A deleted line stays gone.
    fn returns(&self, before: &Files, records: &[Record]) -> Vec<String> {
        let deleted = records.iter().filter(|record| record.ending == Ending::Done).filter_map(|record| {
            let is_there = |files: &Files, line| files[record.file].contains(line);
            record.deletes.as_ref().filter(|line| is_there(before, line) && is_there(&self.files, line))
        });
        let returned = self.present.intersection(&self.gone).chain(deleted);
        returned.filter(|line| is_whole(line)).map(|line| format!("`{line}` is back")).collect()
    }

    /// The journal has each line that was reported as written, first from its writer, and `blame` agrees.
    fn wrong_authors(&self, c: &Checkout, records: &[Record], log: &[Value]) -> Vec<String> {
        let mut faults = Vec::new();
        for record in records.iter().filter(|record| record.ending == Ending::Done) {
            let Some(line) = &record.adds else { continue };
            let first = first_with(log, line);
            if first.is_none_or(|row| row["session"] != record.agent) {
                faults.push(format!("the journal has {first:?} for {record}"));
            }
        }
        for (file, lines) in self.files.iter().filter(|(_, lines)| !lines.is_empty()) {
            let owners = c.owners(file);
            for record in records {
                let Some(line) = &record.adds else { continue };
                let places = || (1..).zip(lines).filter(|(_, other)| *other == line).map(|(number, _)| number);
                let is_owner = |session: &str| places().any(|number| owners.contains(&format!("{number} {session}")));
                // As it would alone on a plain disk, a writer that is stopped before its cut leaves old lines twice.
                let left_it = |other: &Record| other.leaves_tail && is_owner(&other.agent);
                let is_right = is_owner(&record.agent) || records.iter().any(left_it);
                if places().next().is_some() && !is_right {
                    faults.push(format!("in {file}, `{line}` has the wrong author: {record}\n{owners:?}"));
                }
            }
        }
        faults
    }
}
