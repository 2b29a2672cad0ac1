//! Locks on paths. One on a folder covers all that is below it.
//!
//! A thread takes all the paths that it needs at once, and no more until it lets go, so none can wait in a circle.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::rules::RepoPath;

pub type Paths = BTreeSet<RepoPath>;

#[derive(Default)]
pub struct Locks {
    /// The threads that have their paths and those that wait, in order of arrival. None passes one that it overlaps.
    queue: Mutex<Vec<Arc<Paths>>>,
    freed: Condvar,
}

pub struct Lock<'a> {
    locks: &'a Locks,
    paths: Arc<Paths>,
}

/// Whether the path, or a folder above it, is among these.
fn covers(paths: &Paths, path: &RepoPath) -> bool {
    if paths.contains(path) {
        return true;
    }
    let mut folder = path.parent();
    while !paths.contains(&folder) {
        if folder.is_root() {
            return false;
        }
        folder = folder.parent();
    }
    true
}

fn overlap(a: &Paths, b: &Paths) -> bool {
    if a.len() > b.len() {
        return overlap(b, a);
    }
    a.iter().any(|path| {
        let mut sharing_prefix = b.range(path..).take_while(|other| other.as_bytes().starts_with(path.as_bytes()));
        covers(b, path) || sharing_prefix.any(|other| other.below(path).is_some())
    })
}

impl Locks {
    pub fn lock(&self, paths: Paths) -> Lock<'_> {
        let paths = Arc::new(paths);
        let mut queue = self.queue.lock();
        queue.push(Arc::clone(&paths));
        self.freed.wait_while(&mut queue, |queue| {
            let mut ahead = queue.iter().take_while(|other| !Arc::ptr_eq(other, &paths));
            ahead.any(|other| overlap(other, &paths))
        });
        Lock { locks: self, paths }
    }

    pub fn is_locked(&self, path: &RepoPath) -> bool {
        self.queue.lock().iter().any(|paths| covers(paths, path))
    }
}

impl Lock<'_> {
    pub fn covers(&self, path: &RepoPath) -> bool {
        covers(&self.paths, path)
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        self.locks.queue.lock().retain(|other| !Arc::ptr_eq(other, &self.paths));
        self.locks.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(names: &str) -> Paths {
        names.split(',').map(RepoPath::from).collect()
    }

    #[test]
    fn only_a_path_and_its_folders_overlap() {
        for (a, b, expected) in [
            ("a", "a", true),
            ("a", "a/b/c", true),
            ("", "x", true),
            ("a", "a.txt,a0,ab/c", false),
            ("a,z", "a.txt,a/b,q", true),
            ("a/b", "a/c,b", false),
        ] {
            assert_eq!(overlap(&paths(a), &paths(b)), expected, "{a} and {b}");
            assert_eq!(overlap(&paths(b), &paths(a)), expected, "{b} and {a}");
        }
    }
}
