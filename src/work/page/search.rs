//! The one rule of every search on the page: a part of the text that people see, whatever its case.

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use crate::engine::live::Live;
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::store::journal::{Event, EventKind, FileId, Inside};

/// The dot is what lowering leaves of a Turkish `İ`.
fn folded(seen: &str) -> String {
    seen.to_lowercase().replace('\u{307}', "")
}

pub struct Wanted(String);

impl Wanted {
    pub fn new(typed: impl AsRef<[u8]>) -> Self {
        Self(folded(&text::block(typed)))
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
    /// It ended with a slash.
    pub is_folder: bool,
}

impl TypedPath {
    pub fn new(typed: &[u8], root: &std::path::Path) -> Self {
        let typed = typed.trim_ascii();
        let (mut rest, mut line) = (typed.strip_prefix(root.as_os_str().as_encoded_bytes()).unwrap_or(typed), None);
        // A compiler also names the column.
        while let Some((path, number)) = rest.trim_end_with(|c| c == ':').rsplit_once_str(":")
            && let Some(number) = number.to_str().ok().and_then(|number| number.parse().ok())
        {
            (rest, line) = (path, Some(number));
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
    /// With the files that have had this name.
    Whole(RepoPath, Vec<FileId>),
    Part(Wanted),
}

/// A [`Filter`]'s path and text, ready to be held against events.
pub struct Sieve {
    scope: Option<Scope>,
    /// With the sessions whose names have it.
    text: Option<(Wanted, Vec<SessionId>)>,
}

impl Sieve {
    /// `None` where it would let everything through.
    pub fn new(live: &Live, filter: &Filter) -> Result<Option<Self>> {
        let scope = |given: &[u8]| {
            let (journal, typed) = (live.journal.read()?, TypedPath::new(given, &live.checkout.root));
            let names = journal.names()?;
            let is_known = |path: &&RepoPath| {
                names.iter().any(|(_, name)| name.below(path).is_some())
                    || live.ledger.sources.disk.stat(path).is_ok_and(|found| found.is_some())
            };
            let exact = names.iter().map(|(_, name)| name).find(|name| name.as_bytes() == given);
            match Some(exact.unwrap_or(&typed.path)).filter(is_known) {
                Some(path) => journal.files_ever_at(path).map(|files| Scope::Whole(path.clone(), files)),
                None if typed.is_folder => Ok(Scope::Whole(typed.path, Vec::new())),
                None => Ok(Scope::Part(Wanted::new(typed.path.as_bytes()))),
            }
        };
        let text = filter.text.as_ref().map(Wanted::new).map(|wanted| {
            let everyone =
                live.roster.agents().into_iter().map(|it| it.id).chain([SessionId::HUMAN, SessionId::UNKNOWN]);
            let named = everyone.filter(|&id| wanted.is_in(live.roster.name(id))).collect();
            (wanted, named)
        });
        let scope = filter.path.as_deref().map(scope).transpose()?;
        Ok((scope.is_some() || text.is_some()).then_some(Self { scope, text }))
    }

    pub fn lets_through(&self, event: &Event, inside: &Inside) -> bool {
        self.scope.as_ref().is_none_or(|scope| scope.has(event, inside))
            && self.text.as_ref().is_none_or(|(wanted, named)| {
                let is_landing = event.id.kind == EventKind::Landing;
                let path = event.path.as_ref().map_or(&[][..], RepoPath::as_bytes);
                let word = if is_landing { "" } else { &event.word };
                [event.session].iter().chain(&event.other).any(|session| named.contains(session))
                    || [path, word.as_bytes(), inside.reason, inside.command, inside.text]
                        .iter()
                        .any(|it| wanted.is_in(it))
                    || inside.patch().is_some_and(|patch| {
                        let added = patch.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| &line.text);
                        let removed = patch.hunks.iter().flat_map(|hunk| &hunk.removed).map(|line| &line.text);
                        // A binary file's one line is a token that nobody is shown.
                        let mut lines = added.chain(removed).filter(|line| line.ends_with(b"\n"));
                        wanted.is_in(patch.before.path.as_bytes())
                            || lines.any(|line| wanted.is_in(text::content_line(line)))
                    })
            })
    }
}

impl Scope {
    fn covers(&self, path: &RepoPath) -> bool {
        match self {
            Self::Whole(whole, _) => path.below(whole).is_some(),
            Self::Part(wanted) => wanted.is_in(path.as_bytes()),
        }
    }

    /// An event with no path has to mention one.
    fn has(&self, event: &Event, inside: &Inside) -> bool {
        let Some(path) = &event.path else {
            let words = [inside.reason, inside.text]
                .into_iter()
                .flat_map(|text| text.fields_with(|c| c.is_whitespace() || "\"'`():,".contains(c)));
            let mut paths = words.map(|word| word.trim_end_with(|c| c == '.')).chain(inside.text.lines());
            return paths.any(|word| {
                RepoPath::new(word.strip_prefix(b"./").unwrap_or(word).trim_end_with(|c| c == '/'))
                    .is_ok_and(|path| self.covers(&path))
                    || matches!(self, Self::Part(wanted) if wanted.is_in(word))
            });
        };
        self.covers(path)
            || matches!(self, Self::Whole(_, files) if event.file.is_some_and(|file| files.contains(&file)))
            || (event.word.ends_with("rename") && inside.patch().is_some_and(|patch| self.covers(&patch.before.path)))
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
        assert!(!Wanted::new("odeme").is_in("Ödeme"));
    }
}
