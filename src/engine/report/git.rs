//! The git guard's reports. Each leads with the way forward, and fits a screen.

use std::fmt::Write;

use git2::Oid;

use super::landings::{DIFF_BUDGET, History};
use crate::rules::{RepoPath, Result, Revision, SessionId, text};
use crate::store::journal::FileId;

const MAX_FILES: usize = 3;

/// For all the files together. git adds a few lines of its own.
const DIFF_LINES: usize = 12;

pub const MIGRATION: &str = "ortak: refused: git can't change how it stores its refs while the checkout is mounted.
Run `ortak unmount --no-publish && cd .`, migrate, then mount again. The refs are as they were.\n";

const COMMIT_YOUR_OWN: &str = "Commit only your own files (git commit -m MESSAGE -- PATH...), or use ortak publish, which also takes your lines out of shared files. git reset -q unstages everything.";

/// Each owner, with the landing where there is one.
pub type Work = Vec<(SessionId, Option<Revision>)>;

/// Others' work in one file.
pub struct Risk {
    pub file: FileId,
    pub path: RepoPath,
    pub work: Work,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The command has done nothing yet.
    Early,
    /// It may have changed files or the index by now.
    Late,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    Takes,
    Discards,
    /// One file, in the middle of a command.
    Replaces,
    MovesHead(Stage),
    Commits(Stage),
}

impl Risk {
    pub fn new(file: FileId, path: &RepoPath, work: Work) -> Option<Self> {
        (!work.is_empty()).then(|| Self { file, path: path.clone(), work })
    }
}

