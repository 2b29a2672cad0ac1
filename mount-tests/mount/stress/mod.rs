//! Agents race in a few shared files, and the result is judged from their own records.
//!
//! `ORTAK_STRESS_ROUNDS` makes it longer and `ORTAK_STRESS_SEED` changes what the agents do. In each
//! round every agent acts at once; then the files, now at rest, are compared with what was reported.

mod agent;
mod commands;
mod hands;
mod record;
mod verdict;
mod verdict_tests;

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::fixture::*;
use agent::Agent;
use commands::{Commander, UPSTREAM, Upstream};
use hands::{Hands, WAYS, WITH_BACKUP, Way};
use record::{Ending, Record};
use verdict::{Change, Files, Round};

const AGENTS: usize = 32;
const COMMANDERS: usize = 2;
const ACTIONS_IN_ROUND: usize = 4;
const FILES: [&str; 4] = ["one.txt", "two.txt", "three.txt", "long.txt"];
const LINE_END: &str = " end";

/// Whether it is one line as an agent or the commit wrote it, and no piece or splice of such lines.
fn is_whole(line: &str) -> bool {
    let words: Vec<_> = line.split(' ').collect();
    matches!(words[..], [first, "line", _, "end"] | [first @ "committed", _, _, _, "end"]
        if first == "committed" || first == UPSTREAM || (first.starts_with("agent") && first.len() == "agent00".len()))
}

pub struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        let mut hasher = DefaultHasher::new();
        self.0.hash(&mut hasher);
        self.0 = hasher.finish();
        (self.0 % limit as u64) as usize
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

struct Race {
    hands: fn(&Checkout, &str) -> Hands,
    ways: &'static [Way],
    regions: bool,
    /// Whether ortak's own commands take part.
    commands: bool,
    kills: Kills,
}

/// Of the daemon, several times in every round.
#[derive(Clone, Copy, PartialEq)]
enum Kills {
    None,
    /// No program may notice, and a build runs alongside.
    Unnoticed,
    /// As before Linux 6.9, where the calls under way fail.
    WithoutResending,
}

/// One fewer than the supervisor gives up at. A restart follows them, and starts the count again.
const KILLS_IN_ROUND: usize = 4;

/// It fails on any error, on a wrong result, and on an append that is missing or there twice.
const BUILD: &str = r#"
    until test -e ../rest; do
        rm -rf target; mkdir -p target/a/b; cd target
        for n in 1 2 3; do echo "int f$n(void) { return $n; }" > a/b/$n.c; cc -c a/b/$n.c; echo $n >> made; done
        ar rc lib.tmp 1.o 2.o 3.o; mv lib.tmp lib.a; ln lib.a hard.a; ln -s hard.a soft.a; mv a c; rm -r c
        echo 'int f1(), f2(), f3(); int main() { return f1() + f2() + f3() - 6; }' > main.c; cc main.c soft.a; ./a.out
        for n in {4..60}; do echo $n >> made; done; seq 60 | cmp - made
        cd ..; echo built
    done"#;

const PROGRAMS: Race = Race { hands: Hands::programs, ways: &WAYS, regions: false, commands: true, kills: Kills::None };
const CALLS: Race = Race { hands: Hands::calls, ..PROGRAMS };

cases!(races_lose_no_line {
    programs_with_regions: Race { regions: true, ..PROGRAMS },
    programs_with_the_stale_check_alone: PROGRAMS,
    programs_with_kills: Race { kills: Kills::Unnoticed, ..PROGRAMS },
    calls_with_regions: Race { regions: true, ..CALLS },
    calls_with_the_stale_check_alone: CALLS,
    calls_with_backups: Race { ways: WITH_BACKUP, commands: false, ..CALLS },
    calls_with_kills: Race { kills: Kills::Unnoticed, ..CALLS },
    calls_with_kills_on_an_older_kernel: Race { kills: Kills::WithoutResending, ..CALLS },
});

fn races_lose_no_line(race: Race) {
    let began = Instant::now();
    let rounds = setting("ORTAK_STRESS_ROUNDS", 4);
    let mut field = Field::new(&race);
    let mut tally = Tally::default();
    for number in 1..=rounds {
        let round = field.play(number);
        let mut faults = round.faults();
        // A command says that it was cut off. A program may notice that only on an older kernel.
        let is_cut = |record: &&Record| record.ending == Ending::Cut && record.command().is_none();
        if race.kills != Kills::WithoutResending {
            faults.extend(round.records.iter().filter(is_cut).map(|record| format!("a call was cut off: {record}")));
        }
        if !faults.is_empty() {
            let tried: Vec<_> = round.records.iter().map(ToString::to_string).collect();
            let seed = field.seed;
            panic!(
                "seed {seed}, round {number}:\n{}\n\n{}\n\n{}",
                faults.join("\n"),
                tried.join("\n"),
                field.logs(&round)
            );
        }
        tally.add(&round);
        field.clear_up(number, &round);
    }
    field.check_the_store();
    let kills = if race.kills == Kills::None { 0 } else { rounds * KILLS_IN_ROUND as u64 };
    println!("seed {}: {kills} kills in {:.0?}, {tally:?}", field.seed, began.elapsed());
    for ending in [Ending::Done, Ending::Refused, Ending::Killed] {
        assert!(tally.writes.contains_key(&ending), "no write was {ending:?}");
    }
    assert!(tally.writes.contains_key(&Ending::Cut) == (race.kills == Kills::WithoutResending));
    assert_eq!(tally.commands.values().any(|endings| endings.contains_key(&Ending::Done)), race.commands);
    assert!(tally.unguarded_lines * 4 < tally.surviving_lines, "the verdict would miss too many losses");
}

