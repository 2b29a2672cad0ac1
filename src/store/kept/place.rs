//! Tells what a file's place and name say about it. Only a replaceable file goes without a copy whatever happens to it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::rules::RepoPath;
use crate::system::Disk;
use crate::system::git::is_dependency_folder;

/// A nested repository's `.git` is among these, since git writes over its files all the time.
const BUILD_FOLDERS: &str = ".git .jj target build _build dist dist-newstyle obj venv vendor deps Pods site-packages \
    .eggs .yarn .cache .next .nuxt .svelte-kit .turbo .parcel-cache .angular .astro .vite .dart_tool .stack-work \
    .zig-cache zig-out .build DerivedData .hypothesis coverage htmlcov .nyc_output CMakeFiles autom4te.cache";

const BUILD_ENDINGS: &str = ".o .a .so .d .lo .la .class .pyc .pyo .rlib .tsbuildinfo .swp .swo .swx";

/// A program leaves such files of each of its runs.
const RUN_ENDINGS: &str = ".log .pid .coverage";

/// A *sign* is a file that marks its folder as a cache. The first is a convention, and a Python environment has the
/// second.
const SIGNS: [&[u8]; 2] = [b"CACHEDIR.TAG", b"pyvenv.cfg"];

/// A run of calls in one folder looks for signs this often.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The file is in a dependency folder or a declared cache, or inside ortak's folder or the project's repository.
    Replaceable,
    Build,
    /// The file is in a folder named `out`, which holds a program's results as often as a build's.
    Output,
    Log,
    Other,
}

impl Place {
    /// Whether writing over a file there is how a build goes on.
    pub fn is_built(self) -> bool {
        matches!(self, Self::Replaceable | Self::Build | Self::Output)
    }

    /// Judges as [`Places::of`] does, without looking for a cache's sign on the disk.
    pub fn by_name(path: &RepoPath) -> Self {
        if let Some(hook) = path.as_bytes().strip_prefix(b".git/hooks/") {
            return if hook.ends_with(b".sample") { Self::Replaceable } else { Self::Other };
        }
        if matches!(path.parts().next(), Some(b".git" | b".ortak")) {
            return Self::Replaceable;
        }
        if has_folder(path, is_dependency_folder) {
            Self::Replaceable
        } else if has_folder(path, is_build_folder) || has_ending(path, BUILD_ENDINGS) {
            Self::Build
        } else if has_folder(path, |folder| folder == b"out") {
            Self::Output
        } else if has_ending(path, RUN_ENDINGS) || has_folder(path, |folder| matches!(folder, b"log" | b"logs")) {
            Self::Log
        } else {
            Self::Other
        }
    }
}

fn has_folder(path: &RepoPath, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
    path.parts().rev().skip(1).any(is_wanted)
}

fn has_ending(path: &RepoPath, endings: &str) -> bool {
    let name = path.name();
    endings.split(' ').any(|ending| name.ends_with(ending.as_bytes()))
}

fn is_build_folder(name: &[u8]) -> bool {
    name.ends_with(b".egg-info") || BUILD_FOLDERS.split(' ').any(|known| known.as_bytes() == name)
}

#[derive(Default)]
pub struct Places {
    /// The sign in these folders counts for nothing. Take this lock after all the others.
    false_caches: Mutex<FxHashSet<RepoPath>>,
    /// A sign has been seen in these folders, and it may be the first file to be deleted. Take this lock after all the
    /// others.
    caches: Mutex<FxHashSet<RepoPath>>,
    /// This folder was the last that was found to lie in no cache. Take this lock after all the others.
    plain: LastLook,
    /// This cache was the last that was found to have its sign still. Take this lock after all the others.
    signed: LastLook,
}

type LastLook = Mutex<Option<(RepoPath, Instant)>>;

fn is_recent(look: &LastLook, folder: &RepoPath) -> bool {
    look.lock().as_ref().is_some_and(|(looked_at, time)| looked_at == folder && time.elapsed() < LOOK_AGAIN)
}

impl Places {
    pub fn new(false_caches: Vec<RepoPath>) -> Self {
        Self { false_caches: FxHashSet::from_iter(false_caches).into(), ..Self::default() }
    }

    /// Notes whether a folder's sign counts for nothing, and says whether that is a change.
    pub fn set_false(&self, folder: &RepoPath, is_false: bool) -> bool {
        let mut folders = self.false_caches.lock();
        if is_false { folders.insert(folder.clone()) } else { folders.remove(folder) }
    }

    pub fn of(&self, disk: &Disk, path: &RepoPath) -> Place {
        if is_sign(path) {
            // A sign is coming or going.
            *self.plain.lock() = None;
            *self.signed.lock() = None;
        }
        let place = Place::by_name(path);
        if place == Place::Replaceable || self.known_cache(path).is_some() {
            return Place::Replaceable;
        }
        let folder = path.parent();
        if is_recent(&self.plain, &folder) {
            return place;
        }
        match folders_above(path).find(|folder| has_sign(disk, folder) && !self.false_caches.lock().contains(folder)) {
            Some(cache) => {
                self.caches.lock().insert(cache);
                Place::Replaceable
            }
            None => {
                *self.plain.lock() = Some((folder, Instant::now()));
                place
            }
        }
    }

    /// Judges a file that has just been made. A folder that is filled with no sign in it is no cache any more.
    pub fn of_new(&self, disk: &Disk, path: &RepoPath) -> Place {
        if let Some(cache) = self.known_cache(path)
            && !is_recent(&self.signed, &cache)
        {
            if has_sign(disk, &cache) {
                *self.signed.lock() = Some((cache, Instant::now()));
            } else {
                self.caches.lock().remove(&cache);
            }
        }
        self.of(disk, path)
    }

    fn known_cache(&self, path: &RepoPath) -> Option<RepoPath> {
        let caches = self.caches.lock();
        if caches.is_empty() { None } else { folders_above(path).find(|folder| caches.contains(folder)) }
    }
}

/// Lists the folders above a path. The nearest comes first, and the root is left out.
pub fn folders_above(path: &RepoPath) -> impl Iterator<Item = RepoPath> {
    std::iter::successors(Some(path.parent()), |folder| Some(folder.parent())).take_while(|folder| !folder.is_root())
}

pub fn is_sign(path: &RepoPath) -> bool {
    SIGNS.contains(&path.name())
}

fn has_sign(disk: &Disk, folder: &RepoPath) -> bool {
    SIGNS.iter().any(|sign| disk.fingerprint(&folder.join(sign)).is_ok_and(|found| found.is_file()))
}
