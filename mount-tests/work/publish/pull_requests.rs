//! Several tasks go through reviews, merges and rejections at random, and git says what each pull request shows.
//!
//! The files are lists of functions whose lines repeat. Each change writes one **stamp**, such as `search_7_`, which
//! names its task. A change to another task's work has `over` in its stamp, and may ship with either of the two.

use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::fixture::*;

/// Each task, after its session.
const TASKS: [(&str, &str); 5] = [(ALICE, ALICE), (ALICE, "search"), (BOB, BOB), (BOB, "fix"), (CAROL, CAROL)];
const FILES: [&str; 2] = ["f0.rs", "f1.rs"];
const START: &str = "#[test]\n";
const GUARD: &str = "    if skip() {\n        return;\n    }\n";

#[derive(Debug, Clone, Copy)]
enum Action {
    Add,
    Edit,
    Remove,
    Publish,
    Review,
    Merge,
    Reject,
    DeleteBranch,
    Upstream,
    Sync,
    Remount,
}

struct Life {
    c: Checkout,
    serial: usize,
    /// The stamps that a publish or a reviewer has put on some branch.
    published: BTreeSet<String>,
}

fn function(stamp: &str, has_guard: bool) -> String {
    format!("{START}fn {stamp}() {{\n{}    check(0);\n}}\n\n", if has_guard { GUARD } else { "" })
}

fn functions(text: &str) -> Vec<String> {
    text.split(START).skip(1).map(|rest| format!("{START}{rest}")).collect()
}

fn stamps(text: &str) -> BTreeSet<String> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| word.ends_with('_')).map(String::from).collect()
}

fn task_of(stamp: &str) -> &str {
    stamp.split('_').next().unwrap()
}

fn is_well_formed(text: &str) -> bool {
    let is_whole = |function: &String| {
        let plain = function.replacen(GUARD, "", 1);
        let lines: Vec<_> = plain.lines().filter(|line| !line.starts_with("    note(")).collect();
        matches!(lines[..], [_, name, check, "}", ""] if name.starts_with("fn ") && check.starts_with("    check("))
    };
    text.starts_with(START) && functions(text).iter().all(is_whole)
}

impl Life {
    fn new() -> Self {
        let c = Checkout::new();
        for file in FILES {
            c.commit(
                file,
                (0..6).map(|number| function(&format!("base{number}"), number % 2 == 0)).collect::<String>(),
            );
        }
        Self { c: c.shared(STALE_ONLY), serial: 0, published: BTreeSet::new() }
    }

    fn run(&self, who: &str, script: &str) -> i32 {
        let outcome = self.c.run(who, script);
        println!("{who}: {script}\n{}", outcome.said());
        outcome.code
    }

    fn stamp(&mut self, task: &str) -> String {
        self.serial += 1;
        format!("{task}_{}_", self.serial)
    }

    /// Returns both files as the remote has them.
    fn on_remote(&self, branch: &str) -> String {
        self.c.ok(HUMAN, format!("git -C ../origin show {branch}:f0.rs {branch}:f1.rs"))
    }

    fn in_checkout(&self) -> String {
        self.c.ok("onlooker", "cat f0.rs f1.rs")
    }

    /// Returns each branch that is neither merged nor dropped, with what its pull request goes against.
    fn open_branches(&self) -> Vec<(String, String)> {
        let mut open = Vec::new();
        for row in self.c.json(HUMAN, "branches").as_array().unwrap() {
            if row["state"] != "merged" && row["state"] != "dropped" {
                let lowers = row["stacked_on"].as_array().unwrap().iter().map(|lower| lower.as_str().unwrap());
                let beneath = lowers.chain(["main"]).collect::<Vec<_>>().join(" ");
                open.push((row["branch"].as_str().unwrap().to_owned(), beneath));
            }
        }
        open
    }

    fn has_pull_request(&self, branch: &str) -> bool {
        let script = format!(
            "cd ../origin; test $(git merge-tree --write-tree main {branch} | head -1) != $(git rev-parse main^{{tree}})"
        );
        self.open_branches().iter().any(|(open, _)| open == branch) && self.c.run(HUMAN, script).code == 0
    }

