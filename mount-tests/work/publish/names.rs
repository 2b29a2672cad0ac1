//! A branch has the names that its lines use, and a rename goes through whole.

use crate::fixture::*;

const PRICES: &str = "def total(items):\n    return sum(items)\n\n\n# a\n# b\n\n\ndef double(items):\n    return 2 * total(items)\n\n\n# c\n# d\n";
const RENAME: &str = "grep -l total *.py | xargs sed -i s/total/basket/g";
const ADD_BASKET: &str = r"printf 'def basket(items):\n    return 1\n' >> prices.py";

fn shared(files: &[(&str, &str)]) -> Checkout {
    let c = Checkout::new();
    c.put(".git/info/exclude", "__pycache__\n");
    for (path, text) in files {
        c.commit(path, text);
    }
    c.shared("")
}

fn prices() -> Checkout {
    shared(&[("prices.py", PRICES)])
}

fn calls(name: &str) -> String {
    format!(r"printf 'from prices import {name}\nprint({name}([1]))\n' > report.py")
}

/// Runs every script, and every function of `prices.py` with a list, on a branch as it was pushed.
#[track_caller]
fn assert_works(c: &Checkout, branch: &str) {
    let functions = "import prices; [f([1]) for f in vars(prices).values() if callable(f)]";
    c.colleague(format!(
        "git checkout -q origin/{branch}; for script in *.py; do python3 -B $script; done; python3 -Bc '{functions}'"
    ));
}

#[track_caller]
fn assert_waits(c: &Checkout, who: &str, words: &[&str]) {
    assert_mentions(&c.run(who, "ortak publish --push").exits(3).said(), words);
    assert_eq!(c.ok(HUMAN, format!("git -C ../origin branch --list task/{who}")), "");
}

fn an_import_is_borrowed([path, before, import, after, usage]: [&str; 5]) {
    let filler = if path.ends_with(".py") { "# filler\n" } else { "// filler\n" }.repeat(5);
    let c = shared(&[(path, &format!("{before}\n{filler}"))]);
    c.ok(ALICE, format!("sed -i {} {path}; echo unfinished >> b.txt", quote(import)));
    let said = c.ok(BOB, format!("echo {} >> {path}; ortak publish --push", quote(usage)));
    assert_mentions(&said, &["borrowed", "(alice)"]);
    assert_eq!(c.on_branch("origin/task/bob", path), format!("{after}\n{filler}{usage}\n"));
    assert_eq!(c.pull_request("task/bob"), [path]);
    c.ok(ALICE, "ortak publish --push");
    let merged = c.colleague(format!(
        "git merge -q origin/task/bob; git merge -qm alice origin/task/alice > /dev/null; cat {path}"
    ));
    assert_eq!(merged, c.read(path));
}

cases!(an_import_is_borrowed {
    alone: ["m.py", "import os", r"1a import re\nimport sys", "import os\nimport re", "re.compile('x')"],
    added_to_a_line: ["m.ts", "import { a } from 'x';", "s/{ a }/{ a, b }/", "import { a, b } from 'x';", "b(a);"],
    from_a_list: [
        "m.py",
        "from os import (\n    path,\n)",
        r"2a\    sep,\n    name,",
        "from os import (\n    path,\n    sep,\n)",
        "print(sep)"
    ],
    as_a_new_list: [
        "m.go",
        "package m\nimport \"fmt\"",
        r#"2c import (\n\t"fmt"\n\t"os"\n)"#,
        "package m\nimport (\n\t\"fmt\"\n\t\"os\"\n)",
        "var x = os.Args",
    ],
    as_a_header: [
        "m.c",
        "#include <stdio.h>",
        "1a #include <string.h>",
        "#include <stdio.h>\n#include <string.h>",
        "int f(char *s) { return strlen(s); }"
    ],
    as_a_trait: [
        "m.rs",
        "use std::fs::File;",
        "1a use std::io::Write;",
        "use std::fs::File;\nuse std::io::Write;",
        "fn f(mut o: File) { o.flush(); }"
    ],
});

