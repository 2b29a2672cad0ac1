//! `ortak sync`: upstream moves while agents keep working.

use crate::fixture::*;

/// Makes the branch `up` from `start` and what the script does in a clone.
fn upstream(c: &Checkout, start: &str, script: &str) {
    c.ok(HUMAN, format!("git clone -qb {start} . ../up && (cd ../up && {script} && git add -A && git commit -qm up) && git fetch -q ../up HEAD:up"));
}

#[track_caller]
fn assert_at_upstream(c: &Checkout) {
    c.ok(HUMAN, "test $(git rev-parse HEAD) = $(git rev-parse up) && git diff --cached --quiet");
}

fn uncommitted_lines_keep_their_owners(mounted: bool) {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '5c ALICE' a.txt && mv b.txt moved.txt");
    upstream(
        &c,
        "main",
        "sed -i '6c UP' a.txt b.txt && rm -r src && echo file > src && mkdir d && echo x > d/new && chmod +x d/new && ln -s a.txt link",
    );
    if !mounted {
        c.unmount();
    }
    c.ok(HUMAN, "ortak sync up && test -x d/new && test -L link && test -f src");
    assert_at_upstream(&c);
    assert_eq!((c.read("a.txt"), c.read("moved.txt")), (text(&[(5, "ALICE"), (6, "UP")]), text(&[(6, "UP")])));
    assert_eq!([c.owners("a.txt"), c.owners("moved.txt"), c.owners("d/new")], [vec!["5 alice"], vec![], vec![]]);
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), " M a.txt\n D b.txt\n?? moved.txt\n");
}

cases!(uncommitted_lines_keep_their_owners { mounted: true, unmounted: false });

#[test]
fn even_the_agent_that_syncs_must_see_what_came_in() {
    let c = Checkout::mounted();
    upstream(&c, "main", "sed -i '20c UP' a.txt");
    c.ok(ALICE, "cat a.txt && ortak sync up");
    assert_mentions(&c.refused(ALICE, "cp ../draft a.txt"), &["+UP"]);
    c.ok(ALICE, "cat a.txt && sed -i s/UP/MINE/ a.txt");
}

#[test]
fn a_reviewers_change_to_merged_work_is_no_conflict() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo alice >> a.txt && ortak publish");
    c.ok(BOB, "echo bob >> a.txt");
    upstream(&c, "task/alice", "sed -i s/alice/reviewed/ a.txt");
    c.ok(HUMAN, "ortak sync up");
    assert_eq!((c.read("a.txt"), c.owners("a.txt")), (text(&[]) + "reviewed\nbob\n", vec!["42 bob".to_owned()]));
}

#[test]
fn a_squash_merge_makes_the_lines_nobodys() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "sed -i '5c ALICE' a.txt && ortak publish && sed -i '5c LATER' a.txt");
    c.ok(BOB, "sed -i '6c BOB' a.txt");
    upstream(&c, "main", "sed -i -e '5c ALICE' -e '20c UP' a.txt");
    c.ok(HUMAN, "ortak sync up");
    assert_eq!(c.read("a.txt"), text(&[(5, "LATER"), (6, "BOB"), (20, "UP")]));
    assert_eq!(c.owners("a.txt"), ["5 alice", "6 bob"]);
}

fn a_conflict_changes_nothing((work, place): (&str, &str)) {
    let c = Checkout::mounted();
    c.ok(BOB, work);
    upstream(&c, "main", "sed -i '30c UP' a.txt b.txt && echo up > new.txt");
    let state = "git rev-parse HEAD; git status --porcelain; git diff";
    let before = c.ok(HUMAN, state);
    assert_mentions(&c.refused(HUMAN, "ortak sync up"), &[place, "bob"]);
    assert_eq!(c.ok(HUMAN, state), before);
}

