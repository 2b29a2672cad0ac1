//! A command runs on chosen work, at the checkout's own path, and disturbs nobody.

mod confined;
mod ignored;
mod servers;
mod shipped;

use crate::fixture::*;

/// As where user namespaces are forbidden.
const FORBIDDING: &str = "strace -f -qq -o /dev/null -e trace=unshare -e inject=unshare:error=EPERM";

/// As Codex's sandbox: it has no FUSE device, no network and its own `/proc`, and only the checkout and `../tmp` can be
/// written.
const SANDBOX: &str = "mkdir -p ../tmp; tmp=$(realpath ../tmp); TMPDIR=$tmp bwrap --die-with-parent --ro-bind / / \
    --dev /dev --bind $tmp $tmp --bind $PWD $PWD --ro-bind $PWD/.git $PWD/.git --unshare-user --unshare-pid \
    --unshare-net --proc /proc --";

/// A script in a view waits here until the test makes `../tmp/go`.
const WAIT: &str = "touch ../tmp/begun; until test -e ../tmp/go; do sleep 0.05; done";

/// Starts a script in alice's view, and returns once it has come to [`WAIT`].
fn paused_view(c: &Checkout, wrapper: &str, script: &str) -> Job {
    let job = c.start(ALICE, format!("mkdir -p ../tmp; {wrapper} ortak try -- sh -c {}", quote(script)));
    eventually("the view", || c.top().join("tmp/begun").exists());
    job
}

const VIEW_FOLDERS: &str = "ls -d \"$(cat .git/ortak-store)\"/ortak-view-* 2> /dev/null || :";

fn both_at_work() -> Checkout {
    let c = Checkout::new();
    c.commit(".gitignore", "out\n");
    c.mount();
    c.ok(ALICE, "sed -i 5cALICE a.txt; mkdir out; echo shared > out/cache");
    c.ok(BOB, "sed -i 30cBOB a.txt; printf 'a\\0b' > bobs; rm b.txt; mv src lib");
    c
}

cases!(it_holds_the_work_that_was_asked_for {
    ones_own: (ALICE, "", &[(5, "ALICE")], "a.txt b.txt out src"),
    anothers: (HUMAN, "--session bob", &[(30, "BOB")], "a.txt bobs lib out"),
    with_another: (ALICE, "--with bob", &[(5, "ALICE"), (30, "BOB")], "a.txt bobs lib out"),
    a_persons: (HUMAN, "", &[(5, "ALICE"), (30, "BOB")], "a.txt bobs lib out"),
    without_one: (HUMAN, "--without bob", &[(5, "ALICE")], "a.txt b.txt out src"),
    at_a_revision: (BOB, "--at a.txt@1", &[(5, "ALICE")], "a.txt b.txt out src"),
    at_a_time: (BOB, "--at 1h", &[], "a.txt b.txt out src"),
});

fn it_holds_the_work_that_was_asked_for((session, choice, lines, names): (&str, &str, &[(usize, &str)], &str)) {
    let shown = both_at_work().ok(session, format!("ortak try {choice} -- sh -c \"echo *; cd /; cat $PWD/a.txt\""));
    assert_eq!(shown, format!("{names}\n{}", text(lines)));
}

#[test]
fn it_says_whose_work_it_had_to_take_in() {
    let c = both_at_work();
    c.ok(ALICE, "ortak release --all");
    let tried = c.run(BOB, "cat a.txt; sed -i s/ALICE/BOTH/ a.txt; ortak try -- grep BOTH a.txt");
    assert_mentions(&tried.exits(0).stderr, &["alice's work too", "a.txt"]);
}

#[test]
fn it_stands_still_and_is_no_seeing() {
    let c = Checkout::alice_behind(STALE_ONLY);
    let b = c.read("b.txt");
    let wait = "stat b.txt > ../begun; until test -e ../go; do sleep 0.05; done; cat a.txt b.txt; ls *.txt";
    let alice = c.start(ALICE, format!("ortak try -- sh -c '{wait}'"));
    eventually("the view", || c.bytes("../begun").is_some_and(|said| !said.is_empty()));
    c.ok(CAROL, "echo later > b.txt; touch late.txt ../go");
    assert_eq!(alice.finish().exits(0).stdout, text(&[]) + &b + "a.txt\nb.txt\n");
    c.ok(ALICE, "ortak try --with all -- cat a.txt");
    c.refused(ALICE, "cp ../draft a.txt");
}

cases!(what_it_writes_stays_in_it { in_place: "", in_a_copy: FORBIDDING });

fn what_it_writes_stays_in_it(wrapper: &str) {
    let c = both_at_work();
    let state = "git for-each-ref; git status --porcelain; git stash list; cat a.txt out/cache";
    let before = c.ok(HUMAN, state);
    let script = "git status --porcelain; echo own >> out/cache; cat out/cache; git stash -q; git checkout -qb side; \
                  rm -r src; ortak whoami | grep -c alice; ortak undo; exit 7";
    let tried = c.run(ALICE, format!("{wrapper} ortak try -- sh -c '{script}'")).exits(7);
    assert_eq!(tried.stdout, " M a.txt\nshared\nown\n1\n");
    assert_mentions(&tried.stderr, &["a.txt, src/c.txt", "--keep", "inside a view"]);
    assert_eq!(tried.stderr.contains("a copy at another path"), !wrapper.is_empty());
    assert_eq!((c.ok(HUMAN, state), c.ok(HUMAN, VIEW_FOLDERS)), (before, String::new()));
}

