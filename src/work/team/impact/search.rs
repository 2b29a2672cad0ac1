//! Finds the source files that have some words, which are the only ones worth parsing for their uses.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use aho_corasick::AhoCorasick;
use ignore::WalkState;
use parking_lot::Mutex;

use crate::rules::code::{self, Family};
use crate::rules::{Error, RepoPath, Result};

/// A larger file is taken for data, and not searched.
const MAX_SEARCHED_BYTES: u64 = 4 << 20;

/// Where a file has the words.
#[derive(Default)]
pub struct Mentions {
    pub size: usize,
    /// For each word that it has, by its place in the list, the lines that have it. They are counted from 1.
    pub lines: BTreeMap<usize, Vec<usize>>,
}

pub struct Search(AhoCorasick);

impl Search {
    pub fn new(words: &[&str]) -> Result<Self> {
        AhoCorasick::new(words).map(Self).map_err(|error| Error::new(format!("too many names to search for: {error}")))
    }

    pub fn in_text(&self, text: &[u8]) -> Option<Mentions> {
        if !self.0.is_match(text) {
            return None;
        }
        let mut mentions = Mentions { size: text.len(), ..Mentions::default() };
        let mut line = 1;
        let mut counted = 0;
        for hit in self.0.find_overlapping_iter(text) {
            if code::is_whole_word(text, hit.range()) {
                line += memchr::memchr_iter(b'\n', &text[counted..hit.end()]).count();
                counted = hit.end();
                let lines = mentions.lines.entry(hit.pattern().as_usize()).or_default();
                if lines.last() != Some(&line) {
                    lines.push(line);
                }
            }
        }
        if mentions.lines.is_empty() { None } else { Some(mentions) }
    }

    /// Searches the files of these languages that git doesn't ignore.
    pub fn in_tree(&self, root: &Path, families: &BTreeSet<Family>) -> BTreeMap<RepoPath, Mentions> {
        let found = Mutex::new(BTreeMap::new());
        let mut walk = ignore::WalkBuilder::new(root);
        walk.hidden(false).parents(false);
        walk.filter_entry(|entry| ![".git", ".ortak", "node_modules"].iter().any(|name| entry.file_name() == *name));
        walk.build_parallel().run(|| {
            let mut bytes = Vec::with_capacity(1 << 16);
            let found = &found;
            Box::new(move |entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let path =
                    RepoPath::cleaned(entry.path().strip_prefix(root).unwrap_or(entry.path()).as_os_str().as_bytes());
                let is_wanted = code::is_code(&path) && code::family_of(&path).is_some_and(|it| families.contains(&it));
                if is_wanted
                    && entry.file_type().is_some_and(|kind| kind.is_file())
                    && read_small(entry.path(), &mut bytes)
                    && let Some(mentions) = self.in_text(&bytes)
                {
                    found.lock().insert(path, mentions);
                }
                WalkState::Continue
            })
        });
        found.into_inner()
    }
}

/// Says whether it has read the whole file.
fn read_small(path: &Path, bytes: &mut Vec<u8>) -> bool {
    bytes.clear();
    let read = std::fs::File::open(path).and_then(|file| file.take(MAX_SEARCHED_BYTES).read_to_end(bytes));
    read.is_ok_and(|size| (size as u64) < MAX_SEARCHED_BYTES)
}
