//! Starts a task's view that lasts, or takes it up again on its base as that is now.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use git2::Oid;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;

use super::ending::end;
use super::private_git::{PrivateGit, own_branch};
use super::rewriting::{Target, differing};
use super::sessions::{MovedApart, RequireFree, already_running};
use super::trying::tree_of_view;
use super::upper::Saves;
use super::work::{Work, folder_of, save};
use crate::rules::{Error, RepoPath, Result, SessionId, SessionName, text};
use crate::store::apart::{Folder, PublishedStage, Record, Rewriting, Stage, Turn};
use crate::store::journal::Store;
use crate::system::git::Checkout;
use crate::system::{AsOid, Disk};
use crate::work::publish::{
    BareSurvey, Branches, Composer, Connect, Repo, Survey, Trunk, WithParkedBack, listed, survey_for_view,
};
use crate::work::view::View;

/// A view that is ready to be mounted.
pub struct Opened {
    /// This is the lower layer.
    pub view: View,
    pub folder: PathBuf,
    /// The view counts as running for as long as this is open.
    pub lock: File,
    /// Each is a line that the user should read.
    pub notes: Vec<String>,
}

/// What `--base` has named.
struct Base {
    /// `None` is the shared branch.
    name: Option<String>,
    commit: Oid,
}

struct Opening<'a> {
    repo: &'a Repo<'a>,
    survey: &'a Survey,
    composer: Composer<'a>,
    task: SessionId,
    folder: Folder,
    turn: Turn,
    notes: Vec<String>,
}

/// Finds the usual reasons why a session can't start apart, before anything has been recorded of it.
pub fn check_start(checkout: &Checkout, connect: Connect, name: &SessionName, base: Option<&str>) -> Result<()> {
    if let Some(store) = Store::recorded(checkout) {
        Folder::of(&store, SessionId::UNKNOWN, name.as_str()).require_room()?;
    }
    connect()?.ask(RequireFree { name: name.clone(), is_apart: true })?;
    let survey = connect()?.ask(BareSurvey { session: None })?;
    resolve(&Repo::open(checkout, true)?, &survey, base)?;
    Ok(())
}

fn resolve(repo: &Repo, survey: &Survey, name: Option<&str>) -> Result<Base> {
    let Some(head) = survey.head()? else {
        return Err(
            Error::new("work apart starts from a commit, and this repository has none").hint("Commit something first.")
        );
    };
    let Some(name) = name else { return Ok(Base { name: None, commit: head }) };
    let trunk = Trunk::find(repo, survey)?;
    let branches = Branches::new(repo, survey, &trunk);
    let base = branches.base(Some(name), None)?;
    let mut commit = if base.name.is_some() { base.commit } else { None };
    if let Some(lower) = &base.lower {
        commit = branches.open(lower)?.and_then(|open| open.tip).or(commit);
    }
    Ok(Base { name: base.name, commit: commit.unwrap_or(head) })
}

/// Opens the view of the session's current task. The session must have been started.
pub fn open(checkout: &Checkout, connect: Connect, session: &SessionName, base: Option<&str>) -> Result<Opened> {
    let bare = connect()?.ask(BareSurvey { session: Some(session.to_string()) })?;
    let owner = bare.owner(bare.task);
    let task = bare.tasks.iter().find(|info| info.owner == owner && info.is_current).map_or(bare.task, |info| info.id);
    let folder = folder_of(checkout, &bare, task)?;
    let turn = folder.take_turn()?;
    let lock = folder.begin_run(&turn)?.ok_or_else(|| already_running(session))?;
    folder.clear_ended();
    let survey = survey_for_view(connect()?, Some(bare.name(task).to_owned()))?;
    let repo = Repo::open(checkout, false)?;
    let composer = Composer::new(checkout, &survey, connect)?;
    let mut opening = Opening { repo: &repo, survey: &survey, composer, task, folder, turn, notes: Vec::new() };
    let lower = opening.prepare(base)?;
    if survey.parked.contains(&task)
        && let Err(error) = opening.take_parked_work(connect)
    {
        let name = survey.name(task);
        opening.notes.push(format!("what {name} had parked before stays out of this view, and stays parked: {error}"));
    }
    // That may have failed half way, and no view must open on a rewriting that isn't finished.
    if let Some(record) = opening.folder.record()? {
        opening.finish_rewriting(record)?;
    }
    let view = View { branch: Some(own_branch(survey.name(task))), ..opening.composer.of_commit(lower)? };
    Ok(Opened { view, folder: opening.folder.path(), lock, notes: opening.notes })
}

