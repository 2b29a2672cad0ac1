//! A glance lets a session alter the lines it may have been shown, and no more.

use crate::fixture::*;

const ALTER: &str = "sed -i s/BOB/ALTERED/ a.txt";

fn allows_altering(glance: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    assert_mentions(&c.ok(ALICE, glance), &["BOB"]);
    c.ok(ALICE, ALTER);
    assert_eq!(c.read("a.txt"), text(&[(30, "ALTERED")]));
}

cases!(allows_altering {
    head: "head -n 35 a.txt",
    tail: "tail -n 15 a.txt",
    sed: "sed -n 25,35p a.txt",
    awk: "awk 'NR > 25' a.txt",
});

fn does_not_allow((glance, writer): (&str, &str)) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, glance);
    assert_mentions(&c.refused(ALICE, writer), &["+BOB"]);
}

cases!(does_not_allow {
    deleting_the_line: ("head -n 35 a.txt", "sed -i /BOB/d a.txt"),
    restoring_the_old_line: ("tail -n 15 a.txt", "sed -i 's/BOB/row 30/' a.txt"),
    a_stale_overwrite: ("sed -n 25,35p a.txt", "cp ../draft a.txt"),
    deleting_the_file: ("awk 'NR > 25' a.txt", "rm a.txt"),
    moving_the_file: ("head -n 35 a.txt", "mv a.txt moved.txt"),
});

fn is_seeing_after_a_refusal(glance: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.refused(ALICE, "cat ../draft > a.txt");
    c.ok(ALICE, glance);
    c.ok(ALICE, "cat ../draft > a.txt");
    assert_eq!(c.landings(), ["a.txt@1 bob", "a.txt@2 alice"]);
}

cases!(is_seeing_after_a_refusal {
    head: "head -n 40 a.txt",
    tail: "tail -n 40 a.txt",
    sed: "sed -n 1,40p a.txt",
    awk: "awk 1 a.txt",
});

#[test]
fn a_refusal_on_another_file_does_not_make_it_seeing() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(BOB, "echo BOB >> b.txt");
    c.refused_on("b.txt", ALICE, "cp ../draft b.txt");
    c.ok(ALICE, "head -n 40 a.txt");
    c.refused(ALICE, "cp ../draft a.txt");
}

#[test]
fn it_covers_no_later_change() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '10c EARLIER' a.txt");
    c.ok(ALICE, "head -n 40 a.txt");
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    c.refused(ALICE, ALTER);
}

/// What one process is told when it is refused, reads the file again, waits, and saves `line`
/// in place of bob's: a harness with no hooks.
fn retry(seconds: f32, line: &str) -> String {
    let c = Checkout::alice_behind(STALE_ONLY);
    let script = python(&format!(
        "
        def save(content):
            Path('a.new').write_text(content)
            attempt(os.rename, 'a.new', A)
        save(Path('../draft').read_text())
        current = A.read_text()
        time.sleep({seconds})
        save(current.replace('BOB', '{line}'))"
    ));
    c.ok(ALICE, script)
}

#[test]
fn a_refused_process_glances_by_reading_again() {
    assert_eq!(retry(0.7, "ALTERED"), "ESTALE\nok\n");
}

#[test]
fn reading_again_just_before_the_write_is_no_glance() {
    assert_eq!(retry(0.0, "ALTERED"), "ESTALE\nESTALE\n");
}

#[test]
fn reading_again_is_only_a_glance() {
    assert_eq!(retry(0.7, "row 30"), "ESTALE\nESTALE\n");
}

#[test]
fn another_process_reading_after_the_refusal_is_no_glance() {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.refused(ALICE, ALTER);
    c.ok(ALICE, python("A.read_text(); time.sleep(0.7)"));
    c.refused(ALICE, ALTER);
}
