//! What a publish did. This is the `--json` format: a field may be added, and none renamed or removed.

use serde::Serialize;

use super::borrow::Borrowed;
use super::lockfiles::advice;
use super::seal::Moved;
use super::survey::Survey;
use crate::engine::write::Changed;
use crate::rules::{Error, RepoPath, SessionId, text};

#[derive(Default, Serialize)]
pub struct Outcome {
    pub dry_run: bool,
    /// Each comes after those that it is stacked on.
    pub branches: Vec<Shipment>,
    pub left_out: Vec<LeftOut>,
    pub riders: Vec<Rider>,
    /// Others' lines that the branches have taken unasked, since their own lines use them.
    pub borrowed: Vec<Borrowed>,
    /// Others' commits that were found on the branches, and brought into the checkout.
    pub reviews: Vec<Review>,
    /// Each says what was to be pushed or merged, and why it wasn't.
    pub unpushed: Vec<String>,
    /// The commit that `--merge` has made for the shared branch.
    pub merge_commit: Option<String>,
    pub warnings: Vec<String>,
    /// What went wrong without stopping the rest. These go to standard error.
    #[serde(skip)]
    pub errors: Vec<Error>,
    /// The branches that a publish of one task moves, in the order of their names.
    #[serde(skip)]
    pub moved: Vec<Moved>,
}

#[derive(Default, Serialize)]
pub struct Shipment {
    pub branch: String,
    pub task: String,
    pub sessions: Vec<String>,
    /// The branch's tip, which is absent in a dry run.
    pub commit: Option<String>,
    pub subject: String,
    /// The branch that its pull request goes against.
    pub base: Option<String>,
    pub stacked_on: Vec<String>,
    /// The new work. This is empty for a branch that had all of it already.
    pub files: Vec<FileStat>,
    /// All that its pull request shows.
    pub pull_request_files: Vec<FileStat>,
    /// The base and the branches that were merged into it.
    pub merged: Vec<String>,
    /// The files whose conflicts with the base keep it on an older commit of that.
    pub conflicts: Vec<RepoPath>,
    /// What `--run` changed.
    pub regenerated: Vec<RepoPath>,
    /// It has gained a commit.
    #[serde(rename = "changed")]
    pub is_changed: bool,
    pub pushed: bool,
    pub pull_request: Option<String>,
}

/// A file with edits that wait to join a branch.
#[derive(Serialize)]
pub struct Rider {
    pub path: RepoPath,
    pub task: String,
    /// The tasks whose lines the edits lie within.
    pub rides_on: Vec<String>,
}

#[derive(Serialize)]
pub struct Review {
    pub branch: String,
    /// These are oldest first, each as its short name, author and subject.
    pub commits: Vec<String>,
    pub files: Vec<Changed>,
    /// The files whose changes stay on the branch, since they don't fit the checkout.
    pub stayed: Vec<RepoPath>,
    /// The branch had been rebased or amended, and goes on from that.
    pub is_rewrite: bool,
}

#[derive(Clone, Serialize)]
pub struct FileStat {
    pub path: RepoPath,
    /// Where a moved file was.
    pub from: Option<RepoPath>,
    pub op: &'static str,
    pub added: usize,
    pub removed: usize,
    pub binary: bool,
}

#[derive(Serialize)]
pub struct LeftOut {
    pub path: RepoPath,
    pub sessions: Vec<String>,
    pub tasks: Vec<String>,
    pub reason: Reason,
    pub depends_on: Vec<Dependency>,
    /// Where a program has put others' work into the file, this says how to make it without that.
    pub remake: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Depends,
    Conflict,
    TooLarge,
    Generated,
    /// It is a lockfile, and the branch has borrowed a line of its manifest.
    Outdated,
    Ignored,
    Leftover,
    /// It changes the same lines as published work that has been cleaned out of the checkout.
    Parked,
    /// It was ignored, or came from an ignored file, and git's index doesn't have it.
    Withheld,
    /// A folder with a `.git` of its own.
    Repository,
    Excluded,
    Submodule,
    /// Its session wasn't published: a person's, or one whose publish failed.
    Unpublished,
    /// Its session was half way through saving it.
    Unfinished,
}

#[derive(Serialize)]
pub struct Dependency {
    pub session: String,
    pub task: String,
    #[serde(skip)]
    pub task_id: SessionId,
    /// Where that work is, if it has been published.
    pub branch: Option<String>,
    pub path: RepoPath,
    /// The first and last of each stretch, in the file as it is now. This is empty where the file itself was made, moved
    /// or deleted.
    pub lines: Vec<[usize; 2]>,
    /// The names that are needed, where that is why.
    pub names: Vec<String>,
    /// The commit on the shared branch that has the work.
    pub commit: Option<String>,
}