/// With one name for all of them the gate has nothing to refuse, so the agents overwrite each other.
#[test]
fn the_verdict_fails_a_race_with_no_gate() {
    let race = Race { hands: |c, _| Hands::calls(c, "everyone"), commands: false, ..CALLS };
    assert_mentions(&Field::new(&race).play(1).faults().join("\n"), &[" lost `"]);
}

#[derive(Debug, Default)]
struct Tally {
    writes: BTreeMap<Ending, usize>,
    commands: BTreeMap<String, BTreeMap<Ending, usize>>,
    /// The lines that were in a file after each round, and those of them whose loss the verdict would have excused.
    surviving_lines: usize,
    unguarded_lines: usize,
}

impl Tally {
    fn add(&mut self, round: &Round) {
        for record in &round.records {
            let endings = match record.command() {
                Some(command) => self.commands.entry(command.to_owned()).or_default(),
                None => &mut self.writes,
            };
            *endings.entry(record.ending).or_default() += 1;
        }
        let present = lines_of(&round.after);
        for (file, line) in round.due().into_iter().filter(|(_, line)| present.contains(*line)) {
            self.surviving_lines += 1;
            self.unguarded_lines += usize::from(round.may_be_gone(file, line));
        }
    }
}

fn lines_of(files: &Files) -> HashSet<String> {
    files.values().flatten().cloned().collect()
}

/// The checkout and the racers, from one round to the next.
struct Field<'a> {
    agents: Vec<Agent>,
    commanders: Vec<Commander>,
    c: Checkout,
    race: &'a Race,
    seed: u64,
    dice: Dice,
    files: Files,
    gone: HashSet<String>,
}

