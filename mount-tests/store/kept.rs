//! Whatever an agent destroys can be brought back, if no journal has it.

use crate::fixture::*;

const DATA: &str =
    "echo SECRET=1 > .env; chmod 640 .env; mkdir -p data/deep build node_modules; ln -s ../.env data/link
    head -c 300000 /dev/urandom > data/deep/dev.db; echo x | tee build/made > node_modules/installed";

fn with_data(settings: &str) -> Checkout {
    let c = Checkout::new();
    c.commit(".gitignore", ".env*\ndata/\nbuild/\nnode_modules/\n");
    c.mount_with(settings);
    c.ok(HUMAN, DATA);
    c
}

fn kept(c: &Checkout) -> Vec<String> {
    c.json(HUMAN, "restore --list")
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["path"].as_str().unwrap().to_owned())
        .collect()
}

fn the_person_is_told_and_can_restore(command: &str) {
    let c = with_data("");
    c.ok(HUMAN, "rm -r build node_modules");
    let before = c.state();
    c.ok(ALICE, command);
    assert_mentions(&c.ok(HUMAN, "ortak inbox"), &["alice", "ortak restore .env", "ortak restore data"]);
    c.unmount();
    c.ok(HUMAN, "ortak restore .env; ortak restore data");
    assert_eq!((c.state(), c.landings().len()), (before, 0));
    let holders = format!("cd {STORE}; grep -rl SECRET | cut -d/ -f1 | xargs stat -c '%n %a'");
    assert_eq!(c.ok(HUMAN, holders), "kept 700\n");
}

cases!(the_person_is_told_and_can_restore { clean: "git clean -qfdx", rm: "rm -r .env data" });

fn inbox(c: &Checkout, session: &str) -> String {
    c.ok(session, "ortak inbox")
}

fn what_is_written_over_comes_back(command: &str) {
    let c = with_data("");
    c.ok(BOB, "echo BOB=1 >> .env");
    c.ok(ALICE, format!("{command}; {command}"));
    let changed = c.read(".env");
    assert_omits(&changed, &["SECRET=1"]);
    for session in [HUMAN, BOB] {
        assert_eq!(inbox(&c, session).matches("alice changed the ignored file .env.").count(), 1);
    }
    c.ok(HUMAN, "ortak restore .env");
    assert_eq!(c.ok(HUMAN, "cat .env; stat -c %a .env"), "SECRET=1\nBOB=1\n640\n");
    c.ok(HUMAN, "ortak restore .env --copy 1");
    assert_eq!((c.read(".env"), c.landings()), (changed, vec![]));
}

cases!(what_is_written_over_comes_back {
    redirected: "echo MODE=test > .env",
    copied_over: "cp b.txt .env",
    moved_over: "echo x > new; mv new .env",
    moved_over_from_an_ignored_name: "echo x > .env.new; mv .env.new .env",
    sed: "sed -i /SECRET/d .env",
    through_a_backup: "mv .env .env~; echo x > .env; rm .env~",
    truncated_by_name: &python("os.truncate('.env', 3)"),
    in_place: "printf PUBLIC | dd of=.env conv=notrunc",
    mapped: &python("import mmap; mmap.mmap(os.open('.env', os.O_RDWR), 0)[:6] = b'PUBLIC'"),
    punched: "fallocate -p -l 4 .env",
});

#[test]
fn each_command_leaves_a_copy_and_the_person_hears_once() {
    let c = with_data("");
    c.ok(ALICE, "echo one > .env");
    assert_mentions(&inbox(&c, HUMAN), &["alice"]);
    c.ok(ALICE, "echo two > .env");
    assert_omits(&inbox(&c, HUMAN), &["alice"]);
    assert_mentions(&c.ok(HUMAN, "ortak restore --list"), &["4 bytes, changed by alice\n", "alice (--copy 2)"]);
    assert_eq!(c.ok(HUMAN, "ortak restore .env --copy 2 > /dev/null; cat .env"), "SECRET=1\n");
    assert_eq!(c.ok(ALICE, "ortak restore .env > /dev/null; ortak restore .env > /dev/null; cat .env"), "one\n");
    assert_mentions(&c.run(HUMAN, "ortak restore .env --copy 9").exits(2).stderr, &["--list"]);
}

#[test]
fn the_last_writer_is_told_after_a_remount() {
    let c = with_data("");
    c.ok(BOB, "echo notes > data/notes");
    c.unmount();
    c.mount();
    c.ok(ALICE, "echo mine > data/notes");
    assert_mentions(&inbox(&c, BOB), &["alice changed the ignored file data/notes"]);
}

#[test]
fn a_copy_does_not_change_through_a_handle_that_outlives_the_name() {
    let c = with_data("");
    c.ok(ALICE, "exec 3<> .env; rm .env; echo spoiled >&3");
    c.ok(HUMAN, "ortak restore .env; grep -q SECRET .env");
}

