//! Work apart in the views of `ortak try`.

use std::os::unix::fs::MetadataExt;

use git2::{ObjectType, Oid};

use super::upper::Saves;
use super::work::{Work, tasks_apart};
use crate::rules::weave::Mode;
use crate::rules::{Error, RepoPath, Result};
use crate::system::AsOid;
use crate::system::git::{self, Checkout, Entry};
use crate::work::publish::{Choice, Composer, Difference, Draft, Repo, Slot, Survey, listed, parse_oid};
use crate::work::view::{Item, View};

/// Adds the work apart of the tasks that the choice names to a view of several. "Everyone" is whoever's work is in the
/// checkout, and doesn't include it.
pub fn add_to_view(checkout: &Checkout, survey: &Survey, choice: &Choice, view: &mut View) -> Result<()> {
    let mut tasks = tasks_apart(checkout, survey);
    tasks.retain(|&task| {
        let names = [survey.name(task), survey.owner_name(task)];
        let is_wanted = task == survey.task || choice.with.iter().any(|name| names.contains(&name.as_str()));
        is_wanted && !choice.without.iter().any(|name| names.contains(&name.as_str()))
    });
    if tasks.is_empty() {
        return Ok(());
    }
    let repo = Repo::for_looking(checkout)?;
    for task in tasks {
        let Some(work) = Work::read(&repo, survey, task, Saves::OnlyWhole)? else { continue };
        let mut conflicts = Vec::new();
        for Difference { path, old, new } in work.changes(&repo)? {
            match repo.merge_touching(old, new, slot_in(&repo, view, &path)?)? {
                Some(slot) => put(&repo, view, path, slot)?,
                None => conflicts.push(path),
            }
        }
        if !conflicts.is_empty() {
            return Err(Error::new(format!(
                "{}'s work apart clashes with the rest in {}",
                work.name,
                listed(&conflicts)
            ))
            .hint(format!("To try it alone: ortak try --session {} -- COMMAND", work.name)));
        }
    }
    Ok(())
}

/// Returns a view with the very files that the task's own has.
pub fn as_written(repo: &Repo, composer: &Composer, work: &Work) -> Result<View> {
    let mut view = composer.of_commit(work.floor)?;
    for Difference { path, new, .. } in repo.differences(Some(work.floor), Some(work.tree))? {
        put(repo, &mut view, path, new)?;
    }
    Ok(view)
}

/// The view gets the content itself, since the blob may be gone by the time that it opens.
fn put(repo: &Repo, view: &mut View, path: RepoPath, slot: Slot) -> Result<()> {
    if slot.is_none_or(|entry| entry.is_file()) {
        let item = repo.checked_out(slot, &path)?.map_or(Item::Absent, Item::Bytes);
        view.files.insert(path, item);
    }
    Ok(())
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
