//! The ignored files that have lately been read, by which a new file is known for a copy of one.
//!
//! Programs copy in too many ways to follow, so the content decides: `cp`, `sed -i.bak`, `cat > FILE` and an edit tool's
//! temporary file all read the original first, and write most of its lines. What `tar`, `gzip` or a filter makes of a
//! file looks nothing like it, and is known by the program's having been told to read that file.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::Content;
use crate::rules::RepoPath;
use crate::rules::weave::{Body, diff};
use crate::system::caller::Caller;

const MAX_READS: usize = 64;

/// How long after a read a session may still write what it was shown.
const LATELY: Duration = Duration::from_secs(600);

/// Lines of fewer bytes together may be alike by chance.
const TELLING: usize = 16;

struct Read {
    path: RepoPath,
    reader: Arc<Caller>,
    at: Instant,
    /// The thread that opened it, until that opens another file to read.
    thread: Option<u32>,
}

/// Oldest first. Take its lock after all the others.
#[derive(Default)]
pub struct IgnoredReads(Mutex<VecDeque<Read>>);

impl IgnoredReads {
    pub fn note(&self, path: &RepoPath, reader: Arc<Caller>, tid: u32) {
        let mut reads = self.0.lock();
        reads.retain(|read| read.path != *path || !read.reader.shares_session_with(&reader));
        if reads.len() >= MAX_READS {
            reads.pop_front();
        }
        reads.push_back(Read { path: path.clone(), reader, at: Instant::now(), thread: Some(tid) });
    }

    /// Comes first at every open, of whatever file.
    pub fn note_any(&self, tid: u32) {
        for read in self.0.lock().iter_mut().filter(|read| read.thread == Some(tid)) {
            read.thread = None;
        }
    }

    /// The files that go into what this writer writes through a handle that it opened at that time, in whatever form.
    /// A program was given them by name, and read them last before it made the new file, or while that was open.
    pub fn fed_to(&self, writer: &Caller, opened: Instant) -> Vec<RepoPath> {
        let is_fed = |read: &&Read| {
            let reader = &read.reader;
            let is_own = reader.process.id == writer.process.id;
            let is_beside = reader.origin.chain.first().is_some_and(|first| writer.origin.chain.first() == Some(first));
            let was_read_for_it = if read.at >= opened { is_own || is_beside } else { is_own && read.thread.is_some() };
            let folders = std::iter::successors(Some(read.path.clone()), |path| Some(path.parent()));
            let mut names = folders.take_while(|path| !path.is_root());
            was_read_for_it && names.any(|path| reader.process.args.iter().skip(1).any(|it| path.may_be_named_by(it)))
        };
        self.0.lock().iter().filter(is_fed).map(|read| read.path.clone()).collect()
    }

    /// Those of the writer's session, the latest first.
    pub fn by(&self, writer: &Caller) -> Vec<RepoPath> {
        let reads = self.0.lock();
        let lately = reads.iter().rev().take_while(|read| read.at.elapsed() < LATELY);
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
    let copy = telling_lines(copy);
    let original = telling_lines(original);
    let shared = size(copy.intersection(&original));
    let is_edit = shared > 0 && 2 * shared >= size(copy.iter()).max(size(original.iter()));
    is_edit || (shared >= TELLING && (copy.is_subset(&original) || original.is_subset(&copy)))
}

fn telling_lines(text: &[u8]) -> FxHashSet<&[u8]> {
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