#[test]
fn an_import_that_took_the_place_of_one_still_in_use_is_a_need() {
    let c = shared(&[("m.py", "from os import sep\n# a\n# b\nprint(sep)\n# c\n# d\n# e\n# f\n")]);
    c.ok(ALICE, "sed -i s/sep/name/ m.py");
    c.ok(BOB, "echo 'print(name)' >> m.py");
    assert_waits(&c, BOB, &["alice's name in m.py"]);
}

fn a_definition_is_needed([change, usage]: [&str; 2]) {
    let c = prices();
    c.ok(CAROL, change);
    c.ok(BOB, format!("echo {} > report.py; ortak try -- python3 -B report.py", quote(usage)));
    assert_waits(&c, BOB, &["carol", "--stack"]);
    assert_mentions(&c.ok(CAROL, "ortak inbox; ortak publish --push"), &["bob's branch waits"]);
    assert_mentions(&c.ok(BOB, "ortak publish --push"), &["stacked on task/carol"]);
    c.pushes_to("main", "echo more >> b.txt");
    c.ok(HUMAN, "ortak sync --push");
    c.colleague("git checkout -q origin/task/bob; python3 -B report.py");
    c.squashes("task/carol");
    c.ok(HUMAN, "ortak sync --push");
    assert_eq!(c.pull_request("task/bob"), ["report.py"]);
}

cases!(a_definition_is_needed {
    new: [ADD_BASKET, "from prices import basket"],
    renamed: [RENAME, "import prices; prices.basket([1])"],
    with_a_new_parameter: ["sed -i 's/def double(items/&, by=2/' prices.py", "import prices; prices.double([1], by=3)"],
    made_async: [
        "sed -i 's/^def double/async &/' prices.py",
        "import asyncio, prices\nasync def main(): await prices.double([1])\nasyncio.run(main())"
    ],
    in_a_commit: ["echo 'basket = 1' >> prices.py; git commit -qam basket", "from prices import basket"],
    in_a_new_file: ["echo > taxes.py", "import taxes"],
    in_a_moved_file: ["mv prices.py costs.py", "from costs import total"],
});

#[test]
fn what_works_without_the_others_change_needs_nothing() {
    let c = prices();
    c.ok(
        CAROL,
        r"sed -i 's/def double(items/&, by=2/' prices.py; printf 'def helper(): pass\ndef len(): pass\n' > other.py",
    );
    c.ok(BOB, format!(r"{}; printf 'def helper(): pass\nhelper(), len([])\n' >> report.py", calls("double")));
    assert_omits(&c.ok(BOB, "ortak publish --push; ortak inbox"), &["carol"]);
}

#[test]
fn a_branch_stays_on_a_published_definition_that_has_since_been_renamed() {
    let c = prices();
    c.ok(CAROL, format!("{ADD_BASKET}; ortak publish --push"));
    c.ok(BOB, format!("{}; ortak publish --push", calls("basket")));
    c.ok(CAROL, "cat report.py; sed -i s/basket/cart/g prices.py report.py; ortak sync --push");
    assert_works(&c, "task/bob");
    c.ok(CAROL, "ortak publish --push; ortak sync --push");
    assert_works(&c, "task/bob");
    assert_works(&c, "task/carol");
}

#[test]
fn a_rider_ships_when_its_own_task_uses_what_it_adds() {
    let c = shared(&[("prices.py", PRICES), ("report.py", "import prices\n")]);
    c.ok(ALICE, r"printf 'def cut(s):\n    n = 3\n    return s[:n]\n' >> prices.py; ortak publish --push");
    c.ok(CAROL, "cat prices.py; sed -i 's/def cut(s)/def cut(s, n=3)/; /n = 3/d' prices.py");
    c.ok(CAROL, "echo 'assert prices.cut([1, 2], 1) == [1]' >> report.py; ortak try -- python3 -B report.py");
    assert_mentions(&c.ok(CAROL, "ortak publish --push"), &["stacked on task/alice"]);
    assert_works(&c, "task/carol");
}

