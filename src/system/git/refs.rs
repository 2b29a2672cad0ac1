//! Resolves refs from git's files, since libgit2 would open them through the mount.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use git2::Oid;
use parking_lot::Mutex;

use super::folder::Folder;
use super::reftable::{Table, Target};
use super::{Checkout, Settings};
use crate::rules::{Error, RepoPath, Result};
use crate::system::{AsOid, Disk, Fingerprint};

/// git's own limit on a chain of symbolic refs.
const MAX_DEPTH: usize = 5;

/// What a reftable repository has in the file `HEAD`.
const NO_HEAD: &[u8] = b"refs/heads/.invalid";

const LIST: &str = "reftable/tables.list";
const PACKED: &str = "packed-refs";
const STASH: &[u8] = b"refs/stash";

/// How often to read the list again, when git has merged its tables meanwhile.
const READS: usize = 10;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Head {
    /// `None` before the first commit.
    pub commit: Option<Oid>,
    /// The short name, such as `main`; `None` when detached.
    pub branch: Option<BString>,
}

/// A file in git's folder, and the content that it is about to get. With none, it is about to go.
pub type Swap<'a> = (&'a [u8], Option<&'a [u8]>);

/// Oldest first, each with its name.
type Tables = Vec<(String, Vec<u8>)>;

pub struct Refs {
    git_dir: Home,
    common_dir: Home,
    /// Where the repository is, if that is outside the checkout.
    pub outside: Option<PathBuf>,
}

struct Home {
    folder: Folder,
    /// The last answer from `packed-refs`, with that file's fingerprint and the name asked for.
    packed: Mutex<(Fingerprint, Vec<u8>, Option<Oid>)>,
    /// With the list that names them. A table never changes.
    tables: Mutex<(Vec<u8>, Arc<Tables>)>,
}

fn damaged() -> Error {
    Error::new("can't tell which commit git's HEAD names").hint("Check the repository with `git status`.")
}

impl Home {
    fn new(folder: Folder) -> Self {
        Self { folder, packed: Mutex::default(), tables: Mutex::default() }
    }

    fn read(&self, name: &[u8], swaps: &[Swap]) -> Result<Option<Vec<u8>>> {
        match swaps.iter().find(|(file, _)| *file == name) {
            Some((_, content)) => Ok(content.map(Vec::from)),
            None => self.folder.read(name),
        }
    }

    fn loose(&self, name: &[u8], swaps: &[Swap]) -> Result<Option<Target>> {
        let target = |value: Vec<u8>| match value.strip_prefix(b"ref:") {
            Some(name) => Ok(Target::Ref(name.trim_ascii().into())),
            None => parse_oid(&value).map(Target::Object).ok_or_else(damaged),
        };
        self.read(name, swaps)?.map(target).transpose()
    }

    fn packed(&self, name: &[u8], swaps: &[Swap]) -> Result<Option<Oid>> {
        let find = || {
            let refs = self.read(PACKED.as_bytes(), swaps)?.unwrap_or_default();
            Ok(refs
                .lines()
                .find(|line| line.split_once_str(" ").is_some_and(|(_, listed)| listed == name))
                .and_then(parse_oid))
        };
        if swaps.iter().any(|(file, _)| *file == PACKED.as_bytes()) {
            return find();
        }
        let (fingerprint, mut last) = (self.folder.fingerprint(PACKED), self.packed.lock());
        if last.0 != fingerprint || last.1 != name {
            *last = (fingerprint, name.to_vec(), find()?);
        }
        Ok(last.2)
    }

    fn tables(&self, swaps: &[Swap]) -> Result<Arc<Tables>> {
        for _ in 0..READS {
            let (list, mut known) = (self.read(LIST.as_bytes(), swaps)?.unwrap_or_default(), self.tables.lock());
            if known.0 != list {
                let read = |name: &[u8]| {
                    Ok(self.folder.read(&[b"reftable/", name].concat())?.map(|it| (name.to_str_lossy().into(), it)))
                };
                let Some(tables) = list.lines().map(read).collect::<Result<Option<_>>>()? else { continue };
                *known = (list, Arc::new(tables));
            }
            return Ok(Arc::clone(&known.1));
        }
        Err(damaged())
    }

