//! Filesystem calls behave on the mount as they do on the disk, for tracked and untracked files.

use crate::fixture::*;

/// Runs the script on the plain disk, on the mount and in an ignored folder of the mount, each
/// time among copies of the same files, and compares what it prints.
fn matches_the_disk(script: &str) {
    let c = Checkout::new();
    let copy = "for to in ../plain build; do mkdir $to; cp -r a.txt b.txt src $to; done";
    c.ok(HUMAN, copy);
    let on_disk = c.ok(ALICE, format!("cd ../plain\n{script}"));
    assert_ne!(on_disk, "", "the script prints nothing to compare");
    c.mount();
    assert_eq!(c.ok(ALICE, script), on_disk, "tracked");
    let untracked = c.ok(ALICE, format!("cd build\n{script}"));
    assert_eq!(untracked, on_disk, "untracked");
}

cases!(matches_the_disk {
    hard_links: "ln a.txt link; echo x >> link; stat -c '%h %s' a.txt link; test a.txt -ef link
        rm a.txt; stat -c %h link; cat link",
    symlinks: "ln -s a.txt link; ln -s nowhere broken; echo x >> link
        readlink link broken; stat -c '%F %s' link broken; cat a.txt",
    modes: "chmod 751 a.txt; chmod 2750 src; umask 027; touch file; mkdir folder
        umask 0; touch open; stat -c %a a.txt src file folder open",
    owners: "chown $(id -u):$(id -g) a.txt; touch new; stat -c %u:%g a.txt new",
    times: "touch -d '2001-02-03 04:05:06.789' a.txt src; stat -c %y a.txt src
        touch -a -d 1999-01-01 a.txt; stat -c '%x %y' a.txt
        touch -d 1960-01-01 b.txt; echo x >> a.txt; stat -c %y b.txt; find a.txt -mmin -10",
    statfs: "stat -f -c '%b %S %l' .",
    named_pipes: "mkfifo pipe; stat -c %F pipe; echo through > pipe & cat pipe; wait; rm pipe",
    sizes: "truncate -s 12 a.txt; truncate -s 20 a.txt; od -c a.txt
        printf x | dd of=holes bs=1 seek=9999 status=none; cksum holes
        fallocate -l 5000 room; stat -c %s room",
    an_unlinked_file: &python(
        "
        fd = os.open(A, os.O_RDWR)
        A.unlink()
        os.pwrite(fd, b'ROW', 0); os.ftruncate(fd, 9); os.fchmod(fd, 0o600)
        print(os.pread(fd, 99, 0), os.fstat(fd).st_nlink, os.fstat(fd).st_mode, A.exists())"
    ),
    a_replaced_file: "exec 3< a.txt; sed -i 2,40d a.txt; cat - a.txt <&3",
    reopening_stdout: "{ echo one; echo two >> /dev/stdout; } > out; cat out",
    reading_a_file_being_written: "{ echo one; grep -c one out >&3; } 3>&1 > out",
    errors: &python(
        "
        attempt(os.open, A, os.O_CREAT | os.O_EXCL)
        attempt(os.open, 'missing/file', os.O_CREAT)
        attempt(os.open, 'n' * 256, os.O_CREAT)
        attempt(os.mkdir, 'src')
        attempt(os.rmdir, 'src')
        attempt(os.rename, A, 'src')
        os.mkdir('empty')
        attempt(os.rename, 'empty', 'src')"
    ),
    extended_attributes: &python(
        "
        for path in A, 'src':
            attempt(os.setxattr, path, 'user.colour', b'\\0red')
            attempt(os.setxattr, path, 'user.colour', b'blue', os.XATTR_CREATE)
            attempt(os.setxattr, path, 'user.other', b'blue', os.XATTR_REPLACE)
            print(os.listxattr(path), os.getxattr(path, 'user.colour'))
            attempt(os.removexattr, path, 'user.colour')
            attempt(os.getxattr, path, 'user.colour')"
    ),
    the_sizes_of_extended_attributes: &python(
        "
        import ctypes
        os.setxattr(A, 'user.colour', b'red')
        c = ctypes.CDLL(None)
        print(c.getxattr(b'a.txt', b'user.colour', None, 0), c.listxattr(b'a.txt', None, 0))"
    ),
    rename_without_replacing: &python(
        "
        attempt(renameat2, 'a.txt', 'b.txt', NOREPLACE)
        attempt(renameat2, 'a.txt', 'new.txt', NOREPLACE)
        print(A.exists(), Path('new.txt').read_text())"
    ),
    exchange: &python(
        "
        A.write_text('was a')
        attempt(renameat2, 'a.txt', 'b.txt', EXCHANGE)
        attempt(renameat2, 'a.txt', 'missing', EXCHANGE)
        attempt(renameat2, 'a.txt', 'src', EXCHANGE)
        print(os.listdir(A), Path('b.txt').read_text(), Path('src').read_text())"
    ),
    a_shared_mapping: &python(
        "
        with A.open('r+b') as file, mmap.mmap(file.fileno(), 0) as view:
            view[:3] = b'ROW'
            view.flush()
            os.pwrite(file.fileno(), b'TWO', 6)
            print(view[:12])
        print(A.read_text())"
    ),
    a_private_mapping: &python(
        "
        with A.open('r+b') as file, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE) as view:
            view[:3] = b'ROW'
            print(view[:12], A.read_text())"
    ),
    fsync: &python(
        "
        fd = os.open(A, os.O_WRONLY | os.O_APPEND)
        os.write(fd, b'x')
        attempt(os.fsync, fd)
        attempt(os.fdatasync, fd)
        attempt(os.fsync, os.open('src', os.O_RDONLY))"
    ),
    flock: "flock a.txt sh -c 'echo x > a.txt; flock -n a.txt true || echo held'
        flock -n a.txt echo free",
    record_locks: &python(
        "
        held = A.open('r+')
        fcntl.lockf(held, fcntl.LOCK_EX, 10)
        if os.fork() == 0:
            for start in 5, 10:
                attempt(fcntl.lockf, held, fcntl.LOCK_EX | fcntl.LOCK_NB, 10, start)
        else:
            os.wait()"
    ),
    listing_a_folder_while_emptying_it: &python(
        "
        os.mkdir('many')
        for n in range(400):
            Path(f'many/{n:0200}').touch()
        print(len([os.unlink(entry) for entry in os.scandir('many')]), os.listdir('many'))"
    ),
    working_in_a_renamed_folder: "cd src; mv ../src ../lib; echo x > new; ls . ../lib",
});

