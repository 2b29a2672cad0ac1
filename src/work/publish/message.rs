//! What a published commit says.

use bstr::ByteSlice;

use super::outcome::FileStat;
use super::requests::Survey;
use crate::rules::{RepoPath, SessionId, text};

const TRAILER: &str = "Ortak-Session: ";

/// Marks a commit of what `--run` changed.
const RUN_TRAILER: &str = "Ortak-Run: ";

/// Marks a commit of borrowed lines, and names their owner.
const LOAN_TRAILER: &str = "Ortak-Lender: ";

/// How many files a summary names.
const NAMED_FILES: usize = 3;

/// The subject and body: what was given, else the sessions' intents, else a summary of the files.
pub fn describe(survey: &Survey, group: &[SessionId], given: Option<&str>, files: &[FileStat]) -> String {
    if let Some(given) = given {
        return given.trim().to_owned();
    }
    let intents = group
        .iter()
        .filter_map(|&id| survey.author(id)?.intent.as_deref())
        .map(str::trim)
        .filter(|intent| !intent.is_empty());
    let (subjects, bodies): (Vec<_>, Vec<_>) =
        intents.map(|intent| intent.split_once('\n').unwrap_or((intent, ""))).unzip();
    if subjects.is_empty() {
        return summary(files);
    }
    let subject = subjects.iter().map(|subject| subject.trim()).collect::<Vec<_>>().join("; ");
    let bodies = bodies.into_iter().map(str::trim).filter(|body| !body.is_empty());
    text::block([&subject[..]].into_iter().chain(bodies).collect::<Vec<_>>().join("\n\n").replace("\r\n", "\n"))
}

fn summary(files: &[FileStat]) -> String {
    let is_all = |op| files.iter().all(|file| file.op == op);
    let verbs = [("create", "Add"), ("delete", "Remove"), ("rename", "Move")];
    let verb = verbs.into_iter().find(|(op, _)| is_all(*op)).map_or("Update", |(_, verb)| verb);
    let named = if files.len() > NAMED_FILES { NAMED_FILES - 1 } else { files.len() };
    let mut names: Vec<_> = files[..named].iter().map(|file| file.path.to_string()).collect();
    if named < files.len() {
        names.push(text::count(files.len() - named, "other file"));
    }
    let last = names.pop().unwrap_or_default();
    if names.is_empty() { format!("{verb} {last}") } else { format!("{verb} {} and {last}", names.join(", ")) }
}

/// The whole message, with a trailer for each session.
pub fn with_trailers(description: &str, sessions: &[String]) -> String {
    let is_trailer =
        |line: &str| line.split_once(": ").is_some_and(|(key, _)| key.chars().all(|c| c.is_alphanumeric() || c == '-'));
    // git reads trailers from the last paragraph only, so ours join any that are there.
    let ends_in_trailers = description.rsplit_once("\n\n").is_some_and(|(_, last)| last.lines().all(is_trailer));
    let trailers: String = sessions.iter().flat_map(|name| [TRAILER, name, "\n"]).collect();
    format!("{description}\n{}{trailers}", if ends_in_trailers { "" } else { "\n" })
}

pub fn of_run(command: &str, paths: &[RepoPath], sessions: &[String]) -> String {
    let what = if let [path] = paths { path.to_string() } else { text::count(paths.len(), "file") };
    with_trailers(&format!("Regenerate {what}\n\n{RUN_TRAILER}{}", text::line(command)), sessions)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_trailer_joins_those_in_the_message() {
        let alice = ["alice".to_owned()];
        assert_eq!(with_trailers("fix: port", &alice), "fix: port\n\nOrtak-Session: alice\n");
        assert_eq!(with_trailers("Fix\n\nCloses: 7", &alice), "Fix\n\nCloses: 7\nOrtak-Session: alice\n");
    }
}
