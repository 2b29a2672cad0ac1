//! The commas between the items of a list, when some items are left out.

use bstr::ByteSlice;
use serde::de::IgnoredAny;

use super::tidy::has_comma;
use super::{Body, LineId, Mark, Snapshot, Weave};

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)).is_ok()
}

/// No string in JSON holds a line's end, so the signs on both sides of one tell whether a comma belongs there.
fn with_commas_mended(text: &[u8]) -> Vec<u8> {
    let (mut mended, mut rest) = (Vec::with_capacity(text.len() + 16), text);
    for line in text.lines_with_terminator() {
        rest = &rest[line.len()..];
        let (words, spacing) = line.split_at(line.trim_ascii_end().len());
        let item = words.strip_suffix(b",").unwrap_or(words);
        let is_between = item.last().is_some_and(|last| !b"[{:".contains(last))
            && rest.trim_ascii_start().first().is_some_and(|next| !b"]},:".contains(next));
        mended.extend_from_slice(if item.trim_ascii().is_empty() { words } else { item });
        mended.extend(is_between.then_some(b','));
        mended.extend_from_slice(spacing);
    }
    mended
}

impl Weave {
    /// A selection of this file's lines, as JSON that parses if the file is that.
    pub(super) fn parsing(&self, mut selection: Snapshot) -> Snapshot {
        if let Body::Text(text) = &mut selection.body
            && matches!(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).trim_ascii_start(), [b'{' | b'[', ..])
            && !is_json(text)
            && matches!(self.current().body, Body::Text(current) if is_json(&current))
            && let Some(mended) = Some(with_commas_mended(text)).filter(|mended| is_json(mended))
        {
            *text = mended;
        }
        selection
    }

    /// The marks that put a comma after a committed line, where a line that is taken comes next.
    pub(super) fn commas_before(&self, is_taken: impl Fn(LineId, &Mark) -> bool) -> Vec<&Mark> {
        let (mut needed, mut comma) = (Vec::new(), None);
        for (id, line) in self.live.iter().map(|&id| (id, self.line(id))) {
            let adds_comma =
                || line.replaces().is_some_and(|old| has_comma(self.text(id)) && !has_comma(self.text(old)));
            match line.uncommitted() {
                Some(mark) if mark.credit.reformat.is_some() => comma = adds_comma().then_some(mark),
                Some(mark) if line.replaces().is_none_or(|old| !self.line(old).in_head) => {
                    needed.extend(comma.take_if(|_| is_taken(id, mark)));
                }
                _ => comma = None,
            }
        }
        needed
    }
}
