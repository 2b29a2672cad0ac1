//! The refs in one of git's folders, in either of the ways that git stores them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use git2::Oid;
use parking_lot::Mutex;

use super::{Swap, damaged, parse_oid};
use crate::rules::Result;
use crate::system::Fingerprint;
use crate::system::git::folder::Folder;
use crate::system::git::reftable::{Table, Target};

const LIST: &str = "reftable/tables.list";
const PACKED: &str = "packed-refs";

/// How often to read the list of tables, since git may merge them between that and the reading of each.
const READS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    /// Each ref is a file of its own, which is called loose, or else a line of `packed-refs`.
    Files,
    /// The refs are in a stack of tables, and the newest table that has a ref decides.
    Reftable,
}

/// Each table's file name and content. The oldest comes first.
pub type Tables = Vec<(String, Vec<u8>)>;

pub struct Storage {
    folder: Folder,
    last_packed: Mutex<PackedAnswer>,
    last_tables: Mutex<ListedTables>,
}

/// What `packed-refs` said of one name, while it had this fingerprint.
#[derive(Default)]
struct PackedAnswer {
    fingerprint: Fingerprint,
    name: Vec<u8>,
    object: Option<Oid>,
}

/// A table never changes, so these hold for as long as the list has this content.
#[derive(Default)]
struct ListedTables {
    list: Vec<u8>,
    tables: Arc<Tables>,
}

impl Storage {
    pub fn new(folder: Folder) -> Self {
        Self { folder, last_packed: Mutex::default(), last_tables: Mutex::default() }
    }

    /// Reads a file in the folder as it would be after those changes.
    pub fn read(&self, name: &[u8], swaps: &[Swap]) -> Result<Option<Vec<u8>>> {
        match swaps.iter().find(|(file, _)| *file == name) {
            Some((_, content)) => Ok(content.map(Vec::from)),
            None => self.folder.read(name),
        }
    }

    pub fn find(&self, name: &[u8], format: Format, swaps: &[Swap]) -> Result<Option<Target>> {
        if format == Format::Reftable {
            let tables = self.tables(swaps)?;
            let newest = tables.iter().rev().find_map(|(_, bytes)| Table::new(bytes)?.find(name));
            return Ok(newest.flatten());
        }
        if let Some(target) = self.loose(name, swaps)? {
            return Ok(Some(target));
        }
        Ok(self.packed(name, swaps)?.map(Target::Object))
    }

    pub fn loose(&self, name: &[u8], swaps: &[Swap]) -> Result<Option<Target>> {
        let Some(content) = self.read(name, swaps)? else { return Ok(None) };
        let target = match content.strip_prefix(b"ref:") {
            Some(other) => Target::Ref(other.trim_ascii().into()),
            None => Target::Object(parse_oid(&content).ok_or_else(damaged)?),
        };
        Ok(Some(target))
    }

    fn packed(&self, name: &[u8], swaps: &[Swap]) -> Result<Option<Oid>> {
        if swaps.iter().any(|(file, _)| *file == PACKED.as_bytes()) {
            return self.search_packed(name, swaps);
        }
        let fingerprint = self.folder.fingerprint(PACKED);
        let mut last = self.last_packed.lock();
        if last.fingerprint != fingerprint || last.name != name {
            *last = PackedAnswer { fingerprint, name: name.to_vec(), object: self.search_packed(name, swaps)? };
        }
        Ok(last.object)
    }

    fn search_packed(&self, name: &[u8], swaps: &[Swap]) -> Result<Option<Oid>> {
        let packed = self.read(PACKED.as_bytes(), swaps)?.unwrap_or_default();
        let line = packed.lines().find(|line| line.split_once_str(" ").is_some_and(|(_, listed)| listed == name));
        Ok(line.and_then(parse_oid))
    }

    pub fn tables(&self, swaps: &[Swap]) -> Result<Arc<Tables>> {
        for _ in 0..READS {
            let list = self.read(LIST.as_bytes(), swaps)?.unwrap_or_default();
            let mut last = self.last_tables.lock();
            if last.list != list {
                let Some(tables) = self.read_listed(&list)? else { continue };
                *last = ListedTables { list, tables: Arc::new(tables) };
            }
            return Ok(Arc::clone(&last.tables));
        }
        Err(damaged())
    }

    /// Returns `None` if one of the tables has gone since the list was read.
    fn read_listed(&self, list: &[u8]) -> Result<Option<Tables>> {
        let mut tables = Tables::new();
        for name in list.lines() {
            let Some(bytes) = self.folder.read(&[b"reftable/", name].concat())? else { return Ok(None) };
            tables.push((name.to_str_lossy().into_owned(), bytes));
        }
        Ok(Some(tables))
    }

    /// Returns the tables, followed by the list that names just those.
    pub fn into_reftable_files(self) -> Result<Tables> {
        let mut files = self.tables(&[])?.to_vec();
        files.push(("tables.list".to_owned(), self.last_tables.into_inner().list));
        Ok(files)
    }

    pub fn all_in_tables(&self, swaps: &[Swap]) -> Result<BTreeMap<BString, Target>> {
        let mut targets = BTreeMap::new();
        for (_, bytes) in self.tables(swaps)?.iter() {
            let table = Table::new(bytes).ok_or_else(damaged)?;
            let read = table.each_ref(|name, target| {
                match target {
                    Some(target) => targets.insert(BString::from(name), target),
                    None => targets.remove(name.as_bstr()),
                };
                true
            });
            read.ok_or_else(damaged)?;
        }
        Ok(targets)
    }

    pub fn all_in_files(&self, swaps: &[Swap]) -> Result<BTreeMap<BString, Target>> {
        let mut targets = BTreeMap::new();
        // git packs a ref before it removes its file. The loose ones are read first, so that none is missed.
        let mut names = self.folder.files_under(b"refs")?;
        names.extend(swaps.iter().map(|(name, _)| name.to_vec()));
        for name in names {
            if !name.ends_with(b".lock")
                && let Ok(Some(target)) = self.loose(&name, swaps)
            {
                targets.insert(name.into(), target);
            }
        }
        for line in self.read(PACKED.as_bytes(), swaps)?.unwrap_or_default().lines() {
            if let Some(object) = parse_oid(line)
                && let Some((_, name)) = line.split_once_str(" ")
            {
                targets.entry(name.into()).or_insert(Target::Object(object));
            }
        }
        Ok(targets)
    }
}
