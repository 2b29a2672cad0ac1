//! Pushes a branch, and words the command that opens its pull request.

use bstr::ByteSlice;
use git2::Oid;

use super::repo::Repo;
use crate::base::{Error, Result, text};
use crate::git;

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

    pub fn push(&self, repo: &Repo, branch: &str, base: Option<Oid>) -> Result<()> {
        let mut git = repo.git();
        git.args(["push", "--quiet"]);
        // After a squash merge the branch starts again, and the remote's copy holds nothing that the base lacks.
        if let Some((old, base)) = repo.remote_tip(branch).zip(base)
            && repo.has_reached(old, base)?
            && self.still_has(repo, branch)?
        {
            git.arg(format!("--force-with-lease=refs/heads/{branch}:{old}"));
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
