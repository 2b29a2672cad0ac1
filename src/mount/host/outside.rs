//! Keeps a view's result out of the builds that write outside the checkout.
//!
//! A folder that is known to be a build's is treated as an ignored one: it stands still, and what the command writes
//! there stays in the view. Any other file that the command writes outside may be meant to last, such as a report, or
//! may be the output of a makefile. So it stays, with a time from before the checkout's changes, and a build that goes
//! by times makes it again.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::scratch::ROOT;
use crate::rules::{RepoPath, Result, Time};
use crate::work::view::{Job, Still};

const CARGO_VARIABLES: [&str; 3] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];

/// Cargo, CMake, Ninja and `configure` each leave one of these in their build folder.
const SIGNS: [&str; 4] = [".rustc_info.json", "CMakeCache.txt", "build.ninja", "config.status"];

/// In the view's folder, this has two times and then the files that the command has written outside.
const WRITTEN: &str = "written-outside";

pub struct BuildFolder {
    pub path: PathBuf,
    /// Its files are among the still ones at this path.
    pub graft: RepoPath,
}

/// Returns the build folders outside the checkout that the job's command may use.
pub fn build_folders(job: &Job, still: &Still, scratch: &Path) -> Vec<BuildFolder> {
    let root = Path::new(&job.root);
    let start = Path::new(&job.folder);
    let mut candidates = BTreeSet::new();
    for folder in cargo_folders(start) {
        if !folder.starts_with(root) && fs::create_dir_all(&folder).is_ok() {
            candidates.extend(folder.canonicalize());
        }
    }
    // An ignored `target` may be a symlink to a larger disk.
    let mut named = symlinks_in(root);
    named.push(start.to_owned());
    named.extend(paths_in(&job.words).map(|word| start.join(word)));
    for folder in named.iter().filter_map(|folder| folder.canonicalize().ok()) {
        if !folder.starts_with(root) && SIGNS.iter().any(|sign| folder.join(sign).exists()) {
            candidates.insert(folder);
        }
    }
    let mut folders = Vec::<BuildFolder>::new();
    for path in candidates {
        let overlaps = path.starts_with(root) || root.starts_with(&path) || scratch.starts_with(&path);
        let graft = RepoPath::from(format!(".ortak-outside-{}", folders.len()).as_str());
        let is_free = still.find(&graft).is_ok_and(|found| found.is_none());
        if is_free && !overlaps && !folders.iter().any(|outer| path.starts_with(&outer.path)) {
            folders.push(BuildFolder { path, graft });
        }
    }
    folders
}

fn symlinks_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|entry| entry.path()).collect()
}

/// Returns the parts of a command that could be a path to another folder, also within a script for `sh -c`.
fn paths_in(words: &[OsString]) -> impl Iterator<Item = &OsStr> {
    let parts = words.iter().flat_map(|word| word.as_bytes().split(|byte| b" =;&'\"".contains(byte)));
    let whole = words.iter().map(|word| word.as_bytes());
    whole.chain(parts).filter(|part| part.starts_with(b"/") || part.starts_with(b"../")).map(OsStr::from_bytes)
}

/// Returns the folders that Cargo's variables and settings name for its output.
fn cargo_folders(start: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for value in CARGO_VARIABLES.iter().filter_map(std::env::var_os).filter(|value| !value.is_empty()) {
        folders.push(start.join(value));
    }
    let mut homes: Vec<_> = start.ancestors().map(|folder| folder.join(".cargo")).collect();
    homes
        .extend(std::env::var_os("CARGO_HOME").map(PathBuf::from).or(std::env::home_dir().map(|it| it.join(".cargo"))));
    for home in homes {
        let Ok(text) = fs::read_to_string(home.join("config.toml")) else { continue };
        let Ok(settings) = toml::from_str::<toml::Table>(&text) else { continue };
        for key in ["target-dir", "build-dir"] {
            if let Some(value) = settings.get("build").and_then(|build| build.get(key)?.as_str())
                && let Some(parent) = home.parent()
            {
                folders.push(parent.join(value));
            }
        }
    }
    // Cargo fills in the names in braces itself.
    folders.retain(|folder| !folder.as_os_str().as_bytes().contains(&b'{'));
    folders.iter().map(|folder| crate::rules::normalize(folder)).collect()
}

/// The list of the files that a view's programs write outside. The janitor reads it, so that it outlasts a kill.
pub struct Written {
    list: File,
    listed: BTreeSet<PathBuf>,
    /// Nothing below these is listed.
    exempt: Vec<PathBuf>,
    /// Each symlink in the checkout's root, with where it leads.
    links: Vec<(PathBuf, PathBuf)>,
    home: Option<PathBuf>,
}

impl Written {
    pub fn new(still: &Still, root: &Path, scratch: &Path, mut exempt: Vec<PathBuf>) -> Result<Self> {
        let mut list = File::create(scratch.join(WRITTEN))?;
        // A file's time comes from a clock that may lag behind this one.
        write!(list, "{}\0{}\0", Time::now().0 - 1000, still.time_before_differences().0)?;
        exempt.extend(["/dev", "/proc", "/sys"].map(PathBuf::from));
        exempt.extend([root, scratch].map(Path::to_owned));
        let mut links = Vec::new();
        for link in symlinks_in(root) {
            links.extend(link.canonicalize().map(|target| (link, target)));
        }
        Ok(Self { list, listed: BTreeSet::new(), exempt, links, home: std::env::home_dir() })
    }

    pub fn note(&mut self, path: PathBuf) {
        let linked = self.links.iter().find_map(|(link, target)| Some(target.join(path.strip_prefix(link).ok()?)));
        let path = linked.unwrap_or(path);
        if self.exempt.iter().any(|folder| path.starts_with(folder)) || self.is_a_programs_own(&path) {
            return;
        }
        if !self.listed.contains(&path) && self.list.write_all(&[path.as_os_str().as_bytes(), b"\0"].concat()).is_ok() {
            self.listed.insert(path);
        }
    }

    /// A program's settings and history are no build's output, and their times may matter to it.
    fn is_a_programs_own(&self, path: &Path) -> bool {
        let in_home = self.home.as_ref().and_then(|home| path.strip_prefix(home).ok()?.iter().next());
        in_home.is_some_and(|name| name.as_bytes().starts_with(b".") && name != ".cache")
    }
}

/// Gives the files that a view has written outside a time from before the checkout's changes.
pub fn date_back(scratch: &Path) {
    let list = fs::read(scratch.join(WRITTEN)).unwrap_or_default();
    let mut fields = list.split(|&byte| byte == 0);
    let mut times = fields.by_ref().map(|field| std::str::from_utf8(field).ok()?.parse::<i64>().ok());
    let Some(started) = times.next().flatten() else { return };
    let Some(earlier) = times.next().flatten() else { return };
    let earlier = TimeSpec::new(earlier.div_euclid(1000), 0);
    let Ok(root) = fs::read(scratch.join(ROOT)) else { return };
    for path in fields.filter_map(|field| Path::new(OsStr::from_bytes(field)).canonicalize().ok()) {
        // A symlink outside may lead to the checkout's path, where the command had the view's file.
        if path.starts_with(OsStr::from_bytes(&root)) {
            continue;
        }
        if path.metadata().is_ok_and(|found| found.is_file() && found.mtime() >= started / 1000) {
            // Only its owner may set a file's time.
            let _ = utimensat(AT_FDCWD, &path, &TimeSpec::UTIME_OMIT, &earlier, UtimensatFlags::FollowSymlink);
        }
    }
}
