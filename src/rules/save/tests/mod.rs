//! Several programs save one file, their calls in a random order and with random pauses. Afterwards the file must
//! hold exactly the saves that were reported to have happened. The file here is a model, which makes this
//! quick enough for many cases. `engine/tests/model.rs` asks the same of a real file, ledger and gate.

mod file;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use proptest::prelude::*;

use self::file::{File, Lines};
use super::*;
use crate::rules::weave::tests::seeded;
use crate::rules::{LIMITS, SessionId};

#[derive(Debug, Clone, Copy)]
enum Style {
    Truncating,
    /// It saves as `{ cat new >> f; } > f` does.
    ThroughASecondHandle,
    CuttingLast,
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

#[derive(Debug)]
enum Step {
    Open(HandleId, Access),
    Truncate(HandleId, usize, Source),
    Write(HandleId, usize, Lines),
    Flush(HandleId),
    Release(HandleId),
}

/// One run of a program.
struct Run {
    steps: VecDeque<Step>,
    adds: usize,
    removes: Option<usize>,
    has_failed: bool,
}

struct World {
    saves: Saves,
    file: File,
    now: Instant,
    handles: u64,
    /// Each session's copy of the file, and what it is running.
    sessions: Vec<(Lines, Option<Run>)>,
    /// The lines that have come and gone, by what the programs were told.
    added: Lines,
    removed: Lines,
    /// A save dropped them while an unfinished one had them out, whose rollback may put them back.
    undecided: Lines,
    refused: usize,
    /// Every call so far, for a failure to show.
    trace: String,
}

fn session(number: usize) -> SessionId {
    SessionId(3 + number as u32)
}

fn edit(handle: HandleId, edit: Edit<'_>, source: Source) -> Event<'_> {
    Event::Edit(handle, EditCall { edit, source, manner: Manner::default() })
}

impl World {
    fn new(width: usize) -> Self {
        let added: Lines = (1..=6).map(|line| line * 1000).collect();
        Self {
            saves: Saves::default(),
            file: File::new(&added, width),
            now: Instant::now(),
            handles: 0,
            sessions: (0..3).map(|_| (added.clone(), None)).collect(),
            added,
            removed: Lines::new(),
            undecided: Lines::new(),
            refused: 0,
            trace: String::new(),
        }
    }

    fn start(&mut self, who: usize, plan: Plan) {
        if plan.reads_first && self.file.is_whole() {
            self.sessions[who].0 = self.file.show(session(who));
        }
        self.handles += 2;
        let first = HandleId(self.handles);
        let second = HandleId(self.handles + 1);
        let appends = matches!(plan.style, Style::Appending);
        let adds = if appends { 100_000 } else { plan.place * 1000 } + self.handles as usize;
        let mut lines = if appends { Lines::new() } else { self.sessions[who].0.clone() };
        let removes = match plan.style {
            Style::Appending | Style::GrowingFirst => None,
            _ => lines.iter().copied().nth(plan.place),
        };
        lines.retain(|&line| Some(line) != removes);
        lines.insert(adds);
        let bytes = self.file.bytes(&lines);

        let write_only = Access::of(libc::O_WRONLY);
        let read_write = Access::of(libc::O_RDWR);
        let appending = Access::of(libc::O_WRONLY | libc::O_APPEND);
        let emptying = [Step::Open(first, write_only), Step::Truncate(first, 0, Source::Open), Step::Flush(first)];
        let mut steps = VecDeque::new();
        let mut writer = first;
        match plan.style {
            Style::Truncating => steps.extend(emptying),
            Style::ThroughASecondHandle => {
                steps.extend(emptying);
                steps.push_back(Step::Open(second, appending));
                writer = second;
            }
            Style::CuttingLast => steps.push_back(Step::Open(first, read_write)),
            Style::GrowingFirst => {
                steps.extend([Step::Open(first, read_write), Step::Truncate(first, bytes.len(), Source::Handle)]);
            }
            Style::Appending => steps.push_back(Step::Open(first, appending)),
        }
        let piece = lines.len().div_ceil(plan.pieces) * (bytes.len() / lines.len());
        for (number, bytes) in bytes.chunks(piece).enumerate() {
            steps.push_back(Step::Write(writer, number * piece, self.file.lines(bytes)));
            if plan.flushes {
                steps.push_back(Step::Flush(writer));
            }
        }
        if matches!(plan.style, Style::CuttingLast) {
            steps.push_back(Step::Truncate(first, bytes.len(), Source::Handle));
        }
        if writer == second {
            steps.extend([Step::Flush(second), Step::Release(second)]);
        }
        steps.extend([Step::Flush(first), Step::Release(first)]);
        self.sessions[who].1 = Some(Run { steps, adds, removes, has_failed: false });
    }

    /// Makes the session's next call.
    fn step(&mut self, who: usize) {
        let (copy, slot) = &mut self.sessions[who];
        let Some(run) = slot else { return };
        let step = run.steps.pop_front().unwrap();
        let data = if let Step::Write(_, _, lines) = &step { self.file.bytes(lines) } else { Vec::new() };
        let event = match step {
            Step::Open(id, access) => Event::Open(id, session(who), access),
            Step::Truncate(id, size, source) => edit(id, Edit::Truncate(size as u64), source),
            Step::Write(id, offset, _) => edit(id, Edit::Write { offset: offset as u64, data: &data }, Source::Handle),
            Step::Flush(handle) => Event::Flush { handle, by_writer: true },
            Step::Release(id) => Event::Release(id),
        };
        if matches!(event, Event::Open(..)) && self.saves.is_taken(session(who)) {
            self.now += LIMITS.turn_wait;
        }
        self.file.session = session(who);
        // A program stops writing at its first error, and nobody hears of one from a release.
        if !run.has_failed || !matches!(event, Event::Edit(..)) {
            let result = self.saves.step(event, self.now, &mut self.file);
            self.trace += &format!("{who}: {step:?} -> {}, {:?}\n", result.is_ok(), self.file.lines(&self.file.disk));
            run.has_failed |= result.is_err() && !matches!(event, Event::Release(_));
        }
        if matches!(step, Step::Write(..)) && !run.steps.iter().any(|step| matches!(step, Step::Write(..))) {
            self.undecided.extend(run.removes.filter(|&line| self.file.is_out_for_now(line, session(who))));
        }
        if let Some(run) = slot.take_if(|run| run.steps.is_empty()) {
            self.refused += usize::from(run.has_failed);
            if !run.has_failed {
                copy.retain(|&line| Some(line) != run.removes);
                copy.insert(run.adds);
                self.added.insert(run.adds);
                self.removed.extend(run.removes);
            }
        }
    }

    fn finish(&mut self, who: usize) {
        while self.sessions[who].1.is_some() {
            self.step(who);
        }
    }

    fn check(&mut self) -> Result<(), TestCaseError> {
        for who in 0..self.sessions.len() {
            self.finish(who);
        }
        self.saves.step(Event::Look, self.now, &mut self.file).unwrap();
        let back = &self.undecided & &self.file.lines(&self.file.disk);
        let expected = &(&self.added - &self.removed) | &back;
        prop_assert!(self.saves.is_over() && self.file.is_settled());
        prop_assert_eq!(&self.file.lines(&self.file.disk), &expected, "after\n{}", self.trace);
        prop_assert_eq!(self.file.disk.len(), self.file.bytes(&expected).len(), "after\n{}", self.trace);
        Ok(())
    }
}

fn plans() -> impl Strategy<Value = Plan> {
    use Style::*;
    let styles = prop::sample::select(&[Truncating, ThroughASecondHandle, CuttingLast, GrowingFirst, Appending][..]);
    (styles, prop::bool::weighted(0.8), 0..7usize, 1..4usize, prop::bool::weighted(0.2))
        .prop_map(|(style, reads_first, place, pieces, flushes)| Plan { style, reads_first, place, pieces, flushes })
}

/// Pieces of the first width are small writes, and of the second may be buffers that filled up.
fn widths() -> impl Strategy<Value = usize> {
    prop::sample::select(&[8, 2048][..])
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn each_save_is_whole_or_absent(
        width in widths(),
        turns in prop::collection::vec((0..3usize, plans(), 1..5usize, prop::sample::select(&[0, 0, 0, 3, 11][..])), 1..25),
    ) {
        let mut world = World::new(width);
        for (who, plan, calls, pause) in turns {
            if world.sessions[who].1.is_none() {
                world.start(who, plan);
            }
            for _ in 0..calls {
                world.step(who);
            }
            world.now += Duration::from_secs(pause);
        }
        world.check()?;
    }

    #[test]
    fn sessions_that_read_first_and_take_turns_are_never_refused(
        width in widths(),
        turns in prop::collection::vec((0..3usize, plans()), 1..8),
    ) {
        let mut world = World::new(width);
        for (who, plan) in turns {
            world.start(who, Plan { reads_first: true, ..plan });
            world.finish(who);
        }
        world.check()?;
        prop_assert_eq!(world.refused, 0);
    }
}
