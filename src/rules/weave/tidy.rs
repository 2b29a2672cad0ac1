//! Finds the parts of a patch that change only spacing or a trailing comma. Their lines keep their owners, whoever
//! makes them. A quick look at the words finds the candidates, and the file's language has the last say.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::diff::words;
use super::{Author, Credit, Hunk, LineId, Origin, Patch, Weave};

/// This says of each hunk of a patch what of it is tidying.
pub struct Tidying(Vec<Tidied>);

#[derive(PartialEq)]
enum Tidied {
    Whole,
    /// Each pair is the index of a removed line and that of the added line which it is. Their indentation is the same,
    /// since beside other changes it has a meaning.
    Lines(Vec<(usize, usize)>),
}

/// A word or a sign of a line.
struct Word<'a> {
    text: &'a [u8],
    is_trailing_comma: bool,
}

fn words_of(line: &[u8]) -> impl Iterator<Item = Word<'_>> {
    let line = line.trim_ascii_end();
    let (rest, comma) = line.split_at(line.len() - usize::from(line.ends_with(b",")));
    let comma = words(comma).map(|text| Word { text, is_trailing_comma: true });
    words(rest).map(|text| Word { text, is_trailing_comma: false }).chain(comma)
}

/// Whether two runs of lines differ in no more than spacing and commas at their lines' ends.
pub fn reads_the_same<'a>(old: impl Iterator<Item = &'a [u8]>, new: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut old = old.flat_map(words_of).peekable();
    let mut new = new.flat_map(words_of).peekable();
    loop {
        match (old.peek(), new.peek()) {
            (None, None) => return true,
            (Some(a), Some(b)) if a.text == b.text => {
                old.next();
                new.next();
            }
            (Some(word), _) if word.is_trailing_comma => {
                old.next();
            }
            (_, Some(word)) if word.is_trailing_comma => {
                new.next();
            }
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

fn is_filled(line: &&[u8]) -> bool {
    !line.trim_ascii().is_empty()
}

/// Whether each line that a hunk adds ends as one of those that it removes does, if it removes any.
fn keeps_line_endings(hunk: &Hunk) -> bool {
    let had_dos = hunk.removed_texts().any(is_dos);
    let had_unix = hunk.removed_texts().any(|line| !is_dos(line));
    hunk.removed.is_empty() || hunk.added_texts().all(|line| if is_dos(line) { had_dos } else { had_unix })
}

fn changes_indentation(hunk: &Hunk) -> bool {
    let old = hunk.removed_texts().filter(is_filled).map(indentation);
    let new = hunk.added_texts().filter(is_filled).map(indentation);
    !old.eq(new)
}

impl Weave {
    /// Finds what of a patch is tidying. `may_tidy` is asked about each line that would go or come back, and is told
    /// whether the whole patch is tidying.
    pub fn tidying(&self, patch: &Patch, may_tidy: impl Fn(LineId, bool) -> bool) -> Tidying {
        let has_lines = self.byte_len().is_some() && patch.before.exists && patch.after.exists;
        // Most patches have no candidate, so the file is only read once one turns up.
        let rewrite = LazyCell::new(|| self.rewrite_by(patch));
        let layouts = LazyCell::new(|| rewrite.layouts());

        let mut wholes = Vec::new();
        for (hunk, new_at) in patch.placed_hunks() {
            // Blank lines at the end are in no string, and an append must not read the whole file.
            let is_blank_end = hunk.at == self.live.len() && !hunk.added_texts().any(|line| is_filled(&line));
            let old = hunk.at..hunk.at + hunk.removed.len();
            let new = new_at..new_at + hunk.added.len();
            wholes.push(
                has_lines && self.only_tidies(hunk) && (is_blank_end || layouts.0.means_the_same(old, &layouts.1, new)),
            );
        }
        let is_all = !wholes.contains(&false);

        let mut tidied = Vec::new();
        for ((hunk, new_at), is_whole) in patch.placed_hunks().zip(wholes) {
            let ids = self.removed_by(hunk);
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
                    && layouts.0.means_the_same(
                        hunk.at + old..hunk.at + old + 1,
                        &layouts.1,
                        new_at + new..new_at + new + 1,
                    )
                {
                    pairs.push((old, new));
                }
            }
            tidied.push(Tidied::Lines(pairs));
        }
        Tidying(tidied)
    }

    /// Pairs the index of each removed line with that of the added line that takes its place. A line that comes back
    /// may be the earlier form of one that goes.
    fn earlier_forms(&self, hunk: &Hunk, may_return: impl Fn(LineId) -> bool) -> Vec<(usize, usize)> {
        let mut replacers = FxHashMap::default();
        if hunk.revived().next().is_some() {
            for (index, &id) in self.removed_by(hunk).iter().enumerate() {
                if let Some(earlier) = self.line(id).replaces() {
                    replacers.insert(earlier, index);
                }
            }
        }
        let mut pairs = Vec::new();
        for (new, added) in hunk.added.iter().enumerate() {
            match added.origin {
                Origin::Replaces(old) => pairs.push((old, new)),
                Origin::Revives(id) if may_return(id) => {
                    if let Some(&old) = replacers.get(&id) {
                        pairs.push((old, new));
                    }
                }
                _ => {}
            }
        }
        pairs
    }

    /// Whether a hunk looks like tidying, before the file's language is asked.
    fn only_tidies(&self, hunk: &Hunk) -> bool {
        if !reads_the_same(hunk.removed_texts(), hunk.added_texts()) || !keeps_line_endings(hunk) {
            return false;
        }
        if hunk.removed_texts().filter(is_filled).count() == hunk.added_texts().filter(is_filled).count() {
            return true;
        }
        // Lines of two owners that are joined or split could stay only one's.
        let mut owners = self.owners_in(hunk);
        owners.next().is_none_or(|first| owners.all(|other| other.author == first.author))
    }

    /// Gives the credits of the uncommitted lines that a hunk removes, or goes between.
    fn owners_in(&self, hunk: &Hunk) -> impl Iterator<Item = Credit> {
        let lines = self.removed_by(hunk).iter().copied().chain(self.enclosure(hunk).into_iter().flatten());
        lines.filter_map(|id| self.uncommitted_credit(id))
    }

    fn tidies_anothers_lines(&self, hunk: &Hunk, author: &Author) -> bool {
        self.owners_in(hunk).any(|credit| credit.author != author.session)
    }

    /// Leaves tidied lines with their owners. Committed lines stay nobody's, unless the change may be more than it
    /// looks: an indentation, or a part of other work.
    pub fn credit_tidying(&self, patch: &mut Patch, Tidying(tidied): &Tidying, author: &Author) {
        let is_only_tidying = tidied.iter().all(|tidied| *tidied == Tidied::Whole)
            && (patch.hunks.iter().any(|hunk| self.tidies_anothers_lines(hunk, author))
                || !patch.hunks.iter().any(changes_indentation));
        let own = patch.credit;
        let mut keeping_owners = Vec::new();
        // These groups are numbered down from the top, so that they can't meet those that `keep_owners` counts up.
        let mut groups = (0..u32::MAX).rev();
        for (hunk, tidied) in patch.hunks.iter_mut().zip(tidied) {
            let Tidied::Lines(pairs) = tidied else {
                let rewrites_lines = !hunk.removed.is_empty() && hunk.fresh() > 0;
                if self.tidies_anothers_lines(hunk, author) || (is_only_tidying && rewrites_lines) {
                    keeping_owners.push(hunk);
                }
                continue;
            };
            for &(old, new) in pairs {
                let is_comma = has_comma(&hunk.removed[old].text) != has_comma(&hunk.added[new].text);
                let credit = match self.uncommitted_credit(self.live[hunk.at + old]) {
                    None if is_comma => Credit { reformat: groups.next(), ..own },
                    Some(credit) if credit.author != author.session || credit.reformat.is_some() => credit,
                    _ => continue,
                };
                hunk.removed[old].credit = credit;
                hunk.added[new].credit = credit;
            }
        }
        self.keep_owners(&mut keeping_owners, own);
        for hunk in keeping_owners {
            self.give_back(hunk, author);
        }
    }
}

impl Tidying {
    /// Gives the patch without its tidying, or `None` if it has none. The result is for a verdict and must never be
    /// applied.
    pub fn rest(&self, patch: &Patch) -> Option<Patch> {
        if self.0.iter().all(|tidied| *tidied == Tidied::Lines(Vec::new())) {
            return None;
        }
        let mut hunks = Vec::new();
        for (hunk, tidied) in patch.hunks.iter().zip(&self.0) {
            let Tidied::Lines(pairs) = tidied else { continue };
            let mut next_old = 0;
            let mut next_new = 0;
            for &(old, new) in pairs.iter().chain([&(hunk.removed.len(), hunk.added.len())]) {
                if next_old != old || next_new != new {
                    let removed = hunk.removed[next_old..old].to_vec();
                    let added = hunk.added[next_new..new].to_vec();
                    hunks.push(Hunk { at: hunk.at + next_old, removed, added });
                }
                next_old = old + 1;
                next_new = new + 1;
            }
        }
        Some(Patch { hunks, before: patch.before.clone(), after: patch.after.clone(), credit: patch.credit })
    }
}
