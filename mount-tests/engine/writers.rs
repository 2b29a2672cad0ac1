//! Every way of saving meets the stale check, and fails where its user will notice.

use crate::fixture::*;

/// The same command is refused while alice is behind and accepted once she isn't.
fn loses_bobs_line(writer: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    let report = c.refused(ALICE, writer);
    assert_mentions(&report, &["a.txt", "bob", "-row 30", "+BOB"]);

    // Neither the refusal nor a scan showed her the file.
    c.refused(ALICE, writer);
    c.ok(ALICE, "grep -c row a.txt; wc a.txt; git status");
    c.refused(ALICE, writer);
    assert_eq!(c.authors("a.txt"), [BOB]);

    c.ok(ALICE, "cat a.txt");
    c.ok(ALICE, writer);
    assert_omits(&c.bytes("a.txt").unwrap_or_default().to_string(), &["BOB"]);
}

cases!(loses_bobs_line {
    shell_redirect: "cat ../draft > a.txt",
    shell_builtin: "echo gone > a.txt",
    shell_emptying: ": > a.txt",
    dash_builtin: "dash -c 'echo gone > a.txt'",
    tee: "tee a.txt < ../draft",
    cp: "cp ../draft a.txt",
    cp_force: "cp -f ../draft a.txt",
    cp_removing_first: "cp --remove-destination ../draft a.txt",
    cp_with_no_environment: "env -i /bin/cp ../draft a.txt",
    install: "install -m 644 ../draft a.txt",
    mv_from_beside: "cp ../draft a.new; mv a.new a.txt",
    mv_from_ignored_folder: "mkdir -p build; cp ../draft build/a; mv build/a a.txt",
    mv_across_filesystems: "cp ../draft ../spare; mv ../spare a.txt",
    mv_away: "mv a.txt moved.txt",
    symlink_over: "ln -sf b.txt a.txt",
    dd_without_truncating: "dd if=../draft of=a.txt conv=notrunc",
    truncate_to_nothing: "truncate -s 0 a.txt",
    truncate_to_a_part: "truncate -s 12 a.txt",
    sed: "sed -i s/BOB/ALICE/ a.txt",
    perl: "perl -pi -e s/BOB/ALICE/ a.txt",
    patch: "diff -u a.txt ../draft | patch -f -r - a.txt",
    a_python_script: &python("A.write_bytes(Path('../draft').read_bytes())"),
    node: r#"node -e 'fs.writeFileSync("a.txt", fs.readFileSync("../draft"))'"#,
    rm: "rm -f a.txt",
});

fn git_loses_bobs_line(command: &str) {
    let c = Checkout::alice_behind(STALE_ONLY);
    assert_mentions(&c.refused(ALICE, command), &["a.txt", "bob", "+BOB"]);
    assert_eq!(c.authors("a.txt"), [BOB]);
}

cases!(git_loses_bobs_line {
    checkout: "git checkout -- a.txt",
    restore: "git restore a.txt",
    apply: "git diff a.txt > ../bobs.patch; git apply -R ../bobs.patch",
});

fn edits_line_5_only(editor: &str) {
    let c = Checkout::alice_behind("");
    c.ok(ALICE, editor);
    assert_eq!(c.read("a.txt"), text(&[(5, "ALICE"), (30, "BOB")]));
    assert_eq!(c.landings(), ["a.txt@1 bob", "a.txt@2 alice"]);
    assert_eq!(c.owners("a.txt"), ["5 alice", "30 bob"]);
}

cases!(edits_line_5_only {
    sed: "sed -i '5c ALICE' a.txt",
    perl: r"perl -pi -e 's/^row 5$/ALICE/' a.txt",
    patch: "diff -u b.txt ../draft | patch a.txt",
    git_apply: "diff -u --label a/a.txt --label b/a.txt b.txt ../draft | git apply",
    in_vim: &vim("5s/.*/ALICE/"),
    vim_renaming: &vim("set backupcopy=no | 5s/.*/ALICE/"),
    python_in_place: &python("A.write_text(A.read_text().replace('row 5', 'ALICE'))"),
    node_in_place: r#"node -e '
        fs.writeFileSync("a.txt", fs.readFileSync("a.txt", "utf8").replace("row 5", "ALICE"))'"#,
    dd_at_an_offset: "printf ALICE | dd of=a.txt bs=1 seek=24 conv=notrunc",
});
