//! `ortak hook`, fed the events that a harness would send. `harness-tests/` has the real harnesses.

use serde_json::{Value, json};

use crate::fixture::*;

fn news(c: &Checkout) -> String {
    told(c, ALICE, "PostToolBatch", json!({}))
}

fn reading(more: Value) -> Value {
    json!({ "tool_use_id": "1", "tool_name": "Read", "tool_input": { "file_path": "a.txt" }, "tool_response": more })
}

fn state(c: &Checkout) -> Value {
    c.json(HUMAN, "sessions")[0]["state"].clone()
}

#[test]
fn bad_input_no_mount_and_a_stopped_daemon_all_pass_quietly() {
    let c = Checkout::new();
    let start = event("SessionStart", json!({}));
    assert_eq!(c.run(ALICE, &start).exits(0).said(), "");
    c.mount();
    for input in ["", "{", "[1]", "\\xff", r#"{"hook_event_name": 7}"#, r#"{"hook_event_name": "Unheard"}"#] {
        assert_eq!(c.run(ALICE, format!("printf '{input}' | ortak hook codex")).exits(0).said(), "");
    }
    assert_eq!(c.ok(HUMAN, &start), "");
    let pid = c.daemon_pid();
    let stopped = format!("kill -STOP {pid}; trap 'kill -CONT {pid}' EXIT; {start}");
    assert_eq!(c.ok(ALICE, stopped), "");
}

#[test]
fn fields_of_any_type_fail_no_harnesss_hook() {
    let c = Checkout::new();
    c.mount();
    let events = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "BeforeAgent", "BeforeTool", "AfterTool"];
    let fields = ["tool_input", "tool_response", "tool_result", "tool_calls", "prompt", "session_id", "error"];
    for odd in [json!(7), json!("x"), json!([[]]), json!({ "view_range": "x", "start_line": 1, "edits": [1] })] {
        let mut payload = Value::from_iter(fields.map(|field| (field, odd.clone())));
        for event in events {
            payload["hook_event_name"] = event.into();
            let each =
                format!("for h in claude codex opencode copilot gemini pi; do ortak hook $h <<< '{payload}'; done");
            assert_eq!(c.run(ALICE, format!("set -e; {each} > /dev/null")).exits(0).said(), "", "{payload}");
        }
    }
}

/// Cursor runs the hooks in Claude Code's settings, with its own names for the events.
#[test]
fn a_hook_that_cursor_calls_says_and_starts_nothing() {
    let c = Checkout::new();
    c.mount();
    for event in ["sessionStart", "beforeSubmitPrompt", "preToolUse", "postToolUse", "stop", "sessionEnd"] {
        let payload = json!({
            "hook_event_name": event, "cursor_version": "3.0", "conversation_id": "1", "cwd": "", "prompt": "Work",
            "tool_name": "Shell", "tool_input": { "command": "ls" },
        });
        for who in [ALICE, HUMAN] {
            assert_eq!(c.run(who, format!("ortak hook claude <<< '\u{feff}{payload}'")).exits(0).said(), "");
        }
    }
    assert_eq!(c.json(HUMAN, "sessions"), json!([]));
}

#[test]
fn a_text_cut_inside_a_surrogate_pair_is_still_read() {
    let c = started("");
    c.ok(
        ALICE,
        r#"ortak hook claude <<< '{"hook_event_name": "UserPromptSubmit", "prompt": "Smile \ud83d\ude00 \ud83d"}'"#,
    );
    assert_eq!(c.json(ALICE, "whoami")["intent"], "Smile 😀");
}

#[test]
fn the_briefing_stays_short_and_comes_again_after_a_compaction() {
    let c = started("");
    c.ok(HUMAN, "for n in {1..9}; do ORTAK_SESSION=other$n ortak intent $(seq 100); done");
    let briefing = told(&c, ALICE, "SessionStart", json!({ "source": "compact" }));
    assert_mentions(&briefing, &["you are alice", "other9 (1 2 3", "and 5 more", "Never work around"]);
    assert!(briefing.split_whitespace().count() < 200, "{briefing}");
    assert_eq!(news(&c), "");
}

