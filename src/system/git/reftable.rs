//! Reads git's reftable format, as far as finding a ref and its log takes. libgit2 would open it through the mount.
//!
//! A table is a header and then blocks: those of refs first, and later those of logs, which are compressed. A record's
//! key shares a prefix with the one before it.

use std::collections::BTreeMap;
use std::io::Read;

use bstr::BString;
use git2::Oid;

/// What a ref points at.
#[derive(Clone)]
pub(super) enum Target {
    Object(Oid),
    Ref(BString),
}

const VERSION_1_HEADER_BYTES: usize = 24;
/// Version 2's header ends with the name of the hash.
const VERSION_2_HEADER_BYTES: usize = 28;

/// What the footer has beyond a copy of the header: five positions of eight bytes each, and a checksum.
const FOOTER_BYTES: usize = 44;
/// The fourth of those positions is that of the logs.
const LOGS_POSITION: std::ops::Range<usize> = 24..32;

const REF_BLOCK: u8 = b'r';
const LOG_BLOCK: u8 = b'g';

/// The type of a symbolic ref's record. Any other type is the number of object names in the record.
const SYMBOLIC_REF: usize = 3;
/// The type of a record that deletes an entry of a log.
const DELETED_ENTRY: usize = 0;

pub struct Table<'a> {
    /// The file, without its footer.
    bytes: &'a [u8],
    header_length: usize,
    /// The length of an object's name, in bytes.
    width: usize,
    /// Where the first block of logs starts.
    logs: usize,
}

/// Where a block's content starts, and its length. For a block of logs, that is the length once it is decompressed.
struct Block {
    start: usize,
    length: usize,
}

/// Reads a big-endian number.
fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

/// Takes a number off the front. Each byte has seven of its bits, and the top bit says that another byte follows.
fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *rest.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

/// Takes a length off the front, and then that many bytes.
fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = varint(rest)?;
    rest.split_off(..length)
}

/// Calls `read` with each record's key, its type and the rest of the block, off which `read` must take the value.
fn records(block: &[u8], mut read: impl FnMut(&[u8], usize, &mut &[u8]) -> Option<()>) -> Option<()> {
    // A block ends with offsets of three bytes each, for a binary search, and with their count.
    let (body, offset_count) = block.split_last_chunk::<2>()?;
    let mut rest = body.get(..body.len().checked_sub(3 * number(offset_count))?)?;
    let mut key = Vec::new();
    while !rest.is_empty() {
        key.truncate(varint(&mut rest)?);
        let length_and_type = varint(&mut rest)?;
        key.extend(rest.split_off(..length_and_type >> 3)?);
        read(&key, length_and_type & 7, &mut rest)?;
    }
    Some(())
}

