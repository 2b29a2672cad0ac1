//! The git guard stops a command that would take another session's work.

use super::rig::{Program, Rig, refusal, text};
use crate::rules::Refused;

fn git(rig: &Rig, session: &str, command: &str) -> Program {
    rig.program_with(session, |caller| {
        caller.process.program = "git".into();
        caller.process.exe = "/usr/bin/git".into();
        caller.process.args = command.split(' ').map(Into::into).collect();
    })
}

#[test]
fn a_hard_reset_is_stopped_at_its_lock_while_another_has_work() {
    let rig = Rig::new();
    rig.edit("bob", "a.txt", 30, "BOB");
    let reset = git(&rig, "alice", "git reset --hard");
    assert_eq!(refusal(reset.create(".git/index.lock", libc::O_WRONLY)), Some(Refused::Git));
    assert!(reset.heard().contains("bob") && reset.heard().contains("a.txt"), "{}", reset.heard());
    assert_eq!(rig.on_disk(".git/index.lock"), None);
}

#[test]
fn a_session_may_reset_its_own_work_and_look_at_anyones() {
    for (session, command) in [("bob", "git reset --hard"), ("alice", "git status")] {
        let rig = Rig::new();
        rig.edit("bob", "a.txt", 30, "BOB");
        let git = git(&rig, session, command);
        git.create(".git/index.lock", libc::O_WRONLY).unwrap();
        git.unlink(".git/index.lock").unwrap();
    }
}

#[test]
fn git_may_not_replace_anothers_work_even_once_it_has_been_seen() {
    let rig = Rig::without_regions();
    rig.edit("bob", "a.txt", 30, "BOB");
    rig.view("alice", "a.txt");
    assert_eq!(refusal(git(&rig, "alice", "git checkout -- a.txt").unlink("a.txt")), Some(Refused::Git));
    assert_eq!(rig.on_disk("a.txt").unwrap(), text(&[(30, "BOB")]));
    rig.program("alice").unlink("a.txt").unwrap();
}

#[test]
fn the_guard_can_be_turned_off() {
    let rig = Rig::with(|config| config.gate.git = false);
    rig.edit("bob", "a.txt", 30, "BOB");
    git(&rig, "alice", "git reset --hard").create(".git/index.lock", libc::O_WRONLY).unwrap();
}
