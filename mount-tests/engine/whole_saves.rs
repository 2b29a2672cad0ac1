//! A save is whole or absent, however long it takes and whoever comes in between.

use crate::fixture::*;

/// alice stops half way through saving `../draft`, with the file open.
const HALF_A_SAVE: &str = "new=$(realpath ../draft); { head -n 20 $new; pause >&4; tail -n 20 $new; } 4>&1 > a.txt";

cases!(a_paused_save_is_all_there_or_not_at_all {
    beside_an_append: ("", "echo BOB >> a.txt"),
    beside_an_append_with_no_regions: (STALE_ONLY, "echo BOB >> a.txt"),
    beside_two_appends: (STALE_ONLY, "echo BOB >> a.txt; echo BOB >> a.txt"),
    beside_a_rename: (STALE_ONLY, "sed -i '1i BOB' a.txt"),
    beside_a_rewrite: (STALE_ONLY, "old=$(cat a.txt); printf 'BOB\\n%s\\n' \"$old\" > a.txt"),
});

fn a_paused_save_is_all_there_or_not_at_all((settings, script): (&str, &str)) {
    let c = Checkout::mounted_with(settings);
    let alice = c.paused(ALICE, HALF_A_SAVE);
    let bob = c.run(BOB, script);
    let saved = if alice.finish().code == 0 { text(&[(5, "ALICE")]) } else { text(&[]) };
    let found = c.read("a.txt");
    assert_eq!((found.replace("BOB\n", ""), found.contains("BOB")), (saved, bob.code == 0), "{}", bob.said());
    let lines = (1..).zip(found.lines()).filter(|(_, line)| !line.starts_with("row"));
    let owners: Vec<_> = lines.map(|(number, line)| format!("{number} {}", line.to_lowercase())).collect();
    assert_eq!(c.owners("a.txt"), owners);
    c.unmount_and_publish();
    let sessions = [ALICE, BOB].into_iter().filter(|session| found.contains(&session.to_uppercase()));
    assert_eq!(c.branches()[1..], Vec::from_iter(sessions.map(|session| format!("task/{session}"))));
    if !found.contains("ALICE") && bob.code == 0 {
        assert_eq!(c.on_branch("task/bob", "a.txt"), found);
    }
}

cases!(a_truncation_is_spent_once_another_handle_has_written {
    an_append: "{ cat ../draft >> a.txt; } > a.txt",
    a_second_open: "cp ../draft /dev/stdout > a.txt",
    two_truncating_opens: &python(
        "
        first = os.open(A, os.O_WRONLY | os.O_TRUNC)
        A.write_bytes(Path('../draft').read_bytes())
        os.close(first)"
    ),
});

fn a_truncation_is_spent_once_another_handle_has_written(save: &str) {
    let c = Checkout::mounted();
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "echo debug >> a.txt; sed -i /debug/d a.txt");
    c.ok(ALICE, save);
    assert_eq!((c.owners("a.txt"), c.read("a.txt")), (vec!["5 alice".to_owned()], text(&[(5, "ALICE")])));
}

cases!(a_file_that_is_grown_before_it_is_filled_stays_text {
    by_ftruncate: "os.ftruncate(file, len(new))",
    by_fallocate: "os.posix_fallocate(file, 0, len(new))",
    through_a_handle_that_closes: "os.truncate(A, len(new))",
});

fn a_file_that_is_grown_before_it_is_filled_stays_text(grow: &str) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "cat a.txt");
    let save = format!(
        "
        new, file = A.read_bytes().replace(b'row 30', b'BOB, at some length'), os.open(A, os.O_RDWR)
        {grow}
        pause()
        os.write(file, new)"
    );
    let bob = c.paused(BOB, python(&save));
    c.ok(CAROL, "cat a.txt");
    bob.finish().exits(0);
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
    c.refused(ALICE, python(" file = A.open('r+b', 0); file.write(Path('../draft').read_bytes()); file.truncate()"));
}

#[test]
fn the_lines_of_a_paused_save_are_reported_as_busy_and_not_as_a_region() {
    let c = Checkout::mounted();
    let alice = c.paused(ALICE, HALF_A_SAVE);
    let edit = python("A.write_text(A.read_text().replace('ALICE', 'BOB'))");
    assert_omits(&c.run(BOB, edit).fails().stderr, &["ortak release"]);
    alice.finish().exits(0);
}

#[test]
fn a_publish_takes_the_last_whole_revision_and_says_so() {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '30c EARLIER' a.txt");
    let alice = c.paused(ALICE, HALF_A_SAVE);
    assert_mentions(&c.run(HUMAN, "ortak publish alice").exits(0).said(), &["a.txt", "still under way"]);
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(30, "EARLIER")]));
    alice.finish().exits(0);
    c.ok(HUMAN, "ortak publish alice");
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(5, "ALICE")]));
}

