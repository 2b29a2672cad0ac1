//! Binary files and files over the size limit count as one line.

use crate::fixture::*;

const LIMIT: &str = "[journal]\nmax_file_mb = 1\n";

fn binary() -> Vec<u8> {
    [b"\0\x01\x02\n", text(&[]).as_bytes()].concat()
}

fn oversized() -> Vec<u8> {
    rows(150_000, &[]).into_bytes()
}

fn replaced_by_bob(content: Vec<u8>, settings: &str) -> Checkout {
    let c = Checkout::new();
    c.commit("data", content);
    c.mount_with(&format!("{LIMIT}{settings}"));
    c.ok(BOB, "sed -i '30c BOB' data");
    c
}

fn any_unseen_change_covers_the_file(content: Vec<u8>) {
    let c = replaced_by_bob(content, STALE_ONLY);
    let far_away = "sed -i '5c ALICE' data";
    for writer in [far_away, "cp ../draft data", "rm data", "mv data moved"] {
        assert_mentions(&c.refused_on("data", ALICE, writer), &["data", "bob"]);
    }
    c.ok(ALICE, format!("ortak catchup data; {far_away}"));
    assert_eq!(c.authors("data"), [BOB, ALICE]);
}

cases!(any_unseen_change_covers_the_file { in_binary: binary(), in_oversized: oversized() });

fn a_region_covers_the_file(content: Vec<u8>) {
    let c = replaced_by_bob(content, "");
    c.ok(ALICE, "ortak catchup data");
    c.refused_on("data", ALICE, "sed -i '5c ALICE' data");
}

cases!(a_region_covers_the_file { in_binary: binary(), in_oversized: oversized() });

fn an_update_in_place_passes(content: Vec<u8>) {
    let c = replaced_by_bob(content, "");
    let mut expected = c.bytes("data").unwrap();
    expected[100..105].copy_from_slice(b"ALICE");
    let update = "os.pwrite(os.open('data', os.O_RDWR), b'ALICE', 100)";
    c.ok(ALICE, python(update));
    assert!(c.bytes("data") == Some(expected), "the update is missing");
}

cases!(an_update_in_place_passes { in_binary: binary(), in_oversized: oversized() });

#[test]
fn past_the_limit_the_landing_is_kept_without_its_content() {
    let c = Checkout::mounted_with(LIMIT);
    c.ok(ALICE, "seq 400000 > huge.txt");
    assert_eq!(c.landings(), ["huge.txt@1 alice"]);
    assert_mentions(&c.ok(HUMAN, "ortak status"), &["huge.txt"]);

    c.ok(ALICE, "echo small > huge.txt");
    assert_eq!(c.run(HUMAN, "ortak show huge.txt@1").exits(1).stdout, "");
}

#[test]
fn two_agents_share_a_development_database() {
    let sql = |statements: &str| {
        python(&format!(
            "
            import sqlite3
            db = sqlite3.connect('dev.db', timeout=60, isolation_level=None)
            for statement in {statements}:
                print(*db.execute(statement).fetchone() or [])"
        ))
    };
    let c = Checkout::mounted();
    c.ok(ALICE, sql("'pragma journal_mode=wal', 'create table t(x)'"));
    let inserts = sql("['insert into t values (1)'] * 100");
    for writer in [ALICE, BOB].map(|session| c.start(session, &inserts)) {
        writer.finish().exits(0);
    }
    let check = sql("'select count(*) from t', 'pragma integrity_check'");
    assert_eq!(c.ok(BOB, check), "200\nok\n");
}

const STALE: &str = "new = open('../stale', 'rb').read(); f = open('data', 'r+b', buffering=0)";

fn a_stale_save_in_place_is_refused((content, is_update, save): (Vec<u8>, bool, &str)) {
    let c = Checkout::new();
    c.commit("data", content);
    c.mount_with(&format!("{LIMIT}{STALE_ONLY}"));
    c.ok(ALICE, "sed '5c ALICE' data > ../stale");
    let update = python("os.pwrite(os.open('data', os.O_RDWR), b'BOB', 100)");
    c.ok(BOB, if is_update { &update } else { "sed -i '30c BOB WAS HERE' data" });
    // The report of a refused mapping reaches no program's stderr.
    let report = if save == MAPPED { " || { echo \"ortak: $(ortak log data)\" >&2; false; }" } else { "" };
    let save = python(&format!("\n {STALE}\n {save}")) + report;
    assert_mentions(&c.refused_on("data", ALICE, &save), &["bob"]);
    assert_eq!(c.authors("data"), [BOB]);
    c.ok(ALICE, format!("ortak catchup data; {save}; cmp data ../stale"));
}

const AT_ONCE: &str = "f.write(new); f.truncate()";
const IN_PIECES: &str =
    "[f.write(new[at:at + 64]) for at in range(0, min(len(new), 640), 64)]; f.write(new[640:]); f.truncate()";
const CUT_FIRST: &str = "f.truncate(len(new)); f.write(new)";
const GROWN_FIRST: &str = "f.truncate(len(new) + 99); f.write(new); f.truncate()";
const MAPPED: &str = "import mmap; m = mmap.mmap(f.fileno(), 0); m[:len(new)] = new; m.flush(); f.truncate(len(new))";
const LOCKED: &str = "import fcntl; fcntl.lockf(f, fcntl.LOCK_EX); f.write(new); f.truncate()";

cases!(a_stale_save_in_place_is_refused {
    binary_at_once: (binary(), false, AT_ONCE),
    binary_in_pieces: (binary(), false, IN_PIECES),
    binary_cut_first: (binary(), false, CUT_FIRST),
    binary_grown_first: (binary(), true, GROWN_FIRST),
    binary_mapped: (binary(), true, MAPPED),
    binary_locked: (binary(), false, LOCKED),
    binary_over_an_update: (binary(), true, IN_PIECES),
    oversized_at_once: (oversized(), false, AT_ONCE),
    oversized_in_pieces: (oversized(), false, IN_PIECES),
    oversized_over_an_update: (oversized(), true, AT_ONCE),
});

#[test]
fn a_database_may_rewrite_and_shrink_all_of_itself() {
    let sql = |script: &str| python(&format!("import sqlite3; sqlite3.connect('dev.db').executescript('{script}')"));
    let c = Checkout::mounted();
    c.ok(ALICE, sql("create table t(x); insert into t values (zeroblob(900000))"));
    c.ok(BOB, sql("insert into t values (1); vacuum"));
    c.ok(CAROL, sql("pragma journal_mode=off; delete from t; vacuum; insert into t values (2)"));
    c.ok(ALICE, sql("pragma journal_mode=wal; insert into t values (3); vacuum"));
}
