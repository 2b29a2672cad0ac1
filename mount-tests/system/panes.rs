//! Where the variable doesn't tell who is calling: a multiplexer's panes, a process's title, a foreign `/proc`.

use crate::fixture::*;

#[track_caller]
fn author_of(c: &Checkout, path: &str) -> String {
    eventually("the pane has written", || c.log().iter().any(|landing| landing.path == path));
    c.authors(path).concat()
}

#[test]
fn tmux_lends_its_starters_name_to_the_first_pane_alone() {
    let c = Checkout::mounted();
    let tmux = "tmux -S ../socket -f /dev/null";
    let server =
        c.paused(ALICE, format!("trap '{tmux} kill-server' EXIT; {tmux} new -d 'echo x > first; sleep 60'; pause"));
    for (opener, command, path, author) in [
        (ALICE, "", "first", ALICE),
        (BOB, "new -d 'echo x > session'", "session", "unknown"),
        (HUMAN, "split-window -t 0 'echo x > pane'", "pane", "unknown"),
        (HUMAN, "new -d 'env -i /bin/sh -c \"echo x > bare\"'", "bare", "unknown"),
        (BOB, "new -d -e ORTAK_SESSION=bob 'echo x > named'", "named", BOB),
        (ALICE, "new -d 'ortak run alice -- sh -c \"date > run; true\"'", "run", ALICE),
    ] {
        c.ok(opener, format!("{tmux} {}", if command.is_empty() { "ls" } else { command }));
        assert_eq!(author_of(&c, path), author, "{path}");
    }
    server.finish();
}

#[test]
fn so_does_screen() {
    let c = Checkout::mounted();
    let screen = "SCREENDIR=$HOME/sockets screen -S test";
    let server =
        c.paused(ALICE, format!("trap '{screen} -X quit' EXIT; {screen} -dm sh -c 'echo x > first; sleep 60'; pause"));
    assert_eq!(author_of(&c, "first"), ALICE);
    c.ok(HUMAN, format!("{screen} -X screen sh -c 'echo x > window'"));
    assert_eq!(author_of(&c, "window"), "unknown");
    server.finish();
}

#[test]
fn what_ortak_run_starts_keeps_its_session_under_a_new_title_and_a_new_daemon() {
    let c = Checkout::mounted();
    let script = r#"$0 = "agent"; $| = 1; for (1, 2) { open F, ">>$ENV{PWD}/a.txt"; print F "x\n"; close F; print "paused\n"; <STDIN> }"#;
    let agent = c.paused(HUMAN, format!("ortak run alice -- perl -e {}", quote(script)));
    c.crash();
    agent.finish().exits(0);
    assert_eq!(c.authors("a.txt"), [ALICE, ALICE]);
}

#[test]
fn a_mount_is_refused_where_proc_is_another_namespaces() {
    let c = Checkout::new();
    let said = c.outside(format!("{} unshare --pid --fork ortak mount $root", as_root())).fails().stderr;
    assert_mentions(&said, &["another pid namespace", "--mount-proc"]);
    assert!(!c.is_mounted());
}
