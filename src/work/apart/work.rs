//! One task's work apart, as it is at one moment.

use git2::{Oid, Signature};

use super::private_git::PrivateGit;
use super::upper::{Files, Saves, Upper};
use crate::rules::{Context, Error, RepoPath, Result, SessionId, Time};
use crate::store::apart::{self, Folder, PublishedStage, Record, Stage, Turn};
use crate::store::journal::{Publish, Store};
use crate::system::AsOid;
use crate::system::git::{self, Checkout, tree};
use crate::work::publish::{Difference, Draft, Reason, Repo, Survey};

pub struct Work {
    pub task: SessionId,
    pub name: String,
    pub folder: Folder,
    pub record: Record,
    pub is_running: bool,
    pub lower: Oid,
    pub floor: Oid,
    /// The tree that the work is a change of: the last stage that the base has, or else the start.
    pub origin: Oid,
    /// The later stages that a branch has, oldest first.
    pub published: Vec<Published>,
    /// The files as they are now.
    pub tree: Oid,
    pub left_out: Vec<(RepoPath, Reason)>,
    changed: Time,
}

#[derive(Clone)]
pub struct Published {
    pub tree: Oid,
    pub row: Publish,
}

/// Whether any task of the checkout's has work apart. This asks no daemon and runs no git.
pub fn is_any(checkout: &Checkout) -> bool {
    Store::recorded(checkout).is_some_and(|store| apart::is_any(&store))
}

pub fn folder_of(checkout: &Checkout, survey: &Survey, task: SessionId) -> Result<Folder> {
    let store = Store::recorded(checkout).ok_or_else(|| Error::new("the checkout has no store"))?;
    Ok(Folder::of(&store, task, survey.name(task)))
}

/// Returns the tasks that have a view that lasts, oldest first.
pub fn tasks_apart(checkout: &Checkout, survey: &Survey) -> Vec<SessionId> {
    let mut tasks = Vec::new();
    if let Some(store) = Store::recorded(checkout).filter(apart::is_any) {
        for info in survey.tasks.iter().filter(|info| info.id == info.stands_for) {
            if Folder::of(&store, info.id, &info.name).exists() {
                tasks.push(info.id);
            }
        }
    }
    tasks
}

impl Work {
    /// Returns `None` for a task that has no view that lasts.
    pub fn read(repo: &Repo, survey: &Survey, task: SessionId, saves: Saves) -> Result<Option<Self>> {
        let folder = folder_of(repo.checkout, survey, task)?;
        loop {
            let Some(record) = folder.record()? else { return Ok(None) };
            let work = Self::of_record(repo, survey, task, record.clone(), saves);
            // A run that has begun meanwhile may have moved it to another commit.
            if folder.record()? == Some(record) {
                return work.map(Some).context(format_args!("can't read {}'s work apart", survey.name(task)));
            }
        }
    }

    fn of_record(repo: &Repo, survey: &Survey, task: SessionId, record: Record, saves: Saves) -> Result<Self> {
        let folder = folder_of(repo.checkout, survey, task)?;
        let name = survey.name(task).to_owned();
        let upper = folder.upper();
        let lower = record.lower.oid()?;
        let tips = base_tips(repo, survey, record.base.as_deref())?;
        let floor = PrivateGit::new(repo, &upper, &name).floor(lower, &tips)?;
        let mut origin = on_floor(repo, &record.start, floor)?;
        let mut published = Vec::new();
        for PublishedStage { stage, commit } in &record.published {
            let Some(row) = survey.publish_of_commit(commit) else { continue };
            let tree = on_floor(repo, stage, floor)?;
            published.push(Published { tree, row: row.clone() });
            if let Some(&tip) = tips.first()
                && repo.has_reached(commit.oid()?, tip)?
            {
                origin = tree;
                published.clear();
            }
        }
        let is_running = folder.is_running();
        let files = match &record.rewriting {
            Some(rewriting) => Files { tree: rewriting.new_tree.oid()?, left_out: Vec::new(), changed: Time(0) },
            None => {
                let last_stage = published.last().map_or(origin, |stage| stage.tree);
                let layer = Upper { repo, path: &upper, lower, last_stage, beneath: survey.beneath.as_deref() };
                layer.read(if is_running { saves } else { Saves::AsTheyAre })?
            }
        };
        let Files { tree, left_out, changed } = files;
        Ok(Self { task, name, folder, record, is_running, lower, floor, origin, published, tree, left_out, changed })
    }

    pub fn changes(&self, repo: &Repo) -> Result<Vec<Difference>> {
        repo.differences(Some(self.origin), Some(self.tree))
    }

    /// Returns the tree of the last stage.
    pub fn last_stage(&self) -> Oid {
        self.published.last().map_or(self.origin, |stage| stage.tree)
    }

