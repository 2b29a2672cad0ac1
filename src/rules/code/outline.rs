//! What is known of the names in one text.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::signature::{Call, Signature};

pub type Lines = RangeInclusive<usize>;

#[derive(Debug, Default)]
pub struct Outline {
    pub definitions: Vec<Definition>,
    /// A manifest has one of these for each dependency.
    pub imports: Vec<Import>,
    pub uses: Vec<Use>,
    /// Each is a type's name, and a type whose members it has too.
    pub bases: Vec<(String, Chain)>,
    /// The package or namespace that the file says it belongs to.
    pub package: String,
    pub has_errors: bool,
    /// The places in `definitions` of those with each name.
    by_name: FxHashMap<String, Vec<usize>>,
}

#[derive(Debug)]
pub struct Definition {
    pub name: String,
    /// The lines from its name to the end of its signature.
    pub header: Lines,
    pub lines: Lines,
    pub reach: Reach,
    /// The type that it is a member of. This is empty for a type with no name.
    pub owner: Option<String>,
    pub kind: Kind,
    /// Other files can't use it.
    pub is_private: bool,
    pub signature: Option<Signature>,
    /// The type of a variable or of a function's result, or else the function whose result the variable was given.
    pub holds: Option<Chain>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Type,
    /// It only groups names which the file defines as well, as in C++.
    Namespace,
    Other,
}

/// Where a name can be used with nothing before it.
#[derive(Debug, Clone, PartialEq)]
pub enum Reach {
    File,
    Lines(Lines),
    Nowhere,
}

#[derive(Debug, Clone)]
pub struct Import {
    /// This is `None` where it brings in every name of its target.
    pub name: Option<String>,
    pub target: Chain,
    /// The lines of this one item, and those of the statement or list that it is in.
    pub lines: Lines,
    pub statement: Lines,
    pub reach: Reach,
    /// Other files can't get the name from this one.
    pub is_private: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Chain {
    pub start: Start,
    pub names: Vec<String>,
}

/// Where the first name of a chain is looked up.
#[derive(Debug, Clone, PartialEq)]
pub enum Start {
    Scope,
    /// Among the members of the type that the code is in, as after `self`.
    Own,
    /// Among the members of some expression's value.
    Value,
    Module(String),
}

#[derive(Debug, Clone)]
pub struct Use {
    pub chain: Chain,
    /// The line of the chain's last name.
    pub line: usize,
    /// The type that the code is in.
    pub within: Option<String>,
    pub call: Option<Call>,
    pub is_import: bool,
}

impl Outline {
    pub(super) fn define(&mut self, definition: Definition) {
        self.by_name.entry(definition.name.clone()).or_default().push(self.definitions.len());
        self.definitions.push(definition);
    }

    /// Returns the definitions of a name, each with its place in the list.
    pub fn named(&self, name: &str) -> impl Iterator<Item = (usize, &Definition)> {
        self.by_name.get(name).into_iter().flatten().map(|&index| (index, &self.definitions[index]))
    }

    /// Whether it defines this name outside any function.
    pub fn defines(&self, name: &str) -> bool {
        self.named(name).any(|(_, definition)| !definition.is_local())
    }

    /// Whether it has a use that ends in this name.
    pub fn has_use_of(&self, name: &str) -> bool {
        self.uses.iter().any(|used| used.name() == name)
    }
}

impl Definition {
    pub fn is_type(&self) -> bool {
        self.kind != Kind::Other
    }

    /// Whether it belongs to one function.
    pub fn is_local(&self) -> bool {
        self.owner.is_none() && self.reach != Reach::File
    }
}

impl Reach {
    pub fn covers(&self, line: usize) -> bool {
        match self {
            Self::File => true,
            Self::Lines(lines) => lines.contains(&line),
            Self::Nowhere => false,
        }
    }
}

impl Chain {
    pub(super) fn new(start: Start, names: &[&str]) -> Self {
        Self { start, names: names.iter().map(|&name| name.to_owned()).collect() }
    }

    pub(super) fn in_module(module: &str, names: &[&str]) -> Self {
        Self::new(Start::Module(module.to_owned()), names)
    }

    /// Returns its last name, or else its module.
    pub fn name(&self) -> &str {
        match (self.names.last(), &self.start) {
            (Some(name), _) | (None, Start::Module(name)) => name,
            (None, _) => "",
        }
    }
}

impl Use {
    pub fn name(&self) -> &str {
        self.chain.name()
    }

    /// Returns the texts with whose words a change could concern this use: its names, its keywords, its module, and
    /// what the import of its first name stands for.
    pub fn clues<'a>(&'a self, outline: &'a Outline) -> Vec<&'a str> {
        let first = self.chain.names.first();
        let imports = outline.imports.iter().filter(|import| first.is_some() && import.name.as_ref() == first);
        let mut clues: Vec<_> = self.call.iter().flat_map(|call| &call.keywords).map(String::as_str).collect();
        for chain in imports.map(|import| &import.target).chain([&self.chain]) {
            clues.extend(chain.names.iter().map(String::as_str));
            if let Start::Module(module) = &chain.start {
                clues.push(module);
            }
        }
        clues
    }
}