#[test]
fn two_tasks_that_use_each_others_functions_both_ship() {
    let c = shared(&[("prices.py", PRICES), ("taxes.py", "# taxes\n")]);
    c.ok(ALICE, format!("{ADD_BASKET}; echo 'from taxes import rate' > alice.py"));
    c.ok(BOB, format!("echo 'rate = 1' >> taxes.py; {}; ortak publish --stack --push", calls("basket")));
    assert_works(&c, "task/alice");
    assert_works(&c, "task/bob");
    assert_eq!(c.pull_request("task/alice"), ["alice.py", "prices.py", "taxes.py"]);
}

#[test]
fn taking_a_name_away_needs_whoever_took_out_its_last_use() {
    let c = shared(&[("prices.py", PRICES), ("report.py", "import prices\nprices.double([1])\n")]);
    c.ok(ALICE, "sed -i 2d report.py");
    c.ok(BOB, "sed -i '/def double/,+1d' prices.py");
    assert_waits(&c, BOB, &["alice", "double", "report.py"]);
}

#[test]
fn a_file_doesnt_ship_without_an_excluded_one_that_it_imports() {
    let c = prices();
    c.ok(BOB, format!("{ADD_BASKET}; {}", calls("basket")));
    assert_mentions(&c.run(BOB, "ortak publish --only report.py").exits(3).said(), &["basket in prices.py"]);
}