impl Opening<'_> {
    fn name(&self) -> &str {
        self.survey.name(self.task)
    }

    /// Gets the upper layer ready, and returns the lower commit.
    fn prepare(&mut self, asked: Option<&str>) -> Result<Oid> {
        let base = resolve(self.repo, self.survey, asked)?;
        if let Some(record) = self.folder.record()? {
            PrivateGit::new(self.repo, &self.folder.upper(), self.name()).clear_locks()?;
            self.finish_rewriting(record)?;
        }
        let Some(work) = Work::read(self.repo, self.survey, self.task, Saves::AsTheyAre)? else {
            return self.create(base);
        };
        let is_same_base = base.name == work.record.base;
        if work.is_spent(self.repo) && !(is_same_base && work.private_git(self.repo).is_at_start(work.lower)) {
            end(self.repo, &self.folder, &self.turn)?;
            return self.create(base);
        }
        if asked.is_some() && !is_same_base {
            let name = self.name();
            let old = work.record.base.as_deref().or(self.survey.head_branch.as_deref()).unwrap_or("HEAD");
            return Err(Error::new(format!("{name} has work apart on {} already", text::line(old)))
                .hint("Leave --base out to take that up again, or choose another name."));
        }
        self.renew_times(&work)?;
        match self.move_on(&work)? {
            Ok(lower) => Ok(lower),
            Err(reason) => {
                self.notes.push(format!("{}'s work apart stays on {:.7}, because {reason}", self.name(), work.floor));
                Ok(work.lower)
            }
        }
    }

    /// Returns the base's files with the work that the task has in the checkout, or else the paths that conflict.
    fn start_on(&mut self, base: &Base) -> Result<Result<Oid, Vec<RepoPath>>> {
        let (view, notes) = self.composer.of_group(BTreeSet::from([self.task]))?;
        self.notes.extend(notes);
        let built_on = view.commit.as_deref().map(str::oid).transpose()?;
        self.repo.replay(built_on, tree_of_view(self.repo, &view)?, Some(base.commit))
    }

    fn create(&mut self, base: Base) -> Result<Oid> {
        let tree = self.start_on(&base)?.map_err(|paths| {
            Error::new(format!("{}'s work in the checkout conflicts with that base in {}", self.name(), listed(&paths)))
                .hint("Choose another name.")
        })?;
        let lower = base.commit.to_string();
        let rewriting = Rewriting {
            old_lower: lower.clone(),
            old_tree: self.repo.tree_of(Some(base.commit))?.to_string(),
            new_tree: tree.to_string(),
        };
        let start = Stage { tree: tree.to_string(), floor: lower.clone() };
        let record = Record { base: base.name, lower, start, published: Vec::new(), rewriting: Some(rewriting) };
        save(self.repo, &self.folder, &record, &self.turn)?;
        self.finish_rewriting(record)?;
        Ok(base.commit)
    }

    /// Moves the work onto its base as that is now. Returns the lower commit, or else why it has to stay.
    fn move_on(&mut self, work: &Work) -> Result<Result<Oid, String>> {
        let repo = self.repo;
        let shown = text::line(work.record.base.as_deref().or(self.survey.head_branch.as_deref()).unwrap_or("HEAD"));
        let Ok(base) = resolve(repo, self.survey, work.record.base.as_deref()) else {
            return Ok(Err(format!("{shown} is gone.")));
        };
        let rebase =
            format!("To move it, commit it in there and run: git rebase {}", text::shell_word(shown.as_bytes()));
        let private = work.private_git(repo);
        if !private.is_at_start(work.lower) || private.follow(work.lower, base.commit, true).is_err() {
            if repo.contains(work.floor, base.commit) {
                return Ok(Ok(work.lower));
            }
            return Ok(Err(format!("git has been used in it since. {rebase}")));
        }
        let start = match self.start_on(&base)? {
            Ok(start) if start == work.origin && base.commit == work.lower => return Ok(Ok(work.lower)),
            Ok(start) => start,
            Err(paths) => {
                return Ok(Err(format!("its work in the checkout conflicts with {shown} in {}.", listed(&paths))));
            }
        };
        let mut moved = Vec::new();
        for tree in work.published.iter().map(|stage| stage.tree).chain([work.tree]) {
            match repo.replay(Some(work.origin), tree, Some(start))? {
                Ok(tree) => moved.push(tree.to_string()),
                Err(paths) => return Ok(Err(format!("it conflicts with {shown} in {}. {rebase}", listed(&paths)))),
            }
        }
        let lower = base.commit.to_string();
        let new_tree = moved.pop().unwrap_or_default();
        let mut record = Record {
            base: work.record.base.clone(),
            start: Stage { tree: start.to_string(), floor: lower.clone() },
            published: Vec::new(),
            rewriting: Some(Rewriting { old_lower: work.lower.to_string(), old_tree: work.tree.to_string(), new_tree }),
            lower,
        };
        for (tree, published) in moved.into_iter().zip(&work.published) {
            let stage = Stage { tree, floor: record.lower.clone() };
            record.published.push(PublishedStage { stage, commit: published.row.commit.clone() });
        }
        save(repo, &self.folder, &record, &self.turn)?;
        self.finish_rewriting(record)?;
        Ok(Ok(base.commit))
    }

    /// Makes what the task has parked from the checkout part of its work apart, so that it has one parked work.
    fn take_parked_work(&self, connect: Connect) -> Result<()> {
        let repo = self.repo;
        let group = BTreeSet::from([self.task]);
        let Some(work) = Work::read(repo, self.survey, self.task, Saves::AsTheyAre)? else { return Ok(()) };
        let mut survey = survey_for_view(connect()?, Some(self.name().to_owned()))?;
        let without = tree_of_view(repo, &Composer::new(repo.checkout, &survey, connect)?.of_group(group.clone())?.0)?;
        let weaves = connect()?.ask(WithParkedBack(group.clone()))?;
        let paths: Vec<_> = weaves.iter().map(|(_, weave)| weave.shape().path.clone()).collect();
        survey.take_weaves(weaves);
        let with = tree_of_view(repo, &Composer::new(repo.checkout, &survey, connect)?.of_group(group)?.0)?;
        let changed = differing(repo, without, with)?;
        if let Some(path) = paths.iter().find(|path| !changed.contains(path)) {
            return Err(Error::new(format!("no view can have its change to {path}")));
        }
        let tree = match repo.replay(Some(without), with, Some(work.tree))? {
            Ok(tree) => tree,
            Err(paths) => return Err(Error::new(format!("it conflicts in {}", listed(&paths)))),
        };
        let old_lower = work.lower.to_string();
        let rewriting = Rewriting { old_lower, old_tree: work.tree.to_string(), new_tree: tree.to_string() };
        let record = Record { rewriting: Some(rewriting), ..work.record };
        save(repo, &self.folder, &record, &self.turn)?;
        self.finish_rewriting(record)?;
        connect()?.ask(MovedApart { task: self.name().to_owned() })
    }

    /// Carries out the rewriting that a saved record has, if it has one.
    fn finish_rewriting(&self, mut record: Record) -> Result<()> {
        let repo = self.repo;
        let Some(rewriting) = record.rewriting.take() else { return Ok(()) };
        let old_lower = rewriting.old_lower.oid()?;
        let lower = record.lower.oid()?;
        let tree = rewriting.new_tree.oid()?;
        // What the lower layer changes is written too. It gets a new time that way, so the view's own builds redo it.
        let mut paths = differing(repo, old_lower, lower)?;
        paths.extend(differing(repo, rewriting.old_tree.oid()?, tree)?);
        // The upper layer is read by its own ignore rules, and so has to have them.
        let upper = Disk::open(&self.folder.upper())?;
        for path in repo.files_under(Some(tree), &RepoPath::root())? {
            if path.name() == b".gitignore" && !upper.fingerprint(&path)?.is_file() {
                paths.insert(path);
            }
        }
        Target::upper(&self.folder, lower)?.write(repo, &self.folder, tree, &paths)?;
        PrivateGit::new(repo, &self.folder.upper(), self.name()).follow(old_lower, lower, false)?;
        save(repo, &self.folder, &record, &self.turn)
    }

    /// The checkout may have been built since the view last ran. Its output must not seem newer than the view's sources.
    fn renew_times(&self, work: &Work) -> Result<()> {
        let upper = Disk::open(&self.folder.upper())?;
        for path in differing(self.repo, work.lower, work.tree)? {
            if upper.fingerprint(&path)?.is_file() {
                let now = TimeSpec::UTIME_NOW;
                utimensat(upper.root(), path.as_path(), &now, &now, UtimensatFlags::NoFollowSymlink)?;
            }
        }
        Ok(())
    }
}
