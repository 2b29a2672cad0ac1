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

    /// SQL for a row's `command`, which is NULL unless the row's `session` is covered.
    pub fn command_column(&self) -> String {
        self.guarded("command")
    }

    /// SQL for why a landing was made: its note, or else the prompt that it was made for.
    pub fn reason_column(&self) -> String {
        format!("coalesce(note, {})", self.guarded("iif(intent_is_prompt, intent, NULL)"))
    }

    fn guarded(&self, value: &str) -> String {
        let Self::Only(sessions) = self else { return value.to_owned() };
        let list: Vec<_> = sessions.iter().map(|session| session.0.to_string()).collect();
        format!("iif(session IN ({}), {value}, NULL)", list.join(","))
    }
}

impl Default for Insight {
    fn default() -> Self {
        Self::NONE
    }
}