    fn change(&mut self, (session, task): (&str, &str), action: Action, number: usize) {
        let file = FILES[number % 2];
        let mut all = functions(&self.c.ok(session, format!("ortak task {task} > ../out; cat {file}")));
        let committed = self.c.ok("onlooker", format!("git show HEAD:{file}"));
        let place = number / 2 % all.len();
        let mut stamp = self.stamp(task);
        let pending = &stamps(&all[place]) - &stamps(&committed);
        match action {
            Action::Add => all.insert(place + 1, function(&stamp, number.is_multiple_of(3))),
            Action::Remove if all.len() > 4 && place > 0 && stamps(&all[place]).is_empty() => _ = all.remove(place),
            _ => {
                if pending.iter().any(|other| task_of(other) != task || other.contains("over")) {
                    stamp.push_str("over_");
                }
                let (before, _) = all[place].split_once("    check(").unwrap();
                all[place] = format!("{before}    check({stamp});\n}}\n\n");
            }
        }
        println!("{task}: {action:?} {stamp} at {}", all[place.min(all.len() - 1)].lines().nth(1).unwrap());
        self.c.ok(session, format!("cat {file} > ../out; printf %s {} > {file}", quote(&all.concat())));
    }

    fn publish(&mut self, (session, task): (&str, &str)) {
        assert_eq!(self.run(session, &format!("ortak task {task} > ../out; ortak publish --stack --push")), 0);
        let script = "cd ../origin; for branch in $(git branch --format='%(refname)'); do git show $branch:f0.rs $branch:f1.rs; done";
        self.published.extend(stamps(&self.c.ok(HUMAN, script)));
        for stamp in stamps(&self.in_checkout()) {
            let is_due = task_of(&stamp) == task && !stamp.contains("over");
            assert!(!is_due || self.published.contains(&stamp), "{stamp} wasn't published");
        }
    }

    /// The reviewer adds a line to a function that the task has added.
    fn review(&mut self, task: &str, branch: &str) {
        let on_main = stamps(&self.on_remote("main"));
        let text = self.on_remote(branch);
        let is_its = |stamp: &String| task_of(stamp) == task && text.contains(&format!("fn {stamp}("));
        let Some(name) = (&stamps(&text) - &on_main).into_iter().find(is_its) else { return };
        let stamp = self.stamp(task);
        println!("mate: reviews {branch} with {stamp} in {name}");
        self.c.pushes_to(branch, &format!("sed -i '/^fn {name}(/a \\    note({stamp});' f0.rs f1.rs"));
        self.published.insert(stamp);
    }

    /// Merges, squashes or rebases the branch onto `main`, unless git finds a conflict or garbles the code.
    fn merge(&self, branch: &str, number: usize) -> bool {
        let how = [
            format!("git merge -q --no-ff -m merged origin/{branch}"),
            format!("git merge -q --squash origin/{branch} && git commit -q --allow-empty -m squashed"),
            format!("git cherry-pick $(git rev-list --reverse --no-merges main..origin/{branch})"),
        ];
        // A forge rebases only a branch with no merges in it.
        let has_merges = !self.c.colleague(format!("git rev-list --merges main..origin/{branch}")).is_empty();
        let how = &how[if has_merges { number % 2 } else { number % 3 }];
        let script = format!("cd ../mate; {how} || {{ git cherry-pick --quit; git reset -q --hard; false; }}");
        if self.run(HUMAN, &script) != 0 || !is_well_formed(&self.c.ok(HUMAN, "cd ../mate; cat f0.rs f1.rs")) {
            return false;
        }
        self.c.ok(HUMAN, "cd ../mate; git push -q");
        if number % 5 < 2 {
            self.c.colleague(format!("git push -q origin :{branch}"));
        }
        true
    }

    fn sync(&mut self) {
        let before = stamps(&self.in_checkout());
        assert_eq!(self.run(HUMAN, "ortak sync --push"), 0);
        let after = self.in_checkout();
        assert!(is_well_formed(&after), "the checkout is garbled:\n{after}");
        assert_eq!(&before - &stamps(&after), BTreeSet::new(), "the sync lost work");
        for (branch, beneath) in self.open_branches() {
            if self.c.run(HUMAN, format!("git -C ../origin rev-parse -q --verify {branch}")).code == 0 {
                self.check_pull_request(&branch, &beneath, &stamps(&after));
            }
        }
    }

    fn check_pull_request(&self, branch: &str, beneath: &str, in_checkout: &BTreeSet<String>) {
        let task = branch.strip_prefix("task/").unwrap();
        let text = self.on_remote(branch);
        assert!(is_well_formed(&text), "{branch} is garbled:\n{text}");
        let mut shown = stamps(&text);
        for lower in beneath.split(' ') {
            self.c.ok(HUMAN, format!("git -C ../origin merge-base --is-ancestor {lower} {branch}"));
            shown = &shown - &stamps(&self.on_remote(lower));
        }
        for stamp in shown.iter().filter(|stamp| !stamp.contains("over")) {
            assert_eq!(task_of(stamp), task, "{branch} shows {stamp}");
            assert!(self.published.contains(stamp), "{branch} has {stamp}, which nobody published");
        }
        let on_main = stamps(&self.on_remote("main"));
        for stamp in &(&self.published & in_checkout) - &on_main {
            let is_due = task_of(&stamp) == task && !stamp.contains("over");
            assert!(!is_due || text.contains(&stamp), "{branch} has lost {stamp}");
        }
    }

