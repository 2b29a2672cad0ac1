//! A person who puts files back as committed changes no branch. The published work that leaves is parked.

use crate::fixture::*;

const WORK: &str =
    "sed -i '30c BOB' a.txt; echo BOB > new.txt; rm b.txt; mv src/c.txt moved.txt; rmdir src; echo BOB >> moved.txt";
const RESET: &str = "git reset -q --hard; git clean -qfd";
const PARKED: &str = "bob's work is parked";

/// bob has pushed his work, and his session has ended.
fn published(work: &str) -> Checkout {
    let c = Checkout::new().shared("");
    c.ok(HUMAN, format!("ortak run bob -- sh -ec {}", quote(&format!("{work}; ortak publish --push"))));
    c
}

fn tips(c: &Checkout) -> String {
    c.ok(HUMAN, "git for-each-ref refs/heads/task refs/remotes/origin/task")
}

fn assert_no_branch_changes(c: &Checkout, before: &str) {
    c.outside(r#"ortak unmount "$root" --push"#).exits(0);
    c.await_daemon_exit();
    assert_eq!(tips(c), before);
    c.mount();
}

#[track_caller]
fn assert_cleaning_parks(c: &Checkout, is_mounted: bool, clean: &str) {
    if !is_mounted {
        c.unmount();
    }
    c.ok(HUMAN, clean);
    assert_mentions(&c.mount(), &[PARKED]);
}

fn the_work_is_parked_and_comes_back((is_mounted, clean, bring_back): (bool, &str, &str)) {
    let c = published(WORK);
    let worked = c.state();
    let before = tips(&c);
    assert_cleaning_parks(&c, is_mounted, clean);
    let status = c.ok(HUMAN, "ortak status");
    assert_mentions(&status, &[PARKED]);
    assert_omits(&status, &[".txt"]);
    assert_no_branch_changes(&c, &before);

    c.ok(HUMAN, bring_back);
    assert_eq!(c.state(), worked);
    assert_eq!([c.owners("a.txt"), c.owners("new.txt"), c.owners("moved.txt")], [["30 bob"], ["1 bob"], ["41 bob"]]);
    assert_omits(&c.ok(HUMAN, "ortak status"), &[PARKED, ".txt"]);
    assert_no_branch_changes(&c, &before);
}

cases!(the_work_is_parked_and_comes_back {
    reset_while_mounted: (true, RESET, "ortak unpark bob"),
    reset_while_unmounted: (false, RESET, "ortak unpark bob"),
    cleaned_first: (true, "git clean -qfd; ortak status; git restore .", "ortak unpark bob"),
    stashed_and_popped: (true, "git stash -qu", "git stash pop -q"),
    stashed_while_unmounted: (false, "git stash -qu", "git stash pop -q"),
});

fn the_old_path_of_a_moved_file_is_nobodys_work((is_mounted, clean, end): (bool, &str, &str)) {
    let c = published("mv b.txt moved.txt");
    let worked = c.state();
    let before = tips(&c);
    assert_cleaning_parks(&c, is_mounted, clean);
    assert_omits(&c.ok(HUMAN, "ortak status"), &[".txt"]);
    assert_no_branch_changes(&c, &before);

    c.colleague(format!("{SQUASH}; git commit -qam merged; git push -q"));
    c.ok(HUMAN, end);
    assert_omits(&c.ok(HUMAN, "ortak status"), &[PARKED, ".txt"]);
    if end == "ortak sync" {
        assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
    } else {
        assert_eq!(c.state(), worked);
    }
}

cases!(the_old_path_of_a_moved_file_is_nobodys_work {
    synced: (false, "git reset -q --hard", "ortak sync"),
    unparked: (true, "git reset -q --hard", "ortak unpark bob"),
    popped: (true, "git stash -q", "git stash pop -q"),
    cleaned_later: (true, "git reset -q --hard", "git clean -qfd; ortak unpark bob"),
});

#[test]
fn more_can_be_published_meanwhile_except_on_the_parked_lines() {
    let c = published("sed -i '30c BOB' a.txt b.txt");
    c.ok(HUMAN, RESET);
    c.ok(BOB, "cat a.txt b.txt; sed -i '5c MORE' a.txt; sed -i '30c AGAIN' b.txt");
    assert_mentions(&c.run(BOB, "ortak publish").exits(3).said(), &["b.txt", "ortak unpark"]);
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(5, "MORE"), (30, "BOB")]));
    assert_eq!(c.on_branch("task/bob", "b.txt"), text(&[(30, "BOB")]));
}

