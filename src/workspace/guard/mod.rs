//! The git guard: a git command that would sweep up another's uncommitted work is refused at its first
//! lock file, before it changes anything.

mod report;

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use nix::errno::Errno;

use super::{Actor, File, Live, SessionState, Workspace};
use crate::base::{RepoPath, Result, Revision, SessionId, normalize};
use crate::caller::{Caller, ProcessId};
use crate::git::{Invocation, Named, Pathspec, Sweep};
use crate::journal::FileId;
use crate::weave::Mark;

/// Others' work in one file: each owner, with the landing where there is one.
struct Risk {
    file: FileId,
    work: Vec<(SessionId, Option<Revision>)>,
}

/// A git process in this checkout.
struct GitCall<'a> {
    invocation: Invocation,
    root: &'a Path,
    /// The folder that it was run in, as far as its shell told it.
    start: Option<PathBuf>,
    /// The git process that started it.
    parent: Option<ProcessId>,
}

impl Live {
    /// Called before any untracked file is created.
    pub(super) fn guard_lock(&self, tid: u32, path: &RepoPath) -> Result<()> {
        if !self.config.gate.git
            || self.is_closed()
            || !path.as_bytes().starts_with(b".git/")
            || !path.as_bytes().ends_with(b".lock")
        {
            return Ok(());
        }
        let caller = self.identify(tid);
        let Some(call) = self.git_call(&caller, path).filter(|_| !caller.forced) else { return Ok(()) };
        if call.invocation.sweep(call.parent.is_some(), |_| Named::Other).is_none() {
            return Ok(());
        }
        self.with(|workspace| {
            let actor =
                workspace.actor(caller.clone(), tid).map_err(|error| workspace.explain(&caller, path, error))?;
            workspace.guard_command(&actor, &call, path)
        })
    }

    /// Runs the rename that may move the current branch, and records who made the commit.
    pub(super) fn watch_commit(&self, tid: u32, to: &RepoPath, act: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_closed() || !(to.as_bytes().starts_with(b".git/refs/heads/") || to.as_bytes() == b".git/HEAD") {
            return act();
        }
        let caller = self.identify(tid);
        let before = self.with(|workspace| workspace.follow_head().map(|()| workspace.head));
        act()?;
        let recorded = self.with(|workspace| {
            let before = before?;
            workspace.follow_head()?;
            let (Some(commit), Some(call)) =
                (workspace.head.filter(|&head| Some(head) != before), self.git_call(&caller, to))
            else {
                return Ok(());
            };
            // A merge that only fast-forwards has made no commit.
            if call.invocation.makes_commits()
                || (call.invocation.verb == "merge" && workspace.project.is_merge(commit)?)
            {
                let session = workspace.actor(caller.clone(), tid)?.session;
                workspace.journal.add_commit(commit, session)?;
            }
            Ok(())
        });
        recorded.unwrap_or_else(|error| tracing::warn!("can't follow a move of HEAD: {error}"));
        Ok(())
    }

    /// `None` also for git in another worktree, which shares this `.git` and has its own index and `HEAD`.
    fn git_call(&self, caller: &Caller, locked: &RepoPath) -> Option<GitCall<'_>> {
        let (process, root) = (&caller.process, &self.checkout.root);
        let is_ours = || {
            matches!(locked.as_bytes(), b".git/index.lock" | b".git/HEAD.lock")
                || process.id.cwd().as_ref() == Some(root)
        };
        if !process.is_git() || !is_ours() {
            return None;
        }
        let invocation = Invocation::parse(&process.args);
        let parent =
            process.id.parent().map(|parent| self.identify(parent.pid)).filter(|parent| parent.process.is_git());
        // git has moved to the root by now. An alias's `-C` is among its parent's arguments.
        let folder = parent
            .as_ref()
            .map(|parent| Invocation::parse(&parent.process.args).folder)
            .unwrap_or_default()
            .join(&invocation.folder);
        let shell_folder =
            process.id.variable("PWD").map(|folder| folder.to_path_lossy().into_owned()).unwrap_or_default();
        let start = Some(normalize(&shell_folder.join(folder))).filter(|start| start.starts_with(root));
        Some(GitCall { invocation, root, start, parent: parent.map(|parent| parent.process.id) })
    }
}