#[test]
fn a_prompt_is_the_reason_until_an_intent_is_set_and_is_never_published() {
    let c = started("");
    let prompt = |text: &str| told(&c, ALICE, "UserPromptSubmit", json!({ "prompt": text }));
    prompt("A secret\nwish");
    prompt("go ahead");
    prompt("<task-notification>done</task-notification>");
    c.ok(ALICE, "echo 1 >> a.txt; ortak publish");
    c.ok(ALICE, "ortak intent 'Count up'");
    prompt("Another secret wish");
    c.ok(ALICE, "echo 2 >> a.txt; ortak publish");
    let call = json!({ "tool_name": "Bash", "tool_input": { "command": "x", "description": "Add three" } });
    c.ok(ALICE, format!("{}sh -c 'echo 3 >> a.txt'", event("PreToolUse", call)));
    let notes: Vec<_> = c.log().into_iter().filter_map(|landing| landing.note).collect();
    assert_eq!(notes, ["A secret wish", "Count up", "Add three"]);
    assert_eq!(c.ok(HUMAN, "git log --format=%s main..task/alice"), "Count up\nUpdate a.txt\n");
    assert_omits(&c.ok(HUMAN, "git log --all"), &["secret"]);
}

#[test]
fn a_read_counts_for_what_was_there_before_it() {
    let c = started(STALE_ONLY);
    c.ok(BOB, "sed -i 20s/.*/EARLY/ a.txt");
    told(&c, ALICE, "PreToolUse", reading(json!(null)));
    c.ok(BOB, "sed -i 30s/.*/LATE/ a.txt");
    // Twice, as with hooks in both the user's settings and the project's.
    for _ in 0..2 {
        told(&c, ALICE, "PostToolUse", reading(json!({ "type": "text", "file": { "content": "" } })));
    }
    c.refused(ALICE, "sed -i /LATE/d a.txt");
    c.ok(ALICE, "sed -i /EARLY/d a.txt");
}

#[test]
fn a_read_that_was_not_announced_counts_only_if_its_lines_are_current() {
    let c = started(STALE_ONLY);
    c.ok(BOB, "sed -i 30s/.*/BOB/ a.txt");
    let got = |content: String| reading(json!({ "type": "text", "file": { "content": content } }));
    told(&c, ALICE, "PostToolUse", got(text(&[])));
    told(&c, ALICE, "PostToolUse", reading(json!({ "type": "file_unchanged" })));
    c.refused(ALICE, "sed -i /BOB/d a.txt");
    told(&c, ALICE, "PostToolUse", got(text(&[(30, "BOB")])));
    c.ok(ALICE, "sed -i /BOB/d a.txt");
}

#[test]
fn a_report_is_told_once_and_not_when_the_save_went_through() {
    let c = started(STALE_ONLY);
    c.ok(BOB, "sed -i 30s/.*/BOB/ a.txt");
    let report = c.refused(ALICE, "cp ../draft a.txt");
    assert_eq!(told(&c, ALICE, "PostToolUseFailure", json!({ "error": report })), "");

    c.refused(ALICE, "cp ../draft a.txt");
    c.ok(ALICE, "sed -i 1s/.*/ELSEWHERE/ a.txt");
    assert_mentions(&news(&c), &["ortak: refused", "+BOB"]);
    assert_eq!(news(&c), "");

    let saved = c.run(ALICE, "perl -e 'unlink \"a.txt\" and die; open F, \">>a.txt\"; print F \"x\\n\"; close F'");
    assert_mentions(&saved.stderr, &["saved after all"]);
    assert_eq!(news(&c), "");
}

#[test]
fn a_turn_does_not_end_on_a_refusal_that_the_model_has_not_heard_of() {
    let c = started("");
    c.ok(BOB, "sed -i 30s/.*/BOB/ a.txt");
    c.refused(ALICE, "cp ../draft a.txt");
    assert_mentions(&told(&c, ALICE, "Stop", json!({})), &["+BOB"]);
    assert_eq!(state(&c), "active");
    assert_eq!(told(&c, ALICE, "Stop", json!({})), "");
    assert_eq!(state(&c), "idle");
}

#[test]
fn an_answer_fits_what_a_harness_delivers_and_leaves_nothing_out() {
    let c = started("");
    c.ok(BOB, "for f in a.txt b.txt src/c.txt; do seq 5000 > $f; done");
    c.ok(BOB, "for n in 1 2 3; do ortak tell alice \"letter $n $(seq 900)\"; done");
    c.run(ALICE, "rm a.txt b.txt src/c.txt").fails();
    let answers: Vec<_> = (0..6).map(|_| news(&c)).collect();
    assert!(answers.iter().all(|answer| answer.len() <= 9000));
    assert_mentions(&answers[0], &["refused: a.txt", "also refused: b.txt, src/c.txt"]);
    for letter in ["letter 1", "letter 2", "letter 3"] {
        assert_eq!(answers.concat().matches(letter).count(), 1);
    }
}

