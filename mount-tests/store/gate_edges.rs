//! Files that leave the gate or come into it do so with notice, and bring no secret along.

use crate::fixture::*;

const ENV: &str = "MODE=dev\nKEY=invented-SECRET-1\n";

fn with_secrets() -> Checkout {
    let c = Checkout::new();
    c.commit(".gitignore", "build/\n.env\n/private/\n/src/local.json\n*.tmp\n");
    for path in [".env", "private/key", "src/local.json"] {
        c.put(path, ENV);
    }
    c.mount();
    c
}

fn assert_no_secret_is_stored(c: &Checkout) {
    assert_omits(&c.ok(BOB, "ortak log -p; git log -p --all"), &["SECRET"]);
}

fn work_that_leaves_is_told_kept_and_named(command: &str) {
    let c = Checkout::mounted();
    c.ok(BOB, "mkdir app; echo BOB > app/main.py");
    c.ok(ALICE, command);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["app/main.py", "left the gate"]);
    c.ok(ALICE, "git status; git add b.txt; echo ALICE > app/main.py");
    let inbox = c.ok(BOB, "ortak inbox");
    assert_mentions(&inbox, &["alice changed", "ortak restore app/main.py"]);
    assert_omits(&inbox, &["left the gate"]);
    assert_eq!(c.ok(BOB, "ortak restore app/main.py > /dev/null; cat app/main.py"), "BOB\n");
    assert_mentions(&c.ok(BOB, "ortak publish"), &["Left out", "app/main.py"]);
}

cases!(work_that_leaves_is_told_kept_and_named {
    ignored: "echo app/ >> .gitignore",
    excluded: "echo app/ >> .git/info/exclude",
    nested: "git -C app init -q",
});

#[test]
fn work_is_back_in_the_gate_when_the_rule_goes() {
    let c = Checkout::mounted();
    c.ok(BOB, "echo BOB > new.txt");
    c.ok(ALICE, "echo new.txt >> .gitignore; ortak status; git restore .gitignore");
    c.ok(BOB, "ortak publish");
    assert_eq!(c.changed_on("task/bob"), ["new.txt"]);
}

#[test]
fn work_in_a_nested_repository_is_named() {
    let c = Checkout::mounted();
    c.ok(
        ALICE,
        "echo x >> a.txt; git init -q shop; echo x > shop/main.py; git init -q build/ignored; echo x > build/ignored/f",
    );
    let said = c.ok(ALICE, "ortak publish");
    assert_mentions(&said, &["shop (alice): a repository of its own"]);
    assert_omits(&(said + &c.ok(BOB, "echo y >> b.txt; ortak publish | grep -c shop || :")), &["ignored", "\n1\n"]);
    assert_mentions(&c.unmount_and_publish(), &["shop (alice)"]);
}

fn a_copy_stays_out_until_it_is_added((command, path): (&str, &str)) {
    let c = with_secrets();
    c.ok(ALICE, format!("{command}; echo MORE=1 >> {path}; echo ALICE >> a.txt; ortak status"));
    c.crash();
    assert_mentions(&c.ok(ALICE, "ortak publish"), &[&format!("git add {path}")]);
    assert_mentions(&c.unmount_and_publish(), &[path]);
    c.mount();
    assert_no_secret_is_stored(&c);

    c.ok(ALICE, format!("git add {path}; ortak publish"));
    assert_eq!(Some(c.on_branch("task/alice", path)), c.bytes(path));
}

cases!(a_copy_stays_out_until_it_is_added {
    sed_backup: ("sed -i.bak s/dev/test/ .env", ".env.bak"),
    copied: ("cp .env env.old", "env.old"),
    redirected: ("cat .env > env.old", "env.old"),
    appended: ("touch env.old; cat .env >> env.old", "env.old"),
    under_a_heading: ("{ echo '# old'; cat .env; } > env.old", "env.old"),
    filtered: ("grep KEY .env > env.old", "env.old"),
    through_a_temporary_file: ("cp .env x.tmp; mv x.tmp env.old", "env.old"),
    copied_twice: ("cp .env one; sed -i s/dev/test/ one; cp one two; rm one", "two"),
    reworded: ("sed 's/^/export /' .env | tr = : > env.sh", "env.sh"),
    reworded_late: ("sed 's/^/export /' .env | (sleep .3; tr = : > env.sh)", "env.sh"),
    reworded_in_stages: ("base64 .env | rev | (sleep .3; tee env.sh)", "env.sh"),
    reworded_by_dash: ("dash -c 'base64 .env | rev | (sleep .3; cat > env.sh)'", "env.sh"),
    reworded_from_its_input: ("base64 < .env > env.sh", "env.sh"),
    given_its_input_last: ("base64 > env.sh < .env", "env.sh"),
    piped_from_its_input: ("base64 < .env | (sleep .3; cat > env.sh)", "env.sh"),
    archived: ("tar cf backup.tar .env", "backup.tar"),
    compressed: ("gzip -k .env", ".env.gz"),
    swept_into_the_index: ("cp .env env.old; git add -A; git add .", "env.old"),
    swept_with_its_folder: ("cp .env src/env.old; git add src", "src/env.old"),
    swept_and_unstaged: ("sed -i /env/d .gitignore; git add -A; git reset -q", ".env"),
    moved: ("mv .env env.old", "env.old"),
    linked: ("ln .env env.old", "env.old"),
    with_its_ignored_folder: ("mv private public", "public/key"),
    with_a_tracked_folder: ("mv src lib", "lib/local.json"),
    copied_with_its_folder: ("cp -r private public", "public/key"),
    deleted_and_restored: ("cp .env env.old; setsid -w rm env.old; ortak restore env.old", "env.old"),
    its_rule_removed: ("sed -i /env/d .gitignore", ".env"),
    its_folders_rule_removed: ("sed -i /private/d .gitignore", "private/key"),
    its_rule_overruled: ("echo '!.env' >> .gitignore", ".env"),
});

