//! Gives a branch the names that its lines use: it borrows what it can, and needs the rest.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::committed::CommitNeed;
use super::examination::{Examination, Lack};
use super::lending::is_no_worse;
use super::outcome::Reason;
use super::riders::Above;
use super::select::{Change, Place, Selection, Stage};
use super::survey::{Pending, Survey};
use crate::rules::code::{self, Resolver, Words};
use crate::rules::weave::{LineId, Mark};
use crate::rules::{RepoPath, Result, Revision, SessionId, text};
use crate::store::journal::{FileId, Loan};
use crate::system::git::{Checkout, Project};
use crate::work::names::{Index, Scene, Version};

/// Borrowed lines have uses of their own. After this many rounds, whatever is still missing is a need.
const MAX_ROUNDS: usize = 8;

pub struct Names {
    pub project: Project,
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
    pub commits: Vec<CommitNeed>,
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
            if round == MAX_ROUNDS {
                break;
            }
            let mut has_borrowed = false;
            for lack in &lacks {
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
        let is_sound = is_no_worse(&self.index, &before, &selection.split(file, Stage::New));
        if !is_sound {
            selection.by_name.loans.insert(file.id, known);
        }
        is_sound
    }

    pub fn scene<'a>(&'a self, survey: &'a Survey) -> Result<Scene<'a>> {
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
        // A file that lacks lines on which its own build is no sound text. It is looked at once it has those.
        for change in changes.held.iter().chain(&changes.new).filter(|change| !change.needs.is_empty()) {
            own.remove(&change.file.id);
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
    let head = file.weave.head_shape();
    let now = file.weave.shape();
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
