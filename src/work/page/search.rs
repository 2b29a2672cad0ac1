//! Every search on the page has one rule: it looks for a part of the text that people see, whatever its case and
//! however its accents are encoded.

use bstr::ByteSlice;
use caseless::Caseless;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use super::feed::subject_of;
use super::wording::what_was_done;
use crate::engine::live::Live;
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::store::journal::{Event, EventKind, FileId, Inside};

/// Folds the case as Unicode does. The dot that is removed is what that leaves of a Turkish `İ`.
fn folded(seen: &str) -> String {
    if seen.is_ascii() {
        return seen.to_ascii_lowercase();
    }
    seen.nfd().default_case_fold().filter(|&c| c != '\u{307}').nfc().collect()
}

/// A text to look for.
pub struct Wanted(String);

impl Wanted {
    pub fn new(typed: impl AsRef<[u8]>) -> Self {
        Self(folded(text::block(typed).trim()))
    }

    pub fn is_in(&self, bytes: impl AsRef<[u8]>) -> bool {
        folded(&text::block(bytes)).contains(&self.0)
    }
}

/// A path as people paste it: with spaces around it, `./` or the checkout's own path before it, and a line after it.
#[derive(Debug, PartialEq)]
pub struct TypedPath {
    pub path: RepoPath,
    pub line: Option<usize>,
    /// The typed path ended with a slash.
    pub is_folder: bool,
}

impl TypedPath {
    pub fn new(typed: &[u8], root: &std::path::Path) -> Self {
        let typed = typed.trim_ascii();
        let mut rest = typed.strip_prefix(root.as_os_str().as_encoded_bytes()).unwrap_or(typed);
        let mut line = None;
        // A compiler also names the column, so the line is the first of the numbers at the end.
        while let Some((path, number)) = rest.trim_end_with(|c| c == ':').rsplit_once_str(":")
            && let Some(number) = number.to_str().ok().and_then(|number| number.parse().ok())
        {
            rest = path;
            line = Some(number);
        }
        Self { path: RepoPath::cleaned(rest), line, is_folder: rest.ends_with(b"/") }
    }
}

/// Every part that is given must hold.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Filter {
    pub session: Option<SessionId>,
    /// A folder or a file. What is neither is looked for as a part of a path.
    pub path: Option<Vec<u8>>,
    pub text: Option<String>,
}

enum Scope {
    /// A known file or folder, with the files that have ever had this name.
    Whole(RepoPath, Vec<FileId>),
    /// Any path that contains this text.
    Part(Wanted),
}

/// A [`Filter`]'s path and text, ready to be held against events.
pub struct Matcher<'a> {
    live: &'a Live,
    scope: Option<Scope>,
    text: Option<Wanted>,
}

impl<'a> Matcher<'a> {
    /// Returns `None` for a filter that would let everything through.
    pub fn new(live: &'a Live, filter: &Filter) -> Result<Option<Self>> {
        if filter.text.is_none() && filter.path.is_none() {
            return Ok(None);
        }
        let scope = filter.path.as_ref().map(|path| Scope::new(live, path)).transpose()?;
        Ok(Some(Self { live, scope, text: filter.text.as_ref().map(Wanted::new) }))
    }

    pub fn matches(&self, event: &Event, inside: &Inside) -> bool {
        if let Some(scope) = &self.scope
            && !scope.has(event, inside)
        {
            return false;
        }
        let Some(wanted) = &self.text else { return true };
        let roster = &self.live.roster;
        let done = what_was_done(event, |session| roster.name(session));
        let path = event.path.as_ref().map(RepoPath::to_string).unwrap_or_default();
        let word = if event.id.kind == EventKind::Landing { "" } else { &event.word };
        let headline = format!("{} {done} {path} {word}", roster.name(event.session));
        let subject = subject_of(self.live, event);
        let texts = [headline.as_bytes(), subject.as_bytes(), inside.reason, inside.command, inside.text];
        if texts.iter().any(|text| wanted.is_in(text)) {
            return true;
        }
        let Some(patch) = inside.patch() else { return false };
        let added = patch.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| &line.text);
        let removed = patch.hunks.iter().flat_map(|hunk| &hunk.removed).map(|line| &line.text);
        // A binary file's one line is a token that nobody is shown.
        let mut lines = added.chain(removed).filter(|line| line.ends_with(b"\n"));
        wanted.is_in(patch.before.path.as_bytes()) || lines.any(|line| wanted.is_in(text::content_line(line)))
    }
}

impl Scope {
    fn new(live: &Live, given: &[u8]) -> Result<Self> {
        let journal = live.journal.read()?;
        let typed = TypedPath::new(given, &live.checkout.root);
        let names = journal.names()?;
        let exact = names.iter().map(|(_, name)| name).find(|name| name.as_bytes() == given);
        let path = exact.unwrap_or(&typed.path);
        let is_known = names.iter().any(|(_, name)| name.below(path).is_some())
            || live.sources.disk.stat(path).is_ok_and(|found| found.is_some());
        if is_known {
            Ok(Self::Whole(path.clone(), journal.files_ever_at(path)?))
        } else if typed.is_folder {
            Ok(Self::Whole(typed.path, Vec::new()))
        } else {
            Ok(Self::Part(Wanted::new(typed.path.as_bytes())))
        }
    }

    /// Whether the path is in scope.
    fn covers(&self, path: &RepoPath) -> bool {
        match self {
            Self::Whole(whole, _) => path.below(whole).is_some(),
            Self::Part(wanted) => wanted.is_in(path.as_bytes()),
        }
    }

    /// An event with no path has to mention one.
    fn has(&self, event: &Event, inside: &Inside) -> bool {
        let Some(path) = &event.path else { return self.is_mentioned_in(inside) };
        if self.covers(path) {
            return true;
        }
        if let Self::Whole(_, files) = self
            && event.file.is_some_and(|file| files.contains(&file))
        {
            return true;
        }
        event.word.ends_with("rename") && inside.patch().is_some_and(|patch| self.covers(&patch.before.path))
    }

    /// An event with no path of its own, such as a message, is in scope if a word or a line of its text is.
    fn is_mentioned_in(&self, inside: &Inside) -> bool {
        let words = [inside.reason, inside.text]
            .into_iter()
            .flat_map(|text| text.fields_with(|c| c.is_whitespace() || "\"'`():,".contains(c)))
            .map(|word| word.trim_end_with(|c| c == '.'));
        for word in words.chain(inside.text.lines()) {
            let path = RepoPath::new(word.strip_prefix(b"./").unwrap_or(word).trim_end_with(|c| c == '/'));
            if path.is_ok_and(|path| self.covers(&path)) || matches!(self, Self::Part(wanted) if wanted.is_in(word)) {
                return true;
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pasted_path_is_cleaned() {
        for (typed, path, line) in [
            (" ./src/cart.ts ", "src/cart.ts", None),
            ("src/cart.ts:35:2:", "src/cart.ts", Some(35)),
            ("/work/src//a:b", "src/a:b", None),
        ] {
            let found = TypedPath::new(typed.as_bytes(), "/work".as_ref());
            assert_eq!(found, TypedPath { path: path.into(), line, is_folder: false });
        }
    }

    #[test]
    fn case_never_matters() {
        assert!(Wanted::new("ödeme").is_in("Ödeme") && Wanted::new("istanbul").is_in("İSTANBUL"));
        assert!(Wanted::new("STRASSE ").is_in("Straße") && Wanted::new("cafe\u{301}").is_in("CAFÉ"));
        assert!(!Wanted::new("odeme").is_in("Ödeme"));
    }
}
