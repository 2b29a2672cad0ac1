//! A command changes all its files or none, whoever dies and whatever fails.

use crate::fixture::*;

/// Also returns the states without bob's work and with it.
fn worked_on() -> (Checkout, [String; 2]) {
    let c = Checkout::mounted();
    let clean = c.state();
    c.ok(BOB, "sed -i '5c BOB' a.txt; rm b.txt; mv src lib; mkdir d; echo new > d/new");
    let worked = c.state();
    (c, [clean, worked])
}

fn a_command_that_is_killed_is_finished_for_it(rename: u32) {
    let (c, [clean, _]) = worked_on();
    let calls = "rename,renameat,renameat2";
    c.run(
        BOB,
        format!("strace -f -o /dev/null -e trace={calls} -e inject={calls}:signal=KILL:when={rename} ortak park"),
    )
    .fails();
    c.ok(HUMAN, "until ortak status | grep -q parked; do sleep 0.05; done");
    assert!(settles(|| c.state() == clean), "{}", c.state());
}

cases!(a_command_that_is_killed_is_finished_for_it { at_once: 1, half_way: 3 });

#[test]
fn a_daemon_that_is_killed_half_way_leaves_every_file_as_it_was() {
    let (c, [clean, worked]) = worked_on();
    let (pid, trace) =
        (c.daemon_pid(), "strace -f -o /dev/null -e trace=renameat -e inject=renameat:delay_enter=300000");
    let park = c.start(BOB, format!("{trace} ortak park"));
    c.ok(HUMAN, format!("while test -e lib/c.txt; do sleep 0.01; done; kill -STOP {pid}"));
    c.await_successor(c.signal_daemon(nix::sys::signal::Signal::SIGKILL));
    park.finish().fails();
    assert_eq!(c.state(), worked);
    assert!(c.log().iter().all(|landing| landing.session == BOB && landing.program.as_deref() != Some("ortak")));
    c.ok(BOB, "ortak park");
    assert_eq!(c.state(), clean);
}

#[test]
fn files_that_fail_to_land_go_back() {
    let (c, [clean, worked]) = worked_on();
    c.sql(&["CREATE TRIGGER fault BEFORE INSERT ON take_backs BEGIN SELECT raise(FAIL, 'fault'); END"]);
    assert_mentions(&c.run(BOB, "ortak park").fails().stderr, &["No file was changed"]);
    assert!(settles(|| c.state() == worked), "{}", c.state());
    c.sql(&["DROP TRIGGER fault"]);
    c.ok(BOB, "ortak park");
    assert_eq!(c.state(), clean);
}

#[test]
fn a_watcher_hears_of_each_file() {
    let (c, _) = worked_on();
    let watch = "
        import ctypes, subprocess
        libc = ctypes.CDLL(None); events = libc.inotify_init(); libc.inotify_add_watch(events, b'.', 0x80)
        subprocess.run(['ortak', 'park'], check=True); heard = os.read(events, 4096)
        assert b'a.txt' in heard and b'b.txt' in heard";
    c.ok(BOB, python(watch));
}
