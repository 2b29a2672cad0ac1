//! Lines that are too long to keep in memory once they have left a file, as a notebook's images are.

use crate::fixture::*;

/// Eight long lines that no other version has.
fn version(number: usize) -> String {
    (0..8).map(|line| format!("cell {line}\n{}\n", format!("image-{number}-{line} ").repeat(400))).collect()
}

fn with_versions(sessions: &[&str]) -> Checkout {
    let c = Checkout::new();
    c.commit("n.txt", version(0));
    c.mount_with(STALE_ONLY);
    for (session, number) in sessions.iter().zip(1..) {
        save(&c, session, number);
    }
    c
}

fn save(c: &Checkout, session: &str, number: usize) {
    std::fs::write(c.top().join("next"), version(number)).unwrap();
    c.ok(session, "ortak catchup n.txt > /dev/null; cp ../next n.txt");
}

fn the_past_is_all_there(between: &str) {
    let c = with_versions(&[ALICE, ALICE, ALICE, ALICE]);
    c.ok(HUMAN, between);
    for number in 0..=4 {
        assert_eq!(c.ok(HUMAN, format!("ortak show n.txt@{number}")), version(number));
    }
    assert_eq!(
        c.ok(HUMAN, "git -C .ortak/shadow show $(ortak log -n 3 --json | grep -om1 '[0-9a-f]\\{40\\}'):n.txt"),
        version(2)
    );
    assert_mentions(&c.ok(HUMAN, "ortak log -p"), &["+image-2-3 ", "-image-2-3 "]);
    assert_eq!(c.json(HUMAN, "log --grep image-2-3").as_array().map(Vec::len), Some(2));
    c.ok(ALICE, "ortak restore n.txt@2");
    assert_eq!(c.read("n.txt"), version(2));
    c.ok(ALICE, "ortak undo; ortak publish");
    assert_eq!(c.on_branch("task/alice", "n.txt"), version(4));
}

cases!(the_past_is_all_there { at_once: "true", after_a_restart: "ortak restart" });

#[test]
fn a_branch_has_the_lines_that_have_since_left_the_file() {
    let c = with_versions(&[ALICE, ALICE]);
    c.ok(ALICE, "ortak publish");
    save(&c, ALICE, 3);
    save(&c, BOB, 4);
    c.unmount_and_publish();
    assert_eq!([c.on_branch("task/alice", "n.txt"), c.on_branch("task/bob", "n.txt")], [version(3), version(4)]);
}

#[test]
fn a_stale_copy_of_them_is_refused() {
    let c = with_versions(&[ALICE, BOB, BOB]);
    std::fs::write(c.top().join("stale"), version(1)).unwrap();
    assert_mentions(&c.refused_on("n.txt", ALICE, "cp ../stale new; mv new n.txt"), &["bob", "image-"]);
}

#[test]
fn the_journal_has_each_once_and_forget_reaches_them() {
    let c = with_versions(&[ALICE, ALICE, ALICE]);
    let count = "python3 -c \"import sqlite3; print(*sqlite3.connect('.ortak/db.sqlite').execute('SELECT count(*) FROM long_lines').fetchone())\"";
    assert_eq!(c.ok(HUMAN, count), "32\n");
    c.ok(HUMAN, "ortak forget n.txt");
    assert_eq!(c.ok(HUMAN, count), "16\n");
    assert_omits(&c.ok(HUMAN, "ortak log -p; ortak show n.txt@2"), &["image-1", "image-2"]);
    c.ok(ALICE, "ortak undo --all");
    assert_eq!(c.read("n.txt"), version(0));
}

#[test]
fn a_small_file_can_take_the_path_of_one_whose_deletion_is_committed() {
    let c = with_versions(&[ALICE, ALICE]);
    c.ok(ALICE, "git rm -qf n.txt; git commit -qm gone; ortak restart; echo small > n.txt; ortak publish");
    assert_eq!(c.on_branch("task/alice", "n.txt"), "small\n");
    assert_eq!(c.ok(HUMAN, "ortak show n.txt@1"), version(1));
}

#[test]
fn one_that_the_journal_has_lost_is_an_error_that_changes_nothing() {
    let c = with_versions(&[ALICE, ALICE]);
    // These are the rows of the first save.
    let lose = "DELETE FROM long_lines WHERE rowid <= 16";
    c.ok(
        HUMAN,
        format!(
            "python3 -c \"import sqlite3; sqlite3.connect('.ortak/db.sqlite', isolation_level=None).execute('{lose}')\""
        ),
    );
    for command in ["ortak restore n.txt@1", "ortak undo"] {
        let said = c.ok(ALICE, format!("! {command} 2>&1"));
        assert_mentions(&said, &["the journal is damaged: a long line", "ortak doctor --repair"]);
        assert_eq!(c.read("n.txt"), version(2));
    }
    // A save that brings such lines back has their text itself.
    std::fs::write(c.top().join("next"), version(1)).unwrap();
    c.ok(ALICE, "cp ../next n.txt");
    assert_eq!(c.ok(HUMAN, "ortak show n.txt@3"), version(1));
    assert_eq!(c.ok(HUMAN, "ortak show n.txt@1"), version(1));
}
