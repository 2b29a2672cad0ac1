//! What the branches hold, or would hold. Like publishing, this runs in the command's own process.

use std::collections::BTreeMap;

use git2::Repository;

use super::diff::{Diff, Extent, Identities};
use super::reading::{Progress, ReadState, TakeProgress};
use super::trees::{self, Delta, PAGE_FILES};
use crate::rules::{Error, RepoPath, Result, Revision};
use crate::store::journal::{CheckRun, FileRead};
use crate::system::git::Checkout;
use crate::work::publish::{self, BranchInfo, Connect, Foreseen, LeftOut, Options, Outcome, Rider, Traced, Tracer};

pub struct Shipping {
    pub branches: Vec<Branch>,
    pub closed: Vec<BranchInfo>,
    /// Each file in which one session builds on another's unpublished work.
    pub dependencies: Vec<LeftOut>,
    pub left_out: Vec<LeftOut>,
    pub riders: Vec<Rider>,
    pub warnings: Vec<String>,
    pub errors: Vec<Error>,
    /// The check that a publish would run, and whether it would run the commit hooks.
    pub check: Option<String>,
    pub has_hooks: bool,
}

pub struct Branch {
    pub plan: Foreseen,
    /// One page of all that it changes, earlier publishes included.
    pub files: Vec<BranchFile>,
    /// The index of the first of those.
    pub first: usize,
    /// How far the reader has got with each of its files, on any page.
    pub states: Vec<ReadState>,
    pub last_check: Option<CheckRun>,
}

pub struct BranchFile {
    pub diff: Diff,
    pub state: ReadState,
    pub opened: Option<Opened>,
}

/// The file that is being read.
pub struct Opened {
    /// What to record once it has been.
    pub read: FileRead,
    /// What has been written since it was last read, where that is all that differs.
    pub news: Option<Diff>,
}

/// Which part of which branch the reader has asked for.
#[derive(Default)]
pub struct Focus {
    pub branch: Option<String>,
    /// The index of the first file to list, where no file is open.
    pub first: usize,
    pub open: Option<RepoPath>,
    pub extent: Extent,
    /// The whole change is wanted, also of a file that has been read before.
    pub wants_all: bool,
}

/// What one task's publish would do.
pub struct Publishing {
    pub outcome: Outcome,
    /// With this, the publish goes ahead only if it comes to the same trees.
    pub seal: String,
    /// For each branch that moves, how far the reader has got with each file.
    pub states: BTreeMap<String, BTreeMap<RepoPath, ReadState>>,
}

/// What is at hand while the planned commits exist.
struct Desk<'a> {
    objects: &'a Repository,
    tracer: &'a Tracer<'a>,
    progress: &'a Progress,
    focus: &'a Focus,
}

/// What publishing every agent would give now.
pub fn shipping(checkout: &Checkout, connect: Connect, focus: &Focus) -> Result<Shipping> {
    let progress = connect()?.ask(TakeProgress)?;
    publish::preview(checkout, connect, |objects, tracer, preview| {
        let desk = Desk { objects, tracer, progress: &progress, focus };
        let mut branches = preview.branches.into_iter().map(|plan| desk.branch(plan)).collect::<Result<Vec<_>>>()?;
        for branch in &mut branches {
            branch.last_check.take_if(|run| Some(&run.command) != preview.check.as_ref());
        }
        Ok(Shipping {
            branches,
            closed: preview.closed,
            dependencies: preview.dependencies,
            left_out: preview.outcome.left_out,
            riders: preview.outcome.riders,
            warnings: preview.outcome.warnings,
            errors: preview.outcome.errors,
            check: preview.check,
            has_hooks: preview.has_hooks,
        })
    })
}