impl Stage {
    fn outcome(self, late: &'static str) -> &'static str {
        if self == Self::Early { "Nothing was changed." } else { late }
    }
}

fn refused(command: &str) -> String {
    format!("ortak: refused: {} would", text::clip(&text::line(command), 50))
}

pub fn sweep(history: History, session: SessionId, command: &str, harm: Harm, risks: &[Risk]) -> String {
    let owners = risks.iter().flat_map(|risk| &risk.work).map(|(owner, _)| history.roster.name(*owner));
    let owners = Vec::from_iter(owners.collect::<std::collections::BTreeSet<_>>());
    let own = "Take back your own lines with ortak undo, or ortak undo --all; everyone else's stay.";
    let (effect, outcome, way) = match harm {
        Harm::Takes if command == "git rebase" => (
            "sweep up",
            "Nothing was changed.",
            "Merge instead (git pull --no-rebase), or rebase in a worktree of your own. With no commits of your own: ortak sync.",
        ),
        Harm::MovesHead(Stage::Early) if command == "git bisect" => (
            "move the shared HEAD under",
            "Nothing was changed.",
            "Bisect in a worktree of your own (git worktree add --detach ../bisect), or with --no-checkout.",
        ),
        Harm::Takes => (
            "sweep up",
            "Nothing was changed.",
            "Set your own work aside with ortak park or git stash push -- PATH, or take it back with ortak undo --all. To move to a newer commit: ortak sync.",
        ),
        Harm::Discards => ("discard", "Nothing was changed.", own),
        Harm::Replaces => ("remove", "This file stays, and git may have changed others.", own),
        Harm::MovesHead(stage) => (
            "move the shared HEAD under",
            stage.outcome("HEAD hasn't moved."),
            "Stay on this branch: ortak publish puts your work on a branch of its own, and ortak sync moves everyone forward.",
        ),
        Harm::Commits(stage) => ("commit", stage.outcome("HEAD hasn't moved."), COMMIT_YOUR_OWN),
    };
    let owners = text::clip(&owners.join(", "), 300);
    let mut report = format!("{} {effect} uncommitted work of {owners}. {outcome}\n{way}\n", refused(command));
    if session == SessionId::HUMAN {
        report.push_str("A person can go past the guard with: ortak force -- COMMAND\n");
    }
    let shown = &risks[..risks.len().min(MAX_FILES)];
    for risk in shown {
        let revs: Vec<_> = risk.work.iter().filter_map(|(_, rev)| *rev).collect();
        let (landings, _) =
            history.landings(risk.file, &revs, &[], Some(DIFF_BUDGET * 2 / 3 / shown.len())).unwrap_or_default();
        let (room, path) = (DIFF_LINES / shown.len(), text::clip(&risk.path.to_string(), 200));
        let note = match landings.lines().count() {
            0 => ", which differs from HEAD since HEAD moved",
            lines if lines > room => ", in part",
            _ => "",
        };
        let _ = writeln!(report, "In {path}{note}:");
        landings.lines().take(room).for_each(|line| _ = writeln!(report, "{line}"));
    }
    let more = risks.len() - shown.len();
    let more = if more > 0 { format!("And {}. ", text::count(more, "more file")) } else { String::new() };
    report + &more + "For all of someone's work: ortak diff SESSION\n"
}

/// `maker` made the commit on the mount, if anyone did.
pub fn amend(command: &str, maker: Option<String>, stage: Stage) -> String {
    let made = maker.map_or("wasn't made by you on this mount".to_owned(), |maker| format!("is {maker}'s"));
    format!(
        "{} rewrite a commit that {made}. {}\nMake a new one. {COMMIT_YOUR_OWN}\n",
        refused(command),
        stage.outcome("HEAD hasn't moved.")
    )
}

pub fn reversal(command: &str, paths: &[RepoPath]) -> String {
    format!(
        "{} undo committed changes to {}, since the index or the file is older than HEAD. HEAD hasn't moved.
Bring the index up to date with `git reset -q`, and a file that is out of date with `git restore PATH`. Then commit your own files by name.\n",
        refused(command),
        some_paths(paths)
    )
}

/// The other's entry comes with its maker, if it was made on the mount. `own` is the place of the caller's newest.
pub fn stash(command: &str, (place, maker): (usize, Option<String>), own: Option<usize>, stage: Stage) -> String {
    let whose = maker.map_or("wasn't made by you on this mount".to_owned(), |maker| format!("is {maker}'s"));
    let way = own.map_or("You have no entry. `git stash apply` copies one and leaves it there.".to_owned(), |own| {
        format!("Name your own, which is stash@{{{own}}}: git stash pop 'stash@{{{own}}}'")
    });
    format!(
        "{} take stash@{{{place}}}, which {whose}. {}\n{way}\n",
        refused(command),
        stage.outcome("The entry stays.")
    )
}

pub fn deletion(command: &str, what: &str) -> String {
    format!(
        "{} delete {what}. It stays.\nUse git's own commands to tidy the repository, or ask the person you work for.\n",
        refused(command)
    )
}

/// `maker` made the commit on the mount, if anyone did.
pub fn dropping(command: &str, commit: Oid, maker: Option<String>, stage: Stage) -> String {
    let whose = maker.map_or("wasn't made by you on this mount".to_owned(), |maker| format!("is {maker}'s"));
    let mend = match stage {
        Stage::Early => "",
        Stage::Late if command == "git rebase" => "\nEnd this rebase with `git rebase --abort`, and merge instead.",
        Stage::Late => {
            "\ngit may have changed files or the index. `git status` shows that, and `git restore -SW PATH` puts one back."
        }
    };
    format!(
        "{} take commit {commit:.7} off the shared branch, and that {whose}. {}
To undo a change of your own, use `git revert COMMIT`. Leave another's commit to its maker or to a person.{mend}\n",
        refused(command),
        stage.outcome("The branch hasn't moved.")
    )
}

/// For a change to the last ref that has a commit.
pub fn losing(command: &str, name: &[u8], commit: Oid, maker: Option<String>, stage: Stage) -> String {
    let whose = maker.map_or("wasn't made by you on this mount".to_owned(), |maker| format!("is {maker}'s"));
    format!(
        "{} lose commit {commit:.7}, which {whose}: no other branch or tag has it once {} is changed. {}
Leave it to its maker or to a person, or keep the commit under another name first: git branch NAME {commit:.12}\n",
        refused(command),
        text::clip(&text::line(name), 200),
        stage.outcome("That ref stays.")
    )
}

/// A message about a commit that has left a branch. `kept` is the ref that has it now.
pub fn dropped(branch: &[u8], commit: Oid, maker: Option<String>, kept: Result<String>) -> String {
    let whose = maker.map_or(String::new(), |maker| format!(", which {maker} made,"));
    let kept = match kept {
        Ok(name) => format!("It is kept as {name}."),
        Err(error) => format!("`git gc` may destroy it, since ortak couldn't keep it: {error}."),
    };
    format!(
        "Commit {commit:.7}{whose} has been taken off the branch {}. {kept} To bring it back with the commits before it, run this on that branch: git merge {commit:.12}",
        text::line(branch)
    )
}

/// A message about a commit that has taken in someone's uncommitted lines.
pub fn committed(commit: Oid, owner: &str, paths: &[RepoPath]) -> String {
    format!(
        "Commit {commit:.7} has taken in uncommitted lines of {owner}'s in {}, and ortak didn't see {owner} make it. \
         If that wasn't meant, a person can take it back while it is the newest commit, and the files stay as they are: git reset {commit:.12}~",
        some_paths(paths)
    )
}

fn some_paths(paths: &[RepoPath]) -> String {
    let names: Vec<_> = paths.iter().take(MAX_FILES).map(|path| text::clip(&path.to_string(), 200)).collect();
    let more = paths.len() - names.len();
    let more = if more > 0 { format!(" and {}", text::count(more, "more file")) } else { String::new() };
    names.join(", ") + &more
}

pub fn setting(command: &str, key: &str) -> String {
    format!(
        "{} change git's {} for everyone in this checkout. It stays as it was.
For one command of your own, use `git -c KEY=VALUE`. Otherwise ask the person you work for.\n",
        refused(command),
        text::clip(&text::line(key), 100)
    )
}

pub fn garbling(command: &str, path: &RepoPath) -> String {
    format!(
        "{} leave {path} unreadable for git. It stays as it was.\nUse git's own commands, such as `git config` and `git update-ref`.\n",
        refused(command)
    )
}

pub fn moving_away(command: &str, agents: &[&str], session: SessionId) -> String {
    let way = match session {
        SessionId::HUMAN => "Wait until they have finished, or go past the guard with: ortak force -- COMMAND",
        _ => "Ask the person you work for.",
    };
    format!("{} move .git away under {}. It stays.\n{way}\n", refused(command), text::clip(&agents.join(", "), 300))
}
