//! Makes the view that `ortak try` asks for: with the parked work of whoever is named, and for a single task on the
//! base that its branch has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use git2::Oid;
use serde::{Deserialize, Serialize};

use super::apart::Apart;
use super::outcome::Reason;
use super::plan::{Aim, Plan, Purpose};
use super::repo::Repo;
use super::ship::listed;
use super::survey::{Pending, Survey};
use super::views::{Choice, Composer, survey_for_view};
use super::{Connect, Options};
use crate::engine::live::{Client, Live, Request};
use crate::rules::weave::{Mode, Reach, Weave};
use crate::rules::{Error, RepoPath, Result, Revision, SessionId, Time};
use crate::store::journal::FileId;
use crate::system::caller::Caller;
use crate::system::git::{self, Checkout, Entry, Project};
use crate::work::apart::{self, Saves};
use crate::work::view::{Item, Version, View};

pub struct Chosen {
    pub view: View,
    /// Each is a way in which the view differs from what was asked for.
    pub notes: Vec<String>,
    /// It has everyone's work, and so is what the checkout would give.
    pub is_everyones: bool,
}

pub fn chosen_view(checkout: &Checkout, client: Client, connect: Connect, choice: &Choice) -> Result<Chosen> {
    let mut survey = survey_for_view(client, choice.session.clone())?;
    let mut named = Composer::new(checkout, &survey, connect)?.named_in(choice)?;
    named.retain(|task| survey.parked.contains(task));
    if !named.is_empty() {
        survey.take_weaves(connect()?.ask(WithParkedBack(named))?);
    }
    let composer = Composer::new(checkout, &survey, connect)?;
    let group = composer.group_of(choice)?;
    let is_everyones = group == composer.everyone();
    let is_alone = group == BTreeSet::from([survey.task]) && survey.task.is_agent();
    let (mut view, mut notes) = composer.of_group(group.clone())?;
    if is_alone {
        let repo = Repo::for_looking(checkout)?;
        let options = Options { stack: true, dry_run: true, ..Options::default() };
        let mut plan = Plan::new(&repo, connect, &options, None, survey)?;
        plan.include_apart(plan.survey.task, Saves::OnlyWhole)?;
        notes = put_on_its_base(&mut view, &mut plan)?.unwrap_or(notes);
        if let Some(Apart { work, .. }) = plan.apart.get(&plan.survey.task) {
            let conflicting = plan.outcome.left_out.iter().filter(|file| file.reason == Reason::Conflict);
            let paths: Vec<_> = conflicting.map(|file| file.path.clone()).collect();
            if !paths.is_empty() {
                view = apart::as_written(&repo, &plan.composer()?, work)?;
                notes = vec![format!(
                    "{}'s work apart conflicts with its base in {}, so this view has it on {:.7}, where it was written",
                    work.name,
                    listed(&paths),
                    work.floor
                )];
            }
        }
        return Ok(Chosen { view, notes, is_everyones });
    }
    if !is_everyones {
        for task in group {
            if let Some(base) = survey.publishes.iter().rfind(|row| row.task == task).and_then(|row| row.base.as_ref())
            {
                let name = survey.name(task);
                notes.push(format!("{name}'s branch is on {base}, but a view of several tasks is on HEAD"));
            }
        }
    }
    apart::add_to_view(checkout, &survey, choice, &mut view)?;
    Ok(Chosen { view, notes, is_everyones })
}

/// Asks for the files with these tasks' parked work, as they would be once that was back. Nothing is changed.
#[derive(Serialize, Deserialize)]
pub struct WithParkedBack(pub BTreeSet<SessionId>);

impl Request for WithParkedBack {
    type Reply = Vec<(FileId, Weave)>;
    const NAME: &str = "with-parked-back";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let actor = live.command(caller)?;
        let mut parkings = BTreeMap::<FileId, Vec<Revision>>::new();
        for (task, id, rev) in live.journal.read()?.parked()? {
            if self.0.contains(&task) {
                parkings.entry(id).or_default().push(rev);
            }
        }
        let mut weaves = Vec::new();
        for (id, revs) in parkings {
            let weave = live.ledger.with_file(id, |file| {
                let mut weave = file.weave.detached(|line| !line.marks().is_empty())?;
                let back = weave.take_back(Reach::All, |_, mark| revs.contains(&mark.rev));
                if !back.obstacles.is_empty() {
                    let path = file.path();
                    return Err(Error::new(format!("others have changed {path} where the parked work belongs"))
                        .hint(format!("`ortak log -p {}` shows both.", path.quoted())));
                }
                weave.apply(&back.patch, actor.session, Time::now());
                Ok(weave)
            })?;
            weaves.extend(weave.map(|weave| (id, weave)));
        }
        Ok(weaves)
    }
}

