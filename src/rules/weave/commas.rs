//! Puts right the commas between the items of a list, when some items are left out.

use bstr::ByteSlice;
use serde::de::IgnoredAny;

use super::tidy::has_comma;
use super::{Body, LineId, Mark, Snapshot, Weave};

fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text)
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(without_byte_order_mark(text)).is_ok()
}

/// No string in JSON holds a line's end, so the signs on both sides of one tell whether a comma belongs there.
fn with_commas_mended(text: &[u8]) -> Vec<u8> {
    let mut mended = Vec::with_capacity(text.len() + 16);
    let mut rest = text;
    for line in text.lines_with_terminator() {
        rest = &rest[line.len()..];
        let (words, spacing) = line.split_at(line.trim_ascii_end().len());
        let item = words.strip_suffix(b",").unwrap_or(words);
        let is_between_items = item.last().is_some_and(|last| !b"[{:".contains(last))
            && rest.trim_ascii_start().first().is_some_and(|next| !b"]},:".contains(next));
        mended.extend_from_slice(if item.trim_ascii().is_empty() { words } else { item });
        if is_between_items {
            mended.push(b',');
        }
        mended.extend_from_slice(spacing);
    }
    mended
}

impl Weave {
    /// Mends the commas in a selection of this file's lines, if the file is valid JSON and that makes the selection
    /// valid too.
    pub(super) fn parsing(&self, mut selection: Snapshot) -> Snapshot {
        if let Body::Text(text) = &mut selection.body
            && matches!(without_byte_order_mark(text).trim_ascii_start(), [b'{' | b'[', ..])
            && !is_json(text)
            && matches!(self.current().body, Body::Text(current) if is_json(&current))
        {
            let mended = with_commas_mended(text);
            if is_json(&mended) {
                *text = mended;
            }
        }
        selection
    }

    /// Lists the marks that put a comma after a committed line, where a line that is taken comes next.
    pub(super) fn commas_before(&self, is_taken: impl Fn(LineId, &Mark) -> bool) -> Vec<&Mark> {
        let mut needed = Vec::new();
        let mut comma_above = None;
        for &id in &self.live {
            let line = self.line(id);
            match line.uncommitted() {
                Some(mark) if mark.credit.reformat.is_some() => {
                    let adds_comma =
                        line.replaces().is_some_and(|old| has_comma(self.text(id)) && !has_comma(self.text(old)));
                    comma_above = if adds_comma { Some(mark) } else { None };
                }
                Some(mark) if line.replaces().is_none_or(|old| !self.line(old).in_head) => {
                    if let Some(comma) = comma_above
                        && is_taken(id, mark)
                    {
                        needed.push(comma);
                        comma_above = None;
                    }
                }
                _ => comma_above = None,
            }
        }
        needed
    }
}
