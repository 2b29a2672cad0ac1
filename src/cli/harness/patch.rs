//! The patch format of Codex's edit tool, which OpenCode has too.

pub enum Action<'a> {
    Add,
    Update,
    /// An update that also gives the file this name.
    Move(&'a str),
    Delete,
}

/// What a patch does to one file.
pub struct Part<'a> {
    pub path: &'a str,
    pub action: Action<'a>,
    body: Vec<&'a str>,
}

pub fn parts(patch: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::<Part>::new();
    let lines = patch.lines().skip_while(|line| !line.contains("*** Begin Patch"));
    for line in lines.take_while(|line| line.trim_end() != "*** End Patch") {
        let header = line.strip_prefix("*** ").and_then(|header| header.split_once(": "));
        match header {
            Some(("Add File", path)) => parts.push(Part::new(path, Action::Add)),
            Some(("Update File", path)) => parts.push(Part::new(path, Action::Update)),
            Some(("Delete File", path)) => parts.push(Part::new(path, Action::Delete)),
            Some(("Move to", path)) => {
                if let Some(part) = parts.last_mut() {
                    part.action = Action::Move(path.trim());
                }
            }
            _ => {
                if let Some(part) = parts.last_mut() {
                    part.body.push(line);
                }
            }
        }
    }
    parts
}

/// Lists a patch's files in the order in which they change. A move writes the new name before it removes the old.
pub fn files(patch: &str) -> Vec<&str> {
    let mut files = Vec::new();
    for part in parts(patch) {
        if let Action::Move(new_name) = part.action {
            files.push(new_name);
        }
        files.push(part.path);
    }
    files
}

/// A hunk's lines as they were, for the sign `-`, or as they will be, for `+`.
fn side<'a>(hunk: &[&'a str], sign: char) -> Vec<&'a str> {
    let kept = hunk.iter().filter(|line| line.is_empty() || line.starts_with([' ', sign]));
    kept.map(|line| line.get(1..).unwrap_or_default()).collect()
}

/// Finds where `wanted` starts among the lines, if it is there exactly once.
fn only_place(wanted: &[&str], lines: &[&str]) -> Option<usize> {
    if wanted.is_empty() {
        return None;
    }
    let first = lines.windows(wanted.len()).position(|window| window == wanted)?;
    if lines[first + 1..].windows(wanted.len()).any(|window| window == wanted) {
        return None;
    }
    Some(first)
}

impl<'a> Part<'a> {
    fn new(path: &'a str, action: Action<'a>) -> Self {
        Self { path: path.trim(), action, body: Vec::new() }
    }

    fn hunks(&self) -> impl Iterator<Item = &[&'a str]> {
        self.body.split(|line| line.starts_with("@@")).filter(|hunk| !hunk.is_empty())
    }

    /// What each hunk expects the file to hold.
    pub fn old_texts(&self) -> impl Iterator<Item = String> {
        self.hunks().map(|hunk| side(hunk, '-').join("\n")).filter(|text| !text.is_empty())
    }

    /// The content of a file that the patch adds.
    pub fn added(&self) -> String {
        self.body.iter().filter_map(|line| line.strip_prefix('+')).flat_map(|line| [line, "\n"]).collect()
    }

    /// Works out the file's new content, but only where each hunk fits exactly and in one place. Codex would go on to
    /// looser matches, so the result of any other patch isn't known.
    pub fn applied_to(&self, old: &str) -> Option<String> {
        if old.contains('\r') {
            return None;
        }
        let old_lines: Vec<&str> = old.strip_suffix('\n')?.split('\n').collect();
        let mut rest = old_lines.as_slice();
        let mut new = Vec::<&str>::new();
        for hunk in self.hunks() {
            let before = side(hunk, '-');
            let at = only_place(&before, rest)?;
            new.extend(&rest[..at]);
            new.extend(side(hunk, '+'));
            rest = &rest[at + before.len()..];
        }
        new.extend(rest);
        Some(new.iter().flat_map(|line| [line, "\n"]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_its_files_in_order() {
        let patch =
            "*** Begin Patch\n*** Add File: a b\n+*** Add File: no\n*** Update File: old\r\n*** Move to: new\n@@\n";
        assert_eq!(files(patch), ["a b", "new", "old"]);
        assert!(files("*** Add File: no\n").is_empty());
    }

    #[test]
    fn an_update_is_worked_out_only_where_it_is_certain() {
        let apply = |hunks: &str, old: &str| {
            parts(&format!("*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch"))[0].applied_to(old)
        };
        assert_eq!(apply("@@\n a\n-b\n+B\n@@ fn\n\n-c\n", "a\nb\n\nc\nd\n").unwrap(), "a\nB\n\nd\n");
        assert_eq!(apply("@@\n-a\n", "a\na\n"), None);
        assert_eq!(apply("@@\n-a\n", " a\n"), None);
        assert_eq!(apply("@@\n+a\n", "b\n"), None);
        assert_eq!(apply("@@\n-a\n", "a\r\n"), None);
    }
}