impl Pending {
    /// For a file of which nothing has been published, lent or parked.
    fn of_weave(id: FileId, weave: Weave, shippers: BTreeSet<SessionId>) -> Self {
        Self {
            id,
            weave,
            shippers,
            shipped: Vec::new(),
            loans: Vec::new(),
            parked: Vec::new(),
            settlements: Vec::new(),
            intents: Vec::new(),
            is_generated: false,
            is_ignored: false,
            is_in_submodule: false,
            is_leftover: false,
            derivations: Vec::new(),
            recipe: None,
        }
    }
}

impl Survey {
    pub fn take_weaves(&mut self, weaves: Vec<(FileId, Weave)>) {
        for (id, weave) in weaves {
            let shippers = weave.pending_marks().map(|mark| mark.credit.ships_with).collect();
            if let Some(file) = self.files.iter_mut().find(|file| file.id == id) {
                file.weave = weave;
                file.shippers = shippers;
                continue;
            }
            self.files.push(Pending::of_weave(id, weave, shippers));
        }
    }
}

/// Where the task's branch is more than `HEAD` with its lines, gives the view the tree that a publish would make.
/// Returns what there is then to say about the view.
fn put_on_its_base(view: &mut View, plan: &mut Plan) -> Result<Option<Vec<String>>> {
    let head = plan.survey.head()?;
    let repo = plan.repo;
    let aim = aim_of(plan)?;
    let mut notes = Vec::new();
    if is_just_head_and_lines(plan, &aim, head)? {
        return Ok(None);
    }
    plan.ship(&aim)?;
    let branches = plan.branches();
    let open = branches.open(&aim.branch)?;
    let base = branches.base(plan.base_of_apart(&aim, open.as_ref()), open.as_ref())?;
    let tip = plan.moves.get(&aim.branch).copied().or(open.and_then(|open| open.tip)).or(base.commit);
    let mut paths: BTreeSet<_> = view.files.keys().cloned().collect();
    paths.extend(repo.differences(head, tip)?.into_iter().map(|difference| difference.path));
    let project = Project::open(repo.checkout)?;
    paths.retain(|path| project.submodule_of(head, path).is_none());
    for path in paths {
        let entry = repo.entry(tip, &path)?.filter(Entry::is_file);
        let item = item_for(repo, &project, &path, entry, view.files.get(&path))?;
        view.files.insert(path, item);
    }
    if base.commit != head || base.lower.is_some() {
        let name =
            base.lower.clone().or(branches.base_name(base.root.as_deref())).unwrap_or_else(|| "its base".to_owned());
        notes.push(format!("this view is built on {name} as {} would be, and not on HEAD", aim.branch));
    }
    for shipment in plan.outcome.branches.iter().filter(|shipment| shipment.branch == aim.branch) {
        for lower in shipment.stacked_on.iter().filter(|&lower| Some(lower) != base.lower.as_ref()) {
            notes.push(format!("this view has {lower} too, since its own work builds on that"));
        }
    }
    for file in plan.outcome.left_out.iter().filter(|file| file.reason != Reason::Generated) {
        notes.push(format!("this view lacks the change to {}, as {} would", file.path, aim.branch));
    }
    Ok(Some(notes))
}

fn aim_of(plan: &Plan) -> Result<Aim> {
    let survey = &plan.survey;
    let target = plan.branches().target(survey.task)?;
    Ok(match &survey.branch {
        // An earlier branch was named, and the task's unpublished work belongs to its present one.
        Some(earlier) if *earlier != target => Aim::new(survey, survey.task, earlier.clone(), Purpose::Refresh),
        _ => Aim::new(survey, survey.task, target, Purpose::Named),
    })
}

fn is_just_head_and_lines(plan: &Plan, aim: &Aim, head: Option<Oid>) -> Result<bool> {
    let branches = plan.branches();
    let open = branches.open(&aim.branch)?;
    let base = branches.base(None, open.as_ref())?;
    if base.commit != head || base.lower.is_some() || plan.apart_for(aim).is_some() {
        return Ok(false);
    }
    let Some(open) = open else { return Ok(true) };
    Ok(branches.lowers_of(open.last)?.is_empty() && branches.extras(&open)?.is_empty())
}

/// A blob that was made only for the plan will be gone when the view opens, so the view gets its content.
fn item_for(repo: &Repo, project: &Project, path: &RepoPath, entry: Option<Entry>, had: Option<&Item>) -> Result<Item> {
    let Some(Entry { oid, mode }) = entry else { return Ok(Item::Absent) };
    let mode = Mode::from_bits(mode);
    if let Some(Item::Bytes(version)) = had
        && version.bytes == repo.blob(oid)?
    {
        return Ok(Item::Bytes(Version { mode, bytes: version.bytes.clone() }));
    }
    if project.blob_size(oid).is_ok() {
        return Ok(Item::of_entry(entry));
    }
    let bytes = if mode == Mode::Symlink {
        repo.blob(oid)?
    } else {
        git::run(repo.git().args(["cat-file", "--filters", "--path"]).arg(path.as_path()).arg(oid.to_string()))?
    };
    Ok(Item::Bytes(Version { mode, bytes: bytes.into() }))
}
