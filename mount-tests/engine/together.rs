//! A command changes all its files or none, whoever dies and whatever fails.

use nix::sys::signal::Signal;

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

/// Holds up the command's first rename until the daemon has made them all.
const SLOW: &str = "strace -f -o /dev/null -e trace=renameat -e inject=renameat:delay_enter=900000:when=1";

/// It has opened every file that bob's `park` changes, and reads them only afterwards.
fn reader(c: &Checkout, paths: &str) -> Job {
    let code = format!(
        "
        files = [os.open(path, os.O_RDONLY) for path in '{paths}'.split()]; pause()
        for file in files:
            os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED); print(os.fstat(file).st_size, len(os.read(file, 999)))"
    );
    c.paused(ALICE, python(&code))
}

/// Returns the command, which has landed and is held up before its rename of `a.txt`. The daemon is stopped.
fn park_half_way(c: &Checkout) -> Job {
    let trace = "strace -f -o /dev/null -e trace=renameat -e inject=renameat:delay_enter=300000";
    let pid = c.daemon_pid();
    let park = c.start(BOB, format!("{trace} ortak park"));
    c.ok(HUMAN, format!("while test -e lib/c.txt; do sleep 0.01; done; kill -STOP {pid}"));
    park
}

cases!(a_daemon_that_is_killed_half_way_goes_forward { alone: false, with_its_supervisor: true });

fn a_daemon_that_is_killed_half_way_goes_forward(is_for_good: bool) {
    let (c, [clean, worked]) = worked_on();
    let reader = reader(&c, "a.txt d/new lib/c.txt");
    if is_for_good {
        c.kill_supervisor();
    }
    let park = park_half_way(&c);
    let dead = c.signal_daemon(Signal::SIGKILL);
    park.finish();
    if is_for_good {
        drop(reader);
        c.mount();
    } else {
        c.await_successor(dead);
        c.crash();
        assert_eq!(reader.finish().exits(0).stdout, "269 269\n4 4\n271 271\n");
    }
    assert!(settles(|| c.state() == clean), "{}", c.state());
    assert!(c.log().iter().all(|landing| landing.session == BOB));
    c.ok(BOB, "ortak unpark");
    assert_eq!(c.state(), worked);
}

#[test]
fn a_file_that_is_edited_while_there_is_no_daemon_keeps_that_edit() {
    let (c, _) = worked_on();
    c.kill_supervisor();
    let park = park_half_way(&c);
    c.signal_daemon(Signal::SIGKILL);
    park.finish();
    c.outside(r#"fusermount3 -uz "$root"; echo MINE >> "$root/a.txt""#).exits(0);
    c.mount();
    assert_mentions(&c.read("a.txt"), &["MINE"]);
    assert_eq!(c.read("src/c.txt"), text(&[]));
}

#[test]
fn no_read_fails_beside_a_slow_command_and_none_is_stale_after_it() {
    let (c, [clean, _]) = worked_on();
    let reader = reader(&c, "a.txt d/new lib/c.txt");
    c.ok(BOB, format!("{SLOW} ortak park"));
    assert_eq!(c.state(), clean);
    assert_eq!(reader.finish().exits(0).stdout, "269 269\n4 4\n271 271\n");
}

/// An open that has looked its file up and not yet reached the daemon is held by `O_PATH` here.
#[test]
fn a_file_that_a_command_has_taken_away_takes_no_write() {
    let c = Checkout::mounted();
    let write = "
        file = os.open(A, os.O_PATH); pause()
        while A.exists(): time.sleep(0.01)
        attempt(os.open, f'/proc/self/fd/{file}', os.O_WRONLY | os.O_TRUNC)";
    c.ok(BOB, "rm a.txt; ortak park");
    let writer = c.paused(ALICE, python(write));
    // The command is killed as it begins to clear its folder away.
    let trace = "strace -f -o /dev/null -e trace=unlinkat -e inject=unlinkat:signal=KILL";
    c.run(BOB, format!("{trace} ortak unpark")).fails();
    assert_eq!(writer.finish().stdout, "ESTALE\n");
}

#[test]
fn a_folder_that_takes_no_rename_keeps_every_file_as_it_was() {
    let (c, [_, worked]) = worked_on();
    c.unmount();
    c.ok(HUMAN, format!("{} chattr +i d", as_root()));
    let refused = c.run(BOB, "ortak park");
    c.ok(HUMAN, format!("{} chattr -i d", as_root()));
    assert_mentions(&refused.fails().stderr, &["d/new", "No file was changed"]);
    assert_eq!(c.state(), worked);
}

#[test]
fn files_that_fail_to_land_stay_as_they_were() {
    let (c, [clean, worked]) = worked_on();
    c.sql(&["CREATE TRIGGER fault BEFORE INSERT ON take_backs BEGIN SELECT raise(FAIL, 'fault'); END"]);
    assert_mentions(&c.run(BOB, "ortak park").fails().stderr, &["No file was changed"]);
    assert!(settles(|| c.state() == worked), "{}", c.state());
    c.sql(&["DROP TRIGGER fault"]);
    c.ok(BOB, "ortak park");
    assert_eq!(c.state(), clean);
}

cases!(a_watcher_hears_of_each_file { by_the_command: "", by_the_daemon: SLOW });

fn a_watcher_hears_of_each_file(prefix: &str) {
    let (c, _) = worked_on();
    let watch = format!(
        "
        import subprocess; ATTRIB, MOVED_TO = 0x4, 0x80
        libc = ctypes.CDLL(None); events = libc.inotify_init(); libc.inotify_add_watch(events, b'.', ATTRIB | MOVED_TO)
        subprocess.run('{prefix} ortak park'.split(), check=True); heard = os.read(events, 4096)
        assert b'a.txt' in heard and b'b.txt' in heard"
    );
    c.ok(BOB, python(&watch));
}

/// alice is held up between moving `a.txt` to a backup and writing it anew.
#[test]
fn a_command_that_looks_at_a_file_in_the_middle_of_its_save_changes_no_owner() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    let keep = c.paused(CAROL, "ortak try --with all --keep -- bash -c 'sed -i 1d a.txt; echo paused; read _ || :'");
    let save = "
        old = A.read_text(); A.rename('a.txt~'); pause()
        A.write_text(old + 'ALICE\\n'); os.unlink('a.txt~')";
    let saver = c.paused(ALICE, format!("cat a.txt; {}", python(save)));
    keep.finish().fails();
    saver.finish().exits(0);
    assert_eq!(c.owners("a.txt"), ["30 bob", "41 alice"]);
}

