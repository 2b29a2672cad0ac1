//! Moves the checkout forward to a newer commit while agents keep working.
//!
//! Files come first, then the index, then `HEAD`. Each step can be repeated, so an interrupted sync can too.

use std::path::Path;

use bstr::ByteSlice;
use nix::errno::Errno;
use serde::Serialize;

use crate::base::{Error, RepoPath, Result, text};
use crate::git::{self, Checkout};
use crate::live::{Client, Rewrite, Staging};
use crate::queries::{Arrival, Conflict, FollowHead, Incoming, Publishes};

/// How often to start over when an agent lands on a file between its merge and its write.
const ATTEMPTS: usize = 20;
const MAX_CONFLICTS: usize = 20;

#[derive(Serialize)]
pub struct Synced {
    pub from: Option<String>,
    pub to: String,
    pub files: Vec<RepoPath>,
}

/// With no target, fetches first and takes the upstream branch. `progress` hears of each file written.
pub fn sync(
    checkout: &Checkout,
    client: &Client,
    target: Option<&str>,
    mut progress: impl FnMut(usize, usize),
) -> Result<Synced> {
    let git = |args: &[&str]| git::run(checkout.git().args(args));
    let commit = |name: &str| {
        git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
            .map(|id| id.trim().to_str_lossy().into_owned())
    };
    let is_ancestor = |old: &str, new: &str| git(&["merge-base", "--is-ancestor", old, new]).is_ok();
    if let Some(state) = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply"]
        .iter()
        .find(|state| checkout.git_dir.join(state).exists())
    {
        return Err(Error::new(format!("git is in the middle of something ({state})"))
            .hint("Finish or abort it first; `git status` says how."));
    }
    let to = match target {
        Some(name) => commit(name).map_err(|_| {
            Error::new(format!("there is no commit named {}", text::line(name)))
                .hint("Name a branch, a tag or a commit; `git fetch` gets new ones.")
        })?,
        None => {
            let no_upstream = |_| {
                Error::new("this branch has no upstream").hint("Name what to move to, such as: ortak sync origin/main")
            };
            git(&["rev-parse", "--symbolic-full-name", "@{upstream}"]).map_err(no_upstream)?;
            git(&["fetch", "--quiet"])
                .map_err(|error| error.hint("To use what was fetched before: ortak sync @{upstream}"))?;
            commit("@{upstream}").map_err(no_upstream)?
        }
    };
    let from = commit("HEAD").ok();
    if let Some(head) = from.clone().filter(|head| is_ancestor(&to, head)) {
        return Ok(Synced { from, to: head, files: Vec::new() });
    }
    if from.as_ref().is_some_and(|head| !is_ancestor(head, &to)) {
        let cause = format!(
            "HEAD has commits that {} lacks, and sync only moves forward",
            text::line(target.unwrap_or("the upstream branch"))
        );
        return Err(
            Error::new(cause).hint("Push or merge those commits first (git merge), then sync. Nothing was changed.")
        );
    }

    let staging = Staging::new(client, &checkout.root)?;
    let Changed { everything, files } = changed(checkout, from.as_deref(), &to)?;
    let written = files.iter().filter(|(_, is_there)| *is_there).map(|(path, _)| path);
    check_out(checkout, &to, written, &staging.absolute("index"), &staging.absolute("new-files/"))?;
    let publishes = client.ask(Publishes)?.into_iter();
    let merged: Vec<_> =
        publishes.filter(|publish| is_ancestor(&publish.commit, &to)).map(|publish| publish.id).collect();
    let paths: Vec<_> = files.into_iter().map(|(path, _)| path).collect();
    let (staged, mut left) = (staging.path.join(b"new-files"), paths.clone());
    for attempt in 1.. {
        let Arrival { rewrites, conflicts } = client.ask(Incoming {
            commit: to.clone(),
            paths: left.clone(),
            staged: staged.clone(),
            merged: merged.clone(),
        })?;
        if !conflicts.is_empty() {
            return Err(conflict_error(&conflicts, attempt == 1));
        }
        let mut done = std::collections::HashSet::new();
        let written = rewrites.iter().try_for_each(|rewrite| {
            staging.apply(rewrite)?;
            // A file that has left the staging folder must not be merged again.
            done.insert(match rewrite {
                Rewrite::Move { from, .. } => from.below(&staged).map(RepoPath::new),
                _ => Some(rewrite.path().clone()),
            });
            progress(done.len(), rewrites.len());
            Ok::<_, Error>(())
        });
        match written {
            Err(error) if attempt < ATTEMPTS && matches!(error.errno(), Errno::ESTALE | Errno::EBUSY) => {
                left.retain(|path| !done.contains(&Some(path.clone())))
            }
            Err(error) => return Err(error.hint("HEAD hasn't moved. Run `ortak sync` again to go on.")),
            Ok(()) => break,
        }
    }

    let again = |error: Error| error.hint("The files are up to date, and HEAD isn't. Run `ortak sync` again.");
    if !everything.is_empty() {
        let reset = [
            "--literal-pathspecs",
            "reset",
            "--quiet",
            "--refresh",
            &to,
            "--pathspec-from-file=-",
            "--pathspec-file-nul",
        ];
        git::run_with_input(checkout.git().args(reset), &everything).map_err(again)?;
    }
    git(&["update-ref", "-m", "ortak sync", "HEAD", &to, from.as_deref().unwrap_or_default()]).map_err(again)?;
    client.ask(FollowHead)?;
    Ok(Synced { from, to, files: paths })
}

