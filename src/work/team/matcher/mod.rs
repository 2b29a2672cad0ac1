//! Reads a compiler's or test runner's output: which files and lines it blames. It does no I/O.

#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;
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
    /// Colours and hyperlinks.
    ESCAPE = r"(?-u)\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|\([A-Z])";
    URL = r"(?-u)file://\S+";
    PERCENT = r"(?-u)%[[:xdigit:]]{2}";
    /// Times, addresses and thread ids, which differ between two runs.
    PASSING = r"(?-u)[\d.]+ ?(ms|s|secs?|seconds)\b|duration_ms:? [\d.]+|\d\d:\d\d:\d\d([.,]\d+)?|0x[[:xdigit:]]{6,}|' \(\d+\)|\(node:\d+\)|\s+";
    /// What follows a path: `:3`, `(3,16)` or `", line 3`.
    LINE_NUMBER = r#"(?-u)^(?::|\(|"?,? line )(\d{1,9})"#;
    /// rustc's, which runs to the next empty line.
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
    /// Counted from 1, and empty if none was given.
    pub lines: Vec<usize>,
}

impl Output {
    pub fn new(raw: &[u8]) -> Self {
        let plain = ESCAPE.replace_all(raw, &b""[..]).replace("\r\n", "\n");
        let plain = plain.trim();
        Self(plain[..plain.char_indices().nth(MAX_CHARACTERS).map_or(plain.len(), |(start, ..)| start)].to_vec())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self) -> String {
        text::block(&self.0)
    }

    /// Equal for two runs that fail in the same way.
    pub fn signature(&self) -> String {
        let is_progress = |line: &[u8]| {
            [&b"Compiling "[..], b"Checking ", b"Blocking "].iter().any(|word| line.trim().starts_with(word))
        };
        let lines = self.0.lines().filter(|line| !is_progress(line));
        let steady: Vec<_> = lines.flat_map(|line| PASSING.replace_all(line, &b""[..]).into_owned()).collect();
        hex::encode(Sha1::digest(steady))
    }

    /// The line that says what went wrong, as opposed to those that quote the source.
    pub fn headline(&self) -> String {
        let line = self.0.lines().find(|line| HEADLINE.is_match(line)).or(self.0.lines().next());
        text::clip(&text::line(line.unwrap_or_default().trim()), 300)
    }

    /// Those of `paths` that the output blames.
    pub fn mentions<'a>(&self, paths: impl IntoIterator<Item = &'a RepoPath>, origin: &Origin) -> Vec<Mention> {
        let faults = self.faults();
        let mention = |path: &RepoPath| {
            let ends = faults.find_iter(path.name()).map(|start| start + path.name().len());
            let found: Vec<_> = ends.filter_map(|end| origin.reads_as(path, &faults[..end], &faults[end..])).collect();
            let mut lines: Vec<_> = found.iter().flatten().copied().collect();
            lines.sort_unstable();
            lines.dedup();
            (!found.is_empty()).then(|| Mention { path: path.clone(), lines })
        };
        paths.into_iter().filter_map(mention).collect()
    }

    /// The output with URLs as paths, and without warnings unless there is nothing else.
    fn faults(&self) -> Vec<u8> {
        let decoded = URL.replace_all(&self.0, |url: &regex::bytes::Captures| {
            let byte = |escape: &regex::bytes::Captures| hex::decode(&escape[0][1..]).unwrap_or_default();
            PERCENT.replace_all(&url[0]["file://".len()..], byte).into_owned()
        });
        let mut in_warning = false;
        let is_fault = |line: &&[u8]| {
            in_warning =
                WARNING_BLOCK.is_match(line) || (in_warning && !line.trim().is_empty() && !HEADLINE.is_match(line));
            !in_warning && !ASIDE.is_match(line)
        };
        let faults: Vec<_> = decoded.lines().filter(is_fault).collect();
        let is_worded = |line: &&[u8]| line.first().is_some_and(|byte| !byte.is_ascii_whitespace());
        if faults.iter().any(is_worded) { faults.join(&b'\n') } else { decoded.into_owned() }
    }
}

fn is_name_character(c: char) -> bool {
    c.is_alphanumeric() || "_-.@+~".contains(c)
}

impl Origin<'_> {
    /// If the file name at the end of `before` stands for `path`: the line number that `after` gives it, if any.
    fn reads_as(&self, path: &RepoPath, before: &[u8], after: &[u8]) -> Option<Option<usize>> {
        let runs_on =
            after.trim_start_with(|c| c == '.').chars().next().is_some_and(|c| c == '/' || is_name_character(c));
        let line = LINE_NUMBER.captures(after).and_then(|number| number[1].to_str().ok()?.parse().ok());
        let printed = self.printed(path, before);
        // A file may be called `test` or `error`.
        let is_a_word = line.is_none() && printed.find_byteset("./").is_none();
        (!runs_on && !is_a_word && self.leads_to(printed, path)).then_some(line)
    }

    /// The path that `before` ends with. Spaces and brackets belong to it as far as `path` has them too.
    fn printed<'t>(&self, path: &RepoPath, before: &'t [u8]) -> &'t [u8] {
        let shared = |root: &Vec<u8>| {
            let whole = [root, &b"/"[..], path.as_bytes()].concat();
            let mut tails = whole.find_iter("/").flat_map(|slash| [&whole[slash..], &whole[slash + 1..]]);
            tails.find(|tail| before.ends_with(tail)).map_or(0, <[u8]>::len)
        };
        let known = self.roots.iter().map(shared).max().unwrap_or_default();
        &before[before[..before.len() - known].trim_end_with(|c| c == '/' || is_name_character(c)).len()..]
    }

    fn leads_to(&self, printed: &[u8], path: &RepoPath) -> bool {
        let clean = |parts: &[&[u8]]| RepoPath::cleaned(&parts.join(&b'/'));
        if printed.starts_with(b"/") {
            return self.roots.iter().any(|root| clean(&[root, path.as_bytes()]) == clean(&[printed]));
        }
        let from_root = clean(&[b"", printed]);
        let readings = [clean(&[b"", self.folder.as_bytes(), printed]), from_root.clone()];
        match readings.iter().find(|reading| *reading == path || (self.exists)(reading)) {
            Some(reading) => reading == path,
            // It ran in some other folder, as `make -C` and `go test` do.
            None => path.as_bytes().ends_with(&[b"/", from_root.as_bytes()].concat()),
        }
    }
}
