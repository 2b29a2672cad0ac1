//! Stop-the-line: who gets a reported error, and who can write meanwhile.

use crate::fixture::*;

const CAROL: &str = "carol";
const SETTLED: &str = "[line]\nmid_write_seconds = 0\n";

/// Each error as "owner state".
fn errors(c: &Checkout) -> Vec<String> {
    let describe = |error: &serde_json::Value| format!("{} {}", error["owner"], error["state"]).replace('"', "");
    c.json(HUMAN, "errors").as_array().unwrap().iter().map(describe).collect()
}

fn stopped_for_bob() -> Checkout {
    let c = Checkout::bob_holds_line_30(SETTLED);
    c.ok(ALICE, "printf '\\033[1ma.txt\\033[0m:30: bad \\007word' | ortak report --command make -");
    c
}

fn every_kind_of_change_is_stopped(script: &str) {
    let c = stopped_for_bob();
    let report = c.refused_on("b.txt", ALICE, script);
    assert_mentions(&report, &["Read-only file system", "bob", "bad \\x07word", "$ make"]);
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), " M a.txt\n");
}

cases!(every_kind_of_change_is_stopped {
    append: "echo x >> b.txt",
    rewrite: "cp ../draft b.txt",
    rename: "sed -i 1d b.txt",
    create: "echo x > new.txt",
    delete: "rm b.txt",
    mode: "chmod +x b.txt",
    folder: "mv src lib",
    before_the_region_check: "rm a.txt",
});

#[test]
fn it_lasts_until_the_owner_has_resolved_it() {
    let c = stopped_for_bob();
    c.ok(CAROL, "ortak report \"$(printf 'a.txt:30:  bad \\007word')\"");
    c.unmount();
    assert_eq!(errors(&c), ["bob open"]);
    c.mount();
    assert_mentions(&c.ok(HUMAN, "echo x >> b.txt; ortak status"), &["stopped", "bad"]);
    c.ok(ALICE, "mkdir build; echo x > build/out");
    c.refused_on("b.txt", ALICE, "echo y >> b.txt");
    c.run(ALICE, "ortak resolved").exits(1);
    c.run(ALICE, "ortak resolved --all").exits(1);
    assert_mentions(&c.ok(BOB, "sed -i '30c FIXED' a.txt; ortak resolved; ortak inbox"), &["is yours"]);
    assert_mentions(&c.ok(ALICE, "echo y >> b.txt; ortak inbox"), &["write again"]);
    assert_eq!(errors(&c), ["bob resolved"]);
}

fn the_owner_is_found((output, owner): (&str, &str)) {
    let c = Checkout::bob_holds_line_30(SETTLED);
    c.ok(CAROL, "sed -i 10d a.txt; echo x >> src/c.txt");
    c.ok(ALICE, format!("ortak report \"{output}\""));
    assert_eq!(errors(&c), [format!("{owner} open")]);
}

cases!(the_owner_is_found {
    by_its_line: ("$PWD/a.txt:29:1: error: no", "bob"),
    by_a_deletion_nearby: ("a.txt(11,1): error TS1: no", "carol"),
    by_its_file: ("--- FAIL: c.txt:2: no", "carol"),
    between_two_editors: ("a.txt:20: no", "alice"),
    in_an_unedited_file: ("b.txt:29: no", "alice"),
});

#[test]
fn a_suspect_that_has_just_written_only_gets_a_message() {
    let c = Checkout::bob_holds_line_30("");
    assert_mentions(&c.ok(ALICE, "ortak report 'a.txt:30: bad word'; echo x >> b.txt"), &["bob", "Try again"]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["alice", "bad word"]);
    assert!(errors(&c).is_empty());
}

#[test]
fn old_edits_are_not_blamed() {
    let c = Checkout::bob_holds_line_30("line.blame_lookback_minutes = 0");
    c.ok(ALICE, "ortak report 'a.txt:30: bad word'");
    assert_eq!(errors(&c), ["alice open"]);
}

#[test]
fn it_can_be_handed_on() {
    let c = stopped_for_bob();
    assert_mentions(&c.run(BOB, "ortak assign 7 alice").exits(1).stderr, &["errors are: 1"]);
    assert_mentions(&c.run(BOB, "ortak assign 1 dave").exits(1).stderr, &["alice"]);
    c.ok(BOB, "ortak assign 1 alice");
    c.refused(BOB, "echo x >> a.txt");
    c.ok(ALICE, "echo x >> b.txt");
    c.ok(HUMAN, "ortak resolved --all");
    c.ok(BOB, "echo x >> a.txt");
}

#[test]
fn it_passes_to_its_reporter_and_then_lapses() {
    let c = Checkout::mounted_with(SETTLED);
    let bob = c.paused(HUMAN, "ortak run bob -- bash -c 'echo x >> a.txt; echo paused; read -r _ || :'");
    let alice = c.paused(HUMAN, "ortak run alice -- bash -c 'ortak report a.txt:41 >&2; echo paused; read -r _ || :'");
    assert_eq!(errors(&c), ["bob open"]);
    bob.finish().exits(0);
    assert_mentions(&c.refused_on("b.txt", CAROL, "echo x >> b.txt"), &["belongs to alice"]);
    alice.finish().exits(0);
    c.ok(CAROL, "echo x >> b.txt");
    assert_eq!(errors(&c), ["alice lapsed"]);
}

#[test]
fn a_waiting_agent_hears_when_a_silent_owners_error_lapses() {
    let c = Checkout::mounted_with("gate.presence_minutes = 0.05");
    c.ok(ALICE, "ortak report crash");
    assert_mentions(&c.ok(BOB, "! echo x >> b.txt; ortak inbox --wait 15; echo x >> b.txt"), &["lapsed"]);
}

#[test]
fn long_output_keeps_its_start_and_none_is_a_mistake() {
    let c = Checkout::mounted();
    c.run(ALICE, "ortak report - < /dev/null").exits(2);
    c.ok(ALICE, "set -o pipefail; seq 300000 | ortak report -");
    let text = c.json(HUMAN, "errors")[0]["text"].as_str().unwrap().to_owned();
    assert!(text.starts_with("1\n2\n") && text.len() == 4000);
}
