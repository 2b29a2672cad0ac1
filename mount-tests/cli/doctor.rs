//! `ortak doctor`: what it finds, and that its fixes work.

use crate::fixture::*;

/// What isn't `ok` and isn't about this machine's disks, as `"problem shadow"`.
fn findings(c: &Checkout, command: &str) -> Vec<String> {
    let outcome = c.run(HUMAN, format!("{command} --json"));
    let all: Vec<serde_json::Value> = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    assert_eq!(outcome.code, i32::from(all.iter().any(|it| it["state"] == "problem")));
    let notable = all.iter().filter(|it| it["state"] != "ok" && it["check"] != "space" && it["check"] != "hooks");
    notable.map(|it| format!("{} {}", it["state"].as_str().unwrap(), it["check"].as_str().unwrap())).collect()
}

#[track_caller]
fn assert_found_and_repaired(c: &Checkout, check: &str) {
    assert_eq!(findings(c, "ortak doctor"), [format!("problem {check}")]);
    assert_mentions(&c.run(HUMAN, "ortak doctor").stdout, &["Fix: ortak doctor --repair"]);
    assert_eq!(findings(c, "ortak doctor --repair"), [format!("repaired {check}")]);
    assert_eq!(findings(c, "ortak doctor"), [""; 0]);
}

#[test]
fn a_sound_checkout_passes_before_during_and_after_a_mount() {
    let c = Checkout::new();
    assert_mentions(
        &c.ok(HUMAN, "ortak doctor"),
        &["trial mount", "Linux", "git version", "watches", "MB free", "hooks"],
    );
    assert_eq!(c.ok(HUMAN, "ls -A; ls -A .git | grep -c tmp || :"), ".git\n.gitignore\na.txt\nb.txt\nsrc\n0\n");
    c.mount();
    c.ok(
        ALICE,
        r"echo x >> a.txt; mv b.txt moved; rm src/c.txt; ln -s a.txt link; printf '\0' > binary; truncate -s 20M big",
    );
    let writer = c.paused(BOB, python("file = open('open', 'w'); file.write('x'); file.flush(); pause()"));
    assert_eq!(findings(&c, "ortak doctor"), [""; 0]);
    drop(writer);
    c.unmount();
    assert_eq!(findings(&c, "ortak doctor"), [""; 0]);
}

cases!(a_broken_shadow_repository_is_written_again {
    a_damaged_pack: "for pack in objects/pack/*.pack; do dd if=/dev/zero of=$pack bs=1 seek=20 count=40 conv=notrunc; done",
    a_moved_branch: "git update-ref refs/heads/main main~",
    no_repository: "rm -r ../shadow",
});

fn a_broken_shadow_repository_is_written_again(damage: &str) {
    let c = Checkout::alice_behind("");
    let log = c.log();
    c.ok(HUMAN, format!("cd {STORE}/shadow; {damage}"));
    assert_found_and_repaired(&c, "shadow");
    assert_eq!(c.log(), log);
    assert_eq!(c.ok(HUMAN, "git -C .ortak/shadow show main:a.txt"), text(&[(30, "BOB")]));
}

#[test]
fn a_wrong_checkpoint_is_dropped() {
    let c = Checkout::with_a_checkpoint_that_panics();
    c.mount();
    assert_found_and_repaired(&c, "journal");
    c.ok(ALICE, "echo x >> a.txt");
}

#[test]
fn a_file_that_differs_from_its_last_revision_lands() {
    let c = Checkout::alice_behind("");
    c.unmount();
    c.sql(&["UPDATE landings SET diff = CAST(replace(diff, 'BOB', 'BOO') AS BLOB)"]);
    assert_found_and_repaired(&c, "files");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    assert_eq!(c.landings(), ["a.txt@1 bob", "a.txt@2 unknown"]);
}

#[test]
fn lost_links_are_made_again() {
    let c = Checkout::alice_behind("");
    c.ok(HUMAN, "rm .ortak/shadow");
    assert_found_and_repaired(&c, "links");
}

#[test]
fn the_fix_for_a_damaged_journal_works_as_printed() {
    let c = Checkout::alice_behind("");
    c.sql(&["UPDATE landings SET diff = x'ff'"]);
    let said = c.run(HUMAN, "ortak doctor --repair").exits(1).stdout;
    let fix = said.lines().find_map(|line| line.trim().strip_prefix("Fix: ortak unmount")).expect(&said);
    assert_mentions(&c.ok(HUMAN, format!("ortak unmount{fix}")), &["repaired", "damaged-"]);
    assert_eq!(findings(&c, "ortak doctor"), ["warning journal"]);
    assert_eq!(c.owners("a.txt"), ["30 unknown"]);
}

#[test]
fn a_dead_mount_is_replaced() {
    let c = Checkout::mounted();
    let shell = c.paused(HUMAN, "pause; if ortak doctor; then exit 1; fi; ortak doctor --repair");
    c.kill_daemon_for_good();
    assert_mentions(&shell.finish().exits(0).stdout, &["it has died", "started again", "on a dead mount"]);
    c.ok(ALICE, "echo x >> a.txt");
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
}

cases!(a_machine_that_cannot_mount_is_told_why {
    no_device: ("mount -t tmpfs none /dev; mknod -m 666 /dev/null c 1 3; ortak doctor", "modprobe"),
    no_capability: ("setpriv --bounding-set -sys_admin ortak doctor", "CAP_SYS_ADMIN"),
    an_old_git: (
        "echo 'echo git version 2.9.5' > ../bin/git; chmod +x ../bin/git; sed -i '1i #!/bin/sh' ../bin/git; ortak doctor",
        "older than"
    ),
});

fn a_machine_that_cannot_mount_is_told_why((script, cause): (&str, &str)) {
    let outcome = Checkout::new().run(HUMAN, format!("{} unshare --mount bash -ec {}", as_root(), quote(script)));
    assert_mentions(&outcome.exits(1).stdout, &["problem", cause, "Fix: "]);
}

#[test]
fn missing_hooks_are_a_warning_until_they_are_set_up() {
    let c = Checkout::new();
    c.ok(HUMAN, "mkdir ~/.claude");
    assert_mentions(&c.ok(HUMAN, "ortak doctor"), &["Fix: ortak setup claude"]);
    assert_omits(&c.ok(HUMAN, "ortak setup claude; ortak doctor"), &["Fix: ortak setup claude"]);
}
