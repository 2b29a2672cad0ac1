//! `outputs/` holds what the real tools printed in a project whose root is rewritten to `/srv/shop`.

use super::*;
use crate::rules::fuzz;

const FILES: &[&str] = &[
    "src/cart.rs",
    "src/tax.rs",
    "c/cart.c",
    "pkg/cart.go",
    "pkg/cart_test.go",
    "web/cart.ts",
    "web/cart.js",
    "cart.py",
    "tests/test_cart.py",
    "tests/test_tax.py",
    "my app/çart.mjs",
    "app/(shop)/[id].tsx",
    "index.js",
    "old/src/cart.rs",
    "old/cart.py",
    "cart.js",
    "art.py",
    "error",
];

fn recorded(name: &str) -> Output {
    Output::new(
        &std::fs::read(format!("{}/src/work/team/matcher/outputs/{name}.txt", env!("CARGO_MANIFEST_DIR"))).unwrap(),
    )
}

fn blamed(output: &Output, folder: &str) -> String {
    let paths: Vec<_> = FILES.iter().map(|&path| RepoPath::from(path)).collect();
    let origin =
        Origin { roots: &[b"/srv/shop".to_vec()], folder: &folder.into(), exists: &|path| paths.contains(path) };
    let mentions = output.mentions(&paths, &origin).into_iter();
    mentions.map(|Mention { path, lines }| format!("{path} {lines:?}")).collect::<Vec<_>>().join(", ")
}

#[test]
fn real_tools_are_understood() {
    for (names, places, headline) in [
        ("rustc rustc-colour", "src/cart.rs [3]", "cannot find value"),
        ("cargo-run", "src/cart.rs [3]", "panicked"),
        ("gcc gcc-colour", "c/cart.c [3]", "undeclared"),
        ("go-build go-build-inside", "pkg/cart.go [3]", "undefined"),
        ("go-test", "pkg/cart_test.go [3]", "TestTotal"),
        ("tsc tsc-colour", "web/cart.ts [3]", "TS2304"),
        ("pytest pytest-colour", "cart.py [3], tests/test_cart.py [5]", "NameError"),
        ("python", "cart.py [3]", "NameError"),
        ("node node-colour", "web/cart.js [3, 5]", "no total: 1"),
        ("node-module", "my app/çart.mjs [3, 5]", "no total: 1"),
    ] {
        for name in names.split(' ') {
            let output = recorded(name);
            assert_eq!(blamed(&output, ""), places, "{name}");
            assert!(output.headline().contains(headline), "{name}: {}", output.headline());
        }
    }
}

#[test]
fn a_path_is_read_from_where_the_command_ran() {
    assert_eq!(blamed(&recorded("rustc"), "old"), "old/src/cart.rs [3]");
    assert_eq!(blamed(&Output::new(b"../cart.py:7: no"), "tests"), "cart.py [7]");
}

#[test]
fn only_whole_paths_in_the_checkout_count() {
    for (output, places) in [
        ("at node_modules/left/index.js:3:1", ""),
        ("at /usr/lib/index.js:3:1 and /srv/shop2/index.js:3", ""),
        ("index.json, index.js.map: error", ""),
        ("can't parse index.js.", "index.js []"),
        ("app/(shop)/[id].tsx(4,1): error TS1005: x", "app/(shop)/[id].tsx [4]"),
        ("warning: unused\n --> src/tax.rs:2:9", "src/tax.rs [2]"),
        (&format!("{} cart.py:3", "é".repeat(3900)), "cart.py [3]"),
        (&format!("{} cart.py:3", "é".repeat(4000)), ""),
    ] {
        assert_eq!(blamed(&Output::new(output.as_bytes()), ""), places, "{output}");
    }
}

#[test]
fn a_second_run_is_the_same_error() {
    for (one, other) in [("cargo-run", "cargo-run-again"), ("pytest", "pytest-colour"), ("node", "node-colour")] {
        assert_eq!(recorded(one).signature(), recorded(other).signature(), "{one}");
    }
    assert_ne!(Output::new(b"a.c:3: error").signature(), Output::new(b"a.c:4: error").signature());
}

proptest::proptest! {
    #[test]
    fn fuzz_only_files_that_are_named_are_blamed(
        raw in fuzz::bytes("cart.py|src/|cart.rs|/srv/shop/|../|file://|%2|:3|(4,1)|99999999999|warning:|error:|\x1b[|31m", 24),
    ) {
        let output = Output::new(&raw);
        assert!(fuzz::is_printable(&(output.text() + &output.headline() + &output.signature())));
        assert!(!blamed(&output, "tests").contains("tax"));
    }
}
