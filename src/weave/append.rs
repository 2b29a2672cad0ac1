//! Plans an append from its bytes alone, so that its cost doesn't grow with the file.

use super::plan::Search;
use super::snapshot::{self, MAX_LINES};
use super::{Author, Body, Patch, Shape, Snapshot, Weave};

impl Weave {
    /// The patch that would add `bytes` at the end of the file.
    /// `None` unless the file is text before and after; [`Self::plan`] then needs the whole content.
    #[cfg_attr(not(test), expect(dead_code, reason = "the write path does not plan appends yet"))]
    pub fn plan_append(&self, bytes: &[u8], author: &Author) -> Option<Patch> {
        let before = self.shape().clone();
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
        let last = self.live.get(start).map(|&id| self.text(id));
        if let Some(last) = last {
            tail.extend_from_slice(&last[..last.len().saturating_sub(before.unterminated.into())]);
        }
        tail.extend_from_slice(bytes);
        let tail = Snapshot { path: before.path.clone(), mode: Some(before.mode), body: Body::Text(tail) };
        let (Shape { unterminated, .. }, text) = tail.normalized();
        let new = snapshot::lines(&tail.body, &text);
        let kept = usize::from(last.is_some() && last == new.get(1).copied());
        let (old, added) = (start + kept..self.live.len(), &new[1 + kept..]);
        let search = author.behind.map_or(Search::Near, Search::Behind);
        let hunks = Vec::from_iter((!added.is_empty()).then(|| self.hunk(old, added, author, search)));
        let after = Shape { unterminated, ..before.clone() };
        let mut patch = Patch { hunks, before, after, credit: self.own_credit(author) };
        self.assign_credit(&mut patch, author);
        Some(patch)
    }
}
