//! Moves the checkout forward to a newer commit while agents keep working.
//!
//! It locks the index and `HEAD`, changes the files, all or none, and then moves the index and `HEAD`. Each step can be
//! repeated, so an interrupted sync can too.

mod arrived;
mod conflicts;
mod head;
mod incoming;

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use serde::Serialize;

use crate::engine::live::Client;
use crate::rules::weave::Side;
use crate::rules::{Context, Error, RepoPath, Result, text};
use crate::system::AsOid;
use crate::system::git::{self, Checkout};
use crate::work::publish::{self, BareSurvey, MergedBranch};
pub use arrived::{Arrived, Reverted};
use head::HeadMove;
pub use incoming::Incoming;

pub struct Options {
    /// With none, it fetches first and takes the upstream branch.
    pub target: Option<String>,
    /// The target is what `publish --merge` has made, which may be the very commit that the task's branch has.
    pub is_merge: bool,
    pub winners: Vec<(RepoPath, Side)>,
    pub dry_run: bool,
}

#[derive(Default, Serialize)]
pub struct Synced {
    pub from: Option<String>,
    pub to: String,
    pub files: Vec<RepoPath>,
    /// Those in which `--ours` or `--theirs` settled a conflict.
    pub settled: Vec<RepoPath>,
    pub merged: Vec<MergedBranch>,
    pub reverted: Vec<Reverted>,
    pub dry_run: bool,
}

pub fn sync(checkout: &Checkout, client: &Client, options: Options) -> Result<Synced> {
    let Options { target, is_merge, winners, dry_run } = options;
    let target = target.as_deref();
    for state in ["MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply"] {
        if checkout.git_dir.join(state).exists() {
            return Err(Error::new(format!("git is in the middle of something ({state})"))
                .hint("Finish or abort it first; `git status` says how."));
        }
    }
    let mut to = match target {
        Some(name) => commit_named(checkout, name).map_err(|_| {
            Error::new(format!("there is no commit named {}", text::line(name)))
                .hint("Name a branch, a tag or a commit; `git fetch` gets new ones.")
        })?,
        None => fetch_upstream(checkout)?,
    };
    let from = head(checkout)?;
    if let Some(head) = from.clone()
        && (head == to || is_ancestor(checkout, &to, &head))
    {
        return Ok(Synced { from, to: head, dry_run, ..Synced::default() });
    }
    let mut survey = client.ask(BareSurvey { session: None })?;
    if let Some(name) = target
        && survey.task.is_agent()
        && !is_merge
    {
        publish::require_shared(checkout, &survey, name, &to)?;
    }
    let reworked = publish::reworked_merges(checkout, &survey, to.oid()?)?;
    survey.include(&reworked);
    if !dry_run && !reworked.is_empty() {
        client.ask(reworked)?;
    }
    if let Some(head) = &from
        && !is_ancestor(checkout, head, &to)
    {
        let Some((commit, record)) = publish::with_local_commits(checkout, &survey, head.oid()?, to.oid()?)? else {
            let name = text::line(target.unwrap_or("the upstream branch"));
            return Err(Error::new(format!("HEAD has commits that {name} lacks, and sync only moves forward"))
                .hint("Push or merge those commits first (git merge), then sync. Nothing was changed."));
        };
        if !dry_run {
            client.ask(record)?;
        }
        to = commit.to_string();
    }
    let arrivals = publish::arrivals(checkout, &survey, to.oid()?)?;
    let staging = tempfile::Builder::new().prefix("staging-").tempdir_in(checkout.root.join(".ortak"));
    let staging = staging.context("can't make a folder in .ortak")?;
    let Changed { everything, files } = changed(checkout, from.as_deref(), &to)?;
    let written = files.iter().filter(|(_, is_there)| *is_there).map(|(path, _)| path);
    check_out(checkout, &to, written, &staging.path().join("index"), &staging.path().join("new-files/"))?;
    let name = staging.path().file_name().unwrap_or_default().as_bytes();
    let staged = RepoPath::from(".ortak").join(name).join(b"new-files");
    let paths = files.iter().cloned().collect();
    let publishes = arrivals.publishes.clone();
    let merged = arrivals.branches.clone();
    let head_move = if dry_run { None } else { Some(HeadMove::prepare(checkout, from.as_deref(), &to)?) };
    let settled = client.ask_to_change(Incoming { commit: to.clone(), paths, staged, arrivals, winners, dry_run })?;
    let mut reverted = Vec::new();
    if let Some(head_move) = head_move {
        let again = |error: Error| error.hint("The files are up to date, and HEAD isn't. Run `ortak sync` again.");
        head_move.finish(&everything).map_err(again)?;
        reverted = client.ask(Arrived { merged: publishes })?;
    }
    let files = files.into_iter().map(|(path, _)| path).collect();
    Ok(Synced { from, to, files, settled, merged, reverted, dry_run })
}

fn commit_named(checkout: &Checkout, name: &str) -> Result<String> {
    let commit = format!("{name}^{{commit}}");
    let id = git::run(checkout.git().args(["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]))?;
    Ok(id.trim().to_str_lossy().into_owned())
}

fn is_ancestor(checkout: &Checkout, old: &str, new: &str) -> bool {
    git::run(checkout.git().args(["merge-base", "--is-ancestor", old, new])).is_ok()
}

/// Returns the commit that the upstream branch has after a fetch.
fn fetch_upstream(checkout: &Checkout) -> Result<String> {
    git::run(checkout.git().args(["rev-parse", "--symbolic-full-name", "@{upstream}"])).map_err(|_| no_upstream())?;
    let fetch = ["-c", "core.fsync=loose-object,reference", "-c", "core.fsyncMethod=batch", "fetch", "--quiet"];
    git::run(checkout.git().args(fetch))
        .map_err(|error| error.hint("To use what was fetched before: ortak sync @{upstream}"))?;
    commit_named(checkout, "@{upstream}").map_err(|_| no_upstream())
}

fn no_upstream() -> Error {
    Error::new("this branch has no upstream").hint("Name what to move to, such as: ortak sync origin/main")
}

/// Returns `None` only before the first commit. A git that fails for another reason fails the sync.
fn head(checkout: &Checkout) -> Result<Option<String>> {
    let listed = git::run(checkout.git().args(["rev-list", "--max-count=1", "--ignore-missing", "HEAD", "--"]))?;
    Ok(if listed.is_empty() { None } else { Some(listed.trim().to_str_lossy().into_owned()) })
}

struct Changed {
    /// The paths that differ, each ending in NUL.
    everything: Vec<u8>,
    /// Those that are files, each with whether the new commit has it.
    files: Vec<(RepoPath, bool)>,
}

fn changed(checkout: &Checkout, from: Option<&str>, to: &str) -> Result<Changed> {
    let mut everything = Vec::new();
    let mut files = Vec::new();
    for git::ChangedPath { path, was_file, is_file } in git::changed_paths(checkout, from, to)? {
        everything.extend([path.as_bytes(), b"\0"].concat());
        if was_file || is_file {
            files.push((path.into(), is_file));
        }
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
