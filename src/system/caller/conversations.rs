//! What hooks have said of the agents inside each harness process, and whose work a process or an edit is by that.
//!
//! Times are processes' start times, and a hook's time is that of its own process.

use std::sync::Arc;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{ProcessId, names};
use crate::rules::{RepoPath, SessionName};
use crate::system::memo::{Memo, Topic};

const MAX_CONVERSATIONS: usize = 512;

/// Finished calls are kept, since a command in the background may first touch the checkout much later.
const MAX_CALLS: usize = 32;

/// What harnesses put just before the model's command on a shell's command line, as [`unquoted`] leaves it.
const COMMAND_PREFIXES: [&[u8]; 2] = [b"eval", b"--noprofile-c"];

/// One agent's exchange with a model. It is kept as a memo, so a change to its fields needs a new `memo::FORMAT`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Conversation {
    /// The id that the harness gave it.
    pub id: String,
    pub name: SessionName,
    /// For a subagent, this is the session that it works for. For any other agent it equals `name`.
    pub lead: SessionName,
    pub place: Place,
    pub phase: Phase,
    calls: Vec<TimedCall>,
}

/// Where a conversation runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    /// The harness's process. It is absent for a program that calls `ortak hook` and isn't a known harness.
    pub host: Option<ProcessId>,
    /// The session that the host's environment declares, and so hands down to every shell.
    pub variable: Option<SessionName>,
    /// The process that the session ends with.
    pub lifeline: Option<ProcessId>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    InTurn,
    Idle,
    Over,
}

/// A model's use of a tool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    /// What the model said that the call is for.
    pub note: Option<String>,
    /// The command line, if the tool is a shell.
    pub command: Option<String>,
    pub reads: Option<RepoPath>,
    /// The files that it will write, in the order in which it writes them.
    pub writes: Vec<RepoPath>,
}

#[derive(Clone, Serialize, Deserialize)]
struct TimedCall {
    call: Arc<ToolCall>,
    /// The call's name in the journal. It includes the time, since a repeated call may have the id of the first.
    label: String,
    began: u64,
    ended: Option<u64>,
}

/// Whose work something is, and why it was done.
pub struct Attribution {
    pub name: SessionName,
    pub note: Option<String>,
    pub call: Option<String>,
}

impl Attribution {
    /// Takes the note and the label that all these calls have in common, since the work may belong to any of them.
    fn new<'a>(name: SessionName, mut calls: impl Iterator<Item = &'a TimedCall>) -> Self {
        let Some(first) = calls.next() else { return Self { name, note: None, call: None } };
        let mut note = first.call.note.as_ref();
        let mut label = Some(&first.label);
        for other in calls {
            if other.call.note.as_ref() != note {
                note = None;
            }
            if Some(&other.label) != label {
                label = None;
            }
        }
        Self { name, note: note.cloned(), call: label.cloned() }
    }
}

/// A tool call that some work may belong to.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    conversation: &'a Conversation,
    timed: &'a TimedCall,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Default)]
pub struct Conversations {
    /// The oldest comes first.
    list: Vec<Conversation>,
    /// Each conversation's copy for the next daemon, by its id.
    memos: FxHashMap<String, Memo>,
}

impl ToolCall {
    /// Whether the journal's name for a call is this one's.
    pub fn has_label(&self, label: &str) -> bool {
        label.rsplit_once('@').is_some_and(|(id, _)| id == self.id)
    }

    fn writes_any(&self, paths: &[&RepoPath]) -> bool {
        self.writes.iter().any(|file| paths.iter().any(|path| is_save_of(path, file)))
    }

    fn reads_any(&self, paths: &[&RepoPath]) -> bool {
        self.reads.as_ref().is_some_and(|file| paths.contains(&file))
    }
}

impl TimedCall {
    fn was_under_way_at(&self, time: u64) -> bool {
        self.began <= time && self.ended.is_none_or(|ended| time <= ended)
    }
}

impl Conversation {
    pub fn new(id: String, name: SessionName, lead: SessionName, place: Place) -> Self {
        Self { id, name, lead, place, phase: Phase::InTurn, calls: Vec::new() }
    }

    pub fn is_subagent(&self) -> bool {
        self.name != self.lead
    }

