//! The outside suites, pjdfstest and fsx, which `scripts/test` installs.

use nix::unistd::geteuid;

use crate::fixture::*;

const PJDFSTEST_SETTINGS: &str = r#"
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
naptime = 0.02
allow_remount = false
[dummy_auth]
entries = [["nobody", "nogroup"], ["daemon", "daemon"], ["bin", "bin"]]
"#;

fn tool(name: &str) -> String {
    let path = format!("{}/target/tools/suites/debug/{name}", env!("CARGO_MANIFEST_DIR"));
    assert!(std::path::Path::new(&path).is_file(), "{path} is missing: scripts/test installs it");
    quote(&path)
}

/// bob has a region in `src/`, beside the suite's files.
fn with_anothers_work() -> Checkout {
    let c = Checkout::new();
    // As root, pjdfstest also acts as other users.
    let others = if geteuid().is_root() { "--allow-other" } else { "" };
    c.outside(format!(r#"chmod 755 . && ortak mount {others} "$root""#)).exits(0);
    c.ok(BOB, "sed -i '30c BOB' src/c.txt && mkdir build");
    c
}

fn pjdfstest_passes(folder: &str) {
    let c = with_anothers_work();
    c.put("../pjdfstest.toml", PJDFSTEST_SETTINGS);
    let outcome = c.run(ALICE, format!(r#"{} -c ../pjdfstest.toml -p "$PWD/{folder}""#, tool("pjdfstest")));
    let said = outcome.said();
    println!("{}", said.lines().filter(|line| !line.ends_with("ok")).collect::<Vec<_>>().join("\n"));
    assert!(outcome.code == 0 && said.contains(" 0 failed") && !said.contains(" 0 passed"));
    assert_eq!(c.owners("src/c.txt"), ["30 bob"]);
}

cases!(pjdfstest_passes { tracked: "src", ignored: "build" });

fn fsx_finds_no_mismatch(folder: &str) {
    let c = with_anothers_work();
    let runs: u32 = std::env::var("ORTAK_FSX_RUNS").map_or(3, |runs| runs.parse().expect("ORTAK_FSX_RUNS is a number"));
    // fsx never unmaps what it maps to read, and the kernel walks every mapping at each truncation.
    for seed in 1..=runs {
        c.ok(ALICE, format!("{} -N 5000 -S {seed} -P .. {folder}/fsx && cp {folder}/fsx ../last", tool("fsx")));
    }
    c.unmount();
    c.ok(HUMAN, format!("cmp {folder}/fsx ../last"));
    if folder == "src" {
        c.ok(HUMAN, "ortak show src/fsx | cmp - ../last");
    }
}

cases!(fsx_finds_no_mismatch { tracked: "src", ignored: "build" });
