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
    /// The last round in which each path may have lost its file. Whoever creates it again may bring back any line.
    vacated: HashMap<&'static str, u64>,
    /// The round in which each line was written.
    born: HashMap<String, u64>,
    pub endings: BTreeMap<Ending, usize>,
}

fn took_effect(record: &&Record) -> bool {
    !matches!(record.ending, Ending::Refused | Ending::Away)
}

/// The first landing that added a line with this ending, and that line.
fn first_with<'a>(log: &'a [Value], ending: &str) -> Option<(&'a Value, &'a str)> {
    log.iter().find_map(|row| {
        let mut added = row["diff"].as_str().unwrap().lines().filter_map(|line| line.strip_prefix('+'));
        Some((row, added.find(|line| line.ends_with(ending))?))
    })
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
    pub fn judge(&mut self, c: &Checkout, round: u64, records: &[Record]) -> Vec<String> {
        let before = self.read_files(c);
        for record in records {
            *self.endings.entry(record.ending).or_default() += 1;
            self.born.extend(record.adds.clone().map(|line| (line, round)));
            let paths = record.moves_to.into_iter().chain(record.takes_name.then_some(record.file));
            self.vacated.extend(paths.map(|path| (path, round)));
        }
        let log = c.json(HUMAN, &format!("log -p --limit {}", 4 * records.iter().filter(took_effect).count() + 50));
        let log = log.as_array().unwrap();
        let faults = [
            self.losses(&before, records, log),
            self.returns(&before, round, records),
            self.wrong_authors(c, records, log),
        ];
        self.gone.extend(before.into_values().flatten().chain(records.iter().filter_map(|record| record.adds.clone())));
        self.gone.retain(|line| !self.present.contains(line));
        faults.concat()
    }

    /// Every line is there or was given up by someone who had seen it, and no refused one is.
    fn losses(&self, before: &Files, records: &[Record], log: &[Value]) -> Vec<String> {
        let any_moved = records.iter().any(|record| record.moves_to.is_some());
        let is_lost = |file: &str, line: &String| {
            let gave_up = |record: &Record| (record.file == file || any_moved) && record.gives_up.contains(line);
            is_whole(line) && !self.present.contains(line) && !records.iter().any(gave_up)
        };
        let mut faults = Vec::new();
        for (file, lines) in before {
            faults.extend(lines.iter().filter(|line| is_lost(file, line)).map(|line| format!("{file} lost `{line}`")));
        }
        for record in records {
            let Some(line) = &record.adds else { continue };
            // As on a plain disk, an append continues the piece of a line that a killed writer has left.
            let is_spliced = || first_with(log, line).is_some_and(|(_, added)| added != line);
            match record.ending {
                Ending::Done if is_lost(record.file, line) && !is_spliced() => {
                    faults.push(format!("`{line}` is lost: {record}"))
                }
                Ending::Refused if self.present.contains(line) => faults.push(format!("left a trace: {record}")),
                _ => {}
            }
        }
        faults
    }

    /// Whether the gate lets this save write a deleted line anew, which takes a new file. Either the file had left
    /// its path, or the saver took it away, knowing nothing of a line that had come between its open and its read.
    fn may_bring_back(&self, record: &Record, line: &String) -> bool {
        record.saves.as_ref().filter(|view| view.lines.contains(line)).is_some_and(|view| {
            self.vacated.get(record.file) >= Some(&view.round)
                || (record.recreates && self.born.get(line) == Some(&view.round))
        })
    }

    /// A deleted line stays gone.
    fn returns(&self, before: &Files, round: u64, records: &[Record]) -> Vec<String> {
        let is_excused = |line| records.iter().any(|record| self.may_bring_back(record, line));
        let deleted = records.iter().filter(|record| record.ending == Ending::Done).filter_map(|record| {
            let is_there = |files: &Files, line| files[record.file].contains(line);
            let is_same_file = self.vacated.get(record.file) != Some(&round);
            record.deletes.as_ref().filter(|line| is_same_file && is_there(before, line) && is_there(&self.files, line))
        });
        let returned = self.present.intersection(&self.gone).chain(deleted);
        returned.filter(|line| is_whole(line) && !is_excused(line)).map(|line| format!("`{line}` is back")).collect()
    }

    /// The journal has each line that was reported as written, first from its writer, and `blame` agrees.
    fn wrong_authors(&self, c: &Checkout, records: &[Record], log: &[Value]) -> Vec<String> {
        let mut faults = Vec::new();
        for record in records.iter().filter(|record| record.ending == Ending::Done) {
            let Some(line) = &record.adds else { continue };
            let first = first_with(log, line).map(|(row, _)| row);
            // A file that one process makes and at once takes away is a temporary one, and leaves no trace.
            let takes_it = |other: &Record| {
                (&other.agent, other.file) == (&record.agent, record.file) && (other.takes_name || other.recreates)
            };
            let is_temporary = || records.iter().filter(took_effect).any(takes_it);
            if first.map_or_else(|| !is_temporary(), |row| row["session"] != record.agent) {
                faults.push(format!("the journal has {first:?} for {record}"));
            }
        }
        let was_cut = records.iter().any(|record| record.ending == Ending::Cut);
        for (file, lines) in self.files.iter().filter(|(_, lines)| !lines.is_empty()) {
            let owners = c.owners(file);
            for record in records {
                let Some(line) = &record.adds else { continue };
                let places = || (1..).zip(lines).filter(|(_, other)| *other == line).map(|(number, _)| number);
                let is_owner = |session: &str| places().any(|number| owners.contains(&format!("{number} {session}")));
                let brought_back =
                    |other: &Record| (other.leaves_tail || self.may_bring_back(other, line)) && is_owner(&other.agent);
                let is_right =
                    is_owner(&record.agent) || (was_cut && is_owner("unknown")) || records.iter().any(brought_back);
                if places().next().is_some() && !is_right {
                    faults.push(format!("in {file}, `{line}` has the wrong author: {record}\n{owners:?}"));
                }
            }
        }
        faults
    }
}
