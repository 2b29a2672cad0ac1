//! Three programs save one real file through the real ledger and gate, their calls in a random order and with random
//! pauses. Afterwards the file must hold exactly the saves that were reported to have happened, each line must be its
//! writer's, and the journal must agree with the disk. The oracle goes only by what the programs did and were told.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::rig::{Handle, Program, Rig, refusal, seconds};
use crate::engine::write;
use crate::rules::Result;
use crate::rules::save::{Edit, Source};
use crate::rules::weave::tests::seeded;

const CASES: u32 = 150;
const SESSIONS: [&str; 3] = ["alice", "bob", "carol"];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Style {
    Truncating,
    /// It writes over the old content, and then cuts off what is left of that.
    CuttingLast,
    /// It extends the file with zeros, and then fills it.
    GrowingFirst,
    Appending,
}

#[derive(Debug, Clone, Copy)]
struct Plan {
    style: Style,
    reads_first: bool,
    /// Which line it removes and where it adds one.
    place: usize,
    pieces: usize,
    /// It forks after each write.
    flushes: bool,
}

/// One session makes some calls, starting on a plan if it has none, and then time passes.
#[derive(Debug, Clone, Copy)]
struct Turn {
    who: usize,
    plan: Plan,
    calls: usize,
    pause: u64,
}

#[derive(Debug)]
enum Step {
    Open(i32),
    Truncate(usize),
    Write(String),
    Flush,
    Close,
}

/// One save by a program.
struct Run {
    steps: VecDeque<Step>,
    handle: Option<Handle>,
    /// The program's copy of the file if the save succeeds.
    result: Vec<String>,
    adds: String,
    removes: Option<String>,
    has_failed: bool,
}

struct World<'a> {
    rig: &'a Rig,
    programs: &'a [Program],
    path: String,
    copies: Vec<Vec<String>>,
    runs: Vec<Option<Run>>,
    /// The lines that have come, each with its writer, and those that have gone, by what the programs were told.
    added: BTreeMap<String, &'static str>,
    removed: BTreeSet<String>,
    /// A save dropped them while an unfinished one had them out, whose rollback may put them back.
    undecided: BTreeSet<String>,
    saves: usize,
    /// How many refusals have changed the file.
    rollbacks: usize,
    /// Every call so far, for a failure to show.
    trace: String,
}

fn lines(text: &str) -> Vec<String> {
    text.split_inclusive('\n').map(str::to_owned).collect()
}

impl<'a> World<'a> {
    fn new(rig: &'a Rig, programs: &'a [Program], path: String) -> Self {
        let committed = lines(&rig.on_disk(&path).unwrap());
        Self {
            rig,
            programs,
            path,
            copies: vec![committed.clone(); SESSIONS.len()],
            runs: SESSIONS.map(|_| None).into(),
            added: committed.into_iter().map(|line| (line, "")).collect(),
            removed: BTreeSet::new(),
            undecided: BTreeSet::new(),
            saves: 0,
            rollbacks: 0,
            trace: String::new(),
        }
    }

    fn disk(&self) -> String {
        self.rig.on_disk(&self.path).unwrap()
    }

    fn is_open(&self) -> bool {
        self.runs.iter().flatten().any(|run| run.handle.is_some())
    }

    fn start(&mut self, who: usize, plan: Plan) {
        if plan.reads_first && !self.is_open() {
            self.copies[who] = lines(&self.rig.view(SESSIONS[who], &self.path));
        }
        self.saves += 1;
        let adds = format!("save {} by {}\n", self.saves, SESSIONS[who]);
        let mut result = self.copies[who].clone();
        let place = if plan.style == Style::Appending { result.len() } else { plan.place.min(result.len()) };
        let may_remove = place < result.len() && plan.style != Style::GrowingFirst;
        let removes = if may_remove { Some(result.remove(place)) } else { None };
        result.insert(place, adds.clone());
        let size = result.concat().len();

        let mut steps = VecDeque::new();
        match plan.style {
            Style::Truncating => steps.extend([Step::Open(libc::O_WRONLY | libc::O_TRUNC), Step::Flush]),
            Style::CuttingLast => steps.push_back(Step::Open(libc::O_RDWR)),
            Style::GrowingFirst => steps.extend([Step::Open(libc::O_RDWR), Step::Truncate(size)]),
            Style::Appending => steps.push_back(Step::Open(libc::O_WRONLY | libc::O_APPEND)),
        }
        let written = if plan.style == Style::Appending { &result[place..] } else { &result[..] };
        for piece in written.chunks(written.len().div_ceil(plan.pieces)) {
            steps.push_back(Step::Write(piece.concat()));
            if plan.flushes {
                steps.push_back(Step::Flush);
            }
        }
        if plan.style == Style::CuttingLast {
            steps.push_back(Step::Truncate(size));
        }
        steps.push_back(Step::Close);
        self.runs[who] = Some(Run { steps, handle: None, result, adds, removes, has_failed: false });
    }

