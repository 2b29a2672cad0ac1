//! Rounds in which the verdict must fail. Each differs in one thing from one that passes.

use super::record::{Ending, Record};
use super::verdict::{Change, Files, Round};
use super::{FILES, hands};
use crate::fixture::*;

const OLD: &str = "agent01 line 1 end";
const OTHER: &str = "agent01 line 2 end";
const NEW: &str = "agent02 line 1 end";

fn files(one: &[&str], two: &[&str]) -> Files {
    let lines = [one, two, &[], &[]].map(|lines| lines.iter().map(|&line| line.to_owned()).collect());
    FILES.into_iter().zip(lines).collect()
}

fn change(session: &str, diff: String) -> Change {
    Change { path: FILES[0].into(), session: session.into(), renamed_from: None, diff }
}

/// agent02 has replaced `OLD` with `NEW` in the first file, which also has `OTHER`.
fn a_save() -> Round {
    let save = Record {
        agent: "agent02".into(),
        file: FILES[0],
        adds: Some(NEW.into()),
        deletes: vec![OLD.into()],
        ..Record::default()
    };
    let mut round = Round { before: files(&[OLD, OTHER], &[]), after: files(&[NEW, OTHER], &[]), ..Round::default() };
    round.records.push(save);
    round.changes.push(change("agent02", format!("-{OLD}\n+{NEW}\n")));
    round.owners = FILES.into_iter().map(|file| (file, vec!["1 agent02".into()])).collect();
    round
}

/// agent03, which had seen `OTHER`, has been killed just after emptying the file.
fn a_killed_save() -> Round {
    let mut round = Round { before: files(&[OTHER], &[]), after: files(&[], &[]), ..Round::default() };
    let clears = [OTHER.to_owned()].into();
    let agent = "agent03".into();
    round.records.push(Record { agent, file: FILES[0], ending: Ending::Killed, clears, ..Record::default() });
    round.changes.push(change("agent03", format!("-{OTHER}\n")));
    round
}

/// agent03 has moved the first file to the second's path.
fn a_move() -> Round {
    let mut round = Round { before: files(&[OLD], &[]), after: files(&[], &[OLD]), ..Round::default() };
    let moves = Some((FILES[1], [OLD.to_owned()].into()));
    round.records.push(Record { agent: "agent03".into(), file: FILES[0], moves, ..Record::default() });
    round
}

/// agent01 has undone its line.
fn a_take_back() -> Round {
    let mut round = Round { before: files(&[OLD, NEW], &[]), after: files(&[NEW], &[]), ..Round::default() };
    round.records.push(Record { agent: "agent01".into(), takes_back: true, ..Record::default() });
    round.changes.push(change("agent01", format!("-{OLD}\n")));
    round
}

/// A save was killed when it had moved the first file to a backup, and agent02's command has followed the file there.
fn a_line_in_a_backup() -> Round {
    let mut round = Round { before: files(&[], &[]), after: files(&[], &[]), ..Round::default() };
    round.records.push(Record { agent: "agent02".into(), file: FILES[0], adds: Some(NEW.into()), ..Record::default() });
    let moved = Change { path: "backup~".into(), renamed_from: Some(FILES[0].into()), ..change("agent03", "".into()) };
    round.changes = vec![moved, Change { path: "backup~".into(), ..change("agent02", format!("+{NEW}\n")) }];
    round.backups.insert("backup~".into(), vec![NEW.into()]);
    round
}

type Spoiling = (fn() -> Round, fn(&mut Round), &'static str);

cases!(the_verdict_fails {
    a_save_drops_a_line_that_it_had_seen: (a_save, |round| round.after = files(&[NEW], &[]), "lost"),
    a_save_succeeds_with_nothing_written: (a_save, |round| round.after = round.before.clone(), "lost"),
    a_refused_save_deletes: (a_save, |round| round.records[0].ending = Ending::Refused, "lost"),
    a_refused_save_adds: (a_save, |round| round.records[0].ending = Ending::Refused, "left a trace"),
    a_save_of_another_file_deletes: (a_save, |round| round.records[0].file = FILES[1], "lost `agent01 line 1"),
    a_deletion_does_not_last: (a_save, |round| round.after = files(&[NEW, OLD, OTHER], &[]), "is back"),
    an_earlier_deletion_is_undone: (a_save, |round| round.gone = [OTHER.to_owned()].into(), "is back"),
    the_journal_names_another: (a_save, |round| round.changes[0].session = "agent03".into(), "the journal has"),
    blame_names_another: (a_save, |round| _ = round.owners.insert(FILES[0], Vec::new()), "wrong author"),
    a_call_fails: (a_save, |round| round.records[0].ending = Ending::Failed, "a call failed"),
    a_killed_save_takes_an_unseen_line: (a_killed_save, |round| round.records[0].clears.clear(), "lost"),
    another_takes_what_a_killed_save_might_have: (a_killed_save, |round| round.changes.clear(), "lost"),
    a_line_strays_beside_a_move: (a_move, |round| round.records[0].file = FILES[2], "lost"),
    a_move_carries_an_unseen_line: (a_move, |round| round.records[0].moves = Some((FILES[1], [].into())), "lost"),
    a_take_back_takes_anothers_line: (a_take_back, |round| round.records[0].agent = "agent02".into(), "lost"),
    a_backup_lacks_the_line: (a_line_in_a_backup, |round| _ = round.backups.insert("backup~".into(), vec![]), "lost"),
    a_backup_is_another_files: (a_line_in_a_backup, |round| round.records[0].file = FILES[1], "lost"),
    a_line_stays_parked: (a_take_back, |round| round.records[0].takes_back = false, "lost"),
});

fn the_verdict_fails((sound, spoil, fault): Spoiling) {
    let mut round = sound();
    assert_eq!(round.faults(), [""; 0]);
    spoil(&mut round);
    assert_mentions(&round.faults().join("\n"), &[fault]);
}

cases!(only_a_refusal_passes_for_one { by_calls: hands::Hands::calls, by_programs: hands::Hands::programs });

fn only_a_refusal_passes_for_one(hire: fn(&Checkout, &str) -> hands::Hands) {
    let c = Checkout::alice_behind("");
    let mut hands = hire(&c, ALICE);
    let mut remove = |file| hands.perform(&c, ALICE, file, &hands::Action::Remove, false, 0).ending;
    assert_eq!([remove("a.txt"), remove("none"), remove("src")], [Ending::Refused, Ending::Overtaken, Ending::Failed]);
    c.unmount();
    assert_eq!(remove("b.txt"), Ending::Failed);
}
