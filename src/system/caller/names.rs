//! Names for sessions that were given none, such as `claude-k3f9`.

use std::hash::{BuildHasher, RandomState};

use sha1::{Digest, Sha1};

use super::ProcessId;
use crate::rules::SessionName;

/// It leaves out the characters that are easily taken for one another.
const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// A fresh name that starts with as much of `prefix` as a name may hold.
pub fn generate_name(prefix: &str) -> SessionName {
    name(prefix, &RandomState::new().hash_one(std::process::id()).to_le_bytes())
}

/// A name that stays the same for as long as the process lives, across remounts too.
pub(super) fn process_name(prefix: &str, process: ProcessId) -> SessionName {
    name(prefix, &Sha1::digest(format!("{} {}", process.pid, process.started)))
}

pub(super) fn conversation_name(prefix: &str, id: &str) -> SessionName {
    name(prefix, &Sha1::digest(id))
}

fn name(prefix: &str, seed: &[u8]) -> SessionName {
    let kept = prefix.chars().skip_while(|c| !c.is_ascii_alphanumeric());
    let prefix: String = kept.take_while(|c| c.is_ascii_alphanumeric() || "-_".contains(*c)).take(40).collect();
    let suffix: String = seed.iter().take(4).map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect();
    let name = format!("{}-{suffix}", if prefix.is_empty() { "agent" } else { &prefix });
    name.parse().expect("letters, digits, - and _ after a letter or digit always make a name")
}
