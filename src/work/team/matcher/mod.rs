//! Reads a compiler's or test runner's output: which files and lines it blames. It does no I/O.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Captures, Regex};
use sha1::{Digest, Sha1};

use crate::rules::{RepoPath, text};

const MAX_CHARACTERS: usize = 4000;

macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $pattern:literal;)*) => {$(
        $(#[$doc])*
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("a fixed, valid pattern"));
    )*};
}

patterns! {
    /// A terminal's escape for a colour or a hyperlink.
    ESCAPE = r"(?-u)\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\([A-Z])";
    URL = r"(?-u)file://\S+";
    PERCENT = r"(?-u)%[[:xdigit:]]{2}";
    /// Times, addresses and thread ids, which differ between two runs.
    VARYING = r"(?-u)[\d.]+ ?(ms|s|secs?|seconds)\b|duration_ms:? [\d.]+|\d\d:\d\d:\d\d([.,]\d+)?|0x[[:xdigit:]]{6,}|' \(\d+\)|\(node:\d+\)|\s+";
    /// What follows a path: `:3`, `(3,16)` or `", line 3`.
    LINE_NUMBER = r#"(?-u)^(?::|\(|"?,? line )(\d{1,9})"#;
    /// The start of one of rustc's warnings, which runs to the next empty line.
    WARNING_BLOCK = r"(?-u)^warning(\[\w+\])?:";
    /// Lines that name a file and find no fault in it: gcc's warnings and context, and test runners' progress.
    ASIDE = r"(?-u):\d+: warning: |: In function |: At top level|%\]\s*$|^\s*(PASS|Running) ";
    HEADLINE = r"(?-u)^(error(\[\w+\])?:|E {3}|panic:|--- FAIL|thread '|[\w.]*(Error|Exception)\b[^(]*:)|^\S.*[:-] (fatal )?error( TS\d+)?:|^\S+:\d+:\d+: [^w]";
}

/// The start of an error's output, without colour.
pub struct Output(Vec<u8>);

/// Where the failed command ran.
pub struct Origin<'a> {
    /// The absolute paths by which the checkout is known.
    pub roots: &'a [Vec<u8>],
    pub folder: &'a RepoPath,
    pub exists: &'a dyn Fn(&RepoPath) -> bool,
}

#[derive(Debug, PartialEq)]
pub struct Mention {
    pub path: RepoPath,
    /// The line numbers that the output gives, counted from 1. There may be none.
    pub lines: Vec<usize>,
}

impl Output {
    pub fn new(raw: &[u8]) -> Self {
        let plain = ESCAPE.replace_all(raw, &b""[..]).replace("\r\n", "\n");
        let plain = plain.trim();
        let end = plain.char_indices().nth(MAX_CHARACTERS).map_or(plain.len(), |(start, ..)| start);
        Self(plain[..end].to_vec())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self) -> String {
        text::block(&self.0)
    }

    /// Returns a hash that is equal for two runs that fail in the same way.
    pub fn signature(&self) -> String {
        let mut hash = Sha1::new();
        for line in self.0.lines() {
            let is_progress =
                ["Compiling ", "Checking ", "Blocking "].iter().any(|word| line.trim().starts_with_str(word));
            if !is_progress {
                hash.update(VARYING.replace_all(line, &b""[..]));
            }
        }
        hex::encode(hash.finalize())
    }

    /// The line that says what went wrong, as opposed to those that quote the source.
    pub fn headline(&self) -> String {
        let line = self.0.lines().find(|line| HEADLINE.is_match(line)).or(self.0.lines().next());
        text::clip(&text::line(line.unwrap_or_default().trim()), 300)
    }

