//! Follows a use to its definition, by the language's imports and scopes, in one version of the files.

mod members;

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::files::Files;
use super::languages::{Language, Module, Packages, language_of, package_folders};
use super::outline::{Chain, Definition, Import, Outline, Reach, Start, Use};
use super::trail::{Found, Item, Lookup, Step, Trail};
use crate::rules::RepoPath;

/// Imports may go round in circles, so following one use ends after this many of them, or at this depth.
const MAX_IMPORTS: usize = 2000;
const MAX_DEPTH: usize = 24;

pub struct Resolver<'a> {
    files: &'a dyn Files,
    /// Where each module is, as seen from each file.
    modules: RefCell<FxHashMap<(RepoPath, String), Option<Module>>>,
    /// The files that each file's imports lead to.
    reached: RefCell<FxHashMap<RepoPath, Rc<Vec<RepoPath>>>>,
}

/// A place in a file, from which names are looked up.
#[derive(Clone)]
struct Place {
    path: RepoPath,
    outline: Rc<Outline>,
    line: usize,
    within: Option<String>,
}

/// What a chain stands for so far.
enum Target {
    /// Its name is as the file `from` has it.
    Module {
        name: String,
        from: RepoPath,
        module: Module,
    },
    /// There are several where a function has overloads.
    Definitions(Vec<Found>),
    /// The type of this name that the place's file defines or adds to.
    Type(Place, String),
    Value,
}

/// The following of one use. A lookup that returns `None` has ended it, with a stop or without.
struct Search<'a> {
    resolver: &'a Resolver<'a>,
    language: &'static Language,
    trail: Trail,
    /// The imports that are being followed, and the types whose bases are, each with its file.
    open: Vec<(RepoPath, usize)>,
    imports_left: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(files: &'a dyn Files) -> Self {
        Self { files, modules: RefCell::default(), reached: RefCell::default() }
    }

    /// Follows a use as if it stood at this line of the file, so it may be one from another version of that.
    pub fn follow(&self, path: &RepoPath, line: usize, used: &Use) -> Trail {
        let (Some(language), Some(outline)) = (language_of(path), self.files.outline(path)) else {
            return Trail::default();
        };
        let mut search = Search::new(self, language);
        let place = Place { path: path.clone(), outline, line, within: used.within.clone() };
        if used.is_import {
            // An import mustn't find its own name in itself.
            for (index, import) in place.outline.imports.iter().enumerate() {
                if import.target == used.chain {
                    search.open.push((path.clone(), index));
                }
            }
        }
        if let Some(Target::Definitions(found)) = search.chain(&place, &used.chain)
            && let Some(call) = &used.call
        {
            search.check_call(&place, used.name(), found, call);
        }
        search.trail
    }

    /// Whether an import leads to a module that none of these files is part of.
    pub fn leads_outside(&self, path: &RepoPath, import: &Import) -> bool {
        let line = *import.lines.start();
        let used = Use { chain: import.target.clone(), line, within: None, call: None, is_import: true };
        let trail = self.follow(path, line, &used);
        if let Start::Module(name) = &import.target.start
            && language_of(path).is_some_and(|language| language.packages == Packages::Declared)
        {
            let mut changed = self.files.changed_with(name.rsplit('.').next().unwrap_or_default()).into_iter();
            return !changed.any(|path| self.files.outline(&path).is_some_and(|outline| outline.package == *name));
        }
        !trail.all_found().any(|found| matches!(found.item, Item::File | Item::Definition(..)))
    }
}

impl Place {
    fn found(&self, item: fn(Rc<Outline>, usize) -> Item, index: usize) -> Found {
        Found { path: self.path.clone(), item: item(Rc::clone(&self.outline), index) }
    }

    fn of(found: &Found) -> Option<Self> {
        let definition = found.definition()?;
        Some(Self {
            path: found.path.clone(),
            outline: Rc::clone(found.outline()?),
            line: *definition.header.start(),
            within: definition.owner.clone(),
        })
    }

    fn definitions(&self, name: &str, is_wanted: impl Fn(&Definition) -> bool) -> Vec<Found> {
        let wanted = self.outline.named(name).filter(|(_, definition)| is_wanted(definition));
        wanted.map(|(index, _)| self.found(Item::Definition, index)).collect()
    }
}

impl<'a> Search<'a> {
    fn new(resolver: &'a Resolver<'a>, language: &'static Language) -> Self {
        Self { resolver, language, trail: Trail::default(), open: Vec::new(), imports_left: MAX_IMPORTS }
    }