#[test]
fn a_pipeline_that_outlasts_its_daemon_lets_nothing_in() {
    let c = with_secrets();
    let job = c.paused(ALICE, "exec 3<&0; base64 .env | { x=$(cat); pause <&3; echo $x > env.sh; }");
    c.crash();
    job.finish().exits(0);
    assert_mentions(&c.ok(ALICE, "ortak publish"), &["git add env.sh"]);
}

#[test]
fn a_rule_that_is_gone_for_a_moment_lets_nothing_in() {
    let c = with_secrets();
    c.ok(ALICE, ": > .gitignore; echo X=1 >> .env; sed -i s/dev/test/ private/key; git restore .gitignore");
    assert_omits(&c.ok(ALICE, "ortak publish"), &[".env", "private"]);
    assert_no_secret_is_stored(&c);
}

#[test]
fn a_rule_that_goes_while_unmounted_lets_nothing_in() {
    let c = with_secrets();
    c.unmount();
    c.ok(HUMAN, "sed -i '/env/d; /private/d' .gitignore");
    c.mount();
    c.ok(ALICE, "echo new > private/new.txt");
    assert_mentions(&c.ok(ALICE, "ortak publish"), &["git add .env", "git add private/key"]);
    assert_eq!(c.changed_on("task/alice"), ["private/new.txt"]);
    assert_no_secret_is_stored(&c);
}

fn an_ordinary_new_file(command: &str) {
    let c = with_secrets();
    c.ok(HUMAN, "mkdir build node_modules; echo 'built from the sources' | tee build/made > node_modules/got");
    c.ok(ALICE, format!("cat .env; {command}; ortak publish"));
    assert_eq!(c.changed_on("task/alice"), ["new.txt"]);
}

cases!(an_ordinary_new_file {
    written_after_a_secret_was_read: "printf 'MODE=dev\\nKEY=\\n' > new.txt",
    a_temporary_file_moved: "echo 'just written by this command' > x.tmp; mv x.tmp new.txt",
    a_temporary_file_copied: "echo 'just written by this command' > x.tmp; cp x.tmp new.txt",
    moved_from_a_build: "mv build/made new.txt",
    copied_from_a_build: "cp build/made new.txt",
    copied_from_a_dependency: "cp node_modules/got new.txt",
    written_after_a_search: "grep -c KEY .env; sed 1d b.txt > new.txt",
    written_by_another_pipeline: "cat .env | wc -l; echo other | cat > new.txt",
    written_with_its_variables: "export $(cat .env | xargs); . ./.env; sed 1d b.txt > new.txt",
    where_a_copy_was: "cp .env new.txt; rm new.txt; echo other > new.txt",
});

#[test]
fn unstaging_withholds_a_file_again_and_an_add_with_no_mount_counts() {
    let c = with_secrets();
    c.ok(ALICE, "cp .env one; cp -r private two; git add one; git reset -q");
    assert_mentions(&c.ok(ALICE, "ortak publish"), &["Nothing was published", "git add one"]);
    c.ok(ALICE, "git add two");
    c.unmount();
    c.ok(HUMAN, "git add one; ortak publish alice");
    assert_eq!(c.changed_on("task/alice"), ["one", "two/key"]);
}

#[test]
fn a_rule_that_is_written_in_place_counts_at_once() {
    let c = Checkout::mounted();
    c.ok(ALICE, "mkdir w; echo w >> .git/info/exclude; echo x > w/new");
    assert_eq!(c.landings(), [""; 0]);
}

fn whoever_removes_work_outside_the_gate_is_named(command: &str) {
    let c = Checkout::mounted();
    c.ok(BOB, "mkdir w; echo BOB > w/n");
    c.ok(ALICE, format!("echo '*' > w/.gitignore; {command}"));
    assert_eq!(c.authors("w/n"), [BOB, ALICE]);
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["alice", "w/n"]);
    assert_omits(&c.ok(HUMAN, "ortak log"), &["unknown"]);
}

cases!(whoever_removes_work_outside_the_gate_is_named { deleted: "rm w/n", moved: "mv w .pytest_cache" });
