//! What a publish did. This is the `--json` format: a field may be added, and none renamed or removed.

use serde::Serialize;

use super::lockfiles::advice;
use crate::engine::write::Changed;
use crate::rules::{Error, RepoPath, text};

#[derive(Default, Serialize)]
pub struct Outcome {
    pub dry_run: bool,
    /// Each comes after those that it is stacked on.
    pub branches: Vec<Shipment>,
    pub left_out: Vec<LeftOut>,
    /// Others' commits that were found on the remote's branches, and brought into the checkout.
    pub reviews: Vec<Review>,
    pub warnings: Vec<String>,
    /// What went wrong without stopping the rest. These go to standard error.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

#[derive(Default, Serialize)]
pub struct Shipment {
    pub branch: String,
    pub sessions: Vec<String>,
    /// The branch's tip. Absent in a dry run.
    pub commit: Option<String>,
    pub subject: String,
    /// The branch that its pull request goes against.
    pub base: Option<String>,
    pub stacked_on: Vec<String>,
    /// Empty for a branch that had all the work already.
    pub files: Vec<FileStat>,
    /// The base and the branches that were merged into it.
    pub merged: Vec<String>,
    /// What `--run` changed.
    pub regenerated: Vec<RepoPath>,
    pub pushed: bool,
    pub pull_request: Option<String>,
}

#[derive(Serialize)]
pub struct Review {
    pub branch: String,
    /// Oldest first, each as its short name, author and subject.
    pub commits: Vec<String>,
    pub files: Vec<Changed>,
    /// The remote's branch had been rebased or amended. The one here has become that, and no file has changed.
    pub is_rewrite: bool,
}

#[derive(Serialize)]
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
    pub reason: Reason,
    pub depends_on: Vec<Dependency>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Depends,
    Conflict,
    TooLarge,
    Generated,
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
    /// Where that work is, if it has been published.
    pub branch: Option<String>,
    pub path: RepoPath,
    /// First and last of each stretch, in the file as it is now. Empty where the file itself was made, moved or deleted.
    pub lines: Vec<[usize; 2]>,
}

impl Outcome {
    /// Whether work that was meant to ship didn't.
    pub fn is_partial(&self) -> bool {
        self.left_out
            .iter()
            .any(|file| matches!(file.reason, Reason::Depends | Reason::Conflict | Reason::TooLarge | Reason::Parked))
    }
}

impl LeftOut {
    /// Why, in words.
    pub fn explanation(&self) -> String {
        let needs = self.depends_on.iter().map(|need| {
            let span =
                |&[first, last]: &[usize; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
            let spans = text::clip(&need.lines.iter().map(span).collect::<Vec<_>>().join(", "), 200);
            let what = match need.lines[..] {
                [] => format!("creation, move or deletion of {}", need.path),
                [[first, last]] if first == last => format!("work at line {spans}"),
                _ => format!("work at lines {spans}"),
            };
            format!(
                "{}'s {what}{}",
                need.session,
                need.branch.as_ref().map(|branch| format!(" (on {branch})")).unwrap_or_default()
            )
        });
        match self.reason {
            Reason::Depends => return format!("depends on {}", needs.collect::<Vec<_>>().join(", and on ")),
            Reason::Conflict => "conflicts with what the base or the branch has there",
            Reason::TooLarge => "that version was too large for the journal to keep, and has changed since",
            Reason::Generated => {
                let session = self.sessions.first().map_or("", String::as_str);
                return format!("generated, and others changed it too; {}", advice(&self.path, session));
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
