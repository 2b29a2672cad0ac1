//! Turns working-tree bytes into the blobs that `git add` would make of them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use bstr::ByteSlice;
use git2::Oid;
use rustc_hash::FxHashMap;

use super::Connect;
use super::repo::{Repo, parse_oid};
use super::requests::{Contents, Whereabouts};
use crate::rules::weave::{Body, Mode, Snapshot};
use crate::rules::{RepoPath, Result};
use crate::store::journal::FileId;
use crate::system::git::{self, Entry};

/// How many binary files are fetched from the journal at once.
const BATCH: usize = 16;

/// What git does to a path's content on its way into the repository.
#[derive(Clone, Copy, PartialEq)]
enum Conversion {
    None,
    /// Line endings, unless the committed file has CRLF already.
    AutoEndings,
    Endings,
    /// A filter, an encoding or `ident`.
    Other,
}

/// One version of a file, and the committed file that it follows.
pub struct Version<'a> {
    pub file: FileId,
    pub snapshot: &'a Snapshot,
    pub committed: Option<Entry>,
}

/// A blob for each version: `None` for an absent file, and for content that was too large to keep and is gone.
pub fn blobs(repo: &Repo, connect: Connect, versions: &[Version]) -> Result<Vec<Option<Oid>>> {
    let conversions = conversions(repo, versions)?;
    let conversion = |version: &Version| match version.snapshot.mode {
        Some(Mode::Symlink) => Conversion::None,
        _ => conversions.get(version.snapshot.path.as_bytes()).copied().unwrap_or(Conversion::Other),
    };
    let (mut blobs, mut whole) = (vec![None; versions.len()], Vec::new());
    for (index, version) in versions.iter().enumerate().filter(|(_, version)| version.snapshot.mode.is_some()) {
        match &version.snapshot.body {
            Body::Text(text) => blobs[index] = Some(store(repo, version, conversion(version), text)?),
            Body::Whole(token) => whole.push((index, (version.file, token.clone()))),
        }
    }
    for batch in whole.chunks(BATCH) {
        let found = connect()?.ask(Contents(batch.iter().map(|(_, token)| token.clone()).collect()))?;
        for ((index, token), whereabouts) in batch.iter().zip(found) {
            let version = &versions[*index];
            blobs[*index] = match &whereabouts {
                Whereabouts::Kept(bytes) => Some(store(repo, version, conversion(version), bytes)?),
                Whereabouts::Working(path, _) => {
                    let hashed = git::run(hash_object(repo, version).arg("--").arg(path.as_path()));
                    let is_unchanged = connect()?.ask(Contents(vec![token.clone()]))?.first() == Some(&whereabouts);
                    is_unchanged.then(|| parse_oid(&hashed?)).transpose()?
                }
                Whereabouts::Gone => None,
            };
        }
    }
    Ok(blobs)
}

fn store(repo: &Repo, version: &Version, conversion: Conversion, bytes: &[u8]) -> Result<Oid> {
    let is_untouched = match conversion {
        Conversion::None => true,
        Conversion::Endings | Conversion::AutoEndings if !bytes.contains(&b'\r') => true,
        // `git add` asks the index about this, and `hash-object` doesn't.
        Conversion::AutoEndings => {
            let committed = version.committed.map(|entry| repo.blob(entry.oid)).transpose()?;
            committed.is_some_and(|blob| blob.contains_str("\r\n") && !blob.contains(&0))
        }
        Conversion::Endings | Conversion::Other => false,
    };
    if is_untouched {
        return Ok(repo.objects.blob(bytes)?);
    }
    parse_oid(&git::run_with_input(hash_object(repo, version).arg("--stdin"), bytes)?)
}

fn hash_object(repo: &Repo, version: &Version) -> Command {
    let mut path = OsString::from("--path=");
    path.push(std::ffi::OsStr::from_bytes(version.snapshot.path.as_bytes()));
    let mut git = repo.git();
    git.args(["hash-object", "-w"]).arg(path);
    git
}

/// One question to git for all paths, so that most files need no process of their own.
fn conversions(repo: &Repo, versions: &[Version]) -> Result<FxHashMap<Vec<u8>, Conversion>> {
    const ATTRIBUTES: [&str; 6] = ["text", "crlf", "eol", "filter", "ident", "working-tree-encoding"];
    if versions.is_empty() {
        return Ok(FxHashMap::default());
    }
    let terminated = |path: &RepoPath| [path.as_bytes(), b"\0"].concat();
    let paths: Vec<_> = versions.iter().flat_map(|version| terminated(&version.snapshot.path)).collect();
    let answer = git::run_with_input(repo.git().args(["check-attr", "--stdin", "-z"]).args(ATTRIBUTES), &paths)?;
    let has_autocrlf = repo.is_on("core.autocrlf")
        || repo.setting("core.autocrlf").is_some_and(|value| value.eq_ignore_ascii_case("input"));
    // Each attribute comes as its path, its name and its value.
    let fields: Vec<_> = answer.split_str("\0").collect();
    let of_path = |fields: &[&[u8]]| {
        let value = |index: usize| Some(fields[3 * index + 2]).filter(|&value| value != b"unspecified");
        let conversion = match value(0).or(value(1)) {
            _ if (3..ATTRIBUTES.len()).any(|index| value(index).is_some_and(|value| value != b"unset")) => {
                Conversion::Other
            }
            Some(b"unset") => Conversion::None,
            Some(b"auto") => Conversion::AutoEndings,
            None if value(2).is_none() && has_autocrlf => Conversion::AutoEndings,
            None if value(2).is_none() => Conversion::None,
            _ => Conversion::Endings,
        };
        (fields[0].to_vec(), conversion)
    };
    Ok(fields.chunks_exact(3 * ATTRIBUTES.len()).map(of_path).collect())
}