struct Changed {
    /// The paths that differ, each ending in NUL.
    everything: Vec<u8>,
    /// Those that are files, each with whether the new commit has it.
    files: Vec<(RepoPath, bool)>,
}

fn changed(checkout: &Checkout, from: Option<&str>, to: &str) -> Result<Changed> {
    const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";
    let listing =
        git::run(checkout.git().args(["diff-tree", "-r", "-z", "--no-renames", from.unwrap_or(EMPTY_TREE), to]))?;
    let (mut everything, mut files, mut fields) = (Vec::new(), Vec::new(), listing.split_str("\0"));
    while let (Some(modes), Some(path)) = (fields.next(), fields.next()) {
        everything.extend([path, b"\0"].concat());
        let is_file = |mode: Option<&[u8]>| mode.is_some_and(|mode| mode.starts_with(b"10") || mode.starts_with(b"12"));
        let (was, is) = (is_file(modes.get(1..7)), is_file(modes.get(8..14)));
        files.extend((was || is).then(|| (RepoPath::new(path), is)));
    }
    files.sort_unstable();
    Ok(Changed { everything, files })
}

/// Has git write these files of a commit into `folder`, with the user's filters and line endings.
fn check_out<'a>(
    checkout: &Checkout,
    commit: &str,
    paths: impl Iterator<Item = &'a RepoPath>,
    index: &Path,
    folder: &Path,
) -> Result<()> {
    git::run(checkout.git().env("GIT_INDEX_FILE", index).args(["read-tree", commit]))?;
    let mut prefix = std::ffi::OsString::from("--prefix=");
    prefix.push(folder);
    let list: Vec<_> = paths.flat_map(|path| [path.as_bytes(), b"\0"].concat()).collect();
    git::run_with_input(
        checkout.git().env("GIT_INDEX_FILE", index).args(["checkout-index", "-z", "--stdin"]).arg(prefix),
        &list,
    )
    .map(drop)
}

fn conflict_error(conflicts: &[Conflict], untouched: bool) -> Error {
    let mut cause = "the incoming changes conflict with uncommitted work:".to_owned();
    for Conflict { path, lines, owners } in conflicts.iter().take(MAX_CONFLICTS) {
        let lines = lines
            .map(|(first, last)| if first == last { format!(":{first}") } else { format!(":{first}-{last}") })
            .unwrap_or_default();
        cause += &format!(
            "\n  {path}{lines} ({})",
            if owners.is_empty() { "not tracked".to_owned() } else { owners.join(", ") }
        );
    }
    if conflicts.len() > MAX_CONFLICTS {
        cause += &format!("\n  and {} more", conflicts.len() - MAX_CONFLICTS);
    }
    let outcome = if untouched { "Nothing was changed." } else { "HEAD hasn't moved." };
    Error::new(cause).hint(format!(
        "{outcome} Make those lines as upstream has them, or take them back (ortak undo), then sync again."
    ))
}