impl Outcome {
    /// Whether work that was meant to ship didn't.
    pub fn is_partial(&self) -> bool {
        !self.unpushed.is_empty() || self.left_out.iter().any(LeftOut::was_meant_to_ship)
    }

    /// Adds what planning one more branch has found.
    pub(super) fn append(&mut self, other: Self) {
        for shipment in other.branches {
            self.branches.retain(|known| known.branch != shipment.branch || known.is_changed);
            if shipment.is_changed || self.branches.iter().all(|known| known.branch != shipment.branch) {
                self.branches.push(shipment);
            }
        }
        for file in other.left_out {
            self.left_out.retain(|known| known.path != file.path || known.tasks != file.tasks);
            self.left_out.push(file);
        }
        self.riders.extend(other.riders);
        self.borrowed.extend(other.borrowed);
        for warning in other.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }
}

impl FileStat {
    pub fn counts(&self) -> (&RepoPath, usize, usize) {
        (&self.path, self.added, self.removed)
    }
}

impl Dependency {
    pub(super) fn new(survey: &Survey, task: SessionId, path: RepoPath) -> Self {
        Self {
            session: survey.owner_name(task).to_owned(),
            task: survey.name(task).to_owned(),
            task_id: task,
            branch: None,
            path,
            lines: Vec::new(),
            names: Vec::new(),
            commit: None,
        }
    }

    fn in_words(&self) -> String {
        let mut spans = Vec::new();
        for &[first, last] in &self.lines {
            spans.push(if first == last { first.to_string() } else { format!("{first}-{last}") });
        }
        let spans = text::clip(&spans.join(", "), 200);
        let what = match (&self.commit, &self.lines[..]) {
            (Some(commit), _) => format!("commit {commit:.7}"),
            (None, _) if !self.names.is_empty() => {
                format!("{} in {}", text::clip(&self.names.join(", "), 200), self.path)
            }
            (None, []) => format!("creation, move or deletion of {}", self.path),
            (None, [[first, last]]) if first == last => format!("work at line {spans}"),
            (None, _) => format!("work at lines {spans}"),
        };
        let place = match &self.branch {
            Some(branch) => format!(" (on {branch})"),
            None if self.task != self.session => format!(" (in the task {})", self.task),
            None => String::new(),
        };
        format!("{}'s {what}{place}", self.session)
    }
}

impl LeftOut {
    pub fn new(survey: &Survey, path: RepoPath, tasks: impl IntoIterator<Item = SessionId>, reason: Reason) -> Self {
        let mut file =
            Self { path, sessions: Vec::new(), tasks: Vec::new(), reason, depends_on: Vec::new(), remake: None };
        for task in tasks {
            file.sessions.push(survey.owner_name(task).to_owned());
            file.tasks.push(survey.name(task).to_owned());
        }
        file
    }

    /// Whether its branch is incomplete without it.
    pub fn was_meant_to_ship(&self) -> bool {
        matches!(self.reason, Reason::Depends | Reason::Conflict | Reason::TooLarge | Reason::Parked | Reason::Outdated)
    }

    /// Says why, in words.
    pub fn explanation(&self) -> String {
        if let Some(remake) = &self.remake {
            let sources: Vec<_> =
                self.depends_on.iter().map(|need| format!("{}'s work in {}", need.session, need.path)).collect();
            let sources =
                if sources.is_empty() { "others' work".to_owned() } else { text::clip(&sources.join(", "), 400) };
            return format!("a program made it from {sources}; {remake}");
        }
        match self.reason {
            Reason::Depends => {
                let needs: Vec<_> = self.depends_on.iter().map(Dependency::in_words).collect();
                return format!("depends on {}", needs.join(", and on "));
            }
            Reason::Conflict => "conflicts with what the base or the branch has there",
            Reason::TooLarge => "that version was too large for the journal to keep, and has changed since",
            Reason::Generated => {
                let session = self.tasks.first().map_or("", String::as_str);
                return format!("generated, and others changed it too; {}", advice(&self.path, session));
            }
            Reason::Outdated => {
                let task = self.tasks.first().map_or("", String::as_str);
                return format!(
                    "it must agree with the dependency that the branch borrows; {}",
                    advice(&self.path, task)
                );
            }
            Reason::Parked => "it changes the same place as parked work; bring that back first with `ortak unpark`",
            Reason::Withheld => {
                let add = format!("git add {}", self.path.quoted());
                return format!("it was ignored, or came from an ignored file; if it holds no secret: {add}");
            }
            Reason::Repository => "a repository of its own; commit the work there with git",
            Reason::Ignored => "ignored now",
            Reason::Leftover => "a temporary file of a refused save; delete it, or change it to have it published",
            Reason::Submodule => "in a submodule; commit it there with git",
            Reason::Excluded => "excluded",
            Reason::Unfinished => "a save of it is still under way, so it counts as it was before that",
            Reason::Unpublished => "no branch took it",
        }
        .to_owned()
    }
}
