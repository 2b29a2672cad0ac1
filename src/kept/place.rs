//! What a file's place and name say about it. Only the first kind spares it a copy whatever happens to it.

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::base::{Disk, RepoPath};
use crate::git::is_dependency_folder;

/// A nested repository's `.git` is among these, since git writes over its files all the time.
const BUILD_FOLDERS: &str = ".git .jj target build _build dist dist-newstyle obj venv vendor deps Pods site-packages \
    .eggs .yarn .cache .next .nuxt .svelte-kit .turbo .parcel-cache .angular .astro .vite .dart_tool .stack-work \
    .zig-cache zig-out .build DerivedData .hypothesis coverage htmlcov .nyc_output CMakeFiles autom4te.cache";

const BUILD_ENDINGS: &str = ".o .a .so .d .lo .la .class .pyc .pyo .rlib .tsbuildinfo .swp .swo .swx";

/// A cache says so with the first, by convention, and a Python environment has the second.
const SIGNS: [&[u8]; 2] = [b"CACHEDIR.TAG", b"pyvenv.cfg"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// A dependency folder or a declared cache, or the insides of ortak or of the project's repository.
    Replaceable,
    Build,
    /// A folder named `out`, which holds a program's results as often as a build's.
    Output,
    Log,
    Other,
}

impl Place {
    /// Whether writing over a file there is how a build goes on.
    pub fn is_built(self) -> bool {
        matches!(self, Self::Replaceable | Self::Build | Self::Output)
    }

    /// As [`Places::of`], without looking for a cache's sign on the disk.
    pub fn by_name(path: &RepoPath) -> Self {
        if let Some(hook) = path.as_bytes().strip_prefix(b".git/hooks/") {
            return if hook.ends_with(b".sample") { Self::Replaceable } else { Self::Other };
        }
        if matches!(path.parts().next(), Some(b".git" | b".ortak")) {
            return Self::Replaceable;
        }
        let folders = || path.parts().rev().skip(1);
        let name = path.name();
        if folders().any(is_dependency_folder) {
            Self::Replaceable
        } else if folders().any(is_build_folder) || BUILD_ENDINGS.split(' ').any(|it| name.ends_with(it.as_bytes())) {
            Self::Build
        } else if folders().any(|folder| folder == b"out") {
            Self::Output
        } else if name.ends_with(b".log") || folders().any(|folder| matches!(folder, b"log" | b"logs")) {
            Self::Log
        } else {
            Self::Other
        }
    }
}

pub fn is_build_folder(name: &[u8]) -> bool {
    name.ends_with(b".egg-info") || BUILD_FOLDERS.split(' ').any(|known| known.as_bytes() == name)
}

/// The folders in which a sign has been seen, since that may be the first file to be deleted. Its lock comes last.
#[derive(Default)]
pub struct Places(Mutex<FxHashSet<RepoPath>>);

impl Places {
    pub fn of(&self, disk: &Disk, path: &RepoPath) -> Place {
        let place = Place::by_name(path);
        if place == Place::Replaceable || self.known_cache(path).is_some() {
            return Place::Replaceable;
        }
        match folders_above(path).find(|folder| has_sign(disk, folder)) {
            Some(cache) => {
                self.0.lock().insert(cache);
                Place::Replaceable
            }
            None => place,
        }
    }

    /// As [`Self::of`], for a file that has just been made. A folder that is filled with no sign in it is no cache any more.
    pub fn of_new(&self, disk: &Disk, path: &RepoPath) -> Place {
        if let Some(cache) = self.known_cache(path).filter(|cache| !has_sign(disk, cache)) {
            self.0.lock().remove(&cache);
        }
        self.of(disk, path)
    }

    fn known_cache(&self, path: &RepoPath) -> Option<RepoPath> {
        let caches = self.0.lock();
        if caches.is_empty() { None } else { folders_above(path).find(|folder| caches.contains(folder)) }
    }
}

/// The nearest comes first, and the root is left out.
pub fn folders_above(path: &RepoPath) -> impl Iterator<Item = RepoPath> {
    std::iter::successors(Some(path.parent()), |folder| Some(folder.parent())).take_while(|folder| !folder.is_root())
}

fn has_sign(disk: &Disk, folder: &RepoPath) -> bool {
    SIGNS.iter().any(|sign| disk.fingerprint(&folder.join(sign)).is_ok_and(|found| found.is_file()))
}
