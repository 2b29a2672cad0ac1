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

/// One agent's thread of talk with a model.
#[derive(Clone, Serialize, Deserialize)]
pub struct Conversation {
    /// The harness's own.
    pub id: String,
    pub name: SessionName,
    /// For a subagent, the session that it works for; else `name`.
    pub lead: SessionName,
    pub place: Place,
    pub phase: Phase,
    calls: Vec<Timed>,
}

/// Where a conversation runs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Place {
    /// The harness's process. `None` for a program that calls `ortak hook` and isn't a known harness.
    pub host: Option<ProcessId>,
    /// What the host's environment says, and so hands down to every shell.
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
    /// The model's own description.
    pub note: Option<String>,
    /// For a shell.
    pub command: Option<String>,
    pub reads: Option<RepoPath>,
    /// In the order in which they are written.
    pub writes: Vec<RepoPath>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Timed {
    call: Arc<ToolCall>,
    /// For the journal. A harness that has no ids gives a repeated call the id of the first.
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
    /// Takes what all the calls that it may belong to have in common.
    fn new<'a>(name: SessionName, calls: impl Iterator<Item = &'a Timed>) -> Self {
        let calls: Vec<_> = calls.collect();
        let shared = |of: fn(&Timed) -> Option<&String>| {
            of(calls.first()?).filter(|&first| calls.iter().all(|call| of(call) == Some(first))).cloned()
        };
        Self { name, note: shared(|it| it.call.note.as_ref()), call: shared(|it| Some(&it.label)) }
    }
}

#[derive(Default)]
pub struct Conversations(Vec<Conversation>, FxHashMap<String, Memo>);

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
        let oldest = self.calls.iter().position(|known| known.ended.is_some()).unwrap_or_default();
        if self.calls.len() >= MAX_CALLS {
            self.calls.remove(oldest);
        }
        self.calls.push(Timed { label: format!("{}@{now}", call.id), call: Arc::new(call), began: now, ended: None });
    }

    pub fn finish(&mut self, which: impl Fn(&ToolCall) -> bool, now: u64) {
        let open = self.calls.iter_mut().filter(|timed| timed.ended.is_none() && which(&timed.call));
        open.for_each(|timed| timed.ended = Some(now));
    }

    pub fn open_calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.under_way().map(|timed| &*timed.call)
    }

    fn under_way(&self) -> impl Iterator<Item = &Timed> {
        self.calls.iter().filter(|timed| timed.ended.is_none())
    }

    /// The commands that were under way at that time.
    fn commands_at(&self, time: u64) -> impl Iterator<Item = &Timed> {
        let is_then = move |timed: &&Timed| timed.began <= time && timed.ended.is_none_or(|ended| time <= ended);
        self.calls.iter().filter(is_then).filter(|timed| timed.call.command.is_some())
    }

    /// Whether a shell with this variable is the conversation's, and wasn't given a session of its own.
    pub fn hands_down(&self, variable: Option<&SessionName>) -> bool {
        variable.is_none_or(|name| Some(name) == self.place.variable.as_ref() || *name == self.lead)
    }
}