#[test]
fn a_copy_that_was_made_while_work_was_parked_does_not_take_it_out_again() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '29a BOB' a.txt");
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "ortak park");
    c.ok(ALICE, "sed '5c ALICE' a.txt > ../copy");
    c.ok(BOB, "ortak unpark");
    c.refused(ALICE, "cp ../copy a.txt");
    c.ok(ALICE, "sed -i '5c ALICE' a.txt; cat a.txt; sed -i 30d a.txt");
}

#[test]
fn a_file_that_is_taken_back_keeps_its_mode_and_attributes() {
    let c = Checkout::mounted();
    c.ok(BOB, "chmod 640 a.txt; echo BOB >> a.txt");
    c.ok(BOB, python("os.setxattr(A, 'user.note', b'mine')"));
    c.ok(BOB, "ortak undo");
    assert_eq!(c.ok(BOB, python("print(os.getxattr(A, 'user.note'), oct(A.stat().st_mode))")), "b'mine' 0o100640\n");
}

cases!(a_take_back_waits_for_a_save_with_a_backup { before_the_new_file: 0, after_it: 1 });

fn a_take_back_waits_for_a_save_with_a_backup(steps: u32) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    let save = "
        import subprocess
        old = A.read_text(); A.rename('a.txt~')
        steps = [lambda: A.write_text(old + 'ALICE\\n'), lambda: os.unlink('a.txt~')]
        for step in steps[:int(sys.argv[1])]: step()
        park = subprocess.Popen(['ortak', 'park'], env=os.environ | {'ORTAK_SESSION': 'bob'}); time.sleep(0.3)
        for step in steps[int(sys.argv[1]):]: step()
        park.wait()";
    c.ok(ALICE, format!("cat a.txt; {} {steps}", python(save)));
    c.ok(BOB, "ortak park");
    assert_eq!(c.read("a.txt"), text(&[]) + "ALICE\n");
    assert_eq!(c.owners("a.txt"), ["41 alice"]);
}

#[test]
fn a_sync_does_not_fill_a_path_that_a_save_has_left_for_a_moment() {
    let c = Checkout::new();
    c.ok(HUMAN, "git checkout -qb next; echo theirs > new.txt; git add new.txt; git commit -qm new; git checkout -q -");
    c.mount();
    c.ok(HUMAN, "echo one > new.txt");
    c.ok(ALICE, "cat new.txt; echo more >> new.txt");
    let save = "
        import subprocess
        os.rename('new.txt', 'new.txt~')
        sync = subprocess.Popen(['ortak', 'sync', 'next'], env=os.environ | {'ORTAK_SESSION': 'bob'}); time.sleep(0.5)
        with open('new.txt', 'w') as file: file.write('one\\ntwo\\n')
        os.unlink('new.txt~'); print(sync.wait())";
    let outcome = c.run(ALICE, python(save)).exits(0);
    assert_eq!((c.read("new.txt").as_str(), outcome.stdout.as_str()), ("one\ntwo\n", "1\n"));
    // It meets either the finished save, which conflicts, or the save still under way.
    assert_mentions(&outcome.stderr, &["new.txt", "Nothing was changed"]);
}
