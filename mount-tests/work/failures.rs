//! A command that fails after reading another's unpublished work is told whose, and in which files.

use serde_json::{Value, json};

use crate::fixture::*;

const TEST: &str = "python3 test.py";

const NEWS: &str = "may be the cause";

/// bob has broken `lib.py`, which the test imports, and has changed `b.txt`, which it doesn't read.
fn broken() -> Checkout {
    let c = Checkout::new();
    c.put("lib.py", "def total():\n    return 1\n");
    c.put("test.py", "import lib\nassert lib.total() == 1\n");
    c.commit(".gitignore", "build/\n__pycache__/\n");
    c.mount();
    told(&c, ALICE, "SessionStart", json!({}));
    c.ok(BOB, "sed -i s/1/22/ lib.py; echo BOB >> b.txt");
    c
}

fn call(id: &str, command: &str) -> Value {
    json!({ "tool_name": "Bash", "tool_use_id": id, "tool_input": { "command": command } })
}

/// Runs a command between its hooks as Claude Code does, and returns what the model is told with its result.
fn told_after(c: &Checkout, command: &str) -> String {
    told(c, ALICE, "PreToolUse", call("1", command));
    let has_failed = c.run(ALICE, command).code != 0;
    told(c, ALICE, if has_failed { "PostToolUseFailure" } else { "PostToolUse" }, call("1", command))
}

#[test]
fn a_failure_names_whose_work_it_read_and_a_command_that_passes() {
    let c = broken();
    let news = told_after(&c, TEST);
    assert_eq!(news.lines().count(), 3, "{news}");
    assert_mentions(&news, &[NEWS, "lib.py (bob)", "ortak try -- python3 test.py"]);
    assert_omits(&news, &["b.txt"]);
    c.ok(ALICE, "ortak try -- python3 test.py");
}

#[test]
fn the_same_news_comes_once_for_each_change_and_context() {
    let c = broken();
    assert_mentions(&told_after(&c, TEST), &[NEWS]);
    assert_eq!(told_after(&c, TEST), "");
    c.ok(BOB, "sed -i s/22/333/ lib.py");
    assert_mentions(&told_after(&c, TEST), &[NEWS]);
    told(&c, ALICE, "SessionStart", json!({ "source": "compact" }));
    assert_mentions(&told_after(&c, TEST), &[NEWS]);
}

fn work_is_named_through_what_was_made_of_it((bobs, alices): (&str, &str)) {
    let c = broken();
    c.ok(BOB, bobs);
    assert_mentions(&told_after(&c, alices), &["lib.py (bob)"]);
}

cases!(work_is_named_through_what_was_made_of_it {
    a_compiled_module: ("env -u PYTHONDONTWRITEBYTECODE python3 -c 'import lib'", TEST),
    a_build: ("mkdir build; cp lib.py test.py build", "cd build && python3 test.py"),
});

fn no_word_follows((before, command): (&str, &str)) {
    let c = broken();
    c.ok(BOB, before);
    assert_omits(&told_after(&c, command), &[NEWS]);
}

cases!(no_word_follows {
    a_success: (":", "python3 lib.py"),
    a_failure_that_read_none: (":", "python3 -c 'open(\"a.txt\"); exit(1)'"),
    a_search_that_found_nothing: (":", "cat b.txt | grep -q absent || grep -r absent ."),
    published_work: ("ortak publish", TEST),
    work_that_was_taken_back: ("git checkout lib.py", "python3 -c 'import lib; exit(1)'"),
    the_own_work: (":", "echo 'exit(1)' > own.py; python3 own.py"),
});

#[test]
fn of_two_commands_at_once_only_the_reader_is_told() {
    let c = broken();
    let first = event("PreToolUse", call("1", TEST));
    // A start time has hundredths of a second, so the pause puts the test before the second call for certain.
    c.ok(ALICE, format!("{first}{TEST} || sleep .05"));
    told(&c, ALICE, "PreToolUse", call("2", "false"));
    assert_eq!(told(&c, ALICE, "PostToolUseFailure", call("2", "false")), "");
    assert_mentions(&told(&c, ALICE, "PostToolUseFailure", call("1", TEST)), &["lib.py (bob)"]);
}

#[test]
fn codex_is_told_though_it_gives_no_exit_status() {
    let c = broken();
    let hook = |name: &str, fields: Value| {
        c.ok(CAROL, event(name, fields).replace("hook claude", "hook codex").replace("talk", "chat"))
    };
    hook("PreToolUse", call("1", TEST));
    let mut ended = call("1", TEST);
    ended["tool_response"] = c.run(CAROL, TEST).fails().said().into();
    assert_mentions(&hook("PostToolUse", ended), &["lib.py (bob)"]);
}
