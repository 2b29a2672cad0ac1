//! Resolves refs from git's files, since libgit2 would open them through the mount.

mod storage;

use std::collections::BTreeMap;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use git2::Oid;

use super::folder::Folder;
use super::reftable::{Table, Target};
use super::{Checkout, Settings};
use crate::rules::{Error, RepoPath, Result};
use crate::system::{AsOid, Disk};
use storage::{Format, Storage, Tables};

/// This is git's own limit on a chain of symbolic refs.
const MAX_DEPTH: usize = 5;

/// What a reftable repository has in the file `HEAD`.
const NO_HEAD: &[u8] = b"refs/heads/.invalid";

const STASH: &[u8] = b"refs/stash";

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Head {
    /// It is absent before the first commit.
    pub commit: Option<Oid>,
    /// The short name, such as `main`. It is absent when `HEAD` is detached.
    pub branch: Option<BString>,
}

/// A file in git's folder, and the content that it is about to get. With none, it is about to go.
pub type Swap<'a> = (&'a [u8], Option<&'a [u8]>);

pub struct Refs {
    /// This has `HEAD`, and the other refs that belong to one worktree.
    git_dir: Storage,
    /// This has everything under `refs/`.
    common_dir: Storage,
    /// Where the repository is, if that is outside the checkout.
    pub outside: Option<PathBuf>,
}

/// What `HEAD` itself holds. Reading it also shows how the repository stores its refs.
struct RawHead {
    target: Target,
    format: Format,
}

fn damaged() -> Error {
    Error::new("can't tell which commit git's HEAD names").hint("Check the repository with `git status`.")
}

impl Refs {
    pub fn open(checkout: &Checkout) -> Result<Self> {
        let mut refs = Self::new(Folder::open(&checkout.git_dir)?, Folder::open(&checkout.common_dir)?);
        if !checkout.common_dir.starts_with(&checkout.root) {
            refs.outside = Some(checkout.common_dir.clone());
        }
        Ok(refs)
    }

    pub(super) fn new(git_dir: Folder, common_dir: Folder) -> Self {
        Self { git_dir: Storage::new(git_dir), common_dir: Storage::new(common_dir), outside: None }
    }

    /// Opens the refs of a repository inside the covered folder.
    pub fn beneath(disk: &Disk, git_dir: &RepoPath) -> Result<Self> {
        let own = Folder::open_from(disk.root(), git_dir.as_bytes())?;
        let common = Folder::open_from(disk.root(), git_dir.as_bytes())?;
        Ok(Self::new(own, common))
    }

    fn raw_head(&self, swaps: &[Swap]) -> Result<RawHead> {
        match self.git_dir.loose(b"HEAD", swaps)?.ok_or_else(damaged)? {
            Target::Ref(name) if name == NO_HEAD => {
                let target = self.git_dir.find(b"HEAD", Format::Reftable, swaps)?.ok_or_else(damaged)?;
                Ok(RawHead { target, format: Format::Reftable })
            }
            target => Ok(RawHead { target, format: Format::Files }),
        }
    }

    fn storage_of(&self, name: &[u8]) -> &Storage {
        if name.starts_with(b"refs/") { &self.common_dir } else { &self.git_dir }
    }

    pub fn head(&self, swaps: &[Swap]) -> Result<Head> {
        let RawHead { mut target, format } = self.raw_head(swaps)?;
        let mut branch = None;
        for _ in 0..=MAX_DEPTH {
            let name = match target {
                Target::Object(commit) => return Ok(Head { commit: Some(commit), branch }),
                Target::Ref(name) if name.starts_with(b"refs/") && !name.contains_str("..") => name,
                Target::Ref(_) => break,
            };
            branch = Some(name.strip_prefix(b"refs/heads/").unwrap_or(&name).into());
            match self.common_dir.find(&name, format, swaps)? {
                Some(next) => target = next,
                None => return Ok(Head { commit: None, branch }),
            }
        }
        Err(damaged())
    }

    /// What a ref with this full name points at, as it would after those changes.
    pub fn target(&self, name: &[u8], swaps: &[Swap]) -> Option<Oid> {
        let usual_format = self.raw_head(swaps).ok()?.format;
        let mut name = name.to_vec();
        for _ in 0..=MAX_DEPTH {
            if name.contains_str("..") || name.starts_with(b"/") {
                break;
            }
            // `FETCH_HEAD` is a file in every repository.
            let format = if name == b"FETCH_HEAD" { Format::Files } else { usual_format };
            match self.storage_of(&name).find(&name, format, swaps).ok()?? {
                Target::Object(commit) => return Some(commit),
                Target::Ref(next) => name = next.to_vec(),
            }
        }
        None
    }

