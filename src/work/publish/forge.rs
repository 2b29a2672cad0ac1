//! Words the command that opens a pull request. It runs as printed, with no terminal to ask questions on.

use super::outcome::Shipment;
use super::repo::Repo;
use super::survey::Survey;
use crate::rules::text;

/// A remote's URL, taken apart.
#[derive(PartialEq)]
struct Address {
    host: String,
    /// The owner and the name, such as `me/app`.
    project: String,
}

pub struct Forge {
    /// Where the branches are pushed.
    own: Address,
    /// They are pushed to a fork.
    is_fork: bool,
    /// Where the pull requests go, if that is another project on a forge.
    upstream: Option<Address>,
}

impl Repo<'_> {
    /// Returns the URL as the user wrote it, before any `insteadOf`.
    pub fn url_of(&self, remote: &str) -> Option<String> {
        self.setting(&format!("remote.{remote}.url")).or_else(|| self.setting(&format!("remote.{remote}.pushurl")))
    }

    /// Splits a name such as `origin/main` into its remote and its branch.
    pub fn on_remote(&self, name: &str) -> Option<(String, String)> {
        let (remote, branch) = name.split_once('/')?;
        self.url_of(remote)?;
        self.reference(&format!("refs/remotes/{name}"))?;
        Some((remote.to_owned(), branch.to_owned()))
    }
}

impl Forge {
    /// Returns `None` for a remote that is no forge.
    pub fn find(repo: &Repo, survey: &Survey) -> Option<Self> {
        let own_url = repo.url_of(&repo.remote())?;
        let followed = survey.head_branch.as_ref().and_then(|branch| repo.upstream_of(branch));
        let upstream_url = repo.url_of(&followed.map_or("origin".to_owned(), |(remote, _)| remote));
        Self::between(&own_url, upstream_url.as_deref())
    }

    fn between(own_url: &str, upstream_url: Option<&str>) -> Option<Self> {
        let own = address(own_url)?;
        let upstream = upstream_url.and_then(address);
        let is_fork = upstream_url.is_some() && upstream.as_ref() != Some(&own);
        Some(Self { own, is_fork, upstream: if is_fork { upstream } else { None } })
    }

    /// `root` is the base beneath all tasks' branches. A host that doesn't say what it is gets GitHub's command.
    pub fn pull_request(&self, shipment: &Shipment, root: Option<String>) -> String {
        // A pull request can't go against a branch that only the fork has.
        let base = if self.is_fork { root } else { shipment.base.clone() };
        let owner = self.own.project.split('/').next().unwrap_or_default();
        let branch = shipment.branch.clone();
        let head = if self.is_fork { format!("{owner}:{branch}") } else { branch.clone() };
        let project = self.upstream.as_ref().map(|it| it.project.clone());
        let title = Some(shipment.subject.clone());
        let empty = Some(String::new());
        if self.is_on(&["gitlab"]) {
            let fork = if self.is_fork { Some(self.own.project.clone()) } else { None };
            let flags = [("source-branch", Some(branch)), ("target-branch", base), ("title", title), ("head", fork)];
            format!("glab mr create{}{} --yes", words(flags), words([("repo", project), ("description", empty)]))
        } else if self.is_on(&["gitea", "forgejo", "codeberg"]) {
            let flags =
                [("head", Some(head)), ("base", base), ("title", title), ("repo", project), ("description", empty)];
            format!("tea pr create{}", words(flags))
        } else {
            let project = self.upstream.as_ref().map(|it| format!("{}/{}", it.host, it.project));
            let flags = [("head", Some(head)), ("base", base), ("title", title), ("repo", project), ("body", empty)];
            format!("gh pr create{}", words(flags))
        }
    }

    fn is_on(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.own.host.contains(name))
    }
}

fn words<const N: usize>(flags: [(&str, Option<String>); N]) -> String {
    let mut words = String::new();
    for (flag, value) in flags {
        match value.as_deref() {
            Some("") => words += &format!(" --{flag} ''"),
            Some(value) => words += &format!(" --{flag} {}", text::shell_word(value.as_bytes())),
            None => {}
        }
    }
    words
}

/// Takes apart a URL, or `user@host:path`. A local path has no address.
fn address(url: &str) -> Option<Address> {
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => url.split_once(':').filter(|(before, _)| !before.contains('/'))?,
    };
    let host = authority.rsplit('@').next()?.split(':').next().filter(|host| !host.is_empty())?;
    let path = path.trim_matches('/');
    Some(Address { host: host.to_ascii_lowercase(), project: path.strip_suffix(".git").unwrap_or(path).to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn command(own: &str, upstream: &str) -> Option<String> {
        let base = Some("task/lower".to_owned());
        let shipment = Shipment { branch: "task/a".into(), subject: "a $b".into(), base, ..Shipment::default() };
        Some(Forge::between(own, Some(upstream))?.pull_request(&shipment, Some("main".into())))
    }

    #[test]
    fn each_forge_gets_its_own_command() {
        let on = |url| command(url, url);
        assert_eq!(
            on("git@github.com:gitlab/x.git").unwrap(),
            "gh pr create --head task/a --base task/lower --title 'a $b' --body ''"
        );
        assert!(on("https://me@gitlab.example.com/x").unwrap().starts_with("glab mr create --source-branch task/a"));
        assert!(on("ssh://git@codeberg.org/x").unwrap().starts_with("tea pr create --head task/a --base task/lower"));
        assert_eq!((on("../github:x"), on("file:///srv/gitea")), (None, None));
    }

    #[test]
    fn a_fork_names_its_owner_and_the_project_that_it_came_from() {
        assert_eq!(
            command("git@github.com:me/app.git", "https://github.com/them/app").unwrap(),
            "gh pr create --head me:task/a --base main --title 'a $b' --repo github.com/them/app --body ''"
        );
        assert!(command("git@github.com:me/app.git", "https://github.com/me/app").unwrap().contains("--head task/a"));
    }
}
