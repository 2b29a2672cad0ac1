//! Runs a branch's checks and commit hooks, with nobody else's work in sight.

use std::ffi::OsStr;
use std::process::{ExitStatus, Stdio};

use git2::Oid;

use super::explain::explain;
use super::plan::{Aim, Plan};
use super::seal::RecordCheck;
use super::views::Composer;
use crate::rules::{Error, Result, Time, text};
use crate::store::journal::CheckRun;
use crate::system::git;
use crate::work::view::{Fate, HOST_FAILED, Job, View};

/// Which of the hooks that `git commit` runs a commit goes through.
#[derive(Clone, Copy)]
pub enum Hooks {
    All,
    /// Only its message is judged, since its files are no new work.
    Message,
}

/// In these scripts `$1` is the message's file.
const ALL_HOOKS: &str = r#"git hook run --ignore-missing pre-commit &&
    git hook run --ignore-missing prepare-commit-msg -- "$1" message &&
    git hook run --ignore-missing commit-msg -- "$1""#;
const MESSAGE_HOOKS: &str = r#"git hook run --ignore-missing prepare-commit-msg -- "$1" message &&
    git hook run --ignore-missing commit-msg -- "$1""#;

impl Plan<'_> {
    pub fn composer(&self) -> Result<Composer<'_>> {
        Composer::new(self.repo.checkout, &self.survey, self.connect)
    }

    /// Runs `sh -c` at the checkout's root. Standard output is kept for the outcome, which may be JSON.
    pub fn shell(&self, view: View, script: &[&OsStr], fate: Fate, is_quiet: bool) -> Result<ExitStatus> {
        let root = &self.repo.checkout.root;
        let words = ["sh", "-c"].map(OsStr::new).iter().chain(script).map(|word| word.into()).collect();
        let status = Job::new(view, root, root, words, fate).launch(|host| {
            for (variable, _) in git::command().get_envs() {
                host.env_remove(variable);
            }
            if is_quiet {
                host.stdout(Stdio::null()).stderr(Stdio::null());
            } else {
                host.stdout(std::io::stderr());
            }
            host.stdin(Stdio::null()).status()
        })?;
        if is_quiet && status.code() == Some(HOST_FAILED.into()) {
            return Err(Error::new("a view couldn't be opened"));
        }
        Ok(status)
    }

    /// Runs `git config ortak.check`, unless these files have just passed it. A dry run tries only what it was given.
    pub fn pass_own_check(&self, aim: &Aim, commit: Oid) -> Result<()> {
        let Some(command) = self.repo.own_check() else { return Ok(()) };
        let tree = self.repo.tree_of(Some(commit))?;
        if !self.options.dry_run && !self.checked.borrow().contains(&tree) {
            self.check(&command, aim, commit)?;
            self.checked.borrow_mut().insert(tree);
        }
        Ok(())
    }

    pub fn check(&self, command: &str, aim: &Aim, commit: Oid) -> Result<()> {
        let composer = self.composer()?;
        let script = [OsStr::new(command)];
        let status = self.shell(composer.of_commit(commit)?, &script, Fate::Ignore, false)?;
        if self.repo.own_check().as_deref() == Some(command) && status.code() != Some(HOST_FAILED.into()) {
            (self.connect)()?.ask(RecordCheck(CheckRun {
                branch: aim.branch.clone(),
                tree: self.repo.tree_of(Some(commit))?.to_string(),
                command: command.to_owned(),
                has_passed: status.success(),
                time: Time::now(),
            }))?;
        }
        if status.success() {
            return Ok(());
        }
        let reason = if self.options.explain {
            explain(&composer, aim.task, |view| Ok(self.shell(view, &script, Fate::Ignore, true)?.success()))?
        } else {
            format!(
                "If it passes in the checkout, `ortak publish {} --explain` finds the lines of others that it needs.",
                self.survey.name(aim.task)
            )
        };
        Err(Error::new(format!("the check `{}` failed on {} alone ({status})", text::line(command), aim.branch))
            .hint(format!("Nothing was published there. {reason}")))
    }

    pub fn runs_hooks(&self) -> bool {
        self.options.hooks || (self.survey.settings.hooks && !self.options.dry_run)
    }

    /// Makes a commit for the branch. Where hooks are run, its message is as they leave it.
    pub fn commit(&self, aim: &Aim, tree: Oid, parents: &[Oid], message: &str, hooks: Hooks) -> Result<Oid> {
        let commit = self.repo.commit(tree, parents, message)?;
        if !self.runs_hooks() {
            return Ok(commit);
        }
        // The hooks see the commit's files staged on its parent.
        let head = parents.first().map(Oid::to_string);
        let view = View { head, branch: Some(aim.branch.clone()), ..self.composer()?.of_commit(commit)? };
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, message)?;
        let (script, fate) = match hooks {
            Hooks::All => (ALL_HOOKS, Fate::FixBranch),
            Hooks::Message => (MESSAGE_HOOKS, Fate::Ignore),
        };
        if !self.shell(view, &[script.as_ref(), "sh".as_ref(), file.path().as_os_str()], fate, false)?.success() {
            return Err(Error::new(format!("the commit hooks failed or changed files on {}", aim.branch))
                .hint("Nothing was published there. Any fixes of theirs are in the checkout now. Mend whatever else they found, then publish again."));
        }
        let hooked = std::fs::read_to_string(file)?;
        if hooked == message { Ok(commit) } else { self.repo.commit(tree, parents, &hooked) }
    }
}
