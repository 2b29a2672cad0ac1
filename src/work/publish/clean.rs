//! Turns working-tree bytes into the blobs that `git add` would make of them.

use std::cell::RefCell;
use std::ffi::OsString;
use std::process::Command;

use bstr::ByteSlice;
use git2::{ObjectType, Oid};
use rustc_hash::FxHashMap;

use super::Connect;
use super::batch::Batch;
use super::repo::{Repo, Slot, parse_oid};
use super::surveying::{Contents, Whereabouts};
use crate::rules::weave::{Body, Mode, Snapshot};
use crate::rules::{RepoPath, Result};
use crate::store::journal::FileId;
use crate::system::git;

/// How many binary files are fetched from the journal at once.
const FETCHED_AT_ONCE: usize = 16;

const ATTRIBUTES: [&str; 6] = ["text", "crlf", "eol", "filter", "ident", "working-tree-encoding"];

/// What git does to a path's content on its way into the repository.
#[derive(Clone, Copy, PartialEq)]
enum Conversion {
    None,
    /// It changes line endings, unless the committed file has CRLF already.
    AutoEndings,
    Endings,
    /// It applies a filter, an encoding or `ident`.
    Other,
}

/// One version of a file, and the committed file that it follows.
pub struct Version<'a> {
    pub file: FileId,
    pub snapshot: &'a Snapshot,
    pub committed: Slot,
}

pub struct Cleaner<'a> {
    repo: &'a Repo<'a>,
    connect: Connect<'a>,
    conversions: RefCell<FxHashMap<Vec<u8>, Conversion>>,
}

impl<'a> Cleaner<'a> {
    pub fn new(repo: &'a Repo<'a>, connect: Connect<'a>) -> Self {
        Self { repo, connect, conversions: RefCell::default() }
    }

    /// Returns a blob for each version, or `None` for content that was too large to keep and is gone.
    pub fn blobs(&self, versions: &[Version]) -> Result<Vec<Option<Oid>>> {
        self.ask_about(versions.iter().map(|version| &version.snapshot.path))?;
        let mut blobs = vec![None; versions.len()];
        let mut whole = Vec::new();
        let mut texts = Batch::new(&self.repo.objects)?;
        for (index, version) in versions.iter().enumerate() {
            match &version.snapshot.body {
                Body::Text(text) if self.is_untouched(version, text)? => {
                    blobs[index] = Some(texts.add(ObjectType::Blob, text)?)
                }
                Body::Text(text) => blobs[index] = Some(self.store(version, text)?),
                Body::Whole(token) => whole.push((index, (version.file, token.clone()))),
            }
        }
        texts.write()?;
        for batch in whole.chunks(FETCHED_AT_ONCE) {
            let found = (self.connect)()?.ask(Contents(batch.iter().map(|(_, token)| token.clone()).collect()))?;
            for ((index, token), whereabouts) in batch.iter().zip(found) {
                let version = &versions[*index];
                match &whereabouts {
                    Whereabouts::Kept(bytes) => blobs[*index] = Some(self.store(version, bytes)?),
                    Whereabouts::Working(path, _) => {
                        let hashed = git::run(self.hash_object(version).arg("--").arg(path.as_path()));
                        if (self.connect)()?.ask(Contents(vec![token.clone()]))?.first() == Some(&whereabouts) {
                            blobs[*index] = Some(parse_oid(&hashed?)?);
                        }
                    }
                    Whereabouts::Gone => {}
                }
            }
        }
        Ok(blobs)
    }

    /// Whether git would store these bytes as they are.
    fn is_untouched(&self, version: &Version, bytes: &[u8]) -> Result<bool> {
        let known = self.conversions.borrow().get(version.snapshot.path.as_bytes()).copied();
        Ok(match known.unwrap_or(Conversion::Other) {
            _ if version.snapshot.mode == Some(Mode::Symlink) => true,
            Conversion::None => true,
            Conversion::Endings | Conversion::AutoEndings if !bytes.contains(&b'\r') => true,
            // `git add` asks the index about this, and `hash-object` doesn't.
            Conversion::AutoEndings => {
                let committed = version.committed.map(|entry| self.repo.blob(entry.oid)).transpose()?;
                committed.is_some_and(|blob| blob.contains_str("\r\n") && !blob.contains(&0))
            }
            Conversion::Endings | Conversion::Other => false,
        })
    }

    fn store(&self, version: &Version, bytes: &[u8]) -> Result<Oid> {
        if self.is_untouched(version, bytes)? {
            return Ok(self.repo.objects.blob(bytes)?);
        }
        parse_oid(&git::run_with_input(self.hash_object(version).arg("--stdin"), bytes)?)
    }

    fn hash_object(&self, version: &Version) -> Command {
        let mut path = OsString::from("--path=");
        path.push(version.snapshot.path.as_path());
        let mut git = self.repo.git();
        git.args(["hash-object", "-w"]).arg(path);
        git
    }

    /// Puts one question to git for all the paths that it hasn't been asked about, so that most files need no process.
    pub fn ask_about<'p>(&self, paths: impl Iterator<Item = &'p RepoPath>) -> Result<()> {
        let mut conversions = self.conversions.borrow_mut();
        let mut list = Vec::new();
        for path in paths.filter(|path| !conversions.contains_key(path.as_bytes())) {
            list.extend(path.as_bytes());
            list.push(0);
        }
        if list.is_empty() {
            return Ok(());
        }
        let answer =
            git::run_with_input(self.repo.git().args(["check-attr", "--stdin", "-z"]).args(ATTRIBUTES), &list)?;
        let has_autocrlf = self.repo.is_on("core.autocrlf")
            || self.repo.setting("core.autocrlf").is_some_and(|value| value.eq_ignore_ascii_case("input"));
        // Each attribute comes as its path, its name and its value.
        let fields: Vec<_> = answer.split_str("\0").collect();
        for of_path in fields.chunks_exact(3 * ATTRIBUTES.len()) {
            let values = std::array::from_fn(|index| Some(of_path[3 * index + 2]).filter(|&it| it != b"unspecified"));
            conversions.insert(of_path[0].to_vec(), conversion(values, has_autocrlf));
        }
        Ok(())
    }
}

fn conversion(values: [Option<&[u8]>; ATTRIBUTES.len()], has_autocrlf: bool) -> Conversion {
    let [text, crlf, eol, others @ ..] = values;
    if others.into_iter().flatten().any(|value| value != b"unset") {
        return Conversion::Other;
    }
    match text.or(crlf) {
        Some(b"unset") => Conversion::None,
        Some(b"auto") => Conversion::AutoEndings,
        None if eol.is_none() && has_autocrlf => Conversion::AutoEndings,
        None if eol.is_none() => Conversion::None,
        _ => Conversion::Endings,
    }
}
