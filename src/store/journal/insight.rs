//! Keeps the prompts and command lines that a reader may not see out of a query's answer.

use crate::rules::Insight;

impl Insight {
    /// Makes the SQL for a row's `command`, which is NULL unless the row's `session` is covered.
    pub(super) fn command_column(&self) -> String {
        self.guarded("command")
    }

    /// Makes the SQL for why a landing was made: its note, or else the prompt that it was made for.
    pub(super) fn reason_column(&self) -> String {
        format!("coalesce(note, {})", self.guarded("iif(intent_is_prompt, intent, NULL)"))
    }

    fn guarded(&self, value: &str) -> String {
        let Self::Only(sessions) = self else { return value.to_owned() };
        let list: Vec<_> = sessions.iter().map(|session| session.0.to_string()).collect();
        format!("iif(session IN ({}), {value}, NULL)", list.join(","))
    }
}
