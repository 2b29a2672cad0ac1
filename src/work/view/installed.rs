//! Holds a package manager's own record of what it has installed against a lockfile.

use std::collections::{BTreeMap, BTreeSet};

use bstr::ByteSlice;
use serde::Deserialize;

use super::still::Still;
use crate::rules::RepoPath;

pub enum Agreement {
    Exact,
    Differs,
    /// Nothing is known to be wrong, but something may be missing.
    Unknown,
}

pub fn unknown(_: &Still, _: &RepoPath, _: &[u8]) -> Agreement {
    Agreement::Unknown
}

/// npm's lockfile, and the one that it leaves in `node_modules` when an install has finished.
#[derive(Deserialize)]
struct NpmLock {
    packages: BTreeMap<String, NpmPackage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NpmPackage {
    version: Option<String>,
    integrity: Option<String>,
    optional: bool,
    dev_optional: bool,
    peer: bool,
    extraneous: bool,
}

impl NpmPackage {
    fn is_same(&self, other: &Self) -> bool {
        let has_both_sums = self.integrity.is_some() && other.integrity.is_some();
        self.version == other.version && (!has_both_sums || self.integrity == other.integrity)
    }
}

pub fn by_npm(still: &Still, folder: &RepoPath, lockfile: &[u8]) -> Agreement {
    let Ok(mut locked) = serde_json::from_slice::<NpmLock>(lockfile) else { return Agreement::Unknown };
    let record = still.file(&folder.join(b".package-lock.json")).ok().flatten().unwrap_or_default();
    let mut installed = serde_json::from_slice::<NpmLock>(&record).map(|record| record.packages).unwrap_or_default();
    // The other entries are the project's own folders.
    locked.packages.retain(|place, _| place.contains("node_modules/"));
    installed.retain(|place, _| place.contains("node_modules/"));
    for (place, package) in &locked.packages {
        let is_right = match installed.remove(place) {
            Some(found) => found.is_same(package),
            None => package.optional || package.dev_optional || package.peer || package.extraneous,
        };
        if !is_right {
            return Agreement::Differs;
        }
    }
    if installed.is_empty() { Agreement::Exact } else { Agreement::Differs }
}

/// pnpm keeps a copy of the lockfile, less what it has left out.
pub fn by_pnpm(still: &Still, folder: &RepoPath, lockfile: &[u8]) -> Agreement {
    let Ok(Some(record)) = still.file(&folder.join(b".pnpm/lock.yaml")) else { return Agreement::Unknown };
    if record == lockfile {
        return Agreement::Exact;
    }
    let locked: BTreeSet<_> = lockfile.lines().collect();
    let mut packages = record.lines().filter(|line| line.contains_str("resolution:"));
    if packages.all(|line| locked.contains(line)) { Agreement::Unknown } else { Agreement::Differs }
}

/// uv's and Poetry's lockfiles have this much in common.
#[derive(Deserialize)]
struct PythonLock {
    package: Vec<PythonPackage>,
}

#[derive(Deserialize)]
struct PythonPackage {
    name: String,
    version: Option<String>,
}

/// An environment may be made with these, whatever its project asks for.
const SEED_PACKAGES: [&str; 3] = ["pip", "setuptools", "wheel"];

fn python_name(name: &str) -> String {
    name.to_lowercase().replace(['-', '.'], "_")
}

/// Each installed package has a folder `NAME-VERSION.dist-info`.
pub fn in_python(still: &Still, folder: &RepoPath, lockfile: &[u8]) -> Agreement {
    let Ok(locked) = toml::from_str::<PythonLock>(&lockfile.to_str_lossy()) else { return Agreement::Unknown };
    let mut versions = BTreeMap::<_, Vec<_>>::new();
    for package in locked.package {
        versions.entry(python_name(&package.name)).or_default().push(package.version);
    }
    for (python, _) in still.list(&folder.join(b"lib")).unwrap_or_default() {
        for (path, _) in still.list(&python.join(b"site-packages")).unwrap_or_default() {
            let entry = path.name().to_str_lossy();
            let Some((name, version)) = entry.strip_suffix(".dist-info").and_then(|it| it.split_once('-')) else {
                continue;
            };
            let is_locked = versions
                .get(&python_name(name))
                .is_some_and(|locked| locked.iter().any(|locked| locked.as_deref().is_none_or(|it| it == version)));
            if is_locked || SEED_PACKAGES.contains(&name) {
                continue;
            }
            // The project itself is installed from its folder, and Poetry's lockfile doesn't name it.
            if !still.find(&path.join(b"direct_url.json")).is_ok_and(|found| found.is_some()) {
                return Agreement::Differs;
            }
        }
    }
    Agreement::Unknown
}

/// Whether two versions of a `package.json` differ only in what no install reads, such as their scripts.
pub fn ask_for_the_same(path: &RepoPath, one: &[u8], other: &[u8]) -> bool {
    path.name() == b"package.json" && asked_for(one).is_some_and(|one| Some(one) == asked_for(other))
}

fn asked_for(manifest: &[u8]) -> Option<serde_json::Map<String, serde_json::Value>> {
    let mut fields: serde_json::Map<_, _> = serde_json::from_slice(manifest).ok()?;
    fields.retain(|key, _| key.to_lowercase().ends_with("dependencies") || key == "overrides" || key == "workspaces");
    Some(fields)
}
