//! Checkouts and stores that released ortaks wrote, one for each format. `released/make` tells their story.

use std::fs;

use serde_json::Value;

use crate::fixture::*;

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/mount-tests/store/released");

/// Unmounted. The checkout and the store name each other by path and inode, which an archive can't keep.
fn unpacked(format: u32) -> Checkout {
    let c = Checkout::empty();
    let archive = quote(&format!("{RELEASES}/format-{format}/store.tar.gz"));
    c.outside(format!(
        r#"tar --extract --no-same-owner --file {archive}
        store=$(echo {STORE})
        echo "$store" > repo/.git/ortak-store
        echo "$(stat -c '%d %i' repo/.git) $root" > "$store/checkout"
        ln -s "$store"/{{db.sqlite,shadow}} repo/.ortak"#
    ))
    .exits(0);
    c
}

/// An answer may gain fields, and must keep the ones that it had.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            for (key, old) in old {
                let new = new.get(key).unwrap_or_else(|| panic!("{place} has lost {key}"));
                assert_keeps(new, old, &format!("{place}.{key}"));
            }
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            for (index, (new, old)) in new.iter().zip(old).enumerate() {
                assert_keeps(new, old, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

fn assert_answers_as_released(c: &Checkout, format: u32) {
    let answers = fs::read_to_string(format!("{RELEASES}/format-{format}/answers.txt")).unwrap();
    let answers = format!("\n{}", answers.replace("TOP", c.top().to_str().unwrap()));
    let answers: Vec<_> = answers.split("\n$ ").skip(1).map(|pair| pair.split_once('\n').unwrap()).collect();
    assert!(answers.len() > 20, "the recorded answers are cut short");
    for (question, old) in answers {
        let new = c.ok(HUMAN, format!("set -o pipefail; {question}"));
        if question.contains("--json") {
            let mut old: Value = serde_json::from_str(old).unwrap();
            if question == "ortak status --json" && c.is_mounted() {
                (old["mounted"], old["supervised"], old["pid"]) = (true.into(), true.into(), c.daemon_pid().into());
            }
            assert_keeps(&serde_json::from_str(&new).unwrap(), &old, question);
        } else {
            assert_eq!(new.trim_end(), old.trim_end(), "{question}");
        }
    }
}

cases!(it_answers_as_it_did_before_during_and_after_a_mount { format_1: 1, format_2: 2 });
fn it_answers_as_it_did_before_during_and_after_a_mount(format: u32) {
    let c = unpacked(format);
    assert_answers_as_released(&c, format);
    assert_omits(&c.mount(), &["damaged"]);
    assert_answers_as_released(&c, format);
    c.ok(HUMAN, "ortak doctor");
    c.unmount();
    assert_answers_as_released(&c, format);
    assert_eq!(c.log_of("count.txt").len(), 261);
}

cases!(its_history_alone_gives_the_same_answers { format_1: 1, format_2: 2 });
fn its_history_alone_gives_the_same_answers(format: u32) {
    let c = unpacked(format);
    assert_ne!(c.sql(&["DELETE FROM checkpoints", "SELECT changes()"]), "0\n");
    assert_answers_as_released(&c, format);
}

cases!(bookmarks_and_unread_messages_hold { format_1: 1, format_2: 2 });
fn bookmarks_and_unread_messages_hold(format: u32) {
    let c = unpacked(format);
    c.mount();
    assert_mentions(&c.refused(CAROL, "cat ../draft > a.txt"), &["+BOB", "Fix the port"]);
    assert_mentions(&c.ok(CAROL, "ortak inbox"), &["Still unread"]);
    assert_omits(&c.ok(ALICE, "ortak inbox"), &["Read already"]);
    // erin had read bob's edit, so she may write over it.
    c.ok("erin", "cat ../draft > a.txt");
    assert_eq!(c.authors("a.txt"), [ALICE, BOB, "erin"]);
}

cases!(a_region_holds_while_it_is_young { format_1: 1, format_2: 2 });
fn a_region_holds_while_it_is_young(format: u32) {
    let c = unpacked(format);
    let since = "strftime('%s') * 1000 - (SELECT max(time) FROM landings)";
    c.sql(&[
        &format!("UPDATE sessions SET last_active = last_active + {since} WHERE name = 'bob'"),
        &format!("UPDATE landings SET time = time + {}", c.sql(&[&format!("SELECT {since}")])),
    ]);
    c.put("../home/.config/ortak/config.toml", "");
    c.mount();
    assert_mentions(&c.refused("erin", "sed -i '30c ERIN' a.txt"), &["bob, edited"]);
}

cases!(work_goes_on_and_each_branch_gets_its_own { format_1: 1, format_2: 2 });
fn work_goes_on_and_each_branch_gets_its_own(format: u32) {
    let c = unpacked(format);
    let published = c.ok(HUMAN, "git rev-parse task/alice");
    c.mount();
    c.ok(ALICE, "sed -i '5c AGAIN' a.txt");
    c.ok("dave", "echo more >> count.txt");
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
    c.ok(HUMAN, "ortak doctor");
    c.unmount_and_publish();

    assert_eq!(c.ok(HUMAN, "git rev-parse task/alice~"), published);
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "AGAIN")]));
    assert_eq!(c.on_branch("task/alice", "b.txt"), text(&[(1, "COMMITTED"), (20, "UNPUBLISHED")]));
    assert_eq!(c.on_branch("task/alice", "lib/c.txt"), text(&[]) + "ALICE\n");
    assert_eq!(c.on_branch("task/alice", "logo.bin"), b"\0new\xff".as_slice());
    assert_eq!(c.on_branch("task/bob", "a.txt"), text(&[(30, "BOB")]).replace("row 35\n", ""));
    assert_eq!(c.changed_on("task/bob"), ["a.txt", "gone.txt", "notes.txt"]);
    assert_eq!(c.on_branch("task/dave", "count.txt"), "start\n260\nmore\n");
    assert_eq!(c.on_branch("task/erin", "odd.txt"), b"caf\xe9\r\nno newline".as_slice());
    c.ok(HUMAN, "ortak doctor");
}

