//! Agents race in a few shared files, and the result is judged from their own records.
//!
//! `ORTAK_STRESS_ROUNDS` makes it longer and `ORTAK_STRESS_SEED` changes what the agents do. In each
//! round every agent acts at once; then the files, now at rest, are compared with what was reported.

mod agent;
mod hands;
mod verdict;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::fixture::*;
use agent::{Agent, Record};
use hands::{Ending, Hands};
use verdict::Verdict;

const AGENTS: usize = 32;
const ACTIONS_IN_ROUND: usize = 4;
const FILES: [&str; 4] = ["one.txt", "two.txt", "three.txt", "long.txt"];
const LINE_END: &str = " end";

/// Whether it is one line as an agent or the commit wrote it, and no piece or splice of such lines.
fn is_whole(line: &str) -> bool {
    let words: Vec<_> = line.split(' ').collect();
    matches!(words[..], [first, "line", _, "end"] | [first @ "committed", _, _, _, "end"]
        if first == "committed" || (first.starts_with("agent") && first.len() == "agent00".len()))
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
    regions: bool,
    /// Once in every round.
    kills_daemon: bool,
}

cases!(races_lose_no_line {
    programs_with_regions: Race { hands: Hands::programs, regions: true, kills_daemon: false },
    programs_with_the_stale_check_alone: Race { hands: Hands::programs, regions: false, kills_daemon: false },
    programs_with_kills: Race { hands: Hands::programs, regions: false, kills_daemon: true },
    calls_with_regions: Race { hands: Hands::calls, regions: true, kills_daemon: false },
    calls_with_the_stale_check_alone: Race { hands: Hands::calls, regions: false, kills_daemon: false },
    calls_with_kills: Race { hands: Hands::calls, regions: false, kills_daemon: true },
});

fn races_lose_no_line(race: Race) {
    let (seed, rounds) = (setting("ORTAK_STRESS_SEED", 1), setting("ORTAK_STRESS_ROUNDS", 4));
    let dice = |number: usize| Dice(seed.wrapping_mul(1000).wrapping_add(number as u64));
    let c = Checkout::new();
    for file in FILES {
        // One file takes a buffered writer several calls.
        let filler = "x".repeat(if file == "long.txt" { 300 } else { 1 });
        c.commit(
            file,
            (1..=40).map(|number| format!("committed {file} {number} {filler}{LINE_END}\n")).collect::<String>(),
        );
    }
    c.mount_with(&format!("[gate]\nviewers = ['racer']\nregions = {}\n", race.regions));
    let mut verdict = Verdict::new(&c);
    let hire = |number| {
        let name = format!("agent{number:02}");
        Agent::new(name.clone(), (race.hands)(&c, &name), dice(number), verdict.present.clone())
    };
    let mut agents: Vec<_> = (0..AGENTS).map(hire).collect();
    let mut killer = race.kills_daemon.then(|| dice(AGENTS));
    for round in 1..=rounds {
        let records = play_round(&c, &mut agents, round, killer.as_mut());
        let faults = verdict.judge(&c, &records);
        if !faults.is_empty() {
            let tried: Vec<_> = records.iter().map(ToString::to_string).collect();
            let log = c.ok(HUMAN, "ortak log -p --limit 80");
            panic!("seed {seed}, round {round}:\n{}\n\n{}\n\n{log}", faults.join("\n"), tried.join("\n"));
        }
        agents.iter_mut().for_each(|agent| agent.forget_all_but(&verdict.present));
        // What the killed have left lying about.
        c.ok(HUMAN, "ortak force -- rm -f ./*~* ./sed??????");
    }
    c.ok(HUMAN, "ortak doctor");
    if !race.kills_daemon {
        // The person has only cleared away backups, which are under other names.
        let authors =
            c.log().into_iter().filter(|landing| FILES.contains(&&*landing.path)).map(|landing| landing.session);
        assert_omits(&authors.collect::<Vec<_>>().join("\n"), &["unknown", "human"]);
    }
    println!("seed {seed}: {} kills, {:?}", if race.kills_daemon { rounds } else { 0 }, verdict.endings);
    for ending in [Ending::Done, Ending::Refused, if race.kills_daemon { Ending::Cut } else { Ending::Killed }] {
        assert!(verdict.endings.contains_key(&ending), "no write ended as {ending:?}");
    }
}

fn play_round(c: &Checkout, agents: &mut [Agent], round: u64, killer: Option<&mut Dice>) -> Vec<Record> {
    let (report, reports) = mpsc::channel();
    let mut records = Vec::new();
    let dead = thread::scope(|scope| {
        for agent in agents {
            let report = report.clone();
            scope.spawn(move || (0..ACTIONS_IN_ROUND).for_each(|_| report.send(agent.act(c)).unwrap()));
        }
        drop(report);
        let dice = killer?;
        // After some number of actions, while the others are under way and the shadow repository is being written.
        records.extend(reports.iter().take(dice.below(AGENTS * (ACTIONS_IN_ROUND - 1))));
        let reader = c.start(HUMAN, "test -e .ortak/control; exec ortak log --limit 1");
        thread::sleep(Duration::from_micros(dice.below(100_000) as u64));
        let dead = c.signal_daemon(Signal::SIGKILL);
        reader.finish();
        Some(dead)
    });
    if let Some(dead) = dead {
        c.await_successor(dead);
        // A new supervisor, before this one has seen enough crashes to give up.
        if round.is_multiple_of(4) {
            c.kill_daemon_for_good();
            c.mount();
        }
    }
    records.into_iter().chain(reports).flatten().collect()
}
