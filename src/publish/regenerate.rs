//! `publish --run`: a file that several sessions generated is made again from one branch's work alone.

use std::ffi::OsStr;

use git2::Oid;

use super::draft::Draft;
use super::message;
use super::plan::Plan;
use super::repo::parse_oid;
use crate::base::{Error, RepoPath, Result, SessionId, text};
use crate::git::{self, Entry};
use crate::view::{Change, Fate, Version};
use crate::weave::Mode;

/// Each brings its lockfile in line with the manifest, and upgrades nothing that it needn't.
const LOCKFILES: [(&str, &str); 8] = [
    ("Cargo.lock", "cargo update --workspace"),
    ("package-lock.json", "npm install --package-lock-only"),
    ("npm-shrinkwrap.json", "npm install --package-lock-only"),
    ("pnpm-lock.yaml", "pnpm install --lockfile-only"),
    ("yarn.lock", "yarn install"),
    ("uv.lock", "uv lock"),
    ("poetry.lock", "poetry lock"),
    ("go.sum", "go mod tidy"),
];

/// What makes this lockfile again, run at the checkout's root.
pub fn command_for(path: &RepoPath) -> Option<String> {
    let (_, command) = LOCKFILES.iter().find(|(name, _)| name.as_bytes() == path.name())?;
    let folder = path.parent();
    Some(if folder.is_root() { (*command).to_owned() } else { format!("cd {} && {command}", folder.quoted()) })
}

impl Plan<'_> {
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
                paths.push(path);
            }
        }
        if paths.is_empty() {
            return Ok((tip, paths));
        }
        Ok((repo.commit(draft.write()?, &[tip], &message::of_run(command, &paths, &self.survey.names(group)))?, paths))
    }
}
