//! What a hook tells ortak, and what it gets back.

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::delivery::Receipt;
use super::evidence::{Read, Recorded};
use crate::engine::ledger::Excerpt;
use crate::rules::RepoPath;
use crate::system::caller::{Harness, ToolCall};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Hook {
    pub harness: Harness,
    /// The harness's id for the conversation that the user started.
    pub conversation: String,
    pub subagent: Option<String>,
    /// If that subagent is a member of a team, this is what the team calls it.
    pub teammate: Option<String>,
    pub event: Event,
    /// The latest results that the harness's transcript shows the model to have got, oldest first.
    pub recorded: Vec<Recorded>,
    /// A part of the payload that had a shape which ortak doesn't know, and was left out.
    pub unknown_shape: Option<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The context is new, cleared or compacted.
    Start,
    /// The user has sent this prompt.
    Prompt(String),
    /// A tool call is about to run.
    Before {
        call: ToolCall,
        /// The old text of an edit or a patch.
        quotes: Vec<Excerpt>,
        /// The files that a patch would leave, where no hook would follow its refusal.
        outcomes: Vec<Outcome>,
        /// Whether the answer reaches the model.
        is_heard: bool,
        /// A script that the model wrote makes the call, and gets its result.
        is_scripted: bool,
    },
    /// A tool call has ended.
    After {
        /// The call's id, or `None` if all the calls that were under way have ended.
        call: Option<String>,
        read: Option<Read>,
        /// What the model gets from any other tool, after the harness has cut it. It may hold a report already.
        output: String,
        /// The harness has yet to cut that output, so only its transcript will say what the model got.
        may_be_cut: bool,
        /// What those tools were asked.
        request: String,
        /// Whether the answer reaches the model.
        is_heard: bool,
        /// Whether the call failed, or its command exited with an error, where the harness says.
        has_failed: Option<bool>,
    },
    /// Codex asks to try a patch again outside its sandbox, as it does when a write fails.
    Retry,
    /// The turn is over, unless the harness can be told to go on and there is a refusal to hear of.
    Stop { can_go_on: bool },
    /// The conversation is over. So is the session, unless the harness goes on with another.
    End { goes_on: bool },
}

impl Event {
    /// Whether the answer reaches the model, and may hold more than a refusal.
    pub(super) fn takes_any_news(&self) -> bool {
        match self {
            Self::Start | Self::Prompt(_) => true,
            Self::Before { is_heard, .. } | Self::After { is_heard, .. } => *is_heard,
            Self::Retry | Self::Stop { .. } | Self::End { .. } => false,
        }
    }
}

/// A file's new content, or `None` if it is deleted.
pub type Outcome = (RepoPath, Option<BString>);

#[derive(Default, Serialize, Deserialize)]
pub struct Answer {
    /// What the model is to be told, if anything.
    pub news: String,
    /// The mount would refuse the call that is about to run.
    pub is_futile: bool,
    /// The hook sends this back once it has passed the news on.
    pub receipt: Option<Receipt>,
}