/// Makes a dry run of one task's publish.
pub fn publishing(checkout: &Checkout, connect: Connect, task: &str, stack: bool) -> Result<Publishing> {
    let options = Options { session: Some(task.to_owned()), stack, dry_run: true, ..Options::default() };
    let outcome = publish::publish(checkout, connect()?, connect, &options, &|_| {})?;
    let progress = connect()?.ask(TakeProgress)?;
    let objects = Repository::open_bare(&checkout.common_dir)?;
    let mut states = BTreeMap::<_, BTreeMap<_, _>>::new();
    for moved in &outcome.moved {
        for delta in trees::deltas(&objects, moved.trees)? {
            let state = progress.state(&moved.branch, delta.path(), &delta.version());
            states.entry(moved.branch.clone()).or_default().insert(delta.path().clone(), state);
        }
    }
    Ok(Publishing { seal: publish::seal(&outcome.moved), outcome, states })
}

impl Branch {
    /// Returns how the check went on exactly the files that the branch would have.
    pub fn has_passed(&self) -> Option<bool> {
        let run = self.last_check.as_ref()?;
        if run.tree == self.plan.trees.1.to_string() { Some(run.has_passed) } else { None }
    }
}

impl Desk<'_> {
    fn branch(&self, plan: Foreseen) -> Result<Branch> {
        let name = &plan.shipment.branch;
        let deltas = trees::deltas(self.objects, plan.trees)?;
        let states: Vec<_> =
            deltas.iter().map(|delta| self.progress.state(name, delta.path(), &delta.version())).collect();
        let mut open = None;
        let mut first = 0;
        if self.focus.branch.as_ref() == Some(name) {
            open = deltas.iter().position(|delta| Some(delta.path()) == self.focus.open.as_ref());
            first = open.unwrap_or(self.focus.first).min(deltas.len().saturating_sub(1)) / PAGE_FILES * PAGE_FILES;
        }
        let mut files = Vec::new();
        for (index, delta) in deltas.iter().enumerate().skip(first).take(PAGE_FILES) {
            if open == Some(index) {
                files.push(self.open(name, delta, states[index])?);
            } else {
                let [old, new] = delta.snapshots(self.objects)?;
                let diff = Diff::between(&old, &new, Extent::default(), None);
                files.push(BranchFile { diff, state: states[index], opened: None });
            }
        }
        let last_check = self.progress.checks.iter().find(|run| run.branch == *name).cloned();
        Ok(Branch { plan, files, first, states, last_check })
    }

    fn open(&self, branch: &str, delta: &Delta, state: ReadState) -> Result<BranchFile> {
        let traced = self.tracer.trace(branch, delta.path())?;
        let [old, new] = delta.snapshots(self.objects)?;
        let identities =
            traced.as_ref().map(|it| Identities { weave: it.weave(), lines: it.lines(Revision::BASELINE) });
        let diff = Diff::between(&old, &new, self.focus.extent, identities);
        let mut news = None;
        if state == ReadState::Changed
            && !self.focus.wants_all
            && let Some(traced) = &traced
            && let Some(earlier) = self.progress.last_read(branch, delta.path())
        {
            news = self.news(traced, earlier, delta)?;
        }
        let read = FileRead {
            branch: branch.to_owned(),
            path: delta.path().clone(),
            version: delta.version(),
            history: traced.map(|traced| (traced.id(), traced.weave().rev())),
        };
        Ok(BranchFile { diff, state, opened: Some(Opened { read, news }) })
    }

    /// The text that was read isn't stored. It is made again from the weave, and believed only if git's name for it agrees.
    fn news(&self, traced: &Traced, earlier: &FileRead, delta: &Delta) -> Result<Option<Diff>> {
        let Some((_, since)) = earlier.history else { return Ok(None) };
        let split = traced.split(since);
        if trees::version_of(self.objects, &split.before)?.as_ref() != Some(&earlier.version)
            || trees::version_of(self.objects, &split.after)? != Some(delta.version())
        {
            return Ok(None);
        }
        let identities = Identities { weave: traced.weave(), lines: traced.lines(since) };
        Ok(Some(Diff::between(&split.before, &split.after, self.focus.extent, Some(identities))))
    }
}
