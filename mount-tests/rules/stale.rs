//! The stale check: what is unseen, and what may be done to a file that has unseen changes.

use crate::fixture::*;

#[test]
fn an_append_keeps_both_changes() {
    let c = Checkout::alice_behind("");
    c.ok(ALICE, "echo ALICE >> a.txt");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]) + "ALICE\n");
}

#[test]
fn the_lines_next_to_an_unseen_one_may_change() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "sed -i -e '29c ABOVE' -e '31c BELOW' a.txt");
    assert_eq!(c.owners("a.txt"), ["29 alice", "30 bob", "31 alice"]);
}

#[test]
fn a_refused_write_changes_no_line_at_all() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.refused(ALICE, "sed -i -e '5c HARMLESS' -e 30d a.txt");
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
}

fn cannot_bring_back_deleted_lines(writer: &str) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "sed -i 30,32d a.txt");
    c.ok(ALICE, "wc a.txt");
    assert_mentions(&c.refused(ALICE, writer), &["bob", "-row 31"]);

    c.ok(ALICE, "cat a.txt");
    c.ok(ALICE, writer);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
}

cases!(cannot_bring_back_deleted_lines {
    in_place: "cp ../draft a.txt",
    by_force: "cp -f ../draft a.txt",
    by_rename: "cp ../draft a.new; mv a.new a.txt",
});

#[test]
fn a_change_that_no_longer_shows_is_not_unseen() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "echo DEBUG >> a.txt; sed -i /DEBUG/d a.txt");
    c.ok(ALICE, "cat ../draft > a.txt");
    assert_eq!(c.authors("a.txt"), [BOB, BOB, ALICE]);
}

#[test]
fn own_work_needs_no_reading() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo 1 > a.txt; echo 2 > a.txt; sed -i s/2/3/ a.txt");
    assert_eq!(c.read("a.txt"), "3\n");
    assert_eq!(c.authors("a.txt"), [ALICE; 3]);
}

#[test]
fn a_new_session_has_not_seen_uncommitted_work() {
    let c = Checkout::alice_behind(STALE_ONLY);
    assert_mentions(&c.refused(CAROL, "cp ../draft a.txt"), &["+BOB"]);
}

#[test]
fn a_new_session_has_seen_what_is_committed() {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, "git commit -qam bob");
    c.ok(CAROL, "cat ../draft > a.txt");
    assert_eq!(c.authors("a.txt"), [BOB, CAROL]);
}

#[test]
fn a_commit_shows_nothing_to_a_session_with_a_bookmark() {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, "git commit -qam bob");
    assert_mentions(&c.refused(ALICE, "cat ../draft > a.txt"), &["+BOB"]);
}

#[test]
fn without_a_bookmark_the_last_start_of_the_session_counts() {
    let c = Checkout::mounted();
    let carol = c.paused(HUMAN, "ortak run carol -- sh -c 'echo paused; read _; cp ../draft a.txt'");
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    c.ok(HUMAN, "git commit -qam bob");
    assert_mentions(&carol.finish().fails().stderr, &["+BOB"]);

    c.ok(HUMAN, "ortak run carol -- cp ../draft a.txt");
    assert_eq!(c.authors("a.txt"), [BOB, CAROL]);
}

#[test]
fn a_person_is_checked_too() {
    let c = Checkout::alice_behind("");
    assert_mentions(&c.refused(HUMAN, "cp ../draft a.txt"), &["+BOB"]);
}

#[test]
fn uncommitted_work_at_the_first_mount_is_the_persons() {
    let c = Checkout::new();
    c.ok(HUMAN, "echo DRAFT >> a.txt; echo idea > notes.txt");
    c.mount();
    assert_eq!(c.owners("a.txt"), ["41 human"]);
    let report = c.refused(ALICE, "cp ../draft a.txt");
    assert_mentions(&report, &["human", "+DRAFT"]);
    c.refused(ALICE, "git checkout -- a.txt");
    c.refused_on("notes.txt", ALICE, "git clean -fd");

    c.ok(ALICE, "cat a.txt; sed -i s/DRAFT/FINAL/ a.txt");
    assert_eq!(c.read("a.txt"), text(&[]) + "FINAL\n");
}

fn strict_mode_refuses(writer: &str) {
    let c = Checkout::alice_behind("[gate]\nstale = \"file\"\n");
    assert_mentions(&c.refused(ALICE, writer), &["+BOB"]);
    c.ok(ALICE, format!("cat a.txt; {writer}"));
    assert_eq!(c.authors("a.txt"), [BOB, ALICE]);
}

cases!(strict_mode_refuses { an_edit_elsewhere: "sed -i '5c ALICE' a.txt", an_append: "echo ALICE >> a.txt" });

fn is_never_refused(script: &str) {
    let c = Checkout::alice_behind("[gate]\nstale = \"file\"\n");
    assert_eq!(c.run(ALICE, script).exits(0).stderr, "");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
}

cases!(is_never_refused {
    touching: "touch a.txt; touch -d 2001-02-03 a.txt",
    opening_to_append: ": >> a.txt",
    opening_to_update: ": <> a.txt",
    empty_folders: "mkdir -p x/y; mv x z; rmdir z/y z",
});

#[test]
fn racing_agents_lose_no_update() {
    let c = Checkout::new();
    c.commit("count", "0\n");
    c.mount_with(STALE_ONLY);
    let add_twenty = "for _ in {1..20}; do
        until n=$(cat count) && echo $((n + 1)) > count; do :; done
    done 2> /dev/null";
    let racers: Vec<_> = (1..=8).map(|n| c.start(&format!("racer-{n}"), add_twenty)).collect();
    for racer in racers {
        racer.finish().exits(0);
    }
    assert_eq!(c.read("count"), "160\n");
    assert_eq!(c.authors("count").len(), 160);
}

#[test]
fn a_line_that_came_and_went_unseen_is_not_brought_back() {
    let c = Checkout::alice_behind(STALE_ONLY);
    let saver = c.paused(ALICE, python("old = A.read_text(); pause(); attempt(A.write_text, old + 'ALICE\\n')"));
    c.ok(BOB, "sed -i '30c row 30' a.txt");
    assert_eq!(saver.finish().stdout, "ESTALE\n");
    assert_eq!(c.read("a.txt"), text(&[]));
}

cases!(an_equal_line_that_went_earlier_hides_no_deletion { above: "41,42", below: "42,43" });

fn an_equal_line_that_went_earlier_hides_no_deletion(lines: &str) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, format!(r"printf 'twin\nx\ntwin\n' >> a.txt; sed -i {lines}d a.txt"));
    c.ok(ALICE, "cat a.txt > ../draft; sed -i '5c ALICE' ../draft");
    c.ok(BOB, "sed -i 41d a.txt");
    assert_mentions(&c.refused(ALICE, "mkdir build; cp ../draft build; mv build/draft a.txt"), &["-twin"]);
}
