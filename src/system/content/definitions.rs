//! Searches a commit for a name's definition, which tells a rename from any other change of one word.

use bstr::ByteSlice;
use git2::Oid;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::rules::code::{self, MAX_BYTES, Swap};
use crate::rules::{RepoPath, Result};
use crate::system::git::Project;

/// A call is waiting for the answer, so the search ends after reading or parsing this much, the nearest files first.
const MAX_READ_BYTES: usize = 256 << 20;
const MAX_PARSED_BYTES: usize = 4 << 20;

const MAX_KNOWN: usize = 1000;

/// Whether a commit defines a name, for those that have been searched for. A rename asks once for each file.
#[derive(Default)]
pub struct Definitions(Mutex<FxHashMap<(Oid, String), bool>>);

struct Search<'a> {
    project: &'a Project,
    names: Vec<&'a str>,
    read: usize,
    parsed: usize,
    /// These files have one of the names, though not where definitions mostly are.
    unlikely: Vec<(RepoPath, Oid)>,
}

impl Definitions {
    /// Whether the commit defines the old name of one of these swaps. The search starts from the file `near`.
    pub fn has_any(&self, project: &Project, commit: Option<Oid>, near: &RepoPath, swaps: &[Swap]) -> bool {
        let Some(commit) = commit else { return false };
        let mut names = Vec::new();
        for swap in swaps {
            match self.0.lock().get(&(commit, swap.old.clone())) {
                Some(true) => return true,
                Some(false) => {}
                None => names.push(swap.old.as_str()),
            }
        }
        if names.is_empty() {
            return false;
        }
        let mut search = Search { project, names, read: 0, parsed: 0, unlikely: Vec::new() };
        let Ok(found) = search.run(commit, near) else { return false };
        let mut known = self.0.lock();
        if known.len() > MAX_KNOWN {
            known.clear();
        }
        match found {
            Some(name) => _ = known.insert((commit, name.to_owned()), true),
            None if search.is_spent() => {}
            None => known.extend(search.names.iter().map(|&name| ((commit, name.to_owned()), false))),
        }
        found.is_some()
    }
}

impl<'a> Search<'a> {
    fn is_spent(&self) -> bool {
        self.read > MAX_READ_BYTES || self.parsed > MAX_PARSED_BYTES
    }

    fn run(&mut self, commit: Oid, near: &RepoPath) -> Result<Option<&'a str>> {
        let mut searched = None;
        for folder in code::folders_above(near) {
            for path in self.project.files_under(Some(commit), &folder)? {
                if self.is_spent() {
                    return Ok(None);
                }
                if code::is_code(&path)
                    && searched.as_ref().is_none_or(|searched| path.below(searched).is_none())
                    && let Some(entry) = self.project.entry(Some(commit), &path)?
                    && let Some(name) = self.look_at(path, entry.oid)?
                {
                    return Ok(Some(name));
                }
            }
            searched = Some(folder);
        }
        for (path, blob) in std::mem::take(&mut self.unlikely) {
            if !self.is_spent()
                && let Some(name) = self.parse(&path, &self.project.blob(blob)?)
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    fn look_at(&mut self, path: RepoPath, blob: Oid) -> Result<Option<&'a str>> {
        if self.project.blob_size(blob)? > MAX_BYTES as u64 {
            return Ok(None);
        }
        let text = self.project.blob(blob)?;
        self.read += text.len();
        let mut present = self.names.clone();
        present.retain(|name| code::mentions(&text, name));
        if present.iter().any(|name| follows_keyword(&text, name)) {
            return Ok(self.parse(&path, &text));
        }
        if !present.is_empty() {
            self.unlikely.push((path, blob));
        }
        Ok(None)
    }

    fn parse(&mut self, path: &RepoPath, text: &[u8]) -> Option<&'a str> {
        self.parsed += text.len();
        let outline = code::outline(path, text)?.ok()?;
        self.names.iter().copied().find(|name| outline.defines(name))
    }
}

/// This decides only which files are parsed first.
fn follows_keyword(text: &[u8], name: &str) -> bool {
    let keywords = ["def", "fn", "func", "fun", "function", "class", "struct", "type", "enum", "const", "void"];
    keywords.iter().any(|keyword| text.contains_str(format!("{keyword} {name}")))
}
