//! `log`, `show`, `blame` and `diff`.

use serde_json::json;

use crate::fixture::*;

fn is_a_landing((script, path, op): (&str, &str, &str)) {
    let c = Checkout::mounted();
    c.ok(ALICE, script);
    assert_eq!(c.landings(), [format!("{path}@1 alice")]);
    assert_eq!(c.log()[0].op, op);
}

cases!(is_a_landing {
    create: ("echo x > new.txt", "new.txt", "create"),
    edit: ("echo x >> a.txt", "a.txt", "edit"),
    delete: ("rm a.txt", "a.txt", "delete"),
    rename: ("mv a.txt moved.txt", "moved.txt", "rename"),
    mode: ("chmod +x a.txt", "a.txt", "mode"),
    symlink: ("ln -s a.txt link", "link", "symlink"),
});

#[test]
fn a_landing_keeps_its_program_and_the_intent_of_its_time() {
    let c = Checkout::mounted();
    c.ok(ALICE, "ortak intent 'fix the port'; sed -i '5c PORT' a.txt");
    c.ok(ALICE, "ortak intent 'something else'");
    let [landing] = c.log().try_into().unwrap();
    assert_eq!(landing.program.as_deref(), Some("sed"));
    assert_eq!(landing.note.as_deref(), Some("fix the port"));

    let row = &c.json(HUMAN, "log")[0];
    assert!(!row["time"].is_null() && row["commit"].is_string(), "{row}");
    assert_mentions(&row.to_string(), &["5c PORT"]);
}

#[test]
fn the_log_is_oldest_first_and_complete_unless_limited() {
    let c = Checkout::mounted();
    c.ok(ALICE, "for n in {1..120}; do echo $n >> a.txt; done");
    c.ok(BOB, "echo x >> b.txt");
    let revisions: Vec<_> = c.log().iter().map(|row| row.rev).collect();
    assert_eq!(revisions, Vec::from_iter((1..=120).chain([1])));
    assert_eq!(c.authors("b.txt"), [BOB]);
    assert_eq!(c.json(HUMAN, "log --limit 2").as_array().unwrap().len(), 2);
}

#[test]
fn the_log_shows_diffs_when_asked() {
    let c = Checkout::alice_behind("");
    let plain = c.ok(HUMAN, "ortak log");
    assert_mentions(&plain, &["a.txt", BOB]);
    assert_omits(&plain, &["+BOB"]);
    assert_mentions(&c.ok(HUMAN, "ortak log -p"), &["-row 30", "+BOB"]);
}

#[test]
fn a_command_sees_every_landing_that_finished_before_it() {
    let c = Checkout::mounted();
    let script = "for n in {1..30}; do echo $n > a.txt; ortak show a.txt@$n; done";
    assert_eq!(c.ok(ALICE, script), c.ok(HUMAN, "seq 30"));
}

#[test]
fn every_revision_can_be_shown_mounted_or_not() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let edits = [
        (ALICE, "sed -i '5c ALICE' a.txt"),
        (BOB, "sed -i -e 3,8d -e '20a BOB' a.txt"),
        (HUMAN, "sort -r -o a.txt a.txt"),
        (ALICE, ": > a.txt"),
        (BOB, "printf 'no newline' > a.txt"),
    ];
    let contents = edits.map(|(session, edit)| {
        c.ok(session, format!("cat a.txt; {edit}"));
        c.read("a.txt")
    });
    let show_all = || [1, 2, 3, 4, 5].map(|rev| c.ok(HUMAN, format!("ortak show a.txt@{rev}")));
    assert_eq!(show_all(), contents);
    c.unmount();
    assert_eq!(show_all(), contents);
}

#[test]
fn blame_gives_each_line_its_session_and_revision() {
    let c = Checkout::alice_behind("");
    c.ok(ALICE, "sed -i '1i ALICE' a.txt");
    let blame = c.json(HUMAN, "blame a.txt");
    assert_eq!(blame.as_array().unwrap().len(), 41);
    let row = |n: usize| json!([blame[n]["line"], blame[n]["session"], blame[n]["rev"]]);
    assert_eq!(row(0), json!([1, ALICE, 2]));
    assert_eq!(row(30), json!([31, BOB, 1]));
    assert_eq!(blame[1].get("session"), Some(&json!(null)));

    let one_line = c.ok(HUMAN, "ortak blame a.txt:31");
    assert_mentions(&one_line, &[BOB]);
    assert_omits(&one_line, &[ALICE]);
}

#[test]
fn an_untouched_file_is_all_baseline() {
    let c = Checkout::mounted();
    assert_eq!(c.json(HUMAN, "blame b.txt").as_array().unwrap().len(), 40);
    assert!(c.owners("b.txt").is_empty());
    assert_eq!(c.log_of("b.txt"), []);
}

#[test]
fn diff_shows_one_sessions_work_and_defaults_to_the_callers() {
    let c = Checkout::alice_behind("");
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; echo NEW > new.txt");
    let alices = c.ok(ALICE, "ortak diff");
    assert_mentions(&alices, &["-row 5", "+ALICE", "new.txt", "+NEW"]);
    assert_omits(&alices, &["+BOB"]);
    let bobs = c.ok(ALICE, "ortak diff bob");
    assert_mentions(&bobs, &["-row 30", "+BOB"]);
    assert_omits(&bobs, &["+ALICE", "new.txt"]);
}
