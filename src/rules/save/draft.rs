//! The file as a save would leave it, kept in memory while the real one is left alone.

use serde::{Deserialize, Serialize};

use super::edit::{Call, Edit, Source};
use super::pace::Pace;
use crate::rules::weave::Body;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Draft {
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// How many of them are as they were when [`Self::take_changes`] was last called.
    #[serde(skip)]
    unchanged: usize,
    /// How far it has been written in order from the top. `None` once a write has gone elsewhere.
    written: Option<usize>,
    /// It has been extended with zeros, which may not have been filled yet.
    was_padded: bool,
    /// Its program writes from the top, can't read the rest, and may not hear of a refusal when it cuts that off.
    pub will_be_cut: bool,
    #[serde(skip)]
    pub pace: Option<Pace>,
}

/// What an edit that is adjourned must put back. Bytes that it overwrote or cut off needn't return, since its
/// repeat does the same to them.
pub struct Progress {
    length: usize,
    written: Option<usize>,
}

impl Draft {
    /// Of a file that holds these bytes, whose first `written` the save has written.
    pub fn new(bytes: Vec<u8>, written: Option<usize>, was_padded: bool) -> Self {
        Self {
            written: written.filter(|&written| written <= bytes.len()),
            bytes,
            unchanged: 0,
            was_padded,
            will_be_cut: false,
            pace: None,
        }
    }

    /// The caller has checked the size.
    pub fn apply(&mut self, call: &Call) {
        let length = self.bytes.len();
        let edit = match call.edit {
            // A page may reach past the end, but a mapping never extends a file.
            Edit::Write { offset, data } if call.source == Source::Writeback => {
                let offset = offset.min(length as u64);
                Edit::Write { offset, data: &data[..data.len().min(length - offset as usize)] }
            }
            Edit::Append(data) => Edit::Write { offset: length as u64, data },
            edit => edit,
        };
        self.was_padded |= edit.pads(length as u64);
        edit.apply_to(&mut self.bytes);
        if let Edit::Write { offset: at, .. } | Edit::Truncate(at) | Edit::Allocate { offset: at, .. } = edit {
            self.unchanged = self.unchanged.min(at as usize);
        }
        self.written = match edit {
            Edit::Write { offset, data } => {
                self.written.filter(|&end| end as u64 == offset).map(|end| end + data.len())
            }
            Edit::Truncate(0) => {
                (self.was_padded, self.pace) = (false, None);
                Some(0)
            }
            _ => self.written.map(|end| end.min(self.bytes.len())),
        };
    }

    /// What has been written in order from the top.
    pub fn start(&self) -> Option<&[u8]> {
        self.written.filter(|&end| end > 0).map(|end| &self.bytes[..end])
    }

    /// As [`Self::start`], where old bytes or zeros lie beyond it.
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

    /// The calls that make a file hold it.
    pub fn edits(&self) -> [Edit<'_>; 2] {
        [Edit::Write { offset: 0, data: &self.bytes }, Edit::Truncate(self.bytes.len() as u64)]
    }

    /// From where on the bytes may have changed since the last call.
    pub fn take_changes(&mut self) -> usize {
        std::mem::replace(&mut self.unchanged, self.bytes.len()).min(self.bytes.len())
    }

    pub fn progress(&self) -> Progress {
        Progress { length: self.bytes.len(), written: self.written }
    }

    pub fn go_back(&mut self, Progress { length, written }: Progress) {
        self.bytes.truncate(length);
        (self.written, self.pace) = (written.map(|end| end.min(self.bytes.len())), None);
    }
}
