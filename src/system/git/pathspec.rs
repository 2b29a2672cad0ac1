//! git's pathspecs, as far as the guard needs them.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use crate::rules::normalize;

/// Which paths a pathspec takes in. Where it can't tell, it takes in more rather than fewer.
pub struct Pathspec {
    /// If this is absent, every path is included.
    included: Option<git2::Pathspec>,
    excluded: Option<git2::Pathspec>,
}

/// One word of a pathspec, such as `src`, `:!*.log` or `:(top,icase)readme`.
struct Word<'a> {
    /// What git calls its magic: the signs after the colon, or the words in the brackets.
    magic: &'a [u8],
    pattern: &'a [u8],
}

impl<'a> Word<'a> {
    fn parse(word: &'a [u8]) -> Self {
        if let Some(rest) = word.strip_prefix(b":(")
            && let Some((magic, pattern)) = rest.split_once_str(")")
        {
            return Self { magic, pattern };
        }
        let Some(rest) = word.strip_prefix(b":") else { return Self { magic: b"", pattern: word } };
        let signs = rest.iter().take_while(|byte| b"/!^".contains(byte)).count();
        Self { magic: &rest[..signs], pattern: &rest[signs..] }
    }

    fn is_from_root(&self) -> bool {
        self.magic.contains(&b'/') || self.magic.contains_str("top")
    }

    fn excludes(&self) -> bool {
        self.magic.find_byteset("!^").is_some() || self.magic.contains_str("exclude")
    }

    /// The pattern relative to the root, if it is typed in the folder `from`. One that may match any path gives `None`.
    fn pattern_from(&self, from: &Path, root: &Path) -> Option<PathBuf> {
        let whole = normalize(&from.join(self.pattern.to_path_lossy()));
        let pattern = whole.strip_prefix(root).ok()?;
        if pattern == Path::new("") || self.magic.contains_str("icase") {
            return None;
        }
        Some(pattern.to_owned())
    }
}

impl Pathspec {
    /// `start` is the folder that git was run in, where that is known.
    pub fn new(specs: &[BString], root: &Path, start: Option<&Path>) -> Self {
        let mut included = Vec::new();
        let mut excluded = Vec::new();
        let mut includes_all = false;
        for spec in specs {
            let word = Word::parse(spec);
            let from = if word.is_from_root() { Some(root) } else { start };
            let pattern = word.pattern_from(from.unwrap_or(root), root);
            if word.excludes() {
                // An exclusion counts only if it is certain which paths it means.
                if from.is_some() {
                    excluded.extend(pattern);
                }
            } else if let Some(pattern) = pattern {
                if from.is_none() {
                    // git may have been run in any folder.
                    let anywhere = Path::new("*").join(&pattern);
                    included.push(anywhere.join("*"));
                    included.push(anywhere);
                }
                included.push(pattern);
            } else {
                includes_all = true;
            }
        }
        if includes_all {
            included.clear();
        }
        Self { included: compile(included), excluded: compile(excluded) }
    }

    pub fn matches(&self, path: &Path) -> bool {
        let flags = git2::PathspecFlags::DEFAULT;
        self.included.as_ref().is_none_or(|included| included.matches_path(path, flags))
            && !self.excluded.as_ref().is_some_and(|excluded| excluded.matches_path(path, flags))
    }
}

fn compile(patterns: Vec<PathBuf>) -> Option<git2::Pathspec> {
    if patterns.is_empty() {
        return None;
    }
    git2::Pathspec::new(patterns).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;

    #[test]
    fn a_pathspec_is_read_from_where_git_was_started() {
        let taken = |specs: &str, start: Option<&str>| {
            let spec = Pathspec::new(
                &specs.split(' ').map(BString::from).collect::<Vec<_>>(),
                Path::new("/r"),
                start.map(Path::new),
            );
            ["a.c", "src/a.c", "src/b.h"]
                .into_iter()
                .filter(|path| spec.matches(Path::new(path)))
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(taken(".", Some("/r/src")), "src/a.c src/b.h");
        assert_eq!(taken("../a.c *.h", Some("/r/src")), "a.c src/b.h");
        assert_eq!(taken(":/ :!b.h", Some("/r/src")), "a.c src/a.c");
        assert_eq!(taken("a.c", None), "a.c src/a.c");
    }

    proptest::proptest! {
        #[test]
        fn fuzz_more_paths_take_in_no_less(specs in fuzz::arguments(":|:(|)|/|..|*|[|]|\\|top|icase|a.c|src")) {
            let specs: Vec<_> = specs.into_iter().chain([BString::from("/r/a.c")]).collect();
            let spec = Pathspec::new(&specs, Path::new("/r"), Some(Path::new("/r/src")));
            let may_exclude = specs.iter().any(|spec| spec.find_byteset("!^").is_some());
            assert!(spec.matches(Path::new("a.c")) || may_exclude);
        }
    }
}
