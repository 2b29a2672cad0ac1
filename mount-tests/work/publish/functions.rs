//! Branches live whole lives at random on functions that look alike, and a model says what each file must hold.
//!
//! Nobody touches a function that another has changed since `HEAD`, so no branch depends on another and no sync has a
//! conflict. Each step is taken in two files at once, one with braces and one in Python. Where two functions come to one
//! place either may be first, so the model only holds the files to each order that they have once shown.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use crate::fixture::*;

const SESSIONS: [&str; 3] = [ALICE, BOB, CAROL];
/// The colleague, who commits straight to upstream's `main`.
const MATE: &str = "mate";
const FILES: [(&str, Style); 2] = [("cases.rs", Style::Braces), ("cases.py", Style::Indented)];
const TOP: &str = "start()\n\n";
const END: &str = "finish()\n";

#[derive(Debug, Clone, Copy)]
enum Edit {
    Add,
    Remove,
    ChangeValue,
    ToggleGuard,
}

#[derive(Debug, Clone, Copy)]
enum Action {
    Own(Edit),
    Upstream(Edit),
    Park,
    Unpark,
    Publish,
    Squash,
    Merge,
    Sync,
    CommitAnotherFile,
    CommitEverything,
    ResetToBranch,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Body {
    has_guard: bool,
    value: usize,
}

type Functions = BTreeMap<String, Body>;

/// How far a change has come. It leaves the model's list when it reaches `HEAD`.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Parked,
    Unpublished,
    Published,
    Upstream,
}

#[derive(Debug)]
struct Change {
    owner: &'static str,
    stage: Stage,
    name: String,
    /// `None` removes the function.
    body: Option<Body>,
}

struct Model {
    head: Functions,
    changes: Vec<Change>,
}

impl Model {
    fn head_with(&self, is_taken: impl Fn(&Change) -> bool) -> Functions {
        let mut functions = self.head.clone();
        for change in self.changes.iter().filter(|change| is_taken(change)) {
            match change.body {
                Some(body) => functions.insert(change.name.clone(), body),
                None => functions.remove(&change.name),
            };
        }
        functions
    }

    fn checkout(&self) -> Functions {
        self.head_with(|change| change.owner != MATE && change.stage != Stage::Parked)
    }

    fn upstream(&self) -> Functions {
        self.head_with(|change| change.stage == Stage::Upstream)
    }

    fn branch(&self, session: &str) -> Functions {
        self.head_with(|change| change.owner == session && matches!(change.stage, Stage::Published | Stage::Upstream))
    }

    fn has(&self, session: &str, stage: Stage) -> bool {
        self.changes.iter().any(|change| change.owner == session && change.stage == stage)
    }

    fn advance(&mut self, session: &str, from: Stage, to: Stage) {
        for change in &mut self.changes {
            if change.owner == session && change.stage == from {
                change.stage = to;
            }
        }
    }

    fn move_head_to_upstream(&mut self) {
        self.head = self.upstream();
        self.changes.retain(|change| change.stage != Stage::Upstream);
    }

    fn may_touch(&self, session: &str, name: &str) -> bool {
        let mut changes = self.changes.iter().filter(|change| change.name == name);
        changes.all(|change| change.owner == session && change.stage != Stage::Parked)
    }
}

fn render(style: Style, order: &[&str], functions: &Functions) -> String {
    let mut text = TOP.to_owned();
    for &name in order {
        if let Some(body) = functions.get(name) {
            text += &style.function(name, body.has_guard, body.value);
        }
    }
    text + END
}

/// Whether the text is these functions, each whole and once, in any order.
fn holds(style: Style, text: &str, functions: &Functions) -> bool {
    let order = style.names_in(text);
    let mut sorted = order.clone();
    sorted.sort_unstable();
    sorted.iter().eq(functions.keys()) && text == render(style, &order, functions)
}

struct Life {
    c: Checkout,
    model: Model,
    /// A file, and two functions that have stood in it in this order.
    orders: BTreeSet<(&'static str, String, String)>,
    /// How many steps have been taken.
    serial: usize,
}

impl Life {
    fn new() -> Self {
        let names = ["first", "second", "third", "fourth"];
        let mut head = Functions::new();
        for (index, name) in names.into_iter().enumerate() {
            head.insert(name.to_owned(), Body { has_guard: index < 2, value: 0 });
        }
        let c = Checkout::new();
        for (path, style) in FILES {
            c.commit(path, render(style, &names, &head));
        }
        let model = Model { head, changes: Vec::new() };
        Self { c: c.shared(STALE_ONLY), model, orders: BTreeSet::new(), serial: 0 }
    }

    fn run(&self, session: &str, script: &str) {
        println!("{session}: {script}");
        print!("{}", self.c.ok(session, script));
    }

