//! Which untracked files are worth keeping: not what a package manager, a build or a cache can make again.

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::base::{Disk, RepoPath};
use crate::git::is_dependency_folder;

const FOLDERS: &str = ".git .jj .ortak target build _build dist dist-newstyle out obj venv vendor deps Pods \
    site-packages .eggs .yarn .cache cache .next .nuxt .svelte-kit .turbo .parcel-cache .angular .astro .vite .dart_tool \
    .stack-work .zig-cache zig-out .build DerivedData .hypothesis coverage htmlcov .nyc_output CMakeFiles autom4te.cache";

const ENDINGS: &str = ".o .a .so .d .lo .la .class .pyc .pyo .rlib .tsbuildinfo .swp .swo .egg-info";

/// A cache says so with the first, by convention, and a Python environment has the second.
const SIGNS: [&[u8]; 2] = [b"CACHEDIR.TAG", b"pyvenv.cfg"];

/// The folders in which a sign has been seen, which may be the first file to be deleted. Its lock comes last.
#[derive(Default)]
pub struct Worth(Mutex<FxHashSet<RepoPath>>);

impl Worth {
    pub fn keeping(&self, disk: &Disk, path: &RepoPath) -> bool {
        if let Some(hook) = path.as_bytes().strip_prefix(b".git/hooks/") {
            return !hook.ends_with(b".sample");
        }
        let is_made_again =
            |name: &[u8]| is_dependency_folder(name) || FOLDERS.split(' ').any(|known| known.as_bytes() == name);
        let has_ending = |name: &[u8]| ENDINGS.split(' ').any(|ending| name.ends_with(ending.as_bytes()));
        let folder = path.parent();
        if folder.parts().any(|name| is_made_again(name) || name.ends_with(b".egg-info")) || has_ending(path.name()) {
            return false;
        }
        let mut above = std::iter::successors(Some(folder), |it| Some(it.parent())).take_while(|it| !it.is_root());
        !above.any(|folder| {
            let has_sign =
                || SIGNS.iter().any(|sign| disk.fingerprint(&folder.join(sign)).is_ok_and(|it| it.is_file()));
            let is_known = self.0.lock().contains(&folder);
            is_known || (has_sign() && self.0.lock().insert(folder))
        })
    }
}
