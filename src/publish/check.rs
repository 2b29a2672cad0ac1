//! Runs a command on a scratch copy of one commit, with nobody else's work in it.

use std::os::unix::ffi::OsStrExt;
use std::process::{Command, Stdio};

use git2::Oid;

use super::repo::Repo;
use crate::base::{Context, Error, Result, text};
use crate::git;

pub fn run(repo: &Repo, command: &str, branch: &str, commit: Oid) -> Result<()> {
    let scratch =
        tempfile::Builder::new().prefix("ortak-check-").tempdir().context("can't make a folder for the check")?;
    let copy = scratch.path().join(repo.checkout.root.file_name().unwrap_or("checkout".as_ref()));
    let dot_git = copy.join(".git");
    // A repository of its own that borrows the objects, since builds often ask git about the commit.
    git::run(git::command().args(["init", "-q", "--template="]).arg(&copy))?;
    std::fs::write(
        dot_git.join("objects/info/alternates"),
        repo.checkout.common_dir.join("objects").as_os_str().as_bytes(),
    )?;
    std::fs::write(dot_git.join("HEAD"), format!("{commit}\n"))?;
    if let Ok(shallow) = std::fs::read(repo.checkout.common_dir.join("shallow")) {
        std::fs::write(dot_git.join("shallow"), shallow)?;
    }
    // The project's own repository fills it, because that one has the filters and LFS's files.
    let mut fill = repo.git();
    fill.env("GIT_WORK_TREE", &copy).env("GIT_INDEX_FILE", dot_git.join("index"));
    fill.args([
        "-c",
        "core.sparseCheckout=false",
        "-c",
        "core.fsmonitor=false",
        "read-tree",
        "--reset",
        "-u",
        "--no-recurse-submodules",
    ]);
    git::run(fill.arg(commit.to_string())).context(format_args!("can't copy {branch} for the check"))?;

    let mut shell = Command::new("sh");
    for (variable, _) in git::command().get_envs() {
        shell.env_remove(variable);
    }
    shell.args(["-c", command]).current_dir(&copy).env("PWD", &copy).env("ORTAK_CHECKOUT", &repo.checkout.root);
    // Standard output is kept for the outcome, which may be JSON.
    let status = shell.stdin(Stdio::null()).stdout(std::io::stderr()).status().context("can't run the check")?;
    if status.success() {
        return Ok(());
    }
    Err(Error::new(format!(
        "the check `{}` failed on {branch} alone ({status})",
        text::line(command)
    ))
    .hint("Nothing was published there. If the check passes in the checkout, the branch relies on another session's work or on an ignored file."))
}
