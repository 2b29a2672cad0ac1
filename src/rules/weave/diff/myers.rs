//! Myers's search for the fewest edits, with a limit on how far it looks ahead.

/// Calls `keep` with each pair of common items, in no order. The pairs are the most there can be if
/// `foresight` edits suffice. Otherwise it settles for the path that got furthest and starts again
/// there, so it takes `foresight` steps for each item at worst.
pub(super) fn common(old: &[u32], new: &[u32], foresight: usize, mut keep: impl FnMut(usize, usize)) {
    let (mut start, mut paths) = ((0, 0), Vec::new());
    while start.0 < old.len() && start.1 < new.len() {
        paths.clear();
        let mut round = Round { old: &old[start.0..], new: &new[start.1..], paths: &mut paths };
        let mut path = round.search(foresight.max(1));
        let end = path.end();
        while let Some((from, before)) = round.extension(path.edits, path.insertions) {
            (from.x..path.x).zip(from.end().1..).for_each(|(a, b)| keep(start.0 + a, start.1 + b));
            let Some(before) = before else { break };
            path = before;
        }
        start = (start.0 + end.0, start.1 + end.1);
    }
}

#[derive(Clone, Copy, Default)]
struct Path {
    edits: usize,
    insertions: usize,
    /// How many old items it has passed.
    x: usize,
}

impl Path {
    fn end(self) -> (usize, usize) {
        (self.x, self.x + 2 * self.insertions - self.edits)
    }
}

struct Round<'a> {
    old: &'a [u32],
    new: &'a [u32],
    /// How far the best path gets, for each number of edits and then each number of insertions among them.
    paths: &'a mut Vec<Option<u32>>,
}

impl Round<'_> {
    /// The path that gets to the end, or else furthest.
    fn search(&mut self, foresight: usize) -> Path {
        let progress = |path: Path| path.end().0 + path.end().1;
        let mut best = Path::default();
        for edits in 0..=foresight {
            for insertions in 0..=edits {
                let path = self.extension(edits, insertions).map(|(path, _)| {
                    let (x, y) = path.end();
                    Path { x: x + self.old[x..].iter().zip(&self.new[y..]).take_while(|(a, b)| a == b).count(), ..path }
                });
                self.paths.push(path.map(|path| path.x as u32));
                best = path.filter(|&path| progress(path) > progress(best)).unwrap_or(best);
                if best.end() == (self.old.len(), self.new.len()) {
                    return best;
                }
            }
        }
        best
    }

    /// The best path just after its last edit, and the one that it extends.
    fn extension(&self, edits: usize, insertions: usize) -> Option<(Path, Option<Path>)> {
        let Some(fewer) = edits.checked_sub(1) else { return Some((Path::default(), None)) };
        let known = |insertions: usize| {
            let x = self.paths[fewer * edits / 2 + insertions]?;
            Some(Path { edits: fewer, insertions, x: x as usize })
        };
        let deleting = if insertions < edits { known(insertions).filter(|path| path.x < self.old.len()) } else { None };
        let inserting = insertions.checked_sub(1).and_then(known).filter(|path| path.end().1 < self.new.len());
        let (x, before) = match (deleting, inserting) {
            (Some(deleting), Some(inserting)) if deleting.x < inserting.x => (inserting.x, inserting),
            (Some(deleting), _) => (deleting.x + 1, deleting),
            (None, inserting) => (inserting?.x, inserting?),
        };
        Some((Path { edits, insertions, x }, Some(before)))
    }
}
