//! git's tree objects as raw bytes, read from an object database with no repository around it.

use std::ops::Range;

use git2::{ObjectType, Odb, Oid};

use super::refs::parse_oid;
use crate::rules::{Context, Error, Result};

pub const FOLDER: u32 = 0o040_000;
pub const FILE: u32 = 0o100_644;
pub const EXECUTABLE: u32 = 0o100_755;
pub const SYMLINK: u32 = 0o120_000;
pub const SUBMODULE: u32 = 0o160_000;

pub const SHA1_BYTES: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Entry {
    pub oid: Oid,
    pub mode: u32,
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        self.mode == FOLDER
    }

    /// Whether it is a regular file or a symlink, and not a folder or a submodule.
    pub fn is_file(&self) -> bool {
        matches!(self.mode, FILE | EXECUTABLE | SYMLINK)
    }
}

/// Turns any mode into one of the few that git writes today.
pub fn canonical_mode(mode: u32) -> u32 {
    match mode & libc::S_IFMT {
        libc::S_IFREG | 0 if mode & 0o100 != 0 => EXECUTABLE,
        libc::S_IFREG | 0 => FILE,
        kind => kind,
    }
}

/// One entry where it lies in a tree's bytes.
pub struct Record<'a> {
    pub name: &'a [u8],
    pub span: Range<usize>,
    mode: &'a [u8],
    oid: &'a [u8],
}

impl Record<'_> {
    pub fn mode(&self) -> u32 {
        canonical_mode(self.mode.iter().fold(0, |mode, digit| mode << 3 | u32::from(digit & 7)))
    }

    pub fn entry(&self) -> Option<Entry> {
        Some(Entry { oid: Oid::from_bytes(self.oid).ok()?, mode: self.mode() })
    }
}

/// A record is an octal mode, a space, a name, a NUL and an object's name, which is `width` bytes long.
pub fn records(tree: &[u8], width: usize) -> impl Iterator<Item = Record<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = tree.get(start..)?;
        let space = rest.iter().position(|&byte| byte == b' ')?;
        let end = space + memchr::memchr(0, &rest[space..])?;
        let oid = rest.get(end + 1..end + 1 + width)?;
        let span = start..start + end + 1 + width;
        start = span.end;
        Some(Record { name: &rest[space + 1..end], span, mode: &rest[..space], oid })
    })
}

pub fn find(tree: &[u8], width: usize, name: &[u8]) -> Option<Entry> {
    records(tree, width).find(|record| record.name == name)?.entry()
}

/// Adds, replaces or removes an entry, keeping git's order, in which a folder's name ends in a slash.
pub fn set(tree: &mut Vec<u8>, width: usize, name: &[u8], entry: Option<Entry>) {
    let old = records(tree, width).find(|record| record.name == name);
    if let Some(old) = old {
        let mode = old.mode();
        let span = old.span;
        if let Some(entry) = entry
            && entry.mode == mode
        {
            tree[span.end - width..span.end].copy_from_slice(entry.oid.as_bytes());
            return;
        }
        tree.drain(span);
    }
    if let Some(entry) = entry {
        let next =
            records(tree, width).find(|record| sort_key(record.name, record.mode()).gt(sort_key(name, entry.mode)));
        let at = next.map_or(tree.len(), |record| record.span.start);
        tree.splice(at..at, [format!("{:o} ", entry.mode).as_bytes(), name, b"\0", entry.oid.as_bytes()].concat());
    }
}

fn sort_key(name: &[u8], mode: u32) -> impl Iterator<Item = u8> {
    let ending: &[u8] = if mode == FOLDER { b"/" } else { b"" };
    name.iter().chain(ending).copied()
}

pub fn read_object(objects: &Odb<'_>, oid: Oid, kind: ObjectType) -> Result<Vec<u8>> {
    let object = objects.read(oid).context(format_args!("can't read {kind} {oid}"))?;
    if object.kind() != kind {
        return Err(Error::new(format!("{oid} is not a {kind}")));
    }
    Ok(object.data().to_vec())
}

pub fn parents(objects: &Odb<'_>, commit: Oid) -> Result<Vec<Oid>> {
    let text = read_object(objects, commit, ObjectType::Commit)?;
    // The first line names the tree, and the parents come right after it.
    let lines = text.split(|&byte| byte == b'\n').skip(1);
    Ok(lines.map_while(|line| parse_oid(line.strip_prefix(b"parent ")?)).collect())
}

/// The tree that a commit holds.
pub fn of_commit(objects: &Odb<'_>, commit: Oid) -> Result<Oid> {
    let text = read_object(objects, commit, ObjectType::Commit)?;
    let tree = text.strip_prefix(b"tree ").and_then(parse_oid);
    tree.ok_or_else(|| {
        Error::new(format!("commit {commit} names no tree")).hint("Check the repository with `git fsck`.")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;

    proptest::proptest! {
        #[test]
        fn fuzz_records_lie_end_to_end(tree in fuzz::bytes("100644 |40000 |\0|name|01234567890123456789", 20)) {
            let mut end = 0;
            for record in records(&tree, SHA1_BYTES) {
                assert!(record.span.start == end && record.entry().is_some());
                end = record.span.end;
            }
            assert!(end <= tree.len());
        }
    }
}