impl Workspace {
    fn guard_command(&mut self, actor: &Actor, call: &GitCall, lock: &RepoPath) -> Result<()> {
        self.land_everything()?;
        self.follow_head()?;
        let branch = self.project.head()?.branch;
        let Some(sweep) = call.invocation.sweep(call.parent.is_some(), |word| self.named(word, branch.as_ref(), call))
        else {
            return Ok(());
        };
        if let Sweep::Commits { amends, .. } = sweep {
            if !actor.session.is_agent() {
                return Ok(());
            }
            let maker = self.head.filter(|_| amends).map(|head| self.journal.maker(head)).transpose()?;
            if let Some(maker) = maker.filter(|&maker| maker != Some(actor.session)) {
                return Err(self.refuse_amend(actor, maker));
            }
        }
        let pathspec = match &sweep {
            Sweep::Takes { pathspec, .. }
            | Sweep::Discards { pathspec }
            | Sweep::Commits { pathspec: Some(pathspec), .. } => &pathspec[..],
            _ => &[],
        };
        // A program that isn't a shell may have left `PWD` wrong, and then git's paths aren't there.
        let start = call.start.as_deref().filter(|_| pathspec.iter().all(|spec| self.is_path(spec, call)));
        let pathspec = Pathspec::new(pathspec, call.root, start);
        if self.refusals.has_told(call.parent) {
            return Err(Errno::EPERM.into());
        }
        let mut risks = Vec::new();
        for id in self.journal.pending_files()? {
            self.file(id)?;
            let work = self.swept(self.loaded(id), actor, &sweep, &pathspec, lock)?;
            risks.extend((!work.is_empty()).then_some(Risk { file: id, work }));
        }
        if risks.is_empty() { Ok(()) } else { Err(self.refuse_git(actor, &call.invocation.verb, &sweep, &risks)) }
    }

    /// Others' work in this file that the command would take.
    fn swept(
        &self,
        file: &File,
        actor: &Actor,
        sweep: &Sweep,
        pathspec: &Pathspec,
        lock: &RepoPath,
    ) -> Result<Vec<(SessionId, Option<Revision>)>> {
        let head = file.weave.head_shape();
        let is_named =
            pathspec.matches(file.path().as_path()) || (head.exists && pathspec.matches(head.path.as_path()));
        let is_known = head.exists || self.project.staged(file.path()).is_some();
        let not_shipping = |marks: &mut dyn Iterator<Item = Option<&Mark>>| {
            owners(
                marks.filter(|mark| mark.is_none_or(|mark| mark.credit.ships_with != self.lead(actor.session))),
                actor,
            )
        };
        Ok(match sweep {
            Sweep::MovesHead => self.at_risk(file, actor),
            Sweep::Takes { untracked, .. }
                if is_named && (is_known || (*untracked && self.tracked.file(file.path()))) =>
            {
                self.at_risk(file, actor)
            }
            Sweep::Discards { .. } if is_named && is_known => {
                // A person may discard what they have seen.
                let unseen: Vec<_> = self.sight(file, actor.session).unseen(&file.weave).map(Some).collect();
                self.at_risk(file, actor)
                    .into_iter()
                    .filter(|(_, rev)| actor.session.is_agent() || unseen.contains(rev))
                    .collect()
            }
            // git reads the working files under the index's lock; what lands later isn't in the commit.
            Sweep::Commits { pathspec: Some(_), .. } if is_named && is_known && lock.name().starts_with(b"index") => {
                not_shipping(&mut file.weave.uncommitted())
            }
            Sweep::Commits { staged: true, .. } => {
                let path = [file.path(), &head.path]
                    .into_iter()
                    .find(|path| self.project.staged(path).is_some())
                    .unwrap_or(&head.path);
                let staged = self.project.staged(path);
                if staged == self.project.entry(self.head, path)? {
                    return Ok(Vec::new());
                }
                not_shipping(&mut file.weave.marks_in(&self.checked_out(path, staged)?.snapshot).iter().map(Some))
            }
            _ => Vec::new(),
        })
    }

