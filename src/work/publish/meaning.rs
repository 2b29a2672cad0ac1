//! Gives a branch the names that its lines use.
//!
//! Each use on the branch's lines is followed on the branch. One that fails there is followed again with others' work,
//! and the marks that make it succeed are lent to the branch or become its needs. Published work is tried first.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::lending::{Lender, opaque_imports};
use super::outcome::Reason;
use super::riders::Above;
use super::select::{Change, Place, Selection, Stage};
use super::survey::{Pending, Survey};
use crate::rules::code::{self, Outline, Resolver, Use, Words};
use crate::rules::weave::{LineId, Mark, Need};
use crate::rules::{RepoPath, Result, Revision, SessionId, text};
use crate::store::journal::{FileId, Loan};
use crate::system::git::{Checkout, Project};
use crate::work::names::{Attempt, Cause, Index, Scene, Version, altered_between};

/// Borrowed lines have uses of their own. After this many rounds, whatever is still missing is a need.
const MAX_ROUNDS: usize = 8;

pub struct Names {
    project: Project,
    pub index: Index,
    /// The words of each file at a revision.
    words: RefCell<BTreeMap<(FileId, Revision), Rc<Words>>>,
}

/// What the names have added to a selection.
#[derive(Default)]
pub struct ByName {
    /// These ship now, though nobody has asked for them. Each file's are in order of their lines.
    pub loans: BTreeMap<FileId, Vec<Loan>>,
    /// For a file, the names for which it needs a task's work in a file.
    needs: BTreeMap<FileId, BTreeMap<(SessionId, RepoPath), BTreeSet<String>>>,
    /// The files whose published lines have such a need.
    held_with_needs: BTreeSet<FileId>,
}

impl ByName {
    pub fn names_needed(&self, user: FileId, task: SessionId, path: &RepoPath) -> Vec<String> {
        let names = self.needs.get(&user).and_then(|needs| needs.get(&(task, path.clone())));
        names.into_iter().flatten().map(text::line).collect()
    }

    pub fn has_held_needs(&self, user: FileId) -> bool {
        self.held_with_needs.contains(&user)
    }
}

/// A branch's changes in its two stages.
pub struct Changes<'a> {
    pub held: Vec<Change<'a>>,
    pub new: Vec<Change<'a>>,
}

/// Something that one of the branch's files lacks.
struct Lack {
    user: usize,
    stage: Stage,
    name: String,
    /// Each need is in a file of the survey's.
    needs: Vec<(usize, Need)>,
    /// For each file that could lend lines instead, the ways to do so, with the least first.
    offers: BTreeMap<usize, Vec<Vec<Loan>>>,
}

/// One look at a branch.
struct Examination<'a> {
    selection: &'a Selection<'a>,
    above: &'a Above,
    task: SessionId,
    branch: &'a Version<'a>,
    /// The branch without its own work.
    floor: &'a Version<'a>,
    /// The branch with all published work, and then the checkout as it is.
    richer: [&'a Version<'a>; 2],
    resolvers: [Resolver<'a>; 3],
    lacks: Vec<Lack>,
}

impl Names {
    pub fn open(checkout: &Checkout) -> Result<Self> {
        Ok(Self { project: Project::open(checkout)?, index: Index::default(), words: RefCell::default() })
    }

