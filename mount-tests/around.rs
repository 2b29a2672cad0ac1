//! Changes that go around the mount land as `unknown`, and are protected like any other.

use crate::fixture::*;

const APPEND: &str = "echo AROUND >> src/c.txt";
const SAME_SIZE: &str = "printf ROW | dd of=src/c.txt conv=notrunc";
const REPLACE: &str = "sed -i '30c AROUND' src/c.txt";
const CREATE: &str = "mkdir -p new/deep; echo AROUND > new/deep/file.txt";
const DELETE: &str = "rm src/c.txt";

fn is_found_while_mounted((script, path): (&str, &str)) {
    let c = Checkout::new();
    // Its variable doesn't help: ortak can't tell who wrote beneath, and never guesses.
    let copy_out = format!("test ! -e {path} || cp {path} ../on-disk");
    let beneath = c.paused(BOB, format!("pause; {script}; {copy_out}"));
    c.mount();
    c.ok(ALICE, "cat src/c.txt");
    // This also fills the kernel's caches, with the content or with the file's absence.
    let before = c.bytes(path);
    beneath.finish().exits(0);

    let on_disk = c.bytes("../on-disk");
    assert_ne!(on_disk, before);
    eventually("the mount shows the change", || c.bytes(path) == on_disk);
    let landed = [format!("{path}@1 unknown")];
    eventually("it alone has landed", || c.landings() == landed);
    let report = c.refused_on(path, ALICE, format!("cp ../draft {path}"));
    assert_mentions(&report, &["unknown"]);
}

cases!(is_found_while_mounted {
    an_append: (APPEND, "src/c.txt"),
    an_edit_of_the_same_size: (SAME_SIZE, "src/c.txt"),
    a_replacement: (REPLACE, "src/c.txt"),
    a_file_in_a_new_folder: (CREATE, "new/deep/file.txt"),
    a_deletion: (DELETE, "src/c.txt"),
});

fn is_found_at_the_next_mount((script, path): (&str, &str)) {
    let c = Checkout::mounted();
    c.ok(ALICE, "cat src/c.txt");
    c.unmount();
    c.ok(BOB, script);
    c.mount();
    assert_eq!(c.landings(), [format!("{path}@1 unknown")]);
    let report = c.refused_on(path, ALICE, format!("cp ../draft {path}"));
    assert_mentions(&report, &["unknown"]);
}

cases!(is_found_at_the_next_mount {
    an_append: (APPEND, "src/c.txt"),
    an_edit_of_the_same_size: (SAME_SIZE, "src/c.txt"),
    a_replacement: (REPLACE, "src/c.txt"),
    a_file_in_a_new_folder: (CREATE, "new/deep/file.txt"),
    a_deletion: (DELETE, "src/c.txt"),
});

fn a_touched_file_is_compared_with_its_last_revision((script, owners): (&str, &[&str])) {
    let c = Checkout::alice_behind("");
    c.unmount();
    c.ok(HUMAN, script);
    c.mount();
    assert_eq!(c.owners("a.txt"), owners);
}

cases!(a_touched_file_is_compared_with_its_last_revision {
    edited: ("printf ROW | dd of=a.txt conv=notrunc", &["1 unknown", "30 bob"]),
    only_its_time_changed: ("touch a.txt", &["30 bob"]),
});

#[test]
fn going_back_to_head_while_unmounted_is_a_change_too() {
    let c = Checkout::alice_behind("");
    c.unmount();
    c.ok(HUMAN, "git checkout -- a.txt");
    c.mount();
    assert_eq!(c.authors("a.txt"), [BOB, "unknown"]);
    assert_eq!(c.ok(HUMAN, "ortak show a.txt@1"), text(&[(30, "BOB")]));
}

#[test]
fn writes_through_the_mount_are_not_found_again() {
    let c = Checkout::new();
    let beneath = c.paused(HUMAN, format!("pause; {APPEND}"));
    c.mount();
    c.ok(ALICE, "echo x >> a.txt; sed -i 1d b.txt; echo x > new.txt");
    // Events come in order, so once this one has landed the watcher is past alice's.
    beneath.finish().exits(0);
    eventually("the append lands", || !c.authors("src/c.txt").is_empty());
    let sessions: Vec<_> = c.log().into_iter().map(|row| row.session).collect();
    assert_eq!(sessions, [ALICE, ALICE, ALICE, "unknown"]);
}

#[test]
fn mount_and_status_name_the_processes_beneath() {
    let c = Checkout::new();
    let mut shell = c.paused(HUMAN, "pause; cd .; pause");
    assert_mentions_number(&c.mount(), shell.pid());
    assert_mentions_number(&c.run(HUMAN, "ortak status").said(), shell.pid());

    shell.resume();
    shell.await_pause();
    let status = c.run(HUMAN, "ortak status").said();
    assert_omits(&status, &[&shell.pid().to_string()]);
    shell.finish().exits(0);
}
