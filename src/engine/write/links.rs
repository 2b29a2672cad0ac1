//! The other tracked names of an inode with hard links.

use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use crate::engine::ledger::Ledger;
use crate::rules::RepoPath;
use crate::system::content::Sources;

#[derive(Default)]
pub struct HardLinks {
    /// The files that had hard links when any was first needed, by inode. The ledger knows those made since.
    found: OnceLock<FxHashMap<u64, Vec<RepoPath>>>,
}

impl HardLinks {
    /// The tracked paths of the inode at `path`, but for that one.
    pub fn others(&self, ledger: &Ledger, sources: &Sources, path: &RepoPath, ino: u64) -> Vec<RepoPath> {
        let found = self.found.get_or_init(|| find_all(sources));
        let mut names = found.get(&ino).cloned().unwrap_or_default();
        names.extend(ledger.names_of(ino));
        names.sort_unstable();
        names.dedup();
        names.retain(|name| {
            name != path && sources.tracked.file(name) && sources.disk.fingerprint(name).is_ok_and(|now| now.ino == ino)
        });
        names
    }
}

fn find_all(sources: &Sources) -> FxHashMap<u64, Vec<RepoPath>> {
    let mut links = FxHashMap::<_, Vec<_>>::default();
    for path in sources.disk.walk(&RepoPath::root(), |folder| sources.tracked.folder(folder)) {
        if let Ok(Some(stat)) = sources.disk.stat(&path)
            && stat.st_nlink > 1
        {
            links.entry(stat.st_ino).or_default().push(path);
        }
    }
    links
}