    pub fn begin(&mut self, call: ToolCall, now: u64) {
        // With hooks in two places, each event comes twice.
        self.calls.retain(|known| known.call.id != call.id);
        if self.calls.len() >= MAX_CALLS {
            let oldest_finished = self.calls.iter().position(|known| known.ended.is_some());
            self.calls.remove(oldest_finished.unwrap_or(0));
        }
        self.calls.push(TimedCall {
            label: format!("{}@{now}", call.id),
            call: Arc::new(call),
            began: now,
            ended: None,
        });
    }

    pub fn finish(&mut self, which: impl Fn(&ToolCall) -> bool, now: u64) {
        for timed in &mut self.calls {
            if timed.ended.is_none() && which(&timed.call) {
                timed.ended = Some(now);
            }
        }
    }

    /// When the call with this id began, if a hook has said so.
    pub fn start_of(&self, id: &str) -> Option<u64> {
        self.calls.iter().find(|timed| timed.call.id == id).map(|timed| timed.began)
    }

    pub fn open_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.under_way().map(|timed| &*timed.call)
    }

    fn under_way(&self) -> impl Iterator<Item = &TimedCall> {
        self.calls.iter().filter(|timed| timed.ended.is_none())
    }

    /// The shell commands that were under way at that time.
    fn commands_at(&self, time: u64) -> impl Iterator<Item = &TimedCall> {
        self.calls.iter().filter(move |timed| timed.was_under_way_at(time) && timed.call.command.is_some())
    }

    /// Whether a shell with this variable is the conversation's, and wasn't given a session of its own.
    pub fn hands_down(&self, variable: Option<&SessionName>) -> bool {
        variable.is_none_or(|name| Some(name) == self.place.variable.as_ref() || *name == self.lead)
    }
}

impl Conversations {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Conversation> + Clone {
        self.list.iter()
    }

    pub fn get(&self, id: &str) -> Option<&Conversation> {
        self.list.iter().find(|known| known.id == id)
    }

    pub fn update<T>(&mut self, id: &str, work: impl FnOnce(&mut Conversation) -> T) -> Option<T> {
        let conversation = self.list.iter_mut().find(|known| known.id == id)?;
        let result = work(conversation);
        self.memos.entry(id.to_owned()).or_default().set(Topic::Conversation, conversation);
        Some(result)
    }

    pub fn add(&mut self, conversation: Conversation) {
        self.list.retain(|known| known.id != conversation.id);
        if self.list.len() >= MAX_CONVERSATIONS {
            let oldest_over = self.list.iter().position(|known| known.phase == Phase::Over);
            let dropped = self.list.remove(oldest_over.unwrap_or(0));
            self.memos.remove(&dropped.id);
        }
        self.memos.insert(conversation.id.clone(), Memo::of(Topic::Conversation, &conversation));
        self.list.push(conversation);
    }

    pub fn hosted_by(&self, host: ProcessId) -> impl Iterator<Item = &Conversation> + Clone {
        self.list.iter().filter(move |known| known.place.host == Some(host))
    }

    /// Whether a conversation is in the lead's process, and works for the lead or for one of its teammates there.
    pub fn is_under(&self, conversation: &Conversation, lead: &Conversation) -> bool {
        if conversation.place.host != lead.place.host {
            return false;
        }
        let mut members =
            self.list.iter().filter(|known| known.place.host == lead.place.host && known.lead == lead.name);
        conversation.lead == lead.name || members.any(|member| member.name == conversation.lead)
    }

    /// Finds whose a shell is that has this conversation's tag, was started at that time and has that command line.
    ///
    /// A subagent's shell may have its lead's tag, and is then told apart by the command that it was started for.
    /// `is_subagents` says that the shell is known to be some subagent's.
    pub fn of_shell(&self, tagged: &Conversation, is_subagents: bool, started: u64, line: &[u8]) -> Attribution {
        let mut candidates = Vec::new();
        for conversation in &self.list {
            if self.is_under(conversation, tagged) && (!is_subagents || conversation.is_subagent()) {
                candidates.extend(conversation.commands_at(started).map(|timed| Candidate { conversation, timed }));
            }
        }
        if let Some(found) = attribute(&best_matches(&candidates, line, is_subagents)) {
            return found;
        }
        if is_subagents && let Some(found) = attribute(&candidates) {
            return found;
        }
        Attribution::new(tagged.name.clone(), tagged.commands_at(started))
    }