    fn find(&self, name: &[u8], has_tables: bool, swaps: &[Swap]) -> Result<Option<Target>> {
        if has_tables {
            return Ok(self.tables(swaps)?.iter().rev().find_map(|(_, bytes)| Table::new(bytes)?.find(name)).flatten());
        }
        self.loose(name, swaps)?
            .map_or_else(|| Ok(self.packed(name, swaps)?.map(Target::Object)), |found| Ok(Some(found)))
    }
}

impl Refs {
    pub fn open(checkout: &Checkout) -> Result<Self> {
        let outside = (!checkout.common_dir.starts_with(&checkout.root)).then(|| checkout.common_dir.clone());
        Ok(Self { outside, ..Self::new(Folder::open(&checkout.git_dir)?, Folder::open(&checkout.common_dir)?) })
    }

    pub(super) fn new(git_dir: Folder, common_dir: Folder) -> Self {
        Self { git_dir: Home::new(git_dir), common_dir: Home::new(common_dir), outside: None }
    }

    /// What `HEAD` itself holds, and whether the refs are in tables.
    fn start(&self, swaps: &[Swap]) -> Result<(Target, bool)> {
        match self.git_dir.loose(b"HEAD", swaps)?.ok_or_else(damaged)? {
            Target::Ref(name) if name == NO_HEAD => {
                Ok((self.git_dir.find(b"HEAD", true, swaps)?.ok_or_else(damaged)?, true))
            }
            target => Ok((target, false)),
        }
    }

    pub fn head(&self, swaps: &[Swap]) -> Result<Head> {
        let ((mut target, has_tables), mut branch) = (self.start(swaps)?, None);
        for _ in 0..=MAX_DEPTH {
            let name = match target {
                Target::Object(commit) => return Ok(Head { commit: Some(commit), branch }),
                Target::Ref(name) if name.starts_with(b"refs/") && !name.contains_str("..") => name,
                Target::Ref(_) => break,
            };
            branch = Some(name.strip_prefix(b"refs/heads/").unwrap_or(&name).into());
            match self.common_dir.find(&name, has_tables, swaps)? {
                Some(next) => target = next,
                None => return Ok(Head { commit: None, branch }),
            }
        }
        Err(damaged())
    }

    /// The refs of a repository inside the covered folder.
    pub fn beneath(disk: &Disk, git_dir: &RepoPath) -> Result<Self> {
        let open = || Folder::open_from(disk.root(), git_dir.as_bytes());
        Ok(Self::new(open()?, open()?))
    }

    /// What a ref with this full name points at, as it would after those changes.
    pub fn target(&self, name: &[u8], swaps: &[Swap]) -> Option<Oid> {
        let (_, has_tables) = self.start(swaps).ok()?;
        let mut name = name.to_vec();
        for _ in 0..=MAX_DEPTH {
            if name.contains_str("..") || name.starts_with(b"/") {
                break;
            }
            let home = if name.starts_with(b"refs/") { &self.common_dir } else { &self.git_dir };
            match home.find(&name, has_tables && name != b"FETCH_HEAD", swaps).ok()?? {
                Target::Object(commit) => return Some(commit),
                Target::Ref(next) => name = next.to_vec(),
            }
        }
        None
    }

    /// The branches, tags and remotes' branches by their full names, as they would be after those changes. Symbolic ones
    /// are left out.
    pub fn all(&self, swaps: &[Swap]) -> Result<BTreeMap<BString, Oid>> {
        let home = &self.common_dir;
        let (_, has_tables) = self.start(swaps)?;
        let mut targets = BTreeMap::<BString, Option<Target>>::new();
        if has_tables {
            for (_, bytes) in home.tables(swaps)?.iter() {
                let table = Table::new(bytes).ok_or_else(damaged)?;
                let read = table.each_ref(|name, target| {
                    targets.insert(name.into(), target);
                    true
                });
                read.ok_or_else(damaged)?;
            }
        } else {
            // git packs a ref before it removes its file, so in this order none is missed.
            let mut names = home.folder.files_under(b"refs")?;
            names.extend(swaps.iter().map(|(name, _)| name.to_vec()));
            for name in names {
                if !name.ends_with(b".lock")
                    && let Ok(Some(target)) = home.loose(&name, swaps)
                {
                    targets.insert(name.into(), Some(target));
                }
            }
            for line in home.read(PACKED.as_bytes(), swaps)?.unwrap_or_default().lines() {
                if let (Some(object), Some((_, name))) = (parse_oid(line), line.split_once_str(" ")) {
                    targets.entry(name.into()).or_insert(Some(Target::Object(object)));
                }
            }
        }
        let mut all = BTreeMap::new();
        for (name, target) in targets {
            if let Some(Target::Object(object)) = target
                && ["refs/heads/", "refs/tags/", "refs/remotes/"].iter().any(|kind| name.starts_with_str(kind))
            {
                all.insert(name, object);
            }
        }
        Ok(all)
    }

