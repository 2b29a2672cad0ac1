//! Building, packaging and the demo, run as the manual says.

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

#[test]
fn a_build_for_another_system_stops_with_one_sentence() {
    let target = tempfile::tempdir().unwrap();
    let mut check = std::process::Command::new(env!("CARGO"));
    check.args(["check", "--locked", "--quiet", "--target", "aarch64-apple-darwin", "--target-dir"]).arg(target.path());
    let said = String::from_utf8(check.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap().stderr).unwrap();
    assert_mentions(&said, &["ortak builds only on Linux"]);
    assert!(said.lines().count() < 6, "{said}");
}
