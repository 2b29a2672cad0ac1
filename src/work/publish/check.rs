//! Runs a branch's checks and commit hooks, with nobody else's work in sight.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use git2::Oid;

use super::explain::explain;
use super::plan::{Check, Plan};
use super::repo::Repo;
use super::views::Composer;
use crate::rules::{Context, Error, Result, SessionId, text};
use crate::system::git;
use crate::work::view::{Fate, HOST_FAILED, Job, View};

/// The hooks that `git commit` runs before it commits. `$1` is the message's file.
const HOOKS: &str = r#"git hook run --ignore-missing pre-commit &&
    git hook run --ignore-missing prepare-commit-msg -- "$1" message &&
    git hook run --ignore-missing commit-msg -- "$1""#;

impl Plan<'_> {
    pub fn composer(&self) -> Result<Composer<'_>> {
        Composer::new(self.repo.checkout, &self.survey, self.builder.connect)
    }

    /// Standard output is kept for the outcome, which may be JSON.
    pub fn shell(
        &self,
        view: View,
        folder: &Path,
        script: &[&OsStr],
        fate: Fate,
        is_quiet: bool,
    ) -> Result<ExitStatus> {
        let root = &self.repo.checkout.root;
        let words = ["sh", "-c"].map(OsStr::new).iter().chain(script).map(|word| word.into()).collect();
        let status = Job::new(view, root, folder, words, fate).launch(|host| {
            git::command().get_envs().for_each(|(variable, _)| _ = host.env_remove(variable));
            let output = || if is_quiet { Stdio::null() } else { std::io::stderr().into() };
            host.env("ORTAK_CHECKOUT", root).stdin(Stdio::null()).stdout(output()).stderr(output()).status()
        })?;
        match status.code() {
            Some(code) if is_quiet && code == i32::from(HOST_FAILED) => Err(Error::new("a view couldn't be opened")),
            _ => Ok(status),
        }
    }

    pub fn check(&self, check: Check, group: &[SessionId], branch: &str, commit: Oid) -> Result<()> {
        let (root, composer) = (&self.repo.checkout.root, self.composer()?);
        let (command, copy) = match check {
            Check::InCopy(command) => (command, Some(scratch_copy(self.repo, branch, commit)?)),
            Check::InPlace(command) => (command, None),
        };
        let (folder, script) = (copy.as_ref().map_or(root, |(_, copy)| copy), [OsStr::new(command)]);
        let status = self.shell(composer.of_commit(commit)?, folder, &script, Fate::Ignore, false)?;
        if status.success() {
            return Ok(());
        }
        let passes = |view| self.shell(view, root, &script, Fate::Ignore, true).map(|status| status.success());
        let reason = match check {
            _ if self.options.explain => explain(&composer, group, passes)?,
            Check::InCopy(_) => "If the check passes in the checkout, the branch relies on another session's work or on an ignored file. --explain says which.".into(),
            Check::InPlace(_) => "If it passes in the checkout, --explain finds the lines of others that it needs.".into(),
        };
        Err(Error::new(format!("the check `{}` failed on {branch} alone ({status})", text::line(command)))
            .hint(format!("Nothing was published there. {reason}")))
    }

    /// Runs the hooks with the commit's files staged on its parent, and returns the message as they leave it.
    pub fn run_hooks(&self, branch: &str, commit: Oid, parent: Option<Oid>, message: &str) -> Result<String> {
        let view = View {
            head: parent.map(|it| it.to_string()),
            branch: Some(branch.into()),
            ..self.composer()?.of_commit(commit)?
        };
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, message)?;
        let script = [HOOKS.as_ref(), "sh".as_ref(), file.path().as_os_str()];
        if !self.shell(view, &self.repo.checkout.root, &script, Fate::FixBranch, false)?.success() {
            return Err(Error::new(format!("the commit hooks failed or changed files on {branch}"))
                .hint("Nothing was published there. Any fixes of theirs are in the checkout now. Mend whatever else they found, then publish again."));
        }
        Ok(std::fs::read_to_string(file)?)
    }
}

fn scratch_copy(repo: &Repo, branch: &str, commit: Oid) -> Result<(tempfile::TempDir, PathBuf)> {
    let scratch =
        tempfile::Builder::new().prefix("ortak-check-").tempdir().context("can't make a folder for the check")?;
    let copy = scratch.path().join(repo.checkout.root.file_name().unwrap_or("checkout".as_ref()));
    let dot_git = copy.join(".git");
    // A repository of its own that borrows the objects, since builds often ask git about the commit.
    let mut init = git::command();
    init.env("GIT_DEFAULT_REF_FORMAT", "files").env("GIT_DEFAULT_HASH", repo.objects.object_format().str());
    git::run(init.args(["init", "-q", "--template="]).arg(&copy))?;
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
    Ok((scratch, copy))
}
