//! Myers's search for the fewest edits, with a limit on how far it looks ahead.

/// Calls `keep` with each pair of common items, in no order. The pairs are the most there can be if
/// `foresight` edits suffice. Otherwise it settles for the path that got furthest and starts again
/// there, so it takes `foresight` steps for each item at worst.
pub(super) fn common(old: &[u32], new: &[u32], foresight: usize, mut keep: impl FnMut(usize, usize)) {
    let mut old_start = 0;
    let mut new_start = 0;
    let mut paths = Vec::new();
    while old_start < old.len() && new_start < new.len() {
        paths.clear();
        let mut round = Round { old: &old[old_start..], new: &new[new_start..], paths: &mut paths };
        let best = round.search(foresight.max(1));
        // The path is walked backwards, from each run of common items to the one before it.
        let mut path = best;
        while let Some(Extension { after_edit, before_edit }) = round.extension(path.edits, path.insertions) {
            for (x, y) in (after_edit.x..path.x).zip(after_edit.y()..) {
                keep(old_start + x, new_start + y);
            }
            let Some(before_edit) = before_edit else { break };
            path = before_edit;
        }
        old_start += best.x;
        new_start += best.y();
    }
}

#[derive(Clone, Copy, Default)]
struct Path {
    edits: usize,
    insertions: usize,
    /// The path has passed this many old items.
    x: usize,
}

impl Path {
    /// Counts the new items that the path has passed.
    fn y(self) -> usize {
        self.x + 2 * self.insertions - self.edits
    }

    fn progress(self) -> usize {
        self.x + self.y()
    }
}

/// A path on both sides of its last edit. A path with no edits has nothing before that.
struct Extension {
    after_edit: Path,
    before_edit: Option<Path>,
}

struct Round<'a> {
    old: &'a [u32],
    new: &'a [u32],
    /// This has the `x` of the best path, for each number of edits and then each number of insertions among them.
    paths: &'a mut Vec<Option<u32>>,
}

impl Round<'_> {
    /// Finds the path that gets to the end, or else the one that gets furthest.
    fn search(&mut self, foresight: usize) -> Path {
        let mut best = Path::default();
        for edits in 0..=foresight {
            for insertions in 0..=edits {
                let Some(Extension { after_edit: mut path, .. }) = self.extension(edits, insertions) else {
                    self.paths.push(None);
                    continue;
                };
                let common = self.old[path.x..].iter().zip(&self.new[path.y()..]).take_while(|(a, b)| a == b).count();
                path.x += common;
                self.paths.push(Some(path.x as u32));
                if path.progress() > best.progress() {
                    best = path;
                }
                if best.x == self.old.len() && best.y() == self.new.len() {
                    return best;
                }
            }
        }
        best
    }

    /// Looks up a path that the search has already found.
    fn known(&self, edits: usize, insertions: usize) -> Option<Path> {
        let x = self.paths[edits * (edits + 1) / 2 + insertions]?;
        Some(Path { edits, insertions, x: x as usize })
    }

    /// Finds the best path with these counts, from the paths that have one edit fewer.
    fn extension(&self, edits: usize, insertions: usize) -> Option<Extension> {
        if edits == 0 {
            return Some(Extension { after_edit: Path::default(), before_edit: None });
        }
        let mut deleting = None;
        if insertions < edits {
            deleting = self.known(edits - 1, insertions).filter(|path| path.x < self.old.len());
        }
        let mut inserting = None;
        if insertions > 0 {
            inserting = self.known(edits - 1, insertions - 1).filter(|path| path.y() < self.new.len());
        }
        let (x, before) = match (deleting, inserting) {
            (Some(deleting), Some(inserting)) if deleting.x < inserting.x => (inserting.x, inserting),
            (Some(deleting), _) => (deleting.x + 1, deleting),
            (None, Some(inserting)) => (inserting.x, inserting),
            (None, None) => return None,
        };
        Some(Extension { after_edit: Path { edits, insertions, x }, before_edit: Some(before) })
    }
}