    /// Finds the tool call of a process that only its variable ties to a session.
    pub fn of_session(&self, name: SessionName, started: u64) -> Attribution {
        Attribution::new(name.clone(), self.hostless_commands(&name, started))
    }

    /// Whether such a process began during a command that its session's hooks have announced, and not yet ended.
    pub fn has_command_for(&self, name: &SessionName, started: u64) -> bool {
        self.hostless_commands(name, started).any(|command| command.ended.is_none())
    }

    /// The commands that were under way at that time, in those of the session's conversations that have no known host.
    fn hostless_commands(&self, name: &SessionName, time: u64) -> impl Iterator<Item = &TimedCall> {
        let own = self.list.iter().filter(move |known| known.name == *name && known.place.host.is_none());
        own.flat_map(move |known| known.commands_at(time))
    }

    /// Finds whose the host's own change or read of these paths is, if a call under way names one of them.
    pub fn of_paths(&self, host: ProcessId, paths: &[&RepoPath], access: Access) -> Option<Attribution> {
        // An edit tool reads its file too, so a call that writes the file explains either kind of access.
        if let Some(found) = self.of_calls(host, |call| call.writes_any(paths)) {
            return Some(found);
        }
        match access {
            Access::Read => self.of_calls(host, |call| call.reads_any(paths)),
            Access::Write => None,
        }
    }

    fn of_calls(&self, host: ProcessId, fits: impl Fn(&ToolCall) -> bool) -> Option<Attribution> {
        let mut candidates = Vec::new();
        for conversation in self.hosted_by(host) {
            for timed in conversation.under_way() {
                if fits(&timed.call) {
                    candidates.push(Candidate { conversation, timed });
                }
            }
        }
        attribute(&candidates)
    }

    /// Finds whose the rest of the host's doings are. A process that has no hooks gives `None`.
    pub fn of_host(&self, host: ProcessId) -> Option<SessionName> {
        let leads = self.hosted_by(host).filter(|known| !known.is_subagent());
        match shared_name(leads.clone().filter(|known| known.phase != Phase::Over)) {
            Some(name) => Some(name),
            None => Some(leads.last()?.name.clone()),
        }
    }

    /// Whether another agent in the same process is about to write one of these files.
    pub fn is_contested(&self, id: &str, files: &[RepoPath]) -> bool {
        let Some(own) = self.get(id) else { return false };
        let Some(host) = own.place.host else { return false };
        let others = self.hosted_by(host).filter(|other| other.name != own.name);
        others.flat_map(Conversation::open_calls).any(|call| call.writes.iter().any(|file| files.contains(file)))
    }
}

/// The candidates whose command a shell with this command line runs. One command may be the start of another, so only
/// the longest count.
fn best_matches<'a>(candidates: &[Candidate<'a>], line: &[u8], is_subagents: bool) -> Vec<Candidate<'a>> {
    let line = unquoted(line);
    let mut best = Vec::new();
    let mut longest = 0;
    for &candidate in candidates {
        let Some(command) = &candidate.timed.call.command else { continue };
        let command = unquoted(command.as_bytes());
        let is_wrapped = COMMAND_PREFIXES.iter().any(|&prefix| line.contains_str([prefix, &command].concat()));
        // Given one simple command, bash becomes that program.
        let has_become_it = is_subagents && line == command;
        if !is_wrapped && !has_become_it {
            continue;
        }
        if command.len() > longest {
            longest = command.len();
            best.clear();
        }
        if command.len() == longest {
            best.push(candidate);
        }
    }
    best
}

/// Credits work to what all the candidates have in common. With no candidate it returns `None`.
fn attribute(candidates: &[Candidate]) -> Option<Attribution> {
    let name = shared_name(candidates.iter().map(|candidate| candidate.conversation))?;
    Some(Attribution::new(name, candidates.iter().map(|candidate| candidate.timed)))
}

/// The session that all these conversations have, or else their one lead, or else a name that stands for their host.
fn shared_name<'a>(conversations: impl Iterator<Item = &'a Conversation> + Clone) -> Option<SessionName> {
    let first = conversations.clone().next()?;
    if conversations.clone().all(|known| known.name == first.name) {
        Some(first.name.clone())
    } else if conversations.clone().all(|known| known.lead == first.lead) {
        Some(first.lead.clone())
    } else {
        Some(names::process_name("shared", first.place.host.unwrap_or_default()))
    }
}

