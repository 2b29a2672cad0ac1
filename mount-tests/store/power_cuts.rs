//! After a power cut, a file that ortak itself wrote is the old one or the new one.
//!
//! Each test makes a filesystem of its own in a loop image. `FS_IOC_SHUTDOWN` stops that as a power cut would, at its
//! worst moment: names and sizes have reached the disk, and no content that nobody has synced.

use crate::fixture::*;

const EXT4: &str = "mkfs.ext4 -q -b 4096";
const XFS: &str = "mkfs.xfs -q";

const CUT: &str = "
    import struct; SHUTDOWN, FLUSH_THE_LOG = 0x8004587D, 1
    disk = os.open(sys.argv[1], os.O_RDONLY)
    assert os.major(os.fstat(disk).st_dev) == 7 and os.path.ismount(sys.argv[1]), 'no loop image'
    fcntl.ioctl(disk, SHUTDOWN, struct.pack('I', FLUSH_THE_LOG))";

/// What happens in the checkout, whose state folder is on the same disk.
struct Scene {
    /// All of this is on the disk.
    before: &'static str,
    /// The power fails just after this. `die_at CALL [PATH]` kills the daemon as it next makes that call.
    last: &'static str,
    /// This must succeed once the checkout is mounted again.
    after: &'static str,
}

fn cut_the_power(mkfs: &str, Scene { before, last, after }: Scene) {
    let c = Checkout::new();
    c.commit("a.txt", rows(1500, &[]));
    let script = format!(
        r#"disk=${{PWD%/*}}/disk; mkdir $disk; truncate -s 320M $disk.img
        PATH=$PATH:/usr/sbin:/sbin; {mkfs} $disk.img; mount -o loop $disk.img $disk
        export ORTAK_STATE_DIR=$disk/state; cp -r . $disk/repo; cd $disk/repo
        as() {{ ORTAK_SESSION=$1 bash -ec "$2"; }}
        die_at() {{
            strace -f -p $daemon -e trace=$1 -e inject=$1:signal=KILL ${{2:+-P $disk/repo/$2}} 2> ~/trace &
            until grep -qs attached ~/trace; do sleep 0.01; done
        }}
        ortak mount; cd .; set -x
        {before}
        sync -f $disk
        daemon=$(ortak status --json | sed -n 's/^  "pid": \([0-9]*\).*/\1/p')
        kill -KILL $(awk '/^PPid/ {{ print $2 }}' /proc/$daemon/status)
        {last}
        cd /; {cut} $disk
        kill -KILL $daemon || :; umount -l $disk/repo
        until umount $disk 2> /dev/null; do sleep 0.05; done
        mount -o loop $disk.img $disk; cd $disk/repo; ortak mount; cd .
        {after}
        ortak doctor --json > /dev/null; ortak unmount --no-publish
        exit"#,
        cut = python(CUT)
    );
    c.ok(HUMAN, format!("{} unshare --mount --pid --fork --mount-proc bash -ec {}", as_root(), quote(&script)));
}

/// bob's region holds alice's save, which is shorter than the file.
const HELD_SAVE: Scene = Scene {
    before: r#"as bob "sed -i '30c BOB' a.txt"; as alice 'ortak catchup a.txt'; cp a.txt ~/old; sed 2,9d ~/old > ~/new"#,
    last: "as alice 'cat ~/new > a.txt'",
    after: "cmp a.txt ~/new",
};

const HALF_A_HELD_SAVE: Scene = Scene {
    last: "die_at fdatasync a.txt; ! as alice 'cat ~/new > a.txt'; wait; grep -q SIGKILL ~/trace",
    after: "cmp a.txt ~/old || cmp a.txt ~/new",
    ..HELD_SAVE
};

const UNDO: Scene = Scene {
    before: r#"as bob "sed -i '30c BOB' a.txt"; cp a.txt ~/new; as alice "sed -i '5c ALICE' a.txt""#,
    last: "as alice 'ortak undo'",
    after: "cmp a.txt ~/new; ortak blame a.txt | grep BOB | grep -q bob",
};

/// bob's work has never been synced, and only the journal has it once it is parked.
const PARK: Scene = Scene {
    before: "ortak status",
    last: r#"as bob "sed -i '30c BOB' a.txt b.txt; echo new > new; cat a.txt b.txt new > ~/work; ortak park""#,
    after: "git diff --quiet; test ! -e new; ortak unpark bob; cat a.txt b.txt new | cmp - ~/work",
};

const SYNC: Scene = Scene {
    before: r#"git checkout -qb upstream; sed -i '1c UP' a.txt b.txt; git commit -qam up; git checkout -q main
        as bob "sed -i '30c BOB' a.txt"; sed '1c UP' a.txt b.txt --separate > ~/new"#,
    last: "ortak sync upstream",
    after: "cat a.txt b.txt | cmp - ~/new; git diff --quiet upstream HEAD; git diff --cached --quiet",
};

const KEPT_COPY: Scene = Scene {
    before: "echo .env >> .gitignore; echo KEY=1 > .env; echo KEY=2 > b.env; echo b.env >> .gitignore",
    last: "as alice 'rm .env; echo wiped > b.env'",
    after: "rm -f b.env; ortak restore b.env; test -e .env || ortak restore .env; [[ $(cat .env b.env | xargs) == 'KEY=1 KEY=2' ]]",
};

macro_rules! on_each_filesystem {
    ($($test:ident: $scene:expr),* $(,)?) => {$(
        fn $test(mkfs: &str) {
            cut_the_power(mkfs, $scene);
        }
        cases!($test { ext4: EXT4, xfs: XFS });
    )*};
}

on_each_filesystem! {
    a_held_save_is_whole: HELD_SAVE,
    a_held_save_that_is_cut_off_is_old_or_new: HALF_A_HELD_SAVE,
    an_undo_keeps_anothers_line: UNDO,
    parked_work_comes_back: PARK,
    a_synced_file_is_whole: SYNC,
    a_kept_copy_is_whole: KEPT_COPY,
}
