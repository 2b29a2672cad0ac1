//! Pins the encoding of all that one build of ortak reads from another.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Serialize;
use strum::IntoEnumIterator;

use super::health::Heartbeat;
use super::link::Message;
use super::record::{Crash, Record};
use super::setup::{MountOptions, Setup};
use super::stop::Stop;
use super::{serve, watch};
use crate::engine::live::Request;
use crate::rules::{Error, Result, Time};
use crate::store::journal::Store;
use crate::system::caller::ProcessId;
use crate::system::git::Checkout;
use crate::system::memo::{self, Inherited, Topic};
use crate::system::shape;

fn bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap()
}

/// The frame around a request is pinned by `mount::trust` among the mount tests.
#[test]
fn the_requests_that_cross_to_any_build_never_change() {
    const { assert!(Heartbeat::IS_FOR_ANY_BUILD && Stop::IS_FOR_ANY_BUILD) };
    assert_eq!(bytes(&(Heartbeat::NAME, Heartbeat)), b"\x09heartbeat");
    assert_eq!(bytes(&(Stop::NAME, Stop)), b"\x04stop");
    assert_eq!(bytes(&Result::<<Heartbeat as Request>::Reply>::Ok(true)), b"\x00\x01");
    assert_eq!(bytes(&Result::<<Stop as Request>::Reply>::Ok(())), b"\x00");
}

#[test]
fn an_error_and_the_start_of_a_hand_over_never_change() {
    let error = Error::usage("why").hint("do");
    assert_eq!(bytes(&error), b"\x2c\x01\x03why\x01\x02do\x01");
    assert_eq!(bytes(&Message::HandOver(7)), b"\x00\x07");
    assert_eq!(bytes(&Message::Failed(error.clone())), [&b"\x01"[..], &bytes(&error)].concat());
}

/// The file is padded with zeros, so the record may gain a last field for which zeros mean that it is absent.
#[test]
fn the_record_of_daemons_keeps_its_fields() {
    let record = Record {
        supervisor: Some(ProcessId { pid: 2, started: 3 }),
        crash: Some(Crash { time: Time(4), count: 5, cause: "a".into(), gave_up: Some("b".into()) }),
        devices: vec![6],
        daemon: Some(ProcessId { pid: 7, started: 9 }),
    };
    assert_eq!(bytes(&record), b"\x01\x02\x03\x01\x08\x05\x01a\x01\x01b\x01\x06\x01\x07\x09");
}

/// Takes over from a daemon that has left no memos, and describes the types as which each topic was read.
fn shapes_of_memos() -> BTreeMap<u8, String> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap().join("checkout");
    git2::Repository::init(&root).unwrap();
    let checkout = Checkout::discover(&root).unwrap();
    let store = Store { folder: folder.path().join("store") };
    fs::create_dir(&store.folder).unwrap();
    let (live, mounted) = serve::open(&Setup::gather(checkout, store, MountOptions::default()).unwrap()).unwrap();
    let memory = tempfile::tempfile().unwrap();
    memory.set_len(4096).unwrap();
    let left = Inherited::read(&memory.into()).unwrap();
    mounted.resume(&left, &BTreeMap::new(), Time::now()).unwrap();
    watch::watched_until(&left).unwrap();
    live.close().unwrap();
    left.shapes.into_inner()
}

#[test]
fn memos_and_messages_change_only_with_their_format() {
    let shapes = shapes_of_memos();
    let mut actual = shape::of::<Message>("Message");
    for topic in Topic::iter() {
        let shape = shapes.get(&(topic as u8)).unwrap_or_else(|| panic!("the next daemon never reads {topic:?}"));
        actual += &format!("\nTopic {}, {shape}", topic as u8);
    }
    let name = format!("memo-format-{}.txt", memo::FORMAT);
    let pinned = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/mount/daemon").join(&name);
    if fs::read_to_string(&pinned).ok().as_ref() != Some(&actual) {
        let proposed = pinned.with_added_extension("new");
        fs::write(&proposed, actual).unwrap();
        panic!(
            "{} describes what a daemon now leaves to the next, and {name} differs or is missing.\n\
             `ortak restart` would misread the last build's memos, so raise memo::FORMAT, run this again, and put the \
             new description in the old one's place. FORMAT may stay if only a name has changed, or if no release has it.",
            proposed.display()
        );
    }
}
