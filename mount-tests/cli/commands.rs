//! What all commands share, and the ones about sessions.

use crate::fixture::*;

const COMMANDS: [&str; 16] = [
    "init", "mount", "unmount", "status", "run", "env", "force", "whoami", "sessions", "intent", "log", "show", "diff",
    "blame", "catchup", "publish",
];
const QUERIES: [&str; 8] =
    ["status", "whoami", "sessions", "log", "show a.txt@1", "diff bob", "blame a.txt", "catchup a.txt"];

#[test]
fn each_has_help_with_an_example() {
    let c = Checkout::empty();
    assert_mentions(&c.ok(HUMAN, "ortak --help"), &COMMANDS);
    for command in COMMANDS {
        let help = c.ok(HUMAN, format!("ortak {command} --help"));
        let invocation = format!("ortak {command}");
        let is_example = |line: &str| line.contains(&invocation) && !line.starts_with("Usage");
        assert!(help.lines().any(is_example), "no example in:\n{help}");
    }
}

#[test]
fn every_query_has_json_mounted_or_not() {
    let c = Checkout::alice_behind("");
    let ask_all = || {
        for query in QUERIES {
            let answer = c.json(ALICE, query);
            assert!(answer.is_object() || answer.is_array(), "{query}: {answer}");
        }
    };
    ask_all();
    c.unmount();
    ask_all();
}

#[test]
fn colour_is_for_terminals_only() {
    let c = Checkout::alice_behind("");
    assert_mentions(&c.ok(HUMAN, on_terminal("PAGER= ortak log -p")), &["\x1b["]);
    for query in QUERIES {
        let plain = on_terminal(&format!("PAGER= NO_COLOR=1 ortak {query}"));
        assert_omits(&c.ok(ALICE, plain), &["\x1b["]);
        assert_omits(&c.ok(CAROL, format!("ortak {query}")), &["\x1b["]);
    }
}

#[test]
fn paths_are_relative_to_the_callers_folder() {
    let c = Checkout::alice_behind("");
    c.ok(CAROL, "echo CAROL >> src/c.txt");
    let from_src = |query: &str| c.ok(ALICE, format!("cd src; ortak {query}"));
    assert_mentions(&from_src("log c.txt"), &[CAROL]);
    assert_mentions(&from_src("blame ../a.txt"), &[BOB]);
    assert_mentions(&from_src("catchup $PWD/c.txt"), &["+CAROL"]);
    assert_eq!(from_src("show c.txt@1"), text(&[]) + "CAROL\n");
}

#[test]
fn a_reader_that_leaves_early_gets_no_error_message() {
    let c = Checkout::mounted();
    c.ok(ALICE, "seq 30000 >> a.txt");
    let outcome = c.run(HUMAN, "ortak blame a.txt | head -n 1");
    assert_eq!(outcome.stderr, "");
}

#[test]
fn sessions_lists_each_with_its_intent() {
    let c = Checkout::alice_behind("");
    c.ok(ALICE, "ortak intent 'first thought'");
    c.ok(ALICE, "ortak intent 'tidy the docs'");
    let sessions = c.ok(HUMAN, "ortak sessions");
    assert_mentions(&sessions, &[ALICE, BOB, "tidy the docs"]);
    assert_omits(&sessions, &["first thought"]);
}

#[test]
fn the_session_flag_names_another_session() {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, "ortak intent --session bob 'set by the person'");
    c.ok(BOB, "echo x >> b.txt");
    let note = c.log_of("b.txt").remove(0).note;
    assert_eq!(note.as_deref(), Some("set by the person"));
}

#[test]
fn status_shows_who_works_where_and_what_was_refused() {
    let c = Checkout::mounted();
    c.ok(BOB, "seq 50 >> a.txt; echo BOB >> src/c.txt; ortak publish");
    c.ok(BOB, "sed -i '77c BOB' a.txt");
    let status = c.ok(HUMAN, "ortak status");
    assert_mentions(&status, &[BOB, "a.txt"]);
    assert_mentions_number(&status, 77);

    c.refused_on("src/c.txt", ALICE, "rm src/c.txt");
    assert_mentions(&c.ok(HUMAN, "ortak status"), &[ALICE, "src/c.txt"]);
}
