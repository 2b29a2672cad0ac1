//! A commit from elsewhere whose paths git would never check out.

use crate::fixture::*;

/// The colleague pushes, on top of a branch, a harmless file and `marker` inside these folders. No `git add` would
/// make such a tree. With `link`, the outermost name is also a symlink to `.git`.
fn push_marker(c: &Checkout, branch: &str, folders: &str, link: bool) {
    let inward: Vec<_> = folders.rsplit('/').map(quote).collect();
    let mut script =
        r"blob=$(echo harmless | git hash-object -w --stdin); entry=$(printf '100755 blob %s\tmarker' $blob)
        for name in NAMES; do entry=$(printf '040000 tree %s\t%s' $(git mktree <<<$entry) $name); done"
            .to_owned();
    script = script.replace("NAMES", &inward.join(" "));
    let link =
        if link { r"printf '120000 blob %s\t%s\n' $(printf .git | git hash-object -w --stdin) $name" } else { ":" };
    c.colleague(format!(
        r"{script}
        tree=$({{ git ls-tree origin/{branch}; cat <<<$entry; printf '100644 blob %s\tharmless\n' $blob; {link}; }} | git mktree)
        git push -q origin $(git commit-tree $tree -p origin/{branch} -m suggestion):refs/heads/{branch}"
    ));
}

fn is_refused_whole((folders, link): (&str, bool)) {
    let c = Checkout::new().shared("");
    c.ok(BOB, "sed -i '5c BOB' a.txt; ortak publish --push");
    let tips = "git rev-parse HEAD task/bob";
    let before = (c.state(), c.ok(HUMAN, tips));
    push_marker(&c, "task/bob", folders, link);
    push_marker(&c, "main", folders, link);
    for command in ["ortak publish --push", "ortak sync"] {
        assert_mentions(&c.run(BOB, command).fails().stderr, &["was refused", &format!("{folders}/marker")]);
    }
    c.ok(CAROL, "echo carol >> b.txt");
    let view = c.run(CAROL, "ortak publish --base origin/main --try 'touch ../ran'").fails();
    assert_mentions(&view.stderr, &[&format!("{folders}/marker")]);
    c.ok(CAROL, "sed -i '$d' b.txt");
    assert_eq!((c.state(), c.ok(HUMAN, tips)), before);
    assert_eq!(c.ok(HUMAN, "find .. -name marker -o -name ran"), "");
}

cases!(is_refused_whole {
    hook: (".git/hooks", false),
    upper_case: (".GIT", false),
    nested: ("sub/.git", false),
    ortak: (".ortak", false),
    above: ("..", false),
    through_a_symlink: ("link/hooks", true),
});

#[test]
fn a_commit_writes_through_no_symlink_that_is_here() {
    let c = Checkout::new().shared("");
    c.ok(BOB, "sed -i '5c BOB' a.txt; ortak publish --push");
    c.ok(HUMAN, "ln -s .git link");
    c.pushes_to("task/bob", "mkdir -p link/hooks; echo x > link/hooks/marker");
    c.pushes_to("main", "mkdir -p link/hooks; echo x > link/hooks/marker");
    for command in ["ortak publish --push", "ortak sync"] {
        assert_mentions(&c.run(BOB, command).fails().stderr, &["link/hooks/marker"]);
    }
    c.ok(HUMAN, "test ! -e .git/hooks/marker");
}

#[test]
fn no_command_starts_a_history_in_a_private_folder() {
    let c = Checkout::mounted();
    c.ok(
        ALICE,
        "mkdir .GIT; echo x > .GIT/x; ortak try --keep -- sh -c 'echo x > .git/hooks/marker; mkdir .Git; touch .Git/x'",
    );
    for command in ["restore .git/config@0", "claim .git/config:1", "blame .git/config"] {
        c.run(ALICE, format!("ortak {command}")).fails();
    }
    c.ok(HUMAN, "test ! -e .git/hooks/marker; test ! -e .Git; test -s .git/config");
    assert_eq!(c.landings(), Vec::<String>::new());
}

#[test]
fn a_private_name_that_a_views_command_makes_is_named() {
    let c = Checkout::mounted();
    let make = "mkdir .GIT src/.git; touch .GIT/x src/.git/x; git status; echo x >> b.txt";
    for command in [format!("ortak try --keep -- sh -c '{make}'"), format!("ortak publish --run '{make}'")] {
        let said = c.run(ALICE, command).exits(0).said();
        assert_mentions(&said, &["made .GIT,", "made src/.git,"]);
        assert_omits(&said, &["made .git,"]);
    }
}
