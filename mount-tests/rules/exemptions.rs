//! Who gets past the gate: a person with `force`, git on a clean file, and writers of lockfiles.

use crate::fixture::*;

const FORCED: &str = "ortak force -- cp ../draft a.txt";

#[test]
fn a_person_can_force_and_it_is_journaled() {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, FORCED);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.authors("a.txt"), [BOB, HUMAN]);
    assert_eq!(c.ok(HUMAN, "ortak show a.txt@1"), text(&[(30, "BOB")]));
}

fn an_agent_cannot_force(script: &str) {
    let c = Checkout::alice_behind("");
    assert_ne!(c.run(ALICE, script).fails().stderr, "");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
}

cases!(an_agent_cannot_force { by_its_variable: FORCED, by_its_ancestor: &format!("env -u ORTAK_SESSION {FORCED}") });

#[test]
fn force_covers_the_commands_children_and_keeps_its_status() {
    let c = Checkout::alice_behind("");
    let script = "ortak force -- sh -c 'cp ../draft a.txt; exit 7'";
    c.run(HUMAN, script).exits(7);
    assert_eq!(c.authors("a.txt"), [BOB, HUMAN]);
}

#[test]
fn force_covers_nothing_but_its_command() {
    let c = Checkout::alice_behind("");
    let forced = c.paused(HUMAN, "ortak force -- sh -c 'echo paused; read _; true'");
    c.refused(HUMAN, "cp ../draft a.txt");
    forced.finish().exits(0);
    c.refused(HUMAN, "ortak force -- true; cp ../draft a.txt");
}

#[test]
fn only_git_may_replace_an_unseen_file_that_equals_head() {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, "git commit -qam bob");
    c.refused(ALICE, "cp b.txt a.txt");
    c.ok(ALICE, "git checkout HEAD~ -- a.txt");
    assert_eq!(c.read("a.txt"), text(&[]));
}

fn bob_wrote_line_30_of(path: &str, settings: &str) -> Checkout {
    let c = Checkout::new();
    c.commit(path, text(&[]));
    c.mount_with(settings);
    c.ok(BOB, format!("sed -i '30c BOB' {path}"));
    c
}

fn any_reader_may_rewrite((path, settings): (&str, &str)) {
    let c = bob_wrote_line_30_of(path, settings);
    c.ok(ALICE, format!("sed -i s/BOB/ALICE/ {path}"));
    assert_eq!(c.read(path), text(&[(30, "ALICE")]));
}

cases!(any_reader_may_rewrite {
    cargo_lock: ("Cargo.lock", ""),
    npm_lock_in_a_folder: ("web/package-lock.json", ""),
    a_file_named_in_the_settings: ("api.gen", "[gate]\ngenerated = [\"api.gen\"]\n"),
});

#[test]
fn a_generated_file_must_still_be_read() {
    let c = bob_wrote_line_30_of("Cargo.lock", "");
    c.refused_on("Cargo.lock", ALICE, "cp ../draft Cargo.lock");
    c.refused_on("Cargo.lock", ALICE, "grep -c row Cargo.lock; cp ../draft Cargo.lock");
    c.ok(ALICE, "cat Cargo.lock; cp ../draft Cargo.lock");
}
