//! Waking an idle agent, with events written by hand. `harness-tests/test_waking.py` has the real harnesses.

use serde_json::json;

use crate::fixture::*;

fn with_settings(user: &str) -> Checkout {
    let c = Checkout::new();
    c.put("../home/.config/ortak/config.toml", user);
    c.mount();
    prompt(&c, "Get to work");
    c
}

fn prompt(c: &Checkout, words: &str) -> String {
    told(c, ALICE, "UserPromptSubmit", json!({ "prompt": words }))
}

fn waker(c: &Checkout, entrypoint: &str) -> Job {
    let waiting = event("Stop", json!({})).replace("hook claude", "hook claude --wait");
    c.start(ALICE, format!("CLAUDE_CODE_ENTRYPOINT={entrypoint} {waiting}"))
}

/// Ends alice's turn, and returns the waker that Claude Code would start.
fn go_idle(c: &Checkout) -> Job {
    told(c, ALICE, "Stop", json!({ "stop_hook_active": true }));
    waker(c, "cli")
}

/// What the model is told in the turn that the waker starts.
fn woken(c: &Checkout, waker: Job) -> String {
    prompt(c, &waker.finish().exits(0).stdout)
}

#[test]
fn a_message_wakes_an_idle_agent_and_is_unread_until_the_turn_starts() {
    let c = with_settings("");
    let waker = go_idle(&c);
    c.ok(BOB, "ortak tell alice 'the schema moved'");
    let words = waker.finish().exits(0).stdout;
    assert_mentions(&c.ok(HUMAN, "ortak inbox --session alice"), &["the schema moved"]);
    assert_mentions(&prompt(&c, &words), &["the schema moved"]);
    assert_eq!(c.json(HUMAN, "sessions")[0]["intent"], "Get to work");
}

#[test]
fn a_freed_line_and_an_error_wake_too() {
    let c = with_settings("");
    told(&c, BOB, "UserPromptSubmit", json!({ "session_id": "bobs", "prompt": "Work" }));
    c.ok(BOB, "sed -i 30s/.*/BOB/ a.txt");
    c.refused(ALICE, "ortak catchup a.txt; sed -i 30s/.*/ALICE/ a.txt");
    let waker = go_idle(&c);
    told(&c, BOB, "Stop", json!({ "session_id": "bobs" }));
    assert_mentions(&woken(&c, waker), &["bob's lines in a.txt are free"]);

    c.ok(ALICE, "sed -i 30s/.*/ALICE/ a.txt");
    let waker = go_idle(&c);
    c.ok(BOB, "ortak report 'a.txt:30: it broke'");
    assert_mentions(&woken(&c, waker), &["is yours", "it broke"]);
}

#[test]
fn others_wake_an_agent_only_so_often_and_a_mere_notice_never_does() {
    let c = with_settings("wake.limit = 1");
    c.ok(ALICE, "sed -i 10s/.*/ALICE/ a.txt");
    let waker = go_idle(&c);
    c.ok(BOB, "ortak tell alice first");
    woken(&c, waker);

    // The count outlasts the daemon.
    c.crash();
    let mut waker = go_idle(&c);
    c.ok(BOB, "ortak tell alice second");
    assert_mentions(&c.ok(HUMAN, "ortak inbox --wait 60"), &["alice has news and stays idle", "wake.limit"]);
    assert!(waker.is_running());
    c.ok(HUMAN, "ortak tell alice third");
    assert_mentions(&woken(&c, waker), &["second", "third"]);

    // Of two wakers one gives way, and neither has woken the agent for the notice meanwhile.
    told(&c, ALICE, "Stop", json!({}));
    c.ok(BOB, "cat a.txt; sed -i 10s/.*/BOB/ a.txt");
    let mut older = go_idle(&c);
    let mut newer = go_idle(&c);
    eventually("a waker has left", || !older.is_running() || !newer.is_running());
    if older.is_running() {
        std::mem::swap(&mut older, &mut newer);
    }
    older.finish().exits(1);
    c.ok(BOB, "ortak tell alice fourth");
    assert_mentions(&woken(&c, newer), &["1 line of yours in a.txt", "fourth"]);

    prompt(&c, "The person's prompt starts the count anew");
    let waker = go_idle(&c);
    c.ok(BOB, "ortak tell alice fifth");
    assert_mentions(&woken(&c, waker), &["fifth"]);
}

#[test]
fn a_waker_leaves_where_it_has_nothing_to_do() {
    let c = with_settings("wake.limit = 0");
    c.ok(HUMAN, "ortak tell alice hello");
    go_idle(&c).finish().exits(1);

    let c = with_settings("");
    waker(&c, "sdk-cli").finish().exits(1);
    let waker = go_idle(&c);
    told(&c, ALICE, "SessionEnd", json!({}));
    waker.finish().exits(1);

    prompt(&c, "Once more");
    let waker = go_idle(&c);
    c.ok(HUMAN, "ortak unmount --no-publish");
    waker.finish().exits(1);
}

#[test]
fn a_teammate_never_takes_the_name_of_another_session() {
    let c = with_settings("");
    c.ok(BOB, "echo x >> a.txt");
    for (given, name) in [("anna", "anna"), ("bob", "alice.bob"), ("human", "alice.human"), ("a b", "alice.1")] {
        let fields = json!({ "agent_id": format!("a{given}-069dde70fb771e59"), "agent_type": given });
        assert_mentions(&told(&c, ALICE, "SubagentStart", fields), &[&format!("you are {name},"), "ortak publish"]);
    }
}

#[test]
fn the_persons_command_hears_once_who_is_blocked_has_finished_or_asks() {
    let c = Checkout::new();
    let heard = c.top().join("heard");
    let command = format!("['sh', '-c', 'echo \"$0\" >> {}', '{{message}}']", heard.display());
    c.put("../home/.config/ortak/config.toml", format!("notify.command = {command}"));
    c.mount();
    let mut expected = String::new();
    let mut hears = |line: &str| {
        expected += &format!("{line}\n");
        eventually(line, || std::fs::read_to_string(&heard).is_ok_and(|lines| lines == expected));
    };
    prompt(&c, "Get to work");
    c.ok(ALICE, "sed -i 5s/.*/ALICE/ a.txt");
    c.refused(BOB, "cat a.txt; sed -i 5s/.*/BOB/ a.txt");
    hears("bob is blocked at a.txt: another agent holds the lines");
    told(&c, ALICE, "Stop", json!({}));
    hears("alice has finished, with changes to review in 1 file");

    // A turn that changes nothing leaves nothing to review.
    prompt(&c, "Why did you do that?");
    told(&c, ALICE, "Stop", json!({}));
    c.ok(BOB, "ortak tell human 'Is $(date) right?'");
    hears("bob says: Is $(date) right?");
}
