//! One save is one landing, however it was done.

use crate::fixture::*;

fn is_one_landing(save: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.put("../both", text(&[(5, "ALICE"), (30, "BOB")]));
    c.ok(ALICE, "cat a.txt");
    c.ok(ALICE, save);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB")]));
    assert_eq!(c.landings(), ["a.txt@1 bob", "a.txt@2 alice"]);
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);

    c.unmount_and_publish();
    assert_eq!(c.changed_on("task/alice"), ["a.txt"]);
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE")]));
}

cases!(is_one_landing {
    in_place: "cat ../both > a.txt",
    in_small_writes: "dd if=../both of=a.txt bs=7",
    by_several_programs: "{ head -n 4 ../both; echo ALICE; tail -n 35 ../both; } > a.txt",
    with_a_child_holding_the_file: "{ sleep 0.3 & cat ../both; } > a.txt; wait",
    sed: "sed -i '5c ALICE' a.txt",
    temporary_file_and_rename: "cp ../both a.txt.tmp.7.f00d; mv a.txt.tmp.7.f00d a.txt",
    temporary_file_in_another_folder: "cp ../both src/next; mv src/next a.txt",
    temporary_file_in_an_ignored_folder: "mkdir build; cp ../both build/a; mv build/a a.txt",
    delete_and_create: "rm a.txt; cp ../both a.txt",
    install: "install -m 644 ../both a.txt",
    backup_and_create: "mv a.txt a.txt~; cp ../both a.txt; rm a.txt~",
    vim_copying: &vim("set backupcopy=yes | 5s/.*/ALICE/"),
    vim_renaming: &vim("set backupcopy=no | 5s/.*/ALICE/"),
});

fn the_same_bytes_are_no_landing(save: &str) {
    let c = Checkout::mounted();
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, save);
    c.ok(ALICE, "cat ../draft > a.txt");
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}

cases!(the_same_bytes_are_no_landing {
    in_place: "cp b.txt a.txt",
    by_rename: "sed -i s/absent/x/ a.txt",
    by_delete_and_create: "rm a.txt; cp b.txt a.txt",
});

#[test]
fn a_create_long_after_the_delete_is_a_landing_of_its_own() {
    let c = Checkout::mounted();
    c.ok(ALICE, "rm a.txt; sleep 2.5; cp ../draft a.txt");
    assert_eq!(c.landings(), ["a.txt@1 alice", "a.txt@2 alice"]);
}

#[test]
fn writes_to_an_open_handle_do_not_amend_what_another_has_seen() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let script = "exec 3>> a.txt; /bin/echo ONE >&3; pause; /bin/echo TWO >&3";
    let bob = c.paused(BOB, script);
    assert_mentions(&c.ok(ALICE, "cat a.txt"), &["ONE"]);
    bob.finish().exits(0);
    assert_mentions(&c.refused(ALICE, "sed -i /TWO/d a.txt"), &["+TWO"]);
}

fn lines_that_come_back_get_their_owner_back(there_and_back: &str) {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, there_and_back);
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]));
}

cases!(lines_that_come_back_get_their_owner_back {
    an_editors_undo: "cat a.txt > ../before; sed -i 30d a.txt; cp ../before a.txt",
    stash_and_pop: "ortak force -- git stash; ortak force -- git stash pop",
});

cases!(a_large_new_file_keeps_its_author {
    left_as_it_is: ("new.txt", "", false),
    through_a_crash: ("new.txt", "", true),
    moved: ("moved.txt", "mv new.txt moved.txt", false),
    renamed_over_another: ("a.txt", "mv new.txt a.txt", true),
    after_a_refused_rename: ("new.txt", "! mv new.txt b.txt", false),
});

fn a_large_new_file_keeps_its_author((path, then, crashes): (&str, &str, bool)) {
    let c = Checkout::mounted();
    c.ok(BOB, "echo BOB >> b.txt");
    c.ok(ALICE, format!("printf '%01100000d\\n' 7 > new.txt; {then}"));
    if crashes {
        c.crash();
    }
    assert_eq!(c.landings(), ["b.txt@1 bob".to_owned(), format!("{path}@1 alice")]);
    assert_eq!(c.ok(HUMAN, format!("ortak show {path} | wc -c")), "1100001\n");
}

#[test]
fn a_file_that_is_deleted_and_then_appended_to_has_only_the_new_lines() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo one > log.txt");
    for line in ["two", "a longer one", "s"] {
        c.ok(ALICE, format!("rm log.txt; echo {line} >> log.txt"));
        assert_eq!(c.ok(HUMAN, "ortak show log.txt"), format!("{line}\n"));
        // With no flush between its open and its write.
        c.ok(ALICE, python(&format!("os.unlink('log.txt'); open('log.txt', 'a').write('{line}!\\n')")));
        assert_eq!(c.ok(HUMAN, "ortak show log.txt"), format!("{line}!\n"));
    }
}
