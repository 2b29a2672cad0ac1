//! What a writer is told of a save that was merged, or that can't be.

use std::fmt::Write;

use bstr::ByteSlice;

use super::landings::{DIFF_BUDGET, History};
use crate::rules::weave::{Basis, Body, Clash, Snapshot, Weave, merge};
use crate::rules::{Result, SessionId, text};
use crate::store::journal::FileId;

const MAX_CLASH_LINES: usize = 40;

/// Tells the writer of a merged save which of others' landings its copy lacked, with their diffs.
pub fn beneath(history: History, file: FileId, weave: &Weave, basis: Basis, session: SessionId) -> Result<String> {
    let path = &weave.shape().path;
    let rev = basis.rev;
    let revs: Vec<_> = weave.steps_by_others(session, rev).map(|(rev, _)| rev).collect();
    if revs.is_empty() {
        return Ok(format!("Your save of {path} has landed. Nobody else has changed the file since revision {rev}.\n"));
    }
    let landings = history.show(file, &revs, &[], Some(DIFF_BUDGET))?;
    let mut out = format!(
        "Your save of {path} was made from revision {rev}. It is merged, and now sits on:\n\n{}",
        landings.text
    );
    if !landings.is_whole {
        let _ = writeln!(out, "This is cut short. For all of it: ortak log -p {}", path.quoted());
    }
    Ok(out)
}

/// Both sides of what clashes in a merge, each under its title.
pub fn sides(
    base: &Snapshot,
    [(our_title, ours), (their_title, theirs)]: [(&str, &Snapshot); 2],
    clashes: &[Clash],
) -> String {
    if ours.mode.is_some() && theirs.mode.is_none() {
        return format!("{their_title}: the file is deleted\n{our_title}: it is changed\n");
    }
    if ours.mode.is_none() && theirs.mode.is_some() {
        return format!("{our_title}: the file is deleted\n{their_title}: it is changed\n");
    }
    let their_clashes = merge(base, theirs, ours, false).err().unwrap_or_default();
    side(our_title, ours, clashes) + &side(their_title, theirs, &their_clashes)
}

/// One side's lines in a conflict.
pub fn side(title: &str, content: &Snapshot, clashes: &[Clash]) -> String {
    let Body::Text(bytes) = &content.body else { return format!("{title}: binary content\n") };
    let lines: Vec<_> = bytes.lines_with_terminator().collect();
    let mut out = String::new();
    let mut room = MAX_CLASH_LINES;
    for Clash(place) in clashes {
        let place = place.clone().unwrap_or(0..lines.len());
        if room == 0 {
            return out + "...\n";
        }
        if place.is_empty() {
            let _ = writeln!(out, "{title}, after line {}: deleted", place.start);
        } else {
            let _ = writeln!(out, "{title}, from line {}:", place.start + 1);
        }
        for line in lines.iter().skip(place.start).take(place.len().min(room)) {
            let _ = writeln!(out, "  {}", text::clip(&text::content_line(line), 400));
        }
        room = room.saturating_sub(place.len().max(1));
    }
    out
}
