//! Over random histories, the page agrees with `blame`, with `status`, and with what an unmount then publishes.

use std::cell::RefCell;

use super::browser::{Browser, Ui};
use crate::fixture::*;

const SESSIONS: [&str; 4] = [ALICE, BOB, CAROL, HUMAN];
const FILES: [&str; 3] = ["a.txt", "b.txt", "new.txt"];

/// Any of them may be refused.
const ACTIONS: [&str; 14] = [
    "sed -i \"${n}c $new\" $f",
    "sed -i \"${n}c $new\" $f",
    "sed -i \"${n}a $new\" $f",
    "sed -i \"${n}s/$/ $new/\" $f",
    "sed -i ${n}d $f",
    "echo $new >> $f",
    "mv -n $f new.txt",
    "ortak undo",
    "git checkout -q -- $f",
    "git commit -qm work -- $f",
    "ortak release --all",
    "ortak release --all",
    "ortak publish --stack",
    "ortak park",
];

fn sorted(mut all: Vec<String>) -> Vec<String> {
    all.sort();
    all
}

/// Each `inner` match, after the text of the `head` of its `outer` match.
fn pairs(page: &Browser, outer: &str, head: &str, inner: &str) -> Vec<String> {
    let own = format!(
        "[...it.querySelectorAll('{inner}')].map((one) => `${{it.querySelector('{head}').textContent}} ${{one.textContent}}`)"
    );
    sorted(
        serde_json::from_value(page.eval(&format!("[...document.querySelectorAll('{outer}')].flatMap((it) => {own})")))
            .unwrap(),
    )
}

fn owners(page: &Browser) -> Vec<String> {
    let owner = "(author = row.querySelector('.author b')?.textContent ?? author)";
    let all = format!(
        "((author) => [...document.querySelectorAll('.blame tr[id].owned')].map((row) => `${{row.id.slice(1)}} ${{{owner}}}`))()"
    );
    serde_json::from_value(page.eval(&all)).unwrap()
}

#[test]
fn the_page_agrees_with_blame_status_and_the_unmount() {
    let home = Checkout::new();
    let page = RefCell::new(Browser::on(&home, ""));
    for_random_steps((0..SESSIONS.len(), 0..ACTIONS.len(), 0..FILES.len(), 1..6), 8, |steps| {
        let c = Checkout::new();
        c.commit("b.txt", Style::Braces.dress(["first", "second", "third", "fourth", "fifth"]));
        c.mount();
        for (serial, &(who, action, file, line)) in steps.iter().enumerate() {
            let script =
                format!("f={} n={} new=new{serial}; cat $f > ../out || :; {}", FILES[file], line * 4, ACTIONS[action]);
            println!("{}: {script}\n{}", SESSIONS[who], c.run(SESSIONS[who], &script).said());
        }
        page.borrow_mut().ui = Ui::start(&c);
        let page = page.borrow();
        for path in FILES.into_iter().filter(|path| c.bytes(path).is_some()) {
            page.open(&format!("file?path={path}"));
            assert_eq!(owners(&page), c.owners(path), "{path}");
        }

        let (status, mut work) = (c.json(HUMAN, "status"), Vec::new());
        for session in status["sessions"].as_array().unwrap() {
            let files = session["files"].as_array().unwrap().iter();
            work.extend(files.map(|file| {
                format!("{} {}", session["session"]["name"].as_str().unwrap(), file["path"].as_str().unwrap())
            }));
        }
        page.open("");
        assert_eq!(pairs(&page, ".agent", ".who > :last-child", "li > a"), sorted(work));

        page.open("ship");
        let promised = (sorted(page.texts(".branch h3")), pairs(&page, ".branch", "h3", ".toggle"));
        page.open("stamp");
        println!("{}", c.outside(r#"ortak unmount "$root""#).said());
        let open = c.json(HUMAN, "branches");
        let open = open.as_array().or(open["branches"].as_array()).unwrap().iter();
        let (mut branches, mut files) = (Vec::new(), Vec::new());
        for branch in open.filter(|it| !["merged", "closed", "gone"].contains(&it["state"].as_str().unwrap())) {
            let (name, base) = (branch["branch"].as_str().unwrap(), branch["base"].as_str().unwrap_or("main"));
            branches.push(name.to_owned());
            let counts = c.ok(HUMAN, format!("git diff --numstat {base}...{name}"));
            files.extend(
                counts
                    .lines()
                    .map(|line| line.split('\t').collect::<Vec<_>>())
                    .map(|it| format!("{name} +{} −{}", it[0], it[1])),
            );
        }
        let counted =
            |file: &String| format!("{} {}", file.split(' ').next().unwrap(), &file[file.rfind('+').unwrap()..]);
        assert_eq!((promised.0, sorted(promised.1.iter().map(counted).collect())), (sorted(branches), sorted(files)));
    });
}
