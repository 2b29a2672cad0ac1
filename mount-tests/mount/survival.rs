//! The mount outlives its daemon, whether that is killed or restarted. `stress` does both at random moments.

use nix::sys::signal::Signal;

use crate::fixture::*;

fn restart(c: &Checkout) {
    let before = c.daemon_pid();
    c.outside(r#"ortak restart "$root""#).exits(0);
    assert_ne!(c.daemon_pid(), before);
}

/// Each happens twice, since a successor must pass on what it has inherited.
macro_rules! either_way {
    ($($test:ident),*) => {$(
        cases!($test { killed: |c| (0..2).for_each(|_| c.crash()), restarted: |c| (0..2).for_each(|_| restart(c)) });
    )*};
}

either_way!(
    what_is_open_carries_on,
    a_save_under_way_is_one_landing,
    a_held_save_goes_on_and_is_judged,
    a_refused_handle_stays_refused,
    half_a_save_gives_way_as_ever,
    a_save_that_began_with_a_delete_keeps_the_owners,
    nobody_writes_into_the_backup_of_a_save,
    a_tool_call_keeps_its_reason,
    a_torn_read_is_not_saved_back,
    a_warning_of_a_deletion_is_not_spent_unheard,
    a_view_carries_on
);

fn what_is_open_carries_on(interrupt: fn(&Checkout)) {
    let c = Checkout::mounted();
    let holder = "
        os.makedirs('build/deep'); root = os.getcwd(); libc = ctypes.CDLL(None)
        watch = libc.inotify_init(); libc.inotify_add_watch(watch, b'src', 0x100)
        replaced = open('b.txt'); Path('new').write_text('NEW'); os.rename('new', 'b.txt')
        gone = os.open('build/gone', os.O_RDWR | os.O_CREAT, 0o400); os.unlink('build/gone'); os.write(gone, b'one ')
        file = open(A, 'r+b'); fcntl.flock(file, fcntl.LOCK_EX); mapped = mmap.mmap(file.fileno(), 0)
        os.chdir('build/deep'); pause()
        os.write(gone, b'two'); mapped[:3] = b'ROW'; mapped.flush(); Path('here').touch(); Path(root, 'src/made').touch()
        os.posix_fadvise(gone, 0, 0, os.POSIX_FADV_DONTNEED)
        print(os.pread(gone, 9, 0), replaced.readline(), os.listdir(), os.getcwd()[len(root):], b'made' in os.read(watch, 99))";
    let holder = c.paused(ALICE, python(holder));
    interrupt(&c);
    c.run(BOB, "flock -n a.txt true").exits(1);
    assert_eq!(holder.finish().exits(0).stdout, "b'one two' row 1\n ['here'] /build/deep True\n");
    assert_eq!(c.owners("a.txt"), ["1 alice"]);
    let supervisor = c.ok(HUMAN, format!("awk '/^PPid/ {{ print $2 }}' /proc/{}/status", c.daemon_pid()));
    let held = || c.ok(HUMAN, format!("ls -l /proc/{}/fd", supervisor.trim()));
    eventually("the deleted files are let go", || !held().contains("gone") && !held().contains("b.txt"));
}

fn long_file_that_bob_changed() -> Checkout {
    let c = Checkout::new();
    c.commit("a.txt", rows(2000, &[]));
    c.mount_with(STALE_ONLY);
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "sed -i 1990cBOB a.txt");
    c
}

/// Puts `ALICE` first, and pauses after that many bytes of a file that is written in buffers.
fn in_two_parts(cut: usize, change: &str) -> String {
    python(&format!(
        "new = b'ALICE\\n' + A.read_bytes(){change}; file = os.open(A, os.O_WRONLY | os.O_TRUNC)\n\
         os.write(file, new[:{cut}]); pause(); attempt(os.write, file, new[{cut}:]); attempt(os.close, file)"
    ))
}

fn a_save_under_way_is_one_landing(interrupt: fn(&Checkout)) {
    for cut in [0, 4096] {
        let c = long_file_that_bob_changed();
        c.ok(ALICE, "cat a.txt");
        let writer = c.paused(ALICE, in_two_parts(cut, ""));
        interrupt(&c);
        assert_eq!(writer.finish().exits(0).stdout, "ok\nok\n");
        assert_eq!(c.read("a.txt"), "ALICE\n".to_owned() + &rows(2000, &[(1990, "BOB")]));
        assert_eq!(c.landings(), ["a.txt@1 bob", "a.txt@2 alice"]);
        assert_omits(&c.ok(ALICE, "ortak inbox"), &["died"]);
    }
}

