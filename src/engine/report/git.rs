//! The git guard's reports. Each leads with the way forward, and fits a screen.

use std::collections::BTreeSet;
use std::fmt::Write;

use git2::Oid;

use super::landings::{DIFF_BUDGET, History};
use crate::rules::{RepoPath, Result, Revision, SessionId, text};
use crate::store::journal::FileId;

const MAX_FILES: usize = 3;

/// A report shows this many lines of diff for all its files together. git adds a few lines of its own.
const DIFF_LINES: usize = 12;

pub const MIGRATION: &str = "ortak: refused: git can't change how it stores its refs while the checkout is mounted.
Run `ortak unmount --no-publish && cd .`, migrate, then mount again. The refs are as they were.\n";

const COMMIT_YOUR_OWN: &str = "Commit only your own files (git commit -m MESSAGE -- PATH...), or use ortak publish, which also takes your lines out of shared files. git reset -q unstages everything.";

const UNDO_YOUR_OWN: &str = "Take back your own lines with ortak undo, or ortak undo --all; everyone else's stay.";

/// The owners of some work, each with the revision in which it landed, where there is one.
pub type Work = Vec<(SessionId, Option<Revision>)>;

/// Others' work in one file.
pub struct Risk {
    pub file: FileId,
    pub path: RepoPath,
    pub work: Work,
}

/// How far a command has got when it is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The command has done nothing yet.
    Early,
    /// It may have changed files or the index by now.
    Late,
}

/// What a command would do to others' uncommitted work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Harm {
    /// It would take the work out of the files, as a stash does.
    Takes,
    Discards,
    /// It is under way, and would now replace or remove one file.
    Replaces,
    MovesHead(Stage),
    Commits(Stage),
}

impl Risk {
    /// Returns `None` if there is no such work.
    pub fn new(file: FileId, path: &RepoPath, work: Work) -> Option<Self> {
        if work.is_empty() {
            return None;
        }
        Some(Self { file, path: path.clone(), work })
    }

    pub fn revisions(&self) -> Vec<Revision> {
        self.work.iter().filter_map(|(_, rev)| *rev).collect()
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

/// Finishes the sentence "a commit that ...". `maker` made it on the mount, if anyone did.
fn whose(maker: Option<String>) -> String {
    match maker {
        Some(maker) => format!("is {maker}'s"),
        None => "wasn't made by you on this mount".to_owned(),
    }
}

/// The parts of a report that depend on the harm.
struct Wording {
    /// This finishes "git stash would ... uncommitted work of bob".
    effect: &'static str,
    outcome: &'static str,
    way_forward: &'static str,
}

fn wording(command: &str, harm: Harm) -> Wording {
    match harm {
        Harm::Takes if command == "git rebase" => Wording {
            effect: "sweep up",
            outcome: "Nothing was changed.",
            way_forward: "Merge instead (git pull --no-rebase), or rebase in a worktree of your own. With no commits of your own: ortak sync.",
        },
        Harm::MovesHead(Stage::Early) if command == "git bisect" => Wording {
            effect: "move the shared HEAD under",
            outcome: "Nothing was changed.",
            way_forward: "Bisect in a worktree of your own (git worktree add --detach ../bisect), or with --no-checkout.",
        },
        Harm::Takes => Wording {
            effect: "sweep up",
            outcome: "Nothing was changed.",
            way_forward: "Set your own work aside with ortak park or git stash push -- PATH, or take it back with ortak undo --all. To move to a newer commit: ortak sync.",
        },
        Harm::Discards => Wording { effect: "discard", outcome: "Nothing was changed.", way_forward: UNDO_YOUR_OWN },
        Harm::Replaces => Wording {
            effect: "remove",
            outcome: "This file stays, and git may have changed others.",
            way_forward: UNDO_YOUR_OWN,
        },
        Harm::MovesHead(stage) => Wording {
            effect: "move the shared HEAD under",
            outcome: stage.outcome("HEAD hasn't moved."),
            way_forward: "Stay on this branch: ortak publish puts your work on a branch of its own, and ortak sync moves everyone forward.",
        },
        Harm::Commits(stage) => {
            Wording { effect: "commit", outcome: stage.outcome("HEAD hasn't moved."), way_forward: COMMIT_YOUR_OWN }
        }
    }
}

/// The report for a command of `session`'s that would harm others' uncommitted work.
pub fn sweep(history: History, session: SessionId, command: &str, harm: Harm, risks: &[Risk]) -> String {
    let mut owners = BTreeSet::new();
    for risk in risks {
        for (owner, _) in &risk.work {
            owners.insert(history.roster.name(*owner));
        }
    }
    let owners = text::clip(&Vec::from_iter(owners).join(", "), 300);
    let Wording { effect, outcome, way_forward } = wording(command, harm);
    let mut report = format!("{} {effect} uncommitted work of {owners}. {outcome}\n{way_forward}\n", refused(command));
    if session == SessionId::HUMAN {
        report.push_str("A person can go past the guard with: ortak force -- COMMAND\n");
    }
    let shown = &risks[..risks.len().min(MAX_FILES)];
    for risk in shown {
        let budget = DIFF_BUDGET * 2 / 3 / shown.len();
        let landings = history.show(risk.file, &risk.revisions(), &[], Some(budget)).unwrap_or_default().text;
        let room = DIFF_LINES / shown.len();
        let note = match landings.lines().count() {
            0 => ", which differs from HEAD since HEAD moved",
            lines if lines > room => ", in part",
            _ => "",
        };
        let _ = writeln!(report, "In {}{note}:", text::clip(&risk.path.to_string(), 200));
        for line in landings.lines().take(room) {
            let _ = writeln!(report, "{line}");
        }
    }
    if risks.len() > shown.len() {
        let _ = write!(report, "And {}. ", text::count(risks.len() - shown.len(), "more file"));
    }
    report + "For all of someone's work: ortak diff SESSION\n"
}

/// `maker` made the commit on the mount, if anyone did.
pub fn amend(command: &str, maker: Option<String>, stage: Stage) -> String {
    let whose = whose(maker);
    format!(
        "{} rewrite a commit that {whose}. {}\nMake a new one. {COMMIT_YOUR_OWN}\n",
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

/// The report for taking another's entry, which is at `place`. `own` is the place of the caller's newest.
pub fn stash(command: &str, place: usize, maker: Option<String>, own: Option<usize>, stage: Stage) -> String {
    let way = match own {
        Some(own) => format!("Name your own, which is stash@{{{own}}}: git stash pop 'stash@{{{own}}}'"),
        None => "You have no entry. `git stash apply` copies one and leaves it there.".to_owned(),
    };
    format!(
        "{} take stash@{{{place}}}, which {}. {}\n{way}\n",
        refused(command),
        whose(maker),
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
    let whose = whose(maker);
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

/// The report for a change to the last ref that has a commit.
pub fn losing(command: &str, name: &[u8], commit: Oid, maker: Option<String>, stage: Stage) -> String {
    let whose = whose(maker);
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
