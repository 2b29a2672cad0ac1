//! The parts of a patch that change only spacing or a trailing comma. Their lines keep their owners, whoever
//! makes them. A quick look at the words finds the candidates, and the file's language has the last say.

use std::cell::LazyCell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::diff::words;
use super::{Author, Credit, Hunk, LineId, Origin, Patch, Weave};

/// For each hunk of a patch, what of it is tidying.
pub struct Tidying(Vec<Tidied>);

#[derive(PartialEq)]
enum Tidied {
    Whole,
    /// Indexes of a removed line and of the added line that it is. Beside other changes, indentation has a meaning.
    Lines(Vec<(usize, usize)>),
}

/// Whether two runs of lines differ in no more than spacing and commas at their lines' ends.
pub fn reads_the_same<'a>(old: impl Iterator<Item = &'a [u8]>, new: impl Iterator<Item = &'a [u8]>) -> bool {
    fn marked(line: &[u8]) -> impl Iterator<Item = (&[u8], bool)> {
        let line = line.trim_ascii_end();
        let (rest, comma) = line.split_at(line.len() - usize::from(line.ends_with(b",")));
        words(rest).map(|word| (word, false)).chain(words(comma).map(|comma| (comma, true)))
    }
    let (mut old, mut new) = (old.flat_map(marked).peekable(), new.flat_map(marked).peekable());
    loop {
        match (old.peek(), new.peek()) {
            (None, None) => return true,
            (Some(a), Some(b)) if a.0 == b.0 => _ = (old.next(), new.next()),
            (Some((_, true)), _) => _ = old.next(),
            (_, Some((_, true))) => _ = new.next(),
            _ => return false,
        }
    }
}

fn indentation(line: &[u8]) -> &[u8] {
    let line = line.trim_ascii_end();
    &line[..line.len() - line.trim_ascii_start().len()]
}

/// A line's ending is no spacing: a branch would get lines of both kinds.
fn is_dos(line: &[u8]) -> bool {
    line.ends_with(b"\r\n")
}

fn is_respaced(before: &[u8], after: &[u8]) -> bool {
    indentation(before) == indentation(after)
        && is_dos(before) == is_dos(after)
        && reads_the_same([before].into_iter(), [after].into_iter())
}

pub(super) fn has_comma(line: &[u8]) -> bool {
    line.trim_ascii_end().ends_with(b",")
}

fn sides(hunk: &Hunk) -> (impl Iterator<Item = &[u8]>, impl Iterator<Item = &[u8]>) {
    (hunk.removed.iter().map(|line| &line.text[..]), hunk.added.iter().map(|line| &line.text[..]))
}

fn is_filled(line: &&[u8]) -> bool {
    !line.trim_ascii().is_empty()
}

impl Weave {
    /// `may_tidy` is asked about each line that would go or come back, and whether the whole patch is tidying.
    pub fn tidying(&self, patch: &Patch, may_tidy: impl Fn(LineId, bool) -> bool) -> Tidying {
        let has_lines = self.byte_len().is_some() && patch.before.exists && patch.after.exists;
        let rewrite = LazyCell::new(|| self.rewrite_by(patch));
        let layouts = LazyCell::new(|| rewrite.layouts());
        let means_the_same = |old: Range<usize>, new: Range<usize>| layouts.0.means_the_same(old, &layouts.1, new);

        let mut wholes = Vec::new();
        for (hunk, new_at) in patch.placed_hunks() {
            // Blank lines at the end are in no string, and an append must not read the whole file.
            let is_blank_end = hunk.at == self.live.len() && !sides(hunk).1.any(|line| is_filled(&line));
            let old = hunk.at..hunk.at + hunk.removed.len();
            let new = new_at..new_at + hunk.added.len();
            wholes.push(has_lines && self.only_tidies(hunk) && (is_blank_end || means_the_same(old, new)));
        }
        let is_all = !wholes.contains(&false);

        let mut tidied = Vec::new();
        for ((hunk, new_at), is_whole) in patch.placed_hunks().zip(wholes) {
            let ids = &self.live[hunk.at..][..hunk.removed.len()];
            if is_whole && ids.iter().copied().chain(hunk.revived()).all(|id| may_tidy(id, is_all)) {
                tidied.push(Tidied::Whole);
                continue;
            }
            let mut pairs: Vec<(usize, usize)> = Vec::new();
            for (old, new) in self.earlier_forms(hunk, |id| may_tidy(id, false)) {
                if has_lines
                    && pairs.last().is_none_or(|(last, _)| *last < old)
                    && is_respaced(&hunk.removed[old].text, &hunk.added[new].text)
                    && may_tidy(ids[old], false)
                    && means_the_same(hunk.at + old..hunk.at + old + 1, new_at + new..new_at + new + 1)
                {
                    pairs.push((old, new));
                }
            }
            tidied.push(Tidied::Lines(pairs));
        }
        Tidying(tidied)
    }