fn a_held_save_goes_on_and_is_judged(interrupt: fn(&Checkout)) {
    for (change, said, added) in [("", "ok\nok\n", 1), (".replace(b'BOB', b'row 1990')", "ESTALE\nESTALE\n", 0)] {
        let c = long_file_that_bob_changed();
        let writer = c.paused(ALICE, in_two_parts(4096, change));
        interrupt(&c);
        assert_eq!(c.read("a.txt"), rows(2000, &[(1990, "BOB")]));
        assert_eq!(writer.finish().stdout, said);
        assert_eq!(c.read("a.txt"), "ALICE\n".repeat(added) + &rows(2000, &[(1990, "BOB")]));
    }
}

fn a_refused_handle_stays_refused(interrupt: fn(&Checkout)) {
    let c = Checkout::alice_behind("");
    let save =
        "file = os.open(A, os.O_WRONLY); attempt(os.write, file, b'x' * 300); pause(); attempt(os.write, file, b'y')";
    let writer = c.paused(ALICE, python(save));
    interrupt(&c);
    assert_eq!(writer.finish().stdout, "ESTALE\nESTALE\n");
    assert_eq!(c.read("a.txt"), text(&[(30, "BOB")]));
}

fn half_a_save_gives_way_as_ever(interrupt: fn(&Checkout)) {
    let c = Checkout::mounted();
    let writer =
        c.paused(ALICE, "cp a.txt ../mine; exec 4>&1; { head -20 ../mine; pause >&4; tail -20 ../mine; } > a.txt");
    interrupt(&c);
    c.ok(BOB, "echo BOB >> a.txt");
    writer.finish().fails();
    assert_eq!(c.read("a.txt"), text(&[]) + "BOB\n");
}

fn a_save_that_began_with_a_delete_keeps_the_owners(interrupt: fn(&Checkout)) {
    let c = Checkout::alice_behind(STALE_ONLY);
    c.ok(ALICE, "cat a.txt");
    let writer =
        c.paused(ALICE, python("old = A.read_text(); A.unlink(); pause(); A.write_text(old.replace('row 5', 'A'))"));
    interrupt(&c);
    writer.finish().exits(0);
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
}

fn nobody_writes_into_the_backup_of_a_save(interrupt: fn(&Checkout)) {
    let (c, appender, saver) = Checkout::bob_opened_alices_backup(STALE_ONLY);
    interrupt(&c);
    c.ok(HUMAN, "ortak log");
    assert_mentions(&appender.finish().fails().stderr, &["alice"]);
    saver.finish().exits(0);
}

fn a_tool_call_keeps_its_reason(interrupt: fn(&Checkout)) {
    let c = Checkout::mounted();
    let call = serde_json::json!({ "tool_name": "Bash", "tool_use_id": "t", "tool_input": { "command": "x", "description": "The reason" } });
    told(&c, ALICE, "PreToolUse", call);
    interrupt(&c);
    c.ok(ALICE, "echo ALICE >> a.txt");
    assert_mentions(&c.ok(HUMAN, "ortak log --json"), &["The reason"]);
}

/// Nothing tells whether the answer had reached a program that is still running.
fn a_warning_of_a_deletion_is_not_spent_unheard(interrupt: fn(&Checkout)) {
    let c = Checkout::mounted();
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "cat a.txt && rm a.txt");
    // Until this has passed, the deletion may be the first step of a save of bob's, which a takeover gives more time.
    std::thread::sleep(std::time::Duration::from_secs(2));
    let create = "attempt(os.open, A, os.O_WRONLY | os.O_CREAT)";
    let creator = c.paused(ALICE, python(&format!("{create}; pause(); {create}")));
    interrupt(&c);
    creator.finish();
    assert_eq!(c.bytes("a.txt"), None);
    c.ok(ALICE, "echo new > a.txt");
}

