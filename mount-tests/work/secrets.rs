//! A prompt and a command line are for the person and their own session.

use serde_json::json;

use crate::fixture::*;

pub const PROMPT: &str = "key-in-the-prompt";
pub const COMMAND: &str = "key-in-the-command";

/// alice holds line 5, and has been refused on `b.txt`. Both came under a prompt and from a command line with a key.
pub fn with_keys(settings: &str) -> Checkout {
    let c = started(settings);
    told(&c, ALICE, "UserPromptSubmit", json!({ "prompt": format!("Use {PROMPT}") }));
    c.ok(CAROL, "sed -i '1c CAROL' b.txt");
    c.ok(ALICE, format!("sed -i -e '5c ALICE' -e '#{COMMAND}' a.txt; ! sed -i -e 1d -e '#{COMMAND}' b.txt"));
    c
}

#[test]
fn no_answer_has_them_for_another_agent() {
    let c = with_keys("");
    let questions = [
        "status",
        "sessions",
        "log -p",
        "why a.txt",
        "why a.txt:5",
        "why b.txt",
        "bisect -- grep -qx 'row 5' a.txt",
        "blame a.txt",
        "catchup a.txt",
        "catchup --session alice",
        "inbox --all --session alice",
    ];
    let all = questions.map(|it| format!("ortak {it}; ortak {}", json_form(it))).join("\n");
    assert_omits(&c.ok(BOB, &all), &[PROMPT, COMMAND]);
    for reader in [HUMAN, ALICE] {
        for question in ["log -p", "why a.txt:5"] {
            assert_mentions(&c.ok(reader, format!("ortak {question}")), &[PROMPT, COMMAND]);
        }
        assert_mentions(&c.ok(reader, "ortak status"), &[PROMPT]);
    }
    for key in [PROMPT, COMMAND] {
        let search = format!("log --grep {key}");
        assert_eq!((c.json(BOB, &search), c.json(HUMAN, &search)[0]["rev"].clone()), (json!([]), json!(1)));
    }
    let guess = format!("ortak publish alice --dry-run --intent {PROMPT}");
    assert_eq!((c.run(BOB, &guess).code, c.run(HUMAN, &guess).code), (1, 0));
    let shadow = c.ok(BOB, "git -C .ortak/shadow log");
    assert_mentions(&shadow, &["Program: sed"]);
    assert_omits(&shadow, &[PROMPT, COMMAND]);
}

fn json_form(question: &str) -> String {
    let (verb, rest) = question.split_once(' ').unwrap_or((question, ""));
    format!("{verb} --json {rest}")
}

#[test]
fn no_report_briefing_or_ruling_has_them() {
    let c = with_keys("");
    c.put("../home/.config/ortak/config.toml", "[arbiter]\nenabled = true\ncommand = ['sh', '-c', 'cat > ~/asked']");
    c.ok(HUMAN, "ortak restart");
    let mut heard = told(&c, BOB, "SessionStart", json!({}));
    heard += &c.refused(BOB, "sed -i 5d a.txt");
    heard += &c.refused(BOB, "ortak catchup; sed -i 5d a.txt");
    heard += &c.ok(ALICE, "ortak report 'it crashes'");
    heard += &c.refused(BOB, "echo x >> src/c.txt");
    let asked = c.ok(HUMAN, "cat ~/asked");
    assert_mentions(&asked, &["alice"]);
    assert_mentions(&heard, &["Also at work: ", "alice (sed)", "belongs to alice"]);
    assert_omits(&(heard + &asked), &[PROMPT, COMMAND]);
}