    fn files(&self) -> &'a dyn Files {
        self.resolver.files
    }

    fn top_of(&self, path: &RepoPath) -> Option<Place> {
        Some(Place { path: path.clone(), outline: self.files().outline(path)?, line: usize::MAX, within: None })
    }

    fn step(&mut self, lookup: Lookup, found: Vec<Found>) {
        self.trail.steps.push(Step { lookup, found });
    }

    fn stop(&mut self, lookup: Lookup) -> Option<Target> {
        self.trail.stop = Some(Step { lookup, found: Vec::new() });
        None
    }

    /// Tries one way among several, and leaves no trace of it if it fails.
    fn attempt(&mut self, way: impl FnOnce(&mut Self) -> Option<Target>) -> Option<Target> {
        let steps = self.trail.steps.len();
        let target = way(self);
        if target.is_none() {
            self.trail.steps.truncate(steps);
            self.trail.stop = None;
        }
        target
    }

    fn chain(&mut self, place: &Place, chain: &Chain) -> Option<Target> {
        let mut names = chain.names.iter();
        let mut target = match &chain.start {
            Start::Scope => self.bare(place, names.next()?)?,
            Start::Own => Target::Type(self.home_of_own_type(place), place.within.clone()?),
            Start::Value => Target::Value,
            Start::Module(name) => self.module(&place.path, name)?,
        };
        for name in names {
            target = self.member(place, target, name)?;
        }
        Some(target)
    }

    fn locate(&self, from: &RepoPath, name: &str) -> Option<Module> {
        let key = (from.clone(), name.to_owned());
        let known = self.resolver.modules.borrow().get(&key).cloned();
        known.unwrap_or_else(|| {
            let module = (self.language.locate)(self.files(), from, name);
            self.resolver.modules.borrow_mut().insert(key, module.clone());
            module
        })
    }

    fn module(&mut self, from: &RepoPath, name: &str) -> Option<Target> {
        let lookup = Lookup::Module(name.to_owned());
        let Some(module) = self.locate(from, name) else { return self.stop(lookup) };
        let mut found = module.entries.clone();
        found.extend(module.files.iter().map(|path| Found { path: path.clone(), item: Item::File }));
        let is_outside = module.files.is_empty() && !module.entries.is_empty();
        self.step(lookup, found);
        if is_outside { None } else { Some(Target::Module { name: name.to_owned(), from: from.clone(), module }) }
    }

    /// Looks up a name that has nothing before it.
    fn bare(&mut self, place: &Place, name: &str) -> Option<Target> {
        let line = place.line;
        let mut found = place.definitions(name, |it| it.reach != Reach::File && it.reach.covers(line));
        if found.is_empty() {
            if let Some(index) = self.import_of(place, name, |import| import.reach.covers(line)) {
                return self.through_import(place, index, name);
            }
            found = place.definitions(name, |it| it.reach == Reach::File);
        }
        if !found.is_empty() {
            return Some(self.arrive(Lookup::Name(name.to_owned()), found));
        }
        if self.language.has_bare_members
            && let Some(within) = &place.within
            && let home = self.home_of_own_type(place)
            && let Some(target) = self.attempt(|search| search.in_type(&home, within, Lookup::Name(name.to_owned())))
        {
            return Some(target);
        }
        if let Some(target) = self.through_wildcards(place, name, |import| import.reach.covers(line)) {
            return Some(target);
        }
        let found = self.in_own_package(place, name);
        if !found.is_empty() {
            return Some(self.arrive(Lookup::Name(name.to_owned()), found));
        }
        if self.language.has_bare_modules
            && let Some(module) = self.locate(&place.path, name)
        {
            self.step(Lookup::Name(name.to_owned()), module.entries);
            return self.module(&place.path, name);
        }
        self.stop(Lookup::Name(name.to_owned()))
    }

    fn arrive(&mut self, lookup: Lookup, found: Vec<Found>) -> Target {
        self.step(lookup, found.clone());
        Target::Definitions(found)
    }

    fn is_open(&self, place: &Place, index: usize) -> bool {
        self.open.iter().any(|(path, open)| *open == index && *path == place.path)
    }

    /// Returns the last import of a name, which is the innermost or the one that wins.
    fn import_of(&self, place: &Place, name: &str, is_wanted: impl Fn(&Import) -> bool) -> Option<usize> {
        let mut imports = place.outline.imports.iter().enumerate();
        let last = imports.rfind(|(index, import)| {
            import.name.as_deref() == Some(name) && is_wanted(import) && !self.is_open(place, *index)
        });
        last.map(|(index, _)| index)
    }

    fn through_import(&mut self, place: &Place, index: usize, name: &str) -> Option<Target> {
        self.step(Lookup::Name(name.to_owned()), vec![place.found(Item::Import, index)]);
        self.opening(place, index, Self::chain)
    }

    /// Runs `work` on an import's target, from the import's own place.
    fn opening(
        &mut self,
        place: &Place,
        index: usize,
        work: impl FnOnce(&mut Self, &Place, &Chain) -> Option<Target>,
    ) -> Option<Target> {
        if self.imports_left == 0 || self.open.len() > MAX_DEPTH {
            return None;
        }
        self.imports_left -= 1;
        let import = &place.outline.imports[index];
        self.open.push((place.path.clone(), index));
        let target = work(self, &Place { line: *import.lines.start(), within: None, ..place.clone() }, &import.target);
        self.open.pop();
        target
    }

    fn through_wildcards(&mut self, place: &Place, name: &str, is_wanted: impl Fn(&Import) -> bool) -> Option<Target> {
        for (index, import) in place.outline.imports.iter().enumerate() {
            if import.name.is_some() || !is_wanted(import) || self.is_open(place, index) {
                continue;
            }
            let target = self.attempt(|search| {
                search.step(Lookup::Name(name.to_owned()), vec![place.found(Item::Import, index)]);
                search.opening(place, index, |search, place, chain| match search.chain(place, chain)? {
                    module @ Target::Module { .. } => search.member(place, module, name),
                    Target::Definitions(found) => {
                        let owner = &found.first()?.definition()?.name;
                        search.in_type(&Place::of(&found[0])?, owner, Lookup::Name(name.to_owned()))
                    }
                    Target::Type(..) | Target::Value => None,
                })
            });
            if target.is_some() {
                return target;
            }
        }
        None
    }

    fn in_own_package(&self, place: &Place, name: &str) -> Vec<Found> {
        match self.language.packages {
            Packages::None => Vec::new(),
            Packages::Folders => self.defined_in(&self.files().files_in(&place.path.parent()), name, |_| true),
            Packages::Declared => {
                let own = &place.outline.package;
                // A namespace also has the names of those around it.
                let is_around = |package: &str| own.strip_prefix(package).is_some_and(|rest| rest.starts_with('.'));
                let paths = self.package_files(place, own, name);
                self.defined_in(&paths, name, |package| {
                    package == own || (self.language.nests_packages && is_around(package))
                })
            }
        }
    }

    /// Returns the files in which a declared package may have this name.
    fn package_files(&self, place: &Place, package: &str, name: &str) -> Vec<RepoPath> {
        let mut paths = self.files().changed_with(name);
        for folder in package_folders(&place.path, &place.outline.package, package) {
            paths.extend(self.language.family.file_named(self.files(), &folder, name));
        }
        paths.sort();
        paths.dedup();
        paths
    }

    /// Returns a name's definitions at the top of those files that are in a wanted package.
    fn defined_in(&self, paths: &[RepoPath], name: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<Found> {
        let mut found = Vec::new();
        for path in paths {
            if self.is_kin(path)
                && self.files().mentions(path, name)
                && let Some(top) = self.top_of(path)
                && is_wanted(&top.outline.package)
            {
                found.extend(top.definitions(name, |it| it.reach == Reach::File && !it.is_private));
            }
        }
        found
    }

    fn is_kin(&self, path: &RepoPath) -> bool {
        language_of(path).is_some_and(|language| language.family == self.language.family)
    }

    /// Looks up a name in a module, for code at `place`.
    fn in_module(&mut self, place: &Place, from: &RepoPath, of: &str, module: &Module, name: &str) -> Option<Target> {
        let lookup = Lookup::Name(name.to_owned());
        if self.language.packages != Packages::None {
            let found = match self.language.packages {
                Packages::Declared => self.defined_in(&self.package_files(place, of, name), name, |it| it == of),
                _ => self.defined_in(&module.files, name, |_| true),
            };
            return if found.is_empty() {
                self.stop(Lookup::Export(name.into()))
            } else {
                Some(self.arrive(lookup, found))
            };
        }
        for path in &module.files {
            let top = self.top_of(path)?;
            let sees_all = (self.language.sees_private)(&place.path, path);
            let is_visible = |import: &Import| import.reach == Reach::File && (sees_all || !import.is_private);
            let found = top.definitions(name, |it| it.reach == Reach::File && (sees_all || !it.is_private));
            if !found.is_empty() {
                return Some(self.arrive(lookup, found));
            }
            if let Some(index) = self.import_of(&top, name, is_visible) {
                return self.through_import(&top, index, name);
            }
            if let Some(target) = self.through_wildcards(&top, name, is_visible) {
                return Some(target);
            }
        }
        if let Some(inner) = (self.language.submodule)(of, name)
            && let Some(module) = self.locate(from, &inner)
        {
            self.step(lookup, module.files.iter().map(|path| Found { path: path.clone(), item: Item::File }).collect());
            return Some(Target::Module { name: inner, from: from.clone(), module });
        }
        self.stop(Lookup::Export(name.to_owned()))
    }
}
