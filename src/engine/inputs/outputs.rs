//! What each file was made from, by its path.
//!
//! A change reaches the journal behind the request path, and is a memo until then.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::engine::chores::Chores;
use crate::rules::weave::Epoch;
use crate::rules::{RepoPath, Result, Time};
use crate::store::journal::{Inputs, Journal, Output, SharedJournal};
use crate::system::caller::ProcessId;
use crate::system::memo::{Inherited, Memo, Topic};

/// One transaction records this many files, since saves wait for it.
const ROWS_AT_ONCE: usize = 500;

pub struct Outputs {
    state: Mutex<State>,
    /// This is held while the journal is written, and has the epoch at which committed work was last forgotten. Take it
    /// before the state's lock.
    saving: Mutex<Option<Epoch>>,
}

struct State {
    files: BTreeMap<RepoPath, Output>,
    unsaved: FxHashMap<RepoPath, Memo>,
    chores: Chores,
}

impl State {
    fn set(&mut self, path: &RepoPath, output: Option<Output>) {
        if self.files.get(path) == output.as_ref() {
            return;
        }
        if self.unsaved.is_empty() {
            self.chores.call();
        }
        self.unsaved.entry(path.clone()).or_default().set(Topic::Output, &(path, &output));
        match output {
            Some(output) => self.files.insert(path.clone(), output),
            None => self.files.remove(path),
        };
    }

    /// Lists the outputs at or under `from`, each with its path once that has become `to`.
    fn moves(&self, from: &RepoPath, to: &RepoPath) -> Vec<Move> {
        let mut moves = Vec::new();
        if let Some(output) = self.files.get(from) {
            moves.push(Move { from: from.clone(), to: to.clone(), output: output.clone() });
        }
        for (path, output) in self.files.range(from.join(b"")..) {
            let Some(rest) = path.below(from) else { break };
            moves.push(Move { from: path.clone(), to: to.join(rest), output: output.clone() });
        }
        moves
    }
}

struct Move {
    from: RepoPath,
    to: RepoPath,
    output: Output,
}

impl Outputs {
    pub fn open(journal: &Journal, chores: Chores) -> Result<Self> {
        let state = State { files: journal.outputs()?.into_iter().collect(), unsaved: FxHashMap::default(), chores };
        Ok(Self { state: Mutex::new(state), saving: Mutex::default() })
    }

    pub fn inherit(&self, left: &Inherited) -> Result<()> {
        for (path, output) in left.all::<(RepoPath, Option<Output>)>(Topic::Output)? {
            self.state.lock().set(&path, output);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().files.is_empty()
    }

    pub fn inputs_of(&self, path: &RepoPath) -> Option<Arc<Inputs>> {
        self.state.lock().files.get(path).map(|output| Arc::clone(&output.inputs))
    }

    pub fn all(&self) -> Vec<(RepoPath, Arc<Inputs>)> {
        self.state.lock().files.iter().map(|(path, output)| (path.clone(), Arc::clone(&output.inputs))).collect()
    }

    pub fn recipe_of(&self, path: &RepoPath) -> Option<Arc<str>> {
        self.state.lock().files.get(path)?.recipe.clone()
    }

    /// Notes a write, after which the file has these inputs as well as those that it had.
    pub fn add(&self, path: &RepoPath, mut output: Output) {
        let mut state = self.state.lock();
        if let Some(earlier) = state.files.get(path) {
            Arc::make_mut(&mut output.inputs).add(&earlier.inputs, Time::now());
        }
        state.set(path, Some(output));
    }

    /// Call this for a file that is new, empty or gone.
    pub fn forget(&self, path: &RepoPath) {
        self.state.lock().set(path, None);
    }

    pub fn note_link(&self, from: &RepoPath, to: &RepoPath) {
        let mut state = self.state.lock();
        let output = state.files.get(from).map(|output| Output { command: None, ..output.clone() });
        state.set(to, output);
    }

    /// Follows a file or a folder to its new name.
    pub fn note_rename(&self, from: &RepoPath, to: &RepoPath, is_exchange: bool) {
        let mut state = self.state.lock();
        if state.files.is_empty() {
            return;
        }
        let mut moves = state.moves(from, to);
        if is_exchange {
            moves.extend(state.moves(to, from));
        }
        state.set(to, None);
        for moved in &moves {
            state.set(&moved.from, None);
        }
        for Move { to, output, .. } in moves {
            state.set(&to, Some(Output { command: None, ..output }));
        }
    }

    /// Returns the inputs of what this command has just put at the path, by writing it or by moving it there.
    pub fn of_landing(&self, path: &RepoPath, command: Option<ProcessId>) -> Option<Arc<Inputs>> {
        let mut state = self.state.lock();
        let output = state.files.get(path)?;
        if command.is_none() || output.command.is_some_and(|writer| Some(writer) != command) {
            return None;
        }
        let inputs = Arc::clone(&output.inputs);
        let claimed = Output { command, ..output.clone() };
        state.set(path, Some(claimed));
        Some(inputs)
    }

    /// Stores what has changed. Once `HEAD` has moved, it first forgets the outputs whose inputs are all committed.
    pub fn save(&self, journal: &SharedJournal, epoch: Epoch) -> Result<()> {
        let mut swept_at = self.saving.lock();
        if *swept_at != Some(epoch) {
            self.forget_committed(journal)?;
            *swept_at = Some(epoch);
        }
        let mut state = self.state.lock();
        let memos = std::mem::take(&mut state.unsaved);
        let rows: Vec<_> = memos.keys().map(|path| (path, state.files.get(path).cloned())).collect();
        drop(state);
        let saved = rows.chunks(ROWS_AT_ONCE).try_for_each(|rows| {
            journal
                .write(|journal| rows.iter().try_for_each(|(path, output)| journal.set_output(path, output.as_ref())))
        });
        if saved.is_err() {
            let mut state = self.state.lock();
            for (path, memo) in memos {
                state.unsaved.entry(path).or_insert(memo);
            }
        }
        saved
    }

    fn forget_committed(&self, journal: &SharedJournal) -> Result<()> {
        let outputs = self.all();
        if outputs.is_empty() {
            return Ok(());
        }
        let pending = BTreeSet::from_iter(journal.read()?.pending_files()?);
        for (path, inputs) in outputs {
            let may_have_any = inputs.may_have_any_file() && !pending.is_empty();
            if may_have_any || inputs.files().any(|(file, _)| pending.contains(&file)) {
                continue;
            }
            let mut state = self.state.lock();
            if state.files.get(&path).is_some_and(|output| Arc::ptr_eq(&output.inputs, &inputs)) {
                state.set(&path, None);
            }
        }
        Ok(())
    }
}
