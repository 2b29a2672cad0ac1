//! Who is calling: the variable, the ancestors, harnesses and `ortak env`.

use crate::fixture::*;

fn is_credited_to((session, script, author): (&str, &str, &str)) {
    let c = Checkout::mounted();
    c.ok(session, script);
    assert_eq!(c.authors("a.txt"), [author]);
}

cases!(is_credited_to {
    its_variable: (ALICE, "echo x >> a.txt", ALICE),
    human_with_no_variable: (HUMAN, "echo x >> a.txt", HUMAN),
    its_own_variable_before_an_ancestors: (ALICE, "ORTAK_SESSION=bob sed -i 1d a.txt", BOB),
    a_far_ancestor: (ALICE, r#"env -i /bin/sh -c '/bin/sh -c "/bin/sed -i 1d a.txt; true"; true'"#, ALICE),
    the_nearest_ancestor: (ALICE, "ORTAK_SESSION=bob sh -c 'env -i /bin/sed -i 1d a.txt; true'", BOB),
    its_process_from_a_thread: (
        ALICE,
        &python("import threading; threading.Thread(target=A.write_text, args=['x']).start()"),
        ALICE
    ),
    whoever_opened_the_handle: (ALICE, "exec 3>> a.txt; ORTAK_SESSION=bob /bin/echo x >&3", ALICE),
    human_despite_a_late_export: (HUMAN, "export ORTAK_SESSION=bob; echo x >> a.txt", HUMAN),
    human_despite_a_similar_name: (HUMAN, "NOT_ORTAK_SESSION=bob sed -i 1d a.txt", HUMAN),
});

#[test]
fn an_exec_does_not_inherit_the_answer() {
    let c = Checkout::mounted();
    let script = "echo one >> a.txt; ORTAK_SESSION=bob exec bash -c 'echo two >> a.txt'";
    c.ok(ALICE, script);
    assert_eq!(c.authors("a.txt"), [ALICE, BOB]);
}

#[test]
fn an_exec_does_not_inherit_being_a_viewer() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.disguise("bash", "bat");
    c.ok(ALICE, "bat -c 'read _ < b.txt; exec grep -c row a.txt'");
    c.refused(ALICE, "cat ../draft > a.txt");
}

#[test]
fn whoami_names_the_caller() {
    let c = Checkout::mounted();
    assert_mentions(&c.ok(ALICE, "ortak whoami"), &[ALICE]);
    assert_mentions(&c.ok(ALICE, "env -u ORTAK_SESSION ortak whoami"), &[ALICE]);
    assert_mentions(&c.ok(HUMAN, "ortak whoami"), &[HUMAN]);
}

fn each_harness_process_gets_a_session(harness: &str) {
    let c = Checkout::mounted();
    c.disguise("bash", harness);
    let work = format!("{harness} -c 'echo own >> a.txt; sed -i \"$ a child\" a.txt; true'");
    c.ok(HUMAN, &work);
    c.ok(HUMAN, &work);
    let [first, its_child, second, _] = c.authors("a.txt").try_into().unwrap();
    assert_eq!(first, its_child);
    assert_ne!(first, second);
    for name in [first, second] {
        assert!(![HUMAN, "unknown"].contains(&name.as_str()), "{name}");
    }
}

cases!(each_harness_process_gets_a_session { claude: "claude", codex: "codex", opencode: "opencode" });

#[test]
fn a_harness_with_the_variable_goes_by_it() {
    let c = Checkout::mounted();
    c.disguise("bash", "claude");
    c.ok(ALICE, "claude -c 'echo x >> a.txt'");
    assert_eq!(c.authors("a.txt"), [ALICE]);
}

#[test]
fn a_harness_working_elsewhere_is_human() {
    let c = Checkout::mounted();
    c.disguise("bash", "claude");
    c.outside("claude -c 'echo x >> repo/a.txt'").exits(0);
    assert_eq!(c.authors("a.txt"), [HUMAN]);
}

#[test]
fn a_refusal_to_a_shell_with_no_session_says_how_to_get_one() {
    let c = Checkout::alice_behind("");
    let report = c.refused(HUMAN, "export ORTAK_SESSION=bob; echo x > a.txt");
    assert_mentions(&report, &["ortak env"]);
}

#[test]
fn env_joins_a_running_shell_and_its_children() {
    let c = Checkout::mounted();
    let script = r#"
        echo before >> a.txt
        eval "$(ortak env alice)"
        echo shell >> a.txt; (echo subshell >> a.txt); sed -i 1d a.txt
        printenv ORTAK_SESSION"#;
    assert_eq!(c.ok(HUMAN, script), "alice\n");
    c.ok(HUMAN, "echo another shell >> a.txt");
    assert_eq!(c.authors("a.txt"), [HUMAN, ALICE, ALICE, ALICE, HUMAN]);
}

#[test]
fn env_changes_the_session_that_a_shell_started_with() {
    let c = Checkout::mounted();
    c.ok(ALICE, r#"eval "$(ortak env bob)"; echo x >> a.txt"#);
    assert_eq!(c.authors("a.txt"), [BOB]);
}

#[test]
fn env_steps_onto_the_mount() {
    let c = Checkout::new();
    let script = r#"cd src; pause; eval "$(ortak env alice)"; echo x >> c.txt"#;
    let shell = c.paused(HUMAN, script);
    c.mount();
    shell.finish().exits(0);
    assert_eq!(c.landings(), ["src/c.txt@1 alice"]);
}
