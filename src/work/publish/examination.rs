//! Follows the uses on one branch, and says what the branch lacks.
//!
//! A use that fails on the branch is followed again with others' work, and the marks that make it succeed can be lent to
//! the branch or become its needs. Published work is tried first.

use std::collections::BTreeMap;

use super::lending::{Lender, opaque_imports};
use super::riders::{self, Above};
use super::select::{Place, Selection, Stage};
use super::survey::Pending;
use crate::rules::SessionId;
use crate::rules::code::{self, Outline, Resolver, Use, Words};
use crate::rules::weave::{LineId, Mark, Need};
use crate::store::journal::Loan;
use crate::work::names::{Attempt, Cause, Version, altered_between};

/// Something that one of the branch's files lacks.
pub struct Lack {
    pub user: usize,
    pub stage: Stage,
    pub name: String,
    /// Each need is in a file of the survey's.
    pub needs: Vec<(usize, Need)>,
    /// For each file that could lend lines instead, the ways to do so, with the least first.
    pub offers: BTreeMap<usize, Vec<Vec<Loan>>>,
}

/// One look at a branch.
pub struct Examination<'a> {
    pub selection: &'a Selection<'a>,
    pub above: &'a Above,
    pub task: SessionId,
    pub branch: &'a Version<'a>,
    /// The branch without its own work.
    pub floor: &'a Version<'a>,
    /// The branch with all published work, and then the checkout as it is.
    pub richer: [&'a Version<'a>; 2],
    /// Those of the two richer versions, and then the branch's.
    pub resolvers: [Resolver<'a>; 3],
    pub lacks: Vec<Lack>,
}