#[test]
fn a_file_that_was_deleted_and_made_anew_comes_back() {
    let c = with_data("");
    c.ok(ALICE, "install b.txt .env");
    c.ok(HUMAN, "ortak restore .env; grep -q SECRET=1 .env; ortak restore .env --copy 1; cmp b.txt .env");
}

fn data_does_not_become_replaceable((commands, path): (&[&str], &str)) {
    let c = with_data("");
    c.ok(HUMAN, "echo out/ >> .git/info/exclude; mkdir out; echo only-copy | tee out/results.csv > data/results.csv");
    for command in commands {
        c.ok(ALICE, command);
        c.unmount();
        c.mount();
    }
    assert_mentions(&inbox(&c, HUMAN), &["alice"]);
    c.ok(HUMAN, format!("ortak restore {path}; grep -q only-copy {path}"));
}

cases!(data_does_not_become_replaceable {
    by_a_tag: (&["touch data/CACHEDIR.TAG", "rm -r data"], "data/results.csv"),
    by_a_python_environment: (&["touch data/pyvenv.cfg", "rm -r data"], "data/results.csv"),
    by_a_move: (&["mv data node_modules/data", "rm -r node_modules"], "data/results.csv"),
    by_lying_in_out: (&["echo one > out/results.csv", "echo two > out/results.csv"], "out/results.csv"),
});

#[test]
fn only_what_is_replaceable_has_no_copy() {
    let c = with_data("");
    c.ok(
        HUMAN,
        "rm data/link; mkdir data/{env,tagged}; touch data/env/{a,pyvenv.cfg,z} data/tagged/{A,CACHEDIR.TAG,z}",
    );
    c.ok(ALICE, "rm -r node_modules data/env data/tagged; echo y > build/made; echo more >> .env");
    c.ok(ALICE, "echo x > data/own; sed -i s/x/y/ data/own; echo z > data/own; rm data/own");
    assert_eq!(kept(&c), [""; 0]);

    c.ok(ALICE, "echo x > data/own; echo x > data/run.log; mkdir data/tagged; echo x > data/tagged/results");
    c.ok(HUMAN, "echo y >> data/run.log");
    c.ok(ALICE, "rm -r build data/own data/run.log data/tagged");
    assert_eq!(kept(&c), ["build/made", "data/own", "data/run.log", "data/tagged/results"]);
    assert_omits(&inbox(&c, HUMAN), &["alice"]);
}

#[test]
fn what_another_adds_to_a_commands_own_file_is_kept() {
    let c = with_data("");
    let alice = c.paused(ALICE, "echo KEY= > .env.new; pause; rm .env.new");
    c.ok(HUMAN, "echo filled >> .env.new");
    alice.finish().exits(0);
    assert_mentions(&inbox(&c, HUMAN), &["alice deleted the ignored file .env.new"]);
    assert_eq!(c.ok(HUMAN, "ortak restore .env.new > /dev/null; cat .env.new"), "KEY=\nfilled\n");
}

#[test]
fn a_copy_does_not_change_with_another_name_of_its_file() {
    let c = with_data("");
    c.ok(HUMAN, "ln .env .env.twin");
    c.ok(ALICE, "rm .env");
    c.ok(HUMAN, "echo changed > .env.twin; ortak restore .env; grep -q SECRET .env");
}

#[test]
fn a_nested_repository_comes_back_with_its_commits() {
    let c = with_data("");
    c.ok(HUMAN, "git init -q lib; cd lib; echo x > .a; git add .a; git commit -qm only-here");
    c.ok(ALICE, "rm -rf lib");
    assert_mentions(&c.ok(HUMAN, "ortak restore lib; mkdir -p lib/.git/refs; git -C lib log"), &["only-here"]);
}

fn sql(statements: &str) -> String {
    python(&format!(
        "
        import sqlite3, sys
        db = sqlite3.connect('data/app.db', isolation_level=None)
        for statement in {statements}:
            if statement == 'pause':
                print('paused', flush=True)
                sys.stdin.readline()
                os._exit(0)
            print(*db.execute(statement).fetchone() or [], end='')"
    ))
}

fn a_dropped_table_comes_back(mode: &str) {
    let c = with_data("");
    c.ok(HUMAN, sql(&format!("'pragma journal_mode={mode}', 'create table t(x)', 'insert into t values (1)'")));
    c.ok(ALICE, sql("['select * from t']"));
    assert_eq!(kept(&c), [""; 0]);
    c.ok(ALICE, sql("['insert into t values (2)'] * 2"));
    assert_omits(&inbox(&c, HUMAN), &["alice"]);
    c.ok(ALICE, sql("'insert into t values (9)', 'drop table t'"));
    assert_mentions(&inbox(&c, HUMAN), &["alice", "ortak restore data/app.db"]);
    assert_eq!(kept(&c), ["data/app.db"; 2]);
    c.ok(HUMAN, "ortak restore data/app.db");
    assert_eq!(c.ok(HUMAN, sql("['select sum(x) from t']")), "5");
}