/// Drops quotes, backslashes and spaces, so that a command is the same however often it was quoted for a shell.
fn unquoted(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !b"'\"\\ \t\r\n".contains(byte)).collect()
}

/// Claude Code saves through a temporary file beside the real one.
fn is_save_of(path: &RepoPath, file: &RepoPath) -> bool {
    path.as_bytes().strip_prefix(file.as_bytes()).is_some_and(|rest| rest.is_empty() || rest.starts_with(b".tmp."))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: ProcessId = ProcessId { pid: 7, started: 1 };

    /// Each is a name, its lead, and a call that begins at time 10.
    fn talking(agents: &[(&str, &str, ToolCall)]) -> Conversations {
        let mut all = Conversations::default();
        for (name, lead, call) in agents {
            let place = Place { host: Some(HOST), ..Place::default() };
            let mut one = Conversation::new(name.to_string(), name.parse().unwrap(), lead.parse().unwrap(), place);
            one.begin(call.clone(), 10);
            all.add(one);
        }
        all
    }

    fn shell(command: &str) -> ToolCall {
        ToolCall { command: Some(command.into()), ..ToolCall::default() }
    }

    fn edit(path: &str) -> ToolCall {
        ToolCall { writes: vec![RepoPath::from(path)], ..ToolCall::default() }
    }

    #[test]
    fn a_shell_belongs_to_the_subagent_that_asked_for_its_command() {
        let all = talking(&[
            ("a", "a", ToolCall::default()),
            ("a.1", "a", shell("echo 'x'")),
            ("a.2", "a", shell("echo 'x' > f")),
            ("a.3", "a", shell("make")),
            ("a.4", "a", shell("make")),
        ]);
        let whose =
            |time, line: &str| all.of_shell(all.get("a").unwrap(), false, time, line.as_bytes()).name.to_string();
        assert_eq!(whose(11, r#"true && eval 'echo '"'"'x'"'"'' && pwd"#), "a.1");
        assert_eq!(whose(11, r#"true && eval 'echo '"'"'x'"'"' > f' && pwd"#), "a.2");
        assert_eq!(whose(9, r#"true && eval 'echo '"'"'x'"'"'' && pwd"#), "a");
        assert_eq!(whose(11, "true && eval make && pwd"), "a");
    }

    #[test]
    fn a_subagents_shell_that_has_become_its_program_is_still_its_own() {
        let whose = |all: &Conversations, line: &str| {
            all.of_shell(all.get("a").unwrap(), true, 11, line.as_bytes()).name.to_string()
        };
        let busy = [("a", "a", shell("make")), ("a.1", "a", shell("rm *.o")), ("a.2", "a", shell("rm 'x y'"))];
        assert_eq!(whose(&talking(&busy), "rmx y"), "a.2");
        assert_eq!(whose(&talking(&busy), "rmz.o"), "a");
        assert_eq!(whose(&talking(&busy[..2]), "rmz.o"), "a.1");
    }

    #[test]
    fn a_call_that_is_made_again_is_another() {
        let mut all = talking(&[("a", "a", edit("f"))]);
        let call =
            |all: &Conversations| all.of_paths(HOST, &[&RepoPath::from("f")], Access::Write).unwrap().call.unwrap();
        let first = call(&all);
        all.update("a", |own| own.begin(edit("f"), 20));
        assert_ne!(call(&all), first);
    }

    #[test]
    fn an_edit_that_two_could_have_made_goes_to_what_they_share() {
        let all = talking(&[
            ("a", "a", edit("both")),
            ("b", "b", edit("both")),
            ("a.1", "a", edit("twins")),
            ("a.2", "a", edit("twins")),
            ("a.3", "a", edit("own")),
        ]);
        let whose = |path: &str| {
            all.of_paths(HOST, &[&RepoPath::from(path)], Access::Write).map(|found| found.name.to_string())
        };
        assert_eq!(whose("own.tmp.7.ab").unwrap(), "a.3");
        assert_eq!(whose("twins").unwrap(), "a");
        assert!(whose("both").unwrap().starts_with("shared-"));
        assert_eq!(whose("owner"), None);
    }
}
