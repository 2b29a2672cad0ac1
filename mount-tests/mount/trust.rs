//! What the daemon does for a caller, and who can end the mount.

use crate::fixture::*;

/// Python that speaks on the control file. `ask` sends a request as the daemon's own build, and prints the answer.
/// `ask_for_nothing` sends one whose fields are all zero or empty.
const BY_HAND: &str = r#"
import re
def packed(data):
    return bytes([len(data)]) + data
def send(build, name, body):
    with open(".ortak/control", "r+b", buffering=0) as control:
        control.write(packed(build) + packed(name) + body)
        return control.read(9999)
def answer_to(name, body):
    build = re.search(rb"the daemon is ortak (\S+),", send(b"none", b"whoami", b""))[1]
    return send(build, name, body)
def ask(name, body=b""):
    answer = answer_to(name, body)
    print("done" if answer[0] == 0 else answer)
def ask_for_nothing(name):
    size = 100
    while b"bytes left over" in answer_to(name, bytes(size)):
        size -= 1
    ask(name, bytes(size))
def version(content):
    return b"\0" if content is None else b"\1\0" + packed(content)
def keep(path, before, after, more=b""):
    ask(b"keep", b"\1" + packed(path) + version(before) + version(after) + more)
"#;

fn by_hand(code: &str) -> String {
    format!("python3 -c {}", quote(&format!("{BY_HAND}\n{code}")))
}

/// Runs a script where these paths are read-only, as an agent's sandbox has them.
fn sandboxed(paths: &str, script: &str) -> String {
    let closing =
        format!(r#"for path in {paths}; do mount --bind "$path" "$path"; mount -o remount,bind,ro "$path"; done"#);
    format!("unshare -Urm bash -ec {}", quote(&format!("{closing}; {script}")))
}

#[test]
fn a_request_names_no_path_in_a_private_folder() {
    let c = Checkout::mounted();
    assert_eq!(c.ok(ALICE, sandboxed(".git", &by_hand("keep(b'new', None, b'x')"))), "done\n");
    for path in [".git/hooks/marker", ".GIT/marker", ".ortak/marker", "../marker", "src/../.git/marker"] {
        let answer = c.ok(ALICE, sandboxed(".git", &by_hand(&format!("keep(b'{path}', None, b'x')"))));
        assert_omits(&answer, &["done"]);
    }
    assert_eq!(c.ok(HUMAN, "find .. -name marker"), "");
}

#[test]
fn a_request_cannot_claim_to_be_a_formatter() {
    let c = Checkout::mounted();
    c.ok(BOB, "echo 'f(a)' > new");
    for claim in ["b''", r"b'\1'"] {
        let answer = c.ok(ALICE, by_hand(&format!(r"keep(b'new', b'f(a)\n', b'f(\na)\n', {claim})")));
        assert_mentions(&answer, &[if claim == "b''" { "refused" } else { "bytes left over" }]);
    }
    assert_eq!(c.read("new"), "f(a)\n");
}

#[test]
fn a_sandbox_is_not_believed_about_the_repository() {
    let c = Checkout::mounted();
    let requests = by_hand("ask_for_nothing(b'record'); ask_for_nothing(b'take-review')");
    assert_eq!(c.ok(ALICE, &requests), "done\ndone\n");
    let answers = c.ok(ALICE, sandboxed(".git", &format!("{requests}; {}", by_hand("ask(b'stop')"))));
    assert_eq!(answers.matches("written from this sandbox").count(), 3, "{answers}");
    assert!(c.is_mounted());
}

#[test]
fn nobody_has_seen_a_revision_that_is_still_to_come() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '1c BOB' a.txt");
    let file = c.sql(&["SELECT id * 2 FROM files WHERE path = CAST('a.txt' AS BLOB)"]);
    assert_eq!(c.ok(ALICE, by_hand(&format!("ask(b'seen', bytes([1, {}, 99, 0]))", file.trim()))), "done\n");
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    c.refused(ALICE, "sed -i '30c ALICE' a.txt");
}

#[test]
fn another_build_is_told_what_to_run_and_can_only_stop_the_daemon() {
    let c = Checkout::mounted();
    let answer = c.ok(HUMAN, by_hand("print(send(b'0.1.0', b'whoami', b''))"));
    assert_mentions(&answer, &["this command is 0.1.0", "ortak restart"]);
    c.ok(HUMAN, by_hand(r"assert send(b'0.1.0', b'heartbeat', b'') == b'\0\1'; send(b'0.1.0', b'stop', b'')"));
    assert!(!c.is_mounted());
    c.await_daemon_exit();
}

#[test]
fn an_agent_unmounts_only_when_it_is_alone() {
    let c = Checkout::mounted();
    let bob = c.paused(HUMAN, "ortak run bob -- bash -c 'echo paused; read -r _ || :'");
    assert_mentions(&c.run(ALICE, "ortak unmount").exits(1).stderr, &["only a person", "bob"]);
    assert_mentions(&c.ok(ALICE, by_hand("ask(b'stop')")), &["only a person"]);

    let hung = c.signal_daemon(nix::sys::signal::Signal::SIGSTOP);
    let said = c.outside(r#"ORTAK_SESSION=alice ortak unmount "$root""#).exits(1).stderr;
    nix::sys::signal::kill(hung, nix::sys::signal::Signal::SIGCONT).unwrap();
    assert_mentions(&said, &["bob", "ortak restart"]);
    assert!(c.is_mounted());

    bob.finish().exits(0);
    c.ok(ALICE, "ortak unmount");
    assert!(!c.is_mounted());
}

#[test]
fn the_mount_is_outside_the_process_tree_of_whoever_started_it() {
    let c = Checkout::new();
    let script = "echo $$ > ../alice; echo paused; read -r _ || :";
    let alice = c.paused(HUMAN, format!("ortak run alice -- bash -c {}", quote(script)));
    let parent = "awk '/^PPid/ { print $2 }' /proc/$pid/status";
    let above =
        c.ok(HUMAN, format!("pid={}; while test $pid -gt 1; do pid=$({parent}); echo $pid; done", c.daemon_pid()));
    let starter = c.ok(HUMAN, "cat ../alice");
    assert!(!above.lines().any(|pid| pid == starter.trim()), "{starter} is among {above}");
    alice.finish().exits(0);
}

#[test]
fn a_command_changes_no_file_that_its_sandbox_protects() {
    let c = Checkout::mounted();
    c.ok(ALICE, "echo alice | tee -a a.txt src/c.txt");
    for script in ["ortak undo --all".to_owned(), by_hand("keep(b'src/new', None, b'x')")] {
        assert_mentions(&c.run(ALICE, sandboxed("src", &script)).said(), &["src/", "written from this sandbox"]);
    }
    assert_eq!(c.landings(), ["a.txt@1 alice", "src/c.txt@1 alice"]);
    c.ok(ALICE, sandboxed(".git b.txt", "ortak undo --all"));
    assert_eq!(c.read("src/c.txt"), text(&[]));
}
