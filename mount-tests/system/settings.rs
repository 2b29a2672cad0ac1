//! Where settings come from, and when.

use crate::fixture::*;

const USERS_FILE: &str = "../home/.config/ortak/config.toml";

/// Whether alice may change a line that is next to bob's.
fn may_edit_near_bob(c: &Checkout) -> bool {
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    c.run(ALICE, "sed -i '31c ALICE' a.txt").code == 0
}

fn the_projects_file_goes_over_the_users((user, project, allowed): (&str, &str, bool)) {
    let c = Checkout::new();
    c.put(USERS_FILE, user);
    c.mount_with(project);
    assert_eq!(may_edit_near_bob(&c), allowed);
}

cases!(the_projects_file_goes_over_the_users {
    neither: ("", "", false),
    the_users_alone: ("gate.margin_lines = 0", "", true),
    the_same_key: ("gate.margin_lines = 0", "gate.margin_lines = 2", false),
    key_by_key: ("gate.margin_lines = 0", "gate.presence_minutes = 5", true),
});

#[test]
fn they_are_read_at_mount() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo 'gate.regions = false' > ortak.toml");
    assert!(!may_edit_near_bob(&c));
    c.unmount();
    c.mount();
    assert!(may_edit_near_bob(&c));
}

fn a_mistake_is_named_with_its_line((path, line, key): (&str, &str, &str)) {
    let c = Checkout::new();
    c.put(path, format!("[gate]\n{}{line}\n", "#\n".repeat(15)));
    let error = c.run(HUMAN, "ortak mount").exits(1).stderr;
    assert_mentions(&error, &[path.rsplit('/').next().unwrap(), key]);
    assert_mentions_number(&error, 17);
    assert!(!c.is_mounted());
    assert_eq!(c.bytes(".ortak/db.sqlite"), None);
}

cases!(a_mistake_is_named_with_its_line {
    an_unknown_key: ("ortak.toml", "margin_liens = 3", "margin_liens"),
    an_unknown_table: ("ortak.toml", "[gait]", "gait"),
    a_wrong_type: ("ortak.toml", "regions = \"no\"", "regions"),
    a_negative_number: ("ortak.toml", "margin_lines = -1", "margin_lines"),
    an_unknown_choice: ("ortak.toml", "stale = \"sometimes\"", "stale"),
    broken_syntax: ("ortak.toml", "margin_lines = = 3", "margin_lines"),
    in_the_users_file: (USERS_FILE, "margin_liens = 3", "margin_liens"),
});