#[test]
fn after_a_torn_read_a_save_may_cut_the_tail_that_it_has_left() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let saving =
        "old = A.read_bytes(); file = os.open(A, os.O_WRONLY); os.write(file, b'BOB'); pause(); os.write(file, b'!')";
    let bob = c.paused(BOB, python(saving));
    let alice = "
        new = A.read_bytes(); pause(); new = new.replace(b'BOB ', b'BOB!').replace(b'row 20\\n', b'A\\n')
        file = os.open(A, os.O_WRONLY); os.write(file, new); os.close(file); os.truncate(A, len(new))";
    let alice = c.paused(ALICE, python(alice));
    bob.finish().exits(0);
    alice.finish().exits(0);
    assert!(c.read("a.txt").contains("\nA\n") && c.read("a.txt").ends_with("row 39\nrow 40\n"));
}

fn a_torn_read_is_not_saved_back(interrupt: fn(&Checkout)) {
    let c = long_file_that_bob_changed();
    c.ok(CAROL, "cat a.txt");
    let saver = c.paused(BOB, in_two_parts(4096, ""));
    let editor = c.paused(CAROL, python("half = A.read_text(); pause(); attempt(A.write_text, half + 'CAROL')"));
    saver.finish().exits(0);
    interrupt(&c);
    assert_eq!(editor.finish().stdout, "ESTALE\n");
}

fn a_view_carries_on(interrupt: fn(&Checkout)) {
    let c = Checkout::alice_behind("");
    let view = c.paused(BOB, "ortak try --keep -- sh -c 'echo paused; read _; grep BOB a.txt; echo KEPT >> b.txt'");
    interrupt(&c);
    assert_eq!(view.finish().exits(0).stdout, "BOB\n");
    assert_eq!(c.owners("b.txt"), ["41 bob"]);
}

// The system call at which the daemon is killed, a script, and what `a.txt` or the listing is afterwards.
cases!(a_call_that_the_daemon_dies_in_is_made_once {
    append: ("pwrite64", "echo ALICE >> a.txt; tail -2 a.txt", "row 40\nALICE\n"),
    ignored_append: ("pwritev2", "echo one >> build/log; cat build/log", "one\n"),
    rename: ("/^renameat", "mv a.txt moved.txt; ls *.txt", "b.txt\nmoved.txt\n"),
    rename_over_another: ("/^renameat", "mv a.txt b.txt; ls *.txt", "b.txt\n"),
    save_by_rename: ("/^renameat", "sed -i 1cALICE a.txt; head -1 a.txt; ls sed* 2> /dev/null || :", "ALICE\n"),
    delete: ("unlinkat", "rm b.txt; ls *.txt", "a.txt\n"),
    mkdir: ("mkdirat", "mkdir made; echo new > made/new; ls made", "new\n"),
    symlink: ("symlinkat", "ln -s a.txt link; readlink link", "a.txt\n"),
    truncation: ("ftruncate", "echo ALICE > b.txt; cat b.txt", "ALICE\n"),
});

