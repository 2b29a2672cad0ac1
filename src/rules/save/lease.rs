//! For how long a save counts as going on. A program that has stopped half way looks just like one that is slow.

use std::time::Instant;

use crate::rules::LIMITS;

/// A save's claim on its file, which each of its edits renews. The default one has run out.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lease {
    last_edit: Option<Instant>,
    /// The time of its last edit, flush or sync.
    last_call: Option<Instant>,
}

impl Lease {
    pub(super) fn new(now: Instant) -> Self {
        Self { last_edit: Some(now), last_call: Some(now) }
    }

    /// A flush shows that the release may follow. It doesn't renew the lease, because a shell that holds a file open
    /// flushes it for every command that it starts.
    pub(super) fn note_flush(&mut self, now: Instant) {
        self.last_call = Some(now);
    }

    /// Whether the save still keeps other sessions out, and what it has written still counts as half of a file.
    pub fn is_live(&self, now: Instant) -> bool {
        self.last_edit.is_some_and(|last_edit| now - last_edit < LIMITS.save_lease)
    }

    /// The time up to which the save's end is worth waiting for, unless its program makes another call.
    pub(super) fn end_expected_by(&self, now: Instant) -> Instant {
        match self.last_call {
            Some(last_call) => last_call + LIMITS.turn_wait,
            None => now,
        }
    }
}