impl Conversations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Conversation> + Clone {
        self.0.iter()
    }

    pub fn get(&self, id: &str) -> Option<&Conversation> {
        self.0.iter().find(|known| known.id == id)
    }

    pub fn update<T>(&mut self, id: &str, work: impl FnOnce(&mut Conversation) -> T) -> Option<T> {
        let conversation = self.0.iter_mut().find(|known| known.id == id)?;
        let result = work(conversation);
        self.1.entry(id.to_owned()).or_default().set(Topic::Conversation, conversation);
        Some(result)
    }

    pub fn add(&mut self, conversation: Conversation) {
        self.0.retain(|known| known.id != conversation.id);
        if self.0.len() >= MAX_CONVERSATIONS {
            let spent = self.0.iter().position(|known| known.phase == Phase::Over).unwrap_or_default();
            self.1.remove(&self.0.remove(spent).id);
        }
        self.1.insert(conversation.id.clone(), Memo::of(Topic::Conversation, &conversation));
        self.0.push(conversation);
    }

    pub fn hosted_by(&self, host: ProcessId) -> impl Iterator<Item = &Conversation> + Clone {
        self.0.iter().filter(move |known| known.place.host == Some(host))
    }

    /// Whose a shell is that has this conversation's id. A subagent's shell may have its lead's,
    /// and is told apart by the command that it was started for. `is_delegated` says that it is some subagent's.
    pub fn of_shell(&self, tagged: &Conversation, is_delegated: bool, started: u64, line: &[u8]) -> Attribution {
        let team = self.0.iter().filter(|known| known.place.host == tagged.place.host && known.lead == tagged.name);
        let calls = team.flat_map(|known| known.commands_at(started).map(move |call| (known, call)));
        let calls: Vec<_> = calls.filter(|(known, _)| !is_delegated || known.is_subagent()).collect();
        let line = unquoted(line);
        let fits = calls.iter().filter_map(|(known, timed)| {
            let command = unquoted(timed.call.command.as_ref()?.as_bytes());
            let follows = |word: &[u8]| line.contains_str([word, &command].concat());
            // Given one simple command, bash becomes that program.
            let is_it = follows(b"eval") || follows(b"--noprofile-c") || (is_delegated && line == command);
            is_it.then_some((command.len(), *known, *timed))
        });
        let fits: Vec<_> = fits.collect();
        let longest = fits.iter().map(|(length, ..)| *length).max();
        let best = fits.into_iter().filter(|(length, ..)| Some(*length) == longest);
        common(best.map(|(_, known, call)| (known, Some(call))))
            .or_else(|| common(calls.iter().filter(|_| is_delegated).map(|&(known, call)| (known, Some(call)))))
            .unwrap_or_else(|| Attribution::new(tagged.name.clone(), tagged.commands_at(started)))
    }

    /// For a process that only its variable ties to a session.
    pub fn of_session(&self, name: SessionName, started: u64) -> Attribution {
        let own = self.0.iter().filter(|known| known.name == name && known.place.host.is_none());
        Attribution::new(name.clone(), own.flat_map(|known| known.commands_at(started)))
    }

    /// Whether such a process began during a command that its session's hooks have announced.
    pub fn has_command_for(&self, name: &SessionName, started: u64) -> bool {
        let mut own = self.0.iter().filter(|known| known.name == *name && known.place.host.is_none());
        own.any(|known| known.commands_at(started).any(|command| command.ended.is_none()))
    }

    /// Whose the host's own change or read of these paths is, if a call under way names one.
    pub fn of_paths(&self, host: ProcessId, paths: &[&RepoPath], is_read: bool) -> Option<Attribution> {
        let naming = |names: &dyn Fn(&ToolCall) -> bool| {
            let calls = self.hosted_by(host).flat_map(|known| known.under_way().map(move |call| (known, call)));
            common(calls.filter(|(_, timed)| names(&timed.call)).map(|(known, call)| (known, Some(call))))
        };
        naming(&|call| call.writes.iter().any(|file| paths.iter().any(|path| is_save_of(path, file))))
            .or_else(|| naming(&|call| is_read && call.reads.as_ref().is_some_and(|file| paths.contains(&file))))
    }

    /// Whose the rest of the host's doings are. `None` where it has no hooks.
    pub fn of_host(&self, host: ProcessId) -> Option<SessionName> {
        let leads = self.hosted_by(host).filter(|known| !known.is_subagent());
        let present = leads.clone().filter(|known| known.phase != Phase::Over).map(|known| (known, None));
        common(present).map(|found| found.name).or_else(|| Some(leads.last()?.name.clone()))
    }

    /// Whether another agent in the same process is about to write one of these files.
    pub fn is_contested(&self, id: &str, files: &[RepoPath]) -> bool {
        let Some((own, host)) = self.get(id).and_then(|own| Some((own, own.place.host?))) else { return false };
        let others = self.hosted_by(host).filter(|other| other.name != own.name);
        others.flat_map(Conversation::open_calls).any(|call| call.writes.iter().any(|file| files.contains(file)))
    }
}

/// What all the candidates share: a session, else a lead, else the process.
fn common<'a>(candidates: impl Iterator<Item = (&'a Conversation, Option<&'a Timed>)>) -> Option<Attribution> {
    let candidates: Vec<_> = candidates.collect();
    let (first, _) = *candidates.first()?;
    let name = if candidates.iter().all(|(known, _)| known.name == first.name) {
        first.name.clone()
    } else if candidates.iter().all(|(known, _)| known.lead == first.lead) {
        first.lead.clone()
    } else {
        names::process_name("shared", first.place.host.unwrap_or_default())
    };
    Some(Attribution::new(name, candidates.iter().filter_map(|(_, call)| *call)))
}

/// The same however many times it has been quoted for a shell.
fn unquoted(text: &[u8]) -> Vec<u8> {
    text.iter().copied().filter(|byte| !b"'\"\\ \t\r\n".contains(byte)).collect()
}

/// Claude Code saves through a temporary file beside the real one.
pub fn is_save_of(path: &RepoPath, file: &RepoPath) -> bool {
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
        let call = |all: &Conversations| all.of_paths(HOST, &[&RepoPath::from("f")], false).unwrap().call.unwrap();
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
        let whose =
            |path: &str| all.of_paths(HOST, &[&RepoPath::from(path)], false).map(|found| found.name.to_string());
        assert_eq!(whose("own.tmp.7.ab").unwrap(), "a.3");
        assert_eq!(whose("twins").unwrap(), "a");
        assert!(whose("both").unwrap().starts_with("shared-"));
        assert_eq!(whose("owner"), None);
    }
}
