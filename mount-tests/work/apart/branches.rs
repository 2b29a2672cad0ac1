//! Work apart goes on its task's branch, from inside the view or from outside.

use super::*;

#[test]
fn a_hotfix_ships_on_another_branch() {
    let c = Checkout::new();
    c.ok(HUMAN, "git branch release");
    c.commit("later.txt", "later\n");
    c.mount();
    c.ok(BOB, "sed -i 30cBOB a.txt");
    let fix = "test ! -e later.txt; sed -i 5cFIX a.txt; ortak publish --try 'grep -q FIX a.txt'";
    c.ok(HUMAN, apart("fix --base release", fix));
    c.ok(HUMAN, apart("fix", "sed -i 5cBETTER a.txt; ortak publish"));
    assert_eq!(c.ok(HUMAN, "git diff --name-only release task/fix"), "a.txt\n");
    assert_eq!(c.on_branch("task/fix", "a.txt"), text(&[(5, "BETTER")]));
    assert_eq!(
        c.ok(HUMAN, "ortak try --session fix -- sh -c 'echo *; grep BETTER a.txt'"),
        "a.txt b.txt src\nBETTER\n"
    );
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
}

#[test]
fn the_branch_follows_each_publish_a_review_the_base_and_the_merge() {
    let c = Checkout::new().shared("");
    c.ok(HUMAN, "ortak run erin -- sed -i 1cEARLIER a.txt");
    erin(&c, "sed -i 5cONE a.txt b.txt; echo new > new; ortak publish --push");
    c.pushes_to("task/erin", "sed -i 20cREVIEW a.txt");
    erin(&c, "sed -i 5cTWO a.txt; git checkout -q b.txt; rm new; ortak publish --push");
    assert_eq!(c.read("a.txt"), text(&[(1, "EARLIER")]));
    c.colleague("sed -i 35cMATE a.txt; git commit -qam up; git push -q");
    erin(&c, "sed -i 10cUNPUBLISHED a.txt");
    c.ok(HUMAN, "ortak sync --push");
    let mut lines = vec![(1, "EARLIER"), (5, "TWO"), (20, "REVIEW"), (35, "MATE")];
    assert_eq!(
        (c.pull_request("task/erin"), c.on_branch("task/erin", "a.txt")),
        (vec!["a.txt".into()], text(&lines).into())
    );
    c.squashes("task/erin");
    c.ok(HUMAN, "ortak sync");
    let diff = c.ok(HUMAN, "ortak diff erin");
    assert_mentions(&diff, &["+UNPUBLISHED"]);
    assert_omits(&diff, &["+TWO"]);
    lines.push((10, "UNPUBLISHED"));
    assert_eq!(erin(&c, "cat a.txt; ortak publish > /dev/null"), text(&lines));
    assert_eq!(c.on_branch("task/erin", "a.txt"), text(&lines));
}

#[test]
fn once_it_is_merged_nothing_is_parked() {
    let c = beside_bob();
    erin(&c, "sed -i 5cERIN a.txt");
    c.ok(HUMAN, "ortak publish erin --merge");
    assert_eq!((c.read("a.txt"), summary(&c)), (text(&[(5, "ERIN"), (30, "BOB")]), Value::Null));
    assert_eq!(erin(&c, "git status -s; cat a.txt"), text(&[(5, "ERIN")]));
}

#[test]
fn what_a_publish_leaves_out_ships_with_the_next() {
    let c = Checkout::mounted();
    c.run(HUMAN, apart(ERIN, "sed -i 5cERIN a.txt; ortak publish --try false")).exits(1);
    erin(
        &c,
        "mkdir made; cd made; echo one > one; echo two > two; ortak publish --dry-run; ortak publish --exclude two",
    );
    assert_eq!(c.changed_on("task/erin"), ["a.txt", "made/one"]);
    assert_eq!(summary(&c)["unpublished"], true);
    c.ok(HUMAN, "ortak publish erin");
    assert_eq!(c.changed_on("task/erin"), ["a.txt", "made/one", "made/two"]);
    assert_eq!(summary(&c)["unpublished"], false);
}

#[test]
fn a_file_that_conflicts_with_the_base_is_named_and_nothing_is_pushed() {
    let c = Checkout::new().shared("");
    erin(&c, "sed -i 5cERIN a.txt b.txt");
    c.colleague("sed -i 5cMATE a.txt; git commit -qam up; git push -q");
    let said = c.run(HUMAN, "ortak sync; ortak publish erin --push").exits(3).said();
    assert_mentions(&said, &["a.txt", "git rebase main", "Nothing was pushed"]);
}

#[test]
fn no_branch_gets_half_a_file() {
    let c = Checkout::mounted();
    let job = c.paused(HUMAN, apart(ERIN, "sed -i 5cERIN b.txt; exec 3> a.txt; echo half >&3; pause; echo whole >&3"));
    assert_mentions(&c.ok(HUMAN, "ortak publish erin"), &["a.txt", "still under way"]);
    assert_eq!(c.changed_on("task/erin"), ["b.txt"]);
    job.finish().exits(0);
    c.ok(HUMAN, "ortak publish erin");
    assert_eq!(c.on_branch("task/erin", "a.txt"), "half\nwhole\n");
}

#[test]
fn what_was_ignored_ships_only_once_git_add_names_it() {
    let c = Checkout::new();
    c.put("report/.gitignore", "*\n");
    c.commit(".gitignore", ".env\n");
    let work =
        "echo secret > .env; echo other > .gitignore; touch report/page .bashrc; git init -q nested; ortak publish";
    assert_mentions(&erin(&c, work), &["git add .env", "nested"]);
    assert_eq!(c.changed_on("task/erin"), [".gitignore"]);
    erin(&c, "git add .env; ortak publish");
    assert_eq!(c.changed_on("task/erin"), [".env", ".gitignore"]);
}

#[test]
fn line_endings_are_converted_as_git_add_would() {
    let c = Checkout::new();
    c.commit(".gitattributes", "*.bat text eol=crlf\n");
    c.commit("run.bat", "one\r\ntwo\r\n");
    erin(&c, r"printf 'three\r\n' >> run.bat; ortak publish");
    assert_eq!(c.on_branch("task/erin", "run.bat"), "one\ntwo\nthree\n");
    c.ok(HUMAN, "ortak unpark erin");
    assert_eq!(c.read("run.bat"), "one\r\ntwo\r\nthree\r\n");
}

#[test]
fn a_copy_of_an_ignored_file_ships_only_once_git_add_names_it() {
    let c = Checkout::new();
    c.commit(".gitignore", ".env*\n");
    c.put(".env", "TOKEN=1\n");
    let work = "cp .env saved; echo TOKEN=2 > .env.test; cp .env.test src/other; echo TOKEN=3 > plain; ortak publish";
    assert_mentions(&erin(&c, work), &["git add saved", "git add src/other"]);
    assert_eq!(c.changed_on("task/erin"), ["plain"]);
    erin(&c, "git add saved; ortak publish");
    assert_eq!(c.changed_on("task/erin"), ["plain", "saved"]);
}
