//! With hooks, a session has seen the lines that reached its model. `harness-tests/` has the real harnesses.

use serde_json::{Value, json};

use crate::fixture::*;

/// alice has hooks, and has missed two lines of bob's.
fn behind() -> Checkout {
    let c = started(STALE_ONLY);
    c.ok(BOB, "sed -i '10c found by a search' a.txt; sed -i '30c never shown to her' a.txt");
    c
}

/// Runs a command as a call of alice's, whose model gets what `response` makes of the output.
fn call(c: &Checkout, command: &str, response: impl Fn(&str) -> Value) {
    let mut fields = json!({ "tool_use_id": "1", "tool_name": "Bash", "tool_input": { "command": command } });
    told(c, ALICE, "PreToolUse", fields.clone());
    fields["tool_response"] = response(&c.run(ALICE, command).said());
    told(c, ALICE, "PostToolUse", fields);
}

fn whole(output: &str) -> Value {
    json!({ "stdout": output })
}

#[track_caller]
fn assert_has_seen_only_the_first(c: &Checkout) {
    c.refused(ALICE, "sed -i /never/d a.txt");
    c.ok(ALICE, "sed -i /found/d a.txt");
}

cases!(any_tools_output_counts {
    ripgrep: "rg -n search .",
    grep_with_no_name: "grep -rh search .",
    git_diff: "git diff | head -12",
    a_script: &python("print(A.read_text()[:120])"),
    ortaks_blame_of_a_revision: "ortak show a.txt@1",
});

fn any_tools_output_counts(command: &str) {
    let c = behind();
    call(&c, command, whole);
    assert_has_seen_only_the_first(&c);
}

#[test]
fn what_the_harness_cut_does_not_count_and_all_of_a_file_does() {
    let c = behind();
    call(&c, "cat a.txt", |output| json!({ "stdout": output, "persistedOutputPath": "/somewhere" }));
    c.refused(ALICE, "sed -i /found/d a.txt");
    let preview = json!([{ "tool_name": "Bash", "tool_response": "Preview:\nrow 9\nfound by a search\nrow 1" }]);
    told(&c, ALICE, "PostToolBatch", json!({ "tool_calls": preview }));
    assert_has_seen_only_the_first(&c);
    call(&c, "cat a.txt", whole);
    c.ok(ALICE, "rm a.txt");
}

#[test]
fn a_refusals_report_counts_for_nothing() {
    let c = behind();
    for command in ["cat ../draft > a.txt", "{ cat ../draft > a.txt; } 2>&1 | grep found"] {
        call(&c, command, |output| {
            assert_mentions(output, &["+found by a search"]);
            whole(output)
        });
        c.refused(ALICE, "sed -i /found/d a.txt");
    }
}

#[test]
fn a_line_of_another_file_does_not_count() {
    let c = behind();
    c.ok(BOB, "echo found by a search >> b.txt");
    for command in ["cat b.txt", "grep -rn search . | grep b.txt"] {
        call(&c, command, whole);
        c.refused(ALICE, "sed -i /found/d a.txt");
    }
}

cases!(a_tool_that_names_the_file_counts_for_its_lines {
    a_ranged_read: (
        "PostToolUse",
        "Read",
        json!({ "offset": 10, "limit": 1 }),
        json!({ "type": "text", "file": { "content": "found by a search", "startLine": 10, "numLines": 1, "totalLines": 41 } })
    ),
    the_old_text_of_an_edit: (
        "PreToolUse",
        "Edit",
        json!({ "old_string": "row 9\nfound by a search\nrow", "new_string": "never shown to her" }),
        json!(null)
    ),
    the_old_text_of_a_patch: (
        "PreToolUse",
        "apply_patch",
        json!({ "command": "*** Begin Patch\n*** Update File: a.txt\n@@\n-found by a search\n+never shown to her\n*** End Patch" }),
        json!(null)
    ),
});

fn a_tool_that_names_the_file_counts_for_its_lines((hook, tool, mut input, response): (&str, &str, Value, Value)) {
    let c = behind();
    input["file_path"] = "a.txt".into();
    let edited = json!({ "originalFile": c.read("a.txt") });
    told(
        &c,
        ALICE,
        "PostToolUse",
        json!({ "tool_name": "Write", "tool_input": { "file_path": "a.txt" }, "tool_response": edited }),
    );
    told(&c, ALICE, hook, json!({ "tool_name": tool, "tool_input": input, "tool_response": response }));
    assert_has_seen_only_the_first(&c);
}

#[test]
fn a_payload_of_any_size_or_shape_passes_and_proves_nothing() {
    let c = behind();
    let huge = format!("{}found by a search\n", "row 1\n".repeat(400_000));
    let numbers = json!({ "content": "row 1", "startLine": u64::MAX, "numLines": 1, "totalLines": u64::MAX });
    for (harness, tool, response) in [
        ("codex", "Bash", json!(huge)),
        ("claude", "Bash", json!({ "stdout": [["found by a search"]] })),
        ("claude", "Read", json!({ "type": "text", "file": numbers })),
        ("opencode", "bash", json!({ "output": 7, "metadata": { "output": "found by a search" } })),
    ] {
        let input = json!({ "command": "cat a.txt", "file_path": "a.txt" });
        let event = json!({ "hook_event_name": "PostToolUse", "session_id": "talk", "tool_name": tool, "tool_input": input, "tool_response": response });
        c.put("../event", event.to_string());
        assert_eq!(c.run(ALICE, format!("ortak hook {harness} < ../event")).exits(0).stderr, "");
    }
    c.refused(ALICE, "sed -i /found/d a.txt");
}

#[test]
fn a_report_names_cat_only_where_all_of_the_file_would_reach_the_model() {
    let c = behind();
    assert_mentions(&c.refused(ALICE, "rm a.txt"), &["ortak catchup a.txt", "cat a.txt"]);
    c.ok(BOB, "seq 5000 >> a.txt");
    assert_omits(&c.refused(ALICE, "rm a.txt"), &["cat a.txt"]);
}
