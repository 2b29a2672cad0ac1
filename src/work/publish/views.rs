//! Works out what a view holds: some sessions' work as it would ship, a commit, or the files as they were.

use std::collections::{BTreeMap, BTreeSet};

use git2::Oid;

use super::Connect;
use super::meaning::{Changes, Names};
use super::outcome::Reason;
use super::riders::Above;
use super::select::{Selection, Stage};
use super::survey::Survey;
use super::surveying::{Contents, TakeSurvey, Whereabouts};
use super::words::{self, Vocabulary};
use crate::engine::live::Client;
use crate::rules::weave::{Body, Mode, Share, Snapshot, Weave};
use crate::rules::{Error, RepoPath, Result, SessionId, text};
use crate::store::journal::FileId;
use crate::system::Disk;
use crate::system::git::{self, Checkout, Entry, Project};
use crate::work::view::{Holds, Item, Version, View};

/// Whose work a view is asked to hold.
#[derive(Default)]
pub struct Choice {
    pub session: Option<String>,
    pub with: Vec<String>,
    pub without: Vec<String>,
}

pub struct Composer<'a> {
    pub survey: &'a Survey,
    checkout: Checkout,
    project: Project,
    head: Option<Oid>,
    connect: Connect<'a>,
}

pub fn survey_for_view(client: Client, session: Option<String>) -> Result<Survey> {
    client.ask(TakeSurvey { session, with_others: true, with_intents: false })
}

impl<'a> Composer<'a> {
    pub fn new(checkout: &Checkout, survey: &'a Survey, connect: Connect<'a>) -> Result<Self> {
        let head = survey.head()?;
        let project = Project::open(checkout)?.with_submodules(checkout, Disk::open(&checkout.root)?.into());
        Ok(Self { survey, checkout: checkout.clone(), project, head, connect })
    }

    /// Returns every task.
    pub fn everyone(&self) -> BTreeSet<SessionId> {
        self.survey.tasks.iter().map(|info| info.stands_for).collect()
    }

    /// Returns the task of that name. A session's name stands for all its tasks.
    fn named(&self, name: &str) -> Result<BTreeSet<SessionId>> {
        let info = self.survey.tasks.iter().find(|info| info.name == name).ok_or_else(|| {
            Error::new(format!("there is no session named {}", text::line(name))).hint("`ortak sessions` lists them.")
        })?;
        Ok(if info.id.is_named_task() { BTreeSet::from([info.id]) } else { self.tasks_of(info.owner) })
    }

    fn tasks_of(&self, owner: SessionId) -> BTreeSet<SessionId> {
        self.survey.tasks.iter().filter(|info| info.owner == owner).map(|info| info.stands_for).collect()
    }

    /// Returns the tasks that a choice names one by one.
    pub fn named_in(&self, choice: &Choice) -> Result<BTreeSet<SessionId>> {
        let mut tasks = BTreeSet::new();
        if choice.session.is_some() {
            tasks.insert(self.survey.task);
        }
        for name in choice.with.iter().filter(|name| *name != "all") {
            tasks.extend(self.named(name)?);
        }
        Ok(tasks)
    }

    pub fn group_of(&self, choice: &Choice) -> Result<BTreeSet<SessionId>> {
        let Choice { session, with, without } = choice;
        let mut group = self.named_in(choice)?;
        group.insert(self.survey.task);
        let names_nobody = session.is_none() && with.is_empty();
        if with.iter().any(|name| name == "all")
            || (names_nobody && (!self.survey.task.is_agent() || !without.is_empty()))
        {
            group = self.everyone();
        }
        for name in without {
            group = &group - &self.named(name)?;
        }
        Ok(group)
    }

