//! The shadow repository's objects: those on disk, and those in the pack being built.

use std::borrow::Cow;

use git2::{ObjectType, Odb, Oid};
use rustc_hash::FxHashMap;

use super::pack::Pack;
use crate::rules::{RepoPath, Result};
use crate::system::git::tree;

/// At most this much of `latest` outlives a flush.
const MAX_KEPT_BYTES: usize = 16 << 20;

pub struct Objects {
    stored: Odb<'static>,
    pack: Pack,
    /// This has what was last written at each path. It is the base for the next delta, and the only way to read an
    /// unflushed object, so entries leave only at a flush.
    latest: FxHashMap<RepoPath, Object>,
    latest_bytes: usize,
    /// The last flush left `latest_bytes` at this.
    kept_bytes: usize,
}

struct Object {
    oid: Oid,
    kind: ObjectType,
    bytes: Vec<u8>,
}

/// Estimates the memory that an entry of `latest` takes.
fn cost(path: &RepoPath, bytes: &[u8]) -> usize {
    bytes.len() + path.as_bytes().len() + size_of::<Object>()
}

impl Objects {
    pub fn new(stored: Odb<'static>) -> Self {
        Self { stored, pack: Pack::new(), latest: FxHashMap::default(), latest_bytes: 0, kept_bytes: 0 }
    }

    pub fn reopen(&mut self, stored: Odb<'static>) {
        self.stored = stored;
    }

    /// Reads the object that is now at `path`.
    pub fn read(&self, path: &RepoPath, oid: Oid, kind: ObjectType) -> Result<Cow<'_, [u8]>> {
        match self.latest.get(path).filter(|latest| latest.oid == oid) {
            Some(latest) => Ok(Cow::Borrowed(&latest.bytes)),
            None => tree::read_object(&self.stored, oid, kind).map(Cow::Owned),
        }
    }

    pub fn write(&mut self, path: &RepoPath, kind: ObjectType, bytes: Vec<u8>) -> Result<Oid> {
        let base = self.latest.get(path).filter(|base| base.kind == kind);
        let oid = self.pack.add(kind, &bytes, base.map(|base| (base.oid, base.bytes.as_slice())))?;
        self.latest_bytes += cost(path, &bytes);
        if let Some(replaced) = self.latest.insert(path.clone(), Object { oid, kind, bytes }) {
            self.latest_bytes -= cost(path, &replaced.bytes);
        }
        Ok(oid)
    }

    pub fn write_commit(&mut self, text: &[u8]) -> Result<Oid> {
        self.pack.add(ObjectType::Commit, text, None)
    }

    pub fn unflushed_bytes(&self) -> usize {
        self.pack.size() + self.latest_bytes.saturating_sub(self.kept_bytes)
    }

    /// Hands the pack to `save`, unless it is empty, and starts another.
    pub fn flush(&mut self, save: impl FnOnce(Pack) -> Result<()>) -> Result<()> {
        if self.pack.size() == 0 {
            return Ok(());
        }
        save(std::mem::replace(&mut self.pack, Pack::new()))?;
        if self.latest_bytes > MAX_KEPT_BYTES {
            self.latest = FxHashMap::default();
            self.latest_bytes = 0;
        }
        self.kept_bytes = self.latest_bytes;
        Ok(())
    }
}
