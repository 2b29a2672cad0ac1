//! Work apart in the views of `ortak try`.

use std::os::unix::fs::MetadataExt;

use git2::{ObjectType, Oid};

use super::upper::Saves;
use super::work::{Work, tasks_apart};
use crate::rules::weave::Mode;
use crate::rules::{Error, RepoPath, Result};
use crate::system::AsOid;
use crate::system::git::{self, Checkout, Entry};
use crate::work::publish::{Choice, Composer, Difference, Draft, Repo, Slot, listed, parse_oid};
use crate::work::view::{Item, View};

/// Adds the work apart of the tasks that the choice names. "Everyone" is whoever's work is in the checkout, and doesn't
/// include it. Returns a line for each way in which the view differs from what was asked for.
pub fn add_to_view(checkout: &Checkout, composer: &Composer, choice: &Choice, view: &mut View) -> Result<Vec<String>> {
    let survey = composer.survey;
    let mut notes = Vec::new();
    let mut tasks = tasks_apart(checkout, survey);
    tasks.retain(|&task| {
        let names = [survey.name(task), survey.owner_name(task)];
        let is_wanted = task == survey.task || choice.with.iter().any(|name| names.contains(&name.as_str()));
        is_wanted && !choice.without.iter().any(|name| names.contains(&name.as_str()))
    });
    if tasks.is_empty() {
        return Ok(notes);
    }
    let repo = Repo::for_looking(checkout)?;
    let is_alone = choice.with.is_empty() && choice.without.is_empty();
    for task in tasks {
        let Some(work) = Work::read(&repo, survey, task, Saves::OnlyWhole)? else { continue };
        if !work.is_running && work.is_spent(&repo) {
            continue;
        }
        let mut changes = work.changes(&repo)?;
        let conflicts = merge_into(&repo, view, &mut changes)?;
        if !conflicts.is_empty() && !is_alone {
            return Err(Error::new(format!(
                "{}'s work apart clashes with the rest in {}",
                work.name,
                listed(&conflicts)
            ))
            .hint(format!("To try it alone: ortak try --session {} -- COMMAND", work.name)));
        }
        if is_alone && (work.record.base.is_some() || !conflicts.is_empty()) {
            if work.record.base.is_none() {
                notes.push(format!(
                    "{}'s work apart conflicts with HEAD in {}, so this view has it on {:.7}, where it was written",
                    work.name,
                    listed(&conflicts),
                    work.floor
                ));
            }
            *view = composer.of_commit(work.floor)?;
            changes = repo.differences(Some(work.floor), Some(work.tree))?;
        }
        for Difference { path, new, .. } in changes {
            if new.is_none_or(|entry| entry.is_file()) {
                let item = repo.checked_out(new, &path)?.map_or(Item::Absent, Item::Bytes);
                view.files.insert(path, item);
            }
        }
    }
    Ok(notes)
}

/// Makes each change end at what the view's file is with it. Returns the paths at which that can't be done.
fn merge_into(repo: &Repo, view: &View, changes: &mut [Difference]) -> Result<Vec<RepoPath>> {
    let mut conflicts = Vec::new();
    for change in changes {
        match repo.merge_touching(change.old, change.new, slot_in(repo, view, &change.path)?)? {
            Some(slot) => change.new = slot,
            None => conflicts.push(change.path.clone()),
        }
    }
    Ok(conflicts)
}

/// Returns the tree of a view's tracked files.
pub(super) fn tree_of_view(repo: &Repo, view: &View) -> Result<Oid> {
    let mut draft = Draft::new(repo, view.commit.as_deref().map(str::oid).transpose()?);
    for path in view.files.keys().filter(|path| !path.is_private()) {
        let slot = slot_in(repo, view, path)?;
        if slot != draft.get(path)? {
            draft.set(path, slot);
        }
    }
    draft.write()
}

fn slot_in(repo: &Repo, view: &View, path: &RepoPath) -> Result<Slot> {
    let committed = repo.entry(view.commit.as_deref().map(str::oid).transpose()?, path)?;
    Ok(match view.files.get(path) {
        None | Some(Item::Index) => committed,
        Some(Item::Absent) => None,
        Some(Item::Blob(blob, mode)) => Some(Entry { oid: blob.oid()?, mode: mode.git_bits() }),
        Some(Item::Bytes(version)) => {
            // A view lists every file that anyone has changed, and most of those are as committed in it.
            let oid = Oid::hash_object_ext(ObjectType::Blob, &version.bytes, repo.objects.object_format())?;
            if committed == Some(Entry { oid, mode: version.mode.git_bits() }) {
                committed
            } else {
                Some(repo.store(path, version)?)
            }
        }
        Some(Item::Working(place)) => {
            let mut git = repo.git();
            git.args(["hash-object", "-w", "--path"]).arg(path.as_path()).arg("--").arg(place.as_path());
            let mode = Mode::from_bits(repo.checkout.root.join(place.as_path()).metadata()?.mode());
            Some(Entry { oid: parse_oid(&git::run(&mut git)?)?, mode: mode.git_bits() })
        }
    })
}
