//! The arbiter, played by shell scripts.

use crate::fixture::*;

const ALLOW: &str = r#"echo 'Well: {"decision": "allow", "reason": "bob has moved on"} I think.'"#;
const INTRUDE: &str = "sed -i '30c ALICE' a.txt";

/// bob holds line 30. `script` runs beside the checkout, where it leaves `prompt` and a line in `asked`.
fn with_arbiter(script: &str, timeout: u32) -> Checkout {
    let c = Checkout::new();
    let top = c.top().display();
    let opening = format!("echo \"$PWD $ORTAK_SESSION\" >> {top}/asked; cd {top}; printf %s \"$1\" > prompt");
    c.put("../judge", format!("{opening}\n{script}\n"));
    c.put("../asked", "");
    let command = format!("command = ['bash', '{top}/judge', '{{prompt}}']");
    c.put(
        "../home/.config/ortak/config.toml",
        format!("[arbiter]\nenabled = true\n{command}\ntimeout_secs = {timeout}"),
    );
    c.mount_with("line.mid_write_seconds = 0");
    c.ok(BOB, "ortak intent 'Fix \"it\"'; sed -i '30c BOB' a.txt");
    c.ok(ALICE, "cat a.txt");
    c.put("../draft", text(&[(30, "ALICE")]));
    c
}

/// It answers once `../go` exists.
fn with_slow_arbiter() -> Checkout {
    with_arbiter(&format!("until [ -e go ]; do sleep 0.05; done; {ALLOW}"), 20)
}

fn beside(c: &Checkout, name: &str) -> String {
    std::fs::read_to_string(c.top().join(name)).unwrap()
}

fn a_write_on_a_handle_waits_for_its_ruling(script: &str) {
    let c = with_slow_arbiter();
    let mut alice = c.start(ALICE, script);
    eventually("the arbiter is asked", || !beside(&c, "asked").is_empty());
    c.ok(BOB, "sed -i 1d b.txt; ortak status");
    assert!(alice.is_running());
    c.put("../go", "");
    assert_eq!(alice.finish().exits(0).stderr, "");
    assert_eq!(c.read("a.txt"), text(&[(30, "ALICE")]));
    assert_eq!(beside(&c, "asked"), "/ \n");
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["alice", "bob has moved on"]);
}

cases!(a_write_on_a_handle_waits_for_its_ruling {
    a_redirection: "cat ../draft > a.txt",
    a_copy: "cp ../draft a.txt",
    with_no_truncation: "dd if=../draft of=a.txt conv=notrunc status=none",
    a_truncation: "truncate -s 194 a.txt; tail -n +30 ../draft >> a.txt",
});

#[test]
fn a_rename_is_refused_meanwhile_and_passes_after() {
    let c = with_slow_arbiter();
    assert_mentions(&c.refused(ALICE, INTRUDE), &["on its way"]);
    c.refused(ALICE, INTRUDE);
    c.put("../go", "");
    assert_mentions(&c.ok(ALICE, format!("ortak inbox --wait 15; {INTRUDE}")), &["allowed"]);
    assert_eq!(beside(&c, "asked").lines().count(), 1);
    let prompt = beside(&c, "prompt");
    assert_mentions(&prompt, &["line 30", r#""Fix \"it\"""#]);
    assert!(!["BOB", "ALICE", "row 2"].iter().any(|content| prompt.contains(content)), "{prompt}");
}

#[test]
fn an_allow_covers_no_other_conflict() {
    let c = with_arbiter(&format!("[ $(wc -l < asked) = 1 ] && {ALLOW}"), 20);
    c.ok(BOB, "sed -i -e '10c BOB' -e '31c BOB' a.txt");
    c.ok(ALICE, "ortak catchup a.txt; sed '30c ALICE' a.txt > ../draft; cp ../draft a.txt");
    c.refused(ALICE, "sed -i '10c ALICE' a.txt");
    c.refused(ALICE, "rm a.txt");
    c.refused("carol", "cat a.txt; sed -i '31c CAROL' a.txt");
}

#[test]
fn a_denial_is_reused_until_the_intent_changes() {
    let c = with_arbiter(r#"echo '{"decision": "deny", "reason": "bob is busy"}'"#, 20);
    assert_mentions(&c.refused(ALICE, "cp ../draft a.txt"), &["bob is busy"]);
    c.unmount();
    c.mount();
    assert_mentions(&c.refused(ALICE, INTRUDE), &["bob is busy"]);
    assert_eq!(beside(&c, "asked").lines().count(), 1);
    c.refused(ALICE, "ortak intent urgent; cp ../draft a.txt");
    assert_eq!(beside(&c, "asked").lines().count(), 2);
}

fn a_bad_answer_keeps_the_refusal((script, cause): (&str, &str)) {
    let c = with_arbiter(&format!("sleep 60 & echo $! > child; {script}"), 2);
    assert_mentions(&c.refused(ALICE, "cp ../draft a.txt"), &["no usable ruling", cause]);
    let stat = format!("/proc/{}/stat", beside(&c, "child").trim());
    eventually("its child ends", || std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z")));
}

cases!(a_bad_answer_keeps_the_refusal {
    nonsense: ("echo allow", "no JSON"),
    failure: (r#"echo '{"decision": "allow"}'; exit 3"#, "failed"),
    late: ("sleep 60", "within 2 s"),
    endless: ("yes", "256 KiB"),
});

#[test]
fn a_stale_write_is_never_its_business() {
    let c = with_arbiter(ALLOW, 20);
    c.ok(BOB, "sed -i '30c AGAIN' a.txt");
    c.refused(ALICE, INTRUDE);
    assert_eq!(beside(&c, "asked"), "");
}

fn it_chooses_an_unclear_errors_owner((named, owner): (&str, &str)) {
    let c = with_arbiter(&format!(r#"echo '{{"owner": "{named}", "reason": "so"}}'"#), 20);
    c.ok(ALICE, "printf 'error: linking failed\\n30 | BOB\\n' | ortak report -");
    assert_eq!(c.json(HUMAN, "errors")[0]["owner"], owner);
    let prompt = beside(&c, "prompt");
    assert!(prompt.contains("linking failed") && prompt.contains("a.txt") && !prompt.contains("BOB"), "{prompt}");
}

cases!(it_chooses_an_unclear_errors_owner { a_suspect: ("bob", "bob"), a_stranger: ("dave", "alice") });

#[test]
fn the_checkouts_settings_cannot_turn_it_on() {
    let c = Checkout::new();
    c.put("ortak.toml", format!("[arbiter]\nenabled = true\ncommand = ['touch', '{}/asked']", c.top().display()));
    assert_mentions(&c.run(HUMAN, "ortak mount").exits(0).stderr, &["arbiter.enabled", "arbiter.command"]);
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    assert!(!c.refused(ALICE, format!("cat a.txt; {INTRUDE}")).contains("arbiter"));
    assert!(!c.top().join("asked").exists());
}
