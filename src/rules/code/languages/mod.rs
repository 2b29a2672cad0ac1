//! What differs between languages, in a file for each.
//!
//! A language's definitions are found by its grammar's own tags query, and by a few more patterns for what that leaves
//! out, such as constants and local variables. Their captures mean:
//!
//! | Capture | Is |
//! |---|---|
//! | `@name`, in `@definition` | A name that the whole node defines |
//! | `@variable`, `@parameter` | A name that is given a value |
//! | `@namespace`, `@macro`, `@export` | A definition with its own rule of scope |
//! | `@owner`, `@holds` | The type that the name is a member of, and the type or function that its value comes from |
//! | `@label`, `@member` | A name that is no use, and one that is a member although it follows no dot |
//! | `@base`, `@package` | A type that the enclosing one inherits from, and the file's package |

mod c;
mod cpp;
mod csharp;
mod go;
mod java;
mod javascript;
mod kotlin;
mod python;
mod rust;
mod typescript;

use std::sync::OnceLock;

use bstr::ByteSlice;
use tree_sitter::{Node, Query};

use super::files::{Files, from_folder, with_ending};
use super::manifests::manifest_of;
use super::outline::Import;
use super::source::{Source, children};
use super::trail::Found;
use crate::rules::RepoPath;

pub static LANGUAGES: [&Language; 11] = [
    &c::C,
    &cpp::CPP,
    &csharp::CSHARP,
    &go::GO,
    &java::JAVA,
    &javascript::JAVASCRIPT,
    &kotlin::KOTLIN,
    &python::PYTHON,
    &rust::RUST,
    &typescript::TYPESCRIPT,
    &typescript::TSX,
];

/// Languages whose files can use each other's names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    C,
    CSharp,
    Go,
    Java,
    JavaScript,
    Python,
    Rust,
}

/// Which files share their names with no import.
#[derive(Clone, Copy, PartialEq)]
pub enum Packages {
    None,
    Folders,
    /// Those that say they are in the same package.
    Declared,
}

/// Where an import leads.
#[derive(Clone, Default)]
pub struct Module {
    /// There are none for a dependency from outside, or for a package that is only a folder or a name.
    pub files: Vec<RepoPath>,
    /// The manifests' entries that make it a dependency.
    pub entries: Vec<Found>,
}

pub struct Language {
    pub family: Family,
    pub endings: &'static [&'static str],
    pub grammar: fn() -> tree_sitter::Language,
    /// The tags queries, and then the further patterns.
    pub patterns: &'static [&'static str],
    /// The kinds of node that have scopes of their own.
    pub functions: &'static [&'static str],
    pub types: &'static [&'static str],
    pub modules: &'static [&'static str],
    /// Returns what a node imports, which is nothing for most.
    pub imports: fn(Source, Node) -> Vec<Import>,
    /// Finds the module that a file means by a name.
    pub locate: fn(&dyn Files, &RepoPath, &str) -> Option<Module>,
    /// Returns the name of a module within another, where one can be used without the other's saying so.
    pub submodule: fn(&str, &str) -> Option<String>,
    pub is_private: fn(Source, Node) -> bool,
    /// Whether the first file can use the private names of the second.
    pub sees_private: fn(&RepoPath, &RepoPath) -> bool,
    pub packages: Packages,
    /// A package has the names of those that its own name starts with.
    pub nests_packages: bool,
    /// A type's code uses its members with nothing before them.
    pub has_bare_members: bool,
    /// A module can be named with no import.
    pub has_bare_modules: bool,
    /// A type can be given members in other files.
    pub has_open_types: bool,
    /// A member may follow `->`.
    pub has_pointers: bool,
}

/// What a language has unless it says otherwise.
const USUAL: Language = Language {
    family: Family::C,
    endings: &[],
    grammar: || tree_sitter_c::LANGUAGE.into(),
    patterns: &[],
    functions: &[],
    types: &[],
    modules: &[],
    imports: |_, _| Vec::new(),
    locate: |_, _, _| Some(Module { files: Vec::new(), entries: Vec::new() }),
    submodule: |_, _| None,
    is_private: |_, _| false,
    sees_private: |user, definer| user == definer,
    packages: Packages::None,
    nests_packages: false,
    has_bare_members: false,
    has_bare_modules: false,
    has_open_types: false,
    has_pointers: false,
};