#[test]
fn others_are_free_to_change_the_lines() {
    let c = published("sed -i '30c BOB' a.txt; echo BOB > new.txt");
    c.ok(HUMAN, RESET);
    c.ok(ALICE, "cat a.txt; sed -i '30c ALICE' a.txt; echo ALICE > new.txt; ortak publish");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(30, "ALICE")]));
    assert_eq!(c.ok(HUMAN, "git rev-list --count main..task/alice"), "1\n");
}

#[test]
fn unpublished_changes_to_the_same_file_are_parked_with_it() {
    let c = published("sed -i '30a ONE' a.txt");
    c.ok(BOB, "sed -i s/ONE/TWO/ a.txt; echo scrap >> b.txt");
    let before = tips(&c);
    c.unmount();
    c.ok(HUMAN, RESET);
    c.mount();
    assert_no_branch_changes(&c, &before);
    c.ok(BOB, "ortak park; ortak undo --all; git diff --quiet; ortak unpark; ortak publish");
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "row 30\nTWO")]));
    assert_eq!(c.changed_on("task/bob"), ["a.txt"]);
}

#[test]
fn each_session_comes_back_alone_unless_one_builds_on_the_other() {
    let c = published("sed -i '30c BOB' a.txt b.txt");
    c.ok(ALICE, "cat a.txt b.txt; sed -i '5c ALICE' a.txt; sed -i s/BOB/ALICE/ b.txt; ortak publish --stack --push");
    let before = tips(&c);
    c.unmount();
    c.ok(HUMAN, RESET);
    assert_mentions(&c.mount(), &[PARKED, "alice's work is parked"]);
    c.ok(HUMAN, "ortak unpark bob");
    assert_eq!([c.owners("a.txt"), c.owners("b.txt")], [["30 bob"], ["30 alice"]]);
    assert_no_branch_changes(&c, &before);
    c.ok(HUMAN, "ortak unpark alice");
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
    assert_no_branch_changes(&c, &before);
}

fn a_reset_to_another_commit_parks_it_too(is_mounted: bool) {
    let c = published("sed -i '30c BOB' a.txt");
    c.colleague("sed -i '5c MATE' a.txt; git commit -qam mate; git push -q");
    if !is_mounted {
        c.unmount();
    }
    c.ok(HUMAN, "git fetch -q; git reset -q --hard origin/main");
    let before = tips(&c);
    assert_mentions(&c.mount(), &[PARKED]);
    assert_no_branch_changes(&c, &before);
    c.ok(HUMAN, "ortak unpark bob");
    assert_eq!((c.read("a.txt"), c.owners("a.txt")), (text(&[(5, "MATE"), (30, "BOB")]), vec!["30 bob".into()]));
    c.ok(HUMAN, "ortak publish bob");
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(5, "MATE"), (30, "BOB")]));
}

cases!(a_reset_to_another_commit_parks_it_too { mounted: true, unmounted: false });

fn a_merge_ends_the_parking((merge, update): (&str, &str)) {
    let c = published(WORK);
    c.ok(HUMAN, RESET);
    c.colleague(format!("{merge}; git commit -qam merged; git push -q"));
    c.ok(HUMAN, update);
    assert_eq!(c.ok(HUMAN, "ortak unpark bob > /dev/null; git status --porcelain; git rev-list HEAD..origin/main"), "");
    assert_omits(&c.ok(HUMAN, "ortak status"), &[PARKED, ".txt"]);
}

