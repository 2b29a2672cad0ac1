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

use crate::fixture::*;
use agent::{Agent, Record};
use hands::{Ending, Hands, WAYS, WITH_BACKUP, Way};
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
    ways: &'static [Way],
    regions: bool,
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

const PROGRAMS: Race = Race { hands: Hands::programs, ways: &WAYS, regions: false, kills: Kills::None };
const CALLS: Race = Race { hands: Hands::calls, ..PROGRAMS };

cases!(races_lose_no_line {
    programs_with_regions: Race { regions: true, ..PROGRAMS },
    programs_with_the_stale_check_alone: PROGRAMS,
    programs_with_kills: Race { kills: Kills::Unnoticed, ..PROGRAMS },
    calls_with_regions: Race { regions: true, ..CALLS },
    calls_with_the_stale_check_alone: CALLS,
    calls_with_backups: Race { ways: WITH_BACKUP, ..CALLS },
    calls_with_kills: Race { kills: Kills::Unnoticed, ..CALLS },
    calls_with_kills_on_an_older_kernel: Race { kills: Kills::WithoutResending, ..CALLS },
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
    c.commit(
        "ortak.toml",
        format!("[gate]\nviewers = ['racer']\nregions = {}\n[workspace]\nignore = ['target']\n", race.regions),
    );
    let kernel = if race.kills == Kills::WithoutResending { "ORTAK_NO_RESEND=1" } else { "" };
    c.outside(format!(r#"{kernel} ortak mount "$root""#)).exits(0);
    let mut verdict = Verdict::new(&c);
    let hire = |number| {
        let name = format!("agent{number:02}");
        Agent::new(name.clone(), (race.hands)(&c, &name), dice(number), race.ways, verdict.present.clone())
    };
    let mut agents: Vec<_> = (0..AGENTS).map(hire).collect();
    let mut killer = (race.kills != Kills::None).then(|| dice(AGENTS));
    for round in 1..=rounds {
        let build =
            (race.kills == Kills::Unnoticed).then(|| c.start("builder", format!("rm -f ../rest; echo begun; {BUILD}")));
        build.iter().for_each(|build| drop(build.await_line("begun")));
        let records = play_round(&c, &mut agents, killer.as_mut());
        c.put("../rest", "");
        build.into_iter().for_each(|build| assert_eq!(build.finish().exits(0).stderr, ""));
        let faults = verdict.judge(&c, &records);
        if !faults.is_empty() {
            let tried: Vec<_> = records.iter().map(ToString::to_string).collect();
            let log = c.ok(HUMAN, format!("ortak log -p --limit 120; tail -400 {STORE}/daemon.log"))
                + &c.sql(&["SELECT time, session, substr(report, 1, 200) FROM refusals ORDER BY id DESC LIMIT 120"]);
            panic!("seed {seed}, round {round}:\n{}\n\n{}\n\n{log}", faults.join("\n"), tried.join("\n"));
        }
        agents.iter_mut().for_each(|agent| agent.forget_all_but(&verdict.present));
        // What the killed have left lying about.
        c.ok(HUMAN, "ortak force -- rm -f ./*~* ./sed??????");
    }
    c.ok(HUMAN, "ortak doctor");
    if race.kills != Kills::WithoutResending {
        // The person has only cleared away backups, which are under other names.
        let log = Vec::from_iter(c.log().into_iter().filter(|landing| FILES.contains(&&*landing.path)));
        if let Some(stray) = log.iter().find(|landing| !landing.session.starts_with("agent")) {
            panic!("{stray:?} in\n{}", c.ok(HUMAN, format!("ortak log {}", stray.path)));
        }
    }
    assert_omits(&c.ok(HUMAN, format!("cat {STORE}/daemon.log*")), &["ERROR"]);
    println!("seed {seed}: {} kills, {:?}", killer.map_or(0, |_| rounds * KILLS_IN_ROUND as u64), verdict.endings);
    let mut endings = vec![Ending::Done, Ending::Refused, Ending::Killed];
    endings.extend((race.kills == Kills::WithoutResending).then_some(Ending::Cut));
    assert_eq!(Vec::from_iter(verdict.endings.into_keys().filter(|ending| *ending != Ending::Away)), endings);
}

fn play_round(c: &Checkout, agents: &mut [Agent], killer: Option<&mut Dice>) -> Vec<Record> {
    let (report, reports) = mpsc::channel();
    let (mut records, mut readers) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        for agent in agents {
            let report = report.clone();
            scope.spawn(move || (0..ACTIONS_IN_ROUND).for_each(|_| report.send(agent.act(c)).unwrap()));
        }
        drop(report);
        let Some(dice) = killer else { return };
        // Each after some number of actions, while the others are under way and the shadow repository is being written.
        for _ in 0..KILLS_IN_ROUND {
            records.extend(reports.iter().take(dice.below(AGENTS * (ACTIONS_IN_ROUND - 1) / KILLS_IN_ROUND)));
            let reader = c.start(HUMAN, "exec ortak log --limit 1");
            thread::sleep(Duration::from_micros(dice.below(50_000) as u64));
            c.crash();
            readers.push(reader);
        }
        c.ok(HUMAN, "ortak restart");
    });
    readers.into_iter().for_each(|reader| drop(reader.finish()));
    records.into_iter().chain(reports).flatten().collect()
}
