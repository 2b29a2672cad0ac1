//! The ignored files that an agent deletes can be brought back.

use crate::fixture::*;

const DATA: &str =
    "echo SECRET=1 > .env; chmod 640 .env; mkdir -p data/deep build node_modules; ln -s ../.env data/link
    head -c 300000 /dev/urandom > data/deep/dev.db; echo x | tee build/made > node_modules/installed";

fn with_data(settings: &str) -> Checkout {
    let c = Checkout::new();
    c.commit(".gitignore", ".env*\ndata/\nbuild/\nnode_modules/\n");
    c.mount_with(settings);
    c.ok(HUMAN, DATA);
    c
}

fn kept(c: &Checkout) -> Vec<String> {
    c.json(HUMAN, "restore --list")
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["path"].as_str().unwrap().to_owned())
        .collect()
}

fn the_person_is_told_and_can_restore(command: &str) {
    let c = with_data("");
    c.ok(HUMAN, "rm -r build node_modules");
    let before = c.state();
    c.ok(ALICE, command);
    assert_mentions(&c.ok(HUMAN, "ortak inbox"), &["alice", "ortak restore .env", "ortak restore data"]);
    c.unmount();
    c.ok(HUMAN, "ortak restore .env; ortak restore data");
    assert_eq!((c.state(), c.landings().len()), (before, 0));
    let holders = format!("grep -rl SECRET {STORE} | xargs stat -c %a; stat -c %a {STORE}/kept");
    assert_eq!(c.ok(HUMAN, holders), "600\n700\n");
}

cases!(the_person_is_told_and_can_restore { clean: "git clean -qfdx", rm: "rm -r .env data" });

#[test]
fn what_can_be_made_again_or_was_its_own_is_not_kept() {
    let c = with_data("");
    c.ok(HUMAN, "rm data/link; mkdir data/env; touch data/env/{a,pyvenv.cfg,z}");
    c.ok(ALICE, "rm -r build node_modules data/env; echo x > data/own; sed -i s/x/y/ data/own; rm data/own");
    assert_eq!((kept(&c).len(), c.ok(HUMAN, "ortak inbox").contains("alice")), (0, false));
    c.ok(ALICE, "sed -i s/1/2/ .env; rm .env; echo new > .env");
    assert_mentions(&c.refused_on(".env", HUMAN, "ortak restore .env"), &["Move it away"]);
    c.ok(HUMAN, "mv .env .env.new; ortak restore .env; grep -q SECRET=2 .env");
}

#[test]
fn the_oldest_go_first_and_a_file_too_large_is_named() {
    let c = with_data("[workspace]\nkeep_deleted_mb = 1\n");
    c.ok(HUMAN, "for n in 1 2 3; do head -c 400000 /dev/zero > data/$n; done; head -c 2000000 /dev/zero > data/huge");
    c.ok(ALICE, "rm data/1; sleep 0.01; rm data/2; rm data/3 data/huge");
    assert_eq!(kept(&c), ["data/2", "data/3"]);
    assert_mentions(&c.ok(HUMAN, "ortak inbox"), &["data/huge", "too large"]);
    c.sql(&["UPDATE kept SET time = time - 8 * 24 * 3600 * 1000 WHERE path = CAST('data/2' AS BLOB)"]);
    assert_eq!((kept(&c), c.ok(HUMAN, format!("ls {STORE}/kept | wc -l"))), (vec!["data/3".into()], "1\n".into()));
}

#[test]
fn forget_removes_what_is_kept() {
    let c = with_data("");
    c.ok(ALICE, "rm .env");
    c.ok(HUMAN, format!("ortak forget .env; ! grep -r SECRET {STORE}"));
    c.refused(HUMAN, "ortak restore .env");
}
