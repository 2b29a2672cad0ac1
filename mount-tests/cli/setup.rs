//! `ortak setup`, and what `ortak run` gives a harness.

use serde_json::{Value, json};

use crate::fixture::*;

const SETTINGS: &str = "\u{feff}{\r\n\t\"z\": 1,\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [\r\n\t\t\t{\r\n\t\t\t\t\"hooks\": [\r\n\t\t\t\t\t\"mine\"\r\n\t\t\t\t]\r\n\t\t\t}\r\n\t\t]\r\n\t},\r\n\t\"a\": 2\r\n}\r\n";

fn keeps_the_rest_and_comes_out_again((harness, file): (&str, &str)) {
    let c = Checkout::new();
    c.put("../real.json", SETTINGS);
    c.ok(HUMAN, format!("mkdir ~/.{harness}; ln -s ../../real.json ~/.{harness}/{file}; chmod 600 ../real.json"));
    assert_mentions(&c.ok(HUMAN, "ortak setup"), &["installed"]);
    let installed = c.read("../real.json");
    assert_mentions(&installed, &["mine", &format!("hook {harness}")]);
    assert_mentions(&c.ok(HUMAN, format!("ortak setup {harness}")), &["already"]);
    assert_eq!(c.read("../real.json"), installed);
    c.ok(HUMAN, "ortak setup --remove");
    assert_eq!(c.read("../real.json"), SETTINGS);
    assert_eq!(c.ok(HUMAN, "stat -c %a ../real.json"), "600\n");
}

cases!(keeps_the_rest_and_comes_out_again {
    claude: ("claude", "settings.json"),
    codex: ("codex", "hooks.json"),
    gemini: ("gemini", "settings.json"),
});

#[test]
fn doctor_says_whose_hooks_will_run_and_remove_leaves_nothing() {
    let c = Checkout::new();
    c.ok(HUMAN, "mkdir -p ~/.copilot ~/.gemini ~/.pi/agent; ln -s /bin/true ../bin/gemini; ortak run bob -- gemini");
    let doctor = || c.run(HUMAN, "ortak doctor").said();
    assert_mentions(&doctor(), &["ortak setup copilot", "ortak setup gemini", "ortak setup pi"]);
    c.ok(HUMAN, "ortak setup");
    assert_omits(&doctor(), &["ortak setup"]);
    assert_eq!(doctor().matches("tested with").count(), 3, "{}", doctor());
    c.put("../home/.copilot/settings.json", r#"{"disableAllHooks": true}"#);
    assert_mentions(&doctor(), &["disableAllHooks"]);
    let left = c.ok(HUMAN, "ortak setup --remove > /dev/null; cd; find .copilot .gemini .pi -type f");
    assert_eq!(left, ".copilot/settings.json\n");
}

#[test]
fn doctor_knows_that_gemini_runs_hooks_only_in_a_trusted_folder() {
    let c = Checkout::new();
    c.ok(HUMAN, "ortak setup gemini");
    for (rules, is_trusted) in [
        ("", false),
        (r#"\"$PWD/src\": \"TRUST_PARENT\""#, true),
        (r#"\"/\": \"TRUST_FOLDER\", \"$PWD\": \"DO_NOT_TRUST\""#, false),
    ] {
        let said = c.ok(HUMAN, format!(r#"echo "{{{rules}}}" > ~/.gemini/trustedFolders.json; ortak doctor"#));
        assert_eq!(said.contains("gemini has them"), is_trusted, "{said}");
    }
}

#[test]
fn a_file_that_is_not_understood_is_left_alone_and_the_others_are_done() {
    let c = Checkout::new();
    let files = [(".claude/settings.json", "{ // mine"), (".config/opencode/plugins/ortak.js", "mine")];
    files.iter().for_each(|(path, content)| c.put(&format!("../home/{path}"), content));
    c.put("../home/.codex/config.toml", "");
    assert_mentions(&c.run(HUMAN, "ortak setup").exits(1).said(), &["settings.json", "ortak.js", "trust"]);
    files.iter().for_each(|(path, content)| assert_eq!(c.read(&format!("../home/{path}")), *content));
    assert_mentions(&c.read("../home/.codex/hooks.json"), &["hook codex"]);
}

#[test]
fn a_projects_hooks_name_no_path_of_this_machine() {
    let c = Checkout::new();
    c.ok(
        HUMAN,
        "cd src; for harness in claude codex opencode copilot gemini pi; do ortak setup $harness --project; done",
    );
    let newer = [".github/hooks/ortak.json", ".gemini/settings.json", ".pi/extensions/ortak.js"];
    for path in [[".claude/settings.json", ".codex/hooks.json", ".opencode/plugins/ortak.js"], newer].concat() {
        assert_omits(&c.read(path), &["/ortak hook", "/ortak\""]);
    }
    assert_eq!(c.ok(HUMAN, "ortak setup --project --remove > /dev/null; git status --porcelain"), "");
}

#[test]
fn run_adds_to_the_settings_that_claude_code_is_given() {
    let c = Checkout::new();
    c.put("../bin/claude", "#!/bin/sh\nprintf '%s\\n' \"$@\"\n");
    c.put("../mine.json", r#"{"env": {"A": "b"}}"#);
    let output = c.ok(HUMAN, "chmod +x ../bin/claude; ortak run bob -- claude -p --settings=../mine.json hi");
    let ["--settings", settings, "-p", "hi"] = output.lines().collect::<Vec<_>>()[..] else { panic!("{output}") };
    let settings: Value = serde_json::from_str(settings).unwrap();
    assert_eq!(settings["env"], json!({ "A": "b", "ORTAK_SESSION": "bob" }));
    assert_mentions(&settings["hooks"]["PreToolUse"].to_string(), &["hook claude"]);
    let after_setup = c.ok(HUMAN, "ortak setup claude > /dev/null; ortak run bob -- claude");
    assert_omits(&after_setup, &["hook claude"]);
}
