//! The messages that ortak sends by itself about lines: lost, wanted, and come free.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::landings::reason;
use crate::engine::roster::Roster;
use crate::rules::code::Swap;
use crate::rules::gate::{Region, swaps_in};
use crate::rules::weave::{Patch, Weave, diff};
use crate::rules::{RepoPath, SessionId, text};

/// The notices for the sessions that lose lines to a patch which is about to be applied, each with who is to get it.
pub fn losses(roster: &Roster, weave: &Weave, patch: &Patch, writer: SessionId) -> Vec<(SessionId, String)> {
    let mut notices = Vec::new();
    for (owner, lines) in count_lost_lines(weave, patch, writer) {
        let heir = roster.heir(owner);
        if heir == writer {
            continue;
        }
        let deed = match swaps_in(weave, patch).first() {
            Some(Swap { old, new }) => format!("changed {} to {} in", text::line(old), text::line(new)),
            None => "changed or removed".to_owned(),
        };
        let notice = format!(
            "{} {deed} {} of yours in {}{}\nSee how: ortak catchup {}",
            roster.name(writer),
            text::count(lines, "line"),
            patch.after.path,
            reason(roster.intent(writer).as_deref()),
            patch.after.path.quoted()
        );
        notices.push((heir, notice));
    }
    notices
}

/// How many of each other session's uncommitted lines the patch changes or removes.
fn count_lost_lines(weave: &Weave, patch: &Patch, writer: SessionId) -> BTreeMap<SessionId, usize> {
    let mut lost = BTreeMap::new();
    let added = LazyCell::new(|| {
        patch.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| line.text.trim_ascii()).collect::<FxHashSet<_>>()
    });
    for hunk in &patch.hunks {
        for (removed, &line) in hunk.removed.iter().zip(&weave.live()[hunk.at..]) {
            let Some(mark) = weave.line(line).uncommitted() else { continue };
            let owner = mark.credit.author;
            if mark.credit.reformat.is_some() || owner == SessionId::UNKNOWN || owner == writer {
                continue;
            }
            // A removal that is credited to the line's own author is tidying or formatting. That is a loss only if it
            // drops a line that says something.
            if owner == removed.credit.author {
                let text = removed.text.trim_ascii();
                let is_dropped = hunk.added.is_empty() && diff::is_significant(text) && !added.contains(text);
                if !is_dropped {
                    continue;
                }
            }
            *lost.entry(owner).or_default() += 1;
        }
    }
    lost
}

pub fn wanted(roster: &Roster, waiter: SessionId, region: &Region, path: &RepoPath) -> String {
    format!(
        "{} was refused at {} of {path}, which you hold{}\nIf you are done there: ortak release {}",
        roster.name(waiter),
        region.place(),
        reason(roster.intent(waiter).as_deref()),
        path.quoted()
    )
}

pub fn freed(owner: &str, path: &RepoPath) -> String {
    format!(
        "{owner}'s lines in {path} are free now. Read the file again (ortak catchup {}), then redo your change.",
        path.quoted()
    )
}

pub fn interrupted(path: &RepoPath) -> String {
    format!(
        "ortak's daemon died while you were writing {path}, so it may be incomplete.\nSee what got there: ortak log -p --limit 1 {}",
        path.quoted()
    )
}
