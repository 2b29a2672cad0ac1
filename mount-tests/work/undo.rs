//! `undo` and `restore`.

use crate::fixture::*;

#[test]
fn undo_takes_back_the_last_landing_and_can_be_undone() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo more >> b.txt && sed -i '5c ALICE' a.txt");
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    c.ok(ALICE, "ortak undo");
    assert_eq!((c.read("a.txt"), c.owners("b.txt")), (text(&[(30, "BOB")]), vec!["41 alice".to_owned()]));
    c.ok(ALICE, "ortak undo");
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
    assert_mentions(&c.refused(ALICE, "cat ../draft > a.txt"), &["+BOB"]);
}

fn undo_all_reverses_every_kind_of_change(mounted: bool) {
    let c = Checkout::mounted();
    c.ok(
        ALICE,
        "mv src lib && sed -i 3d lib/c.txt && rm b.txt && chmod +x a.txt && ln -s a.txt link && printf 'a\\0b' > blob",
    );
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    if !mounted {
        c.unmount();
    }
    c.ok(HUMAN, "ortak undo --session alice --all");
    assert_eq!(c.ok(HUMAN, "git status --porcelain; git diff --numstat --summary"), " M a.txt\n1\t1\ta.txt\n");
    assert_mentions(&c.ok(HUMAN, "ortak undo --session alice --all"), &["nothing"]);
    c.ok(HUMAN, "ortak publish alice || true");
    assert_omits(&c.branches().join(" "), &["alice"]);
}

cases!(undo_all_reverses_every_kind_of_change { mounted: true, unmounted: false });

#[test]
fn work_that_another_built_on_stays() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "echo more >> b.txt && sed -i '5c ALICE' a.txt");
    c.ok(BOB, "cat a.txt && sed -i s/ALICE/BOTH/ a.txt");
    assert_mentions(&c.refused_on("b.txt", ALICE, "ortak undo --all"), &["bob", "a.txt:5"]);
}

#[test]
fn published_work_is_not_undone_with_the_rest() {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '5c ALICE' a.txt && ortak publish && sed -i '5c LATER' a.txt && ortak undo --all");
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn only_a_person_undoes_anothers_work() {
    Checkout::bob_holds_line_30("").refused(ALICE, "ortak undo --session bob");
}

#[test]
fn restore_brings_back_a_deleted_file() {
    let c = Checkout::mounted();
    c.ok(ALICE, "mkdir new && printf 'caf\\351\\r\\n' > new/f && chmod +x new/f && rm -r new && ortak restore new/f@2 && test -x new/f");
    assert_eq!(c.bytes("new/f").unwrap(), b"caf\xe9\r\n".as_slice());
    c.ok(ALICE, "ortak undo");
    assert_eq!(c.bytes("new/f"), None);
}

#[test]
fn restore_goes_through_the_gate() {
    let c = Checkout::alice_behind(STALE_ONLY);
    assert_mentions(&c.refused(ALICE, "ortak restore a.txt@0"), &["+BOB"]);
    c.refused(ALICE, "ortak restore a.txt@9");
    c.ok(ALICE, "cat a.txt && ortak restore a.txt@0");
    assert_eq!((c.read("a.txt"), c.authors("a.txt")), (text(&[]), vec![BOB.to_owned(), ALICE.to_owned()]));
}