impl Examination<'_> {
    fn file(&self, file: usize) -> &Pending {
        &self.selection.survey.files[file]
    }

    /// Returns the stage in which the branch gets a line of its own, and the mark that brings it.
    fn own_mark(&self, file: usize, line: LineId) -> Option<(Stage, &Mark)> {
        let pending = self.file(file);
        let mark = pending.weave.line(line).pending().iter().rfind(|mark| self.branch.has(file, Some(line), mark))?;
        match self.selection.place(pending, Some(line), mark) {
            Place::New => Some((Stage::New, mark)),
            Place::Held | Place::Settled => Some((Stage::Held, mark)),
            Place::Beneath | Place::Elsewhere => None,
        }
    }

    /// Returns the uses on the branch's own lines of a file, each with its line.
    fn own_uses<'o>(&self, file: usize, outline: &'o Outline) -> Vec<(LineId, &'o Use)> {
        let Some(text) = self.branch.text_of(file) else { return Vec::new() };
        let uses = outline.uses.iter().filter_map(|used| Some((*text.lines.get(used.line)?, used)));
        uses.filter(|&(line, _)| self.own_mark(file, line).is_some()).collect()
    }

    /// `may_differ` says whether others' work has anything to do with a word.
    pub fn follow_own_uses(&mut self, file: usize, may_differ: impl Fn(&str) -> bool) {
        let Some(outline) = self.branch.outline_of(file) else { return };
        for (line, used) in self.own_uses(file, &outline) {
            if used.clues(&outline).into_iter().any(&may_differ)
                && let Some(lack) = self.lack_of(file, line, used)
            {
                self.lacks.push(lack);
            }
        }
    }

    fn lack_of(&self, file: usize, line: LineId, used: &Use) -> Option<Lack> {
        let scene = self.branch.scene;
        let (stage, writing) = self.own_mark(file, line)?;
        let written = scene.time_of(file, writing);
        let attempt = Attempt::new(self.branch, &self.resolvers[2], file, line, used);
        if attempt.trail.stop.is_none() && attempt.trail.callee().is_none() {
            return None;
        }
        // Another may have changed this line since, and with it the definition that it was written against.
        let mut then = None;
        if attempt.trail.stop.is_some() && !self.file(file).weave.line(line).is_live() {
            then = Some(Version::new(scene, |file, line, mark| {
                self.branch.has(file, line, mark) || scene.time_of(file, mark) <= written
            }));
        }
        let resolver_then = then.as_ref().map(|version| Resolver::new(version));
        let versions = self.richer.into_iter().zip(&self.resolvers).chain(then.iter().zip(&resolver_then));
        for (version, resolver) in versions {
            let richer = Attempt::new(version, resolver, file, line, used);
            let mut causes = richer.causes(&attempt);
            if causes.is_empty() {
                // A call that was written after its function got other types was written for those.
                causes = richer.retypings(&attempt);
                causes.retain(|cause| scene.time_of(cause.file, &cause.mark) < written);
            }
            causes.retain(|cause| {
                !self.branch.has(cause.file, cause.line, &cause.mark) && !attempt.was_known(cause, self.floor)
            });
            if !causes.is_empty() {
                return Some(self.lack(file, stage, version, &causes));
            }
        }
        None
    }

    /// Says how the branch could come by these marks of a richer version's.
    fn lack(&self, user: usize, stage: Stage, richer: &Version, causes: &[Cause]) -> Lack {
        let name = causes[0].name().to_owned();
        let mut lack = Lack { user, stage, name, needs: Vec::new(), offers: BTreeMap::new() };
        for cause in causes {
            lack.needs.extend(self.needs_for(cause.file, cause.line, &cause.mark));
            let lender = Lender { file: cause.file, branch: self.branch, richer, borrower: self.task };
            let ways = match (cause.line, cause.found.import(), cause.found.definition()) {
                (Some(_), Some(import), _) if cause.file == user || code::manifest_of(&cause.found.path).is_some() => {
                    lender.import(import)
                }
                // Two branches can't each be stacked on the other, so the lower one gets the definition too.
                (Some(_), _, Some(definition)) if self.is_above(cause) => vec![lender.definition(definition)],
                _ => continue,
            };
            lack.offers.insert(cause.file, ways);
        }
        lack
    }

    fn is_above(&self, cause: &Cause) -> bool {
        let ships_with = cause.mark.credit.ships_with;
        match self.file(cause.file).publishes_with(ships_with, cause.mark.rev).last() {
            Some(publish) => self.above.publishes.contains(&publish),
            None => self.above.tasks.contains(&ships_with.task()),
        }
    }

    /// A rider comes with the work that it rides on, so that is what is needed in its place.
    fn needs_for(&self, file: usize, line: Option<LineId>, mark: &Mark) -> Vec<(usize, Need)> {
        let pending = self.file(file);
        let ships_with = mark.credit.ships_with;
        let number = line.map(|line| pending.weave.place_of(line) + 1);
        let riders = self.selection.riders.get(&pending.id);
        let mut needs = Vec::new();
        if ships_with.is_riding() || riders.is_some_and(|riders| riders.place(line, mark).is_some()) {
            let edits = pending.weave.edits();
            for edit in edits.iter().filter(|edit| edit.rev == mark.rev && edit.ships_with == ships_with) {
                if line.is_none_or(|line| edit.lines.contains(&line)) {
                    let hosts = edit.on.iter().map(|&host| &edits[host]);
                    let lacking =
                        hosts.filter(|host| riders::place_of(self.selection, pending, host) == Place::Elsewhere);
                    needs.extend(
                        lacking.map(|host| (file, Need { owner: host.ships_with, rev: host.rev, line: number })),
                    );
                }
            }
        }
        if needs.is_empty() {
            needs.push((file, Need { owner: ships_with, rev: mark.rev, line: number }));
        }
        needs
    }

    /// Borrows others' imports whose names can't be known, if the branch's lines use a name that nothing else explains.
    pub fn take_opaque_imports(&mut self, file: usize) {
        let now = self.richer[1];
        let Some(outline) = self.branch.outline_of(file) else { return };
        let mut imports = opaque_imports(self.branch, now, &self.resolvers[1], file);
        let committed = self.floor.outline_of(file);
        for (line, used) in self.own_uses(file, &outline) {
            if imports.is_empty() {
                return;
            }
            if used.is_import || committed.as_ref().is_some_and(|outline| outline.has_use_of(used.name())) {
                continue;
            }
            let trail = Attempt::new(now, &self.resolvers[1], file, line, used).trail;
            let Some((stage, _)) = self.own_mark(file, line) else { continue };
            for opaque in imports.extract_if(.., |opaque| opaque.may_explain(used, &trail)) {
                let lender = Lender { file, branch: self.branch, richer: now, borrower: self.task };
                let offers = BTreeMap::from([(file, lender.import(&opaque.import))]);
                self.lacks.push(Lack { user: file, stage, name: used.name().to_owned(), needs: Vec::new(), offers });
            }
        }
    }

    /// A branch that takes a name away needs whoever has taken out its last uses, since it still has those lines.
    pub fn follow_removed_uses(&mut self, own: &[usize], others: &[usize]) {
        let mut altered = Words::default();
        for &file in own {
            altered.extend(&altered_between(self.floor, self.branch, file));
        }
        if altered.is_empty() {
            return;
        }
        let resolver = Resolver::new(self.floor);
        for &file in others {
            let weave = &self.selection.survey.files[file].weave;
            let Some(text) = self.branch.text_of(file) else { continue };
            let mut gone = Words::default();
            for id in weave.unsettled_lines().filter(|&id| !weave.line(id).is_live() && text.has(id)) {
                gone.add(weave.text_or_stub(id));
            }
            if !gone.meets(&altered) {
                continue;
            }
            let Some(outline) = self.branch.outline_of(file) else { continue };
            for used in outline.uses.iter().filter(|used| used.clues(&outline).iter().any(|it| altered.has_any_of(it)))
            {
                let Some(&line) = text.lines.get(used.line).filter(|&&line| !weave.line(line).is_live()) else {
                    continue;
                };
                let removal = weave.line(line).pending().iter().find(|mark| !self.branch.has(file, Some(line), mark));
                let Some(removal) = removal.filter(|mark| mark.credit.reformat.is_none()) else { continue };
                let attempt = Attempt::new(self.branch, &self.resolvers[2], file, line, used);
                for cause in Attempt::new(self.floor, &resolver, file, line, used).causes(&attempt) {
                    let is_new = self.selection.place(self.file(cause.file), cause.line, &cause.mark) == Place::New;
                    self.lacks.push(Lack {
                        user: cause.file,
                        stage: if is_new { Stage::New } else { Stage::Held },
                        name: format!("removal of a use of {}", cause.lookup.name()),
                        needs: self.needs_for(file, Some(line), removal),
                        offers: BTreeMap::new(),
                    });
                }
            }
        }
    }
}
