//! The stated limits, each under a cap on the daemon's memory and descriptors.

use crate::fixture::*;

fn capped() -> Checkout {
    mount_capped(Checkout::new())
}

fn mount_capped(c: Checkout) -> Checkout {
    // 1 GiB of writable memory.
    c.outside(r#"ulimit -n 1024 -d 1048576; ortak mount "$root""#).exits(0);
    c
}

fn the_gate_holds_on((make, edit): (&str, &str)) {
    let c = capped();
    c.ok(BOB, format!("{make} > big && {edit}"));
    assert_mentions(&c.run(ALICE, "cp a.txt big").fails().stderr, &["ortak: refused", "bob"]);
    let report = c.run(ALICE, "rm big").fails().stderr;
    assert!(report.contains("bob") && report.len() < 8100 && report.matches("refused:").count() == 1, "{report}");
    assert_eq!(c.authors("big").last().unwrap(), BOB);
}

cases!(the_gate_holds_on {
    a_file_of_2_gb: ("echo start", "truncate -s 2G big && echo end >> big"),
    a_line_of_10_mb: (r"head -c 10000000 /dev/zero | tr '\0' x", "sed -i s/x/y/ big"),
    a_million_lines: ("seq 1000000", "sed -i 500000d big"),
    ten_million_empty_lines: ("yes '' | head -10000000", "sed -i 1d big"),
    a_worst_case_for_diff: ("shuf -r -n 200000 -i 1-4", "shuf -r -n 200000 -i 1-4 > big"),
});

#[test]
fn a_hundred_thousand_files_in_one_folder() {
    let c = Checkout::new();
    c.ok(HUMAN, "mkdir build; cd build; seq 98000 | xargs touch");
    let c = mount_capped(c);
    let stat_each = "find build -type f -size 0 | wc -l";
    assert_eq!(c.ok(ALICE, format!("seq -f build/%g 98001 100000 | xargs touch; {stat_each}")), "100000\n");
    assert_eq!(c.ok(ALICE, "seq -f build/%g 1 50 100000 | xargs rm; ls build | wc -l"), "98000\n");
}

#[test]
fn folders_a_thousand_deep() {
    let c = capped();
    let descend = "
        for _ in range(1000):
            os.makedirs('folder', exist_ok=True); os.chdir('folder')
        ";
    c.ok(BOB, python(&format!("{descend}open('f', 'w').write('bob')")));
    assert_mentions(
        &c.run(ALICE, python(&format!("{descend}os.remove('f')"))).fails().stderr,
        &["ortak: refused", "bob"],
    );
    assert_eq!(c.log()[0].path.len(), "folder/".len() * 1000 + 1);
    c.ok(BOB, "rm -r folder");
}

#[test]
fn a_thousand_sessions() {
    let c = capped();
    c.ok(HUMAN, "for n in $(seq 1000); do ORTAK_SESSION=agent-$n sh -c 'echo $ORTAK_SESSION >> a.txt'; done");
    assert_eq!(c.json(HUMAN, "sessions").as_array().unwrap().len(), 1000);
    assert_eq!(c.owners("a.txt")[999], "1040 agent-1000");
}

#[test]
fn running_out_of_descriptors_is_an_error_and_passes() {
    let c = capped();
    let hoard = "
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (2000, 2000))
        files = []
        try:
            for n in range(1500): files.append(open(f'f{n}', 'w'))
        except OSError as error: print(error.strerror)
        for file in files:
            file.write('x'); file.close()
        print(len(files))";
    let said = c.ok(ALICE, python(hoard));
    assert_mentions(&said, &["Too many open files"]);
    let opened: usize = said.lines().last().unwrap().parse().unwrap();
    assert_eq!(c.log().iter().filter(|landing| landing.session == ALICE).count(), opened);
    assert_eq!(c.ok(ALICE, "cat f* | wc -c").trim(), opened.to_string());
}

#[test]
fn a_flood_of_refusals() {
    let c = capped();
    c.ok(BOB, "seq -f %0400g 30 >> a.txt");
    assert!(c.refused(ALICE, "echo gone > a.txt").len() > 5000, "a thousand such reports must pass the limit below");
    c.ok(ALICE, "for _ in $(seq 1000); do if echo gone 2> /dev/null > a.txt; then exit 1; fi; done");
    assert_eq!(c.authors("a.txt"), [BOB]);
    let journal: usize = c.ok(HUMAN, "stat -Lc %s .ortak/db.sqlite").trim().parse().unwrap();
    assert!(journal < 1 << 20, "the journal has {journal} bytes");
}