cases!(old_work_can_be_taken_back { format_1: 1, format_2: 2 });
fn old_work_can_be_taken_back(format: u32) {
    let c = unpacked(format);
    c.mount();
    c.ok(ALICE, "ortak undo");
    assert_eq!(c.read("b.txt"), text(&[(1, "COMMITTED")]));
    c.ok(BOB, "ortak restore gone.txt@0");
    assert_eq!(c.read("gone.txt"), text(&[]));
}

#[test]
fn parked_borrowed_and_kept_work_comes_through() {
    let c = unpacked(2);
    // A copy is kept for a week from its date.
    c.sql(&["UPDATE kept SET time = strftime('%s') * 1000"]);
    c.outside(format!("find {STORE}/kept -type f -exec touch {{}} +")).exits(0);
    c.mount();
    c.ok(HUMAN, "ortak unpark frank; ortak restore .env");
    assert_eq!((c.read("parked.txt"), c.read(".env")), ("FRANK\n".into(), "KEY=1\n".into()));
    assert_eq!(c.owners("b.txt"), ["10 frank", "20 alice"]);
    c.ok("grace", "echo again >> borrows.txt; ortak publish");
    assert_eq!(c.on_branch("task/grace", "a.txt"), text(&[(5, "ALICE")]));
    assert_eq!(c.on_branch("task/grace", "borrows.txt"), "GRACE\nagain\n");
}

#[test]
fn a_prompt_that_was_stored_as_a_note_becomes_private() {
    let c = unpacked(2);
    c.sql(&["UPDATE landings SET intent_is_prompt = 1 WHERE intent = 'Fix the port'"]);
    let bobs = "ortak log --session bob a.txt";
    assert_mentions(&c.ok(HUMAN, bobs), &["Fix the port"]);
    assert_omits(&c.ok(ALICE, bobs), &["Fix the port"]);
}