    /// Returns the selection's changes, with the lines that they borrow for `task` and the needs that they have by name.
    pub fn changes<'a>(&self, selection: &mut Selection<'a>, task: SessionId, above: &Above) -> Result<Changes<'a>> {
        let survey = selection.survey;
        let mut changes = Changes::of(selection);
        // Each file that has lent lines, with the files that they were lent for.
        let mut users = BTreeMap::<usize, BTreeSet<FileId>>::new();
        let mut lacks = Vec::new();
        for round in 0..=MAX_ROUNDS {
            lacks = self.lacks(selection, &changes, task, above)?;
            let mut has_borrowed = false;
            for lack in lacks.iter().filter(|lack| round < MAX_ROUNDS && !lack.offers.is_empty()) {
                for (&file, ways) in &lack.offers {
                    if ways.iter().any(|loans| self.borrow(selection, &survey.files[file], loans)) {
                        users.entry(file).or_default().insert(survey.files[lack.user].id);
                        has_borrowed = true;
                    }
                }
            }
            if !has_borrowed {
                break;
            }
            changes = Changes::of(selection);
        }
        changes.add_needs(selection, &lacks);

        // A manifest's line doesn't ship for a file that stays behind.
        let stays = |id: &FileId| {
            changes.new.iter().any(|it| it.file.id == *id && (it.left_out.is_some() || !it.needs.is_empty()))
        };
        users.retain(|&file, users| users.iter().all(|id| *id != survey.files[file].id && stays(id)));
        if !users.is_empty() {
            for file in users.into_keys() {
                selection.by_name.loans.remove(&survey.files[file].id);
            }
            changes = Changes::of(selection);
            changes.add_needs(selection, &lacks);
        }
        Ok(changes)
    }

    /// Adds loans to the selection, unless the file would be the worse for them. Says whether it has gained any.
    fn borrow(&self, selection: &mut Selection, file: &Pending, loans: &[Loan]) -> bool {
        let known = selection.by_name.loans.get(&file.id).cloned().unwrap_or_default();
        if loans.iter().all(|loan| known.contains(loan)) {
            return !loans.is_empty();
        }
        let before = selection.split(file, Stage::New);
        let mut all = [&known[..], loans].concat();
        all.sort_by_key(|loan| (loan.line, loan.rev));
        all.dedup();
        selection.by_name.loans.insert(file.id, all);
        let is_sound = super::lending::is_no_worse(&self.index, &before, &selection.split(file, Stage::New));
        if !is_sound {
            selection.by_name.loans.insert(file.id, known);
        }
        is_sound
    }

    fn scene<'a>(&'a self, survey: &'a Survey) -> Result<Scene<'a>> {
        Ok(Scene::new(&self.index, &self.project, survey.head()?, survey.files.iter().map(|it| &it.weave).collect()))
    }

    fn lacks(&self, selection: &Selection, changes: &Changes, task: SessionId, above: &Above) -> Result<Vec<Lack>> {
        let survey = selection.survey;
        let files = &survey.files;
        let mut own = BTreeSet::new();
        let mut excluded = BTreeSet::new();
        for change in changes.held.iter().chain(&changes.new) {
            match change.left_out {
                Some(Reason::Excluded) => _ = excluded.insert(change.file.id),
                None if code::family_of(change.path()).is_some() && !change.file.is_generated => {
                    _ = own.insert(change.file.id)
                }
                _ => {}
            }
        }
        let has = |file: usize, line, mark: &Mark| match selection.place(&files[file], line, mark) {
            Place::New => !excluded.contains(&files[file].id),
            place => place != Place::Elsewhere,
        };
        let mut others = Vec::new();
        if !own.is_empty() {
            let families: BTreeSet<_> =
                files.iter().filter(|file| own.contains(&file.id)).map(|file| code::family_of(file.path())).collect();
            for (index, file) in files.iter().enumerate() {
                // A file of any kind can be imported, as a style sheet is.
                let may_matter = families.contains(&code::family_of(file.path())) || has_moved(file);
                if may_matter && !file.is_ignored && lacks_some(file, |line, mark| has(index, line, mark)) {
                    others.push(index);
                }
            }
        }
        if others.is_empty() {
            return Ok(Vec::new());
        }

        let scene = self.scene(survey)?;
        let branch = Version::new(&scene, has);
        let floor =
            Version::new(&scene, |file, line, mark| selection.place(&files[file], line, mark) == Place::Beneath);
        let published = Version::new(&scene, |file, line, mark| {
            let mut publishes = files[file].publishes_with(mark.credit.ships_with, mark.rev);
            has(file, line, mark) || publishes.any(|id| survey.publish(id).is_some())
        });
        let now = Version::new(&scene, |file, line, mark| has(file, line, mark) || !files[file].is_ignored);
        let mut examination = Examination {
            selection,
            above,
            task,
            branch: &branch,
            floor: &floor,
            richer: [&published, &now],
            resolvers: [Resolver::new(&published), Resolver::new(&now), Resolver::new(&branch)],
            lacks: Vec::new(),
        };
        let own: Vec<_> = (0..files.len()).filter(|&file| own.contains(&files[file].id)).collect();
        let words = self.words_in(&scene, survey, &others);
        let has_manifest = others.iter().any(|&file| code::manifest_of(files[file].path()).is_some());
        for &file in &own {
            examination.follow_own_uses(file, |clue| has_manifest || words.has_any_of(clue));
            if others.contains(&file) {
                examination.take_opaque_imports(file);
            }
        }
        examination.follow_removed_uses(&own, &others);
        Ok(examination.lacks)
    }

    fn words_in(&self, scene: &Scene, survey: &Survey, files: &[usize]) -> Words {
        let mut all = Words::default();
        for &index in files {
            let file = &survey.files[index];
            if code::family_of(file.path()).is_none() {
                all.add(file.path().as_bytes());
                continue;
            }
            let mut known = self.words.borrow_mut();
            all.extend(known.entry((file.id, file.weave.rev())).or_insert_with(|| Rc::new(scene.words_of(index))));
        }
        all
    }

    /// Returns the lockfiles that no longer agree with a manifest, because these changes borrow lines of it.
    pub fn outdated_lockfiles(&self, selection: &Selection, shipping: &[&Change]) -> Result<Vec<RepoPath>> {
        let head = selection.survey.head()?;
        let mut lockfiles = Vec::new();
        for change in shipping.iter().filter(|change| selection.new_loans(change.file).next().is_some()) {
            let Some(manifest) = code::manifest_of(change.path()) else { continue };
            'search: for folder in code::folders_above(change.path()) {
                for name in manifest.lockfiles() {
                    let path = folder.join(name.as_bytes());
                    if self.project.entry(head, &path)?.is_some() {
                        lockfiles.push(path);
                        break 'search;
                    }
                }
            }
        }
        lockfiles.retain(|path| shipping.iter().all(|change| change.path() != path));
        lockfiles.sort();
        lockfiles.dedup();
        Ok(lockfiles)
    }
}

