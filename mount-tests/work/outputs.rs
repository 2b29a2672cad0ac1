//! A view lacks the ignored files that left-out work has gone into, and has the rest.

use crate::fixture::*;

fn with_bobs_work() -> Checkout {
    let c = Checkout::new();
    c.put("package.json", "{}\n");
    c.commit(".gitignore", "build/\nnode_modules/\n*.db*\n.env\n");
    c.mount();
    c.ok(BOB, "mkdir build node_modules; echo BOB >> a.txt");
    c
}

fn is_in_view(c: &Checkout, session: &str, path: &str) -> bool {
    c.ok(session, format!("ortak try -- sh -c 'test -e {path} && echo yes || :'")) == "yes\n"
}

fn an_output_is_left_out((script, path): (&str, &str)) {
    let c = with_bobs_work();
    c.ok(BOB, script);
    assert!(!is_in_view(&c, ALICE, path));
    assert!(is_in_view(&c, BOB, path));
}

cases!(an_output_is_left_out {
    copied: ("cp a.txt build/out", "build/out"),
    piped: ("rev a.txt | rev | (sleep .2; cat > build/out)", "build/out"),
    read_after_the_first_write: ("cat b.txt a.txt > build/out", "build/out"),
    moved_with_its_folder: ("mkdir build/new; cp a.txt build/new/out; mv build/new build/done", "build/done/out"),
    linked: ("cp a.txt build/out; ln build/out build/link", "build/link"),
    restored_from_a_cache: (
        "cp a.txt build/out; tar czf node_modules/cache build; rm -r build; tar xf node_modules/cache",
        "build/out"
    ),
    by_a_sibling: (
        "python3 -c 'import subprocess as s; s.run([\"cp\", \"a.txt\", \"../x\"]); s.run([\"sh\", \"-c\", \"cat ../x > build/out\"])'",
        "build/out"
    ),
    by_a_parent: (
        "python3 -c 'import shutil, subprocess as s; s.run([\"cp\", \"a.txt\", \"../x\"]); shutil.copy(\"../x\", \"build/out\")'",
        "build/out"
    ),
    mapped: (
        "python3 -c 'import mmap; t = open(\"a.txt\", \"rb\").read(); f = open(\"build/out\", \"w+b\"); f.truncate(len(t)); mmap.mmap(f.fileno(), 0).write(t)'",
        "build/out"
    ),
    a_database_that_was_updated_since: (
        r#"sql() { python3 -c "import sqlite3; open('$1'); sqlite3.connect('dev.db').executescript('$2')"; }
           sql b.txt 'pragma journal_mode = wal'; sql a.txt 'create table t(x)'; sql b.txt 'insert into t values (1)'"#,
        "dev.db"
    ),
    from_work_that_was_undone_since: ("cp a.txt build/out; git checkout -q a.txt", "build/out"),
});

fn a_file_stays((script, path): (&str, &str)) {
    let c = with_bobs_work();
    c.ok(BOB, script);
    assert!(is_in_view(&c, ALICE, path));
}

cases!(a_file_stays {
    made_by_another_program: ("cp a.txt build/other; cp b.txt build/out", "build/out"),
    made_through_its_own_temporary_file: (
        "cp a.txt build/other; echo 'cp b.txt ../x; cp ../x build/out' | tee build/make; sh build/make",
        "build/out"
    ),
    made_by_another_recipe: (
        "printf 'cp a.txt build/other\\ncp b.txt build/out\\n:' > build/make; sh build/make",
        "build/out"
    ),
    made_by_what_the_shell_became: ("bash -c 'cp a.txt build/other && cp b.txt build/out'", "build/out"),
    made_before_the_work: ("cp b.txt build/out; echo BOB >> b.txt", "build/out"),
    made_again_without_it: ("cp a.txt build/out; cp b.txt build/out", "build/out"),
    replaced: ("cp a.txt build/out; cp b.txt build/new; mv build/new build/out", "build/out"),
    made_from_work_that_was_committed_since: ("cp a.txt build/out; git commit -qam bob", "build/out"),
    only_opened: ("echo x > dev.db; python3 -c 'open(\"a.txt\"); open(\"dev.db\", \"r+\").read()'", "dev.db"),
});

#[test]
fn what_a_file_was_made_from_outlasts_the_daemon_and_the_mount() {
    let c = with_bobs_work();
    c.ok(BOB, "cp a.txt build/out");
    c.crash();
    assert!(!is_in_view(&c, ALICE, "build/out"));
    c.unmount();
    assert!(!is_in_view(&c, ALICE, "build/out"));
    c.mount();
    assert_mentions(&c.run(ALICE, "ortak try -- test -e build/out").fails().stderr, &["bob", "build/out"]);
}

#[test]
fn a_program_that_reads_many_files_still_counts_as_having_read_the_last() {
    let c = with_bobs_work();
    c.ok(ALICE, "mkdir many; seq 260 | split -l 1 - many/; cat many/* a.txt > build/out");
    assert!(!is_in_view(&c, ALICE, "build/out"));
}

#[test]
fn what_the_person_saves_in_an_editor_stays() {
    let c = with_bobs_work();
    let saves = "[open(path, 'w').write('KEY=1') for path in ('.env', 'build/out')]";
    c.ok(HUMAN, format!("setsid -w python3 -c \"import time; open('a.txt'); time.sleep(5.1); {saves}\""));
    assert!(is_in_view(&c, ALICE, ".env"));
    assert!(!is_in_view(&c, ALICE, "build/out"));
}