#[test]
fn a_save_that_outlasts_the_mount_is_on_no_branch_and_keeps_its_author() {
    let c = Checkout::mounted();
    c.ok(ALICE, "sed -i '30c EARLIER' a.txt");
    let alice = c.paused(ALICE, HALF_A_SAVE);
    assert_mentions(&c.outside("ortak unmount $root").exits(0).said(), &["a.txt", "still under way"]);
    assert_eq!(c.on_branch("task/alice", "a.txt"), text(&[(30, "EARLIER")]));
    alice.finish().exits(0);
    c.await_daemon_exit();
    assert_eq!((c.owners("a.txt"), c.read("a.txt")), (vec!["5 alice".to_owned()], text(&[(5, "ALICE")])));
}

#[test]
fn a_copy_of_half_a_save_cannot_cut_the_whole_one() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let alice = c.paused(ALICE, HALF_A_SAVE);
    c.ok(BOB, "less a.txt > ../half");
    alice.finish().exits(0);
    c.refused(BOB, "cp ../half a.tmp; mv a.tmp a.txt");
    c.ok(BOB, "cat a.txt; sed -i '$d' a.txt");
}

#[test]
fn a_save_that_begins_with_a_delete_is_judged_and_leaves_the_file_if_refused() {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(ALICE, "cat a.txt");
    c.ok(BOB, "echo debug >> a.txt");
    c.ok(ALICE, "grep . a.txt > ../copy");
    c.ok(BOB, "sed -i /debug/d a.txt");
    c.refused(ALICE, "install -m 644 ../copy a.txt");
    c.ok(ALICE, "install -m 644 ../draft a.txt");
    assert_eq!(c.owners("a.txt"), ["5 alice"]);
}

#[test]
fn a_patch_that_fits_hears_of_no_refusal() {
    let c = Checkout::alice_behind("");
    let diff = "git show HEAD:a.txt | diff -u --label a/a.txt --label b/a.txt - ../draft > ../patch || :";
    assert_eq!(c.run(ALICE, format!("{diff}; git apply ../patch")).exits(0).stderr, "");
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
    assert_omits(&c.ok(ALICE, "ortak status"), &["efus"]);
}

#[test]
fn a_patch_that_is_refused_says_why() {
    let c = Checkout::alice_behind("");
    let diff = "sed 30cALICE a.txt | diff -u --label a/a.txt --label b/a.txt a.txt - > ../patch || :";
    assert_mentions(&c.refused(ALICE, format!("{diff}; git apply ../patch")), &["bob"]);
}

#[test]
fn a_patch_that_is_refused_half_way_leaves_no_file_deleted() {
    let c = Checkout::new();
    c.ok(HUMAN, "mkdir sub; seq 9 | tee 0.txt sub/old z.sh; chmod +x z.sh; git add .; git commit -qm more");
    c.ok(HUMAN, "sed -i 30cBOB a.txt; git add a.txt; sed -i 30cALICE a.txt; sed -i 1cALICE 0.txt z.sh; rm -r sub");
    c.ok(HUMAN, "git diff > ../patch; git reset -q --hard; chmod 750 z.sh");
    c.mount();
    c.ok(BOB, "sed -i 30cBOB a.txt");
    c.ok(ALICE, "cat a.txt; sed -i 9cearlier z.sh");
    let said = c.run(ALICE, "git apply ../patch").fails().stderr;
    assert_mentions(&said, &["line 30: bob", "has put back 2 files"]);
    eventually("the kernel to know of them", || c.run(ALICE, "ls z.sh sub/old").stderr.is_empty());
    assert_eq!(
        c.ok(ALICE, "head -1 0.txt; sed -n '1p;9p' z.sh; stat -c %a z.sh; wc -l < sub/old"),
        "ALICE\n1\nearlier\n750\n9\n"
    );
    assert_omits(&c.ok(ALICE, "ortak log"), &["delete", "unknown"]);
}

/// Each racer adds one line at a time through a mapping, and prints those that it was told were saved.
#[test]
fn racers_through_mappings_keep_exactly_the_lines_that_were_acknowledged() {
    let c = Checkout::mounted_with(STALE_ONLY);
    let race = python(
        "
        import subprocess
        for number in range(25):
            old = subprocess.run(['less', A], capture_output=True).stdout
            line = f'{os.environ[\"ORTAK_SESSION\"]} {number}'
            new = line.encode() + b'\\n' + old
            if not old.endswith(b'row 40\\n'):
                continue
            try:
                with A.open('r+b', 0) as file:
                    file.truncate(len(new))
                    with mmap.mmap(file.fileno(), len(new)) as pages:
                        pages[:] = new
                        pages.flush()
                print(line)
            except OSError:
                pass",
    );
    let racers = [ALICE, BOB, CAROL].map(|session| c.start(session, &race));
    let told: String = racers.into_iter().map(|racer| racer.finish().exits(0).stdout).collect();
    let found = c.read("a.txt");
    let added: Vec<_> = found.strip_suffix(&text(&[])).unwrap().lines().collect();
    let owners = (1..).zip(&added).map(|(number, line)| format!("{number} {}", line.split(' ').next().unwrap()));
    assert_eq!(c.owners("a.txt"), owners.collect::<Vec<_>>());
    let [mut told, mut added] = [told.lines().collect(), added];
    told.sort_unstable();
    added.sort_unstable();
    assert_eq!(told, added);
    assert!(!told.is_empty());
}

