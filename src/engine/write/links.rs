//! The other tracked names of an inode with hard links.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::engine::ledger::Ledger;
use crate::rules::RepoPath;

/// Untouched files that had hard links, by inode. They are looked for when first needed.
#[derive(Default)]
pub struct HardLinks(OnceLock<FxHashMap<u64, Vec<RepoPath>>>);

impl HardLinks {
    /// The tracked paths of the inode at `path`, but for that one.
    pub fn others(&self, ledger: &Ledger, path: &RepoPath, ino: u64) -> Vec<RepoPath> {
        let (disk, tracked) = (&ledger.sources.disk, &ledger.sources.tracked);
        let untouched = self.0.get_or_init(|| {
            let mut links = FxHashMap::<_, Vec<_>>::default();
            for path in disk.walk(&RepoPath::root(), |folder| tracked.folder(folder)) {
                if let Some(stat) = disk.stat(&path).ok().flatten().filter(|stat| stat.st_nlink > 1) {
                    links.entry(stat.st_ino).or_default().push(path);
                }
            }
            links
        });
        let mut names = untouched.get(&ino).cloned().unwrap_or_default();
        names.extend(ledger.names_of(ino));
        names.sort_unstable();
        names.dedup();
        names.retain(|name| name != path && tracked.file(name) && disk.fingerprint(name).is_ok_and(|it| it.ino == ino));
        names
    }
}
