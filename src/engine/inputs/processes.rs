//! What each running process has read, or has been handed by another.
//!
//! A read reaches the reader, the later stages of its pipeline, and an ancestor that takes its output. A process knows all
//! that has reached its ancestors. The other ancestors only keep a list of what was read below them. That goes into what
//! a program writes itself, and to a child that is given a file outside the checkout. So `gcc` passes a source from its
//! compiler to its assembler, while two recipes of `make` stay apart, and so do the programs in `cp a x && cp b y`.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::runs::Runs;
use crate::rules::{LIMITS, Result, Time};
use crate::store::journal::Inputs;
use crate::system::caller::{Caller, Callers, ProcessId, first_program};
use crate::system::clock;
use crate::system::memo::{Inherited, Memo, Topic};

/// A thread's id is taken to be the same thread's for this long, since the kernel needs far longer to use it again.
const SAME_THREAD: Duration = Duration::from_millis(50);

const MAX_WRITERS: usize = 64;

#[derive(Default)]
pub struct Processes {
    state: Mutex<State>,
    pub runs: Runs,
}

#[derive(Default)]
struct State {
    nodes: FxHashMap<ProcessId, Node>,
    /// The threads that have lately written, so that a stream of new files costs one look at `/proc`.
    writers: FxHashMap<u32, (Instant, Arc<Writer>)>,
}

struct Node {
    knowledge: Knowledge,
    /// A shell may become the last program of its command line, which learns nothing from the earlier ones.
    was_command_line: bool,
    /// This grows whenever the knowledge does.
    version: u64,
    /// This is found at its own first read.
    route: Option<Arc<Route>>,
    changed: Instant,
    memo: Memo,
}

#[derive(Default, Serialize, Deserialize)]
struct Knowledge {
    /// It may write these out, or hand them to its children.
    inputs: Inputs,
    /// Its descendants have read these, and may have left them in a file outside the checkout.
    below: Inputs,
}

#[derive(Default)]
struct Route {
    /// The reader is among these.
    receivers: Vec<ProcessId>,
    ancestors: Vec<ProcessId>,
    /// The first process of its run, if a failure of that is worth explaining.
    run: Option<ProcessId>,
}

/// A thread that writes.
struct Writer {
    tid: u32,
    caller: Arc<Caller>,
    /// This is worked out once any process in its command knows something.
    sources: OnceLock<Sources>,
    /// What it knew when it was last asked. Take this lock before the state's.
    known: Mutex<Option<Known>>,
}

struct Sources {
    members: Vec<ProcessId>,
    /// Those of the members whose descendants may have left the writer a file outside the checkout.
    with_descendants: Vec<ProcessId>,
    recipe: Option<Arc<str>>,
}

/// What a writer knows at one moment.
#[derive(Clone)]
pub struct Known {
    /// The sum of the versions of its sources.
    version: u64,
    pub all: Arc<Inputs>,
    pub beyond_manifests: Arc<Inputs>,
    pub writer: Arc<Caller>,
    pub recipe: Option<Arc<str>>,
}

/// What has been noted of the writes through one handle, so that most of them note nothing.
#[derive(Default)]
pub struct Feed(Mutex<Option<(Arc<Writer>, u64)>>);

impl Sources {
    fn of(callers: &Callers, writer: &Caller) -> Self {
        let members = callers.members_of_command(writer);
        let program = first_program(&members);
        let mut with_descendants = Vec::new();
        if program.is_some_and(|program| callers.is_given_scratch_file(program)) {
            with_descendants.extend(members.iter().map(|member| member.id));
        } else if members.first().is_some_and(|writer| callers.is_given_scratch_file(writer)) {
            // A program's own temporary files have nothing to do with the rest of the command line.
            for member in &members {
                with_descendants.push(member.id);
                if program.is_some_and(|program| program.id == member.id) {
                    break;
                }
            }
        }
        Self {
            members: members.iter().map(|member| member.id).collect(),
            with_descendants,
            recipe: program.and_then(|program| callers.recipe(program)).map(Arc::from),
        }
    }
}

impl Feed {
    /// Has the next write noted afresh.
    pub fn clear(&self) {
        *self.0.lock() = None;
    }
}

impl State {
    fn node(&mut self, process: ProcessId) -> &mut Node {
        self.nodes.entry(process).or_insert_with(|| Node {
            knowledge: Knowledge::default(),
            was_command_line: false,
            version: 0,
            route: None,
            changed: clock::now(),
            memo: Memo::default(),
        })
    }

    fn teach(&mut self, process: ProcessId, learn: impl FnOnce(&mut Knowledge) -> bool) {
        let node = self.node(process);
        if learn(&mut node.knowledge) {
            node.version += 1;
            node.changed = clock::now();
            node.memo.set(Topic::Inputs, &(process, &node.knowledge));
        }
    }

    fn version_of<'a>(&self, processes: impl Iterator<Item = &'a ProcessId>) -> u64 {
        processes.filter_map(|process| self.nodes.get(process)).map(|node| node.version).sum()
    }
}

impl Processes {
    pub fn inherit(&self, left: &Inherited) -> Result<()> {
        for (process, inherited) in left.all::<(ProcessId, Knowledge)>(Topic::Inputs)? {
            self.state.lock().teach(process, |knowledge| {
                *knowledge = inherited;
                true
            });
        }
        Ok(())
    }

