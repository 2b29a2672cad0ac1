//! Compares the files after a round with what the agents were told.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::FILES;
use super::agent::{Ending, Record};
use crate::fixture::*;

/// The first word of a committed line.
pub const BASELINE: &str = "committed";

pub struct Verdict {
    files: HashMap<&'static str, Vec<String>>,
    pub endings: BTreeMap<Ending, usize>,
}

fn read_files(c: &Checkout) -> HashMap<&'static str, Vec<String>> {
    let lines = |file| c.bytes(file).unwrap_or_default().to_string().lines().map(String::from).collect();
    FILES.into_iter().map(|file| (file, lines(file))).collect()
}

impl Verdict {
    pub fn new(c: &Checkout) -> Self {
        Self { files: read_files(c), endings: BTreeMap::new() }
    }

    /// The faults of one round.
    pub fn judge(&mut self, c: &Checkout, records: &[Record]) -> Vec<String> {
        let before = std::mem::replace(&mut self.files, read_files(c));
        let present: HashSet<_> = self.files.values().flatten().collect();
        let effective: Vec<_> = records.iter().filter(|record| record.ending != Ending::Refused).collect();
        let any_moved = effective.iter().any(|record| record.moves_to.is_some());
        let is_lost = |file: &str, line: &String| {
            let reaches = |record: &Record| record.file == file || any_moved;
            !present.contains(line) && !effective.iter().any(|record| reaches(record) && record.gives_up.contains(line))
        };
        let mut faults = Vec::new();
        for (file, lines) in &before {
            faults.extend(lines.iter().filter(|line| is_lost(file, line)).map(|line| format!("{file} lost `{line}`")));
        }
        for record in records {
            *self.endings.entry(record.ending).or_default() += 1;
            let Some(line) = &record.adds else { continue };
            match record.ending {
                Ending::Done if is_lost(record.file, line) => {
                    faults.push(format!("`{line}` is lost: {record}"));
                }
                Ending::Refused if present.contains(line) => faults.push(format!("left a trace: {record}")),
                _ => {}
            }
        }
        faults.extend(self.wrong_authors(c, records));
        faults
    }

    /// A line written in this round is its writer's.
    fn wrong_authors(&self, c: &Checkout, records: &[Record]) -> Vec<String> {
        let mut faults = Vec::new();
        for (file, lines) in self.files.iter().filter(|(_, lines)| !lines.is_empty()) {
            let owners = c.owners(file);
            for record in records {
                let Some(index) = lines.iter().position(|line| Some(line) == record.adds.as_ref()) else { continue };
                if !owners.contains(&format!("{} {}", index + 1, record.agent)) {
                    faults.push(format!("{file}:{} has the wrong author: {record}\n{owners:?}", index + 1));
                }
            }
        }
        faults
    }
}