    /// Indexes of a removed line and of the added line that takes its place. A line that comes back may be the earlier
    /// form of one that goes.
    fn earlier_forms(&self, hunk: &Hunk, may_return: impl Fn(LineId) -> bool) -> Vec<(usize, usize)> {
        let mut replacers = FxHashMap::default();
        if hunk.revived().next().is_some() {
            for (index, &id) in self.live[hunk.at..][..hunk.removed.len()].iter().enumerate() {
                if let Some(earlier) = self.line(id).replaces() {
                    replacers.insert(earlier, index);
                }
            }
        }
        let mut pairs = Vec::new();
        for (new, added) in hunk.added.iter().enumerate() {
            match added.origin {
                Origin::Replaces(old) => pairs.push((old, new)),
                Origin::Revives(id) if may_return(id) => pairs.extend(replacers.get(&id).map(|&old| (old, new))),
                _ => {}
            }
        }
        pairs
    }

    /// Lines of two owners that are joined or split could stay only one's.
    fn only_tidies(&self, hunk: &Hunk) -> bool {
        let keeps_lines = || sides(hunk).0.filter(is_filled).count() == sides(hunk).1.filter(is_filled).count();
        let keeps_endings = || {
            let endings = |lines: &mut dyn Iterator<Item = &[u8]>| {
                lines.fold(0, |kinds, line| kinds | 1 << u8::from(is_dos(line)))
            };
            hunk.removed.is_empty() || endings(&mut sides(hunk).1) & !endings(&mut sides(hunk).0) == 0u8
        };
        let has_one_owner = || {
            let mut owners = self.owners_in(hunk);
            owners.next().is_none_or(|first| owners.all(|other| other.author == first.author))
        };
        reads_the_same(sides(hunk).0, sides(hunk).1) && keeps_endings() && (keeps_lines() || has_one_owner())
    }

    /// Of the uncommitted lines that a hunk removes, or goes between.
    fn owners_in(&self, hunk: &Hunk) -> impl Iterator<Item = Credit> {
        let lines = self.live[hunk.at..][..hunk.removed.len()]
            .iter()
            .copied()
            .chain(self.enclosure(hunk).into_iter().flatten());
        lines.filter_map(|id| self.uncommitted_credit(id))
    }

    /// Committed lines stay nobody's, unless the change may be more than it looks: an indentation, or a part of other work.
    pub fn credit_tidying(&self, patch: &mut Patch, Tidying(tidied): &Tidying, author: &Author) {
        let is_anothers = |hunk: &Hunk| self.owners_in(hunk).any(|credit| credit.author != author.session);
        let indents = |hunk: &Hunk| {
            let (old, new) = sides(hunk);
            !old.filter(is_filled).map(indentation).eq(new.filter(is_filled).map(indentation))
        };
        let is_sweep = tidied.iter().all(|tidied| *tidied == Tidied::Whole)
            && (patch.hunks.iter().any(is_anothers) || !patch.hunks.iter().any(indents));
        let keeps_owners = |(hunk, tidied): &(&mut Hunk, &Tidied)| {
            **tidied == Tidied::Whole
                && (is_anothers(hunk) || (is_sweep && !hunk.removed.is_empty() && hunk.fresh() > 0))
        };
        let (own, mut kept) = (patch.credit, Vec::new());
        // These groups are numbered from the other end.
        let mut groups = (0..u32::MAX).rev();
        for (hunk, tidied) in patch.hunks.iter_mut().zip(tidied) {
            if let Tidied::Lines(pairs) = tidied {
                for &(old, new) in pairs {
                    let is_comma = has_comma(&hunk.removed[old].text) != has_comma(&hunk.added[new].text);
                    let credit = match self.uncommitted_credit(self.live[hunk.at + old]) {
                        None if is_comma => Credit { reformat: groups.next(), ..own },
                        Some(credit) if credit.author != author.session || credit.reformat.is_some() => credit,
                        _ => continue,
                    };
                    (hunk.removed[old].credit, hunk.added[new].credit) = (credit, credit);
                }
            }
            kept.extend(Some((hunk, tidied)).filter(keeps_owners).map(|(hunk, _)| hunk));
        }
        self.keep_owners(&mut kept, own);
        kept.into_iter().for_each(|hunk| self.give_back(hunk, author));
    }
}

impl Tidying {
    /// The patch without its tidying, for a verdict and never to be applied. `None` where it has none.
    pub fn rest(&self, patch: &Patch) -> Option<Patch> {
        if self.0.iter().all(|tidied| *tidied == Tidied::Lines(Vec::new())) {
            return None;
        }
        let mut hunks = Vec::new();
        for (hunk, tidied) in patch.hunks.iter().zip(&self.0) {
            let Tidied::Lines(pairs) = tidied else { continue };
            let mut next = (0, 0);
            for &(old, new) in pairs.iter().chain([&(hunk.removed.len(), hunk.added.len())]) {
                if next != (old, new) {
                    let (removed, added) = (hunk.removed[next.0..old].to_vec(), hunk.added[next.1..new].to_vec());
                    hunks.push(Hunk { at: hunk.at + next.0, removed, added });
                }
                next = (old + 1, new + 1);
            }
        }
        Some(Patch { hunks, before: patch.before.clone(), after: patch.after.clone(), credit: patch.credit })
    }
}
