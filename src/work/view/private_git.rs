//! The files that give a view a repository of its own, on top of the checkout's.

use super::spec::{Item, Version, View};
use crate::rules::weave::Mode;
use crate::rules::{Context, RepoPath, Result};
use crate::system::git::{self, Checkout};

fn text(line: String) -> Item {
    Item::Bytes(Version { mode: Mode::from_bits(0o644), bytes: line.into() })
}

/// A copy of the tables, in which git has set the view's `HEAD`.
fn private_reftable(view: &View, checkout: &Checkout) -> Result<Vec<(String, Item)>> {
    let scratch = tempfile::tempdir()?;
    let (folder, tables) = (scratch.path(), scratch.path().join("reftable"));
    [&tables, &folder.join("refs")].into_iter().try_for_each(std::fs::create_dir)?;
    ["HEAD", "config"]
        .into_iter()
        .try_for_each(|it| std::fs::copy(checkout.common_dir.join(it), folder.join(it)).map(drop))?;
    git::tables_of(checkout)?.into_iter().try_for_each(|(name, bytes)| std::fs::write(tables.join(name), bytes))?;
    let run = |words: &[&str]| {
        let mut git = git::command();
        git.env("GIT_DIR", folder).env("GIT_OBJECT_DIRECTORY", checkout.common_dir.join("objects"));
        git::run(git.args(["-c", "core.hooksPath=/dev/null"]).args(words)).context("can't set git up for a view")
    };
    let name = view.branch.as_ref().map_or("HEAD".to_owned(), |branch| format!("refs/heads/{branch}"));
    view.branch.iter().try_for_each(|_| run(&["symbolic-ref", "HEAD", &name]).map(drop))?;
    view.head.iter().try_for_each(|head| run(&["update-ref", "--no-deref", &name, head]).map(drop))?;
    let mut own = vec![("reftable/tables.list.lock".to_owned(), Item::Absent)];
    for entry in std::fs::read_dir(&tables)? {
        let (name, mode) = (entry?.file_name(), Mode::from_bits(0o644));
        let bytes = std::fs::read(tables.join(&name))?.into();
        own.push((format!("reftable/{}", name.display()), Item::Bytes(Version { mode, bytes })));
    }
    Ok(own)
}

/// Gives the view a `HEAD` and an index of its own, and none of the checkout's locks or its journal.
pub fn make_git_private(view: &mut View, checkout: &Checkout) -> Result<()> {
    let mut own = vec![("index".to_owned(), Item::Index)];
    let head = view.head.as_ref().map(|head| format!("{head}\n"));
    match &view.branch {
        _ if checkout.has_reftable() => own.extend(private_reftable(view, checkout)?),
        Some(branch) => {
            own.push(("HEAD".into(), text(format!("ref: refs/heads/{branch}\n"))));
            own.push((format!("refs/heads/{branch}"), head.map_or(Item::Absent, text)));
        }
        None => own.extend(head.map(|head| ("HEAD".into(), text(head)))),
    }
    // Other worktrees' files are outside the view, and would take its refs for theirs.
    own.extend(["index.lock", "HEAD.lock", "ortak-store", "worktrees"].map(|name| (name.into(), Item::Absent)));
    if checkout.common_dir != checkout.root.join(".git") {
        let scratch = tempfile::NamedTempFile::new()?;
        std::fs::copy(checkout.common_dir.join("config"), &scratch)?;
        for setting in [["--replace-all", "core.bare", "false"], ["--replace-all", "core.worktree", ".."]] {
            git::run(git::command().args(["config", "--file"]).arg(scratch.path()).args(setting))
                .context("can't set git up for a view")?;
        }
        let bytes = std::fs::read(scratch.path())?.into();
        own.push(("config".into(), Item::Bytes(Version { mode: Mode::from_bits(0o644), bytes })));
    }
    for (name, item) in own {
        view.files.entry(RepoPath::new(format!(".git/{name}"))?).or_insert(item);
    }
    Ok(())
}