    /// The branches, tags and remotes' branches by their full names, as they would be after those changes. Symbolic ones
    /// are left out.
    pub fn all(&self, swaps: &[Swap]) -> Result<BTreeMap<BString, Oid>> {
        let targets = match self.raw_head(swaps)?.format {
            Format::Reftable => self.common_dir.all_in_tables(swaps)?,
            Format::Files => self.common_dir.all_in_files(swaps)?,
        };
        let mut all = BTreeMap::new();
        for (name, target) in targets {
            if let Target::Object(object) = target
                && ["refs/heads/", "refs/tags/", "refs/remotes/"].iter().any(|kind| name.starts_with_str(kind))
            {
                all.insert(name, object);
            }
        }
        Ok(all)
    }

    /// Whether the tables that those changes add or remove hold nothing but logs, as most of `git gc`'s do.
    pub fn changes_only_logs(&self, swaps: &[Swap]) -> bool {
        let Ok(before) = self.common_dir.tables(&[]) else { return false };
        let Ok(after) = self.common_dir.tables(swaps) else { return false };
        for (name, bytes) in before.iter().chain(after.iter()) {
            if has_table(&before, name) && has_table(&after, name) {
                continue;
            }
            if Table::new(bytes).is_none_or(|table| table.has_refs()) {
                return false;
            }
        }
        true
    }

    /// Where a ref was that many moves ago, if its log is a file.
    pub fn earlier(&self, name: &[u8], moves: usize) -> Option<Oid> {
        let log = self.storage_of(name).read(&[b"logs/", name].concat(), &[]).ok()??;
        moved_to(log.lines().rev().nth(moves)?)
    }

    /// The repository's own settings.
    pub fn settings(&self) -> Result<Settings> {
        Settings::parse(&self.common_dir.read(b"config", &[])?.unwrap_or_default())
    }

    /// Whether a branch or a tag has this short name.
    pub fn exists(&self, name: &[u8]) -> bool {
        if name.contains_str("..") {
            return false;
        }
        let format = self.raw_head(&[]).map_or(Format::Files, |head| head.format);
        ["refs/heads/", "refs/tags/"].iter().any(|kind| {
            let full_name = [kind.as_bytes(), name].concat();
            matches!(self.common_dir.find(&full_name, format, &[]), Ok(Some(_)))
        })
    }

    /// The stash's entries, newest first.
    pub fn stash(&self, swaps: &[Swap]) -> Result<Vec<Oid>> {
        let format = self.raw_head(&[])?.format;
        let Some(Target::Object(top)) = self.common_dir.find(STASH, format, swaps)? else { return Ok(Vec::new()) };
        if format == Format::Files {
            let log = self.common_dir.read(&[b"logs/", STASH].concat(), swaps)?.unwrap_or_default();
            let mut entries: Vec<_> = log.lines().rev().filter_map(moved_to).collect();
            // A new entry is in the log a moment before the ref has it, and doesn't count until then.
            if entries.first() != Some(&top) && entries.get(1) == Some(&top) {
                entries.remove(0);
            }
            return Ok(entries);
        }
        let mut log = BTreeMap::new();
        for (_, bytes) in self.common_dir.tables(swaps)?.iter() {
            if let Some(table) = Table::new(bytes) {
                table.read_log(STASH, &mut log);
            }
        }
        Ok(log.into_values().flatten().collect())
    }
}

fn has_table(tables: &Tables, name: &str) -> bool {
    tables.iter().any(|(known, _)| known == name)
}

/// A line of a ref's log starts with the old object and the new. This returns the new.
fn moved_to(line: &[u8]) -> Option<Oid> {
    let (_, rest) = line.split_once_str(" ")?;
    parse_oid(rest)
}

/// The files of a reftable repository's shared refs, as of one moment.
pub fn tables_of(checkout: &Checkout) -> Result<Tables> {
    Storage::new(Folder::open(&checkout.common_dir)?).into_reftable_files()
}

/// The object name at the start of `text`.
pub(super) fn parse_oid(text: &[u8]) -> Option<Oid> {
    let length = text.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    if length != 40 && length != 64 {
        return None;
    }
    text[..length].to_str().ok()?.oid().ok()
}
