//! The record of following one use.

use std::rc::Rc;

use super::outline::{Definition, Import, Outline};
use crate::rules::RepoPath;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Lookup {
    Name(String),
    Module(String),
    /// A name that a module turned out to lack. Where a module has it, the step is that of a name.
    Export(String),
    Member(String),
    /// Whether the function of that name takes what the call passes.
    Call(String),
}

/// Something in a file that a lookup has come upon.
#[derive(Clone)]
pub struct Found {
    pub path: RepoPath,
    pub item: Item,
}

/// An import and a definition are given by their places in the outline.
#[derive(Clone)]
pub enum Item {
    File,
    Import(Rc<Outline>, usize),
    Definition(Rc<Outline>, usize),
}

#[derive(Clone)]
pub struct Step {
    pub lookup: Lookup,
    pub found: Vec<Found>,
}

#[derive(Default)]
pub struct Trail {
    /// These succeeded.
    pub steps: Vec<Step>,
    /// This failed. A failed call has the definitions that don't take it. A trail that only leads out of sight, as into
    /// a dependency, has no stop.
    pub stop: Option<Step>,
    /// A member was sought on a value whose type isn't wholly known, so it may be one that no file here defines.
    pub is_guess: bool,
}

impl Lookup {
    pub fn name(&self) -> &str {
        let (Self::Name(name) | Self::Module(name) | Self::Export(name) | Self::Member(name) | Self::Call(name)) = self;
        name
    }
}

impl Found {
    pub fn definition(&self) -> Option<&Definition> {
        match &self.item {
            Item::Definition(outline, index) => outline.definitions.get(*index),
            _ => None,
        }
    }

    pub fn import(&self) -> Option<&Import> {
        match &self.item {
            Item::Import(outline, index) => outline.imports.get(*index),
            _ => None,
        }
    }

    pub fn outline(&self) -> Option<&Rc<Outline>> {
        match &self.item {
            Item::Import(outline, _) | Item::Definition(outline, _) => Some(outline),
            Item::File => None,
        }
    }
}

impl Trail {
    /// Returns the steps in which this trail succeeds at the lookup that stopped the other.
    pub fn overcoming<'a>(&'a self, other: &'a Self) -> Vec<&'a Step> {
        let Some(stop) = &other.stop else { return Vec::new() };
        if self.stop.as_ref().is_some_and(|own| own.lookup == stop.lookup) {
            return Vec::new();
        }
        let shared = self.steps.iter().zip(&other.steps).take_while(|(a, b)| a.lookup == b.lookup).count();
        let sought = match &stop.lookup {
            Lookup::Export(name) => Lookup::Name(name.clone()),
            other => other.clone(),
        };
        self.steps[shared..].iter().filter(|step| step.lookup == sought).collect()
    }

    /// Returns the one definition that takes the call, if the trail ends in that.
    pub fn callee(&self) -> Option<&Found> {
        match self.steps.last()? {
            Step { lookup: Lookup::Call(_), found } if found.len() == 1 => found.first(),
            _ => None,
        }
    }

    /// Returns all that the lookups came upon.
    pub fn all_found(&self) -> impl Iterator<Item = &Found> {
        self.steps.iter().chain(&self.stop).flat_map(|step| &step.found)
    }
}