    pub fn has_route(&self, reader: &Caller) -> bool {
        self.state.lock().nodes.get(&reader.process.id).is_some_and(|node| node.route.is_some())
    }

    /// Finds the reader's route. With `may_wait` that includes its pipeline, which a shell may still be starting.
    pub fn find_route(&self, callers: &Callers, reader: &Caller, may_wait: bool) {
        let members = callers.members_of_command(reader);
        let mut route = Route::default();
        for member in &members {
            if member.is_command_line && member.id != reader.process.id && !route.receivers.contains(&member.id) {
                self.state.lock().node(member.id).was_command_line = true;
                if !members[0].only_shows(member) {
                    route.ancestors.push(member.id);
                }
                continue;
            }
            if member.id == reader.process.id {
                route.receivers.push(member.id);
            } else {
                route.ancestors.push(member.id);
            }
            if may_wait {
                let downstream = member.id.downstream();
                route.receivers.extend(downstream.stages);
                // A program that takes a command's output from outside the checkout, as a test runner may, builds nothing here.
                if let Some(captor) = downstream.captor
                    && members.iter().any(|it| it.id == captor)
                    && callers.works_in_checkout(captor)
                {
                    route.receivers.push(captor);
                }
            }
        }
        route.run = self.runs.begin(reader, &members);
        self.state.lock().node(reader.process.id).route = Some(Arc::new(route));
    }

    /// The reader must have its route.
    pub fn note_read(&self, reader: &Caller, read: &Inputs) {
        let now = Time::now();
        let mut state = self.state.lock();
        let Some(route) = state.node(reader.process.id).route.clone() else { return };
        for &process in &route.receivers {
            state.teach(process, |knowledge| knowledge.inputs.add(read, now));
        }
        for &process in &route.ancestors {
            state.teach(process, |knowledge| knowledge.below.add(read, now));
        }
        drop(state);
        if let Some(run) = route.run {
            self.runs.note_read(run, read);
        }
    }

    /// Returns what the thread knows, if that is more than has been noted for this handle. The writeback of a mapping
    /// names no thread, and counts as the last writer's.
    pub fn news_for(&self, callers: &Callers, feed: &Feed, tid: u32) -> Option<Known> {
        if self.state.lock().nodes.is_empty() {
            return None;
        }
        let last = feed.0.lock().clone();
        let (writer, noted) = match last {
            Some((writer, noted)) if tid == 0 || tid == writer.tid => (writer, noted),
            _ => (self.writer(callers, tid), 0),
        };
        let known = self.known_to(callers, &writer);
        *feed.0.lock() = Some((writer, known.as_ref().map_or(0, |known| known.version)));
        known.filter(|known| known.version != noted)
    }

    fn writer(&self, callers: &Callers, tid: u32) -> Arc<Writer> {
        if let Some((since, writer)) = self.state.lock().writers.get(&tid)
            && since.elapsed() < SAME_THREAD
        {
            return Arc::clone(writer);
        }
        let caller = callers.identify(tid);
        let mut state = self.state.lock();
        let writer = match state.writers.get(&tid) {
            Some((_, writer)) if Arc::ptr_eq(&writer.caller, &caller) => Arc::clone(writer),
            _ => Arc::new(Writer { tid, caller, sources: OnceLock::new(), known: Mutex::default() }),
        };
        if state.writers.len() >= MAX_WRITERS {
            state.writers.clear();
        }
        state.writers.insert(tid, (Instant::now(), Arc::clone(&writer)));
        writer
    }

    fn known_to(&self, callers: &Callers, writer: &Writer) -> Option<Known> {
        let caller = &writer.caller;
        if self.state.lock().version_of(caller.origin.chain.iter().chain([&caller.process.id])) == 0 {
            return None;
        }
        let sources = writer.sources.get_or_init(|| Sources::of(callers, caller));
        let mut known = writer.known.lock();
        let state = self.state.lock();
        let version = state.version_of(sources.members.iter());
        if known.as_ref().is_none_or(|known| known.version != version) {
            let now = Time::now();
            let mut all = Inputs::default();
            for member in &sources.members {
                let Some(node) = state.nodes.get(member) else { continue };
                all.add(&node.knowledge.inputs, now);
                let is_own_work = *member == caller.process.id && !node.was_command_line;
                if is_own_work || sources.with_descendants.contains(member) {
                    all.add(&node.knowledge.below, now);
                }
            }
            let beyond_manifests = Arc::new(all.without_manifests());
            *known = Some(Known {
                version,
                all: Arc::new(all),
                beyond_manifests,
                writer: Arc::clone(caller),
                recipe: sources.recipe.clone(),
            });
        }
        known.clone()
    }

    /// Forgets the processes that have ended. A child may outlive its parent for a moment, and still write what that
    /// handed it.
    pub fn forget_ended(&self) {
        let mut quiet = Vec::new();
        for (&process, node) in &self.state.lock().nodes {
            if clock::since(node.changed) > LIMITS.next_step {
                quiet.push(process);
            }
        }
        quiet.retain(|process| !process.exists());
        let mut state = self.state.lock();
        for process in quiet {
            state.nodes.remove(&process);
        }
    }
}
