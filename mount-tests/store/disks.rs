//! Disks that are full, and a journal that fails, is damaged or is too new.

use crate::fixture::*;

/// Runs a script in a mounted checkout, with a disk of 24 MB under the folder named `small`, which is `repo`,
/// `state` or `.` for both. `fill` takes all of its room, and `free` gives it back.
fn on_a_small_disk(small: &str, script: &str) {
    let c = Checkout::new();
    let whole = format!(
        r#"mkdir -p ../stage/{small} && mount -t tmpfs -o size=24m small ../stage/{small}
        mkdir -p ../stage/repo ../stage/state && cp -r . ../stage/repo && cd ../stage/repo
        export ORTAK_STATE_DIR=${{PWD%/*}}/state
        exec 9> ../{small}/filler.swp
        fill() {{ cat /dev/zero >&9 2> /dev/null || :; }}
        free() {{ : > /proc/self/fd/9; }}
        as() {{ ORTAK_SESSION=$1 bash -ec "$2"; }}
        no_space() {{ if said=$(as "$@" 2>&1) || [[ $said != *"No space left"* ]]; then echo "$2: $said"; exit 1; fi; }}
        authors() {{ [[ $(ortak log --json "$1" | sed -n 's/.*"session": "\(.*\)",/\1/p' | xargs) == "$2" ]]; }}
        ortak mount && cd . && set -x
        {script}
        ortak unmount --no-publish
        exit"#
    );
    c.ok(HUMAN, format!("{} unshare --mount --pid --fork --mount-proc bash -ec {}", as_root(), quote(&whole)));
}

#[test]
fn a_full_checkout_disk_leaves_a_held_save_whole_and_the_rest_restorable() {
    on_a_small_disk(
        "repo",
        r#"as bob "sed -i '30c BOB' a.txt; echo precious >> b.txt"; cp a.txt ~/a; cp b.txt ~/b
        { cat ~/a; seq 5000; } > ~/longer; fill
        no_space alice 'grep -q BOB a.txt; cp ~/longer a.txt'
        cmp a.txt ~/a; authors a.txt bob
        no_space bob 'cp ~/longer b.txt'
        ortak show b.txt@1 | cmp - ~/b
        free
        as bob 'ortak restore b.txt@1'; cmp b.txt ~/b
        as alice 'grep -q BOB a.txt; cp ~/longer a.txt'; authors a.txt 'bob alice'"#,
    );
}

#[test]
fn a_take_back_that_meets_a_full_disk_changes_no_file() {
    on_a_small_disk(
        "repo",
        r#"as bob "sed -i '30c BOB' a.txt b.txt; echo new > new"; git diff > ~/before; fill
        no_space bob 'ortak park'
        git --no-optional-locks diff | cmp - ~/before; test -e new
        free
        as bob 'ortak park'; git diff --quiet"#,
    );
}

cases!(with_a_full_state_folder_nothing_changes_and_reading_goes_on {
    on_its_own_disk: "state",
    beside_the_checkout: "."
});

fn with_a_full_state_folder_nothing_changes_and_reading_goes_on(small: &str) {
    on_a_small_disk(
        small,
        r#"as bob "sed -i '30c BOB' a.txt"; cp a.txt ~/a; fill
        for change in 'echo x > a.txt' 'echo x >> b.txt' 'echo x > new' 'mv a.txt moved' 'rm b.txt' 'ln -s a.txt link'; do
            no_space bob "$change"
        done
        [[ $(git --no-optional-locks status --short) == ' M a.txt' ]]
        as carol 'cat a.txt' | cmp - ~/a; authors a.txt bob; ortak status; ortak blame a.txt
        free
        as bob 'echo x >> a.txt; rm b.txt'; authors a.txt 'bob bob'; git -C .ortak/shadow fsck --strict"#,
    );
}

#[test]
fn the_file_that_filled_the_disk_can_be_deleted() {
    on_a_small_disk(
        ".",
        r#"no_space alice 'yes > runaway.log'
        as alice 'rm runaway.log'
        until as alice 'echo x >> a.txt'; do sleep 0.1; done
        [[ $(ortak log) != *unknown* ]]; authors a.txt alice"#,
    );
}

#[test]
fn a_handle_that_outlasts_the_room_keeps_its_author() {
    on_a_small_disk(
        "state",
        r#"export -f fill
        as alice 'exec 3>> a.txt; fill; seq 200000 >&3 || :'
        free; authors a.txt alice; [[ $(tail -1 a.txt) == 200000 ]]"#,
    );
}

cases!(a_change_that_the_journal_fails_to_take_lands_later {
    a_save_by_rename: ("cp ../draft build/new; mv build/new a.txt; grep -q ALICE a.txt", "a.txt@2 alice"),
    a_delete: ("rm a.txt; test ! -e a.txt", "a.txt@2 alice"),
    a_symlink: ("ln -s a.txt link; test -L link", "link@1 alice"),
    an_append: ("echo more >> a.txt", "a.txt@2 alice"),
    a_move: ("mv a.txt moved; test ! -e a.txt -a -e moved", "moved@2 unknown"),
});

fn a_change_that_the_journal_fails_to_take_lands_later((change, landing): (&str, &str)) {
    let c = Checkout::mounted();
    c.ok(ALICE, "mkdir build; echo ALICE >> a.txt");
    c.sql(&["CREATE TRIGGER failing BEFORE INSERT ON landings BEGIN SELECT raise(FAIL, 'a failing disk'); END"]);
    c.ok(ALICE, change);
    assert_eq!(c.landings(), ["a.txt@1 alice"]);
    c.sql(&["DROP TRIGGER failing"]);
    assert_eq!(c.landings().last().unwrap(), landing);
    if c.bytes("moved").is_some() {
        assert_eq!(c.owners("moved"), ["41 alice"]);
    }
}

#[test]
fn a_held_save_that_the_journal_fails_to_take_is_not_made() {
    let c = Checkout::alice_behind("");
    c.sql(&["CREATE TRIGGER failing BEFORE INSERT ON landings BEGIN SELECT raise(FAIL, 'a failing disk'); END"]);
    let save = python("attempt(A.write_text, A.read_text().replace('row 5\\n', ''))");
    assert_eq!(c.ok(ALICE, &save), "EIO\n");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
    c.sql(&["DROP TRIGGER failing"]);
    assert_eq!(c.ok(ALICE, &save), "ok\n");
}

cases!(a_damaged_journal_is_set_aside_and_named {
    its_header: "dd if=/dev/urandom of=db.sqlite bs=100 count=1 conv=notrunc",
    its_pages: "dd if=/dev/urandom of=db.sqlite bs=4096 seek=2 count=20 conv=notrunc",
    cut_short: "truncate -s 9000 db.sqlite",
    emptied: ": > db.sqlite",
});

fn a_damaged_journal_is_set_aside_and_named(damage: &str) {
    let c = Checkout::alice_behind("");
    c.unmount();
    c.ok(HUMAN, format!("cd {STORE}; {damage}; cp db.sqlite ~/damaged"));
    assert_mentions(&c.run(HUMAN, "ortak log").exits(1).stderr, &["damaged", "ortak doctor --repair"]);
    let said = c.mount();
    let folder = c.ok(HUMAN, format!("cd {STORE}/damaged-*; cmp db.sqlite ~/damaged; test -d shadow; pwd"));
    assert_mentions(&said, &[folder.trim()]);
    assert_mentions(&c.ok(HUMAN, "ortak status"), &[folder.trim()]);
    assert_eq!(c.owners("a.txt"), ["30 unknown"]);
    c.refused(ALICE, "cp ../draft a.txt");
}

#[test]
fn a_store_from_a_newer_ortak_is_refused_untouched() {
    let c = Checkout::alice_behind("");
    c.unmount();
    c.sql(&["PRAGMA user_version = 999"]);
    let contents = || c.ok(HUMAN, format!("cd {STORE}; find . -type f ! -name daemon.log | sort | xargs sha1sum"));
    let before = contents();
    for command in ["mount", "log", "status"] {
        assert_mentions(&c.run(HUMAN, format!("ortak {command}")).exits(1).said(), &["newer ortak"]);
    }
    assert!(!c.is_mounted());
    assert_eq!(contents(), before);
}
