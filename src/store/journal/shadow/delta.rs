//! git's delta encoding in its cheapest useful form: keep the common start and end, and spell out the middle.

/// One instruction copies at most this many bytes from the base, or inserts at most that many.
const MAX_COPY: usize = 0xff_ffff;
const MAX_INSERT: usize = 0x7f;

/// Makes the delta from `base` to `new`, unless they share too little for that to beat compressing `new` whole.
pub fn encode(base: &[u8], new: &[u8]) -> Option<Vec<u8>> {
    // A copy's offset has 32 bits.
    u32::try_from(base.len()).ok()?;
    let start = common_start(base, new);
    let end = common_end(&base[start..], &new[start..]);
    let middle = &new[start..new.len() - end];
    if middle.len() + 16 > new.len() / 2 {
        return None;
    }
    let mut delta = Vec::with_capacity(middle.len() + 32);
    push_size(&mut delta, base.len());
    push_size(&mut delta, new.len());
    push_copy(&mut delta, 0, start);
    for chunk in middle.chunks(MAX_INSERT) {
        delta.push(chunk.len() as u8);
        delta.extend_from_slice(chunk);
    }
    push_copy(&mut delta, base.len() - end, base.len());
    Some(delta)
}

/// Whole blocks are compared first, which is many times faster than going byte by byte.
const BLOCK: usize = 128;

fn common_start(a: &[u8], b: &[u8]) -> usize {
    let same = BLOCK * a.chunks_exact(BLOCK).zip(b.chunks_exact(BLOCK)).take_while(|(a, b)| a == b).count();
    same + a[same..].iter().zip(&b[same..]).take_while(|(a, b)| a == b).count()
}

fn common_end(a: &[u8], b: &[u8]) -> usize {
    let same = BLOCK * a.rchunks_exact(BLOCK).zip(b.rchunks_exact(BLOCK)).take_while(|(a, b)| a == b).count();
    same + a.iter().rev().skip(same).zip(b.iter().rev().skip(same)).take_while(|(a, b)| a == b).count()
}

/// Writes a size with seven bits to a byte, lowest first.
pub fn push_size(out: &mut Vec<u8>, mut size: usize) {
    while size >= 0x80 {
        out.push(size as u8 | 0x80);
        size >>= 7;
    }
    out.push(size as u8);
}

fn push_copy(delta: &mut Vec<u8>, start: usize, end: usize) {
    for offset in (start..end).step_by(MAX_COPY) {
        let size = (end - offset).min(MAX_COPY);
        // The instruction has a bit for each byte of the offset and size that isn't zero.
        let instruction = delta.len();
        delta.push(0x80);
        for (bit, byte) in (offset as u32).to_le_bytes().into_iter().chain((size as u32).to_le_bytes()).enumerate() {
            if byte != 0 {
                delta[instruction] |= 1 << bit;
                delta.push(byte);
            }
        }
    }
}