fn a_call_that_the_daemon_dies_in_is_made_once((call, script, result): (&str, &str, &str)) {
    // Before the system call takes effect, after it, and after it on a kernel that can't send a call again.
    for (moment, kernel) in [("enter", ""), ("exit", ""), ("exit", "ORTAK_NO_RESEND=1")] {
        let c = Checkout::new();
        c.outside(format!(r#"mkdir "$root/build"; {kernel} ortak mount "$root""#)).exits(0);
        c.ok(BOB, "sed -i 30cBOB a.txt; ortak release --all");
        c.ok(ALICE, "cat a.txt; : >> b.txt; ortak log");
        let paths = "-P $root -P $root/a.txt -P $root/b.txt -P $root/build/log";
        let tracer = c.trace_daemon(&format!("{paths} -e trace={call} -e inject={call}:delay_{moment}=60s"));
        let caller = c.start(ALICE, script);
        eventually("the daemon is in the call", || c.outside("grep -q '(' trace").code == 0);
        let dead = c.signal_daemon(Signal::SIGKILL);
        tracer.finish();
        c.await_successor(dead);
        let outcome = caller.finish();
        assert_eq!(outcome.exits(0).stdout, result, "{moment} {kernel}");
        assert!(c.log().iter().skip(1).all(|landing| landing.session == ALICE), "{:?}", c.landings());
        let path = script.strip_prefix("mv a.txt ").and_then(|rest| rest.split(';').next()).unwrap_or("a.txt");
        assert_mentions(&c.owners(path).join("\n"), &["30 bob"]);
    }
}

#[test]
fn a_call_waits_while_there_is_no_daemon_and_can_be_interrupted() {
    let c = Checkout::mounted();
    let supervisor = format!("$(awk '/^PPid/ {{ print $2 }}' /proc/{}/status)", c.daemon_pid());
    let supervisor = c.outside(format!("kill -STOP {supervisor}; echo {supervisor}")).exits(0).stdout;
    c.signal_daemon(Signal::SIGKILL);
    c.outside(r#"timeout -s INT 0.3 touch "$root/never""#).exits(124);
    let patient = r#"echo waited >> "$root/a.txt" &"#;
    c.outside(format!("{patient} sleep 0.3; kill -0 $!; kill -CONT {}; wait $!", supervisor.trim())).exits(0);
    assert_eq!(c.landings(), ["a.txt@1 human"]);
}

#[test]
fn a_file_that_is_opened_in_the_middle_of_its_deletion_is_read_or_is_not_there() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "mkdir build; echo kept > build/f");
    let reader = "
        os.stat('build/f'); pause()
        try: file = os.open('build/f', os.O_RDONLY)
        except FileNotFoundError: sys.exit()
        pause(); os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED); assert os.read(file, 9) == b'kept\\n'";
    let mut reader = c.paused(HUMAN, python(reader));
    let tracer = c.trace_daemon("-e trace=unlinkat -e inject=unlinkat:delay_enter=1s:delay_exit=60s");
    let remover = c.start(HUMAN, "rm build/f");
    eventually("the daemon is about to delete it", || c.read("../trace").contains("unlinkat("));
    reader.resume();
    eventually("it has", || c.read("../trace").contains("= 0"));
    let dead = c.signal_daemon(Signal::SIGKILL);
    tracer.finish();
    c.await_successor(dead);
    remover.finish().exits(0);
    reader.finish().exits(0);
}

#[test]
fn a_change_beneath_while_there_is_no_daemon_is_seen() {
    let c = Checkout::new();
    let beneath = c.paused(HUMAN, "pause; echo BENEATH >> b.txt; echo new > src/new.txt");
    c.mount();
    c.run(HUMAN, "cat b.txt src/new.txt").fails();
    let daemon = c.signal_daemon(Signal::SIGSTOP);
    beneath.finish().exits(0);
    c.signal_daemon(Signal::SIGKILL);
    c.await_successor(daemon);
    eventually("both land", || c.landings() == ["b.txt@1 unknown", "src/new.txt@1 unknown"]);
    assert_eq!(c.ok(HUMAN, "cat b.txt src/new.txt"), text(&[]) + "BENEATH\nnew\n");
}

#[test]
fn only_a_restart_takes_up_new_settings_and_a_new_program() {
    let c = Checkout::mounted();
    c.ok(HUMAN, r"printf '[gate]\nrequire_intent = true\n' > ortak.toml; cp $(which ortak) ../newer");
    c.crash();
    c.ok(ALICE, "echo one >> a.txt");
    c.ok(HUMAN, "../newer restart");
    assert!(std::fs::read_link(format!("/proc/{}/exe", c.daemon_pid())).unwrap().ends_with("newer"));
    assert_mentions(&c.refused(ALICE, "echo two >> a.txt"), &["ortak intent"]);
    assert_omits(&c.ok(HUMAN, "ortak restart; ortak status"), &["crashed"]);
}

#[test]
fn bad_settings_leave_the_daemon_serving() {
    let c = Checkout::alice_behind("");
    let daemon = c.daemon_pid();
    let said = c.run(HUMAN, "echo '[gate' > ortak.toml; ortak restart").fails().stderr;
    assert_mentions(&said, &["ortak.toml", "goes on"]);
    assert_eq!(c.daemon_pid(), daemon);
}

cases!(a_successor_that_fails_leaves_the_mount_to_the_old_program {
    with_an_error: ("error=EIO", "I/O error"),
    by_dying: ("signal=KILL", "SIGKILL"),
});

