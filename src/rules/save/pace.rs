//! Follows a draft through the file that it replaces, so that a save in many pieces is judged only a few times.

use memchr::memmem;

use super::target::Known;
use crate::rules::LIMITS;

/// How many bytes from the end of a draft are looked for in the old file.
const ENDING: usize = 256;

/// How far from where it is expected that ending is looked for.
const REACH: usize = 64 << 10;

#[derive(Debug)]
pub struct Pace {
    old: Vec<u8>,
    /// The offset in `old` at which the last line that the writer has seen ends.
    seen_end: usize,
    /// The offset in `old` that the draft has got to.
    place: usize,
    /// The draft's length after its last piece.
    followed: usize,
    /// The draft's length when it was last judged.
    judged: usize,
}

impl Pace {
    pub fn new(known: Known) -> Self {
        Self { old: known.bytes, seen_end: known.seen_end, place: 0, followed: 0, judged: 0 }
    }

    /// Takes in the draft's latest piece. One that only copies the middle of the old file needs no verdict, and
    /// one that may be the last always does, since its program may not hear of a later one.
    pub fn calls_for_verdict(&mut self, draft: &[u8]) -> bool {
        let piece = draft.get(self.followed..).unwrap_or_default();
        let is_copy = self.old.get(self.place..).is_some_and(|rest| rest.starts_with(piece));
        let expected = self.place + piece.len();
        let found = if is_copy { Some(expected) } else { self.find(draft, expected) };
        self.place = found.unwrap_or(expected);
        self.followed = draft.len();

        let may_be_last =
            found.is_some_and(|place| place == self.old.len() || (place >= self.seen_end && draft.ends_with(b"\n")));
        let is_due = draft.len() <= LIMITS.small_draft || draft.len() >= self.judged + self.judged / 4;
        let calls = may_be_last || (!is_copy && is_due);
        if calls {
            self.judged = draft.len();
        }
        calls
    }

    /// Finds the offset in the old file that the draft's end matches. Repeated text counts as the last of its kind.
    fn find(&self, draft: &[u8], expected: usize) -> Option<usize> {
        let ending = &draft[draft.len().saturating_sub(ENDING)..];
        for end in [self.old.len(), self.seen_end] {
            if self.old[..end].ends_with(ending) {
                return Some(end);
            }
        }
        let from = expected.min(self.old.len()).saturating_sub(REACH);
        let near = &self.old[from..self.old.len().min(expected + REACH)];
        memmem::rfind(near, ending).map(|at| from + at + ending.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(count: usize) -> Vec<u8> {
        (0..count).flat_map(|row| format!("row {row}\n").into_bytes()).collect()
    }

    /// The lengths at which a draft that arrives in such pieces is judged.
    fn verdicts(old: &[u8], seen_end: usize, new: &[u8], piece: usize) -> Vec<usize> {
        let mut pace = Pace::new(Known { bytes: old.to_vec(), seen_end });
        let lengths = (piece..new.len()).step_by(piece).chain([new.len()]);
        lengths.filter(|&length| pace.calls_for_verdict(&new[..length])).collect()
    }

    #[test]
    fn one_change_is_judged_where_it_is_and_at_the_end() {
        let old = rows(100_000);
        let new = [b"new\n", &old[..]].concat();
        assert_eq!(verdicts(&old, old.len(), &new, 8192), [8192, new.len()]);
    }

    #[test]
    fn a_stale_copy_is_judged_where_the_lines_that_its_writer_knows_end() {
        let known = rows(100_000);
        let old = [&known[..], b"unseen\n"].concat();
        assert_eq!(verdicts(&old, known.len(), &known, 4092), [known.len()]);
    }

    #[test]
    fn a_file_that_changes_all_over_is_judged_a_bounded_number_of_times() {
        let new = rows(1_000_000).to_ascii_uppercase();
        let old = rows(1_000_000);
        assert!(verdicts(&old, old.len(), &new, 8192).len() < 60);
    }
}
