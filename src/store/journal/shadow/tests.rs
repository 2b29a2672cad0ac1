//! The shadow repository, checked by stock git.

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::system::git;

fn git_in(folder: &Path, args: &[&str]) -> String {
    let output = git::command().arg("--git-dir").arg(folder).args(args).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.is_empty(), "git {args:?}: {said}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn fsck(folder: &Path) {
    git_in(folder, &["fsck", "--strict", "--no-dangling"]);
}

fn file(path: &str, content: &str) -> FileUpdate {
    (path.into(), Some((tree::FILE, content.into())))
}

#[test]
fn opening_goes_back_to_the_recorded_commit() {
    let folder = tempfile::tempdir().unwrap();
    let mut shadow = Shadow::open(folder.path(), None).unwrap();
    let first = shadow.commit("alice", Time::now(), "one", vec![file("d/f", "one")]).unwrap();
    shadow.commit("bob", Time::now(), "two", vec![file("d/f", "two")]).unwrap();
    shadow.flush().unwrap();
    let lost = shadow.commit("bob", Time::now(), "three", vec![]).unwrap();
    assert!(Shadow::open(folder.path(), Some(lost)).is_err());
    let shadow = Shadow::open(folder.path(), Some(first)).unwrap();
    assert_eq!(shadow.content(&"d/f".into()).unwrap().unwrap(), b"one");
    assert_eq!(git_in(folder.path(), &["log", "--format=%an %s"]), "alice one\n");
}

#[test]
fn no_name_or_message_upsets_fsck() {
    let folder = tempfile::tempdir().unwrap();
    let mut shadow = Shadow::open(folder.path(), None).unwrap();
    let names = [
        ".GIT/x",
        "git~1",
        ".git .",
        "a\\.git",
        ".g\u{200c}it",
        ".git:x",
        ".gitmodules",
        "GITMOD~1",
        ".gitattributes/x",
    ];
    let mut changes: Vec<_> = names.iter().map(|name| file(name, "[submodule \"../x\"]\nurl = -x\n")).collect();
    changes.extend([
        file("a/.gitattributes", &"x".repeat(3000)),
        file(".gitignore", ""),
        file(&("d/".repeat(1000) + "f"), ""),
    ]);
    changes.push(("a/.gitignore".into(), Some((tree::SYMLINK, "x".into()))));
    changes.push((RepoPath::cleaned(b"odd\xff\n"), Some((0o100_600, Vec::new()))));
    shadow.commit("<\n>", Time(-5), "a\0b", changes).unwrap();
    shadow.flush().unwrap();
    fsck(folder.path());
    assert_eq!(git_in(folder.path(), &["ls-tree", "-r", "HEAD"]).lines().count(), 3);
}

#[test]
fn small_edits_take_little_room() {
    let folder = tempfile::tempdir().unwrap();
    let mut shadow = Shadow::open(folder.path(), None).unwrap();
    let mut lines: Vec<_> =
        (0..500_u64).map(|n| format!("let value_{n} = {};\n", n.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect();
    for edit in 0..2000 {
        lines[edit * 7 % 500] = format!("let edited = {edit:025};\n");
        shadow.commit("alice", Time::now(), "edit src/a/f.rs", vec![file("src/a/f.rs", &lines.concat())]).unwrap();
        if edit % 125 == 124 {
            shadow.flush().and_then(|()| shadow.tidy()).unwrap();
        }
    }
    let packs: Vec<_> = std::fs::read_dir(folder.path().join("objects/pack")).unwrap().flatten().collect();
    assert!(packs.len() < 8 && packs.iter().map(|pack| pack.metadata().unwrap().len()).sum::<u64>() < 2_000_000);
    fsck(folder.path());
    assert_eq!(git_in(folder.path(), &["show", "HEAD:src/a/f.rs"]), lines.concat());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_tree_matches_a_plain_map(
        commits in prop::collection::vec(
            (prop::collection::vec(("(a|a\\.|a0)(/(a|a\\.|a0)){0,2}", prop::option::weighted(0.7, "x{0,300}[yz]{0,3}x{0,300}")), 0..5), 0..6),
            1..25,
        )
    ) {
        let folder = tempfile::tempdir().unwrap();
        let mut shadow = Shadow::open(folder.path(), None).unwrap();
        let mut model = BTreeMap::<RepoPath, Vec<u8>>::new();
        for (changes, reopen) in commits {
            let changes: Vec<FileUpdate> = changes.into_iter().map(|(path, text)| (RepoPath::new(path).unwrap(), text.map(|text| (tree::FILE, text.into())))).collect();
            for (path, file) in &changes {
                model.remove(path);
                if let Some((_, content)) = file {
                    model.retain(|other, _| other.below(path).is_none() && path.below(other).is_none());
                    model.insert(path.clone(), content.clone());
                }
            }
            let tip = shadow.commit("alice", Time(0), "edit", changes).unwrap();
            if reopen == 0 {
                shadow.flush().unwrap();
                shadow = Shadow::open(folder.path(), Some(tip)).unwrap();
            }
            for (path, content) in &model {
                prop_assert_eq!(&shadow.content(path).unwrap().unwrap(), content);
            }
        }
        shadow.flush().unwrap();
        fsck(folder.path());
        let listed = git_in(folder.path(), &["ls-tree", "-r", "--name-only", "HEAD"]);
        prop_assert_eq!(listed.lines().map(RepoPath::from).collect::<Vec<_>>(), model.into_keys().collect::<Vec<_>>());
    }
}