fn a_successor_that_fails_leaves_the_mount_to_the_old_program((fault, cause): (&str, &str)) {
    let c = Checkout::alice_behind("");
    let writer = c.paused(ALICE, "exec 3>> b.txt; pause; echo ALICE >&3");
    let said =
        c.run(HUMAN, format!("strace -f -o ../trace -e inject=memfd_create:{fault} ortak restart")).fails().stderr;
    assert_mentions(&said, &[cause, "goes on"]);
    writer.finish().exits(0);
    assert_mentions(&c.refused(ALICE, "cp ../draft a.txt"), &["+BOB"]);
    assert_omits(&c.ok(HUMAN, "ortak status"), &["crashed"]);
}

#[test]
fn restart_replaces_a_hung_daemon() {
    let c = Checkout::mounted();
    c.signal_daemon(Signal::SIGSTOP);
    assert_mentions(&c.outside(r#"ortak restart "$root""#).exits(0).stderr, &["wasn't answering"]);
    c.ok(ALICE, "echo ALICE >> a.txt");
}

#[test]
fn restart_says_what_to_do_where_it_cannot_work() {
    let c = Checkout::new();
    assert_mentions(&c.run(HUMAN, "ortak restart").fails().stderr, &["isn't mounted", "ortak mount"]);
    c.mount();
    assert_mentions(&c.run(HUMAN, "unshare -Urm ortak restart").fails().stderr, &["sandbox"]);
    assert_mentions(
        &c.run(HUMAN, "mkdir build; cp $(which ortak) build; build/ortak restart").fails().stderr,
        &["outside"],
    );
    c.kill_supervisor();
    assert_mentions(&c.run(HUMAN, "ortak restart").fails().stderr, &["no supervisor", "ortak unmount --no-publish"]);
}

#[test]
fn a_write_that_an_older_kernel_fails_takes_its_save_back() {
    let c = Checkout::new();
    c.outside(r#"ORTAK_NO_RESEND=1 ortak mount "$root""#).exits(0);
    let tracer = c.trace_daemon("-P $root/a.txt -e trace=pwrite64 -e inject=pwrite64:delay_exit=60s");
    let caller = c.start(ALICE, "echo half > a.txt");
    eventually("the daemon is in the call", || c.outside("grep -q '(' trace").code == 0);
    c.signal_daemon(Signal::SIGKILL);
    tracer.finish();
    assert_mentions(&caller.finish().fails().stderr, &["connection abort"]);
    assert_eq!(c.read("a.txt"), text(&[]));
}

/// A request that needs a page faulted in fails with `EIO` if the daemon is killed just then.
#[test]
fn the_request_buffers_are_in_memory_before_any_large_write() {
    let c = Checkout::mounted();
    let smaps = format!("/proc/{}/smaps", c.daemon_pid());
    let kilobytes = |smaps: &str, field| -> Vec<u64> {
        smaps.lines().filter_map(|line| line.strip_prefix(field)?.trim_end_matches("kB").trim().parse().ok()).collect()
    };
    // A buffer has 16 MB, of which the largest write fills one. Buffers side by side are one mapping.
    eventually("all four buffers are in memory", || {
        let smaps = std::fs::read_to_string(&smaps).unwrap();
        let mappings = kilobytes(&smaps, "Size:").into_iter().zip(kilobytes(&smaps, "Anonymous:"));
        mappings.map(|(size, present)| (size >> 14).min(present >> 10)).sum::<u64>() == 4
    });
}

/// bob's region holds alice's save. Her first write is in the file, and not on record, when the daemon dies.
#[test]
fn a_held_save_that_is_cut_off_in_its_first_write_is_still_rolled_back() {
    let c = Checkout::bob_holds_line_30("");
    let before = c.read("a.txt");
    let dead = c.serving_daemon().unwrap();
    let trace = c.trace_daemon("-e trace=fdatasync -e inject=fdatasync:signal=KILL -P $root/a.txt");
    let save = "
        fd = os.open(A, os.O_RDWR); at = A.read_bytes().index(b'BOB')
        attempt(os.pwrite, fd, b'ALICE', 0); attempt(os.pwrite, fd, b'EVE', at)";
    assert_eq!(c.ok(ALICE, python(save)), "ok\nETXTBSY\n");
    trace.finish();
    c.await_successor(dead);
    assert_eq!(c.read("a.txt"), before);
}
