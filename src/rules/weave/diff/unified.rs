//! Writes changes as the hunks of a unified diff.

use std::ops::Range;

use super::Change;

const CONTEXT: usize = 3;

/// Lines come with their endings, and only a side's last line may lack one.
pub fn unified(old: &[&[u8]], new: &[&[u8]], changes: &[Change]) -> Vec<u8> {
    let mut out = Vec::new();
    for hunk in changes.chunk_by(|above, below| below.old.start - above.old.end <= 2 * CONTEXT) {
        let first = &hunk[0];
        let last = &hunk[hunk.len() - 1];
        let before = CONTEXT.min(first.old.start);
        let after = CONTEXT.min(old.len() - last.old.end);
        let old_span = span(first.old.start - before..last.old.end + after);
        let new_span = span(first.new.start - before..last.new.end + after);
        out.extend(format!("@@ -{old_span} +{new_span} @@\n").bytes());
        let mut next = first.old.start - before;
        for change in hunk {
            write(&mut out, b' ', &old[next..change.old.start]);
            write(&mut out, b'-', &old[change.old.clone()]);
            write(&mut out, b'+', &new[change.new.clone()]);
            next = change.old.end;
        }
        write(&mut out, b' ', &old[next..next + after]);
    }
    out
}

fn span(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => format!("{}", lines.start + 1),
        length => format!("{},{length}", lines.start + 1),
    }
}

fn write(out: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        out.push(sign);
        out.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            out.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}