    /// Makes the session's next call.
    fn step(&mut self, who: usize) {
        let Some(mut run) = self.runs[who].take() else { return };
        let step = run.steps.pop_front().unwrap();
        let before = self.disk();
        if let Some(line) = &run.removes
            && self.is_open()
            && !lines(&before).contains(line)
        {
            self.undecided.insert(line.clone());
        }
        let refused = refusal(self.call(who, &mut run, &step));
        let after = self.disk();
        self.trace += &format!("{}: {step:?} -> {refused:?}, {after:?}\n", SESSIONS[who]);
        if refused.is_some() && !run.has_failed {
            self.rollbacks += usize::from(before != after);
            run.has_failed = true;
            // A program stops at its first error, and closes the file if it has it open.
            run.steps.retain(|step| matches!(step, Step::Close) && run.handle.is_some());
        }
        if !run.steps.is_empty() {
            self.runs[who] = Some(run);
        } else if !run.has_failed {
            self.copies[who] = run.result;
            self.added.insert(run.adds, SESSIONS[who]);
            self.removed.extend(run.removes);
        }
    }

    fn call(&self, who: usize, run: &mut Run, step: &Step) -> Result<()> {
        match step {
            Step::Open(flags) => run.handle = Some(self.programs[who].open(&self.path, *flags)?),
            Step::Truncate(size) => run.handle.as_ref().unwrap().edit(Edit::Truncate(*size as u64), Source::Handle)?,
            Step::Write(data) => run.handle.as_mut().unwrap().write(data)?,
            Step::Flush => run.handle.as_ref().unwrap().flush()?,
            Step::Close => run.handle.take().unwrap().close()?,
        }
        Ok(())
    }

    fn play(&mut self, turns: &[Turn]) {
        for turn in turns {
            if self.runs[turn.who].is_none() {
                self.start(turn.who, turn.plan);
            }
            for _ in 0..turn.calls {
                self.step(turn.who);
            }
            self.rig.clock.advance(seconds(turn.pause));
            self.trace += &format!("{} s pass\n", turn.pause);
        }
        for who in 0..SESSIONS.len() {
            while self.runs[who].is_some() {
                self.step(who);
            }
        }
        write::look(&self.rig.live.writes).unwrap();
    }

    fn check(&self) -> Result<(), TestCaseError> {
        let trace = &self.trace;
        let mut found = lines(&self.disk());
        found.sort();
        let mut expected = Vec::new();
        let mut expected_owners = BTreeSet::new();
        for (line, writer) in &self.added {
            if !self.removed.contains(line) || (self.undecided.contains(line) && found.contains(line)) {
                expected.push(line.clone());
                if !writer.is_empty() {
                    expected_owners.insert(format!("{writer}: {}", line.trim_end()));
                }
            }
        }
        prop_assert_eq!(found, expected, "after\n{}", trace);
        prop_assert_eq!(self.rig.in_journal(&self.path), self.disk(), "after\n{}", trace);
        prop_assert_eq!(BTreeSet::from_iter(self.rig.owners(&self.path)), expected_owners, "after\n{}", trace);
        let is_settled =
            self.rig.with_file(&self.path, |file| file.activity.saving.is_empty() && file.activity.unlanded.is_none());
        prop_assert!(is_settled, "a save is left over after\n{}", trace);
        Ok(())
    }
}

fn turns() -> impl Strategy<Value = Turn> {
    let styles = [Style::Truncating, Style::Truncating, Style::CuttingLast, Style::GrowingFirst, Style::Appending];
    let plans = (prop::sample::select(styles.to_vec()), prop::bool::weighted(0.8), 0..7usize, 1..4usize, any::<bool>())
        .prop_map(|(style, reads_first, place, pieces, flushes)| Plan { style, reads_first, place, pieces, flushes });
    (0..SESSIONS.len(), plans, 1..6usize, prop::sample::select(&[0, 0, 3, 11][..]))
        .prop_map(|(who, plan, calls, pause)| Turn { who, plan, calls, pause })
}

#[test]
fn each_save_of_a_real_file_is_whole_or_absent() {
    // Each case has a file of its own, and so has each try at shrinking a failure.
    let files = 4 * CASES;
    let script = format!("for n in $(seq {files}); do printf 'row %s\\n' 1 2 3 4 5 6 > f$n; done");
    let rig = Rig::of(&script, |config| config.gate.regions = false);
    let programs = SESSIONS.map(|session| rig.program(session));
    let used = Cell::new(0);
    let rollbacks = Cell::new(0);
    let mut runner = TestRunner::new(ProptestConfig { max_shrink_iters: files - CASES - 1, ..seeded(CASES) });
    let outcome = runner.run(&prop::collection::vec(turns(), 1..16), |turns| {
        used.set(used.get() + 1);
        let mut world = World::new(&rig, &programs, format!("f{}", used.get()));
        world.play(&turns);
        rollbacks.set(rollbacks.get() + world.rollbacks);
        world.check()
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
    assert!(rollbacks.get() >= 10, "only {} cases have rolled a save back", rollbacks.get());
}