    pub fn has_unpublished(&self) -> bool {
        self.tree != self.last_stage()
    }

    pub(super) fn private_git<'a>(&self, repo: &'a Repo<'a>) -> PrivateGit<'a> {
        PrivateGit::new(repo, &self.folder.upper(), &self.name)
    }

    /// Whether all that it holds is somewhere else too, ignored files aside.
    pub(super) fn is_spent(&self, repo: &Repo) -> bool {
        self.tree == self.origin
            && self.published.is_empty()
            && self.left_out.is_empty()
            && !self.private_git(repo).has_other_work()
    }

    /// Fails if a file has been written since a preview was taken at `as_of`.
    pub fn require_unchanged_since(&self, as_of: Option<Time>) -> Result<()> {
        if as_of.is_some_and(|as_of| self.changed > as_of) {
            let cause = format!("nothing was done, because {}'s work apart has changed since the preview", self.name);
            return Err(Error::new(cause).hint("Look at a new preview."));
        }
        Ok(())
    }

    pub(super) fn stage(&self, tree: Oid) -> Stage {
        Stage { tree: tree.to_string(), floor: self.floor.to_string() }
    }

    /// Returns the record as it is once the work is a change of `origin`, with these later stages.
    pub(super) fn record_from(&self, origin: Oid, published: &[Published]) -> Record {
        let mut record = Record { start: self.stage(origin), published: Vec::new(), ..self.record.clone() };
        for Published { tree, row } in published {
            record.published.push(PublishedStage { stage: self.stage(*tree), commit: row.commit.clone() });
        }
        record
    }

    /// Call this before the journal gets the publish, so that no moment has the one without the other.
    pub fn note_publish(&self, repo: &Repo, tree: Oid, commit: &str, turn: &Turn) -> Result<()> {
        let mut record = self.record_from(self.origin, &self.published);
        record.published.push(PublishedStage { stage: self.stage(tree), commit: commit.to_owned() });
        save(repo, &self.folder, &record, turn)
    }
}

/// Returns the base's commit as the checkout has it, and then as its remote has it.
fn base_tips(repo: &Repo, survey: &Survey, base: Option<&str>) -> Result<Vec<Oid>> {
    let local = match base {
        Some(name) => repo.resolve(name),
        None => survey.head()?,
    };
    let upstream = base.or(survey.head_branch.as_deref()).and_then(|branch| repo.upstream_tip(branch));
    Ok(local.into_iter().chain(upstream).collect())
}

/// Returns a stage's tree with what a merge or a rebase inside the view has brought since, which is nobody's work.
fn on_floor(repo: &Repo, stage: &Stage, floor: Oid) -> Result<Oid> {
    let mut draft = Draft::new(repo, Some(stage.tree.oid()?));
    for Difference { path, old, new } in repo.differences(Some(stage.floor.oid()?), Some(floor))? {
        let own = draft.get(&path)?;
        draft.set(&path, repo.merge_for_theirs(old, new, own)?);
    }
    draft.write()
}

/// Makes a commit that only holds on to things, and so needs nobody's identity or signature.
pub(super) fn plain_commit(repo: &Repo, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
    let objects = &repo.objects;
    let signature = Signature::now("ortak", "ortak")?;
    let parents = parents.iter().map(|&id| objects.find_commit(id)).collect::<Result<Vec<_>, _>>()?;
    Ok(objects.commit(None, &signature, &signature, message, &objects.find_tree(tree)?, &Vec::from_iter(&parents))?)
}

/// Saves a record, once git has been told to keep every object that it names.
pub(super) fn save(repo: &Repo, folder: &Folder, record: &Record, turn: &Turn) -> Result<()> {
    let mut commits = vec![&record.lower];
    let mut trees = Vec::new();
    for stage in record.published.iter().map(|published| &published.stage).chain([&record.start]) {
        commits.push(&stage.floor);
        trees.push(&stage.tree);
    }
    if let Some(rewriting) = &record.rewriting {
        commits.push(&rewriting.old_lower);
        trees.extend([&rewriting.old_tree, &rewriting.new_tree]);
    }
    commits.sort();
    commits.dedup();
    let mut all = repo.objects.treebuilder(None)?;
    for name in trees {
        all.insert(name.as_str(), name.oid()?, tree::FOLDER.cast_signed())?;
    }
    let parents = commits.into_iter().map(|name| name.oid()).collect::<Result<Vec<_>>>()?;
    let pin = plain_commit(repo, all.write()?, &parents, "Keep what work apart is built on\n")?;
    git::run(repo.git().args(["update-ref", "--no-deref", &folder.pin(), &pin.to_string()]))?;
    folder.save(record, turn)
}
