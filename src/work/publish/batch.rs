//! Writes many new objects at once.
//!
//! The repository is usually under the mount, where each loose object costs a dozen requests to write and several more
//! to push. A pack costs that once.

use std::io::Write;

use git2::{Buf, ObjectType, Odb, OdbLookupFlags, Oid, Repository};
use rustc_hash::FxHashMap;

use crate::rules::{Context, Result};

/// Fewer objects than this stay loose, so that small publishes don't pile up packs. It is git's `transfer.unpackLimit`.
const FEWEST_PACKED: usize = 100;

pub struct Batch<'a> {
    repository: &'a Repository,
    objects: Odb<'a>,
    new: FxHashMap<Oid, (ObjectType, Vec<u8>)>,
}

impl<'a> Batch<'a> {
    pub fn new(repository: &'a Repository) -> Result<Self> {
        Ok(Self { repository, objects: repository.odb()?, new: FxHashMap::default() })
    }

    /// Returns the object's name. It can't be read until [`Self::write`] has run.
    pub fn add(&mut self, kind: ObjectType, bytes: &[u8]) -> Result<Oid> {
        let oid = Oid::hash_object_ext(kind, bytes, self.repository.object_format())?;
        if !self.objects.exists_ext(oid, OdbLookupFlags::NO_REFRESH) {
            self.new.insert(oid, (kind, bytes.to_vec()));
        }
        Ok(oid)
    }

    pub fn write(self) -> Result<()> {
        if self.new.len() < FEWEST_PACKED {
            for (kind, bytes) in self.new.values() {
                self.objects.write(*kind, bytes)?;
            }
            return Ok(());
        }
        let mut pack = self.objects.packwriter()?;
        pack.write_all(&self.packed()?).context("can't write a pack")?;
        pack.commit()?;
        Ok(self.objects.refresh()?)
    }

    fn packed(&self) -> Result<Buf> {
        let memory = Odb::new_ext(self.repository.object_format())?;
        memory.add_new_mempack_backend(1)?;
        for (kind, bytes) in self.new.values() {
            memory.write(*kind, bytes)?;
        }
        let source = Repository::from_odb(memory)?;
        let mut builder = source.packbuilder()?;
        for &oid in self.new.keys() {
            builder.insert_object(oid, None)?;
        }
        let mut packed = Buf::new();
        builder.write_buf(&mut packed)?;
        Ok(packed)
    }
}