fn lacks_some(file: &Pending, has: impl Fn(Option<LineId>, &Mark) -> bool) -> bool {
    let weave = &file.weave;
    weave.pending_reshapings().any(|(mark, ..)| !has(None, mark))
        || weave.unsettled_lines().any(|id| weave.line(id).pending().iter().any(|mark| !has(Some(id), mark)))
}

fn has_moved(file: &Pending) -> bool {
    let (head, now) = (file.weave.head_shape(), file.weave.shape());
    now.exists && (!head.exists || head.path != now.path)
}

impl<'a> Changes<'a> {
    fn of(selection: &Selection<'a>) -> Self {
        Self { held: selection.changes(Stage::Held), new: selection.changes(Stage::New) }
    }

    fn add_needs(&mut self, selection: &mut Selection<'a>, lacks: &[Lack]) {
        let files = &selection.survey.files;
        for lack in lacks {
            let changes = if lack.stage == Stage::Held { &mut self.held } else { &mut self.new };
            let user = files[lack.user].id;
            let Some(change) = changes.iter_mut().find(|it| it.file.id == user && it.left_out.is_none()) else {
                continue;
            };
            for &(file, need) in &lack.needs {
                let file = &files[file];
                if !change.needs.iter().any(|(known, it)| known.id == file.id && *it == need) {
                    change.needs.push((file, need));
                }
                if lack.stage == Stage::Held {
                    selection.by_name.held_with_needs.insert(user);
                }
                let names = selection.by_name.needs.entry(user).or_default();
                names.entry((need.owner.task(), file.path().clone())).or_default().insert(lack.name.clone());
            }
        }
    }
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
    fn follow_own_uses(&mut self, file: usize, may_differ: impl Fn(&str) -> bool) {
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
        let judge = |version, resolver: &Resolver| {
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
            if causes.is_empty() { None } else { Some(self.lack(file, stage, version, &causes)) }
        };
        for (version, resolver) in self.richer.into_iter().zip(&self.resolvers) {
            if let Some(lack) = judge(version, resolver) {
                return Some(lack);
            }
        }
        // Another has changed this line since, and perhaps with it the definition that it was written against.
        if attempt.trail.stop.is_none() || self.file(file).weave.line(line).is_live() {
            return None;
        }
        let then = Version::new(scene, |file, line, mark| {
            self.branch.has(file, line, mark) || scene.time_of(file, mark) <= written
        });
        let richer = Attempt::new(&then, &Resolver::new(&then), file, line, used);
        let mut causes = richer.causes(&attempt);
        causes.retain(|cause| {
            !self.branch.has(cause.file, cause.line, &cause.mark) && !attempt.was_known(cause, self.floor)
        });
        if causes.is_empty() { None } else { Some(self.lack(file, stage, &then, &causes)) }
    }

    /// Says how the branch could come by these marks of a richer version's.
    fn lack(&self, user: usize, stage: Stage, richer: &Version, causes: &[Cause]) -> Lack {
        let name = causes[0].lookup.name().trim_start_matches("mod ").to_owned();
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
                        hosts.filter(|host| super::riders::place_of(self.selection, pending, host) == Place::Elsewhere);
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
    fn take_opaque_imports(&mut self, file: usize) {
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
    fn follow_removed_uses(&mut self, own: &[usize], others: &[usize]) {
        let mut altered = Words::default();
        for &file in own {
            altered.extend(&altered_between(self.floor, self.branch, file));
        }
        let resolver = Resolver::new(self.floor);
        for &file in others.iter().filter(|_| !altered.is_empty()) {
            let weave = &self.selection.survey.files[file].weave;
            let Some(text) = self.branch.text_of(file) else { continue };
            let mut gone = Words::default();
            for id in weave.unsettled_lines().filter(|&id| !weave.line(id).is_live() && text.has(id)) {
                gone.add(weave.text_or_stub(id));
            }
            let Some(outline) = gone.meets(&altered).then(|| self.branch.outline_of(file)).flatten() else { continue };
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