cases!(a_save_in_two_steps_keeps_others_lines_theirs {
    a_look_after_its_delete: "rm a.txt; ortak log",
    a_look_after_its_backup: "mv a.txt a.txt~; ortak log",
    a_long_pause_after_its_delete: "rm a.txt; sleep 2.1",
});

fn a_save_in_two_steps_keeps_others_lines_theirs(first_step: &str) {
    let c = Checkout::bob_holds_line_30(STALE_ONLY);
    c.ok(ALICE, format!("sed 5cALICE a.txt > ../new; {first_step}; cp ../new a.txt; rm -f a.txt~"));
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
}

cases!(a_move_of_head_in_the_middle_of_a_save_changes_no_owner { emptied: 0, half_written: 100 });

fn a_move_of_head_in_the_middle_of_a_save_changes_no_owner(written: usize) {
    let c = Checkout::mounted_with(STALE_ONLY);
    c.ok(BOB, "sed -i '30c BOB' a.txt");
    let save = format!(
        "
        new = A.read_bytes().replace(b'row 35', b'ALICE'); fd = os.open(A, os.O_WRONLY | os.O_TRUNC)
        os.write(fd, new[:{written}]); os.close(os.dup(fd)); pause(); os.write(fd, new[{written}:]); os.close(fd)"
    );
    let saver = c.paused(ALICE, format!("cat a.txt; {}", python(&save)));
    let commit = "blob=$(git show HEAD:a.txt | sed 1d | git hash-object -w --stdin)
        git update-index --cacheinfo 100644,$blob,a.txt; git update-ref HEAD $(git commit-tree -p HEAD -m up $(git write-tree))";
    c.ok(HUMAN, format!("ortak log; {commit}; ortak log"));
    saver.finish().exits(0);
    let owners = c.owners("a.txt");
    assert!(owners.contains(&"30 bob".to_owned()) && !owners.contains(&"31 alice".to_owned()), "{owners:?}");
}

/// carol's viewer has opened the file before alice cuts it, and has ended before her save is refused.
#[test]
fn a_read_that_caught_a_cut_does_not_make_it_again_after_its_rollback() {
    assert!((0..20).any(|_| catch_a_cut()), "an open and a cut never came within a second of each other");
}

/// Says whether the machine was quick enough for the read to count as under way.
fn catch_a_cut() -> bool {
    let c = Checkout::alice_behind("[gate]\nregions = false\nviewers = ['shower']\n");
    c.disguise("bash", "shower");
    let save = "
        fd = os.open(A, os.O_RDWR); old = os.read(fd, 999); pause()
        os.ftruncate(fd, old.index(b'row 39')); pause(); attempt(os.pwrite, fd, b'EVE', old.index(b'BOB'))";
    let mut saver = c.paused(ALICE, python(save));
    let began = std::time::Instant::now();
    let viewer = c.paused(CAROL, "shower -c 'exec 3< a.txt; echo paused; read _; dd status=none <&3 > ../copy; :'");
    saver.resume();
    saver.await_pause();
    if began.elapsed().as_secs() >= 1 {
        return false;
    }
    viewer.finish().exits(0);
    assert_eq!(saver.finish().stdout, "ESTALE\n");
    c.refused(CAROL, "cp ../copy new; mv new a.txt");
    true
}

/// bob only removes a line, so that what alice saves undoes nothing of his.
fn a_read_that_began_before_a_save_cannot_cut_the_end((before, save): (&str, &str)) {
    let c = Checkout::new();
    c.mount_with(STALE_ONLY);
    c.ok(BOB, before);
    c.ok(ALICE, "cat a.txt");
    let read = "fd = os.open(A, os.O_RDONLY); pause(); new = b'ALICE\\n' + os.read(fd, 1 << 20); pause()";
    let mut reader = c.paused(ALICE, python(&format!("{read}; {save}")));
    let remove = "
        lines = A.read_bytes().splitlines(True); del lines[20]
        fd = os.open(A, os.O_WRONLY | os.O_TRUNC); pause(); os.write(fd, b''.join(lines))";
    let saver = c.paused(BOB, python(remove));
    reader.resume();
    reader.await_pause();
    saver.finish().exits(0);
    let bobs = c.read("a.txt");
    let outcome = reader.finish();
    assert_eq!(c.read("a.txt"), bobs);
    assert_mentions(&outcome.fails().stderr, &["while bob was half way through saving it"]);
    c.ok(ALICE, "cat a.txt; sed -i '$d' a.txt");
}

const CUT_LAST: &str = "fd = os.open(A, os.O_WRONLY); os.ftruncate(fd, os.write(fd, new))";
const BY_RENAME: &str = "open('a.tmp', 'wb').write(new); os.rename('a.tmp', A)";

cases!(a_read_that_began_before_a_save_cannot_cut_the_end {
    in_place: ("true", CUT_LAST),
    by_rename: ("true", BY_RENAME),
    of_a_file_with_history: ("sed -i 1d a.txt", BY_RENAME),
});