#[test]
fn news_that_a_hook_could_not_print_comes_with_the_next() {
    let c = started("");
    c.ok(BOB, "sed -i 30s/.*/BOB/ a.txt");
    c.refused(ALICE, "cp ../draft a.txt");
    c.ok(BOB, "ortak tell alice 'The schema moved'; echo x >> b.txt; ortak report 'b.txt:1: it broke'");
    for name in ["SessionStart", "PostToolBatch"] {
        c.ok(ALICE, format!("exec > /dev/full; {}", event(name, json!({}))));
    }
    assert_mentions(&news(&c), &["you are alice", "+BOB", "it broke", "The schema moved"]);
    assert_eq!(news(&c), "");
    assert_omits(&c.ok(ALICE, "ortak inbox"), &["The schema moved"]);
}

/// Another connection's lock on the journal holds the daemon up in the middle of the request.
#[test]
fn a_hook_ends_while_the_daemon_is_stuck_with_its_request() {
    let c = started("");
    c.ok(BOB, "ortak tell alice 'The schema moved'");
    c.put("../prompt", event("UserPromptSubmit", json!({ "prompt": "Go on" })));
    let stuck = "
        import os, sqlite3, subprocess
        journal = sqlite3.connect(os.readlink('.ortak/db.sqlite'), timeout=60)
        journal.execute('BEGIN IMMEDIATE')
        print(subprocess.run(['bash', '../prompt'], capture_output=True, check=True).stdout)";
    assert_eq!(c.ok(ALICE, python(stuck)), "b''\n");
    eventually("the message comes", || news(&c).contains("The schema moved"));
}

#[test]
fn a_mount_that_nobody_unmounted_is_missed_until_someone_does() {
    let c = started("");
    let start = format!("cd .; {}", event("SessionStart", json!({ "source": "resume" })));
    // A machine that shuts down sends this signal.
    c.ok(HUMAN, format!("kill -TERM {}", c.daemon_pid()));
    eventually("the hook warns", || c.ok(ALICE, &start).contains("no longer mounted"));
    let answer: Value = serde_json::from_str(&c.ok(ALICE, &start)).unwrap();
    assert_mentions(answer["systemMessage"].as_str().unwrap(), &["ortak mount"]);
    assert_mentions(answer["hookSpecificOutput"]["additionalContext"].as_str().unwrap(), &["Change no file"]);
    assert_eq!(c.ok(ALICE, format!("cp -r . ../copy; cd ../copy; {start}")), "");
    c.ok(HUMAN, "ortak unmount --no-publish");
    assert_eq!(c.ok(ALICE, &start), "");
}

#[test]
fn a_result_of_an_unknown_shape_counts_for_nothing_and_doctor_says_so() {
    let c = started(STALE_ONLY);
    c.ok(BOB, "sed -i 30s/.*/BOB/ a.txt");
    assert_omits(&c.run(HUMAN, "ortak doctor").stdout, &["count as seen"]);
    for response in [json!({ "summary": "Forty rows" }), json!({ "type": "text", "pages": [] }), json!(null)] {
        told(&c, ALICE, "PreToolUse", reading(json!(null)));
        told(&c, ALICE, "PostToolUse", reading(response));
        c.refused(ALICE, "sed -i /BOB/d a.txt");
    }
    assert_mentions(
        &c.run(HUMAN, "ortak doctor").stdout,
        &["Claude Code gave a result of its tool Read", "tested with"],
    );
}

