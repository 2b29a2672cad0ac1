//! The ignored files that have lately been read, by which a new file is known for a copy of one.
//!
//! Programs copy in too many ways to follow, so the content decides: `cp`, `sed -i.bak`, `cat > FILE` and an edit tool's
//! temporary file all read the original first, and write most of its lines. What `tar`, `gzip` or a filter makes of a
//! file looks nothing like it, and is known by the program's having been told to read that file, or by its pipeline.

use std::collections::VecDeque;
use std::time::Instant;

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::Content;
use crate::rules::weave::{Body, diff};
use crate::rules::{LIMITS, RepoPath, Result, Time};
use crate::system::caller::{Caller, Callers, Identity, ProcessId};
use crate::system::clock;
use crate::system::memo::{Inherited, Memo, Topic};

const MAX_READS: usize = 64;

struct Read {
    facts: Facts,
    at: Instant,
    memo: Memo,
}

/// What the next daemon is told of a read.
#[derive(Serialize, Deserialize)]
struct Facts {
    path: RepoPath,
    time: Time,
    reader: ProcessId,
    identity: Identity,
    /// The first process of the reader's command.
    command: Option<ProcessId>,
    /// One of the reader's arguments names the file, or a folder that it is in.
    was_asked_for: bool,
    /// The reader is a shell, which may have opened the file for a `<`.
    is_shells: bool,
    /// The thread that opened it, until that opens another file to read.
    thread: Option<u32>,
    /// The later stages of the reader's pipeline, once they have been looked for.
    stages: Option<Vec<ProcessId>>,
    /// The files that a program has written while this one was its standard input.
    outputs: Vec<RepoPath>,
}

impl Read {
    fn new(facts: Facts, at: Instant) -> Self {
        Self { memo: Memo::of(Topic::IgnoredRead, &facts), facts, at }
    }

    fn update(&mut self, change: impl FnOnce(&mut Facts)) {
        change(&mut self.facts);
        self.memo.set(Topic::IgnoredRead, &self.facts);
    }

    /// Whether it was made for the file at `path`, which this writer opened at that time.
    fn was_made_for(&self, path: &RepoPath, writer: &Caller, opened: Instant) -> bool {
        let facts = &self.facts;
        let chain = &writer.origin.chain;
        let is_downstream = facts.stages().iter().any(|stage| *stage == writer.process.id || chain.contains(stage));
        if is_downstream || (facts.outputs.contains(path) && facts.is_in_command_of(writer)) {
            return true;
        }
        let is_own = facts.reader == writer.process.id;
        if !facts.was_asked_for {
            return facts.is_shells && is_own && self.at >= opened;
        }
        if self.at < opened {
            // An earlier read counts only if its thread has read nothing else since.
            return is_own && facts.thread.is_some();
        }
        is_own || facts.is_in_command_of(writer)
    }
}

impl Facts {
    fn stages(&self) -> &[ProcessId] {
        self.stages.as_deref().unwrap_or_default()
    }

    fn is_in_command_of(&self, caller: &Caller) -> bool {
        self.command.is_some() && self.command.as_ref() == caller.origin.chain.first()
    }

    /// Whether the reader may well print the file.
    fn may_be_passed_on(&self) -> bool {
        self.was_asked_for || self.is_shells
    }
}

fn was_asked_for(reader: &Caller, path: &RepoPath) -> bool {
    let mut path = path.clone();
    while !path.is_root() {
        if reader.process.args.iter().skip(1).any(|arg| path.may_be_named_by(arg)) {
            return true;
        }
        path = path.parent();
    }
    false
}

/// The oldest read comes first. Take its lock after all the others.
#[derive(Default)]
pub struct IgnoredReads(Mutex<VecDeque<Read>>);

impl IgnoredReads {
    pub fn inherit(&self, left: &Inherited) -> Result<()> {
        for facts in left.all::<Facts>(Topic::IgnoredRead)? {
            if let Some(at) = clock::now().checked_sub(facts.time.age()) {
                self.0.lock().push_back(Read::new(facts, at));
            }
        }
        Ok(())
    }

    /// Says whether [`Self::follow`] is due before the reader gets the file.
    pub fn note(&self, path: &RepoPath, reader: &Caller, tid: u32) -> bool {
        let mut facts = Facts {
            path: path.clone(),
            time: Time::now(),
            reader: reader.process.id,
            identity: reader.identity.clone(),
            command: reader.origin.chain.first().copied(),
            was_asked_for: was_asked_for(reader, path),
            is_shells: reader.habits.is_shell,
            thread: Some(tid),
            stages: None,
            outputs: Vec::new(),
        };
        let mut reads = self.0.lock();
        if facts.may_be_passed_on() {
            let mut earlier = reads.iter().rev().filter(|read| read.facts.reader == facts.reader);
            facts.stages = earlier.find_map(|read| read.facts.stages.clone());
        }
        let must_follow = facts.may_be_passed_on() && facts.stages.is_none();
        // A pipeline may still be at work on an earlier read.
        reads.retain(|read| {
            read.facts.path != *path || !reader.has_identity(&read.facts.identity) || !read.facts.stages().is_empty()
        });
        if reads.len() >= MAX_READS {
            let spare = reads.iter().position(|read| !read.facts.may_be_passed_on());
            reads.remove(spare.unwrap_or(0));
        }
        reads.push_back(Read::new(facts, clock::now()));
        must_follow
    }