    /// Both files, by a command such as `cat ` that takes a path at its end.
    fn texts(&self, reader: &str) -> Vec<String> {
        let commands = FILES.map(|(path, _)| format!("{reader}{path}"));
        let output = self.c.ok("onlooker", commands.join(r"; printf '\0'; "));
        output.split('\0').map(String::from).collect()
    }

    fn check(&mut self, reader: &str, expected: &Functions) {
        for ((path, style), text) in FILES.into_iter().zip(self.texts(reader)) {
            assert!(holds(style, &text, expected), "`{reader}{path}` should give {expected:?}, and gives:\n{text}");
            let names = style.names_in(&text);
            for (index, &above) in names.iter().enumerate() {
                for &below in &names[index + 1..] {
                    let has_swapped = self.orders.contains(&(path, below.to_owned(), above.to_owned()));
                    assert!(!has_swapped, "{above} has moved above {below} in `{reader}{path}`:\n{text}");
                    self.orders.insert((path, above.to_owned(), below.to_owned()));
                }
            }
        }
    }

    fn take(&mut self, (session, action, number): (&'static str, Action, usize)) {
        self.serial += 1;
        match action {
            Action::Own(edit) => self.edit(session, edit, number),
            Action::Upstream(edit) => self.edit(MATE, edit, number),
            Action::Park => self.park(session),
            Action::Unpark => self.unpark(session),
            Action::Publish => self.publish(session),
            Action::Squash => self.merge(session, "--squash", number),
            Action::Merge => self.merge(session, "--no-ff --no-commit", number),
            Action::Sync => self.sync(),
            Action::CommitAnotherFile => {
                self.sync();
                self.run(HUMAN, "echo more >> b.txt; git commit -qm more b.txt; git push -q");
            }
            Action::CommitEverything => self.commit_everything(),
            Action::ResetToBranch => self.reset_to_branch(session),
        }
        self.check("cat ", &self.model.checkout());
    }

    fn edit(&mut self, owner: &'static str, edit: Edit, number: usize) {
        let mut functions = if owner == MATE { self.model.upstream() } else { self.model.checkout() };
        let Some((name, body)) = self.choose(owner, edit, number, &functions) else { return };
        println!("{owner}: {edit:?} {name}, number {number}: {body:?}");
        match body {
            Some(body) => functions.insert(name.clone(), body),
            None => functions.remove(&name),
        };
        let reader = if owner == MATE { "git -C ../origin show main:" } else { "cat " };
        let mut script = String::new();
        for ((path, style), text) in FILES.into_iter().zip(self.texts(reader)) {
            let mut order = style.names_in(&text);
            if let Edit::Add = edit {
                order.insert(number % (order.len() + 1), &name);
            }
            self.c.put(&format!("../{path}"), render(style, &order, &functions));
            script += &format!("cat {path}; cp ../{path} {path}; ");
        }
        if owner == MATE {
            self.c.colleague(script + "git commit -qam mate; git push -q");
        } else {
            self.c.ok(owner, script);
        }
        let stage = if owner == MATE { Stage::Upstream } else { Stage::Unpublished };
        self.model.changes.push(Change { owner, stage, name, body });
    }

    /// The function to edit and its new body, if there is one that this writer may touch.
    fn choose(&self, owner: &str, edit: Edit, number: usize, functions: &Functions) -> Option<(String, Option<Body>)> {
        if let Edit::Add = edit {
            return Some((format!("{owner}_{}", self.serial), Some(Body { has_guard: number >= 30, value: 0 })));
        }
        let free: Vec<_> = functions.iter().filter(|(name, _)| self.model.may_touch(owner, name)).collect();
        let (name, &old) = free[number.checked_rem(free.len())?];
        let body = match edit {
            Edit::ChangeValue => Some(Body { value: (old.value + 1) % 3, ..old }),
            Edit::ToggleGuard => Some(Body { has_guard: !old.has_guard, ..old }),
            Edit::Add | Edit::Remove => None,
        };
        Some((name.clone(), body))
    }

    fn park(&mut self, session: &str) {
        if self.model.has(session, Stage::Parked) {
            return;
        }
        let before = self.model.checkout();
        self.model.advance(session, Stage::Unpublished, Stage::Parked);
        if self.model.checkout() == before {
            self.model.advance(session, Stage::Parked, Stage::Unpublished);
        } else {
            self.run(session, "ortak park");
        }
    }

    fn unpark(&mut self, session: &str) {
        if self.model.has(session, Stage::Parked) {
            self.run(session, "ortak unpark");
            self.model.advance(session, Stage::Parked, Stage::Unpublished);
        }
    }

    fn publish(&mut self, session: &str) {
        self.run(session, "ortak publish --push");
        self.model.advance(session, Stage::Unpublished, Stage::Published);
        let branch = format!("task/{session}");
        let rows = self.c.json(HUMAN, "branches");
        let is_open = rows.as_array().unwrap().iter().any(|row| row["branch"] == branch && row["state"] != "merged");
        let holder = if is_open { &branch } else { "origin/main" };
        // A branch is on its base as upstream has it, unless git can't merge the two before a sync.
        let is_up_to_date = self.c.run(HUMAN, format!("git merge-base --is-ancestor origin/main {holder}")).code == 0;
        let expected = if is_up_to_date { self.merged_with(session) } else { self.model.branch(session) };
        self.check(&format!("git show {holder}:"), &expected);
    }

    /// Whether the session's branch has anything that upstream lacks.
    fn has_news(&self, session: &str) -> bool {
        self.merged_with(session) != self.model.upstream()
    }

    fn merged_with(&self, session: &str) -> Functions {
        self.model.head_with(|change| {
            change.stage == Stage::Upstream || (change.owner == session && change.stage == Stage::Published)
        })
    }

    /// A branch that is behind is merged as it is where git gets that right, and is brought up to date otherwise.
    fn merge(&mut self, session: &str, options: &str, number: usize) {
        if !self.model.has(session, Stage::Published) {
            self.publish(session);
        }
        if !self.has_news(session) {
            return;
        }
        let merge = format!("git merge -q {options} origin/task/{session}");
        self.c.colleague(format!("{merge} || :"));
        let expected = self.merged_with(session);
        let mut texts = FILES.into_iter().zip(self.texts("cat ../mate/"));
        if !texts.all(|((_, style), text)| holds(style, &text, &expected)) {
            self.sync();
            self.publish(session);
            if !self.has_news(session) {
                return;
            }
            self.c.colleague(&merge);
        }
        let deletion = if number.is_multiple_of(2) { format!(":task/{session}") } else { String::new() };
        println!("{MATE}: {merge}");
        self.run(HUMAN, &format!("cd ../mate; git commit -qm merged; git push -q origin main {deletion}"));
        self.model.advance(session, Stage::Published, Stage::Upstream);
        self.check("git -C ../origin show main:", &self.model.upstream());
    }

    fn sync(&mut self) {
        self.run(HUMAN, "ortak sync");
        self.model.move_head_to_upstream();
        self.check("cat ", &self.model.checkout());
    }

    fn commit_everything(&mut self) {
        self.sync();
        if SESSIONS.iter().any(|session| self.model.has(session, Stage::Published)) {
            return;
        }
        self.run(HUMAN, "git commit -qam everything --allow-empty; git push -q");
        for session in SESSIONS {
            self.model.advance(session, Stage::Unpublished, Stage::Upstream);
        }
        self.model.move_head_to_upstream();
    }

    /// `HEAD` gains one session's work with no sync, and no file is written.
    fn reset_to_branch(&mut self, session: &str) {
        self.sync();
        self.publish(session);
        if self.has_news(session) {
            self.run(HUMAN, &format!("git reset -q task/{session}; git push -q"));
            self.model.advance(session, Stage::Published, Stage::Upstream);
            self.model.move_head_to_upstream();
        }
    }

    /// All work goes upstream, which must then hold just what the checkout does.
    fn end(&mut self) {
        for session in SESSIONS {
            self.unpark(session);
            self.publish(session);
        }
        for session in SESSIONS {
            self.merge(session, "--squash", 0);
        }
        self.sync();
        assert_eq!(self.c.ok(HUMAN, "git diff HEAD"), "");
    }
}

#[test]
fn each_branch_and_the_checkout_hold_their_functions_whole() {
    let weighted = [
        (6, Action::Own(Edit::Add)),
        (3, Action::Own(Edit::Remove)),
        (2, Action::Own(Edit::ChangeValue)),
        (2, Action::Own(Edit::ToggleGuard)),
        (2, Action::Upstream(Edit::Add)),
        (1, Action::Upstream(Edit::Remove)),
        (1, Action::Upstream(Edit::ChangeValue)),
        (1, Action::Upstream(Edit::ToggleGuard)),
        (2, Action::Park),
        (2, Action::Unpark),
        (3, Action::Publish),
        (1, Action::Squash),
        (1, Action::Merge),
        (3, Action::Sync),
        (1, Action::CommitAnotherFile),
        (1, Action::CommitEverything),
        (1, Action::ResetToBranch),
    ];
    let actions: Vec<_> = weighted.into_iter().flat_map(|(weight, action)| vec![action; weight]).collect();
    let step = (prop::sample::select(&SESSIONS[..]), prop::sample::select(actions), 0..60_usize);
    for_random_steps(step, 6, |steps| {
        println!("A new life begins.");
        let mut life = Life::new();
        for &step in steps {
            life.take(step);
        }
        life.end();
    });
}
