//! Looks up members and checks calls. A value's type is known only where its variable's own line gives it away.

use std::rc::Rc;

use super::{MAX_DEPTH, Place, Search, Target};
use crate::rules::RepoPath;
use crate::rules::code::languages::{Family, Packages};
use crate::rules::code::outline::{Kind, Start};
use crate::rules::code::signature::Call;
use crate::rules::code::trail::{Found, Lookup, Step};

/// A member of an unknown type is sought this many imports away, in at most so many files.
const REACH: usize = 2;
const MAX_REACHED: usize = 200;

const CONSTRUCTORS: [&str; 2] = ["__init__", "constructor"];

/// These types hand on the members of whatever they hold, or may be anything.
const WRAPPERS: [&str; 9] = ["Box", "Rc", "Arc", "Optional", "Any", "any", "var", "auto", "object"];

impl Search<'_> {
    pub(super) fn member(&mut self, place: &Place, target: Target, name: &str) -> Option<Target> {
        let lookup = Lookup::Member(name.to_owned());
        match target {
            Target::Module { name: of, from, module } => self.in_module(place, &from, &of, &module, name),
            Target::Type(home, owner) => self.in_type(&home, &owner, lookup),
            Target::Definitions(found) if found.first()?.definition()?.kind == Kind::Namespace => {
                self.bare(place, name)
            }
            Target::Definitions(found) => {
                let value = self.value_of(found.first()?)?;
                self.member(place, value, name)
            }
            Target::Value => self.in_any_type(place, name),
        }
    }

    /// Returns the type of a definition's value or result. It is `None` for a type that no file here defines.
    fn value_of(&mut self, found: &Found) -> Option<Target> {
        let definition = found.definition()?;
        let place = Place::of(found)?;
        if definition.kind == Kind::Type {
            return Some(Target::Type(place, definition.name.clone()));
        }
        let Some(holds) = &definition.holds else { return Some(Target::Value) };
        if WRAPPERS.contains(&holds.name()) || self.open.len() > MAX_DEPTH || self.imports_left == 0 {
            return Some(Target::Value);
        }
        // That line has uses of its own, so what is found on the way to its type is no part of this trail.
        let trail = std::mem::take(&mut self.trail);
        self.imports_left -= 1;
        self.open.push((place.path.clone(), usize::MAX));
        let value = match self.chain(&place, holds) {
            Some(Target::Definitions(found)) => self.value_of(&found[0]),
            Some(Target::Module { .. }) => Some(Target::Value),
            None if self.trail.is_guess => Some(Target::Value),
            other => other,
        };
        self.open.pop();
        self.trail = trail;
        value
    }

    /// Returns where the type is defined that the code is in. C++ writes its methods in another file than that.
    pub(super) fn home_of_own_type(&mut self, place: &Place) -> Place {
        let (Some(name), Family::C) = (&place.within, self.language.family) else { return place.clone() };
        let trail = std::mem::take(&mut self.trail);
        let home = match self.bare(&Place { within: None, ..place.clone() }, name) {
            Some(Target::Definitions(found)) => Place::of(&found[0]),
            _ => None,
        };
        self.trail = trail;
        home.unwrap_or_else(|| place.clone())
    }

    /// Looks in the type that the file of `home` has by this name, in what other files add to it, and in its bases.
    pub(super) fn in_type(&mut self, home: &Place, owner: &str, lookup: Lookup) -> Option<Target> {
        let mut homes = vec![home.clone()];
        if self.language.has_open_types {
            homes.extend(self.other_homes(home, owner, lookup.name()));
        }
        let mut found = Vec::new();
        for place in &homes {
            found.extend(place.definitions(lookup.name(), |it| it.owner.as_deref() == Some(owner)));
        }
        if !found.is_empty() {
            return Some(self.arrive(lookup, found));
        }
        for (_, base) in home.outline.bases.iter().filter(|(name, _)| name == owner) {
            if self.open.len() > MAX_DEPTH || self.imports_left == 0 {
                return None;
            }
            self.imports_left -= 1;
            self.open.push((home.path.clone(), usize::MAX));
            let mut is_known = false;
            let target = self.attempt(|search| {
                let Target::Definitions(found) = search.chain(&Place { within: None, ..home.clone() }, base)? else {
                    return None;
                };
                is_known = true;
                search.in_type(&Place::of(&found[0])?, &found[0].definition()?.name, lookup.clone())
            });
            self.open.pop();
            if target.is_some() {
                return target;
            }
            // What a trait of Rust's gives a type is written in that type's own `impl`.
            self.trail.is_guess |= !is_known && self.language.family != Family::Rust;
        }
        self.stop(lookup)
    }

    /// Returns the other files that may give a type this member.
    fn other_homes(&self, home: &Place, owner: &str, member: &str) -> Vec<Place> {
        let mut paths = match self.language.packages {
            Packages::Folders => self.files().files_in(&home.path.parent()),
            _ => self.files().changed_with(member),
        };
        paths.retain(|path| *path != home.path && self.is_kin(path) && self.files().mentions(path, member));
        let mut homes: Vec<_> = paths.iter().filter_map(|path| self.top_of(path)).collect();
        // A file that defines a type of the same name has its own, unless the two are parts of one.
        homes.retain(|other| {
            let is_same_package =
                self.language.packages != Packages::None && other.outline.package == home.outline.package;
            is_same_package || other.outline.named(owner).all(|(_, definition)| definition.kind != Kind::Type)
        });
        homes
    }

    /// Looks for a member in every type that the file's imports lead to.
    fn in_any_type(&mut self, place: &Place, name: &str) -> Option<Target> {
        let lookup = Lookup::Member(name.to_owned());
        self.trail.is_guess = true;
        let mut found = Vec::new();
        for path in self.reached_from(place).iter() {
            if self.files().mentions(path, name)
                && let Some(top) = self.top_of(path)
            {
                found.extend(top.definitions(name, |definition| definition.owner.is_some()));
            }
        }
        if found.is_empty() { self.stop(lookup) } else { Some(self.arrive(lookup, found)) }
    }

    /// Returns the file itself, those of its package, and those that its imports lead to.
    fn reached_from(&self, place: &Place) -> Rc<Vec<RepoPath>> {
        if let Some(known) = self.resolver.reached.borrow().get(&place.path) {
            return Rc::clone(known);
        }
        let mut reached = vec![place.path.clone()];
        let mut done = 0;
        for _ in 0..REACH {
            let level = done..reached.len();
            done = level.end;
            for index in level {
                if reached.len() >= MAX_REACHED {
                    break;
                }
                for path in self.imported_by(&reached[index]) {
                    if !reached.contains(&path) {
                        reached.push(path);
                    }
                }
            }
        }
        if self.language.packages != Packages::None {
            let mut siblings = self.files().files_in(&place.path.parent());
            siblings.retain(|path| !reached.contains(path));
            reached.extend(siblings);
        }
        reached.retain(|path| self.is_kin(path));
        let reached = Rc::new(reached);
        self.resolver.reached.borrow_mut().insert(place.path.clone(), Rc::clone(&reached));
        reached
    }

    fn imported_by(&self, path: &RepoPath) -> Vec<RepoPath> {
        let Some(top) = self.top_of(path) else { return Vec::new() };
        let mut paths = Vec::new();
        for (index, import) in top.outline.imports.iter().enumerate() {
            let mut search = Search::new(self.resolver, self.language);
            match search.opening(&top, index, Search::chain) {
                Some(Target::Definitions(found)) => paths.extend(found.into_iter().map(|found| found.path)),
                Some(Target::Module { module, .. }) => paths.extend(module.files),
                _ => {}
            }
            if let (Packages::Declared, None, Start::Module(package)) =
                (self.language.packages, &import.name, &import.target.start)
            {
                for folder in super::package_folders(path, &top.outline.package, package) {
                    paths.extend(self.files().files_in(&folder));
                }
            }
        }
        paths
    }

    /// Adds the step that says whether one of these definitions takes the call, if they all have signatures.
    pub(super) fn check_call(&mut self, place: &Place, name: &str, mut found: Vec<Found>, call: &Call) {
        if let Some(of_type) = found.iter().find(|it| it.definition().is_some_and(|it| it.kind == Kind::Type)).cloned()
            && of_type.definition().is_some_and(|it| it.signature.is_none())
        {
            found = self.constructors(&of_type);
            if found.is_empty() {
                // A class with no constructor of its own, such as a dataclass, takes its fields by name.
                for keyword in &call.keywords {
                    if self.member(place, Target::Definitions(vec![of_type.clone()]), keyword).is_none() {
                        break;
                    }
                }
                return;
            }
        }
        let mut accepting = Vec::new();
        for candidate in &found {
            let Some(signature) = candidate.definition().and_then(|it| it.signature.as_ref()) else { return };
            if signature.accepts(call) {
                accepting.push(candidate.clone());
            }
        }
        let lookup = Lookup::Call(name.to_owned());
        if accepting.is_empty() {
            self.trail.stop = Some(Step { lookup, found });
        } else {
            self.step(lookup, accepting);
        }
    }

    fn constructors(&mut self, of_type: &Found) -> Vec<Found> {
        let (Some(home), Some(definition)) = (Place::of(of_type), of_type.definition()) else { return Vec::new() };
        let trail = std::mem::take(&mut self.trail);
        let mut constructors = Vec::new();
        for name in CONSTRUCTORS.into_iter().chain([definition.name.as_str()]) {
            if let Some(Target::Definitions(found)) = self.in_type(&home, &definition.name, Lookup::Member(name.into()))
            {
                constructors = found;
                break;
            }
        }
        self.trail = trail;
        constructors
    }
}
