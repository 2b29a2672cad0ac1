//! Says in words what an event's session did. The page shows these words, and a search finds them.

use crate::rules::{SessionId, text};
use crate::store::journal::{Event, EventKind, TakeBack};

/// The event's path, if it has one, is meant to follow.
pub fn what_was_done(event: &Event, name: impl Fn(SessionId) -> String) -> String {
    let word = event.word.as_str();
    let other = event.other.map(name);
    if let Some(take_back) = event.take_back {
        return what_was_taken_back(take_back, if event.other == Some(event.session) { None } else { other });
    }
    match (event.id.kind, other) {
        (EventKind::Landing, _) => what_landed(word),
        (EventKind::Refusal, _) if event.path.as_ref().is_none_or(|path| path.is_root()) => "was refused".to_owned(),
        (EventKind::Refusal, _) => "was refused on".to_owned(),
        (EventKind::Message, Some(to)) => format!("told {to}"),
        (EventKind::Message, None) => "heard from ortak".to_owned(),
        (EventKind::Note, _) => "left a note on".to_owned(),
        (EventKind::Error, owner) => {
            format!("reported error {}, which went to {}", event.id.row, owner.unwrap_or_default())
        }
        (EventKind::Triage, owner) => {
            let error = event.error.unwrap_or_default().0;
            match (word, owner) {
                ("open", Some(owner)) => format!("gave error {error} to {owner}"),
                ("open", None) => format!("was given error {error} by ortak"),
                (_, Some(_)) => format!("{word} error {error}"),
                (_, None) => format!("had error {error}, which is {word} now"),
            }
        }
        (EventKind::Ruling, Some(owner)) => format!("got a ruling: the error is {owner}'s"),
        (EventKind::Ruling, None) if event.path.is_some() => "got a ruling on".to_owned(),
        (EventKind::Ruling, None) => "got a ruling".to_owned(),
        (EventKind::Publish, _) => format!("published to {}", text::line(word)),
    }
}

fn what_landed(word: &str) -> String {
    let (force, op) = match word.strip_prefix("forced ") {
        Some(op) => ("past the gate, ", op),
        None => ("", word),
    };
    let verb = match op {
        "create" => "created",
        "delete" => "deleted",
        "rename" => "moved a file to",
        "mode" => "changed the mode of",
        "symlink" => "linked",
        "forget" => "had ortak forget the past of",
        _ => "edited",
    };
    format!("{force}{verb}")
}

/// `by` is whoever did it, unless that was the work's own session.
fn what_was_taken_back(take_back: TakeBack, by: Option<String>) -> String {
    let (did, done) = match take_back {
        TakeBack::Undo => ("undid", "undone"),
        TakeBack::Rewind(_) => ("rewound", "rewound"),
        TakeBack::Forward(_) => ("brought back", "brought back"),
        TakeBack::Parked | TakeBack::WasParked | TakeBack::Discarded => ("parked", "parked"),
        TakeBack::Unparked => ("unparked", "unparked"),
        TakeBack::Dropped => ("dropped", "dropped"),
        TakeBack::Settled => ("parked, unparked or dropped", "parked, unparked or dropped"),
    };
    let work = if take_back == TakeBack::Discarded { "work, since dropped," } else { "work" };
    match by {
        Some(by) => format!("had {work} {done} by {by} in"),
        None => format!("{did} {work} in"),
    }
}