#[test]
fn files_show_the_inode_numbers_of_the_disk() {
    let c = Checkout::new();
    let script = "stat -c '%n %i' a.txt src src/c.txt";
    let on_disk = c.ok(HUMAN, script);
    c.mount();
    assert_eq!(c.ok(HUMAN, script), on_disk);
}

#[test]
fn attributes_reach_the_disk() {
    let c = Checkout::mounted();
    let set = "os.setxattr(A, 'user.colour', b'red'); A.chmod(0o640); os.utime(A, (7, 8))";
    c.ok(ALICE, python(set));
    c.unmount();
    let get = "print(os.getxattr(A, 'user.colour'), oct(A.stat().st_mode), A.stat().st_mtime)";
    assert_eq!(c.ok(HUMAN, python(get)), "b'red' 0o100640 8.0\n");
}

#[test]
fn a_write_through_a_mapping_is_a_landing() {
    let c = Checkout::alice_behind("");
    let edit = "
        with A.open('r+b') as file, mmap.mmap(file.fileno(), 0) as view:
            view[24:29] = b'ALICE'";
    c.ok(ALICE, python(edit));
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB")]));
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
}

#[test]
fn journaling_a_file_leaves_its_access_time() {
    let c = Checkout::mounted();
    c.ok(ALICE, "touch -a -d @100000000 a.txt; echo more >> a.txt");
    c.unmount();
    assert_eq!(c.ok(HUMAN, "stat -c %X a.txt"), "100000000\n");
}