impl<'a> Field<'a> {
    fn new(race: &'a Race) -> Self {
        let seed = setting("ORTAK_STRESS_SEED", 1);
        let dice = |number: usize| Dice(seed.wrapping_mul(1000).wrapping_add(number as u64));
        let c = Checkout::new();
        for file in FILES {
            // One file takes a buffered writer several calls.
            let filler = "x".repeat(if file == "long.txt" { 300 } else { 1 });
            let lines = (1..=40).map(|number| format!("committed {file} {number} {filler}{LINE_END}\n"));
            c.put(file, lines.collect::<String>());
        }
        let regions = race.regions;
        c.commit(
            "ortak.toml",
            format!("[gate]\nviewers = ['racer']\nregions = {regions}\n[workspace]\nignore = ['target']\n"),
        );
        let kernel = if race.kills == Kills::WithoutResending { "ORTAK_NO_RESEND=1" } else { "" };
        c.outside(format!(r#"{kernel} ortak mount "$root""#)).exits(0);
        let name = |number| format!("agent{number:02}");
        let hire = |number| Agent::new(name(number), (race.hands)(&c, &name(number)), dice(number), race.ways);
        let agents = (0..AGENTS).map(hire).collect();
        let numbers = AGENTS..AGENTS + if race.commands { COMMANDERS } else { 0 };
        let commanders = numbers.map(|number| Commander::new(name(number), dice(number))).collect();
        let files = read_files(&c);
        Self { agents, commanders, c, race, seed, dice: dice(AGENTS + COMMANDERS), files, gone: HashSet::new() }
    }

    fn play(&mut self, number: u64) -> Round {
        let build = (self.race.kills == Kills::Unnoticed).then(|| {
            let build = self.c.start("builder", format!("rm -f ../rest; echo begun; {BUILD}"));
            build.await_line("begun");
            build
        });
        let upstream = self.race.commands.then(|| Upstream::commit(&self.c, number, &mut self.dice));
        let last_change = self.c.sql(&["SELECT coalesce(max(id), 0) FROM landings"]);
        let mut records = self.race_once(upstream);
        if self.race.kills == Kills::WithoutResending {
            // git has many words for a call that was cut off.
            for record in records.iter_mut().filter(|it| it.command() == Some("sync") && it.ending == Ending::Failed) {
                record.ending = Ending::Cut;
            }
        }
        let c = &self.c;
        c.put("../rest", "");
        if let Some(build) = build {
            assert_eq!(build.finish().exits(0).stderr, "");
        }
        let after = read_files(c);
        let owners = FILES.map(|file| (file, if after[file].is_empty() { Vec::new() } else { c.owners(file) })).into();
        let count = c.sql(&[&format!("SELECT count(*) + 1 FROM landings WHERE id > {last_change}")]);
        let changes = c.json(HUMAN, &format!("log -p --limit {}", count.trim()));
        let changes: Vec<Change> = serde_json::from_value(changes).unwrap();
        let mut backups = std::collections::HashMap::new();
        for change in &changes {
            let is_from_a_raced_file = change.renamed_from.as_deref().is_some_and(|from| FILES.contains(&from));
            if is_from_a_raced_file && !FILES.contains(&&*change.path) && c.bytes(&change.path).is_some() {
                backups.insert(change.path.clone(), read_lines(c, &change.path));
            }
        }
        Round { before: self.files.clone(), after, backups, gone: self.gone.clone(), records, changes, owners }
    }

    fn race_once(&mut self, upstream: Option<Upstream>) -> Vec<Record> {
        let c = &self.c;
        let (report, reports) = mpsc::channel();
        let mut records = Vec::new();
        thread::scope(|scope| {
            let mut commands = Vec::new();
            commands.extend(upstream.map(|upstream| scope.spawn(move || vec![upstream.sync(c)])));
            commands.extend(self.commanders.iter_mut().map(|commander| scope.spawn(move || commander.act(c))));
            for agent in &mut self.agents {
                let report = report.clone();
                scope.spawn(move || {
                    for _ in 0..ACTIONS_IN_ROUND {
                        report.send(agent.act(c)).unwrap();
                    }
                });
            }
            drop(report);
            if self.race.kills != Kills::None {
                kill_and_restart(c, &mut self.dice, &reports, &mut records);
            }
            records.extend(commands.into_iter().flat_map(|thread| thread.join().unwrap()));
        });
        records.extend(reports);
        records
    }

    fn clear_up(&mut self, number: u64, round: &Round) {
        self.files = round.after.clone();
        let present = lines_of(&self.files);
        self.gone.extend(lines_of(&round.before));
        self.gone.extend(round.records.iter().filter_map(|record| record.adds.clone()));
        self.gone.retain(|line| !present.contains(line));
        for agent in &mut self.agents {
            agent.forget_all_but(&present);
        }
        // The killed have left files lying about.
        self.c.ok(HUMAN, "ortak force -- rm -f ./*~* ./sed??????");
        // Otherwise every sync would soon meet a conflict.
        if self.race.commands && number.is_multiple_of(2) {
            self.c.ok(HUMAN, "git add -A -- ':!target'; git commit -q --allow-empty -m round");
        }
    }

    fn check_the_store(&self) {
        let c = &self.c;
        c.ok(HUMAN, "ortak doctor");
        if self.race.kills != Kills::WithoutResending {
            // The person has only cleared away backups, which are under other names.
            for landing in c.log().into_iter().filter(|landing| FILES.contains(&&*landing.path)) {
                let is_synced = landing.session == "unknown" && landing.program.as_deref() == Some("ortak");
                if !landing.session.starts_with("agent") && !is_synced {
                    panic!("{landing:?} in\n{}", c.ok(HUMAN, format!("ortak log {}", landing.path)));
                }
            }
        }
        assert_omits(&c.ok(HUMAN, format!("cat {STORE}/daemon.log*")), &["ERROR"]);
    }

    fn logs(&self, round: &Round) -> String {
        self.c.ok(HUMAN, format!("ortak log -p --limit {}; tail -400 {STORE}/daemon.log", round.changes.len() + 20))
            + &self.c.sql(&["SELECT time, session, substr(report, 1, 200) FROM refusals ORDER BY id DESC LIMIT 120"])
    }
}

fn read_lines(c: &Checkout, path: &str) -> Vec<String> {
    c.bytes(path).unwrap_or_default().to_string().lines().map(String::from).collect()
}

fn read_files(c: &Checkout) -> Files {
    FILES.into_iter().map(|file| (file, read_lines(c, file))).collect()
}

/// Each kill comes after some number of actions, while the others are under way and the shadow repository is being
/// written.
fn kill_and_restart(c: &Checkout, dice: &mut Dice, reports: &mpsc::Receiver<Record>, records: &mut Vec<Record>) {
    let mut readers = Vec::new();
    for _ in 0..KILLS_IN_ROUND {
        records.extend(reports.iter().take(dice.below(AGENTS * (ACTIONS_IN_ROUND - 1) / KILLS_IN_ROUND)));
        readers.push(c.start(HUMAN, "exec ortak log --limit 1"));
        thread::sleep(Duration::from_micros(dice.below(50_000) as u64));
        c.crash();
    }
    c.ok(HUMAN, "ortak restart");
    for reader in readers {
        reader.finish();
    }
}