cases!(a_conflict_changes_nothing {
    one_line: ("sed -i '30c BOB' b.txt", "b.txt:30"),
    deleted: ("rm b.txt", "b.txt"),
    both_created: ("echo bob > new.txt", "new.txt"),
    a_folder_in_the_way: ("mkdir new.txt && echo bob > new.txt/f", "new.txt/f"),
});

fn a_sync_that_cannot_move_head_changes_nothing((obstacle, removal): (&str, &str)) {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo alice >> a.txt");
    upstream(&c, "main", "echo up >> a.txt && rm b.txt && echo up > new.txt");
    c.ok(HUMAN, obstacle);
    let before = (c.state(), c.ok(HUMAN, "git rev-parse HEAD; git ls-files -s; find .git -name '*.lock'"));
    assert_mentions(&c.run(HUMAN, "ortak sync up").fails().stderr, &["Nothing was changed", "again"]);
    assert_eq!((c.state(), c.ok(HUMAN, "git rev-parse HEAD; git ls-files -s; find .git -name '*.lock'")), before);
    c.ok(HUMAN, format!("{removal}; ortak sync up"));
    assert_at_upstream(&c);
    assert_eq!((c.read("a.txt"), c.owners("a.txt")), (text(&[]) + "up\nalice\n", vec!["42 alice".to_owned()]));
}

const REFUSING_HOOK: &str = "mkdir -p .git/hooks; cd .git/hooks; ln -s /bin/false reference-transaction";

cases!(a_sync_that_cannot_move_head_changes_nothing {
    index_locked: (": > ../lock; mv ../lock $(git rev-parse --git-path index.lock)", "rm .git/index.lock"),
    branch_locked: (": > ../lock; mv ../lock .git/refs/heads/main.lock", "rm .git/refs/heads/main.lock"),
    a_hook_refuses: (REFUSING_HOOK, "rm .git/hooks/reference-transaction"),
});

/// Puts a `git` in front of the real one that runs this script first.
fn with_wrapped_git(script: &str) -> String {
    format!(
        "mkdir -p ../wrapped; printf '#!/bin/sh\\n%s\\nexec %s \"$@\"\\n' '{script}' $(command -v git) > ../wrapped/git
         chmod +x ../wrapped/git; PATH=$(realpath ../wrapped):$PATH"
    )
}

#[test]
fn an_interrupted_sync_can_be_run_again() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo alice >> a.txt");
    upstream(&c, "main", "echo up >> a.txt && rm b.txt && echo up > new.txt");
    let failing = with_wrapped_git("case \" $* \" in *\" reset \"*) exit 9;; esac");
    assert_mentions(&c.run(HUMAN, format!("{failing}; ortak sync up")).fails().stderr, &["files are up to date"]);
    c.ok(HUMAN, "ortak sync up");
    assert_at_upstream(&c);
    assert_eq!((c.read("a.txt"), c.owners("a.txt")), (text(&[]) + "up\nalice\n", vec!["42 alice".to_owned()]));
}

#[test]
fn it_needs_no_reset_option_that_an_older_git_lacks() {
    let c = Checkout::mounted();
    upstream(&c, "main", "echo up >> a.txt");
    let older = with_wrapped_git("case \" $* \" in *\" reset \"*-refresh*) exit 129;; esac");
    c.ok(HUMAN, format!("{older}; ortak sync up; git diff-files --quiet"));
    assert_at_upstream(&c);
}

#[test]
fn line_endings_follow_the_attributes() {
    let c = Checkout::new();
    c.commit(".gitattributes", "*.txt text eol=crlf\n");
    c.ok(HUMAN, "rm a.txt && git checkout -q a.txt");
    c.mount();
    c.ok(ALICE, r"sed -i 's/^row 5\r/ALICE\r/' a.txt");
    upstream(&c, "main", r"sed -i 's/^row 20\r/UP\r/' a.txt");
    c.ok(HUMAN, "ortak sync up");
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (20, "UP")]).replace('\n', "\r\n"));
    assert_eq!(c.owners("a.txt"), ["5 alice"]);
}