#[test]
fn a_dependency_is_borrowed_and_its_lockfile_made_again() {
    let manifest = "{\n  \"dependencies\": {\n    \"a\": \"1\"\n  }\n}\n";
    let c = shared(&[("package.json", manifest), ("package-lock.json", "a\n")]);
    let lock = r#"sed -n "s/^    .\([a-z]*\).*/\1/p" package.json > package-lock.json"#;
    c.ok(ALICE, format!(r#"sed -i '3s/$/,\n    "slug": "1",\n    "unused": "1"/' package.json; {lock}"#));
    c.ok(BOB, "echo 'import slug from \"slug\";' > m.ts");
    assert_waits(&c, BOB, &["package-lock.json", "--run 'npm install --package-lock-only'"]);
    c.run(BOB, "ortak publish").exits(3);
    assert_waits(&c, BOB, &["package-lock.json"]);
    c.ok(BOB, format!("ortak publish --push --run {}", quote(lock)));
    assert_eq!(
        c.on_branch("origin/task/bob", "package.json"),
        manifest.replace("\"1\"", "\"1\",\n    \"slug\": \"1\"")
    );
    assert_eq!(c.on_branch("origin/task/bob", "package-lock.json"), "a\nslug\n");
}

#[test]
fn a_file_that_is_too_large_is_named_and_blocks_nobody() {
    let c = prices();
    c.ok(CAROL, format!("{ADD_BASKET}; yes '# filler filler filler' | head -n 50000 >> prices.py"));
    let said = c.run(BOB, format!("{}; ortak publish", calls("basket"))).exits(0).said();
    assert_mentions(&said, &["names in prices.py weren't checked", "1 MiB"]);
}

fn a_rename_goes_through(order: [&str; 2]) {
    let c = shared(&[("prices.py", PRICES), ("old.py", "import prices\nprices.total([1])\n")]);
    c.ok(BOB, format!(r"{}; printf 'def triple(items):\n    return 3 * total(items)\n' >> prices.py", calls("total")));
    c.ok(BOB, "echo 'subtotal = prices.total([2])' >> old.py");
    c.ok(CAROL, format!("{RENAME}; python3 -B report.py; ! grep total *.py"));
    assert_mentions(&c.ok(BOB, "ortak inbox"), &["carol changed total to basket in 2 lines of yours in report.py"]);
    for who in order {
        assert_omits(&c.ok(who, "ortak publish --push"), &["stacked"]);
        assert_works(&c, &format!("task/{who}"));
    }
    assert_eq!(c.pull_request("task/carol"), ["old.py", "prices.py"]);
    for who in order {
        c.squashes(&format!("task/{who}"));
        c.ok(HUMAN, "ortak sync --push");
        assert_works(&c, "main");
    }
    assert_eq!(c.ok(HUMAN, "git status --porcelain"), "");
}

cases!(a_rename_goes_through { merged_first: [CAROL, BOB], merged_second: [BOB, CAROL] });

#[test]
fn a_rename_gives_no_sight_of_a_line_and_no_hold_on_it() {
    let c = prices();
    c.ok(CAROL, "cat prices.py; cp prices.py ../copy");
    c.ok(BOB, "echo 'X = total([double([1])])' >> prices.py; ortak release --all");
    c.ok(CAROL, format!("{RENAME}; sed -i s/double/twice/ prices.py"));
    let stale = "sed -i 's/total/basket/; s/double/twice/' ../copy; cp ../copy prices.py";
    assert_mentions(&c.refused_on("prices.py", CAROL, stale), &["bob"]);

    let c = prices();
    c.ok(BOB, "echo 'Y = double([1])' >> prices.py");
    c.ok(CAROL, "sed -i s/double/twice/ prices.py");
    c.refused_on("prices.py", CAROL, "cat prices.py; sed -i 's/Y = .*/Y = 2/' prices.py");
    c.ok(BOB, "cat prices.py; sed -i 's/Y = .*/Y = 3/' prices.py");
}

#[test]
fn only_a_rename_of_a_committed_name_passes() {
    let c = prices();
    c.ok(CAROL, "cat prices.py; cp prices.py ../copy");
    c.ok(BOB, r"printf 'limit = total([1])\n' >> prices.py");
    let stale = "echo 'limit = double([1])' >> ../copy; grep -q x prices.py || true; cp ../copy prices.py";
    c.refused_on("prices.py", CAROL, stale);
    for script in ["s/limit/bound/", "s/total(.1.)/basket([2])/", "s/total/basket/; s/double/twice/"] {
        c.refused_on("prices.py", CAROL, format!("cat prices.py; sed -i '{script}' prices.py"));
    }
}

#[test]
fn a_rename_passes_in_a_long_file_that_is_written_in_pieces() {
    let c = shared(&[("prices.py", &format!("{PRICES}{}", rows(4000, &[]).replace("row", "#")))]);
    c.ok(BOB, "sed -i '13i X = total([1])' prices.py");
    let script = "text = open('prices.py').read().replace('total', 'basket')\nwith open('prices.py', 'w') as file:\n  for line in text.splitlines(True): file.write(line)";
    c.ok(CAROL, python(script));
    assert_mentions(&c.read("prices.py"), &["X = basket", "# 4000"]);
}

#[test]
fn a_method_of_a_new_type_that_the_branch_never_names_is_no_need() {
    let c = prices();
    c.ok(CAROL, r"printf 'class Remote:\n    def mkdir(self): pass\n' >> prices.py");
    c.ok(BOB, r"printf 'import prices\ndef prepare(folder):\n    folder.mkdir()\n' > report.py");
    assert_omits(&c.ok(BOB, "ortak publish --push"), &["carol"]);
}

#[test]
fn a_need_is_named_as_it_is_defined_and_not_by_its_alias() {
    let c = prices();
    c.ok(CAROL, "sed -i 's/def double(items/&, by/' prices.py");
    c.ok(BOB, r"printf 'from prices import double as twice\ntwice([1], 2)\n' > report.py");
    assert_waits(&c, BOB, &["carol's double in prices.py"]);
}
