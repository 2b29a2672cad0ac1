//! The files that give a view a repository of its own, on top of the checkout's.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::spec::{Item, View};
use crate::rules::{Context, RepoPath, Result};
use crate::system::git::{self, Checkout};

/// Files by their names in the repository's folder.
type Files = BTreeMap<String, Item>;

/// Gives the view a `HEAD` and an index of its own, and none of the checkout's locks or its journal.
pub fn make_git_private(view: &mut View, checkout: &Checkout) -> Result<()> {
    let mut files = if checkout.has_reftable() { own_reftable(view, checkout)? } else { own_head(view) };
    files.insert("index".into(), Item::Index);
    // Other worktrees' files are outside the view, and would take its refs for theirs.
    for name in ["index.lock", "HEAD.lock", "ortak-store", "worktrees"] {
        files.insert(name.into(), Item::Absent);
    }
    if checkout.common_dir != checkout.root.join(".git") {
        files.insert("config".into(), settings_for_a_plain_checkout(checkout)?);
    }
    for (name, item) in files {
        view.files.entry(RepoPath::new(format!(".git/{name}"))?).or_insert(item);
    }
    Ok(())
}

fn own_head(view: &View) -> Files {
    let mut files = Files::new();
    let commit = view.head.as_ref().map(|head| Item::plain_file(format!("{head}\n")));
    if let Some(branch) = &view.branch {
        files.insert("HEAD".into(), Item::plain_file(format!("ref: refs/heads/{branch}\n")));
        files.insert(format!("refs/heads/{branch}"), commit.unwrap_or(Item::Absent));
    } else if let Some(commit) = commit {
        files.insert("HEAD".into(), commit);
    }
    files
}

/// Returns a copy of the tables, in which git has set the view's `HEAD`.
fn own_reftable(view: &View, checkout: &Checkout) -> Result<Files> {
    let scratch = tempfile::tempdir()?;
    let repository = scratch.path();
    let tables = repository.join("reftable");
    fs::create_dir(&tables)?;
    fs::create_dir(repository.join("refs"))?;
    for name in ["HEAD", "config"] {
        fs::copy(checkout.common_dir.join(name), repository.join(name))?;
    }
    for (name, bytes) in git::tables_of(checkout)? {
        fs::write(tables.join(name), bytes)?;
    }
    let mut name = "HEAD".to_owned();
    if let Some(branch) = &view.branch {
        name = format!("refs/heads/{branch}");
        run_in(repository, checkout, &["symbolic-ref", "HEAD", &name])?;
    }
    if let Some(head) = &view.head {
        run_in(repository, checkout, &["update-ref", "--no-deref", &name, head])?;
    }
    let mut files = Files::from([("reftable/tables.list.lock".to_owned(), Item::Absent)]);
    for entry in fs::read_dir(&tables)? {
        let entry = entry?;
        files.insert(format!("reftable/{}", entry.file_name().display()), Item::plain_file(fs::read(entry.path())?));
    }
    Ok(files)
}

fn run_in(repository: &Path, checkout: &Checkout, words: &[&str]) -> Result<()> {
    let mut git = git::command();
    git.env("GIT_DIR", repository).env("GIT_OBJECT_DIRECTORY", checkout.common_dir.join("objects"));
    git::run(git.args(["-c", "core.hooksPath=/dev/null"]).args(words)).context("can't set git up for a view")?;
    Ok(())
}

/// In a view the repository is at `.git`, wherever the checkout has it.
fn settings_for_a_plain_checkout(checkout: &Checkout) -> Result<Item> {
    let copy = tempfile::NamedTempFile::new()?;
    fs::copy(checkout.common_dir.join("config"), &copy)?;
    for setting in [["core.bare", "false"], ["core.worktree", ".."]] {
        let mut git = git::command();
        git.args(["config", "--file"]).arg(copy.path()).arg("--replace-all").args(setting);
        git::run(&mut git).context("can't set git up for a view")?;
    }
    Ok(Item::plain_file(fs::read(copy.path())?))
}
