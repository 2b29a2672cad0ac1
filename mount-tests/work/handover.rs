//! `release`, `claim`, and teammates.

use crate::fixture::*;

#[test]
fn an_owner_or_a_person_can_release_and_nobody_else() {
    for (session, release) in
        [(BOB, "ortak release a.txt"), (HUMAN, "ortak release ."), (HUMAN, "ortak release --all --session bob")]
    {
        let c = Checkout::bob_holds_line_30("");
        c.refused(ALICE, "ortak release a.txt --session bob");
        c.refused(ALICE, "ortak release --all && sed -i '29c ALICE' a.txt");
        c.ok(session, release);
        c.unmount();
        c.mount();
        c.ok(ALICE, "sed -i '29c ALICE' a.txt");
        assert_eq!(c.owners("a.txt"), ["29 alice", "30 bob"]);
    }
}

#[test]
fn claimed_lines_ship_with_the_claimer_and_keep_their_author() {
    let c = Checkout::bob_holds_line_30("");
    c.refused(ALICE, "ortak claim a.txt");
    c.ok(HUMAN, "sed -i '5c PERSON' a.txt && echo idea > src/new.txt");
    c.ok(ALICE, "ortak claim a.txt && ortak claim src");
    c.ok(HUMAN, "sed -i '15c LATER' a.txt");
    c.unmount_and_publish();
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "PERSON")]));
    assert_eq!(c.changed_on("task/alice"), ["a.txt", "src/new.txt"]);
    assert_eq!(c.owners("a.txt"), ["5 human", "15 human", "30 bob"]);
}

#[test]
fn run_inside_a_session_starts_a_teammate() {
    let c = Checkout::mounted();
    c.ok(ALICE, "ortak run bob -- ortak run carol -- sh -c 'echo x >> a.txt; ortak run alice -- true'");
    let sessions = c.json(HUMAN, "sessions");
    let tree: Vec<_> = sessions
        .as_array()
        .unwrap()
        .iter()
        .map(|row| format!("{} {} {}", row["name"], row["parent"], row["unpublished_lines"]))
        .collect();
    assert_eq!(tree, [r#""alice" null 0"#, r#""bob" "alice" 0"#, r#""carol" "bob" 1"#]);
    assert_mentions(&c.ok(HUMAN, "ortak sessions"), &["\n    carol (ended"]);
}
