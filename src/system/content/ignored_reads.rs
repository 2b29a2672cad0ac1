//! The ignored files that have lately been read, by which a new file is known for a copy of one.
//!
//! Programs copy in too many ways to follow, so the content decides: `cp`, `sed -i.bak`, `cat > FILE` and an edit tool's
//! temporary file all read the original first, and write most of its lines. What `tar`, `gzip` or a filter makes of a
//! file looks nothing like it, and is known by the program's having been told to read that file.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::Content;
use crate::rules::weave::{Body, diff};
use crate::rules::{LIMITS, RepoPath};
use crate::system::caller::Caller;
use crate::system::clock;

const MAX_READS: usize = 64;

struct Read {
    path: RepoPath,
    reader: Arc<Caller>,
    at: Instant,
    /// The thread that opened it, until that opens another file to read.
    thread: Option<u32>,
}

impl Read {
    /// Whether it was made for a file that this writer opened at that time.
    fn was_made_for(&self, writer: &Caller, opened: Instant) -> bool {
        let is_own = self.reader.process.id == writer.process.id;
        if self.at < opened {
            // An earlier read counts only if its thread has read nothing else since.
            return is_own && self.thread.is_some();
        }
        let command = self.reader.origin.chain.first();
        is_own || (command.is_some() && command == writer.origin.chain.first())
    }

    /// Whether one of the reader's arguments names the file, or a folder that it is in.
    fn was_asked_for(&self) -> bool {
        let mut path = self.path.clone();
        while !path.is_root() {
            if self.reader.process.args.iter().skip(1).any(|arg| path.may_be_named_by(arg)) {
                return true;
            }
            path = path.parent();
        }
        false
    }
}

/// The oldest read comes first. Take its lock after all the others.
#[derive(Default)]
pub struct IgnoredReads(Mutex<VecDeque<Read>>);

impl IgnoredReads {
    pub fn note(&self, path: &RepoPath, reader: Arc<Caller>, tid: u32) {
        let mut reads = self.0.lock();
        reads.retain(|read| read.path != *path || !read.reader.shares_session_with(&reader));
        if reads.len() >= MAX_READS {
            reads.pop_front();
        }
        reads.push_back(Read { path: path.clone(), reader, at: clock::now(), thread: Some(tid) });
    }

    /// Call this first whenever a thread opens any file to read it.
    pub fn note_any(&self, tid: u32) {
        for read in self.0.lock().iter_mut().filter(|read| read.thread == Some(tid)) {
            read.thread = None;
        }
    }

    /// The files that go into what this writer writes through a handle that it opened at that time, in whatever form.
    /// A program was given them by name, and read them last before it made the new file, or while that was open.
    pub fn fed_to(&self, writer: &Caller, opened: Instant) -> Vec<RepoPath> {
        let reads = self.0.lock();
        let fed = reads.iter().filter(|read| read.was_made_for(writer, opened) && read.was_asked_for());
        fed.map(|read| read.path.clone()).collect()
    }

    /// The files that the writer's session has lately read, the latest first.
    pub fn by(&self, writer: &Caller) -> Vec<RepoPath> {
        let reads = self.0.lock();
        let lately = reads.iter().rev().take_while(|read| clock::since(read.at) < LIMITS.one_command);
        lately.filter(|read| read.reader.shares_session_with(writer)).map(|read| read.path.clone()).collect()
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
