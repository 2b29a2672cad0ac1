//! Which paths the gate and the journal cover.

use crate::fixture::*;

fn has_no_gate_and_no_journal(path: &str) {
    let c = Checkout::new();
    c.put("src/.gitignore", "*.o\n");
    c.put("../home/.config/git/ignore", "*.mine\n");
    c.commit(".git/info/exclude", "private.txt\n");
    c.ok(HUMAN, "git init -q nested");
    c.put("ortak.toml", "[workspace]\nignore = [\"*.scratch\"]\n");
    c.mount();
    let before = c.log();

    c.ok(BOB, format!("mkdir -p $(dirname {path}); echo BOB > {path}"));
    c.ok(ALICE, format!("echo ALICE > {path}"));
    assert_eq!(c.read(path), "ALICE\n");
    assert_eq!(c.log(), before);
    c.ok(CAROL, format!("rm {path}"));
}

cases!(has_no_gate_and_no_journal {
    gits_folder: ".git/description",
    ignored_at_the_top: "build/deep/out",
    ignored_in_a_folder: "src/c.o",
    ignored_in_this_clone: "private.txt",
    ignored_by_the_user: "notes.mine",
    a_dependency_folder: "web/node_modules/left-pad/index.js",
    a_nested_repository: "nested/file.txt",
    a_swap_file: ".a.txt.swp",
    sqlite_wal: "dev.db-wal",
    sqlite_shm: "dev.db-shm",
    sqlite_journal: "dev.db-journal",
    named_in_the_settings: "src/idea.scratch",
});

fn a_file_in_the_index_is_tracked_despite(path: &str) {
    let c = Checkout::new();
    c.put(path, text(&[]));
    c.ok(HUMAN, format!("git add -f {path}"));
    c.mount_with("[workspace]\nignore = [\"*.scratch\"]\n");
    c.ok(BOB, format!("echo BOB >> {path}"));
    c.refused_on(path, ALICE, format!("cp ../draft {path}"));
    assert_eq!(c.authors(path), [BOB]);
}

cases!(a_file_in_the_index_is_tracked_despite {
    gitignore: "build/kept.txt",
    a_dependency_folder: "node_modules/patched/index.js",
    the_settings: "kept.scratch",
});

#[test]
fn a_file_added_to_the_index_while_mounted_becomes_tracked() {
    let c = Checkout::mounted();
    c.ok(BOB, "mkdir build; echo x > build/kept; git add -f build/kept");
    c.ok(BOB, "echo BOB >> build/kept");
    c.refused_on("build/kept", ALICE, "cp ../draft build/kept");
}

#[test]
fn a_new_ignore_rule_applies_at_once() {
    let c = Checkout::mounted();
    c.ok(BOB, "echo '*.out' >> .gitignore; echo BOB > run.out");
    c.ok(ALICE, "echo ALICE > run.out");
    assert_eq!(c.landings(), [".gitignore@1 bob"]);
}

fn a_link_leads_to_the_gate(link: &str) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, format!("mkdir build; {link}; echo BOB >> build/link"));
    assert_eq!(c.owners("a.txt"), ["41 bob"]);
    assert_mentions(&c.refused(ALICE, "cp ../draft build/link"), &["+BOB"]);
}

cases!(a_link_leads_to_the_gate { hard: "ln a.txt build/link", symbolic: "ln -s ../a.txt build/link" });

#[test]
fn a_file_that_leaves_an_ignored_folder_is_its_movers() {
    let c = Checkout::mounted();
    c.ok(BOB, "mkdir -p build/gen; echo x > build/gen/new.txt");
    c.ok(ALICE, "mv build/gen gen");
    assert_eq!(c.landings(), ["gen/new.txt@1 alice"]);
}