    /// Returns those of `paths` that the output blames.
    pub fn mentions<'a>(&self, paths: impl IntoIterator<Item = &'a RepoPath>, origin: &Origin) -> Vec<Mention> {
        let faults = self.faults();
        let mut mentions = Vec::new();
        for path in paths {
            let mut is_named = false;
            let mut lines = Vec::new();
            for start in faults.find_iter(path.name()) {
                let (before, after) = faults.split_at(start + path.name().len());
                if origin.stands_for(path, before, after) {
                    is_named = true;
                    lines.extend(line_number(after));
                }
            }
            if is_named {
                lines.sort_unstable();
                lines.dedup();
                mentions.push(Mention { path: path.clone(), lines });
            }
        }
        mentions
    }

    /// Returns the output with URLs as paths, and without its warnings unless there is nothing else.
    fn faults(&self) -> Vec<u8> {
        let decoded = URL.replace_all(&self.0, |url: &Captures| path_in_url(&url[0]));
        let mut faults = Vec::new();
        let mut in_warning = false;
        for line in decoded.lines() {
            if WARNING_BLOCK.is_match(line) {
                in_warning = true;
            } else if in_warning && (line.trim().is_empty() || HEADLINE.is_match(line)) {
                in_warning = false;
            }
            if !in_warning && !ASIDE.is_match(line) {
                faults.push(line);
            }
        }
        let has_unindented_line =
            faults.iter().any(|line| line.first().is_some_and(|byte| !byte.is_ascii_whitespace()));
        if has_unindented_line { faults.join(&b'\n') } else { decoded.into_owned() }
    }
}

fn path_in_url(url: &[u8]) -> Vec<u8> {
    let path = &url["file://".len()..];
    PERCENT.replace_all(path, |escape: &Captures| hex::decode(&escape[0][1..]).unwrap_or_default()).into_owned()
}

/// Reads the line number at the start of the text that follows a path.
fn line_number(after: &[u8]) -> Option<usize> {
    LINE_NUMBER.captures(after)?[1].to_str().ok()?.parse().ok()
}

fn joined(parts: &[&[u8]]) -> RepoPath {
    RepoPath::cleaned(&parts.join(&b'/'))
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || "_-.@+~".contains(c)
}

impl Origin<'_> {
    /// Whether the file name at the end of `before` stands for `path`. `after` is the text that follows the name.
    fn stands_for(&self, path: &RepoPath, before: &[u8], after: &[u8]) -> bool {
        let runs_on =
            after.trim_start_with(|c| c == '.').chars().next().is_some_and(|c| c == '/' || is_name_character(c));
        let printed = self.printed(path, before);
        // A file may be called `test` or `error`.
        let is_a_word = line_number(after).is_none() && printed.find_byteset("./").is_none();
        !runs_on && !is_a_word && self.leads_to(printed, path)
    }

    /// The path that `before` ends with. Spaces and brackets belong to it as far as `path` has them too.
    fn printed<'t>(&self, path: &RepoPath, before: &'t [u8]) -> &'t [u8] {
        let mut known = 0;
        for root in self.roots {
            let whole = [root, &b"/"[..], path.as_bytes()].concat();
            let mut tails = whole.find_iter("/").flat_map(|slash| [&whole[slash..], &whole[slash + 1..]]);
            if let Some(tail) = tails.find(|tail| before.ends_with(tail)) {
                known = known.max(tail.len());
            }
        }
        let start = before[..before.len() - known].trim_end_with(|c| c == '/' || is_name_character(c)).len();
        &before[start..]
    }

    fn leads_to(&self, printed: &[u8], path: &RepoPath) -> bool {
        if printed.starts_with(b"/") {
            return self.roots.iter().any(|root| joined(&[root, path.as_bytes()]) == joined(&[printed]));
        }
        let from_root = joined(&[b"", printed]);
        let readings = [joined(&[b"", self.folder.as_bytes(), printed]), from_root.clone()];
        match readings.iter().find(|reading| *reading == path || (self.exists)(reading)) {
            Some(reading) => reading == path,
            // It ran in some other folder, as `make -C` and `go test` do.
            None => path.as_bytes().ends_with(&[b"/", from_root.as_bytes()].concat()),
        }
    }
}