    /// Selects all the work of these tasks, published or not, as their branches would have it.
    fn select(&self, group: &BTreeSet<SessionId>) -> Selection<'a> {
        let survey = self.survey;
        let mut selection = Selection::new(survey, Vec::from_iter(group.iter().copied()));
        let mut rows: Vec<_> = survey.publishes.iter().filter(|row| group.contains(&row.task)).collect();
        if group.len() == 1
            && let Some(branch) = &survey.branch
        {
            if rows.last().is_some_and(|row| row.branch != *branch) {
                selection.tasks.clear();
            }
            rows.retain(|row| row.branch == *branch);
        }
        selection.held = rows.iter().map(|row| row.id).collect();
        selection.place_riders(&Above::default(), false);
        selection
    }

    /// Takes in whoever the work builds on, as `publish --stack` does. Also returns a line for each way in which the view
    /// differs from what was asked for.
    pub fn of_group(&self, mut group: BTreeSet<SessionId>) -> Result<(View, Vec<String>)> {
        let survey = self.survey;
        let mut notes = Vec::new();
        let vocabulary = Vocabulary::default();
        let names = Names::open(&self.checkout)?;
        loop {
            let mut selection = self.select(&group);
            let borrower = group.first().copied().unwrap_or(survey.task);
            let Changes { held: mut changes, mut new } = names.changes(&mut selection, borrower, &Above::default())?;
            words::add_needs(&self.checkout, &vocabulary, &selection, &mut changes, Stage::Held)?;
            words::add_needs(&self.checkout, &vocabulary, &selection, &mut new, Stage::New)?;
            let waiting = words::set_aside(&mut new);
            changes.extend(new);
            let mut needed = None;
            for (file, need) in changes.iter().flat_map(|change| &change.needs) {
                let publish = file.publishes_with(need.owner, need.rev).last().and_then(|id| survey.publish(id));
                let task = publish.map_or(need.owner.task(), |row| row.task);
                if !group.contains(&task) && needed.is_none() {
                    needed = Some((task, file.path()));
                }
            }
            if let Some((task, path)) = needed {
                let name = survey.name(task);
                notes.push(format!("this view has {name}'s work too, since its own builds on that in {path}"));
                group.insert(task);
                continue;
            }
            if let Some((task, path)) = self.host_of_a_rider(&selection, &group) {
                notes.push(format!(
                    "this view has {}'s work too, since an edit of its own lies within that in {path}. The branch has \
                     neither, and `ortak publish --try` tests the branch",
                    survey.name(task)
                ));
                group.insert(task);
                continue;
            }
            // A file's new stage comes after its held one, and includes that.
            let mut states = BTreeMap::new();
            for change in changes {
                if change.left_out == Some(Reason::Generated)
                    && !change.file.shippers.iter().all(|it| group.contains(&it.task()))
                {
                    let path = change.path();
                    notes.push(format!(
                        "{path} is generated and has other writers too, so this view has it as committed"
                    ));
                    states.remove(&change.file.id);
                } else {
                    states.insert(change.file.id, change.after);
                }
            }
            for file in &waiting {
                notes.push(format!(
                    "{} was made from others' unpublished work, so this view goes without that change",
                    file.path()
                ));
            }
            notes.dedup();
            let files = survey.files.iter().filter(|file| !file.is_ignored).map(|file| {
                let is_whole = survey.branch.is_none()
                    && waiting.iter().all(|other| other.id != file.id)
                    && file.shippers.iter().all(|it| group.contains(&it.task()));
                let snapshot = if is_whole { Some(file.weave.current()) } else { states.remove(&file.id) };
                (file.id, &file.weave, snapshot.unwrap_or_else(|| committed(&file.weave)))
            });
            let mut view = self.of_files(files)?;
            // A view of an earlier branch leaves out some of its own task's work.
            view.holds.only_tasks = Some(if survey.branch.is_some() { BTreeSet::new() } else { group });
            return Ok((view, notes));
        }
    }

    /// Returns a task outside the group whose lines one of the group's riders lies within, and that rider's file.
    fn host_of_a_rider(&self, selection: &Selection, group: &BTreeSet<SessionId>) -> Option<(SessionId, &'a RepoPath)> {
        if self.survey.branch.is_some() {
            return None;
        }
        for file in &self.survey.files {
            let mut hosts = selection.riders.get(&file.id).map(|riders| riders.hosts.clone()).unwrap_or_default();
            if file.shippers.iter().any(|shipper| shipper.is_riding() && group.contains(&shipper.task())) {
                let edits = file.weave.edits();
                for rider in
                    edits.iter().filter(|edit| edit.ships_with.is_riding() && group.contains(&edit.ships_with.task()))
                {
                    hosts.extend(rider.on.iter().map(|&host| edits[host].ships_with.task()));
                }
            }
            if let Some(&host) = hosts.difference(group).next() {
                return Some((host, file.path()));
            }
        }
        None
    }

    /// For a commit hook: the committer's work, and what is staged of the files that others have worked on.
    pub fn of_staged(&self, checkout: &Checkout, index: &std::path::Path) -> Result<View> {
        let own = self.survey.owner(self.survey.task);
        let mut group = self.tasks_of(own);
        if !own.is_agent() {
            group.insert(SessionId::UNKNOWN);
        }
        let (mut view, _) = self.of_group(group.clone())?;
        let staged = checkout.open_index(index)?;
        let staged: BTreeMap<_, _> =
            staged.iter().map(|it| (RepoPath::cleaned(&it.path), Entry { oid: it.id, mode: it.mode })).collect();
        let shared = self.survey.files.iter().filter(|file| file.shippers.iter().any(|it| !group.contains(&it.task())));
        // The project's index has none of a submodule's files.
        for weave in shared.filter(|file| !file.is_in_submodule).map(|file| &file.weave) {
            for path in [&weave.shape().path, &weave.head_shape().path] {
                let entry = staged.get(path).copied();
                if entry != self.project.entry(self.head, path)? {
                    view.files.insert(path.clone(), Item::of_entry(entry));
                }
            }
        }
        let bytes = std::fs::read(index).ok();
        let index =
            bytes.map_or(Item::Absent, |it| Item::Bytes(Version { mode: Mode::from_bits(0o644), bytes: it.into() }));
        view.files.insert(".git/index".into(), index);
        Ok(view)
    }

    pub fn of_commit(&self, commit: Oid) -> Result<View> {
        let weaves = self.survey.files.iter().filter(|file| !file.is_ignored).map(|file| &file.weave);
        let paths = weaves.flat_map(|weave| [weave.shape().path.clone(), weave.head_shape().path.clone()]);
        let mut view = self.of_files(std::iter::empty())?;
        let unfinished = std::mem::take(&mut view.files).into_keys();
        // The commit may have a stranger's paths from its base, which this refuses.
        let changed = git::changed_paths(&self.checkout, self.survey.head.as_deref(), &commit.to_string())?;
        let changed = changed.into_iter().map(|change| RepoPath::from(change.path));
        for path in paths.chain(unfinished).chain(changed) {
            view.files.insert(path.clone(), Item::of_entry(self.project.entry(Some(commit), &path)?));
        }
        view.holds.only_tasks = Some(BTreeSet::new());
        Ok(View { commit: Some(commit.to_string()), head: Some(commit.to_string()), branch: None, ..view })
    }

    /// `HEAD`, with these files in these states.
    pub fn of_files<'w>(&self, states: impl Iterator<Item = (FileId, &'w Weave, Snapshot)>) -> Result<View> {
        let survey = self.survey;
        let mut files = BTreeMap::new();
        let mut present = Vec::new();
        let mut tokens = Vec::new();
        for save in &survey.unfinished {
            files.insert(save.path.clone(), Item::of_entry(self.project.entry(self.head, &save.path)?));
        }
        for (id, weave, Snapshot { path, mode, body }) in states {
            files.extend([weave.shape(), weave.head_shape()].map(|shape| (shape.path.clone(), Item::Absent)));
            let Some(mode) = mode else { continue };
            let in_head = || self.project.entry(self.head, &weave.head_shape().path);
            match body {
                Body::Text(text) => present.push((path, Item::Bytes(Version { mode, bytes: text.into() }))),
                Body::Whole(token) => {
                    if let Some(entry) = in_head()?
                        && committed(weave).body == Body::Whole(token.clone())
                    {
                        present.push((path, Item::Blob(entry.oid.to_string(), mode)));
                    } else {
                        tokens.push(((path, mode), (id, token)));
                    }
                }
            }
        }
        let (places, tokens): (Vec<_>, Vec<_>) = tokens.into_iter().unzip();
        let contents = if tokens.is_empty() { Vec::new() } else { (self.connect)()?.ask(Contents(tokens))? };
        for ((path, mode), content) in places.into_iter().zip(contents) {
            let item = match content {
                Whereabouts::Kept(bytes) => Item::Bytes(Version { mode, bytes }),
                Whereabouts::Working(place, _) => Item::Working(place),
                Whereabouts::Gone => {
                    return Err(Error::new(format!("this view needs a version of {path} that was too large to keep"))
                        .hint("Use a view with everyone's work as it is now: ortak try --with all"));
                }
            };
            present.push((path, item));
        }
        files.extend(present);
        let head = survey.head.clone();
        let branch = survey.head_branch.clone();
        let beneath = survey.beneath.clone();
        Ok(View { opened: survey.taken, commit: head.clone(), files, head, branch, beneath, holds: Holds::default() })
    }
}

fn committed(weave: &Weave) -> Snapshot {
    weave.split(|_| Share::LeftOut).before
}
