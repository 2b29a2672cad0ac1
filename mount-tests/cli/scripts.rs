//! Building, packaging, the demo and the replay, run as the manual says.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

use crate::fixture::*;
use crate::ui::browser::Ui;

fn script(name: &str) -> String {
    let path = quote(&format!("{}/scripts/{name}", env!("CARGO_MANIFEST_DIR")));
    format!(r#"ORTAK="$(type -P ortak)" TMPDIR="$HOME" {path}"#)
}

#[test]
fn the_demo_ends_on_the_page_and_clears_up_after_itself() {
    let c = Checkout::new();
    let demo = Ui::start_with(&c, &(script("demo") + " --ui --no-open"));
    assert_mentions(&demo.get("").1, &["has stopped the line", "take discount codes"]);
    assert_mentions(&demo.get("ship").1, &["task/discounts", "depends on shipping"]);
    c.ok(HUMAN, format!("kill {}", demo.server.pid()));
    demo.server.finish().exits(143);
    assert_omits(&c.ok(HUMAN, "ls ~"), &["ortak-demo"]);
}

#[test]
fn the_debian_package_has_the_program_its_manual_and_its_completions() {
    let c = Checkout::new();
    let package = c.ok(HUMAN, format!("DPKG_DEB_COMPRESSOR_TYPE=none {} ..", script("deb")));
    let package = quote(package.trim());
    assert_mentions(&c.ok(HUMAN, format!("dpkg-deb --field {package} Depends")), &["fuse3, git, libc6"]);
    let files = c.ok(HUMAN, format!("dpkg-deb --vextract {package} ../root"));
    assert_mentions(&files, &["man1/ortak.1.gz", "completions/ortak\n", "vendor-completions/_ortak", "ortak.fish"]);
    assert_omits(&files, &["ortak-daemon"]);
    assert_mentions(&c.ok(HUMAN, "zcat ../root/usr/share/man/man1/ortak-publish.1.gz"), &["stack"]);
    assert_mentions(&c.ok(HUMAN, "../root/usr/bin/ortak --version"), &[env!("CARGO_PKG_VERSION")]);
}

/// With an empty cache and no network, so that it answers the same on every machine.
fn cargo(folder: &Path, arguments: &str) -> Output {
    let home = tempfile::tempdir().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(folder).env("CARGO_HOME", home.path()).env("CARGO_TARGET_DIR", home.path().join("target"));
    cargo.arg("--offline").args(arguments.split(' ')).output().unwrap()
}

/// cargo fetches every system's dependencies before it builds any. So the build script runs in a package
/// that has none, which is what another system gets of the real one.
#[test]
fn a_build_for_another_system_stops_with_one_sentence() {
    let project = Path::new(env!("CARGO_MANIFEST_DIR"));
    let metadata = cargo(project, "metadata --no-deps --format-version 1");
    assert!(metadata.status.success(), "{metadata:?}");
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    for dependency in metadata["packages"][0]["dependencies"].as_array().unwrap() {
        let is_left_out = dependency["kind"] == "dev" || dependency["target"] == r#"cfg(target_os = "linux")"#;
        assert!(is_left_out, "{} would be built first, and may fail in its own words", dependency["name"]);
    }

    let package = tempfile::tempdir().unwrap();
    let manifest = "[package]\nname = 'ortak'\nedition = '2024'\n[workspace]\n";
    fs::write(package.path().join("Cargo.toml"), manifest).unwrap();
    for name in ["build.rs", "src"] {
        symlink(project.join(name), package.path().join(name)).unwrap();
    }
    let check = cargo(package.path(), "check --target aarch64-apple-darwin");
    let said = String::from_utf8(check.stderr).unwrap();
    assert_mentions(&said, &["ortak builds only on Linux"]);
    assert!(!check.status.success() && said.lines().count() < 6, "{said}");
}

/// The second run has an ortak whose `sync` also changes a file, so the replay must find fault with it.
#[test]
fn the_replay_passes_a_history_and_notices_a_sync_that_goes_wrong() {
    let c = Checkout::new();
    let edits = ["sed -i 5d a.txt", "sed -i 30d a.txt", "mv b.txt src", "sed -i 4cnew a.txt", "echo new > 'a b.txt'"];
    for edit in edits {
        c.ok(HUMAN, format!("{edit}; git add -A; git commit -qm edit"));
    }
    let replay = format!("{} . HEAD~5..HEAD", script("replay"));
    assert_mentions(&c.ok(HUMAN, format!("{replay} ../bin/ortak")), &[" 5 commits\n", " 0 mismatches\n"]);

    let ortak = quote(env!("CARGO_BIN_EXE_ortak"));
    c.put("../faulty", format!("#!/bin/sh\ntest \"$1\" != sync || echo stray >> a.txt\nexec {ortak} \"$@\"\n"));
    let script = format!("chmod +x ../faulty; {replay} ../faulty a.txt --save ../saved --reproductions 1");
    assert_mentions(&c.run(HUMAN, script).exits(1).stdout, &["the checkout after a sync is wrong: a.txt"]);
    assert_mentions(&c.read("../saved/1/mismatch.txt"), &["+stray"]);
    assert_mentions(&c.ok(HUMAN, "TMPDIR=$HOME ../saved/1/run"), &["Moved to"]);
}