#[test]
fn only_a_file_that_differs_has_a_new_time() {
    let c = both_at_work();
    c.ok(ALICE, "echo mine > own; touch -d 2020-01-01 own a.txt .gitignore; sleep 0.1");
    let years = c.ok(ALICE, "ortak try -- stat -c %y own .gitignore a.txt | cut -c1-4");
    assert_eq!(Vec::from_iter(years.lines().map(|year| year == "2020")), [true, true, false]);
}

cases!(kept_changes_land_beside_others_work { in_place: "", in_a_copy: FORBIDDING });

fn kept_changes_land_beside_others_work(wrapper: &str) {
    let c = both_at_work();
    c.run(ALICE, format!("{wrapper} ortak try --keep -- sh -c 'echo half > new; false'")).exits(1);
    c.ok(
        ALICE,
        format!("test ! -e new && {wrapper} ortak try --keep -- sh -c 'sed -i s/ALICE/KEPT/ a.txt; echo x > new'"),
    );
    assert_eq!((c.read("a.txt"), c.owners("new")), (text(&[(5, "KEPT"), (30, "BOB")]), vec!["1 alice".to_owned()]));
    c.ok(HUMAN, format!("cat new; {wrapper} ortak try --keep -- mv new moved"));
    assert_eq!(c.owners("moved"), ["1 alice"]);
}

cases!(kept_changes_land_all_or_none { a_region: ("--with all", "line 30: bob"), a_clash: ("", "clashes") });

fn kept_changes_land_all_or_none((choice, cause): (&str, &str)) {
    let c = both_at_work();
    let said =
        c.refused(ALICE, format!("cat a.txt; ortak try {choice} --keep -- sh -c 'echo x > 0new; sed -i 30cX a.txt'"));
    assert_mentions(&said, &[cause, "nothing was kept"]);
    assert_eq!(c.bytes("0new"), None);
}

cases!(a_signal_leaves_nothing_behind { asked_to_stop: ("TERM", 143), killed: ("KILL", 137) });

fn a_signal_leaves_nothing_behind((signal, status): (&str, i32)) {
    let c = both_at_work();
    let script = format!(
        "ortak try -- sh -c 'sleep 600 & echo $! > ../pid; kill -{signal} $PPID; wait' > /dev/null 2>&1; exit $?"
    );
    c.run(ALICE, script).exits(status);
    let is_gone = "! grep -qs '^State:.[^Z]' /proc/$(cat ../pid)/status && echo gone || :";
    eventually("the view to go", || c.ok(HUMAN, format!("{VIEW_FOLDERS}; {is_gone}")) == "gone\n");
}

#[test]
fn several_run_at_once_and_outlast_an_unmount() {
    let c = both_at_work();
    let wait = "touch ../$ORTAK_SESSION.in; until test -e ../go; do sleep 0.05; done; cat a.txt";
    let views = [ALICE, BOB].map(|session| c.start(session, format!("ortak try -- sh -c '{wait}'")));
    eventually("both views", || ["alice.in", "bob.in"].iter().all(|name| c.top().join(name).exists()));
    c.outside("ortak unmount --no-publish $root").exits(0);
    c.put("../go", "");
    assert_eq!(views.map(|view| view.finish().exits(0).stdout), [text(&[(5, "ALICE")]), text(&[(30, "BOB")])]);
}

#[test]
fn what_cannot_be_done_says_why() {
    let c = both_at_work();
    for (command, cause) in [
        ("try --with nobody -- true", "no session named nobody"),
        ("try --session nobody -- true", "nobody"),
        ("try --at a.txt@9 -- true", "no revision 9"),
        ("try --at soon -- true", "neither a time nor a revision"),
        ("try -- no-such-program", "can't run no-such-program"),
        ("bisect -- true", "passes with every change"),
        ("bisect -- false", "fails already before the first change"),
    ] {
        assert_mentions(&c.run(ALICE, format!("ortak {command}")).fails().stderr, &[cause]);
    }
}

#[test]
fn bisect_names_the_landing_and_a_report_goes_to_its_session() {
    let c = Checkout::mounted_with("[line]\nmid_write_seconds = 0\n");
    for (session, line) in [(ALICE, "one"), (BOB, "two"), (CAROL, "BROKEN"), (ALICE, "four"), (BOB, "five")] {
        c.ok(session, format!("echo {line} >> b.txt"));
    }
    let found = c.ok(HUMAN, "ortak bisect -- sh -c '! grep -q BROKEN b.txt'");
    assert_mentions(&found, &["b.txt@3, by carol"]);
    c.ok(ALICE, "ortak report --bisect --command '! grep -q BROKEN b.txt'");
    assert_eq!(c.json(HUMAN, "errors")[0]["owner"], CAROL);
}

#[test]
fn an_error_goes_to_the_owner_of_its_line_before_whoever_touched_a_file_that_it_names() {
    let c = Checkout::mounted_with("[line]\nmid_write_seconds = 0\n");
    c.ok(ALICE, "echo more >> b.txt");
    c.ok(BOB, "sed -i 30cBOB a.txt");
    c.ok(ALICE, "ortak report 'a.txt:30: error: no such name in b.txt'");
    assert_eq!(c.json(HUMAN, "errors")[0]["owner"], BOB);
}

#[test]
fn a_check_sees_the_branch_at_the_checkouts_path() {
    let c = both_at_work();
    c.ok(CAROL, "printf 'one\\nneeded\\nthree\\n' >> a.txt");
    let said = c.run(ALICE, "ortak publish --try \"grep -q needed $PWD/a.txt\" --explain").exits(1).stderr;
    assert_mentions(&said, &["(carol): needed"]);
    assert_omits(&said, &["three", "bob"]);
    c.ok(ALICE, "ortak publish --try \"! grep -q BOB $PWD/a.txt\"");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE")]));
}
