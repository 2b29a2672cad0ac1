//! Branches live whole lives at random, and git is the oracle: merging every open branch must give the checkout.
//!
//! Each writer has its own places in the shared files, far enough apart for git, and its name in every line. In a
//! [`Style`] of code, each of those lines is the name of a function whose other lines repeat.

use proptest::prelude::*;

use crate::fixture::*;

const SESSIONS: [&str; 3] = [ALICE, BOB, CAROL];

#[derive(Debug, Clone, Copy)]
enum Action {
    Edit,
    OwnFile,
    Publish,
    Push,
    Review,
    Merge,
    Upstream,
    Sync,
    Rewind,
    Forward,
    Park,
    Unpark,
    Drop,
}

/// The lines with this name in them, each with its file.
fn lines_of(c: &Checkout, name: &str) -> String {
    c.ok("onlooker", format!("grep -r --exclude-dir=.git --exclude-dir=.ortak {name} . | sort"))
}

/// A command that refuses must say why, and change nothing.
fn attempt(c: &Checkout, session: &str, script: &str) -> bool {
    let (before, outcome) = (c.state(), c.run(session, script));
    println!("{session}: {script}\n{}", outcome.said());
    assert!(outcome.code == 0 || (outcome.code == 1 && outcome.stderr.contains("ortak: ") && c.state() == before));
    outcome.code == 0
}

fn take(c: &Checkout, style: Style, (session, action, number): (&str, Action, usize), serial: usize) {
    let (file, new, branch) = (format!("f{}", number % 2), format!("{session}-{serial}"), format!("task/{session}"));
    let run = |who: &str, script: &str| println!("{who}: {script}\n{}", c.ok(who, script));
    let colleague = |script: String| println!("mate: {script}\n{}", c.colleague(&script));
    let is_pushed = format!("git rev-parse -q --verify origin/{branch} || exit 0");
    match action {
        Action::Edit => {
            let edit = [format!("a {new}"), format!("{{n;/^{session}/c {new}\n}}"), format!("{{n;/^{session}/d}}")];
            let sed = style.sed(&format!("/^at {session}/{}", edit[number % 3]), &file);
            run(session, &format!("cat {file} > ../out; ortak catchup > ../out; {sed}"));
        }
        Action::OwnFile => {
            let change = [format!("echo {new} >> $f"), format!("mv $f own-{new}"), "rm $f".into()];
            let script = format!("f=$(ls | grep own-{session} | head -1); ortak catchup > ../out");
            run(
                session,
                &format!("{script}; if test \"$f\"; then {}; else echo {new} > own-{new}; fi", change[number % 3]),
            );
        }
        Action::Publish => run(session, "ortak publish"),
        Action::Push => run(session, "ortak publish --push"),
        Action::Review => {
            run(session, "ortak publish --push");
            let change = style.sed(&format!("/^review {session}/a {new}-reviewed"), &file) + "; git commit -qam review";
            let is_open = format!(
                "git merge-tree --write-tree main origin/{branch} | grep -qvx $(git rev-parse main^{{tree}}) || exit 0"
            );
            colleague(format!(
                "{is_pushed}; {is_open}; git checkout -qB {branch} origin/{branch}; {change}; git push -q origin {branch}"
            ));
        }
        Action::Merge => {
            let merge = ["git merge -qm merged", "git merge -q --squash"][number % 2];
            let delete = [":".to_owned(), format!("git push -q origin :{branch}")];
            let commit = "git diff --cached --quiet || git commit -qm squashed";
            colleague(format!(
                "{is_pushed}; {merge} origin/{branch} || exit 0; {commit}; git push -q; {}",
                delete[number / 2 % 2]
            ));
            if number % 5 > 0 {
                take(c, style, (session, Action::Sync, 0), serial);
            }
        }
        Action::Upstream => {
            colleague(style.sed(&format!("/^at mate/a mate-{serial}"), &file) + "; git commit -qam mate; git push -q")
        }
        Action::Sync => _ = attempt(c, HUMAN, "ortak sync") || attempt(c, HUMAN, "ortak sync --ours"),
        Action::Rewind => {
            let before = c.state();
            if attempt(c, session, "ortak rewind") && number % 2 == 0 && c.state() != before {
                run(session, "ortak rewind --forward");
                assert_eq!(c.state(), before);
            }
        }
        Action::Forward => _ = attempt(c, session, "ortak rewind --forward"),
        Action::Park => _ = attempt(c, session, "ortak park"),
        Action::Unpark => _ = attempt(c, session, "ortak unpark"),
        Action::Drop => {
            take(c, style, (session, Action::Sync, 0), serial);
            if attempt(c, session, &format!("ortak drop {session}")) {
                run(HUMAN, &format!("git push -q origin :{branch} 2> /dev/null || :"));
                assert_eq!(
                    lines_of(c, session).lines().count(),
                    c.ok(HUMAN, format!("git grep {session} HEAD")).lines().count()
                );
            }
        }
    }
}

cases!(merging_every_open_branch_gives_the_checkout {
    plain: Style::Plain,
    braces: Style::Braces,
    indented: Style::Indented,
});

fn merging_every_open_branch_gives_the_checkout(style: Style) {
    use Action::*;
    let actions = [
        Edit, Edit, Edit, Edit, Edit, Edit, OwnFile, OwnFile, Publish, Push, Push, Push, Review, Merge, Merge,
        Upstream, Sync, Rewind, Rewind, Forward, Park, Unpark, Drop,
    ];
    let step = (prop::sample::select(&SESSIONS[..]), prop::sample::select(actions.to_vec()), 0..60_usize);
    for_random_steps(step, 3, |steps| {
        let c = Checkout::new();
        let place =
            |name| style.dress(format!("at {name}\n{name}-base\n{0}review {name}\n{0}", "-\n--\n---\n").lines());
        c.put("f0", [ALICE, BOB, CAROL, "mate"].map(place).concat());
        c.commit("f1", [CAROL, "mate", ALICE, BOB].map(place).concat());
        let c = c.shared(STALE_ONLY);
        for (serial, &step) in steps.iter().enumerate() {
            let others = || SESSIONS.map(|other| if other == step.0 { String::new() } else { lines_of(&c, other) });
            let before = (!matches!(step.1, Sync | Merge | Drop)).then(others);
            take(&c, style, step, serial);
            assert!(before.is_none_or(|before| before == others()), "{step:?} changed another's lines");
        }
        take(&c, style, (HUMAN, Sync, 0), 0);
        for session in SESSIONS {
            take(&c, style, (session, Push, 0), 0);
        }
        let rows = c.json(HUMAN, "branches");
        let open = rows
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| !["merged", "dropped"].contains(&row["state"].as_str().unwrap()));
        let merges: String = open.map(|row| format!("git merge -qm all origin/{}; ", row["branch"])).collect();
        c.colleague(format!("{merges}diff -ru -x .git -x .ortak . ../repo"));
    });
}
