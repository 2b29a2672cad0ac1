//! Follows imports from the statements that had them to those that have them after sorting, merging or splitting.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::imports::Import;

/// Some statements of the old text and some of the new, which hold the same imports between them.
#[derive(Debug, Default)]
pub struct Regrouping {
    pub old: Vec<RangeInclusive<usize>>,
    pub new: Vec<RangeInclusive<usize>>,
    /// Each link is the line that has an import in the old text, and the one that has it in the new.
    pub links: Vec<(usize, usize)>,
}

/// The derived order puts the old text's statements first, and each text's from the top.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Statement {
    is_new: bool,
    first: usize,
    last: usize,
}

fn statement(is_new: bool, import: &Import) -> Statement {
    Statement { is_new, first: *import.statement.start(), last: *import.statement.end() }
}

pub fn regroupings(old: &[Import], new: &[Import]) -> Vec<Regrouping> {
    let mut copies = FxHashMap::<u64, [Vec<&Import>; 2]>::default();
    for (side, imports) in [old, new].into_iter().enumerate() {
        for import in imports.iter().filter(|import| !import.is_aside) {
            copies.entry(import.key).or_default()[side].push(import);
        }
    }
    let mut neighbours = BTreeMap::<Statement, Vec<(Statement, (usize, usize))>>::new();
    for [before, after] in copies.values() {
        // Copies pair off in order, and any that are left over were merged into the last.
        for (index, from) in before.iter().enumerate() {
            let Some(to) = after.get(index).or(after.last()) else { break };
            let link = (from.line, to.line);
            neighbours.entry(statement(false, from)).or_default().push((statement(true, to), link));
            neighbours.entry(statement(true, to)).or_default().push((statement(false, from), link));
        }
    }

    let mut all = Vec::new();
    let mut visited = BTreeSet::new();
    for &start in neighbours.keys() {
        let mut regrouping = Regrouping::default();
        let mut waiting = BTreeSet::from([start]);
        while let Some(next @ Statement { is_new, first, last }) = waiting.pop_first() {
            if !visited.insert(next) {
                continue;
            }
            waiting.extend(neighbours[&next].iter().map(|(other, _)| *other));
            if is_new {
                regrouping.new.push(first..=last);
            } else {
                regrouping.old.push(first..=last);
                regrouping.links.extend(neighbours[&next].iter().map(|(_, link)| *link));
            }
        }
        if !regrouping.links.is_empty() {
            regrouping.links.sort_unstable();
            all.push(regrouping);
        }
    }
    all
}
