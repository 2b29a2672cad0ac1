//! Everyday tools work on the mount.

use crate::fixture::*;

fn prints((script, expected): (&str, &str)) {
    assert_eq!(Checkout::mounted().ok(ALICE, script), expected);
}

cases!(prints {
    git: (
        "echo x >> a.txt; git status --porcelain; git commit -qam x; git gc -q
        git fsck --strict; git status --porcelain; git rev-list --count HEAD",
        " M a.txt\n2\n"
    ),
    a_compiler: (
        r#"echo 'int puts(const char *); int main(void) { puts("hi"); }' > m.c; mkdir build
        for out in build/m ./m ./m; do cc m.c -o $out; $out; done"#,
        "hi\nhi\nhi\n"
    ),
    a_new_script: (r"printf '#!/bin/sh\necho hi\n' > s; chmod +x s; ./s", "hi\n"),
    tar: (
        "tar cf ../src.tar src; mkdir copy; tar xpf ../src.tar -C copy
        tar df ../src.tar -C copy; ls copy/src",
        "c.txt\n"
    ),
    ripgrep: ("rg --sort path -l 'row 40' .", "./a.txt\n./b.txt\n./src/c.txt\n"),
    a_large_copy: (
        "head -c 40M /dev/urandom > ../large; mkdir build; cp ../large build/; cp build/large .
        cmp ../large large; echo same",
        "same\n"
    ),
    a_large_folder: (
        "mkdir build; cd build; seq 30000 | xargs touch; ls | sort -u | wc -l
        cd ..; rm -r build; ls",
        "30000\na.txt\nb.txt\nsrc\n"
    ),
});

fn a_watcher_sees_the_finished_file(save: &str) {
    let c = Checkout::alice_behind("");
    let watch = r#"node -e '
        fs.watch(".", () => /ALICE[^]*row 40/.test(fs.readFileSync("a.txt")) && process.exit(0))
        console.log("paused")'"#;
    let watcher = c.paused(HUMAN, watch);
    c.ok(BOB, "sed '5c ALICE' a.txt > ../both");
    c.ok(HUMAN, save);
    watcher.finish().exits(0);
}

cases!(a_watcher_sees_the_finished_file {
    uncontested: "ORTAK_SESSION=bob cp ../both a.txt",
    contested: "export ORTAK_SESSION=alice; wc a.txt; cp ../both a.txt",
    renamed_into_place: "ORTAK_SESSION=alice sed -i '5c ALICE' a.txt",
});

#[test]
fn tail_follows_a_growing_file() {
    let c = Checkout::mounted();
    let mut follower = c.start(HUMAN, "exec tail -f a.txt");
    // The follower's output stands in for a `pause`.
    for session in [ALICE, BOB] {
        c.ok(session, "echo paused >> a.txt");
        follower.await_pause();
    }
    assert!(follower.is_running());
}
