//! One hook's answer: refusals first, then errors, then as many messages as there is room for.

use super::briefing::briefing;
use super::delivery::Receipt;
use super::event::Answer;
use crate::engine::live::Live;
use crate::engine::refusal::{Delivery, UntoldRefusal};
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::system::caller::{ProcessId, ToolCall};
use crate::work::team::errors::ErrorInfo;
use crate::work::team::messages::{Mail, unread};

/// Claude Code and Codex deliver 9,000 characters whole.
const ROOM: usize = 8900;

/// The most characters that one list of paths may take.
const MAX_LIST: usize = 250;

pub struct News {
    session: SessionId,
    /// The tool calls that were under way until this hook.
    pub calls: Vec<ToolCall>,
    text: String,
    /// What the text tells of.
    delivery: Delivery,
}

/// Whether the model has the whole report already, from the refused program's stderr.
pub fn is_in(refused: &UntoldRefusal, output: &str) -> bool {
    refused.report.lines().all(|line| output.contains(line.trim()))
}

fn list<'a>(paths: impl IntoIterator<Item = &'a RepoPath>) -> String {
    let names: Vec<_> = paths.into_iter().map(RepoPath::to_string).collect();
    if names.is_empty() { "none".to_owned() } else { text::clip(&names.join(", "), MAX_LIST) }
}

impl News {
    pub fn new(session: SessionId, calls: Vec<ToolCall>) -> Self {
        Self { session, calls, text: String::new(), delivery: Delivery::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// Whether a shell command was under way besides the tool call with this id.
    pub fn has_command_besides(&self, id: &str) -> bool {
        self.calls.iter().any(|call| call.command.is_some() && call.id != id)
    }

    pub fn has_call_writing(&self, path: &RepoPath) -> bool {
        self.calls.iter().any(|call| call.writes.contains(path))
    }

    /// Gives the news to this hook to carry.
    pub fn send(self, live: &Live, hook: ProcessId) -> Answer {
        if self.text.is_empty() {
            return Answer::default();
        }
        live.refusals.untold.of(self.session).send(hook, self.delivery);
        Answer { news: self.text.trim_end().to_owned(), is_futile: false, receipt: Some(Receipt(self.session)) }
    }

    /// Makes what has been added so far news again, for an answer that may never reach the model.
    pub fn keep_untold(&mut self, live: &Live) {
        live.refusals.untold.of(self.session).put_back(std::mem::take(&mut self.delivery));
    }

    pub fn add_briefing_if_due(&mut self, live: &Live) {
        let mut pending = live.refusals.untold.of(self.session);
        if !std::mem::take(&mut pending.needs_briefing) {
            return;
        }
        pending.known_errors.clear();
        drop(pending);
        self.delivery.has_briefing = true;
        self.add(briefing(live, self.session));
    }

    pub fn add(&mut self, part: String) {
        self.text.push_str(part.trim_end());
        self.text.push_str("\n\n");
    }

    fn room(&self) -> usize {
        ROOM.saturating_sub(self.text.len())
    }

    /// Adds the reports that `output` doesn't hold. Those that it does hold stay untold, unless they are dropped.
    pub fn add_refusals(&mut self, live: &Live, output: &str) {
        let mut left_out = Vec::new();
        let refusals = live.refusals.untold.of(self.session).take_refusals(|refused| !is_in(refused, output));
        for refused in refusals {
            if refused.report.len() + 3 * MAX_LIST < self.room() {
                let outcome = self.outcome_of_patch(&refused.path).unwrap_or_default();
                self.add(format!("{}{outcome}", refused.report));
            } else if !left_out.contains(&refused.path) {
                left_out.push(refused.path.clone());
            }
            self.delivery.refusals.push(refused);
        }
        if !left_out.is_empty() {
            self.add(format!("ortak: also refused: {}. For the reports: ortak catchup", list(&left_out)));
        }
    }

    /// Says how far a patch of several files got. It is applied a file at a time, and stops at the first that fails.
    fn outcome_of_patch(&self, refused: &RepoPath) -> Option<String> {
        for call in &self.calls {
            if call.writes.len() > 1
                && let Some(index) = call.writes.iter().position(|file| file == refused)
            {
                let (written, rest) = call.writes.split_at(index);
                return Some(format!(
                    "The patch stopped at this file. Written before it: {}. Not written: {}.",
                    list(written),
                    list(rest)
                ));
            }
        }
        None
    }

    /// Tells of each open error once. Its owner gets a message instead.
    pub fn add_errors(&mut self, live: &Live) -> Result<()> {
        let open = live.refusals.errors.lock()?.to_vec();
        let mut known = std::mem::take(&mut live.refusals.untold.of(self.session).known_errors);
        known.retain(|id| open.iter().any(|error| error.id == *id));
        let has_mail = !open.is_empty() && !live.journal.read()?.messages(self.session, false)?.is_empty();
        for error in &open {
            if known.contains(&error.id) {
                continue;
            }
            let ErrorInfo { id, owner, reporter, headline, .. } = ErrorInfo::of(live, error);
            let next_step = if live.roster.lead(error.owner) == live.roster.lead(self.session) {
                "Other agents can't write until it is fixed and its owner runs: ortak resolved"
            } else {
                "You can read and build, but not write, until it is resolved. To wait: ortak inbox --wait 300"
            };
            let headline = text::clip(&text::line(headline), 300);
            let part =
                format!("ortak: error {}, reported by {reporter}, belongs to {owner}: {headline}\n{next_step}", id.0);
            if error.owner == self.session && has_mail {
                known.push(id);
            } else if part.len() < self.room() {
                known.push(id);
                self.delivery.errors.push(id);
                self.add(part);
            }
        }
        live.refusals.untold.of(self.session).known_errors = known;
        Ok(())
    }

    /// Adds the unread messages that there is room for. The rest stay unread, for the next hook.
    pub fn add_messages(&mut self, live: &Live) -> Result<()> {
        // Messages are marked as read in order, so those that another hook carries hold up the later ones.
        if live.refusals.untold.of(self.session).has_messages_under_way() {
            return Ok(());
        }
        for message in unread(live, self.session)? {
            let id = message.id;
            let mut part = format!("ortak: message at {}", Mail::new(live, message));
            if part.len() > ROOM / 2 {
                part = text::clip(&part, ROOM / 2) + "\nThis is cut short. For all of it: ortak inbox --all";
            }
            if part.len() >= self.room() {
                break;
            }
            self.add(part);
            self.delivery.last_message = Some(id);
        }
        Ok(())
    }
}
