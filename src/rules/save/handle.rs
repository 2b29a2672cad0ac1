//! One open of a file for writing.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::edit::{Access, HandleId, SaveId};
use crate::rules::{Error, SessionId};

/// The part that a handle has in the inode's saves.
#[derive(Debug, Serialize, Deserialize)]
pub enum Part {
    Idle,
    In(SaveId),
    /// Its save was refused, and every later call through it fails with this error.
    Refused(Error),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Handle {
    pub id: HandleId,
    pub session: SessionId,
    pub access: Access,
    pub part: Part,
    /// Other sessions' opens wait for it.
    pub has_turn: bool,
    /// The other session that began to rename, replace or delete the file just after this was opened. An older handle
    /// is a logger's, which follows its file.
    pub intruder: Option<SessionId>,
    /// This is `None` only on the way from one daemon to the next.
    #[serde(skip)]
    pub opened: Option<Instant>,
}

impl Handle {
    pub fn new(id: HandleId, session: SessionId, access: Access, now: Instant) -> Self {
        Self { id, session, access, part: Part::Idle, has_turn: false, intruder: None, opened: Some(now) }
    }

    pub fn save(&self) -> Option<SaveId> {
        match self.part {
            Part::In(save) => Some(save),
            Part::Idle | Part::Refused(_) => None,
        }
    }

    pub fn is_in(&self, save: SaveId) -> bool {
        self.save() == Some(save)
    }

    pub fn open_for(&self, now: Instant) -> Duration {
        self.opened.map_or(Duration::ZERO, |opened| now - opened)
    }

    pub fn refuse(&mut self, error: &Error) {
        self.part = Part::Refused(error.clone());
        self.has_turn = false;
    }
}
