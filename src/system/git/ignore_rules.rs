//! The patterns of one ignore file.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;
use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::rules::RepoPath;
use crate::system::without_bom;

pub struct IgnoreRules {
    /// How much of a path names the folder that the patterns are relative to.
    prefix: usize,
    patterns: Gitignore,
}

impl IgnoreRules {
    /// Skips a line that is no pattern, as git does.
    pub fn parse(folder: &RepoPath, file: &[u8]) -> Self {
        let mut builder = GitignoreBuilder::new(".");
        for line in without_bom(file).lines() {
            let _ = builder.add_line(None, &escape_braces(&line.to_str_lossy()));
        }
        Self {
            prefix: folder.join(b"").as_bytes().len(),
            patterns: builder.build().unwrap_or_else(|_| Gitignore::empty()),
        }
    }

    /// Returns `None` where no pattern speaks of this path, which must lie below the rules' folder.
    pub fn ignores(&self, path: &[u8], is_folder: bool) -> Option<bool> {
        match self.patterns.matched(OsStr::from_bytes(path.get(self.prefix..)?), is_folder) {
            Match::None => None,
            found => Some(found.is_ignore()),
        }
    }
}

/// The library reads `{a,b}` as a choice, and git doesn't.
fn escape_braces(pattern: &str) -> String {
    let mut escaped = String::new();
    let mut is_quoted = false;
    let mut in_class = false;
    for c in pattern.chars() {
        match c {
            '{' | '}' if !is_quoted && !in_class => escaped.push('\\'),
            '[' | ']' if !is_quoted => in_class = c == '[',
            _ => {}
        }
        is_quoted = c == '\\' && !is_quoted;
        escaped.push(c);
    }
    escaped
}
