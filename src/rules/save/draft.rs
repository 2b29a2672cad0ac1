//! The file as a save would leave it, kept in memory while the real one is left alone.

use serde::{Deserialize, Serialize};

use super::edit::{Edit, EditCall, Source};
use super::pace::Pace;
use crate::rules::weave::Body;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// How many of the bytes are as they were when [`Self::take_changes`] was last called.
    #[serde(skip)]
    unchanged: usize,
    /// How far it has been written in order from the top. It is `None` once a write has gone elsewhere.
    written: Option<usize>,
    /// It has been extended with zeros, which may not have been filled yet.
    was_padded: bool,
    /// Its program writes from the top, can't read the rest, and may not hear of a refusal when it cuts that off.
    pub will_be_cut: bool,
    #[serde(skip)]
    pub pace: Option<Pace>,
}

/// What must be put back when an edit is adjourned. Bytes that the edit overwrote or cut off needn't return, since its
/// repeat does the same to them.
pub struct Progress {
    length: usize,
    written: Option<usize>,
}

impl Draft {
    /// Starts from a file that holds these bytes, of which the save has written the first `written`.
    pub fn new(bytes: Vec<u8>, written: usize) -> Self {
        let written = if written <= bytes.len() { Some(written) } else { None };
        Self { bytes, written, ..Self::default() }
    }

    /// As [`Self::new`], for a file that the save may have extended with zeros.
    pub fn maybe_padded(bytes: Vec<u8>, written: usize) -> Self {
        Self { was_padded: true, ..Self::new(bytes, written) }
    }

    pub fn empty() -> Self {
        Self::new(Vec::new(), 0)
    }

    /// The caller has checked that the result isn't too large.
    pub fn apply(&mut self, call: &EditCall) {
        let length = self.bytes.len();
        let edit = match call.edit {
            // A page may reach past the end, but a mapping never extends a file.
            Edit::Write { offset, data } if call.source == Source::Writeback => {
                let offset = offset.min(length as u64);
                let within_file = data.len().min(length - offset as usize);
                Edit::Write { offset, data: &data[..within_file] }
            }
            Edit::Append(data) => Edit::Write { offset: length as u64, data },
            edit => edit,
        };
        self.was_padded |= edit.pads(length as u64);
        edit.apply_to(&mut self.bytes);
        if let Edit::Write { offset: at, .. } | Edit::Truncate(at) | Edit::Allocate { offset: at, .. } = edit {
            self.unchanged = self.unchanged.min(at as usize);
        }
        match edit {
            Edit::Write { offset, data } if self.written == Some(offset as usize) => {
                self.written = Some(offset as usize + data.len());
            }
            Edit::Write { .. } => self.written = None,
            Edit::Truncate(0) => {
                self.written = Some(0);
                self.was_padded = false;
                self.pace = None;
            }
            _ => self.written = self.written.map(|end| end.min(self.bytes.len())),
        }
    }

    /// The bytes that have been written in order from the top, if there are any.
    pub fn start(&self) -> Option<&[u8]> {
        match self.written {
            Some(end) if end > 0 => Some(&self.bytes[..end]),
            _ => None,
        }
    }

    /// As [`Self::start`], but only where old bytes or zeros lie beyond it.
    pub fn start_before_tail(&self) -> Option<&[u8]> {
        self.start().filter(|start| start.len() < self.bytes.len())
    }

    /// Whether the pace asks for a verdict on the start as it now is.
    pub fn is_due(&mut self) -> bool {
        let start = &self.bytes[..self.written.unwrap_or_default()];
        self.pace.as_mut().is_none_or(|pace| pace.calls_for_verdict(start))
    }

    pub fn is_padded(&self) -> bool {
        self.was_padded && !Body::is_text(&self.bytes)
    }

    /// The edits that make a file hold the draft.
    pub fn edits(&self) -> [Edit<'_>; 2] {
        [Edit::Write { offset: 0, data: &self.bytes }, Edit::Truncate(self.bytes.len() as u64)]
    }

    /// Returns the offset from which the bytes may have changed since the last call.
    pub fn take_changes(&mut self) -> usize {
        let first_changed = self.unchanged.min(self.bytes.len());
        self.unchanged = self.bytes.len();
        first_changed
    }

    pub fn progress(&self) -> Progress {
        Progress { length: self.bytes.len(), written: self.written }
    }

    pub fn go_back(&mut self, progress: Progress) {
        self.bytes.truncate(progress.length);
        self.written = progress.written.map(|end| end.min(self.bytes.len()));
        self.pace = None;
    }
}