    fn reject(&mut self, task: &str, branch: &str) {
        self.sync();
        let before = self.c.state();
        if self.run(HUMAN, &format!("ortak drop {task}")) != 0 {
            assert_eq!(self.c.state(), before);
            return;
        }
        self.run(HUMAN, &format!("git push -q origin :{branch}"));
        for stamp in &stamps(&self.in_checkout()) - &stamps(&self.on_remote("main")) {
            assert!(task_of(&stamp) != task || stamp.contains("over"), "the drop left {stamp}");
        }
    }

    fn take(&mut self, (owned, action, number): ((&str, &str), Action, usize)) {
        let (_, task) = owned;
        let branch = format!("task/{task}");
        let is_pushed = self.c.run(HUMAN, format!("git -C ../origin rev-parse -q --verify {branch}")).code == 0;
        match action {
            Action::Add | Action::Edit | Action::Remove => self.change(owned, action, number),
            Action::Publish => self.publish(owned),
            Action::Upstream => {
                let stamp = self.stamp("mate");
                let file = FILES[number % 2];
                let new = quote(&function(&stamp, true));
                self.c.pushes_to("main", &format!("printf %s {new} | cat - {file} > ../new; cp ../new {file}"));
            }
            Action::Sync => self.sync(),
            Action::Remount => {
                self.c.unmount();
                self.c.mount();
            }
            _ if !is_pushed || !self.has_pull_request(&branch) => {}
            Action::Review => self.review(task, &branch),
            Action::Merge => _ = self.merge(&branch, number),
            Action::Reject => self.reject(task, &branch),
            Action::DeleteBranch => _ = self.run(HUMAN, &format!("git branch -D {branch}")),
        }
    }

    /// Publishes everything, and merges the pull requests one by one from the bottom of each stack.
    fn finish(&mut self) {
        self.sync();
        for owned in TASKS {
            self.publish(owned);
        }
        let stamped = stamps(&self.in_checkout());
        for number in 0..2 * TASKS.len() {
            self.sync();
            let open = self.open_branches();
            let Some((branch, _)) = open.iter().find(|(_, beneath)| beneath == "main") else { break };
            assert!(self.merge(branch, number), "{branch} doesn't merge");
        }
        assert_eq!(self.open_branches(), []);
        assert_eq!(self.c.ok(HUMAN, "git diff origin/main"), "");
        assert_eq!(stamps(&self.on_remote("main")), stamped);
    }
}

#[test]
fn each_is_its_task_and_all_together_are_the_checkout() {
    use Action::*;
    let actions = [
        Add,
        Add,
        Add,
        Add,
        Edit,
        Edit,
        Edit,
        Edit,
        Remove,
        Publish,
        Publish,
        Publish,
        Publish,
        Publish,
        Review,
        Review,
        Merge,
        Merge,
        Merge,
        Reject,
        DeleteBranch,
        Upstream,
        Sync,
        Sync,
        Remount,
    ];
    let step = (prop::sample::select(&TASKS[..]), prop::sample::select(actions.to_vec()), 0..600_usize);
    for_random_steps(step, 3, |steps| {
        let mut life = Life::new();
        for &step in steps {
            life.take(step);
        }
        life.finish();
    });
}

#[test]
fn the_oracle_notices_a_garbled_function() {
    let text = function("one_", true) + &function("two_", false);
    assert!(is_well_formed(&text));
    assert!(!is_well_formed(&text.replacen("\n}\n", "\n", 1)));
    assert!(!is_well_formed(&text.replacen("        return;\n", "", 1)));
    assert!(!is_well_formed(&(text + "}\n")));
}

#[test]
#[should_panic(expected = "task/alice shows bob_")]
fn the_oracle_notices_anothers_work_on_a_branch() {
    let mut life = Life::new();
    life.take((TASKS[0], Action::Add, 0));
    life.take((TASKS[0], Action::Publish, 0));
    life.c.pushes_to("task/alice", "sed -i 's/base5/bob_9_/' f1.rs");
    life.sync();
}
