//! Whatever ends a run or keeps one from starting, the work stays.

use super::*;

#[track_caller]
fn fails_in_one_line(c: &Checkout, command: &str, words: &[&str]) {
    let said = c.run(HUMAN, command).exits(1).said();
    assert_eq!(said.lines().count(), 1, "{said}");
    assert_mentions(&said, words);
}

#[track_caller]
fn await_end(c: &Checkout) {
    eventually("the view has ended", || summary(c)["running"] == false);
}

#[test]
fn a_kill_loses_nothing_and_the_same_command_takes_it_up() {
    let c = beside_bob();
    let work = "sed -i 5cERIN a.txt; git commit -qam mine; echo stashed >> b.txt; git stash -q; rm -r src; \
                mkdir build; echo notes > build/notes; exec 3> half; echo half >&3; touch .git/index.lock; pause";
    drop(c.paused(HUMAN, apart(ERIN, work)));
    await_end(&c);
    assert_eq!(diffed_files(&c), ["a.txt", "half", "src/c.txt"]);
    let shown = erin(&c, "git log -1 --format=%s; git stash pop -q; git status -s; cat half build/notes a.txt");
    assert_eq!(shown, format!("mine\n M b.txt\n D src/c.txt\n?? half\nhalf\nnotes\n{}", text(&[(5, "ERIN")])));
}

#[test]
fn it_outlasts_a_reboot_and_the_pruning_of_its_base() {
    let c = Checkout::mounted();
    c.ok(HUMAN, "git branch gone $(git commit-tree -m side -p HEAD HEAD^{tree})");
    let job = c.paused(HUMAN, apart("erin --base gone", "sed -i 5cERIN a.txt; pause"));
    drop(job);
    await_end(&c);
    c.kill_daemon_for_good();
    c.mount();
    c.ok(HUMAN, "git branch -qD gone; git reflog expire --expire=now --all; git gc -q --prune=now");
    let run = c.run(HUMAN, apart(ERIN, "git log -1 --format=%s; cat a.txt")).exits(0);
    assert_eq!(run.stdout, format!("side\n{}", text(&[(5, "ERIN")])));
    assert_mentions(&run.stderr, &["gone is gone"]);
}

#[test]
fn it_runs_on_through_a_restart_an_unmount_and_a_new_mount() {
    let c = beside_bob();
    // The view follows a change of the mount a moment after it is made.
    let step = |state: &str| {
        format!(
            "pause; until ortak status 2>&1 | grep -q 'is {state}'; do sleep 0.05; done; echo {state} >> b.txt; ortak publish"
        )
    };
    let mut job = c.paused(HUMAN, apart(ERIN, &[step("mounted"), step("not mounted"), step("mounted")].join("; ")));
    c.ok(HUMAN, "ortak restart");
    job.resume();
    job.await_pause();
    c.outside("ortak unmount $root --no-publish").exits(0);
    assert_mentions(&c.ok(HUMAN, "ortak diff erin"), &["+mounted"]);
    job.resume();
    job.await_pause();
    c.mount();
    job.finish().exits(0);
    assert_eq!(c.on_branch("task/erin", "b.txt"), text(&[]) + "mounted\nnot mounted\nmounted\n");
}

#[test]
fn an_unmount_names_it_and_does_not_publish_it() {
    let c = beside_bob();
    erin(&c, "sed -i 5cERIN a.txt");
    assert_mentions(&c.unmount_and_publish(), &["erin's work apart is kept", "ortak publish erin"]);
    assert_eq!(c.branches(), ["main", "task/bob"]);
    assert_eq!(erin(&c, "cat a.txt"), text(&[(5, "ERIN")]));
}

#[test]
fn a_sync_leaves_a_running_view_alone_and_the_next_run_is_on_the_new_head() {
    let c = Checkout::new().shared("");
    let work = "sed -i 5cERIN a.txt; rm -r src; echo new > staged; git add staged; pause; cat a.txt; ls b.txt";
    let job = c.paused(HUMAN, apart(ERIN, work));
    c.colleague(
        "sed -i 30cMATE a.txt; git mv b.txt d.txt; echo up > src/up; git add .; git commit -qm up; git push -q",
    );
    c.ok(HUMAN, "ortak sync");
    assert_eq!(job.finish().exits(0).stdout, text(&[(5, "ERIN")]) + "b.txt\n");
    let both = text(&[(5, "ERIN"), (30, "MATE")]);
    assert_eq!(c.ok(HUMAN, "ortak try --session erin -- cat a.txt"), both);
    let shown = erin(&c, "git log -1 --format=%s; git status -s; echo * src/*; cat a.txt");
    assert_eq!(shown, format!("up\n M a.txt\n D src/c.txt\nA  staged\na.txt d.txt src staged src/up\n{both}"));
    assert_eq!(diffed_files(&c), ["a.txt", "src/c.txt", "staged"]);
}

