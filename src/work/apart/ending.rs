//! Drops work apart, and ends a view that has none left.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::rewriting::{Target, differing};
use super::upper::{Saves, is_cache};
use super::work::{Work, folder_of, plain_commit, save};
use crate::engine::live::Client;
use crate::rules::{Context, Error, RepoPath, Result, Time};
use crate::store::apart::{Folder, Turn, VIEWER, remove_whole};
use crate::system::Disk;
use crate::system::git;
use crate::work::publish::{Record, Repo, Survey};

/// It is part of `drop --json`.
#[derive(Serialize)]
pub struct DroppedApart {
    pub files: Vec<RepoPath>,
    /// A commit with the files as they were, which no branch has. It is absent in a dry run.
    pub commit: Option<String>,
    /// Where the files that were written there stay for a week, the ignored ones too.
    pub kept_in: Option<String>,
}

/// A drop that has been looked at, and may yet be refused.
pub struct Dropping {
    work: Work,
    turn: Turn,
}

impl Dropping {
    /// Returns `None` if the survey's task has no work apart, or if only one of its branches is meant.
    pub fn prepare(repo: &Repo, survey: &Survey, as_of: Option<Time>) -> Result<Option<Self>> {
        let folder = folder_of(repo.checkout, survey, survey.task)?;
        if survey.branch.is_some() || !folder.exists() {
            return Ok(None);
        }
        let turn = folder.take_turn()?;
        let Some(work) = Work::read(repo, survey, survey.task, Saves::AsTheyAre)? else { return Ok(None) };
        work.require_unchanged_since(as_of)?;
        Ok(Some(Self { work, turn }))
    }

    /// Call this once the daemon has taken the task's other work out, and so has found that the caller may.
    pub fn finish(self, repo: &Repo, survey: &Survey, client: &Client, dry_run: bool) -> Result<DroppedApart> {
        let Self { work, turn } = self;
        let files = work.changes(repo)?.into_iter().map(|change| change.path).collect();
        let mut dropped = DroppedApart { files, commit: None, kept_in: None };
        if dry_run {
            return Ok(dropped);
        }
        let message = format!("Keep {}'s dropped work apart\n", work.name);
        dropped.commit = Some(plain_commit(repo, work.tree, &[work.floor], &message)?.to_string());
        if !work.folder.is_running() {
            dropped.kept_in = Some(end(repo, &work.folder, &turn)?.to_string_lossy().into_owned());
            return Ok(dropped);
        }
        // Its command goes on, as an agent does whose lines are taken out of the checkout.
        let floor = repo.tree_of(Some(work.floor))?;
        running_view(&work.folder, &repo.checkout.root)
            .and_then(|view| view.write(repo, &work.folder, floor, &differing(repo, work.tree, floor)?))
            .context(format_args!("can't take the work out of {}'s running view", work.name))
            .map_err(|error| error.hint("Run this again once its command has ended."))?;
        save(repo, &work.folder, &work.record_from(floor, &[]), &turn)?;
        let news = "Your work apart has been dropped, and its files are as they were. Ask before you write it again.";
        client.ask(Record { messages: vec![(survey.owner(work.task), news.to_owned())], ..Record::default() })?;
        Ok(dropped)
    }
}

/// Reaches a running view by way of a thread that has it at `root`.
fn running_view(folder: &Folder, root: &Path) -> Result<Target> {
    let thread: u32 = fs::read_to_string(folder.path().join(VIEWER))?.parse().unwrap_or_default();
    let view = Path::new(&format!("/proc/{thread}/root")).join(root.strip_prefix("/").unwrap_or(root));
    // In another pid namespace that number may be anyone's, and this would be the checkout itself.
    let mark = fs::read(view.join(".git").join(VIEWER)).unwrap_or_default();
    if mark != folder.path().as_os_str().as_encoded_bytes() {
        return Err(Error::new("it is out of reach from here"));
    }
    Target::running(&view)
}

/// Ends a view that isn't running. Returns where its files stay for a week, apart from its caches.
pub(super) fn end(repo: &Repo, folder: &Folder, turn: &Turn) -> Result<PathBuf> {
    let kept = folder.end(turn)?;
    // What is left of these only takes up room.
    let _ = git::run(repo.git().args(["update-ref", "--no-deref", "-d", &folder.pin()]));
    if let Ok(disk) = Disk::open(&kept) {
        disk.walk(&RepoPath::root(), |folder| {
            if folder.is_private() {
                return false;
            }
            if is_cache(&disk, folder) {
                let _ = remove_whole(&kept.join(folder.as_path()));
                return false;
            }
            true
        });
    }
    folder.clear_ended();
    Ok(kept)
}