impl<'a> Table<'a> {
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let version = *bytes.strip_prefix(b"REFT")?.first()?;
        let header_length = match version {
            1 => VERSION_1_HEADER_BYTES,
            2 => VERSION_2_HEADER_BYTES,
            _ => return None,
        };
        let (body, footer) = bytes.split_at_checked(bytes.len().checked_sub(header_length + FOOTER_BYTES)?)?;
        let (header, positions) = footer.split_at(header_length);
        let width = if version == 2 && header.ends_with(b"s256") { 32 } else { 20 };
        Some(Self { bytes: body, header_length, width, logs: number(&positions[LOGS_POSITION]) })
    }

    /// Finds the content of the block at `offset`, if the block is of this kind.
    fn block(&self, offset: usize, kind: u8) -> Option<Block> {
        // The first block has the offset zero, and counts the file's header as a part of itself.
        let top = offset.max(self.header_length);
        let [found, whole_length @ ..] = self.bytes.get(top..)?.first_chunk::<4>()?;
        if *found != kind {
            return None;
        }
        let start = top + 4;
        Some(Block { start, length: number(whole_length).checked_sub(start - offset)? })
    }

    /// Returns `None` for a ref that this table doesn't mention, and `Some(None)` for one that it deletes.
    pub fn find(&self, name: &[u8]) -> Option<Option<Target>> {
        let mut found = None;
        self.each_ref(|key, target| {
            if key == name {
                found = Some(target);
            }
            key < name
        })?;
        found
    }

    /// Visits the refs in order, and starts no further block once `visit` has said no. A deleted ref has no target.
    pub fn each_ref(&self, mut visit: impl FnMut(&[u8], Option<Target>) -> bool) -> Option<()> {
        let mut offset = 0;
        let mut goes_on = true;
        while goes_on && let Some(block) = self.block(offset, REF_BLOCK) {
            let end = block.start + block.length;
            records(self.bytes.get(block.start..end)?, |key, kind, rest| {
                goes_on = visit(key, self.take_ref_value(kind, rest)?);
                Some(())
            })?;
            let padding = self.bytes[end..].iter().take_while(|&&byte| byte == 0).count();
            offset = end + padding;
        }
        Some(())
    }

    /// Whether it sets or deletes any ref.
    pub fn has_refs(&self) -> bool {
        let mut has_refs = false;
        self.each_ref(|_, _| {
            has_refs = true;
            false
        });
        has_refs
    }

    /// Returns `None` for a damaged record, and `Some(None)` for one that deletes its ref.
    fn take_ref_value(&self, kind: usize, rest: &mut &[u8]) -> Option<Option<Target>> {
        let _update_number = varint(rest)?;
        if kind == SYMBOLIC_REF {
            return Some(Some(Target::Ref(string(rest)?.into())));
        }
        // A tag's record also names the object that the tag leads to, after the tag itself.
        let names = rest.split_off(..kind * self.width)?;
        let Some(first) = names.get(..self.width) else { return Some(None) };
        Some(Oid::from_bytes(first).ok().map(Target::Object))
    }

    /// Adds a ref's log, by keys that sort the newest entry first. A deleted entry is `None`.
    pub fn read_log(&self, name: &[u8], log: &mut BTreeMap<Vec<u8>, Option<Oid>>) -> Option<()> {
        let mut offset = self.logs;
        while let Some(block) = self.block(offset, LOG_BLOCK) {
            let mut decoder = flate2::bufread::ZlibDecoder::new(&self.bytes[block.start..]);
            let mut content = Vec::new();
            decoder.by_ref().take(block.length as u64 + 1).read_to_end(&mut content).ok()?;
            records(&content, |key, kind, rest| {
                let entry = self.take_log_value(kind, rest)?;
                // A key is the ref's name, a NUL, and a number that falls with each update.
                if let Some([0, order @ ..]) = key.strip_prefix(name) {
                    log.insert(order.to_vec(), entry);
                }
                Some(())
            })?;
            offset = block.start + decoder.total_in() as usize;
        }
        Some(())
    }

    /// Returns the object that the ref was moved to. A damaged record gives `None`, and a deletion `Some(None)`.
    fn take_log_value(&self, kind: usize, rest: &mut &[u8]) -> Option<Option<Oid>> {
        if kind == DELETED_ENTRY {
            return Some(None);
        }
        let _old = rest.split_off(..self.width)?;
        let new = rest.split_off(..self.width)?;
        let _author = string(rest)?;
        let _address = string(rest)?;
        let _time = varint(rest)?;
        let _zone = rest.split_off(..2)?;
        let _message = string(rest)?;
        Some(Oid::from_bytes(new).ok().filter(|object| !object.is_zero()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;

    proptest::proptest! {
        #[test]
        fn fuzz_only_a_name_that_is_there_is_found(block in fuzz::bytes("r\0\0|g\0\0|(|0|\0|\0\0|#HEAD|\x01|\x08a", 30)) {
            let header = [&b"REFT\x01"[..], &[0; 19]].concat();
            let bytes = [&header[..], &block, &header, &[0; FOOTER_BYTES]].concat();
            let table = Table::new(&bytes).unwrap();
            table.read_log(b"HEAD", &mut BTreeMap::new());
            assert!(table.find(b"HEAD").is_none() || block.contains(&b'D'));
        }
    }
}
