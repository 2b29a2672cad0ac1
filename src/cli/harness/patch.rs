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
        let start = |path, action| Part { path: str::trim(path), action, body: Vec::new() };
        match (header, parts.last_mut()) {
            (Some(("Add File", path)), _) => parts.push(start(path, Action::Add)),
            (Some(("Update File", path)), _) => parts.push(start(path, Action::Update)),
            (Some(("Delete File", path)), _) => parts.push(start(path, Action::Delete)),
            (Some(("Move to", path)), Some(part)) => part.action = Action::Move(path.trim()),
            (_, Some(part)) => part.body.push(line),
            (_, None) => {}
        }
    }
    parts
}

/// In the order in which they change. A move writes the new name before it removes the old.
pub fn files(patch: &str) -> impl Iterator<Item = &str> {
    let new_name = |action| if let Action::Move(to) = action { Some(to) } else { None };
    parts(patch).into_iter().flat_map(move |part| new_name(part.action).into_iter().chain([part.path]))
}

/// A hunk's lines as they were, or as they will be.
fn side<'a>(hunk: &[&'a str], sign: char) -> Vec<&'a str> {
    let kept = hunk.iter().filter(|line| line.is_empty() || line.starts_with([' ', sign]));
    kept.map(|line| line.get(1..).unwrap_or_default()).collect()
}

impl<'a> Part<'a> {
    fn hunks(&self) -> impl Iterator<Item = &[&'a str]> {
        self.body.split(|line| line.starts_with("@@")).filter(|hunk| !hunk.is_empty())
    }

    /// What each hunk expects the file to hold.
    pub fn old_texts(&self) -> impl Iterator<Item = String> {
        self.hunks().map(|hunk| side(hunk, '-').join("\n")).filter(|text| !text.is_empty())
    }

    pub fn added(&self) -> String {
        self.body.iter().filter_map(|line| line.strip_prefix('+')).flat_map(|line| [line, "\n"]).collect()
    }

    /// Only where each hunk fits exactly, and in one place. Codex goes on to looser matches.
    pub fn applied_to(&self, old: &str) -> Option<String> {
        let mut rest = &old.strip_suffix('\n').filter(|old| !old.contains('\r'))?.split('\n').collect::<Vec<_>>()[..];
        let mut new = Vec::<&str>::new();
        for hunk in self.hunks() {
            let (before, after) = (side(hunk, '-'), side(hunk, '+'));
            let mut places = rest.windows(before.len().max(1)).enumerate().filter(|(_, lines)| *lines == before);
            let (at, _) = places.next().filter(|_| places.next().is_none())?;
            new.extend(rest[..at].iter().chain(&after));
            rest = &rest[at + before.len()..];
        }
        Some(new.iter().chain(rest).flat_map(|line| [line, "\n"]).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_its_files_in_order() {
        let patch =
            "*** Begin Patch\n*** Add File: a b\n+*** Add File: no\n*** Update File: old\r\n*** Move to: new\n@@\n";
        assert_eq!(files(patch).collect::<Vec<_>>(), ["a b", "new", "old"]);
        assert_eq!(files("*** Add File: no\n").count(), 0);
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