cases!(a_dropped_table_comes_back { with_a_journal: "delete", with_a_log: "wal" });

fn a_database_comes_back_with_its_log(destroy: &str) {
    let c = with_data("");
    let server =
        c.paused(HUMAN, sql("'pragma journal_mode=wal', 'create table t(x)', 'insert into t values (7)', 'pause'"));
    c.ok(ALICE, destroy);
    server.finish().exits(0);
    c.ok(HUMAN, "ortak restore data/app.db");
    assert_eq!(c.ok(HUMAN, sql("['select x from t']")), "7");
}

cases!(a_database_comes_back_with_its_log {
    dropped: &sql("['drop table t']"),
    deleted_first: "rm data/app.db data/app.db-*",
    deleted_last: "rm data/app.db-* data/app.db",
});

const SMALL_ROOM: &str = "[workspace]\nkeep_deleted_mb = 1\n";

#[test]
fn builds_go_first_and_then_the_oldest() {
    let c = with_data(SMALL_ROOM);
    c.ok(HUMAN, "for name in data/{1,2,3} build/{a,b}; do head -c 400000 /dev/zero > $name; done");
    for name in ["data/1", "build/a", "data/2", "build/b"] {
        c.ok(ALICE, format!("rm {name}"));
    }
    assert_eq!(kept(&c), ["data/1", "data/2"]);
    c.ok(ALICE, "rm data/3");
    assert_eq!(kept(&c), ["data/2", "data/3"]);
}

#[test]
fn with_no_room_anothers_file_stays() {
    let c = with_data(SMALL_ROOM);
    c.ok(HUMAN, "for n in 1 2 3; do head -c 400000 /dev/zero > data/$n; done; head -c 2000000 /dev/zero > data/huge");
    for command in ["rm data/huge", ": > data/huge", "mv data/1 data/huge", "echo x > new; mv new data/huge"] {
        assert_mentions(&c.refused_on("data/huge", ALICE, command), &["keep_deleted_mb"]);
    }
    c.refused_on("data/3", ALICE, "rm data/1 data/2 data/3");
    assert_eq!(kept(&c), ["data/1", "data/2"]);

    c.ok(ALICE, "printf x | dd of=data/huge conv=notrunc; head -c 2000000 /dev/zero > data/own");
    assert_mentions(&inbox(&c, HUMAN), &["data/huge", "no room"]);
    c.ok(ALICE, "rm data/own");
    c.ok(HUMAN, "rm data/huge");
}

#[test]
fn copies_go_after_a_week() {
    let c = with_data("");
    c.ok(ALICE, "rm .env");
    c.unmount();
    c.ok(HUMAN, format!("cd {STORE}/kept; old=$(ls); mv $old $((${{old%%-*}} - 8 * 24 * 3600 * 1000))-${{old#*-}}"));
    assert_eq!((kept(&c).len(), c.ok(HUMAN, format!("ls {STORE}/kept"))), (0, String::new()));
}

const LARGE: &str = "[journal]\nmax_file_mb = 1\n";

fn a_large_file_comes_back(command: &str) {
    let c = Checkout::mounted_with(LARGE);
    c.ok(HUMAN, "seq 400000 | tee ../data.csv > data.csv");
    c.ok(ALICE, format!("ortak catchup data.csv; {command}"));
    assert_mentions(&inbox(&c, HUMAN), &["alice", "ortak restore data.csv"]);
    c.ok(HUMAN, "ortak restore data.csv; cmp data.csv ../data.csv");
    assert_eq!(c.authors("data.csv").last().unwrap(), HUMAN);
}

cases!(a_large_file_comes_back {
    deleted: "rm data.csv",
    emptied: "echo x > data.csv",
    replaced: "sed -i 5d data.csv",
    updated: &python("os.pwrite(os.open('data.csv', os.O_RDWR), b'x', 700000)"),
});

fn a_large_file_is_taken_back_and_returns((out, back): (&str, &str)) {
    let c = Checkout::mounted_with(LARGE);
    c.ok(BOB, "seq 400000 | tee ../data.csv > data.csv; chmod 600 data.csv");
    c.ok(BOB, format!("touch data.csv; ortak {out}; test ! -e data.csv"));
    c.unmount();
    c.ok(BOB, format!("ortak {back}; cmp data.csv ../data.csv; test $(stat -c %a data.csv) = 600"));
    c.ok(BOB, "ortak publish; git show task/bob:data.csv | cmp - ../data.csv");
}

cases!(a_large_file_is_taken_back_and_returns {
    parked: ("park", "unpark"),
    rewound: ("rewind", "rewind --forward"),
    undone: ("undo", "undo"),
});

#[test]
fn forget_removes_what_is_kept() {
    let c = with_data("");
    c.ok(ALICE, "rm .env");
    c.ok(HUMAN, format!("ortak forget .env; ! grep -r SECRET {STORE}"));
    c.refused(HUMAN, "ortak restore .env");
}
