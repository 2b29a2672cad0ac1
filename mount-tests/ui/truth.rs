//! The page says what the commands say, and nothing that isn't so.

use nix::sys::signal::Signal;

use super::browser::Browser;
use super::collision;
use crate::fixture::*;

cases!(lines_that_came_back_or_in_are_not_the_agents {
    undone: "sed -i '5c ALICE' a.txt; ortak undo",
    checked_out: "sed -i '5c ALICE' a.txt; git checkout -q -- a.txt",
    pulled: "git pull -q",
});

fn lines_that_came_back_or_in_are_not_the_agents(script: &str) {
    let c = Checkout::new().shared("");
    c.pushes_to("main", "sed -i '5c MATE' a.txt");
    c.ok(ALICE, format!("ortak intent Mine; {script}"));
    c.ok(BOB, "cat a.txt; sed -i '30c BOB' a.txt");
    let page = Browser::on(&c, "file?path=a.txt");
    assert_eq!(page.texts(".blame .owned"), ["BO bob 30 + BOB"]);
}

#[test]
fn ship_keeps_the_other_branches_when_one_is_foreign() {
    let c = collision();
    c.ok(HUMAN, "git branch task/bob $(git commit-tree -p HEAD -m foreign HEAD^{tree})");
    let page = Browser::on(&c, "ship");
    assert_eq!(page.texts(".branch h3"), ["task/alice"]);
    page.shows(".needs, .alarm", &["task/bob"]);
    assert_omits(&page.texts(".left-out").concat(), &["alice"]);
}

