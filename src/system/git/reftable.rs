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

/// In version 1, and in version 2, which also names the hash.
const HEADER_BYTES: [usize; 2] = [24, 28];
/// What the footer has beyond a copy of the header: five positions, of which the fourth is the logs', and a checksum.
const FOOTER_BYTES: usize = 44;

pub struct Table<'a> {
    /// Without the footer.
    bytes: &'a [u8],
    header: usize,
    width: usize,
    logs: usize,
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte))
}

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

fn string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = varint(rest)?;
    rest.split_off(..length)
}

/// Calls `read` with each record's key and type. It takes the value off the rest.
fn records(body: &[u8], mut read: impl FnMut(&[u8], usize, &mut &[u8]) -> Option<()>) -> Option<()> {
    let (body, restarts) = body.split_last_chunk::<2>()?;
    let (mut rest, mut key) = (body.get(..body.len().checked_sub(3 * number(restarts))?)?, Vec::new());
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
        let header = *HEADER_BYTES.get(usize::from(*bytes.strip_prefix(b"REFT")?.first()?).checked_sub(1)?)?;
        let (body, footer) = bytes.split_at_checked(bytes.len().checked_sub(header + FOOTER_BYTES)?)?;
        let width = if footer[..header].ends_with(b"s256") && header > HEADER_BYTES[0] { 32 } else { 20 };
        Some(Self { bytes: body, header, width, logs: number(&footer[header + 24..header + 32]) })
    }

    /// Where the content of the block at `start` begins, and how long it is. The first block counts the header in.
    fn block(&self, start: usize, kind: u8) -> Option<(usize, usize)> {
        let top = start.max(self.header);
        let [found, length @ ..] = self.bytes.get(top..)?.first_chunk::<4>()?;
        (*found == kind).then_some((top + 4, number(length).checked_sub(top + 4 - start)?))
    }

    /// `Some(None)` for a ref that this table deletes.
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
        let mut start = 0;
        let mut goes_on = true;
        while goes_on && let Some((body, length)) = self.block(start, b'r') {
            records(self.bytes.get(body..body + length)?, |key, kind, rest| {
                varint(rest)?;
                let value = if kind == 3 { string(rest)? } else { rest.split_off(..kind * self.width)? };
                let commit = || Oid::from_bytes(value.get(..self.width)?).ok().map(Target::Object);
                goes_on = visit(key, if kind == 3 { Some(Target::Ref(value.into())) } else { commit() });
                Some(())
            })?;
            start = body + length + self.bytes[body + length..].iter().take_while(|&&padding| padding == 0).count();
        }
        Some(())
    }

    /// Adds a ref's log, by keys that sort the newest entry first. A deleted entry is `None`.
    pub fn read_log(&self, name: &[u8], log: &mut BTreeMap<Vec<u8>, Option<Oid>>) -> Option<()> {
        let mut start = self.logs;
        while let Some((body, length)) = self.block(start, b'g') {
            let (mut packed, mut block) = (flate2::bufread::ZlibDecoder::new(&self.bytes[body..]), Vec::new());
            packed.by_ref().take(length as u64 + 1).read_to_end(&mut block).ok()?;
            records(&block, |key, kind, rest| {
                let mut entry = None;
                if kind != 0 {
                    entry = Oid::from_bytes(&rest.split_off(..2 * self.width)?[self.width..]).ok();
                    // The name, the address, the time, its zone, and the message.
                    string(rest).and(string(rest)).and(varint(rest)).and(rest.split_off(..2)).and(string(rest))?;
                }
                let order = key.strip_prefix(name).and_then(|rest| rest.strip_prefix(b"\0"));
                log.extend(order.map(|order| (order.to_vec(), entry.filter(|it| !it.is_zero()))));
                Some(())
            })?;
            start = body + packed.total_in() as usize;
        }
        Some(())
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