pub fn language_of(path: &RepoPath) -> Option<&'static Language> {
    let (_, ending) = path.name().rsplit_once_str(".")?;
    LANGUAGES.into_iter().find(|language| language.endings.iter().any(|known| known.as_bytes() == ending))
}

pub fn is_code(path: &RepoPath) -> bool {
    language_of(path).is_some()
}

/// Returns the family of a source file, or that whose dependencies a manifest lists.
pub fn family_of(path: &RepoPath) -> Option<Family> {
    language_of(path).map(|language| language.family).or(manifest_of(path).map(|manifest| manifest.family()))
}

impl Language {
    /// Compiling a query takes up to a fifth of a second, so it is done when a language is first met.
    pub fn query(&self) -> &'static Query {
        static QUERIES: [OnceLock<Query>; LANGUAGES.len()] = [const { OnceLock::new() }; LANGUAGES.len()];
        let index = LANGUAGES.iter().position(|known| known.endings == self.endings).unwrap_or_default();
        QUERIES[index].get_or_init(|| self.compile())
    }

    fn compile(&self) -> Query {
        let text = self.patterns.join("\n");
        let mut query = Query::new(&(self.grammar)(), &text).expect("a test compiles every language's query");
        // Uses are found by the walk, so the tags queries' patterns for them would only cost time.
        for index in 0..query.pattern_count() {
            let pattern = &text[query.start_byte_for_pattern(index)..query.end_byte_for_pattern(index)];
            if pattern.contains("@name") && !pattern.contains("@definition") {
                query.disable_pattern(index);
            }
        }
        query
    }
}

impl Family {
    /// Whether a compiler holds each call against the types of the function's parameters.
    pub fn checks_types(self, path: &RepoPath) -> bool {
        match self {
            Self::Python => false,
            Self::JavaScript => language_of(path).is_some_and(|it| it.endings != javascript::JAVASCRIPT.endings),
            _ => true,
        }
    }

    /// Returns the file in a folder that is named after a type.
    pub(super) fn file_named(self, files: &dyn Files, folder: &RepoPath, name: &str) -> Option<RepoPath> {
        let endings: &[&str] = if self == Self::CSharp { &[".cs"] } else { &[".java", ".kt"] };
        with_ending(files, &folder.join(name.as_bytes()), endings)
    }
}

impl Module {
    fn of_file(path: RepoPath) -> Self {
        Self { files: vec![path], entries: Vec::new() }
    }

    fn of_entries(entries: Vec<Found>) -> Option<Self> {
        if entries.is_empty() { None } else { Some(Self { files: Vec::new(), entries }) }
    }
}

/// Returns where a declared package's files are by custom, as seen from a file in the package `own`.
pub fn package_folders(from: &RepoPath, own: &str, package: &str) -> Vec<RepoPath> {
    let own: Vec<_> = own.split('.').filter(|part| !part.is_empty()).collect();
    let wanted: Vec<_> = package.split('.').filter(|part| !part.is_empty()).collect();
    let shared = own.iter().zip(&wanted).take_while(|(a, b)| a == b).count();
    let way = "../".repeat(own.len() - shared) + &wanted[shared..].join("/");
    let folder = from_folder(&from.parent(), &way);
    let tested = RepoPath::cleaned(&folder.as_bytes().replace("src/test/", "src/main/"));
    if tested == folder { vec![folder] } else { vec![folder, tested] }
}

/// Whether a declaration has this word among its modifiers.
fn has_modifier(source: Source, node: Node, word: &str) -> bool {
    let modifiers = children(node).into_iter().filter(|child| child.kind().contains("modifier"));
    modifiers.map(|modifier| source.text(modifier)).any(|text| text.split_whitespace().any(|other| other == word))
}

/// Returns the import of a dotted name in a language with declared packages, whose types start with a capital.
fn dotted_import(item: Node, dotted: &str, name: Option<&str>) -> Import {
    let parts: Vec<_> = dotted.split('.').map(str::trim).collect();
    let last = parts.len() - usize::from(name.is_some());
    let first_type = parts.iter().position(|part| part.starts_with(char::is_uppercase)).unwrap_or(last).min(last);
    Import::at(item, name, super::Chain::in_module(&parts[..first_type].join("."), &parts[first_type..]))
}
