//! Plans an append from its bytes alone, so that its cost doesn't grow with the file.

use super::borders::MAX_SLIDE;
use super::revive::RevivalScope;
use super::snapshot::{self, MAX_LINES};
use super::{Author, Body, Patch, Shape, Snapshot, Weave};

impl Weave {
    /// The patch that would add `bytes` at the end of the file. It is [`Self::plan`]'s, except that an append
    /// is never taken for a copy of an earlier revision.
    /// It returns `None` unless the file is text before and after. [`Self::plan`] then needs the whole content.
    pub fn plan_append(&self, bytes: &[u8], author: &Author) -> Option<Patch> {
        let before = self.shape();
        let lines = self.live.len() + memchr::memchr_iter(b'\n', bytes).count();
        if !before.exists || self.byte_len().is_none() || bytes.contains(&0) || lines > MAX_LINES {
            return None;
        }
        // An unterminated last line goes on, and one that stays unterminated ends like the line above it.
        let open = usize::from(before.unterminated > 0);
        let start = self.live.len().checked_sub(open)?;
        let mut tail = match start.checked_sub(1).map(|above| self.text(self.live[above])) {
            Some(above) if above.ends_with(b"\r\n") => b"\r\n".to_vec(),
            _ => b"\n".to_vec(),
        };
        if let Some(&last) = self.live.get(start) {
            let last = self.text(last);
            tail.extend_from_slice(&last[..last.len().saturating_sub(before.unterminated.into())]);
        }
        tail.extend_from_slice(bytes);
        let tail = Snapshot { path: before.path.clone(), mode: Some(before.mode), body: Body::Text(tail) };
        let (Shape { unterminated, .. }, text) = tail.normalized();
        let top = start.saturating_sub(MAX_SLIDE);
        let mut new = self.texts_of(&self.live[top..start]);
        new.extend(snapshot::lines(&tail.body, &text).into_iter().skip(1));
        let hunks = self.hunks(top, self.changes(top, &new), &new, author, RevivalScope::of(author));
        Some(self.patch(hunks, Shape { unterminated, ..before.clone() }, author))
    }
}
