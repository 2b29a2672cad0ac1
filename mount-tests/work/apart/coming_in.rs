//! `unpark` brings work apart into the checkout, and `drop` ends it.

use super::*;

#[test]
fn it_comes_in_as_its_sessions_work_and_its_rival_is_dropped() {
    let c = beside_bob();
    erin(&c, "sed -i 5cERIN a.txt; echo new > new");
    c.ok(HUMAN, apart("frank", "sed -i 5cFRANK a.txt; mkdir build; echo notes > build/notes; ortak publish"));
    assert_mentions(&c.run(BOB, "ortak unpark erin").exits(1).stderr, &["only a person"]);
    assert_mentions(&c.run(BOB, "ortak drop frank").exits(1).stderr, &["only a person"]);
    assert_mentions(
        &c.ok(HUMAN, "ortak unpark erin --dry-run; ortak drop frank --dry-run"),
        &["would write new", "Would drop"],
    );
    assert_eq!(c.json(HUMAN, "status")["apart"].as_array().unwrap().len(), 2);

    let dropped = c.json(HUMAN, "drop frank")["apart"].clone();
    assert_eq!(c.on_branch(dropped["commit"].as_str().unwrap(), "a.txt"), text(&[(5, "FRANK")]));
    assert_eq!(c.ok(HUMAN, format!("cat {}/build/notes", quote(dropped["kept_in"].as_str().unwrap()))), "notes\n");
    c.ok(HUMAN, "ortak unpark erin");
    assert_eq!(
        (c.read("a.txt"), c.authors("a.txt")),
        (text(&[(5, "ERIN"), (30, "BOB")]), vec![BOB.into(), ERIN.into()])
    );
    assert_eq!(
        (summary(&c), c.ok(HUMAN, "git for-each-ref refs/ortak/apart refs/heads/task")),
        (Value::Null, String::new())
    );
    c.ok(HUMAN, "ortak publish erin");
    assert_eq!(c.changed_on("task/erin"), ["a.txt", "new"]);
    assert_eq!(c.ok(HUMAN, apart("frank", "cat a.txt")), text(&[]));
}

#[test]
fn a_clash_keeps_all_of_it_apart() {
    let c = beside_bob();
    erin(&c, "sed -i 30cERIN a.txt; sed -i 5cERIN b.txt");
    let before = c.state();
    assert_mentions(&c.run(HUMAN, "ortak unpark erin").exits(1).stderr, &["a.txt:30 (bob)", "--keep-both"]);
    assert_eq!((c.state(), diffed_files(&c)), (before, vec!["a.txt".into(), "b.txt".into()]));
    c.ok(HUMAN, "ortak unpark erin --keep-both");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB\nERIN")]));
}

#[test]
fn two_new_files_at_one_path_clash() {
    let c = Checkout::mounted();
    erin(&c, "echo erin > new");
    c.ok(BOB, "echo bob > new");
    assert_mentions(&c.refused_on("new", HUMAN, "ortak unpark erin"), &["new (bob)"]);
}

#[test]
fn it_meets_the_gate() {
    let c = Checkout::mounted();
    erin(&c, "sed -i 5cERIN a.txt");
    c.ok(BOB, "echo more >> b.txt; ortak report 'b.txt is broken'");
    assert_mentions(&c.refused(HUMAN, "ortak unpark erin"), &["the gate refused"]);
    c.ok(HUMAN, "ortak resolved --all; ortak unpark erin");
    assert_eq!(c.read("a.txt"), text(&[(5, "ERIN")]));
}

#[test]
fn what_was_published_comes_in_as_published() {
    let c = Checkout::new().shared("");
    erin(&c, "sed -i 5cONE a.txt; echo new > new; ortak publish --push; sed -i 9cUNPUBLISHED a.txt");
    c.ok(HUMAN, "ortak unpark erin");
    c.colleague("sed -i 35cMATE a.txt; git commit -qam up; git push -q");
    c.ok(HUMAN, "ortak sync --push");
    assert_eq!(c.on_branch("task/erin", "a.txt"), text(&[(5, "ONE"), (35, "MATE")]));
    c.ok(ERIN, "cat a.txt; sed -i 5cTWO a.txt; rm new; ortak publish --push");
    assert_eq!(c.on_branch("task/erin", "a.txt"), text(&[(5, "TWO"), (9, "UNPUBLISHED"), (35, "MATE")]));
    assert_eq!(c.pull_request("task/erin"), ["a.txt"]);
}

#[test]
fn after_an_unpark_a_running_view_goes_on_with_what_it_writes_next() {
    let c = beside_bob();
    let job = c.paused(HUMAN, apart(ERIN, "sed -i 5cONE a.txt; pause; sed -i 5cTWO a.txt"));
    c.ok(HUMAN, "ortak unpark erin");
    assert_eq!((c.read("a.txt"), summary(&c)["files"].clone()), (text(&[(5, "ONE"), (30, "BOB")]), json!([])));
    job.finish().exits(0);
    c.ok(HUMAN, "ortak publish erin; ortak unpark erin");
    assert_eq!(c.on_branch("task/erin", "a.txt"), text(&[(5, "TWO")]));
    assert_eq!(c.read("a.txt"), text(&[(5, "TWO"), (30, "BOB")]));
}

#[test]
fn a_drop_takes_the_work_out_of_a_running_view() {
    let c = beside_bob();
    let work = "sed -i 5cERIN a.txt; rm -r src; echo new > new; pause; git status -s; ortak inbox; echo later > later";
    let job = c.paused(HUMAN, apart(ERIN, work));
    c.ok(HUMAN, "ortak drop erin");
    assert_eq!((diffed_files(&c), c.read("a.txt")), (vec![], text(&[(30, "BOB")])));
    let said = job.finish().exits(0).stdout;
    assert_mentions(&said, &["has been dropped"]);
    assert_omits(&said, &["a.txt", "src", "new"]);
    assert_eq!(diffed_files(&c), ["later"]);
}

#[test]
fn a_stash_keeps_the_view_after_an_unpark() {
    let c = Checkout::mounted();
    erin(&c, "sed -i 5cSTASHED b.txt; git stash -q; sed -i 5cERIN a.txt");
    c.ok(HUMAN, "ortak unpark erin");
    assert_eq!(erin(&c, "git stash pop -q; cat a.txt b.txt"), text(&[(5, "ERIN")]) + &text(&[(5, "STASHED")]));
}
