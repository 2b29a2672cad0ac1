//! The messages that ortak sends by itself about lines: lost, wanted, and come free.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use super::landings::reason;
use crate::engine::roster::Roster;
use crate::rules::gate::Region;
use crate::rules::weave::{Patch, Weave, diff};
use crate::rules::{RepoPath, SessionId, text};

/// For each session that loses lines to a patch which is about to be applied: who is to hear, and what.
pub fn losses(roster: &Roster, weave: &Weave, patch: &Patch, writer: SessionId) -> Vec<(SessionId, String)> {
    let mut lost = BTreeMap::<_, usize>::new();
    let added = LazyCell::new(|| {
        patch.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| line.text.trim_ascii()).collect::<FxHashSet<_>>()
    });
    for hunk in &patch.hunks {
        for (removed, &line) in hunk.removed.iter().zip(&weave.live()[hunk.at..]) {
            // Tidying is still credited to the owner, and so is a formatter's dropping a line.
            let text = removed.text.trim_ascii();
            let is_dropped = || hunk.added.is_empty() && diff::is_significant(text) && !added.contains(text);
            let credit = weave.line(line).uncommitted().map(|mark| mark.credit).filter(|it| it.reformat.is_none());
            let is_loser = |&owner: &SessionId| {
                owner != SessionId::UNKNOWN && owner != writer && (owner != removed.credit.author || is_dropped())
            };
            if let Some(owner) = credit.map(|credit| credit.author).filter(is_loser) {
                *lost.entry(owner).or_default() += 1;
            }
        }
    }
    let notice = |lines| {
        format!(
            "{} changed or removed {} of yours in {}{}\nSee how: ortak catchup {}",
            roster.name(writer),
            text::count(lines, "line"),
            patch.after.path,
            reason(roster.intent(writer).as_deref()),
            patch.after.path.quoted()
        )
    };
    let heirs = lost.into_iter().map(|(owner, lines)| (roster.heir(owner), lines));
    heirs.filter(|&(heir, _)| heir != writer).map(|(heir, lines)| (heir, notice(lines))).collect()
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
