//! ortak's own commands in the race: `try --keep`, the take-backs and `sync`.

use super::record::{Ending, Record};
use super::{Dice, FILES, LINE_END};
use crate::fixture::*;

/// The author of the lines that come with a sync.
pub const UPSTREAM: &str = "upstream";

/// How the commands say that others' work was in their way. They have changed nothing then.
const OBJECTIONS: [&str; 9] = [
    "the gate refused",
    "its files kept changing",
    "others have built on that work",
    "the work stays parked",
    "clashes with work",
    "is there now",
    "has been committed",
    "is half way through saving",
    "conflict",
];

/// How they say that the daemon died under them.
const INTERRUPTIONS: [&str; 2] = ["daemon was replaced", "connection abort"];

fn run(c: &Checkout, session: &str, script: &str) -> Record {
    let outcome = c.run(session, script);
    let says = |words: &[&str]| words.iter().any(|words| outcome.said().contains(words));
    let ending = match outcome.code {
        0 => Ending::Done,
        _ if says(&INTERRUPTIONS) => Ending::Cut,
        _ if says(&OBJECTIONS) => Ending::Refused,
        _ if says(&["sed: can't read"]) => Ending::Overtaken,
        _ => Ending::Failed,
    };
    Record { agent: session.to_owned(), how: script.to_owned(), ending, error: outcome.said(), ..Record::default() }
}

/// An agent that only ever adds lines, so that its take-backs may take nothing but those.
pub struct Commander {
    name: String,
    dice: Dice,
    written: usize,
}

impl Commander {
    pub fn new(name: String, dice: Dice) -> Self {
        Self { name, dice, written: 0 }
    }

    /// Adds a line, and then takes some of its work back.
    pub fn act(&mut self, c: &Checkout) -> Vec<Record> {
        let mut records = vec![self.keep_a_line(c)];
        match self.dice.below(6) {
            0 => records.push(self.take_back(c, "ortak undo")),
            1 => records.push(self.take_back(c, "ortak undo --all")),
            2 => records.push(self.take_back(c, "ortak rewind")),
            _ => records.extend(self.park_and_unpark(c)),
        }
        records
    }

    fn keep_a_line(&mut self, c: &Checkout) -> Record {
        self.written += 1;
        let line = format!("{} line {}{LINE_END}", self.name, self.written);
        let file = FILES[self.dice.below(FILES.len())];
        // An empty file has no first line, and then sed prints nothing.
        let script =
            format!("ortak try --with all --keep -- sed -i -e '1{{i {line}' -e 'w /dev/stdout' -e '}}' {file}");
        let record = run(c, &self.name, &format!("{script} | wc -c; exit $PIPESTATUS"));
        let found_nothing = record.error.starts_with("0\n");
        Record { file, adds: (!found_nothing).then_some(line), ..record }
    }

    fn take_back(&self, c: &Checkout, script: &str) -> Record {
        Record { takes_back: true, brings_back: true, ..run(c, &self.name, script) }
    }

    /// Where both go through, every line must be back.
    fn park_and_unpark(&self, c: &Checkout) -> Vec<Record> {
        let mut park = run(c, &self.name, "ortak park");
        let unpark = Record { brings_back: true, ..run(c, &self.name, "ortak unpark --keep-both") };
        if unpark.ending == Ending::Done {
            return vec![park, unpark];
        }
        park.takes_back = true;
        let mut records = vec![park, unpark];
        // Work that stayed parked would keep all later work from coming back.
        loop {
            let drop = self.take_back(c, &format!("ortak drop {}", self.name));
            let is_over = drop.ending != Ending::Cut;
            records.push(drop);
            if is_over {
                return records;
            }
        }
    }
}

/// A commit on top of `HEAD` that puts one line first in a file.
pub struct Upstream {
    file: &'static str,
    line: String,
}

impl Upstream {
    pub fn commit(c: &Checkout, round: u64, dice: &mut Dice) -> Self {
        let file = FILES[dice.below(FILES.len())];
        let line = format!("{UPSTREAM} line {round}{LINE_END}");
        let script = format!(
            "blob=$({{ echo '{line}'; git cat-file blob HEAD:{file} 2> /dev/null || :; }} | git hash-object -w --stdin)
            tree=$({{ git ls-tree HEAD | grep -vw {file}; printf '100644 blob %s\\t{file}\\n' $blob; }} | git mktree)
            git update-ref refs/remotes/origin/main $(git commit-tree -p HEAD -m upstream $tree)"
        );
        c.ok(HUMAN, script);
        Self { file, line }
    }

    pub fn sync(self, c: &Checkout) -> Record {
        let record = run(c, HUMAN, "ortak sync origin/main");
        Record { agent: UPSTREAM.to_owned(), file: self.file, adds: Some(self.line), ..record }
    }
}
