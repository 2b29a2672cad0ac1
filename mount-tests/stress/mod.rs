//! Agents race in a few shared files, and the result is judged from their own records.
//!
//! `ORTAK_STRESS_ROUNDS` makes it longer and `ORTAK_STRESS_SEED` changes what the agents do. In each
//! round every agent acts at once; then the files, now at rest, are compared with what was reported.

mod agent;
mod verdict;

use std::thread;

use crate::fixture::*;
use agent::Agent;
use verdict::Verdict;

const AGENTS: usize = 32;
const FILES: [&str; 4] = ["one.txt", "two.txt", "three.txt", "four.txt"];

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

cases!(races_lose_no_line { with_regions: "", with_the_stale_check_alone: STALE_ONLY });

fn races_lose_no_line(settings: &str) {
    let (seed, rounds) = (setting("ORTAK_STRESS_SEED", 1), setting("ORTAK_STRESS_ROUNDS", 6));
    let c = Checkout::new();
    for file in FILES {
        c.commit(file, (1..=40).map(|number| format!("{} {file} {number}\n", verdict::BASELINE)).collect::<String>());
    }
    c.mount_with(settings);
    let mut agents: Vec<_> = (0..AGENTS).map(|number| Agent::new(number, seed)).collect();
    let mut verdict = Verdict::new(&c);
    for round in 1..=rounds {
        let records: Vec<_> = thread::scope(|scope| {
            let racing: Vec<_> =
                agents.iter_mut().map(|agent| scope.spawn(|| [agent.act(&c), agent.act(&c)])).collect();
            racing.into_iter().flat_map(|agent| agent.join().unwrap()).collect()
        });
        let faults = verdict.judge(&c, &records);
        if !faults.is_empty() {
            let tried: Vec<_> = records.iter().map(ToString::to_string).collect();
            let log = c.ok(HUMAN, "ortak log -p --limit 80");
            panic!("seed {seed}, round {round}:\n{}\n\n{}\n\n{log}", faults.join("\n"), tried.join("\n"));
        }
    }
    assert_omits(&c.landings().join("\n"), &["unknown", "human"]);
    println!("{:?}", verdict.endings);
    assert_eq!(verdict.endings.len(), 3, "some writes must pass, some be refused, and some be killed");
}
