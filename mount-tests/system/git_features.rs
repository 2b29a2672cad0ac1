//! The rows of `docs/compatibility.md` that are about git, as far as `checkouts` and `publish_commits` leave them.

use crate::fixture::*;

pub const REFTABLE: &str = "rm -rf .git; git init -qb main --ref-format=reftable; git add -A; git commit -qm start";

fn everything_works_with(flags: &str) {
    let c = Checkout::new();
    c.ok(HUMAN, format!("rm -rf .git; git init -qb main {flags}; git add -A; git commit -qm start"));
    // Enough refs for many blocks of a table, on both sides of the branch.
    c.ok(HUMAN, "for n in {1..400}; do echo create refs/heads/a$n HEAD; echo create refs/tags/v$n HEAD; done | git update-ref --stdin");
    let c = c.shared("");
    c.ok(BOB, "sed -i '30c BOB' a.txt; printf 'a\\0b' > blob");
    c.refused(ALICE, "cat ../draft > a.txt");
    for command in [
        "git stash",
        "git commit -am all",
        "git checkout -b mine",
        "git add -A; git commit -m all",
        "git symbolic-ref HEAD refs/heads/a1",
    ] {
        assert_mentions(&c.refused(ALICE, command), &["bob"]);
    }
    c.ok(ALICE, "git reset -q; echo alice >> b.txt; git commit -qm own b.txt; git commit -q --amend -m better; git gc -q; git push -q");
    assert_eq!(c.owners("b.txt"), [""; 0]);
    c.ok(
        ALICE,
        "ortak try -- sh -ec '! grep -q BOB a.txt; git commit -q --allow-empty -m inside; git log | grep -q better'",
    );
    c.ok(BOB, "ortak publish --try 'git log | grep -q better && git diff --quiet HEAD' --push");
    c.pushes_to("task/bob", "echo review >> b.txt");
    c.ok(BOB, "ortak publish --push");
    c.squashes("task/bob");
    assert_mentions(
        &c.ok(HUMAN, "ortak sync; git diff --quiet HEAD; ortak branches; ortak doctor || :"),
        &["merged", "sound"],
    );
    c.unmount_and_publish();
}

cases!(everything_works_with {
    reftable: "--ref-format=reftable",
    sha_256: "--object-format=sha256",
    both: "--ref-format=reftable --object-format=sha256",
});

#[test]
fn refs_are_migrated_only_while_unmounted() {
    let (c, migrate) = (Checkout::alice_behind(""), "rm -rf .git/logs; git refs migrate --ref-format=reftable");
    assert_mentions(&c.refused(HUMAN, migrate), &["ortak unmount"]);
    c.unmount();
    c.ok(HUMAN, migrate);
    c.mount();
    assert_eq!(c.owners("a.txt"), ["30 bob"]);
}

fn with_a_submodule() -> Checkout {
    let c = Checkout::new();
    c.ok(HUMAN, "git config --global protocol.file.allow always; git clone -q . ../sub; git submodule -q add ../sub sub; git commit -qm sub");
    c
}

fn a_submodules_files_are_gated(is_checked_out_later: bool) {
    let c = with_a_submodule();
    if is_checked_out_later {
        c.ok(HUMAN, "git submodule -q deinit sub; rm -rf .git/modules");
    }
    c.mount();
    c.ok(ALICE, "git submodule -q update --init");
    c.ok(BOB, "sed -i '30c BOB' sub/a.txt; echo bob >> b.txt; mkdir sub/build; echo x > sub/build/ignored");
    assert_mentions(&c.refused_on("sub/a.txt", ALICE, "cat ../draft > sub/a.txt"), &["+BOB"]);
    c.refused_on("sub/a.txt", ALICE, "cat sub/a.txt; git -C sub reset -q --hard");
    assert_eq!(c.landings(), ["sub/a.txt@1 bob", "b.txt@1 bob"]);
    assert_mentions(&c.ok(BOB, "ortak try -- test -e sub/b.txt; ortak publish"), &["sub/a.txt", "submodule"]);
    assert_eq!(c.ok(HUMAN, "git diff --name-only main task/bob"), "b.txt\n");
    c.ok(BOB, "git -C sub commit -qam bob; git commit -qam bob");
    assert_eq!(c.owners("sub/a.txt"), [""; 0]);
    c.ok(BOB, "git reset -q --hard HEAD^");
    c.ok(ALICE, "git submodule -q update");
    assert_eq!((c.read("sub/a.txt"), c.owners("sub/a.txt").len()), (text(&[]), 0));
}

cases!(a_submodules_files_are_gated { from_the_start: false, once_it_is_checked_out: true });

#[test]
fn a_nested_repository_passes_straight_through() {
    let c = Checkout::mounted();
    c.ok(BOB, "git clone -q . ../other; mv ../other nested; echo bob >> nested/a.txt");
    let before = c.landings();
    c.ok(ALICE, "echo alice > nested/a.txt");
    assert_eq!(c.landings(), before);
}

#[test]
fn a_sparse_checkout_keeps_what_it_leaves_out() {
    let c = Checkout::new();
    c.ok(HUMAN, "git sparse-checkout set --no-sparse-index other");
    c.mount();
    c.ok(ALICE, "echo alice >> a.txt; git commit -qam own; echo more >> a.txt");
    c.unmount_and_publish();
    assert_eq!(
        (c.changed_on("task/alice"), c.on_branch("main", "src/c.txt")),
        (vec!["a.txt".into()], text(&[]).into())
    );
}

#[test]
fn a_partial_clone_has_the_blobs_that_it_has_checked_out() {
    let mut c = Checkout::new();
    c.commit("a.txt", "later\n");
    c.ok(HUMAN, "git config uploadpack.allowFilter true; git clone -q --filter=blob:none --no-local . ../partial");
    c.enter("partial");
    c.mount();
    c.ok(BOB, "echo bob >> a.txt; ortak publish");
    assert_eq!(c.on_branch("task/bob", "a.txt"), "later\nbob\n");
}

fn an_index_that_cannot_be_read_is_refused_at_mount(setup: &str) {
    let c = Checkout::new();
    let report = c.refused(HUMAN, format!("{setup}; ortak mount"));
    c.ok(HUMAN, report.split('`').nth(1).unwrap());
    c.mount();
}

cases!(an_index_that_cannot_be_read_is_refused_at_mount {
    split: "git update-index --split-index",
    sparse: "git sparse-checkout set --sparse-index other",
});

#[test]
fn an_agent_commits_and_reverts_a_file_in_lfs() {
    let c = Checkout::new();
    c.ok(HUMAN, "git lfs install; git lfs track '*.bin'; printf 'a\\0' > f.bin; git add -A; git commit -qm lfs");
    c.mount();
    c.ok(BOB, "echo bob >> b.txt");
    c.ok(ALICE, "printf 'b\\0' > f.bin; git commit -qm own f.bin");
    assert_omits(&c.ok(HUMAN, "ortak status"), &["f.bin"]);
    c.ok(ALICE, "git revert --no-edit HEAD; git lfs prune");
    assert_eq!(c.read("f.bin"), "a\0");
}
