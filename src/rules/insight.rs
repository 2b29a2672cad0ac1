//! A prompt or a command line may hold a key, so it is for the person and its own session alone.

use super::SessionId;

/// Whose prompts and command lines a reader may see. By default that is nobody's.
#[derive(Debug, Clone)]
pub enum Insight {
    Everyone,
    Only(Vec<SessionId>),
}

impl Insight {
    pub const NONE: Self = Self::Only(Vec::new());

    pub fn covers(&self, session: SessionId) -> bool {
        match self {
            Self::Everyone => true,
            Self::Only(sessions) => sessions.contains(&session),
        }
    }
}

impl Default for Insight {
    fn default() -> Self {
        Self::NONE
    }
}
