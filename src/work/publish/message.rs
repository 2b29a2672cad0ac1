//! What a published commit says.

use bstr::ByteSlice;

use super::branches::{Branches, Open};
use super::outcome::FileStat;
use crate::rules::{RepoPath, text};
use crate::store::journal::{Publish, PublishKind};

const TRAILER: &str = "Ortak-Session: ";

/// This marks a commit of what `--run` changed.
const RUN_TRAILER: &str = "Ortak-Run: ";

/// This marks a commit of borrowed lines, and names their owner.
const LOAN_TRAILER: &str = "Ortak-Lender: ";

/// How many files a summary names.
const NAMED_FILES: usize = 3;

/// An intent's first line is the subject, and the rest is the body.
pub fn of_intent(intent: &str) -> String {
    let intent = text::block(intent.trim().replace("\r\n", "\n"));
    match intent.split_once('\n') {
        Some((subject, body)) => format!("{}\n\n{}", subject.trim(), body.trim()),
        None => intent,
    }
}

pub fn summary(files: &[FileStat]) -> String {
    let verbs = [("create", "Add"), ("delete", "Remove"), ("rename", "Move")];
    let verb = verbs.into_iter().find(|(op, _)| files.iter().all(|file| file.op == *op)).map_or("Update", |it| it.1);
    let named = if files.len() > NAMED_FILES { NAMED_FILES - 1 } else { files.len() };
    let mut names: Vec<_> = files[..named].iter().map(|file| file.path.to_string()).collect();
    if named < files.len() {
        names.push(text::count(files.len() - named, "other file"));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { format!("{verb} {last}") } else { format!("{verb} {} and {last}", names.join(", ")) }
}

/// Returns the whole message, with the trailer that names the session.
pub fn with_trailer(description: &str, session: &str) -> String {
    // git reads trailers from the last paragraph only, so ours joins any that are there.
    let ends_in_trailers = description.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    let gap = if ends_in_trailers { "" } else { "\n" };
    format!("{description}\n{gap}{TRAILER}{session}\n")
}

fn is_trailer(line: &str) -> bool {
    line.split_once(": ").is_some_and(|(key, _)| key.chars().all(|c| c.is_alphanumeric() || c == '-'))
}

pub fn of_run(command: &str, paths: &[RepoPath]) -> String {
    let what = if let [path] = paths { path.to_string() } else { text::count(paths.len(), "file") };
    format!("Regenerate {what}\n\n{RUN_TRAILER}{}", text::line(command))
}

pub fn is_run(message: &[u8]) -> bool {
    message.lines().any(|line| line.starts_with(RUN_TRAILER.as_bytes()))
}

pub fn of_loan(lender: &str, files: &[FileStat]) -> String {
    format!("{} with lines that two branches share\n\n{LOAN_TRAILER}{lender}\n", summary(files))
}

/// Whether it is one of the commits that ortak makes between publishes: a merge, or one of borrowed lines.
pub fn is_a_link(commit: &git2::Commit) -> bool {
    let message = commit.message_bytes();
    (commit.parent_count() > 1 && sessions_in(message).next().is_some())
        || message.lines().any(|line| line.starts_with(LOAN_TRAILER.as_bytes()))
}

/// As [`sessions_in`], also where a squash has quoted the message.
pub fn sessions_quoted_in(message: &[u8]) -> impl Iterator<Item = &[u8]> {
    message.lines().filter_map(|line| line.trim_ascii().strip_prefix(TRAILER.as_bytes()))
}

pub fn sessions_in(message: &[u8]) -> impl Iterator<Item = &[u8]> {
    message.lines().filter_map(|line| line.strip_prefix(TRAILER.as_bytes()))
}

impl Branches<'_> {
    /// Returns what a publish of new work said, without the trailer. Its intent stands in for a commit that is gone.
    fn description_of(&self, row: &Publish) -> Option<String> {
        if row.kind() != PublishKind::Work {
            return None;
        }
        let Some(message) = self.repo.existing(&row.commit).and_then(|commit| self.repo.message(commit).ok()) else {
            return row.details.as_ref()?.intent.as_deref().map(of_intent);
        };
        if is_run(message.as_bytes()) || sessions_in(message.as_bytes()).next().is_none() {
            return None;
        }
        let lines: Vec<_> = message.lines().filter(|line| !line.starts_with(TRAILER)).collect();
        Some(lines.join("\n").trim().to_owned())
    }

    pub fn subject_of(&self, row: &Publish) -> Option<String> {
        Some(self.description_of(row)?.lines().next()?.to_owned())
    }

    /// Returns the subject of the branch's latest work.
    pub fn subject(&self, open: &Open) -> String {
        open.rows.iter().rev().find_map(|row| self.subject_of(row)).unwrap_or_default()
    }

    /// Returns a message for all of the branch's work in one commit.
    pub fn description(&self, open: &Open) -> String {
        let mut parts: Vec<_> = open.rows.iter().filter_map(|row| self.description_of(row)).collect();
        parts.dedup();
        parts.join("\n\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trailer_joins_those_in_the_message() {
        assert_eq!(with_trailer("fix: port", "alice"), "fix: port\n\nOrtak-Session: alice\n");
        assert_eq!(with_trailer("Fix\n\nCloses: 7", "alice"), "Fix\n\nCloses: 7\nOrtak-Session: alice\n");
    }
}
