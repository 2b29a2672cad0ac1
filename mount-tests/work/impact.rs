//! `ortak impact`.

use crate::fixture::*;

#[test]
fn it_names_the_uses_and_who_is_working_there() {
    let c = Checkout::new();
    c.put("lib.py", "def load_user(id):\n    return id\n");
    c.put("other.py", "load_users()\nreload_user()\n");
    c.commit("app.py", "from lib import load_user\n\nload_user(1)\n");
    c.mount();
    c.ok(BOB, "echo 'print(2)' >> app.py && mkdir build && cp app.py build");
    c.ok(ALICE, "sed -i s/load_user/fetch_user/ lib.py");
    let expected = serde_json::json!([{
        "name": "load_user", "path": "lib.py", "change": "removed",
        "uses": [{ "path": "app.py", "lines": [1, 3], "agents": ["bob"] }],
    }]);
    assert_eq!(c.json(HUMAN, "impact alice"), expected);
    assert_eq!(c.json(BOB, "impact"), serde_json::json!([]));
    assert_mentions(&c.run(ALICE, "ortak publish").exits(0).said(), &["load_user", "bob"]);
}

const PRICES: &str = "def double(\n    items,\n):\n    return 2\n\n\n# a\n# b\n# c\n";
const IN_ANOTHER_FILE: &str = r"printf 'from prices import double\ndouble([1])\n' > report.py";
const IN_THE_SAME_FILE: &str = "echo 'double([1])' >> prices.py";
const REMOVAL: &str = "sed -i 1,4d prices.py";
const NEW_PARAMETER: &str = r"sed -i '2a\    factor,' prices.py";

fn with_prices() -> Checkout {
    let c = Checkout::new();
    c.commit("prices.py", PRICES);
    c.mount();
    c
}

fn both_hear(steps: [(&str, &str); 2]) {
    let c = with_prices();
    for (who, script) in steps {
        c.ok(who, script);
    }
    assert_mentions(&c.ok(BOB, "ortak inbox --wait 30"), &["double", "carol"]);
    assert_mentions(&c.ok(CAROL, "ortak inbox --wait 30"), &["double", "bob"]);
    let breaks = &c.json(CAROL, "impact")[0]["breaks"];
    assert_eq!(breaks[0]["session"], "bob");
    assert_eq!(c.json(BOB, "impact")[0]["breaks"], *breaks);
    for who in [BOB, CAROL] {
        assert_mentions(&c.ok(who, "ortak publish"), &["double", "breaks bob's"]);
    }
}

cases!(both_hear {
    of_a_removal: [(BOB, IN_ANOTHER_FILE), (CAROL, REMOVAL)],
    of_a_call_after_a_removal: [(CAROL, REMOVAL), (BOB, IN_THE_SAME_FILE)],
    of_a_parameter: [(BOB, IN_THE_SAME_FILE), (CAROL, NEW_PARAMETER)],
    of_a_call_after_a_parameter: [(CAROL, NEW_PARAMETER), (BOB, IN_ANOTHER_FILE)],
});

#[test]
fn a_break_is_told_once_and_a_harmless_change_never() {
    let c = with_prices();
    c.ok(BOB, format!("{IN_ANOTHER_FILE}; echo 'from taxes import rate' >> report.py"));
    c.ok(CAROL, r"sed -i '2a\    factor=2,' prices.py; echo 'def rate(): pass' > taxes.py");
    c.ok(BOB, "echo 'import taxes; taxes.rate()' > later.py");
    c.ok(CAROL, "echo 'def rate(year): pass' > taxes.py");
    assert_omits(&c.ok(BOB, "ortak inbox --wait 30"), &["double"]);
    c.ok(HUMAN, "ortak restart");
    c.ok(CAROL, "sed -i 1,5d prices.py");
    let told = c.ok(BOB, "ortak inbox --wait 30");
    assert_mentions(&told, &["double"]);
    assert_omits(&told, &["rate"]);
}

#[test]
fn other_types_break_an_earlier_call_and_are_needed_by_a_later_one() {
    let c = Checkout::new();
    c.commit("use.go", "package m\n");
    c.commit("m.go", "package m\n\nfunc double(x int) {}\n");
    c.mount();
    c.ok(BOB, "echo 'func f() { double(1) }' >> use.go");
    c.ok(CAROL, "sed -i s/int/string/ m.go");
    assert_mentions(&c.ok(BOB, "ortak inbox --wait 30"), &["signature of double"]);
    c.ok(ALICE, r#"printf 'package m\nfunc g() { double("") }\n' > later.go"#);
    assert_mentions(&c.run(ALICE, "ortak publish").exits(3).said(), &["carol's double in m.go"]);
    c.ok(BOB, "ortak publish");
}
