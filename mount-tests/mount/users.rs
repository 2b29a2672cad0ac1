//! A plain user needs no root, and nobody else gets in. Playing other users takes root, so these tests
//! use `sudo` where they don't have it.

use crate::fixture::*;

/// Runs a script as root in mount and pid namespaces of its own, from a copy of the scratch folder that
/// `nobody` owns. `as USER COMMAND` in it drops privileges. Everything goes with the namespaces.
fn among_users(script: &str) {
    let c = Checkout::new();
    let sudo = as_root();
    let whole = format!(
        r#"mkdir -p ../stage && mount -t tmpfs stage ../stage
        cp -aL . ../stage/repo && cp -a ../home ../stage && mkdir ../stage/bin && cp -L ../bin/ortak ../stage/bin
        mknod -m 666 ../stage/fuse c 10 229 && mount --bind ../stage/fuse /dev/fuse
        chown -R nobody: ../stage/repo ../stage/home && mount --bind ../stage /mnt
        export HOME=/mnt/home PATH=/mnt/bin:/usr/bin:/bin:/usr/sbin
        as() {{ setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups env -C /mnt/repo bash -ec "$2"; }}
        cannot() {{ if as "$@"; then echo "$1 could: $2"; exit 1; fi; }}
        cd /mnt
        {script}"#
    );
    c.ok(
        HUMAN,
        format!("{sudo} unshare --mount --pid --fork --mount-proc bash -ec {}", quote(&format!("{whole}\nexit"))),
    );
}

#[test]
fn a_plain_user_mounts_is_refused_and_publishes() {
    among_users(
        r#"as nobody 'ortak mount'
        as nobody "ORTAK_SESSION=bob sed -i '30c BOB' a.txt && chmod 0 b.txt && ORTAK_SESSION=bob rm -f b.txt"
        cannot nobody 'ORTAK_SESSION=alice bash -c "echo gone > a.txt"' 2> report
        grep -q '^+BOB' report
        cannot daemon 'cat a.txt'
        as nobody 'ortak unmount && cd . && git show task/bob:a.txt | grep -qx BOB && ortak show b.txt@0'"#,
    );
}

#[test]
fn under_allow_other_the_history_and_the_daemons_rights_stay_the_owners() {
    among_users(
        r#"chown -R root: repo home && chmod 1777 repo && ortak mount --allow-other repo
        echo secret > repo/private && chmod 600 repo/private
        as daemon 'cat a.txt > copy && test "$(stat -c %U copy)" = daemon'
        for attempt in 'cat private' 'echo x >> a.txt' 'rm -f a.txt' 'mv a.txt mine' 'chmod 666 a.txt' 'touch src/new' \
            'ortak show private' ': <> .ortak/control' 'cat .ortak/db.sqlite' 'ls .ortak/shadow/' 'ortak unmount'; do
            cannot daemon "$attempt"
        done
        ortak unmount repo"#,
    );
}

#[test]
fn a_cloned_dot_ortak_leads_nowhere() {
    for plant in [
        "ln -s ../outside .ortak",
        "mkdir .ortak && ln -s ../../outside/db .ortak/db.sqlite && ln -s ../../outside .ortak/shadow && ln -s ../../outside/ignore .ortak/.gitignore",
    ] {
        let c = Checkout::new();
        c.ok(HUMAN, format!("mkdir ../outside && {plant} && git add -f .ortak && git commit -qm plant"));
        if c.outside(r#"ortak mount "$root""#).code == 0 {
            c.ok(ALICE, "echo x >> a.txt && ortak log");
        }
        assert_eq!(c.ok(HUMAN, "ls -A ../outside"), "");
    }
}

#[test]
fn a_folder_swapped_for_a_symlink_never_leads_the_daemon_outside() {
    let c = Checkout::new();
    c.ok(HUMAN, "mkdir ../outside && echo secret > ../outside/c.txt");
    let mut beneath =
        c.paused(HUMAN, "pause; for _ in $(seq 300); do mv src real; ln -s ../outside src; rm src; mv real src; done");
    c.mount();
    // Through a descriptor, so that the kernel itself never follows the link.
    let mut writer =
        c.paused(ALICE, "cd src; pause; for _ in $(seq 600); do echo x >> c.txt || :; echo x > new || :; done");
    writer.resume();
    beneath.resume();
    beneath.finish().exits(0);
    writer.finish();
    assert_eq!(c.ok(HUMAN, "ls ../outside; cat ../outside/c.txt"), "c.txt\nsecret\n");
    assert_omits(&c.ok(HUMAN, "ortak log -p"), &["+secret"]);
}

#[test]
fn the_pages_ticket_is_of_no_use_to_another_user() {
    among_users(
        r#"printf '#!/bin/sh\necho "$1" > /mnt/home/new; mv /mnt/home/new /mnt/home/ticket; exit 1\n' > bin/xdg-open
        chmod +x bin/xdg-open
        as nobody 'exec ortak ui' > /dev/null 2>&1 &
        until test -e home/ticket; do sleep 0.05; done
        fetch="python3 -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])' $(cat home/ticket)"
        cannot daemon "$fetch" 2> answer
        grep -q 403 answer
        as nobody "$fetch""#,
    );
}

#[test]
fn a_plain_user_works_apart_through_a_new_mount() {
    among_users(
        r#"mkfifo -m 666 begun go
        inside='sed -i "5c ERIN" a.txt; echo > ../begun; read _ < ../go
            until ortak status 2>&1 | grep -q "is mounted"; do sleep 0.05; done
            git commit -qam mine; ortak publish --try "grep -q ERIN a.txt"; echo > ../begun; read _ < ../go; ! grep ERIN a.txt'
        export inside
        as nobody 'ortak run erin --apart -- bash -ec "$inside"' &
        read _ < begun; as nobody 'ortak unmount && cd . && ortak mount'; echo > go
        read _ < begun; as nobody 'git show task/erin:a.txt | grep -qx ERIN && ortak drop erin'; echo > go
        wait $!
        as nobody 'ortak unmount'"#,
    );
}
