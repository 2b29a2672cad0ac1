//! Where the journal and the shadow repository live, and what they outlast.

use std::path::Path;

use crate::fixture::*;

fn the_stores_live_in((variables, folder): (&str, &str)) {
    let c = Checkout::new();
    let script = format!(r#"{variables} ortak mount "$root""#);
    c.outside(script).exits(0);
    let stores = c.ok(HUMAN, "realpath -e .ortak/db.sqlite .ortak/shadow");
    for store in stores.lines() {
        assert!(Path::new(store).starts_with(c.top().join(folder)), "{store}");
    }
    assert_eq!(c.ok(HUMAN, format!("stat -c %a ../{folder}")), "700\n");
}

cases!(the_stores_live_in {
    the_default_folder: ("", "home/.local/state/ortak"),
    the_xdg_folder: ("XDG_STATE_HOME=$PWD/xdg", "xdg/ortak"),
    ortaks_own_folder: ("XDG_STATE_HOME=$PWD/xdg ORTAK_STATE_DIR=$PWD/own", "own"),
});

#[test]
fn mounting_adds_nothing_to_git_status() {
    let c = Checkout::mounted();
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
    c.unmount();
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
    assert_eq!(c.bytes("ortak.toml"), None);
}

#[test]
fn init_makes_the_stores_and_settings_that_mount() {
    let c = Checkout::new();
    c.ok(HUMAN, "echo DRAFT >> a.txt; ortak init");
    assert!(!c.is_mounted());
    c.ok(HUMAN, "test -f .ortak/db.sqlite; test -d .ortak/shadow");
    let status = c.ok(HUMAN, "git status --porcelain");
    assert_eq!(status, " M a.txt\n?? ortak.toml\n");
    assert_mentions(&c.read("ortak.toml"), &["# ", "margin_lines"]);
    c.mount();
    assert_eq!(c.owners("a.txt"), ["41 human"]);
}

#[test]
fn init_again_keeps_the_settings_and_the_history() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.unmount();
    c.run(HUMAN, "ortak init");
    assert_eq!(c.read("ortak.toml"), STALE_ONLY);
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
}

#[test]
fn stock_git_reads_a_commit_for_each_landing() {
    let c = Checkout::alice_behind("");
    c.ok(ALICE, "sed -i '5c ALICE' a.txt");
    c.unmount();
    let shadow = |command: &str| c.ok(HUMAN, format!("git -C .ortak/shadow {command}"));
    shadow("fsck --strict");
    assert_eq!(shadow("rev-parse --is-bare-repository"), "true\n");

    let [bobs, alices] = c.log().try_into().unwrap();
    let both = text(&[(5, "ALICE"), (30, "BOB")]);
    for (landing, content) in [(bobs, text(&[(30, "BOB")])), (alices, both)] {
        let commit = landing.commit.unwrap();
        assert_eq!(shadow(&format!("show {commit}:a.txt")), content);
        let author = shadow(&format!("log -1 --format=%an {commit}"));
        assert_eq!(author.trim(), landing.session);
        assert_mentions(&shadow("rev-list --all"), &[&commit]);
    }
}

#[test]
fn stock_sqlite_reads_the_journal() {
    let c = Checkout::alice_behind("");
    c.unmount();
    let dump = "
        import sqlite3
        db = sqlite3.connect('file:.ortak/db.sqlite?mode=rw', uri=True)
        assert db.execute('pragma integrity_check').fetchall() == [('ok',)]
        print(*db.iterdump())";
    assert_mentions(&c.ok(HUMAN, python(dump)), &["alice", "bob"]);
}

#[test]
fn a_remount_keeps_bookmarks_owners_and_revisions() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(CAROL, "cat a.txt");
    let log = c.landings();
    c.unmount();
    c.mount();
    assert_eq!(c.landings(), log);
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
    assert_mentions(&c.refused(ALICE, "cat ../draft > a.txt"), &["+BOB"]);
    c.ok(CAROL, "cat ../draft > a.txt");
    assert_eq!(c.landings(), ["a.txt@1 bob", "a.txt@2 carol"]);
}

#[test]
fn history_outlives_git_clean() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo precious > new.txt");
    c.unmount();
    c.ok(HUMAN, "git clean -qffdx; test ! -e new.txt");
    c.mount();
    assert_eq!(c.ok(HUMAN, "ortak show new.txt@1"), "precious\n");
}

#[test]
fn a_moved_checkout_keeps_its_history() {
    let mut c = Checkout::alice_behind(STALE_ONLY);
    c.unmount();
    c.outside("mv repo moved").exits(0);
    c.enter("moved");
    c.mount();
    assert_eq!(c.landings(), ["a.txt@1 bob"]);
    assert_mentions(&c.refused(ALICE, "cp ../draft a.txt"), &["bob"]);
}

#[test]
fn a_copied_checkout_does_not_share_it() {
    let mut c = Checkout::alice_behind("");
    c.unmount();
    c.outside("cp -a repo copy").exits(0);
    c.enter("copy");
    c.mount();
    c.ok(CAROL, "echo CAROL >> b.txt");
    c.unmount();

    c.enter("repo");
    c.mount();
    c.ok(ALICE, "echo ALICE >> src/c.txt");
    assert_eq!(c.landings(), ["a.txt@1 bob", "src/c.txt@1 alice"]);
    c.unmount();

    c.enter("copy");
    assert_eq!(c.authors("b.txt"), [CAROL]);
    assert_omits(&c.landings().concat(), &[ALICE]);
}

#[test]
fn a_run_of_appends_to_a_large_file_shares_a_commit() {
    let c = Checkout::new();
    c.commit("run.txt", rows(20_000, &[]));
    c.mount();
    c.ok(ALICE, "for n in $(seq 200); do echo alice $n >> run.txt; done");
    c.ok(BOB, "echo bob >> run.txt; sed -i 1d run.txt; echo last >> run.txt");
    c.ok(HUMAN, "ortak log > /dev/null; git -C .ortak/shadow show main:run.txt | cmp - run.txt");
    let commits: usize = c.ok(HUMAN, "git -C .ortak/shadow rev-list --count main").trim().parse().unwrap();
    assert!(commits < 100, "{commits} commits");
    assert_eq!(c.ok(HUMAN, "git -C .ortak/shadow log -2 --format=%an main"), "bob\nbob\n");
    assert_omits(&c.ok(HUMAN, "git -C .ortak/shadow log -p --author=alice main"), &["+bob"]);
    assert_eq!(c.log_of("run.txt").len(), 203);
}
