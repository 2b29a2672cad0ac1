//! `publish --run`: a file that several sessions generated is made again from one branch's work alone.

use std::collections::BTreeMap;
use std::ffi::OsStr;

use git2::Oid;

use super::draft::Draft;
use super::message;
use super::plan::Plan;
use super::repo::parse_oid;
use super::requests::Pending;
use crate::rules::weave::Mode;
use crate::rules::{Error, RepoPath, Result, SessionId, Time, text};
use crate::system::AsOid;
use crate::system::git::{self, Entry};
use crate::work::view::{Change, Fate, Version};

impl Plan<'_> {
    /// The files that `--run` has made on a branch, each with the commit and the time of its last run.
    pub fn regenerated_on(&self, branch: &str) -> Result<BTreeMap<RepoPath, (Oid, Time)>> {
        let mut files = BTreeMap::new();
        for row in self.survey.publishes.iter().filter(|row| row.branch == branch) {
            let commit = self.repo.objects.find_commit(row.commit.oid()?).ok();
            if let Some(commit) = commit.filter(|commit| message::is_run(commit.message_bytes())) {
                let paths = self.repo.project.changed_paths(commit.parent_ids().next(), Some(commit.id()))?;
                files.extend(paths.into_iter().map(|path| (path, (commit.id(), row.time))));
            }
        }
        Ok(files)
    }

    /// Whether `tip` has the file as a run left it that came after all the group's work on it.
    pub fn is_regenerated(&self, branch: &str, tip: Oid, group: &[SessionId], file: &Pending) -> Result<bool> {
        let Some(&(commit, time)) = self.regenerated_on(branch)?.get(file.path()) else { return Ok(false) };
        let mut own = file.weave.pending_marks().filter(|mark| group.contains(&mark.credit.ships_with));
        Ok(own.all(|mark| file.weave.step(mark.rev).is_some_and(|step| step.time <= time))
            && self.repo.entry(Some(commit), file.path())? == self.repo.entry(Some(tip), file.path())?)
    }

    /// Returns the commit with what the command changed, which is `tip` if that is nothing, and those files.
    pub fn regenerate(
        &self,
        command: &str,
        group: &[SessionId],
        branch: &str,
        tip: Oid,
    ) -> Result<(Oid, Vec<RepoPath>)> {
        let (list, repo) = (tempfile::NamedTempFile::new()?, self.repo);
        let (view, fate) = (self.composer()?.of_commit(tip)?, Fate::Collect(list.path().into()));
        let status = self.shell(view, &repo.checkout.root, &[OsStr::new(command)], fate, false)?;
        if !status.success() {
            return Err(Error::new(format!("`{}` failed on {branch} alone ({status})", text::line(command)))
                .hint("Nothing was published there. `ortak try -- COMMAND` runs a command on your work alone."));
        }
        let (mut draft, mut paths) = (Draft::new(repo, Some(tip)), Vec::new());
        for Change { path, after, .. } in postcard::from_bytes::<Vec<Change>>(&std::fs::read(&list)?)? {
            let store = |Version { mode, bytes }| {
                let mut git = repo.git();
                git.args(["hash-object", "-w", "--stdin"]);
                if mode != Mode::Symlink {
                    git.arg("--path").arg(path.as_path());
                }
                Ok::<_, Error>(Entry {
                    oid: parse_oid(&git::run_with_input(&mut git, &bytes)?)?,
                    mode: mode.git_bits(),
                })
            };
            let slot = after.map(store).transpose()?;
            if slot != draft.get(&path)? {
                draft.set(&path, slot);
                paths.push(path.into());
            }
        }
        if paths.is_empty() {
            return Ok((tip, paths));
        }
        Ok((repo.commit(draft.write()?, &[tip], &message::of_run(command, &paths, &self.survey.names(group)))?, paths))
    }
}