const SQUASH: &str = "git merge -q --squash origin/task/bob";
const REVIEW: &str = "git merge -q origin/task/bob; sed -i s/BOB/REVIEWED/ a.txt new.txt moved.txt";

cases!(a_merge_ends_the_parking {
    synced: (SQUASH, "ortak sync"),
    synced_with_a_reviewers_change: (REVIEW, "ortak sync"),
    pulled: (SQUASH, "git pull -q"),
    pulled_with_a_reviewers_change: (REVIEW, "git pull -q"),
});

fn what_has_not_been_merged_stays_parked((merged, update, expected): (&str, &str, &[&str])) {
    let c = published("sed -i '10a ONE' a.txt; sed -i '20c TWO' a.txt; echo ONE > one.txt");
    c.ok(BOB, "sed -i '30a THREE' a.txt; sed -i '36c FOUR' a.txt; echo THREE > three.txt; ortak publish --push");
    c.unmount();
    c.ok(HUMAN, RESET);
    c.mount();
    c.colleague(format!("{merged}; sed -i '2c MATE' a.txt; git commit -qam mate; git push -q"));
    c.ok(HUMAN, format!("{update}; git diff --quiet HEAD"));
    assert_mentions(&c.ok(HUMAN, "ortak status"), &[PARKED]);
    let before = tips(&c);
    assert_no_branch_changes(&c, &before);

    c.ok(HUMAN, "ortak unpark bob; ortak publish bob");
    let whole = text(&[(2, "MATE"), (10, "row 10\nONE"), (19, "TWO"), (29, "row 29\nTHREE"), (34, "FOUR")]);
    assert_eq!(c.read("a.txt"), whole);
    assert_eq!(c.owners("a.txt"), expected);
    assert_eq!(c.on_branch("task/bob", "a.txt"), whole);
    assert_eq!(c.ok(HUMAN, "cat one.txt three.txt"), "ONE\nTHREE\n");
}

const ALL: &[&str] = &["11 bob", "20 bob", "31 bob", "36 bob"];
const FIRST_HALF: &str = "git merge -q --ff-only origin/task/bob~";

cases!(what_has_not_been_merged_stays_parked {
    none_synced: ("true", "ortak sync", ALL),
    none_pulled: ("true", "git pull -q", ALL),
    half_synced: (FIRST_HALF, "ortak sync", &ALL[2..]),
    half_pulled: (FIRST_HALF, "git pull -q", &ALL[2..]),
});

#[test]
fn a_stash_that_is_popped_after_a_pull_has_its_owners() {
    let c = published("sed -i '30c BOB' a.txt");
    c.colleague("sed -i '5c MATE' a.txt; git commit -qam mate; git push -q");
    c.ok(HUMAN, "git stash -q; git pull -q; ortak status; git stash pop -q");
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
    assert_omits(&c.ok(HUMAN, "ortak status"), &[PARKED]);
}

#[test]
fn dropping_ends_the_parking() {
    let c = published(WORK);
    c.ok(HUMAN, format!("{RESET}; ortak drop bob"));
    assert_omits(&c.ok(HUMAN, "ortak status; git status --porcelain"), &[PARKED, ".txt"]);
}

#[test]
fn a_touch_up_still_ships_and_unpublished_work_is_not_parked() {
    let c = published("sed -i '30c BOB' a.txt; echo BOB > new.txt");
    c.ok(BOB, "echo scrap >> b.txt");
    c.ok(HUMAN, "cat b.txt; git restore b.txt; cat a.txt new.txt; sed -i s/BOB/BETTER/ a.txt");
    c.ok(HUMAN, "rm new.txt; echo BETTER > new.txt; ortak publish bob");
    assert_omits(&c.ok(HUMAN, "ortak status"), &[PARKED]);
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BETTER")]));
    assert_eq!(c.on_branch("task/bob", "new.txt"), "BETTER\n");
}
