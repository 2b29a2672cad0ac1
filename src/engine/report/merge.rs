//! What a writer is told of a save that was merged, or that can't be.

use std::fmt::Write;

use bstr::ByteSlice;

use super::landings::{DIFF_BUDGET, History};
use crate::rules::weave::{Basis, Body, Clash, Snapshot, Weave, merge};
use crate::rules::{Result, SessionId, text};
use crate::store::journal::FileId;

const MAX_CLASH_LINES: usize = 40;

/// Others' landings that a copy lacked, with their diffs.
pub fn beneath(history: History, file: FileId, weave: &Weave, basis: Basis, session: SessionId) -> Result<String> {
    let revs: Vec<_> = weave.steps_by_others(session, basis.rev).map(|(rev, _)| rev).collect();
    let (landings, is_whole) = history.landings(file, &revs, &[], Some(DIFF_BUDGET))?;
    let (path, rev) = (&weave.shape().path, basis.rev);
    let rest = if is_whole {
        String::new()
    } else {
        format!("This is cut short. For all of it: ortak log -p {}\n", path.quoted())
    };
    Ok(match revs.is_empty() {
        true => format!("Your save of {path} has landed. Nobody else has changed the file since revision {rev}.\n"),
        false => format!(
            "Your save of {path} was made from revision {rev}. It is merged, and now sits on:\n\n{landings}{rest}"
        ),
    })
}

/// Both sides of what clashes in a merge, each under its title.
pub fn sides(
    base: &Snapshot,
    [(our_title, ours), (their_title, theirs)]: [(&str, &Snapshot); 2],
    clashes: &[Clash],
) -> String {
    let [ours_now, theirs_now] = [ours, theirs].map(|side| side.mode.is_some());
    if ours_now != theirs_now {
        let [deleter, changer] = if ours_now { [their_title, our_title] } else { [our_title, their_title] };
        return format!("{deleter}: the file is deleted\n{changer}: it is changed\n");
    }
    let their_clashes = merge(base, theirs, ours, false).err().unwrap_or_default();
    side(our_title, ours, clashes) + &side(their_title, theirs, &their_clashes)
}

/// One side's lines in a conflict.
pub fn side(title: &str, content: &Snapshot, clashes: &[Clash]) -> String {
    let Body::Text(bytes) = &content.body else { return format!("{title}: binary content\n") };
    let lines: Vec<_> = bytes.lines_with_terminator().collect();
    let (mut out, mut room) = (String::new(), MAX_CLASH_LINES);
    for Clash(place) in clashes {
        let place = place.clone().unwrap_or(0..lines.len());
        if room == 0 {
            return out + "...\n";
        } else if place.is_empty() {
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
