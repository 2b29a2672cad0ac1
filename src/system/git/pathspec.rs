//! git's pathspecs, as far as the guard needs them.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

/// Which paths a pathspec takes in. Where it can't tell, it takes in more rather than fewer.
pub struct Pathspec {
    included: Option<git2::Pathspec>,
    excluded: Option<git2::Pathspec>,
}

impl Pathspec {
    /// `start` is the folder that git was run in, where that is known.
    pub fn new(specs: &[BString], root: &Path, start: Option<&Path>) -> Self {
        let (mut included, mut excluded, mut all) = (Vec::new(), Vec::new(), false);
        for spec in specs {
            let (magic, rest) = match spec.strip_prefix(b":(").and_then(|rest| rest.split_once_str(")")) {
                Some(long) => long,
                None if spec.starts_with(b":") => {
                    spec[1..].split_at(spec[1..].iter().take_while(|byte| b"/!^".contains(byte)).count())
                }
                None => (&b""[..], spec.as_slice()),
            };
            let has = |short: &str, long: &str| magic.find_byteset(short).is_some() || magic.contains_str(long);
            let from = if has("/", "top") { Some(root) } else { start };
            let whole = crate::rules::normalize(&from.unwrap_or(root).join(rest.to_path_lossy()));
            let pattern = whole
                .strip_prefix(root)
                .ok()
                .map(Path::to_owned)
                .filter(|pattern| pattern != Path::new("") && !magic.contains_str("icase"));
            match (pattern, has("!^", "exclude")) {
                (Some(pattern), true) => excluded.extend(from.map(|_| pattern)),
                (Some(pattern), false) => {
                    included.extend(
                        from.is_none()
                            .then(|| [Path::new("*").join(&pattern), Path::new("*").join(&pattern).join("*")])
                            .into_iter()
                            .flatten(),
                    );
                    included.push(pattern);
                }
                (None, is_excluded) => all |= !is_excluded,
            }
        }
        let compile = |patterns: Vec<PathBuf>| {
            Some(patterns)
                .filter(|patterns| !patterns.is_empty())
                .and_then(|patterns| git2::Pathspec::new(patterns).ok())
        };
        Self { included: compile(included).filter(|_| !all), excluded: compile(excluded) }
    }

    pub fn matches(&self, path: &Path) -> bool {
        let matches = |spec: &git2::Pathspec| spec.matches_path(path, git2::PathspecFlags::DEFAULT);
        self.included.as_ref().is_none_or(matches) && !self.excluded.as_ref().is_some_and(matches)
    }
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
