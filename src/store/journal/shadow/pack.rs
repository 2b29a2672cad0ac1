//! Builds a git pack and its index in memory, both in version 2 of the format (`man gitformat-pack`).
//!
//! libgit2 would search for deltas, which costs far more than a landing; here each object's base is already known.

use std::io::Write;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};
use git2::{ObjectType, Oid};
use rustc_hash::FxHashMap;
use sha1::{Digest, Sha1};

use super::delta;
use crate::rules::Result;

/// The longest chain of deltas, which bounds the work of reading one object.
pub const MAX_DEPTH: u32 = 200;
/// Below this size, setting up the compressor takes longer than the bytes saved are worth.
const MIN_COMPRESSED: usize = 512;
/// The number of objects goes in the last four bytes.
const HEADER: &[u8; 12] = b"PACK\0\0\0\x02\0\0\0\0";
const OFFSET_DELTA: u8 = 6;
/// In the index, this bit marks an offset that is kept in a table of 64-bit ones.
const LARGE_OFFSET: u32 = 1 << 31;

pub struct Pack {
    bytes: Vec<u8>,
    objects: FxHashMap<Oid, Placed>,
}

struct Placed {
    offset: usize,
    crc: u32,
    depth: u32,
}

pub struct PackFiles {
    pub name: Oid,
    pub pack: Vec<u8>,
    pub index: Vec<u8>,
}

impl Pack {
    pub fn new() -> Self {
        Self { bytes: HEADER.to_vec(), objects: FxHashMap::default() }
    }

    pub fn size(&self) -> usize {
        self.bytes.len() - HEADER.len()
    }

    /// Adds an object, as a delta if `base`, of the same kind, is in this pack and much like it.
    pub fn add(&mut self, kind: ObjectType, content: &[u8], base: Option<(Oid, &[u8])>) -> Result<Oid> {
        let hash = Sha1::new().chain_update(format!("{} {}\0", kind.str(), content.len())).chain_update(content);
        let oid = Oid::from_bytes(&hash.finalize())?;
        if self.objects.contains_key(&oid) {
            return Ok(oid);
        }
        let offset = self.bytes.len();
        let depth = if let Some((base_oid, base_content)) = base
            && let Some(base) = self.objects.get(&base_oid)
            && base.depth < MAX_DEPTH
            && let Some(delta) = delta::encode(base_content, content)
        {
            let distance = offset - base.offset;
            let depth = base.depth + 1;
            self.push_header(OFFSET_DELTA, delta.len());
            self.push_distance(distance);
            self.push_deflated(&delta)?;
            depth
        } else {
            // libgit2 numbers the kinds as the pack format does.
            self.push_header(kind.raw() as u8, content.len());
            self.push_deflated(content)?;
            0
        };
        let mut crc = Crc::new();
        crc.update(&self.bytes[offset..]);
        self.objects.insert(oid, Placed { offset, crc: crc.sum(), depth });
        Ok(oid)
    }

    fn push_header(&mut self, kind: u8, size: usize) {
        let first = kind << 4 | (size & 0xf) as u8;
        if size < 0x10 {
            self.bytes.push(first);
        } else {
            self.bytes.push(first | 0x80);
            delta::push_size(&mut self.bytes, size >> 4);
        }
    }

    /// Writes how far back a delta's base is, with seven bits to a byte, highest first. Each byte but the last counts
    /// from one.
    fn push_distance(&mut self, mut distance: usize) {
        let start = self.bytes.len();
        self.bytes.push(distance as u8 & 0x7f);
        while distance >= 0x80 {
            distance = (distance >> 7) - 1;
            self.bytes.push(distance as u8 | 0x80);
        }
        self.bytes[start..].reverse();
    }

    fn push_deflated(&mut self, data: &[u8]) -> Result<()> {
        if data.len() < MIN_COMPRESSED {
            // This makes a zlib stream of one uncompressed block.
            let size = data.len() as u16;
            self.bytes.extend([0x78, 0x01, 0x01].into_iter().chain(size.to_le_bytes()).chain((!size).to_le_bytes()));
            self.bytes.extend_from_slice(data);
            self.bytes.extend(adler2::adler32_slice(data).to_be_bytes());
        } else {
            let mut encoder = ZlibEncoder::new(&mut self.bytes, Compression::fast());
            encoder.write_all(data)?;
            encoder.finish()?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<PackFiles> {
        let mut objects: Vec<_> = self.objects.into_iter().collect();
        objects.sort_unstable_by_key(|(oid, _)| *oid);
        let mut pack = self.bytes;
        pack[8..HEADER.len()].copy_from_slice(&(objects.len() as u32).to_be_bytes());
        let checksum = Sha1::digest(&pack);
        pack.extend_from_slice(&checksum);

        let mut index = b"\xfftOc\0\0\0\x02".to_vec();
        for first in 0..=u8::MAX {
            index.extend((objects.partition_point(|(oid, _)| oid.as_bytes()[0] <= first) as u32).to_be_bytes());
        }
        index.extend(objects.iter().flat_map(|(oid, _)| oid.as_bytes()));
        index.extend(objects.iter().flat_map(|(_, placed)| placed.crc.to_be_bytes()));
        let mut large = Vec::new();
        for (_, placed) in &objects {
            let field = if placed.offset < LARGE_OFFSET as usize {
                placed.offset as u32
            } else {
                large.push((placed.offset as u64).to_be_bytes());
                LARGE_OFFSET | (large.len() as u32 - 1)
            };
            index.extend(field.to_be_bytes());
        }
        index.extend(large.concat());
        index.extend_from_slice(&checksum);
        index.extend(Sha1::digest(&index));
        Ok(PackFiles { name: Oid::from_bytes(&checksum)?, pack, index })
    }
}
