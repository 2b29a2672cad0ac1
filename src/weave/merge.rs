//! A three-way merge of lines in which, unlike in git's, changes that only touch don't conflict.

use std::ops::Range;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::diff::{self, Change};
use super::snapshot::{self, Part};
use super::{Body, Snapshot};

/// Lines of our side, by index, that the other side changed differently. `None` for the whole file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Clash(pub Option<Range<usize>>);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Side {
    Ours,
    Theirs,
}

/// With `keep_both`, unrelated insertions at one place both stay, theirs first.
pub fn merge(base: &Snapshot, ours: &Snapshot, theirs: &Snapshot, keep_both: bool) -> Result<Snapshot, Vec<Clash>> {
    merge_with([base, ours, theirs], None, |_, _, _| keep_both)
}

/// Settles each clash for the `winner`, if there is one. `keep_both` is asked about two insertions at one place: it
/// gets the index of our first line, our lines and theirs.
pub fn merge_with(
    [base, ours, theirs]: [&Snapshot; 3],
    winner: Option<Side>,
    keep_both: impl Fn(usize, &[&[u8]], &[&[u8]]) -> bool,
) -> Result<Snapshot, Vec<Clash>> {
    let whole_file = || match winner.ok_or_else(|| vec![Clash(None)])? {
        Side::Ours => Ok(ours.clone()),
        Side::Theirs => Ok(Snapshot { path: ours.path.clone(), ..theirs.clone() }),
    };
    let same = |a: &Snapshot, b: &Snapshot| (a.mode, &a.body) == (b.mode, &b.body);
    let sides = [base, ours, theirs].map(Snapshot::normalized);
    let [(base_shape, base_text), (our_shape, our_text), (their_shape, their_text)] = &sides;
    if ours.mode.is_none() != theirs.mode.is_none() && !same(base, ours) && !same(base, theirs) {
        return whole_file();
    }
    let mut shape = our_shape.clone();
    for part in
        [Part::Exists, Part::Mode, Part::Ending].into_iter().filter(|part| part.differs(base_shape, their_shape))
    {
        part.copy(their_shape, &mut shape);
    }
    let (old, our, their) = (
        snapshot::lines(&base.body, base_text),
        snapshot::lines(&ours.body, our_text),
        snapshot::lines(&theirs.body, their_text),
    );
    let has_lines = [base, ours, theirs].iter().all(|side| matches!(side.body, Body::Text(_)));
    let mut changes: Vec<_> = [(&our, false), (&their, true)]
        .into_iter()
        .flat_map(|(new, is_theirs)| diff::changes(&old, new).into_iter().map(move |change| (change, is_theirs)))
        .collect();
    changes.sort_by_key(|(change, is_theirs)| (change.old.start, change.old.end, !is_theirs));

    let (mut merged, mut clashes, mut next, mut rest) = (Vec::new(), Vec::new(), 0, &changes[..]);
    while let Some((first, _)) = rest.first() {
        let (mut span, mut length) = (first.old.clone(), 1);
        while let Some((change, _)) =
            rest.get(length).filter(|(change, _)| change.old.start < span.end || change.old == span || !has_lines)
        {
            (span.end, length) = (span.end.max(change.old.end), length + 1);
        }
        let (group, later) = rest.split_at(length);
        // What each side has in place of the span, if it changed any of it.
        let [our_span, their_span] = [false, true].map(|side| {
            let mut own = group.iter().filter(|(_, is_theirs)| *is_theirs == side).map(|(change, _)| change);
            let first: &Change = own.next()?;
            let last = own.next_back().unwrap_or(first);
            Some(first.new.start - (first.old.start - span.start)..last.new.end + (span.end - last.old.end))
        });
        merged.extend_from_slice(&old[next..span.start]);
        match (our_span.clone().map(|span| &our[span]), their_span.map(|span| &their[span])) {
            (Some(lines), None) | (None, Some(lines)) => merged.extend_from_slice(lines),
            (Some(a), Some(b)) if a == b || (span.is_empty() && contains(a, b)) => merged.extend_from_slice(a),
            (Some(a), Some(b)) if span.is_empty() && contains(b, a) => merged.extend_from_slice(b),
            (Some(a), Some(b))
                if has_lines
                    && base.mode.is_some()
                    && span.is_empty()
                    && !share_a_line(a, b)
                    && keep_both(our_span.as_ref().map_or(0, |it| it.start), a, b) =>
            {
                merged.extend(b.iter().chain(a))
            }
            _ if !has_lines => return whole_file(),
            (Some(lines), _) if winner == Some(Side::Ours) => merged.extend_from_slice(lines),
            (_, Some(lines)) if winner == Some(Side::Theirs) => merged.extend_from_slice(lines),
            _ => clashes.push(Clash(our_span)),
        }
        (next, rest) = (span.end, later);
    }
    merged.extend_from_slice(&old[next..]);
    if clashes.is_empty() { Ok(Snapshot::from_lines(&shape, merged.into_iter())) } else { Err(clashes) }
}

/// A blank line or a brace that happens to be among the other side's lines isn't the same change.
fn contains(whole: &[&[u8]], part: &[&[u8]]) -> bool {
    // Joined, they can be searched in linear time. Each line ends in a newline, so one in front anchors the match.
    let joined = |lines: &[&[u8]]| [&b"\n"[..], &lines.concat()].concat();
    part.iter().any(|line| diff::is_significant(line)) && memchr::memmem::find(&joined(whole), &joined(part)).is_some()
}

fn share_a_line(a: &[&[u8]], b: &[&[u8]]) -> bool {
    let worded: FxHashSet<_> = a.iter().filter(|line| diff::is_significant(line)).collect();
    b.iter().any(|line| worded.contains(line))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::weave::tests::file;

    /// One line for each character.
    fn merged(base: &str, ours: &str, theirs: &str) -> Option<String> {
        let [base, ours, theirs] = [base, ours, theirs]
            .map(|letters| file(letters.chars().flat_map(|letter| [letter, '\n']).collect::<String>()));
        let Body::Text(text) = merge(&base, &ours, &theirs, true).ok()?.body else { return None };
        String::from_utf8(text).ok().map(|text| text.replace('\n', ""))
    }

    #[test]
    fn changes_that_touch_or_agree_merge() {
        for (ours, theirs, both) in [
            ("aBcd", "abCd", "aBCd"),
            ("aBcd", "aBcD", "aBcD"),
            ("abcdxy", "abcdx", "abcdxy"),
            ("abxcd", "abycd", "abyxcd"),
            ("abxcd", "abd", "abxd"),
        ] {
            assert_eq!(merged("abcd", ours, theirs).as_deref(), Some(both));
        }
    }

    #[test]
    fn different_changes_to_one_line_clash() {
        for (ours, theirs) in [("aXcd", "aYcd"), ("acd", "aYcd"), ("abxcd", "ad"), ("abcdxy", "abcdxz")] {
            assert_eq!(merged("abcd", ours, theirs), None, "{ours} {theirs}");
        }
    }
}