    /// Notes which processes get what the reader prints. This may wait for a shell to start them.
    pub fn follow(&self, reader: &Caller) {
        let stages = reader.process.id.downstream().stages;
        for read in self.0.lock().iter_mut() {
            if read.facts.reader == reader.process.id && read.facts.may_be_passed_on() {
                read.update(|facts| facts.stages = Some(stages.clone()));
            }
        }
    }

    /// Call this first whenever a thread opens any file to read it.
    pub fn note_any(&self, tid: u32) {
        for read in self.0.lock().iter_mut().filter(|read| read.facts.thread == Some(tid)) {
            read.update(|facts| facts.thread = None);
        }
    }

    /// Call this before a tracked file is opened for writing, and before each write. Only then does it show that a shell's
    /// read was for a `<`.
    pub fn note_write(&self, callers: &Callers, tid: u32, path: impl FnOnce() -> Option<RepoPath>) {
        let may_be_input = |read: &Read| read.facts.is_shells && clock::since(read.at) < LIMITS.one_command;
        if !self.0.lock().iter().any(may_be_input) {
            return;
        }
        let writer = callers.identify(tid);
        if !self.0.lock().iter().any(|read| may_be_input(read) && read.facts.is_in_command_of(&writer)) {
            return;
        }
        let Some(input) = callers.standard_input(&writer) else { return };
        let Some(path) = path() else { return };
        for read in self.0.lock().iter_mut() {
            if read.facts.path == input && !read.facts.outputs.contains(&path) {
                read.update(|facts| facts.outputs.push(path.clone()));
            }
        }
    }

    /// Whether another ignored file goes, in whatever form, into what this writer writes at `path` through a handle that it
    /// opened at that time. A program was given that file by name or as its input, and either read it for this handle or
    /// printed it into the writer's pipeline.
    pub fn has_fed(&self, path: &RepoPath, writer: &Caller, opened: Instant) -> bool {
        self.0.lock().iter().any(|read| read.facts.path != *path && read.was_made_for(path, writer, opened))
    }

    /// The files that the writer's session has lately read, the latest first.
    pub fn by(&self, writer: &Caller) -> Vec<RepoPath> {
        let reads = self.0.lock();
        let lately = reads.iter().rev().take_while(|read| clock::since(read.at) < LIMITS.one_command);
        lately.filter(|read| writer.has_identity(&read.facts.identity)).map(|read| read.facts.path.clone()).collect()
    }
}

impl Content {
    /// Whether it is `original`, an edit of it, a part of it, or has all of it.
    pub fn is_copy_of(&self, original: &Self) -> bool {
        match (&self.snapshot.body, &original.snapshot.body) {
            (Body::Text(copy), Body::Text(original)) => shares_lines(copy, original),
            (Body::Whole(copy), Body::Whole(original)) => copy.split('@').next() == original.split('@').next(),
            _ => false,
        }
    }
}

fn shares_lines(copy: &[u8], original: &[u8]) -> bool {
    let copy = significant_lines(copy);
    let original = significant_lines(original);
    let shared = size(copy.intersection(&original));
    let is_edit = shared > 0 && 2 * shared >= size(copy.iter()).max(size(original.iter()));
    is_edit || (shared >= LIMITS.copied_lines && (copy.is_subset(&original) || original.is_subset(&copy)))
}

fn significant_lines(text: &[u8]) -> FxHashSet<&[u8]> {
    text.lines().map(<[u8]>::trim_ascii).filter(|line| diff::is_significant(line)).collect()
}

fn size<'a, 'b: 'a>(lines: impl Iterator<Item = &'a &'b [u8]>) -> usize {
    lines.map(|line| line.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::shares_lines;

    #[test]
    fn a_copy_has_most_of_the_lines_or_nothing_else() {
        let original = "MODE=dev\nPORT=80\nKEY=0123456789abcdef\n";
        for (copy, expected) in [
            (original, true),
            ("MODE=test\r\nPORT=80\r\nKEY=0123456789abcdef\r\n", true),
            ("KEY=0123456789abcdef\n", true),
            (&format!("{}{original}", "# a long comment, line after line\n# and another long one\n"), true),
            ("MODE=dev\nPORT=80\nKEY=\n", false),
            ("PORT=80\n", false),
            ("", false),
        ] {
            assert_eq!(shares_lines(copy.as_bytes(), original.as_bytes()), expected, "{copy:?}");
        }
    }
}
