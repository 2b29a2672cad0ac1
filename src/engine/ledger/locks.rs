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
    /// Those who have their paths and those who wait, in order of arrival. Nobody passes one that it overlaps.
    queue: Mutex<Vec<Arc<Paths>>>,
    freed: Condvar,
}

pub struct Lock<'a> {
    locks: &'a Locks,
    paths: Arc<Paths>,
}

fn covers(paths: &Paths, path: &RepoPath) -> bool {
    let mut folders = std::iter::successors(Some(path.parent()), |it| (!it.is_root()).then(|| it.parent()));
    paths.contains(path) || folders.any(|folder| paths.contains(&folder))
}

fn overlap(a: &Paths, b: &Paths) -> bool {
    let (few, many) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    few.iter().any(|path| {
        let mut sharing_prefix = many.range(path..).take_while(|other| other.as_bytes().starts_with(path.as_bytes()));
        covers(many, path) || sharing_prefix.any(|other| other.below(path).is_some())
    })
}

impl Locks {
    pub fn lock(&self, paths: Paths) -> Lock<'_> {
        let (paths, mut queue) = (Arc::new(paths), self.queue.lock());
        queue.push(Arc::clone(&paths));
        self.freed.wait_while(&mut queue, |queue| {
            queue.iter().take_while(|other| !Arc::ptr_eq(other, &paths)).any(|other| overlap(other, &paths))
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

    #[test]
    fn only_a_path_and_its_folders_overlap() {
        let paths = |names: &str| names.split(',').map(RepoPath::from).collect::<Paths>();
        for (a, b, expected) in [
            ("a", "a", true),
            ("a", "a/b/c", true),
            ("", "x", true),
            ("a", "a.txt,a0,ab/c", false),
            ("a,z", "a.txt,a/b,q", true),
            ("a/b", "a/c,b", false),
        ] {
            assert_eq!([overlap(&paths(a), &paths(b)), overlap(&paths(b), &paths(a))], [expected; 2], "{a} and {b}");
        }
    }
}
