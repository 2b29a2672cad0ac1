//! The scripts that the manual tells people to run, on the binary under test.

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
