//! The project's repository as publishing uses it: libgit2 for objects, and the `git` program for whatever
//! depends on the user's setup.

use std::process::Command;

use bstr::ByteSlice;
use git2::{Oid, Repository, RepositoryInitOptions, RepositoryOpenFlags};

use crate::rules::{Context, Error, RepoPath, Result, text};
use crate::system::AsOid;
use crate::system::git::{self, Checkout, Entry, Project};

pub struct Repo<'a> {
    pub checkout: &'a Checkout,
    pub objects: Repository,
    pub project: Project,
    settings: Vec<u8>,
    /// Commits are only looked at, so they need no identity and no signature.
    dry_run: bool,
    /// A bare repository that takes the new objects in place of the project's.
    scratch: Option<tempfile::TempDir>,
}

/// A branch's move, which happens only if the branch is still at `from`.
#[derive(Clone)]
pub struct Move {
    pub branch: String,
    pub from: Option<Oid>,
    pub to: Oid,
}

pub fn parse_oid(output: &[u8]) -> Result<Oid> {
    output.trim_ascii().to_str_lossy().oid()
}

impl<'a> Repo<'a> {
    pub fn open(checkout: &'a Checkout, dry_run: bool) -> Result<Self> {
        // `open_bare` wouldn't read where a shallow clone's history ends.
        let how = RepositoryOpenFlags::NO_SEARCH | RepositoryOpenFlags::NO_DOTGIT | RepositoryOpenFlags::BARE;
        Ok(Self {
            checkout,
            objects: Repository::open_ext(&checkout.common_dir, how, [""; 0]).context("can't open the repository")?,
            project: Project::open(checkout)?,
            settings: git::run(checkout.git().args(["config", "--list", "-z"]))?,
            dry_run,
            scratch: None,
        })
    }

    /// From now on new objects go to a temporary folder, and last only as long as this.
    pub fn with_scratch_objects(mut self) -> Result<Self> {
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new().prefix("ortak-").permissions(private).tempdir()?;
        let (bare, objects) = (
            Repository::init_opts(
                scratch.path(),
                RepositoryInitOptions::new().bare(true).object_format(self.objects.object_format()),
            )?,
            scratch.path().join("objects"),
        );
        let own = self.checkout.common_dir.join("objects");
        std::fs::write(objects.join("info/alternates"), own.as_os_str().as_encoded_bytes())?;
        self.objects.set_odb(&bare.odb()?)?;
        self.project.also_read(&objects)?;
        self.scratch = Some(scratch);
        Ok(self)
    }

    pub fn git(&self) -> Command {
        let mut git = self.checkout.git();
        git.envs(self.scratch.iter().map(|scratch| ("GIT_OBJECT_DIRECTORY", scratch.path().join("objects"))));
        git
    }

    /// A key with no value is true, as git has it.
    pub fn setting(&self, key: &str) -> Option<String> {
        self.settings.rsplit_str("\0").find_map(|entry| {
            let (name, value) = entry.split_once_str("\n").unwrap_or((entry, b"true"));
            (name == key.as_bytes()).then(|| value.to_str_lossy().into_owned())
        })
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.setting(key).is_some_and(|value| git2::Config::parse_bool(value).unwrap_or(false))
    }

    pub fn resolve(&self, name: &str) -> Result<Oid> {
        let asked = git::run(self.git().args(["rev-parse", "-q", "--verify", "--end-of-options"]).arg(name));
        let commit =
            asked.and_then(|found| Ok(self.objects.find_object(parse_oid(&found)?, None)?.peel_to_commit()?.id()));
        commit.map_err(|_| {
            Error::new(format!("the base {} names no commit", text::line(name)))
                .hint("Give --base a branch, tag or commit that exists here. A remote's branch may need `git fetch`.")
        })
    }

    pub fn tip(&self, branch: &str) -> Option<Oid> {
        self.objects.refname_to_id(&format!("refs/heads/{branch}")).ok()
    }

    /// Where the remote had the branch when it was last fetched or pushed.
    pub fn remote_tip(&self, branch: &str) -> Option<Oid> {
        self.objects.refname_to_id(&format!("refs/remotes/{}/{branch}", self.remote())).ok()
    }

    pub fn remote(&self) -> String {
        self.setting("ortak.remote").unwrap_or_else(|| "origin".to_owned())
    }

    /// A commit contains itself. One that has been pruned is in nothing.
    pub fn contains(&self, commit: Oid, ancestor: Oid) -> bool {
        commit == ancestor || self.objects.graph_descendant_of(commit, ancestor).unwrap_or(false)
    }

    /// The commits that `new` has and `old` lacks.
    pub fn commits_between(&self, old: Option<Oid>, new: Oid) -> Result<Vec<Oid>> {
        let mut walk = self.objects.revwalk()?;
        walk.push(new)?;
        old.map_or(Ok(()), |old| walk.hide(old))?;
        Ok(walk.collect::<Result<_, _>>()?)
    }

    pub fn entry(&self, commit: Option<Oid>, path: &RepoPath) -> Result<Option<Entry>> {
        self.project.entry(commit, path)
    }

    /// git fetches a blob that a partial clone lacks.
    pub fn blob(&self, blob: Oid) -> Result<Vec<u8>> {
        self.project.blob(blob).or_else(|_| git::run(self.git().args(["cat-file", "blob", &blob.to_string()])))
    }

    pub fn commit(&self, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let mut git = self.git();
        git.args(["commit-tree", &tree.to_string()]);
        for parent in parents {
            git.args(["-p", &parent.to_string()]);
        }
        if self.dry_run {
            git.envs(
                ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"]
                    .map(|key| (key, "ortak")),
            );
        } else if self.is_on("commit.gpgsign") {
            // Unlike `git commit`, `commit-tree` doesn't read this setting.
            git.arg("-S");
        }
        let hint = "Publishing commits as `git commit` would: check user.name, user.email and any signing settings.";
        parse_oid(&git::run_with_input(&mut git, message.as_bytes()).map_err(|error| error.hint(hint))?)
    }

    /// Fails for a branch that any worktree has checked out, since moving it would change what `git status` says there.
    pub fn require_not_checked_out(&self, branch: &str) -> Result<()> {
        let listed = git::run(self.git().args(["worktree", "list", "--porcelain"]))?;
        if listed.lines().any(|line| line.strip_prefix(b"branch refs/heads/") == Some(branch.as_bytes())) {
            return Err(Error::new(format!("the branch {branch} is checked out, so it can't be moved"))
                .hint("Switch that worktree to another branch, or publish with --branch NAME."));
        }
        Ok(())
    }

    /// Names the checkout, since linked worktrees share their branches and not their journals.
    pub fn reflog_message(&self) -> String {
        let root = text::line(self.checkout.root.as_os_str().as_encoded_bytes());
        // git squeezes the spaces in a reflog's entry.
        format!("ortak: publish from {}", root.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// Makes all the moves or none.
    pub fn move_branches(&self, moves: &[Move]) -> Result<()> {
        let order = |Move { branch, from, to }: &Move| match from {
            Some(from) => format!("update refs/heads/{branch} {to} {from}\n"),
            None => format!("create refs/heads/{branch} {to}\n"),
        };
        let mut git = self.git();
        git.args(["update-ref", "--no-deref", "--create-reflog", "-m", &self.reflog_message(), "--stdin"]);
        git::run_with_input(&mut git, moves.iter().map(order).collect::<String>().as_bytes()).map(drop).map_err(
            |error| error.hint("No branch was moved. Publish again, or with --branch NAME if the name is in the way."),
        )
    }
}