    /// Whether the tables that those changes add or remove hold nothing but logs, as most of `git gc`'s do.
    pub fn changes_only_logs(&self, swaps: &[Swap]) -> bool {
        let (Ok(before), Ok(after)) = (self.common_dir.tables(&[]), self.common_dir.tables(swaps)) else {
            return false;
        };
        let is_in = |tables: &Tables, name: &String| tables.iter().any(|(known, _)| known == name);
        let mut has_refs = false;
        for (name, bytes) in before.iter().chain(after.iter()) {
            if is_in(&before, name) && is_in(&after, name) {
                continue;
            }
            let Some(table) = Table::new(bytes) else { return false };
            table.each_ref(|_, _| {
                has_refs = true;
                false
            });
        }
        !has_refs
    }

    /// Where a ref was that many moves ago, if its log is a file.
    pub fn earlier(&self, name: &[u8], moves: usize) -> Option<Oid> {
        let home = if name.starts_with(b"refs/") { &self.common_dir } else { &self.git_dir };
        let log = home.read(&[b"logs/", name].concat(), &[]).ok()??;
        parse_oid(log.lines().rev().nth(moves)?.split_once_str(" ")?.1)
    }

    /// The repository's own settings.
    pub fn settings(&self) -> Result<Settings> {
        Settings::parse(&self.common_dir.read(b"config", &[])?.unwrap_or_default())
    }

    /// Whether a branch or a tag has this short name.
    pub fn exists(&self, name: &[u8]) -> bool {
        let has_tables = self.start(&[]).is_ok_and(|(_, has_tables)| has_tables);
        let exists = |name: Vec<u8>| self.common_dir.find(&name, has_tables, &[]).is_ok_and(|found| found.is_some());
        !name.contains_str("..")
            && ["refs/heads/", "refs/tags/"].iter().any(|kind| exists([kind.as_bytes(), name].concat()))
    }

    /// The stash's entries, newest first.
    pub fn stash(&self, swaps: &[Swap]) -> Result<Vec<Oid>> {
        let (home, (_, has_tables)) = (&self.common_dir, self.start(&[])?);
        let Some(Target::Object(top)) = home.find(STASH, has_tables, swaps)? else { return Ok(Vec::new()) };
        if !has_tables {
            let log = home.read(&[b"logs/", STASH].concat(), swaps)?.unwrap_or_default();
            let mut entries: Vec<_> =
                log.lines().rev().filter_map(|line| parse_oid(line.split_once_str(" ")?.1)).collect();
            // A new entry is in the log a moment before the ref has it.
            entries.drain(..usize::from(entries.first() != Some(&top) && entries.get(1) == Some(&top)));
            return Ok(entries);
        }
        let mut log = BTreeMap::new();
        home.tables(swaps)?
            .iter()
            .filter_map(|(_, bytes)| Table::new(bytes))
            .for_each(|it| _ = it.read_log(STASH, &mut log));
        Ok(log.into_values().flatten().collect())
    }
}

/// The files of a reftable repository's shared refs, as of one moment.
pub fn tables_of(checkout: &Checkout) -> Result<Tables> {
    let home = Home::new(Folder::open(&checkout.common_dir)?);
    let tables = home.tables(&[])?;
    Ok(tables.iter().cloned().chain([("tables.list".to_owned(), home.tables.into_inner().0)]).collect())
}

/// The object name at the start of `text`.
pub(super) fn parse_oid(text: &[u8]) -> Option<Oid> {
    let length = text.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
    text[..length].to_str().ok().filter(|_| [40, 64].contains(&length))?.oid().ok()
}