#[test]
fn doctor_and_run_say_when_a_project_turns_the_hooks_off() {
    let c = Checkout::new();
    c.disguise("true", "claude");
    c.commit(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    c.ok(HUMAN, "ortak setup claude");
    let off = [".claude/settings.json turns every hook off"];
    assert_mentions(&c.run(HUMAN, "ortak doctor").stdout, &off);
    assert_mentions(&c.run(HUMAN, "ortak run alice -- claude").stderr, &off);
    c.ok(HUMAN, r#"echo '{"disableAllHooks": false}' > .claude/settings.local.json"#);
    assert_omits(&c.run(HUMAN, "ortak doctor").stdout, &off);
}

#[test]
fn a_compiled_pi_is_an_agent_and_its_own_commands_stay_commands() {
    let c = Checkout::new();
    c.disguise("bash", "pi");
    c.put("mcp", "echo \"mcp $*\"");
    c.mount();
    c.ok(HUMAN, "pi -c 'echo x >> a.txt'");
    assert!(c.authors("a.txt")[0].starts_with("pi-"));
    assert_eq!(c.ok(HUMAN, "ortak run alice -- pi mcp list"), "mcp list\n");
}

#[test]
fn an_open_error_is_told_once() {
    let c = started("");
    c.ok(BOB, "echo x >> b.txt; ortak report 'b.txt:1: it broke'");
    assert_mentions(&news(&c), &["belongs to bob", "it broke"]);
    assert_eq!(news(&c), "");
}

#[test]
fn an_agent_holds_its_lines_only_during_a_turn() {
    let c = started("");
    c.ok(ALICE, "sed -i '10s/.*/ALICE/; 20s/.*/ALSO/' a.txt");
    c.refused(BOB, "cat a.txt; sed -i 11s/.*/NEAR/ a.txt");
    told(&c, ALICE, "Stop", json!({}));
    c.ok(BOB, "sed -i 20s/.*/BOTH/ a.txt");
    // Its lines must still be seen first.
    c.ok(ALICE, "sed -i 30s/.*/LATE/ a.txt");
    c.refused(BOB, "sed -i 30s/.*/BLIND/ a.txt");
    told(&c, ALICE, "SessionEnd", json!({ "reason": "clear" }));
    told(&c, ALICE, "SessionStart", json!({ "source": "clear", "session_id": "next" }));
    assert_eq!(state(&c), "idle");
    let news = told(&c, ALICE, "UserPromptSubmit", json!({ "session_id": "next", "prompt": "Go on" }));
    assert_mentions(&news, &["bob changed", "1 line of yours in a.txt"]);
    c.refused(BOB, "sed -i 9s/.*/NEAR/ a.txt");
    told(&c, ALICE, "SessionEnd", json!({ "session_id": "next" }));
    assert_eq!(state(&c), "ended");
    c.ok(BOB, "sed -i 10s/.*/TAKEN/ a.txt");
}

#[test]
fn a_subagent_shares_its_leads_regions_branch_and_mail_across_a_remount() {
    let c = started("");
    let helper = json!({ "agent_id": "helper" });
    c.ok(ALICE, "sed -i 10s/.*/ALICE/ a.txt");
    assert_mentions(&told(&c, ALICE, "SubagentStart", helper.clone()), &["you are alice.1"]);
    c.refused("alice.1", "sed -i 10s/.*/HELPER/ a.txt");
    c.ok("alice.1", "cat a.txt; sed -i 10s/.*/HELPER/ a.txt");
    c.unmount();
    c.mount();
    told(&c, ALICE, "SubagentStop", helper);
    told(&c, ALICE, "SubagentStop", json!({ "agent_id": "one that never started" }));
    assert_eq!(c.json(HUMAN, "sessions").as_array().unwrap().len(), 2);
    c.refused(BOB, "cat a.txt; sed -i 10s/.*/BOB/ a.txt");
    c.ok(BOB, "ortak tell alice.1 'May I?'");
    assert_mentions(&news(&c), &["bob was refused", "May I?"]);
    c.ok(ALICE, "ortak publish");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(10, "HELPER")]));
    c.ok(BOB, "sed -i 10s/.*/BOB/ a.txt");
}

#[test]
fn a_generated_session_ends_with_its_harness() {
    let c = Checkout::new();
    c.disguise("bash", "claude");
    c.mount();
    c.ok(HUMAN, "claude -c 'echo x >> a.txt'");
    assert_eq!(state(&c), "ended");
}

#[test]
fn a_process_left_behind_by_an_agents_shell_is_still_that_agents() {
    let c = Checkout::new();
    c.disguise("bash", "claude");
    c.mount();
    c.ok(HUMAN, format!("claude -c {}", quote(&format!("{}true", event("SessionStart", json!({}))))));
    c.ok(HUMAN, "CLAUDE_CODE_SESSION_ID=talk sh -c 'echo x >> a.txt'");
    c.ok(BOB, "CLAUDE_CODE_SESSION_ID=talk sh -c 'echo x >> b.txt'");
    assert!(c.authors("a.txt")[0].starts_with("claude-"));
    assert_eq!(c.authors("b.txt"), [BOB]);
}