    /// Others' uncommitted work in a file, less what git may replace unseen.
    fn at_risk(&self, file: &File, actor: &Actor) -> Vec<(SessionId, Option<Revision>)> {
        let is_safe = |mark: &Mark| {
            file.publish_of(mark).is_some()
                && (!mark.credit.ships_with.is_agent() || self.state(mark.credit.ships_with) == SessionState::Ended)
        };
        let mut work = owners(file.weave.uncommitted().filter(|mark| !mark.is_some_and(is_safe)), actor);
        work.retain(|(owner, _)| !(actor.session == SessionId::HUMAN && *owner == SessionId::UNKNOWN));
        work
    }

    /// Whether nothing of anyone else's would be lost by git's replacing the file.
    pub(super) fn git_may_replace(&self, file: &File, actor: &Actor) -> bool {
        if self.config.gate.git { self.at_risk(file, actor).is_empty() } else { file.weave.equals_head() }
    }

    /// For `clean`, which takes no lock, and for work that landed after a command's lock was granted.
    pub(super) fn guard_file(&mut self, actor: &Actor, id: FileId) -> Result<()> {
        let Some(caller) =
            actor.caller.as_ref().filter(|caller| self.config.gate.git && caller.process.is_git() && !caller.forced)
        else {
            return Ok(());
        };
        let invocation = Invocation::parse(&caller.process.args);
        let sweep = invocation
            .sweep(false, |_| Named::Other)
            .filter(|sweep| actor.session.is_agent() || matches!(sweep, Sweep::Takes { .. }));
        let work = self.at_risk(self.loaded(id), actor);
        match sweep.filter(|sweep| !work.is_empty() && !matches!(sweep, Sweep::Commits { .. })) {
            Some(sweep) => Err(self.refuse_git(
                actor,
                &invocation.verb,
                &if sweep == Sweep::MovesHead { sweep } else { Sweep::Cleans },
                &[Risk { file: id, work }],
            )),
            None => Ok(()),
        }
    }

    fn named(&self, word: &[u8], branch: Option<&BString>, call: &GitCall) -> Named {
        if word == b"HEAD" || word == b"@" || branch.is_some_and(|branch| branch == word) {
            Named::CurrentBranch
        } else if !self.project.has_ref(word) && self.is_path(word, call) {
            Named::Path
        } else {
            Named::Other
        }
    }

    /// Whether a word is a pattern, or names something from where git was started.
    fn is_path(&self, word: &[u8], call: &GitCall) -> bool {
        let whole = normalize(&call.start.as_deref().unwrap_or(call.root).join(word.to_path_lossy()));
        let exists = |path: RepoPath| {
            self.disk.stat(&path).is_ok_and(|found| found.is_some()) || !self.files_under(&path).is_empty()
        };
        word.starts_with(b":")
            || word.find_byteset("*?[").is_some()
            || whole
                .strip_prefix(call.root)
                .is_ok_and(|path| exists(RepoPath::new(path.as_os_str().as_encoded_bytes())))
    }
}

/// Whose these marks are, but for the actor's own and a formatter's.
fn owners<'a>(marks: impl Iterator<Item = Option<&'a Mark>>, actor: &Actor) -> Vec<(SessionId, Option<Revision>)> {
    let marks = marks.filter(|mark| mark.is_none_or(|mark| mark.credit.reformat.is_none()));
    let mut work: Vec<_> = marks
        .map(|mark| mark.map_or((SessionId::UNKNOWN, None), |mark| (mark.credit.author, Some(mark.credit.since))))
        .filter(|(owner, _)| *owner != actor.session)
        .collect();
    work.sort_unstable_by_key(|&(owner, rev)| (rev, owner));
    work.dedup();
    work
}
