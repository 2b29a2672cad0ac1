//! With no hooks, a session has seen the lines that came out of its command line, and no others.

use crate::fixture::*;

const ALTER: &str = "sed -i s/BOB/ALTERED/ a.txt";

cases!(shows_line_30_and_not_line_2 {
    tail: "tail -n 15 a.txt",
    sed: "sed -n 25,35p a.txt",
    numbered: "nl -ba a.txt | sed -n '25,35p'",
    three_programs: "cat a.txt | head -32 | tail -4",
    in_a_group: "{ cat a.txt; } | tail -n +30",
    under_a_wrapper: "timeout 20 cat a.txt | tail -11",
    to_stderr: "sed -n 30p a.txt >&2",
    in_dash: "dash -c 'cat a.txt | tail -11'",
    in_zsh: "zsh -c 'cat a.txt | tail -11'",
    in_fish: "fish -c 'cat a.txt | tail -11'",
    on_a_terminal: &on_terminal("bash -ic 'cat a.txt | tail -11'"),
});

fn shows_line_30_and_not_line_2(read: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(CAROL, "sed -i 2cCAROL a.txt");
    assert_mentions(&c.run(ALICE, read).exits(0).said(), &["BOB"]);
    c.refused(ALICE, "sed -i /CAROL/d a.txt");
    c.ok(ALICE, "sed -i /BOB/d a.txt");
}

#[test]
fn what_shows_other_lines_or_none_opens_nothing_even_after_a_refusal() {
    let c = Checkout::alice_behind(STALE_ONLY);
    let subprocess = python("import subprocess; subprocess.run(['cat', A], capture_output=True)");
    for read in [
        "head -1 a.txt",
        "awk 1 a.txt",
        "sed -n /BOB/p a.txt",
        "head -c 999 a.txt",
        "cat a.txt > /dev/null",
        "{ cat a.txt; } > ../copy 2>&1",
        "cat a.txt | wc -l",
        "cat a.txt | cat > /dev/null",
        "cat a.txt | head -35 b.txt",
        "cat b.txt a.txt | head -35",
        "cat a.txt | while read -r line; do :; done",
        "wc -l <(cat a.txt); true > b.txt",
        "bash -c 'wc -l <(cat a.txt)'",
        "nl -ba a.txt | sed -n 1,10p",
        "text=$(cat a.txt)",
        "zsh -c 'n=$(cat a.txt | wc -l)'",
        &subprocess,
    ] {
        c.refused(ALICE, format!("{read}; {ALTER}"));
    }
}

#[test]
fn a_deletion_takes_both_its_sides_and_the_end_of_the_file_takes_more_than_its_last_line() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '20d; 40d' a.txt");
    let restore = |line| format!("sed -i '/^row {}$/a row {line}' a.txt", line - 1);
    c.refused(ALICE, format!("head -19 a.txt; sed -n 20,38p a.txt; {}", restore(20)));
    c.refused(ALICE, restore(40));
    c.ok(ALICE, format!("sed -n 19,20p a.txt; {}; tail -1 a.txt; {}", restore(20), restore(40)));
    assert_eq!(c.read("a.txt"), text(&[]));
}

#[test]
fn passages_add_up_to_the_whole_file_and_outlast_a_crash() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(CAROL, "sed -i 2cCAROL a.txt");
    c.ok(ALICE, "head -5 a.txt");
    eventually("it is stored", || c.sql(&["SELECT count(shown) FROM bookmarks"]) == "1\n");
    c.crash();
    assert_omits(&c.refused(ALICE, "cat ../draft > a.txt"), &["+CAROL"]);
    c.ok(ALICE, "tail -15 a.txt; cat ../draft > a.txt");
}

#[test]
fn a_part_of_a_binary_file_is_none_of_it() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, r"printf '\0\n\n' > a.txt");
    c.refused(ALICE, "head -99 a.txt; rm a.txt");
    c.ok(ALICE, "cat a.txt; rm a.txt");
}

cases!(a_capture_counts_for_that_shells_own_redirections { bash: "bash", dash: "dash", zsh: "zsh" });

fn a_capture_counts_for_that_shells_own_redirections(shell: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.refused(ALICE, format!("{shell} -c 'n=$(head -5 a.txt); echo x > a.txt'"));
    c.refused(ALICE, format!("{shell} -c 'n=$(cat a.txt)'; echo x > a.txt"));
    c.refused(ALICE, format!("{shell} -c 'n=$(cat a.txt); exec cp ../draft a.txt'"));
    c.ok(ALICE, format!(r#"{shell} -c 'n=$(cat a.txt | cat); echo "$n" | sed s/BOB/ALICE/ > a.txt'"#));
    assert_eq!(c.owners("a.txt"), ["30 alice"]);
}

cases!(an_editors_backup_is_no_seeing {
    by_rename: "backupcopy=no",
    by_copy: "backupcopy=yes",
    in_another_folder: "backupcopy=yes backupdir=..",
});

fn an_editors_backup_is_no_seeing(options: &str) {
    let c = Checkout::mounted();
    let vim = |commands: &str| {
        let bob = r#"call system("ORTAK_SESSION=bob sed -i '$ a BOB' a.txt")"#;
        let commands = format!("-c 5s/.*/MINE/ -c {} {commands} -c 'q!'", quote(bob));
        c.run(HUMAN, format!("echo y | vim -N -u NONE -i NONE -n -es -c 'set backupskip= {options}' {commands} a.txt"))
    };
    vim("-c w! -c w!");
    assert_eq!(c.read("a.txt"), text(&[]) + "BOB\n");
    vim("-c e! -c g/BOB/d -c w");
    assert_eq!(c.read("a.txt"), text(&[]));
}

#[test]
fn a_copy_that_a_persons_program_makes_as_it_saves_is_no_seeing() {
    let c = Checkout::alice_behind("");
    let save = "import shutil; shutil.copy(A, 'a.txt~'); A.write_text(Path('../draft').read_text())";
    c.refused(HUMAN, python(save));
}

/// What one process is told when it is refused, reads the file again, waits for longer than a model takes to answer, and
/// alters bob's line. With `exec` it is its session's first program, and with `command` something that the session's
/// shell runs. Shorter waits are tested with a clock that stands still, in `src/engine/tests/refusals.rs`.
fn retry_as(start: &str) -> String {
    let c = Checkout::alice_behind(STALE_ONLY);
    let script = python(
        "
        def save(content):
            Path('a.new').write_text(content)
            attempt(os.rename, 'a.new', A)
        save(Path('../draft').read_text())
        current = A.read_text()
        time.sleep(0.7)
        save(current.replace('BOB', 'ALTERED'))",
    );
    c.ok(ALICE, format!("{start} {script}"))
}

#[test]
fn a_script_that_reads_again_has_shown_no_model_anything() {
    assert_eq!(retry_as("command"), "ESTALE\nESTALE\n");
}

#[test]
fn a_refused_process_may_alter_what_it_reads_again() {
    assert_eq!(retry_as("exec"), "ESTALE\nok\n");
}

#[test]
fn another_process_reading_after_the_refusal_allows_nothing() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.refused(ALICE, ALTER);
    c.ok(ALICE, python("A.read_text(); time.sleep(0.7)"));
    c.refused(ALICE, ALTER);
}
