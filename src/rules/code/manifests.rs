//! Reads the files that list a project's dependencies. Each dependency is an import in the file's outline.

use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use regex::Regex;
use toml::de::{DeTable, DeValue};

use super::files::Files;
use super::languages::Family;
use super::outline::{Chain, Import, Lines, Outline, Reach};
use super::trail::{Found, Item};
use crate::rules::RepoPath;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Manifest {
    Cargo,
    Npm,
    Pyproject,
    Requirements,
    GoMod,
}

static NPM_LIST: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#""(?:dev|peer|optional)?[dD]ependencies"\s*:\s*\{([^}]*)\}"#).expect("a valid pattern")
});
static NPM_KEY: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""([^"]+)"\s*:"#).expect("a valid pattern"));

pub fn manifest_of(path: &RepoPath) -> Option<Manifest> {
    match path.name() {
        b"Cargo.toml" => Some(Manifest::Cargo),
        b"package.json" => Some(Manifest::Npm),
        b"pyproject.toml" => Some(Manifest::Pyproject),
        b"go.mod" => Some(Manifest::GoMod),
        name if name.starts_with(b"requirements") && name.ends_with(b".txt") => Some(Manifest::Requirements),
        _ => None,
    }
}

/// Returns a manifest's entries for the dependencies that are wanted.
pub(super) fn entries(files: &dyn Files, path: &RepoPath, is_wanted: impl Fn(&str) -> bool) -> Vec<Found> {
    let Some(outline) = files.outline(path) else { return Vec::new() };
    let mut found = Vec::new();
    for (index, entry) in outline.imports.iter().enumerate() {
        if entry.name.as_deref().is_some_and(&is_wanted) {
            found.push(Found { path: path.clone(), item: Item::Import(Rc::clone(&outline), index) });
        }
    }
    found
}

impl Manifest {
    pub fn family(self) -> Family {
        match self {
            Self::Cargo => Family::Rust,
            Self::Npm => Family::JavaScript,
            Self::Pyproject | Self::Requirements => Family::Python,
            Self::GoMod => Family::Go,
        }
    }

    /// Returns the names of the lockfiles that may go with it.
    pub fn lockfiles(self) -> &'static [&'static str] {
        match self {
            Self::Cargo => &["Cargo.lock"],
            Self::Npm => &["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"],
            Self::Pyproject => &["uv.lock", "poetry.lock", "pdm.lock"],
            Self::Requirements => &[],
            Self::GoMod => &["go.sum"],
        }
    }

    pub(super) fn outline(self, text: &str) -> Outline {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let newlines = text.match_indices('\n').map(|(at, _)| at).collect();
        let mut reader = Reader { newlines, outline: Outline::default() };
        match self {
            Self::Cargo | Self::Pyproject => {
                let (table, errors) = DeTable::parse_recoverable(text);
                reader.outline.has_errors = !errors.is_empty();
                reader.read_table(table.get_ref(), "");
            }
            Self::Npm => reader.read_npm(text),
            Self::Requirements => {
                for (line, requirement) in text.lines().enumerate() {
                    reader.add(package_in(requirement), "", line..=line, line..=line);
                }
            }
            Self::GoMod => reader.read_go(text),
        }
        reader.outline
    }
}

/// Returns the package that one of Python's requirements starts with.
fn package_in(requirement: &str) -> &str {
    requirement.trim_start().split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default()
}

struct Reader {
    newlines: Vec<usize>,
    outline: Outline,
}

impl Reader {
    fn lines(&self, bytes: Range<usize>) -> Lines {
        let first = self.newlines.partition_point(|&at| at < bytes.start);
        first..=self.newlines.partition_point(|&at| at + 1 < bytes.end).max(first)
    }

    /// `folder` is where the dependency is, if it is part of the project.
    fn add(&mut self, name: &str, folder: &str, lines: Lines, statement: Lines) {
        if !name.is_empty() {
            let name = Some(name.to_owned());
            let target = Chain::in_module(folder, &[]);
            self.outline.imports.push(Import { name, target, lines, statement, reach: Reach::File, is_private: true });
        }
    }

    fn read_npm(&mut self, text: &str) {
        self.outline.has_errors = serde_json::from_str::<serde::de::IgnoredAny>(text).is_err();
        for list in NPM_LIST.captures_iter(text) {
            let (Some(whole), Some(inside)) = (list.get(0), list.get(1)) else { continue };
            for key in NPM_KEY.captures_iter(inside.as_str()).filter_map(|key| key.get(1)) {
                let lines = self.lines(inside.start() + key.start()..inside.start() + key.end());
                self.add(key.as_str(), "", lines, self.lines(whole.range()));
            }
        }
    }

    fn read_go(&mut self, text: &str) {
        // The first line of a list of requirements, and how many entries came before it.
        let mut list = None;
        for (line, content) in text.lines().enumerate() {
            match content.split_whitespace().collect::<Vec<_>>()[..] {
                ["module", name, ..] => self.outline.package = name.trim_matches('"').to_owned(),
                ["require", "(", ..] => list = Some((line, self.outline.imports.len())),
                ["require", name, ..] => self.add(name, "", line..=line, line..=line),
                [")", ..] => {
                    if let Some((first, before)) = list.take() {
                        for entry in &mut self.outline.imports[before..] {
                            entry.statement = first..=line;
                        }
                    }
                }
                [name, _, ..] if list.is_some() && !name.starts_with("//") => {
                    self.add(name, "", line..=line, line..=line)
                }
                _ => {}
            }
        }
    }

    /// Finds the lists of dependencies at any depth, since platforms, groups and tools each have their own.
    fn read_table(&mut self, table: &DeTable, name: &str) {
        for (key, value) in table {
            let is_list = key.get_ref().ends_with("dependencies") || key.get_ref() == "dependency-groups";
            let gives_name = name == "lib" || (name == "package" && self.outline.package.is_empty());
            match value.get_ref() {
                list if is_list => self.read_list(list, key.span().start, value.span().end),
                DeValue::Table(inner) => self.read_table(inner, key.get_ref()),
                DeValue::String(own) if key.get_ref() == "name" && gives_name => self.outline.package = own.to_string(),
                _ => {}
            }
        }
    }

    /// The list's name starts at the byte `start`. An array ends at `end`, and a table with its last entry.
    fn read_list(&mut self, list: &DeValue, start: usize, end: usize) {
        match list {
            DeValue::Array(requirements) => {
                for requirement in requirements {
                    let name = package_in(requirement.get_ref().as_str().unwrap_or_default());
                    self.add(name, "", self.lines(requirement.span()), self.lines(start..end));
                }
            }
            DeValue::Table(dependencies) => {
                for (key, value) in dependencies {
                    let mut end = value.span().end;
                    if value.get_ref().is_array() {
                        self.read_list(value.get_ref(), key.span().start, end);
                        continue;
                    }
                    for (_, setting) in value.get_ref().as_table().into_iter().flatten() {
                        end = end.max(setting.span().end);
                    }
                    let folder = value.get_ref().get("path").and_then(|path| path.get_ref().as_str());
                    let lines = self.lines(key.span().start..end);
                    self.add(key.get_ref(), folder.unwrap_or_default(), lines, self.lines(start..end));
                }
            }
            _ => {}
        }
    }
}