#[test]
fn by_default_it_fetches_and_takes_the_upstream_branch() {
    let c = Checkout::mounted();
    assert_mentions(&c.refused(HUMAN, "ortak sync"), &["upstream"]);
    c.refused(HUMAN, "ortak sync no-such-ref");
    upstream(&c, "main", "echo up >> a.txt");
    c.ok(HUMAN, "git remote add origin ../up && git config branch.main.remote origin && git config branch.main.merge refs/heads/main && git update-ref refs/remotes/origin/main HEAD && ortak sync");
    assert_at_upstream(&c);
}

#[test]
fn each_file_can_have_its_own_winner_and_its_branch_follows() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "sed -i '30c BOB' a.txt b.txt; echo bob >> src/c.txt; ortak publish --push");
    c.pushes_to("main", "sed -i '30c UP' a.txt b.txt; rm src/c.txt");
    assert_mentions(&c.refused(HUMAN, "ortak sync --ours a.txt"), &["b.txt:30 (bob)", "BOB", "UP", "deleted"]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["b.txt:30", "UP"]);
    let before = c.state();
    assert_mentions(&c.ok(HUMAN, "ortak sync --theirs b.txt --ours --dry-run"), &["Would settle"]);
    assert_eq!(c.state(), before);
    assert_mentions(&c.refused(ALICE, "ortak sync --theirs"), &["discard work of bob"]);
    c.ok(HUMAN, "ortak sync --theirs b.txt --ours origin/main");
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["human ran", "ortak show b.txt@1"]);
    assert_eq!([c.read("a.txt"), c.read("b.txt")], [text(&[(30, "BOB")]), text(&[(30, "UP")])]);
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
    c.ok(BOB, "ortak publish --push");
    assert_eq!(c.ok(HUMAN, "git grep -c UP $(git rev-list main..task/bob) -- a.txt || :"), "");
    c.colleague("git merge -q origin/task/bob; diff -r -x .git -x .ortak . ../repo");
}

fn a_published_insertion_stays_beside((upstream, message, is_conflict): (&str, &str, bool)) {
    let c = Checkout::new().shared("");
    c.ok(BOB, r"sed -i '5a fn cart() {\n    check(1);\n}' a.txt; ortak publish");
    c.colleague(format!("sed -i '5a {upstream}' a.txt; git commit -qam '{message}'; git push -q"));
    assert_eq!(c.run(HUMAN, "ortak sync").code, i32::from(is_conflict));
    assert_eq!(c.owners("a.txt").len(), 3);
}

cases!(a_published_insertion_stays_beside {
    one_that_looks_like_it: (r"fn card() {\n    check(1);\n}", "More", false),
    but_not_one_of_the_same_name: (r"fn cart() {\n    check(2);\n}", "More", true),
    nor_one_that_names_its_session: (r"fn card() {\n    check(1);\n}", "More\n\nOrtak-Session: bob", true),
});

fn work_that_is_here_already_changes_no_file((first, second): (&str, &str)) {
    let c = Checkout::mounted();
    c.ok(ALICE, format!("{first}; ortak publish"));
    c.ok(BOB, format!("cat m1; {second}"));
    let before = c.state();
    assert_mentions(&c.refused_on("b.txt", BOB, "ortak sync task/alice"), &["everyone"]);
    c.ok(HUMAN, "ortak sync task/alice");
    assert_eq!(c.state(), before);
    c.ok(BOB, "ortak publish; git clone -qb task/bob . ../copy; diff -r -x .git -x .ortak . ../copy");
}

cases!(work_that_is_here_already_changes_no_file {
    moved_twice: ("mv a.txt m1", "mv m1 m2; echo bob >> m2"),
    new_and_moved: ("seq 9 > m1", "mv m1 m2; mv m2 m3"),
    moved_and_deleted: ("mv a.txt m1", "mv m1 m2; sleep 0.1; rm m2"),
});