#[test]
fn ship_shows_a_branch_against_its_own_base() {
    let c = Checkout::new();
    c.outside(r#"cd "$root"; git checkout -qb release; echo R >> b.txt; git commit -qam R; git checkout -q main"#)
        .exits(0);
    c.mount();
    c.ok(ALICE, "echo ALICE >> a.txt; ortak publish --base release");
    let page = Browser::on(&c, "ship");
    page.shows(".branch header", &["task/alice onto release"]);
    assert_eq!(page.texts(".branch .toggle"), ["a.txt +1 −0"]);
}

#[test]
fn ship_promises_nothing_that_a_check_may_refuse() {
    let c = Checkout::new();
    c.ok(HUMAN, "git config ortak.check false");
    c.mount();
    c.ok(ALICE, "echo ALICE >> a.txt");
    let page = Browser::on(&c, "ship");
    // The unmount runs the check.
    for result in ["The check false hasn't run", "check failed"] {
        page.reload();
        page.shows("main", &[result]);
        assert_omits(&page.texts("main").concat(), &["Nothing is left behind"]);
        c.outside(r#"ortak unmount "$root""#);
    }
}

#[test]
fn ship_has_every_open_branch_all_its_bases_and_a_command_that_works() {
    let c = Checkout::mounted();
    c.ok(BOB, "sed -i '30c BOB' a.txt; ortak publish");
    c.ok(CAROL, "sed -i '5c CAROL' b.txt; ortak publish; echo more >> src/c.txt; ortak publish --branch second");
    c.ok(ALICE, "cat a.txt b.txt; sed -i 's/BOB/& A/' a.txt; sed -i 's/CAROL/& A/' b.txt");
    c.unmount();
    let page = Browser::on(&c, "ship");
    page.shows(".branch h3", &["task/bob", "task/carol", "second", "task/alice"]);
    page.shows(".branch:has([href*='task%2Falice'], [href*='task/alice']) header", &["task/bob", "task/carol"]);
    let [command] = &page.texts(".branch .acts .command")[..] else { panic!("{:?}", page.texts("main")) };
    c.ok(HUMAN, command);
    assert_mentions(&c.branches().join(" "), &["task/alice"]);
}

#[test]
fn now_has_the_shared_files_and_every_agents_work_after_a_flood() {
    let c = collision();
    c.ok(CAROL, python("\n    for n in range(1100): Path(f'new{n}').write_text('x')"));
    let page = Browser::on(&c, "");
    page.shows(".map", &["alice line 5", "bob line 30"]);
    page.shows(".agent", &["Fix the thirtieth a.txt", "and 1095 more"]);
}

#[test]
fn a_refusal_is_settled_only_by_the_change_that_was_refused() {
    let c = Checkout::bob_holds_line_30("");
    c.refused(ALICE, "cat a.txt; sed -i '30c ALICE' a.txt");
    c.ok(ALICE, "sed -i '5c ELSEWHERE' a.txt");
    let page = Browser::on(&c, "");
    page.shows(".agent", &["alice blocked", "Refused on a.txt"]);
    page.click(".blocked a");
    page.shows(".refusal", &["Not settled"]);
    c.ok(BOB, "ortak release --all");
    c.ok(ALICE, "sed -i '30c ALICE' a.txt");
    page.shows(".refusal.open", &["Settled by", "30 + ALICE"]);
    page.press("1");
    page.shows(".agent", &["alice active"]);
}

#[test]
fn an_error_is_a_cause_and_each_step_of_it_an_event() {
    let c = collision();
    c.ok(CAROL, "ortak report 'a.txt:30:1: error: BOB is undefined'");
    c.run(CAROL, "sed -i '1c CAROL' b.txt").fails();
    c.ok(HUMAN, "ortak assign 1 alice");
    c.ok(ALICE, "ortak resolved");
    c.ok(CAROL, "sed -i '1c CAROL' b.txt");
    c.ok(HUMAN, "echo secret > key; rm key; ortak forget key");
    let page = Browser::on(&c, "timeline");
    page.shows(".event.refusal", &["carol was refused on b.txt", "error 1 Settled by"]);
    page.shows(".event.error", &["carol reported error 1, which went to bob"]);
    page.shows(".event.triage", &["human gave error 1 to alice", "alice resolved error 1"]);
    page.shows(".event.landing", &["human had ortak forget the past of key"]);
    assert_omits(&page.texts("main").concat(), &["+0 −0"]);
}

#[test]
fn a_stopped_daemon_gets_a_warning_and_the_page_still_answers() {
    let c = collision();
    let page = Browser::on(&c, "");
    let daemon = c.signal_daemon(Signal::SIGSTOP);
    page.has(1, "#hung:not([hidden])");
    let (status, body) = page.ui.get("timeline");
    nix::sys::signal::kill(daemon, Signal::SIGCONT).unwrap();
    assert!(status == 503 && body.contains("Not answering"), "{status} {body}");
    page.has(1, "#hung[hidden]");
    page.shows("#state", &["Mounted"]);
}

#[test]
fn file_and_ship_say_alike_what_no_line_shows() {
    let c = Checkout::new();
    ["endings", "last", "mode", "link"].iter().for_each(|path| c.commit(path, "one\n"));
    c.commit("binary", "a\0b");
    c.mount();
    c.ok(ALICE, r"echo text > binary; printf 'one\r\n' > endings; printf one > last; chmod +x mode; mv b.txt moved; ln -sfn a.txt link");
    let page = Browser::on(&c, "");
    for (path, word) in [
        ("binary", "binary"),
        ("endings", "CRLF"),
        ("last", "newline"),
        ("mode", "executable"),
        ("moved", "b.txt"),
        ("link", "symlink"),
    ] {
        page.open(&format!("file?path={path}"));
        page.shows(".remarks", &[word]);
        let remarks = page.texts(".remarks");
        page.open(&format!("ship?branch=task/alice&open={path}"));
        assert_eq!(page.texts(".remarks"), remarks, "{path}");
        assert!(path != "binary" || page.texts(".code .removed").is_empty());
    }
}

#[test]
fn commands_intents_and_notes_can_be_read_whole() {
    let c = Checkout::mounted();
    let long = "word ".repeat(150);
    c.ok(ALICE, format!("ortak intent '{long} intended'; sed -i '5c a    b' a.txt; ortak why a.txt:5 '{long} noted'"));
    let page = Browser::on(&c, "file?path=a.txt");
    page.holds("document.querySelector('.source .command').innerText.includes('a    b')");
    page.click(".reason summary");
    page.click(".note summary");
    page.shows(".source", &["intended", "noted"]);
}

#[test]
fn now_and_ship_show_work_apart_while_it_runs() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "ortak run bob -- sed -i 30cBOB a.txt");
    let mut erin =
        c.paused(HUMAN, "ortak run erin --apart -- sh -c 'echo paused; read _; sed -i 30cERIN a.txt; read _; :'");
    let page = Browser::on(&c, "");
    page.shows(".agent", &["Is working apart"]);
    erin.resume();
    page.shows(".agent", &["Would clash with the checkout at a.txt:30 (bob)"]);
    erin.finish().exits(0);
    page.shows(".agent", &["Has parked work, apart"]);
    page.open("ship");
    assert_eq!(page.texts(".branch h3"), ["task/bob", "task/erin"]);
    assert_eq!(c.branches(), ["main"]);
}
