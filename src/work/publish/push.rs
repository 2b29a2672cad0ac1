//! Pushes a branch, and words the command that opens its pull request.

use bstr::ByteSlice;
use git2::Oid;

use super::message;
use super::repo::{Move, Repo};
use super::requests::Survey;
use crate::rules::{Error, Result, text};
use crate::system::AsOid;
use crate::system::git;

pub struct Remote {
    name: String,
    /// As the user wrote it, before any `insteadOf`.
    url: String,
}

impl Remote {
    pub fn find(repo: &Repo) -> Result<Self> {
        let name = repo.remote();
        let url =
            repo.setting(&format!("remote.{name}.url")).or_else(|| repo.setting(&format!("remote.{name}.pushurl")));
        let missing = Error::new(format!("there is no remote named {}", text::line(&name)))
            .hint("Add it with `git remote add`, or choose another with `git config ortak.remote NAME`.");
        Ok(Self { url: url.ok_or(missing)?, name })
    }

    /// Learns where the remote has these branches. If it can't be reached, the push says so.
    pub fn fetch(&self, repo: &Repo, branches: &[String]) {
        // As a pattern, a branch that isn't there is no error.
        let specs = branches.iter().map(|branch| format!("+refs/heads/{branch}*:refs/remotes/{}/{branch}*", self.name));
        let fetch = ["fetch", "--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--", &self.name];
        if !branches.is_empty() {
            let _ = git::run(repo.git().args(fetch).args(specs));
        }
    }

    pub fn push(&self, repo: &Repo, survey: &Survey, branch: &str) -> Result<()> {
        let (mut git, last) = (repo.git(), survey.publishes.iter().rfind(|publish| publish.branch == branch));
        let (base, session) =
            (last.and_then(|it| it.base_commit.as_ref()?.oid().ok()), last.map_or("", |it| survey.name(it.session)));
        git.args(["push", "--quiet"]);
        if let Some((old, tip)) =
            repo.remote_tip(branch).zip(repo.tip(branch)).filter(|&(old, tip)| !repo.contains(tip, old))
            && self.still_has(repo, branch)?
        {
            let is_merged = base.map_or(Ok(false), |base| repo.has_reached(old, base))?;
            let is_dropped = survey.dropped.iter().any(|row| row.commit.oid().is_ok_and(|it| repo.contains(old, it)));
            let lost = repo.commits_between(Some(tip), old)?;
            if (is_merged || is_dropped) && lost.iter().all(|&commit| is_made_here(repo, survey, commit)) {
                git.arg(format!("--force-with-lease=refs/heads/{branch}:{old}"));
            } else if is_merged {
                // The base has all of it, so it can stay in the history and change nothing.
                let subject = format!("Merge {}/{branch}, which was merged already", self.name);
                let (tree, message) =
                    (repo.objects.find_commit(tip)?.tree_id(), message::with_trailers(&subject, &[session.to_owned()]));
                let to = repo.commit(tree, &[tip, old], &message)?;
                repo.move_branches(&[Move { branch: branch.to_owned(), from: Some(tip), to }])?;
            } else {
                let [remote, word] = [&self.name, branch].map(|it| text::shell_word(it.as_bytes()));
                return Err(Error::new("the remote's has commits that this one lacks, and that can't be merged for you").hint(format!(
                    "`git log {word}..{remote}/{word}` shows them. Merge them with git, or push under another name: git push {remote} {word}:NAME"
                )));
            }
        }
        git::run(git.args(["--", &self.name, &format!("refs/heads/{branch}:refs/heads/{branch}")])).map(drop)
    }

    /// Forges often delete a merged branch, and a lease on that would fail.
    fn still_has(&self, repo: &Repo, branch: &str) -> Result<bool> {
        let listed = git::run(repo.git().args(["ls-remote", "--", &self.name, &format!("refs/heads/{branch}")]))?;
        Ok(!listed.trim().is_empty())
    }

    /// `None` for a remote that is no forge. A host that doesn't say which it is gets GitHub's command.
    pub fn pull_request(&self, branch: &str, base: Option<&str>, title: &str) -> Option<String> {
        let host = host(&self.url)?.to_ascii_lowercase();
        let is = |names: &[&str]| names.iter().any(|name| host.contains(name));
        let (command, [head_flag, base_flag]) = if is(&["gitlab"]) {
            ("glab mr create", ["--source-branch", "--target-branch"])
        } else if is(&["gitea", "forgejo", "codeberg"]) {
            ("tea pr create", ["--head", "--base"])
        } else {
            ("gh pr create", ["--head", "--base"])
        };
        let base = base.map(|base| base.strip_prefix(&format!("{}/", self.name)).unwrap_or(base));
        let flags = [(head_flag, Some(branch)), (base_flag, base), ("--title", Some(title))];
        let words = flags
            .into_iter()
            .filter_map(|(flag, value)| Some(format!(" {flag} {}", text::shell_word(value?.as_bytes()))));
        Some(format!("{command}{}", words.collect::<String>()))
    }
}

/// A reviewer's commit is on record too, and an amended one has the trailer too.
pub fn is_made_here(repo: &Repo, survey: &Survey, id: Oid) -> bool {
    let rows = || survey.publishes.iter().chain(&survey.dropped).filter_map(|row| row.commit.oid().ok());
    repo.objects.find_commit(id).is_ok_and(|commit| match message::is_a_link(&commit) {
        true => rows().any(|row| repo.contains(row, id)),
        false => message::sessions_in(commit.message_bytes()).next().is_some() && rows().any(|row| row == id),
    })
}

/// Of a URL, or of `user@host:path`. A local path has none.
fn host(url: &str) -> Option<&str> {
    let authority = match url.split_once("://") {
        Some((_, rest)) => rest.split('/').next()?,
        None => url.split_once(':').map(|(before, _)| before).filter(|before| !before.contains('/'))?,
    };
    authority.rsplit('@').next().filter(|host| !host.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_forge_gets_its_own_command() {
        let command = |url: &str| {
            Remote { name: "origin".into(), url: url.into() }.pull_request("task/a", Some("origin/main"), "a $b")
        };
        assert_eq!(
            command("git@github.com:gitlab/x.git").unwrap(),
            "gh pr create --head task/a --base main --title 'a $b'"
        );
        assert!(
            command("https://me@gitlab.example.com/x")
                .unwrap()
                .starts_with("glab mr create --source-branch task/a --target-branch main")
        );
        assert!(command("ssh://git@codeberg.org/x").unwrap().starts_with("tea pr create --head task/a --base main"));
        assert_eq!((command("../github:x"), command("file:///srv/gitea")), (None, None));
    }
}
