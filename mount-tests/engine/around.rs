//! Changes that go around the mount land as `unknown`, and are protected like any other.

use crate::fixture::*;

const APPEND: &str = "echo AROUND >> src/c.txt";
const SAME_SIZE: &str = "printf ROW | dd of=src/c.txt conv=notrunc";
/// The new file is made outside, since a temporary file that is there for long enough lands as well.
const REPLACE: &str = "sed '30c AROUND' src/c.txt > ../new; mv ../new src/c.txt";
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

/// The shell is paused beneath the mount or on the one before, and bob has put `BOB` on line 30 since.
fn left_behind(script: &str, is_on_an_earlier_mount: bool) -> (Checkout, Job) {
    let c = Checkout::new();
    if is_on_an_earlier_mount {
        c.mount();
    }
    let shell = c.paused(ALICE, format!("cat a.txt > /dev/null; pause; {script}"));
    if is_on_an_earlier_mount {
        c.outside(r#"ortak unmount --no-publish "$root""#).exits(0);
    }
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    (c, shell)
}

cases!(a_stale_copy_from_beneath_is_merged {
    in_place: ("cat ../draft > a.txt", false),
    by_a_rename: ("cp ../draft new; mv new a.txt", false),
    after_a_backup: ("mv a.txt ../backup; sleep 0.2; cp ../draft a.txt", false),
    slowly: ("{ sleep 0.3; head -20 ../draft; sleep 0.3; tail -20 ../draft; } > a.txt", false),
    from_the_mount_before: ("cat ~/../draft > a.txt", true),
});

fn a_stale_copy_from_beneath_is_merged((script, is_on_an_earlier_mount): (&str, bool)) {
    let (c, shell) = left_behind(script, is_on_an_earlier_mount);
    shell.finish().exits(0);
    eventually("bob's line is back", || c.read("a.txt") == text(&[(5, "ALICE"), (30, "BOB")]));
    assert_eq!(c.owners("a.txt"), ["5 unknown", "30 bob"]);
    eventually("bob is told", || c.ok(BOB, "ortak inbox").contains("Your lines are back"));
    eventually("alice is told", || c.ok(ALICE, "ortak inbox").contains("cd ."));
    let news = c.ok(HUMAN, "ortak inbox");
    let show = news.lines().find_map(|line| line.split_once("what it sent: ")).unwrap().1;
    assert_eq!(c.ok(HUMAN, show), text(&[(5, "ALICE")]));
    c.ok(BOB, "ortak publish");
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
}

cases!(a_copy_that_equals_head_is_stale_unless_git_wrote_it { unpublished: "true", published: "ortak publish" });

fn a_copy_that_equals_head_is_stale_unless_git_wrote_it(then: &str) {
    let (c, shell) = left_behind("cp b.txt a.txt", false);
    // The clock that dates files may stand still for a few milliseconds.
    c.ok(BOB, format!("{then}; sleep 0.05"));
    shell.finish().exits(0);
    eventually("bob's line is back", || c.read("a.txt") == text(&[(30, "BOB")]));
    assert_omits(&c.ok(HUMAN, "ortak status"), &["parked"]);
    c.run(BOB, "ortak publish");
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
}

#[test]
fn each_save_of_an_editor_beneath_is_merged_and_others_win_a_clash() {
    let (c, mut editor) = left_behind("cp ../draft a.txt; pause; sed '2c TWO\n20c MINE' ../draft > a.txt", false);
    editor.resume();
    eventually("the first is merged", || c.read("a.txt") == text(&[(5, "ALICE"), (30, "BOB")]));
    c.ok(BOB, "sed -i '20c HIS' a.txt");
    editor.finish().exits(0);
    let both = text(&[(2, "TWO"), (5, "ALICE"), (20, "HIS"), (30, "BOB")]);
    eventually("the second is merged", || c.read("a.txt") == both);
    assert_eq!(c.owners("a.txt"), ["2 unknown", "5 unknown", "20 bob", "30 bob"]);
}

cases!(what_is_meant_beneath_stays {
    a_reset: ("git reset -q --hard", "row 30"),
    a_stash: ("git stash -q", "row 30"),
    a_restore_and_an_edit: ("git restore a.txt; echo more >> a.txt", "row 30"),
    a_restore_from_a_commit: ("git restore --source HEAD a.txt", "row 30"),
    a_restore: ("git restore a.txt", "row 30"),
    a_reset_to_another_commit: (
        "sed '1c NEW' b.txt > ../new; blob=$(git hash-object -w ../new)
        tree=$(printf '100644 blob %s\\ta.txt\\n' $blob | git mktree); git reset -q --hard $(git commit-tree -m new $tree)",
        "row 30"
    ),
    an_edit_of_his_line: ("sed -i s/BOB/ROB/ a.txt", "ROB"),
});

fn what_is_meant_beneath_stays((script, line): (&str, &str)) {
    let c = Checkout::new();
    // git follows the checkout's whole path, which in another namespace doesn't lead to the mount.
    let steps = format!("echo paused; read _; {script}; echo paused; read _ || :; echo one > other");
    let mut shell = c.paused(HUMAN, format!("unshare --user --map-root-user --mount bash -ec {}", quote(&steps)));
    c.mount();
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    shell.resume();
    shell.await_pause();
    // Once a later stale copy has been merged, the daemon has dealt with the first change too.
    c.ok(BOB, "echo one > other; ortak log; echo two >> other");
    shell.finish().exits(0);
    eventually("the later copy is merged", || c.ok(BOB, "ortak inbox").contains("old copy of other"));
    assert_eq!(c.read("a.txt").lines().nth(29), Some(line));
}

/// The limit is that of a user namespace of the test's own.
#[test]
fn a_walk_of_ignored_folders_leaves_watches_to_others_and_shows_nothing_stale() {
    let c = Checkout::new();
    let watch = python("libc = ctypes.CDLL(None); assert libc.inotify_add_watch(libc.inotify_init(), b'src', 2) == 1");
    let script = format!(
        r#"echo 200 > /proc/sys/user/max_inotify_watches; mkdir -p build/{{1..300}}
        tee build/{{1..300}}/old <<< old > /dev/null; exec 9< .
        ortak mount > /dev/null; cd .; trap 'ortak unmount --no-publish > /dev/null' EXIT
        du -s build; {watch}
        cat build/*/old > /dev/null; for n in {{1..300}}; do test ! -e build/$n/new; done
        ortak restart; {watch}
        tee /proc/self/fd/9/build/{{1..300}}/{{old,new}} <<< longer > /dev/null
        until [[ $(cat build/{{1..300}}/{{old,new}} | uniq -c | xargs) == '600 longer' ]]; do ((SECONDS < 60)); done"#
    );
    c.ok(HUMAN, format!("{} unshare --user --map-root-user --mount bash -ec {}", as_root(), quote(&script)));
}
