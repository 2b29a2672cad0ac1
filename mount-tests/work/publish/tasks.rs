//! One session has several tasks, each with a branch of its own.

use crate::fixture::*;

/// alice has pushed her first task, and is half way through `search`.
fn two_tasks() -> Checkout {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "ortak intent 'Fix it'; sed -i '5c ALICE' a.txt; ortak publish --push");
    c.ok(ALICE, "ortak task search 'Add search'; sed -i '30c half(' a.txt b.txt");
    c
}

#[test]
fn each_ships_alone_under_its_own_intent() {
    let c = two_tasks();
    c.ok(ALICE, "ortak task alice; sed -i s/ALICE/FIXED/ a.txt; ortak publish --push");
    assert_eq!(c.on_branch("origin/task/alice", "a.txt"), text(&[(5, "FIXED")]));
    assert_eq!(c.branches(), ["main", "task/alice"]);
    c.refused(BOB, "cat a.txt; sed -i 's/half(/MINE/' a.txt");
    c.unmount();
    c.mount();
    assert_mentions(&c.ok(ALICE, "ortak task"), &["* alice", "task/search", "Add search"]);
    c.ok(ALICE, "ortak task search; ortak publish --push");
    assert_eq!(c.on_branch("origin/task/search", "a.txt"), text(&[(30, "half(")]));
    assert_eq!(c.ok(HUMAN, "git log --format=%s main..task/alice main..task/search | sort -u"), "Add search\nFix it\n");
}

#[test]
fn commands_take_a_tasks_name() {
    let c = two_tasks();
    assert_omits(&c.ok(HUMAN, "ortak diff search"), &["+ALICE"]);
    assert_omits(&c.ok(HUMAN, "ortak diff alice"), &["half("]);
    assert_eq!(c.ok(HUMAN, "ortak try --session search -- cat a.txt"), text(&[(30, "half(")]));
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["in the task search", "b.txt"]);
    assert_mentions(&c.run(HUMAN, "ortak publish alice").exits(0).said(), &["Nothing new", "ortak publish search"]);
    c.refused(BOB, "ortak park search");
    c.ok(HUMAN, "ortak park search");
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
    c.ok(ALICE, "ortak unpark search; ortak publish; ortak drop alice");
    assert_eq!(c.read("a.txt"), text(&[(30, "half(")]));
    assert_eq!(c.branches(), ["main", "task/search"]);
}

#[test]
fn a_sync_brings_the_pull_request_up_to_date_with_nothing_of_the_next_job() {
    let c = two_tasks();
    c.ok(ALICE, "ortak task alice; echo unfinished >> src/c.txt");
    c.pushes_to("main", "sed -i '6c MATE' a.txt");
    c.pushes_to("task/alice", "echo review > review");
    c.ok(HUMAN, "ortak sync --push; git -C ../origin merge-base --is-ancestor main task/alice");
    assert_eq!(c.pull_request("task/alice"), ["a.txt", "review"]);
    assert_eq!(c.on_branch("origin/task/alice", "a.txt"), text(&[(5, "ALICE"), (6, "MATE")]));
    let before = c.ok(HUMAN, "git for-each-ref");
    assert_mentions(&c.ok(HUMAN, "ortak sync --push"), &["is up to date"]);
    assert_eq!(c.ok(HUMAN, "git for-each-ref"), before);
}

#[test]
fn a_name_that_is_taken_or_unusable_is_refused() {
    let c = two_tasks();
    for name in ["search", "alice", "human", "'a b'", "../x"] {
        c.refused(BOB, format!("ortak task {name}"));
    }
    assert_mentions(&c.refused(BOB, "echo bob > new; ortak publish --branch task/search"), &["alice's"]);
}

#[test]
fn a_new_intent_is_told_which_branch_it_joins_and_unmount_keeps_it_apart() {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "ortak intent first; sed -i '5c ALICE' a.txt; ortak publish --push; echo more >> src/c.txt");
    assert_mentions(&c.ok(ALICE, "ortak intent second; echo 'half(' >> b.txt"), &["task/alice", "ortak task NAME"]);
    c.outside(r#"ortak unmount "$root" --push"#).exits(0);
    assert_eq!(c.pull_request("task/alice"), ["a.txt", "src/c.txt"]);
    assert_eq!(c.pull_request("task/alice-2"), ["b.txt"]);
    c.mount();
    c.ok(ALICE, "ortak task alice-2; echo rest >> b.txt; ortak publish --push");
    assert_eq!(c.on_branch("origin/task/alice-2", "b.txt"), text(&[]) + "half(\nrest\n");
    c.ok(HUMAN, "ortak drop alice-2; git diff --quiet b.txt");
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn a_deleted_branch_shows_its_work_and_comes_back_with_its_review() {
    let c = Checkout::new().shared("");
    c.ok(ALICE, "ortak intent 'feat: first'; sed -i '5c ALICE' a.txt; ortak publish --push");
    c.pushes_to("task/alice", "sed -i s/ALICE/REVIEWED/ a.txt");
    c.ok(HUMAN, "ortak sync --push; git branch -D task/alice; git push -q origin :task/alice");
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["a.txt"]);
    assert_mentions(&c.run(HUMAN, "ortak sync --push").exits(0).stderr, &["ortak drop alice"]);
    assert_eq!(c.branches(), ["main"]);
    c.ok(HUMAN, "git reflog expire --expire=now --all; git gc -q --prune=now; ortak publish alice");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "REVIEWED")]));
    assert_eq!(c.ok(HUMAN, "git log --format=%s main..task/alice"), "feat: first\n");
}

#[test]
fn a_task_is_merged_with_no_forge_once_its_check_passes() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(HUMAN, "git config ortak.check '! grep FIXME a.txt'");
    c.ok(BOB, "sed -i '30c FIXME' a.txt");
    c.ok(ALICE, "ortak intent Fix; sed -i '5c ALICE' a.txt; ortak publish; echo more >> b.txt");
    c.ok(CAROL, "cat a.txt; sed -i s/ALICE/CAROL/ a.txt");
    c.refused(HUMAN, "ortak publish bob --merge");
    assert_mentions(&c.refused(HUMAN, "ortak publish carol --merge"), &["ortak publish alice --merge"]);
    let before = c.ok(HUMAN, "git rev-parse HEAD");
    c.ok(ALICE, "ortak publish --merge");
    assert_eq!(c.ok(HUMAN, "git rev-parse HEAD~"), before);
    c.ok(HUMAN, "ortak publish carol --merge");
    assert_eq!(c.on_branch("main", "a.txt"), text(&[(5, "CAROL")]));
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), " M a.txt\n");
}

#[test]
fn an_agent_merges_a_task_whose_squash_is_its_branchs_only_commit() {
    let c = Checkout::mounted();
    let same_second = "export GIT_AUTHOR_DATE='@1700000000 +0000' GIT_COMMITTER_DATE='@1700000000 +0000'";
    c.ok(ALICE, format!("{same_second}; sed -i '5c ALICE' a.txt; ortak publish --merge"));
    assert_eq!(c.ok(HUMAN, "git rev-parse main"), c.ok(HUMAN, "git rev-parse task/alice"));
}
