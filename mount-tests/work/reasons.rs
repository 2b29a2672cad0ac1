//! Intents, notes, `why`, and the log's filters.

use crate::fixture::*;

#[test]
fn a_note_follows_its_line_and_the_story_tells_the_rest() {
    let c = Checkout::mounted();
    c.ok(BOB, "ortak intent 'Fix the port' && sed -i '30c BOB' a.txt && ortak why a.txt:30 'port 80 needs root' && ortak why a.txt:2 elsewhere");
    c.refused(ALICE, "cat a.txt && sed -i s/BOB/ALICE/ a.txt");
    c.ok(BOB, "sed -i 's/BOB/BOB 2/; 10,19d' a.txt && mv a.txt moved.txt");
    c.unmount();
    let story = c.ok(CAROL, "ortak why moved.txt:20");
    assert_mentions(&story, &["bob", "Fix the port", "port 80 needs root", "| BOB 2", "alice was refused"]);
    assert_omits(&story, &["elsewhere", "sed -i"]);
    assert_mentions(&c.ok(BOB, "ortak why moved.txt:20"), &["sed -i"]);
    assert_mentions(&c.ok(CAROL, "ortak why moved.txt"), &["elsewhere", "rename"]);
    c.run(CAROL, "ortak why moved.txt:99").fails();
}

fn an_intent_can_be_required(writer: &str) {
    let c = Checkout::mounted_with("[gate]\nrequire_intent = true\n");
    assert_mentions(&c.refused(ALICE, writer), &["ortak intent"]);
    c.ok(ALICE, "touch a.txt && mkdir build empty && echo x > build/out && mv empty still-empty");
    c.ok(HUMAN, "echo x >> b.txt");
    assert_eq!(c.landings(), ["b.txt@1 human"]);
    c.ok(ALICE, format!("ortak intent reason && {writer}"));
}

cases!(an_intent_can_be_required {
    overwrite: "cat ../draft > a.txt",
    append: "echo x >> a.txt",
    rename: "sed -i 1d a.txt",
    delete: "rm a.txt",
    create: "echo x > new.txt",
    mode: "chmod +x a.txt",
});

#[test]
fn the_log_filters_by_session_time_and_text() {
    let c = Checkout::mounted();
    c.ok(ALICE, "ortak intent 'Tidy the Docs' && echo one >> a.txt");
    c.ok(BOB, "cp ../draft b.txt");
    let paths = |filter: &str| {
        c.json(HUMAN, &format!("log {filter}"))
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["path"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
            .join(" ")
    };
    for (filter, expected) in [
        ("--session bob", "b.txt"),
        ("--since 1h", "a.txt b.txt"),
        ("--since 2999-01-01", ""),
        ("--grep docs", "a.txt"),
        ("--grep ALICE", "b.txt"),
        ("--grep %", ""),
    ] {
        assert_eq!(paths(filter), expected, "{filter}");
    }
    c.run(HUMAN, "ortak log --since soon").exits(2);
}
