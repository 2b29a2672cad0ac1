//! Words in text, which say quickly where a name can't be.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::{FxBuildHasher, FxHashSet};

/// The members that the standard libraries' types have. On a value of unknown type, one of these is more likely theirs.
const COMMON_MEMBERS: &str = "add all any append apply args assert at await back begin body bytes call cancel catch \
    clear clone close cmp code collect concat contains context copy count create current data decode default delete \
    done drop dump each emit empty encode end endswith entries entry eq equals err error errors exec execute exists \
    exit expect extend fail field fields file fill filter find first flags flush fmt foreach format from front get \
    getname getvalue group has hash hashcode head header headers id index indexof info init input insert into isempty \
    item items iter iterator join key keys kind last len length line lines list load lock log lower map match max \
    message method min mode name new next now of off ok on open options out output parent parse path pop print push \
    put range read remove replace request reset resolve response result reverse root run seek send set size slice sort \
    source split start startswith state status stop store str stream string strip sub sum take target test text then \
    time tostring trim type unlock unwrap update upper url value values wait warn width with write";

pub fn is_common_member(name: &str) -> bool {
    let plain = name.replace('_', "").to_ascii_lowercase();
    COMMON_MEMBERS.split(' ').any(|common| common == plain)
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// Returns where each word is.
pub(super) fn word_places(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + text[end..].iter().position(|&byte| is_word_byte(byte))?;
        end = start + text[start..].iter().take_while(|&&byte| is_word_byte(byte)).count();
        Some(start..end)
    })
}

/// Whether no part of a word touches this stretch of the text.
pub fn is_whole_word(text: &[u8], place: Range<usize>) -> bool {
    !text[..place.start].last().into_iter().chain(text.get(place.end)).any(|&byte| is_word_byte(byte))
}

/// Whether the text has this as a whole word.
pub fn mentions(text: &[u8], word: &str) -> bool {
    memchr::memmem::find_iter(text, word).any(|start| is_whole_word(text, start..start + word.len()))
}

/// A set of words. It keeps short hashes, so once in a while it claims a word that it wasn't given.
#[derive(Debug, Default)]
pub struct Words(FxHashSet<u32>);

fn hash(word: &[u8]) -> u32 {
    FxBuildHasher.hash_one(word) as u32
}

impl Words {
    /// Adds every word of the text.
    pub fn add(&mut self, text: &[u8]) {
        self.0.extend(word_places(text).map(|place| hash(&text[place])));
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// Whether it has any word of the text.
    pub fn has_any_of(&self, text: &str) -> bool {
        word_places(text.as_bytes()).any(|place| self.0.contains(&hash(&text.as_bytes()[place])))
    }

    pub fn meets(&self, other: &Self) -> bool {
        !self.0.is_disjoint(&other.0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