#[test]
fn work_that_conflicts_with_the_new_head_stays_until_git_settles_it() {
    let c = Checkout::new().shared("");
    erin(&c, "sed -i 5cERIN a.txt; ortak publish; sed -i 9cMORE a.txt");
    c.colleague("sed -i 5cMATE a.txt b.txt; git commit -qam up; git push -q");
    c.ok(HUMAN, "ortak sync");
    let run = c.run(HUMAN, apart(ERIN, "cat a.txt")).exits(0);
    assert_eq!(run.stdout, text(&[(5, "ERIN"), (9, "MORE")]));
    assert_mentions(&run.stderr, &["conflicts with main in a.txt", "git rebase main"]);
    assert_eq!(c.ok(HUMAN, "ortak try --session erin -- cat a.txt"), run.stdout);
    erin(&c, "git commit -qam mine; git rebase -q -X theirs main; ortak publish --push");
    assert_eq!((diffed_files(&c), c.pull_request("task/erin")), (vec!["a.txt".into()], vec!["a.txt".into()]));
    assert_eq!(c.on_branch("task/erin", "a.txt"), run.stdout);
    c.ok(HUMAN, "git merge-base --is-ancestor main task/erin");
}

#[test]
fn a_move_that_was_cut_short_is_finished_by_the_next_run() {
    let c = Checkout::mounted();
    erin(&c, "sed -i 5cERIN a.txt");
    c.ok(HUMAN, "sed -i 30cPERSON a.txt; git commit -qam person");
    c.put("../failing/git", "#!/bin/sh\ncase $* in *checkout-index*) exit 1; esac; PATH=${PATH#*:} exec git \"$@\"\n");
    c.run(HUMAN, format!("chmod +x ../failing/git; PATH=${{PWD%/*}}/failing:$PATH {}", apart(ERIN, "true"))).exits(1);
    let diff = c.ok(HUMAN, "ortak diff erin");
    assert_mentions(&diff, &["+ERIN"]);
    assert_omits(&diff, &["PERSON"]);
    assert_eq!(erin(&c, "cat a.txt"), text(&[(5, "ERIN"), (30, "PERSON")]));
}

#[test]
fn a_build_of_the_checkout_between_two_runs_does_not_pass_for_its_own() {
    let c = Checkout::mounted();
    erin(&c, "sed -i 5cERIN a.txt");
    c.ok(HUMAN, "mkdir build; cp a.txt build/out");
    erin(&c, "! test build/out -nt a.txt");
}

#[test]
fn it_lasts_in_a_repository_with_a_reftable() {
    let c = Checkout::empty();
    if c.run(HUMAN, "git init -qb main --ref-format=reftable").code != 0 {
        // git has had reftables since 2.45.
        return;
    }
    c.commit("a.txt", text(&[]));
    erin(&c, "sed -i 5cERIN a.txt; git commit -qam mine");
    assert_eq!(erin(&c, "git log --format=%s; git status -s; ortak publish > /dev/null"), "mine\nfiles\n");
    assert_eq!(c.on_branch("task/erin", "a.txt"), text(&[(5, "ERIN")]));
}

#[test]
fn a_name_that_is_running_is_refused() {
    let c = Checkout::mounted();
    let job = c.paused(HUMAN, apart(ERIN, "sed -i 5cERIN a.txt; pause; cat a.txt"));
    let _bob = c.paused(HUMAN, "ortak run bob -- sh -c 'echo paused; read _'");
    for command in [apart(ERIN, "rm a.txt"), "ortak run erin -- true".into(), apart(BOB, "true")] {
        fails_in_one_line(&c, &command, &["is already running"]);
    }
    assert_eq!(job.finish().exits(0).stdout, text(&[(5, "ERIN")]));
    c.ok(HUMAN, format!("ortak run carol -- sh -c {}", quote(&(apart(CAROL, "true") + "; exit $?"))));
}

#[test]
fn a_missing_base_or_another_one_is_refused() {
    let c = Checkout::mounted();
    fails_in_one_line(&c, &apart("erin --base nowhere", "true"), &["nowhere", "names no commit"]);
    assert_eq!(c.json(HUMAN, "sessions"), json!([]));
    erin(&c, "sed -i 5cERIN a.txt");
    c.ok(HUMAN, "git branch release");
    fails_in_one_line(&c, &apart("erin --base nowhere", "true"), &["nowhere"]);
    fails_in_one_line(&c, &apart("erin --base release", "true"), &["has work apart on main"]);
    assert_eq!(erin(&c, "cat a.txt"), text(&[(5, "ERIN")]));
}

#[test]
fn a_full_disk_gets_one_line_and_loses_nothing() {
    let script = r#"mkdir -p ../stage && mount -t tmpfs -o size=24m small ../stage
        cp -r . ../stage/repo && cd ../stage/repo && export ORTAK_STATE_DIR=${PWD%/*}/state
        ortak run erin --apart -- sed -i 5cERIN a.txt && cd .
        exec 9> ../filler; cat /dev/zero >&9 2> /dev/null || :
        for name in erin frank; do ortak run $name --apart -- true 2>&1 || :; done
        ortak diff erin | grep ERIN
        : > /proc/self/fd/9
        ortak run erin --apart -- grep ERIN a.txt
        ortak unmount --no-publish > /dev/null
        exit"#;
    let namespaces = "unshare --mount --pid --fork --mount-proc";
    let said = Checkout::new().ok(HUMAN, format!("{} {namespaces} bash -ec {}", as_root(), quote(script)));
    let lines: Vec<_> = said.lines().collect();
    assert!(lines[..2].iter().all(|line| line.contains("is full")), "{said}");
    assert_eq!(lines[2..], ["+ERIN", "ERIN"]);
}
