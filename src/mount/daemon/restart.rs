//! `ortak restart`: has a new supervisor, of this program and with today's settings, take over the mount.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::detach::{REMOUNT, take_turn};
use super::health::{self, Trouble};
use super::mount::{load_settings, spawn};
use super::record::Record;
use crate::rules::{Error, Result, text};
use crate::store::journal::Store;
use crate::system::git::Checkout;

/// Kills a hung daemon, whose supervisor then starts another. Says whether there was one.
pub fn replace_hung(root: &Path) -> Result<bool> {
    let Some(Trouble::Hung { pid }) = health::trouble(root) else { return Ok(false) };
    let record = Record::find(root).map(|(_, record)| record).unwrap_or_default();
    check_supervisor(&record)?;
    if !health::kill_daemon(pid) {
        let cause = format!("the daemon ({pid}) isn't answering, and is out of this process's reach");
        return Err(Error::new(cause).hint("Run this where the checkout was mounted, as the same user."));
    }
    Ok(true)
}

pub fn restart(checkout: &Checkout) -> Result<()> {
    let root = checkout.root.as_path();
    let _turn = take_turn(root);
    let store = Store::recorded(checkout).ok_or_else(|| Error::new("the checkout doesn't name its journal"))?;
    check_supervisor(&Record::of(&store))?;
    load_settings(root).map_err(say_mount_goes_on)?;
    let program = std::env::current_exe()?;
    if program.starts_with(root) {
        let shown = text::line(program.as_os_str().as_bytes());
        return Err(Error::new(format!(
            "{shown} lies in the checkout, so it can't serve the mount that it is read from"
        ))
        .hint("Install it outside, and run `ortak restart` from there."));
    }
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        // Each of the old daemon's request threads stops after one more request, so this thread supplies some.
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                let _ = nix::sys::statfs::statfs(root);
                std::thread::sleep(Duration::from_micros(200));
            }
        });
        let started = spawn(root, &["--take-over"], &store).map_err(say_mount_goes_on);
        is_over.store(true, Ordering::Relaxed);
        started
    })
}

fn say_mount_goes_on(error: Error) -> Error {
    let step = error.next_step().map(|step| format!("{step} ")).unwrap_or_default();
    error.hint(format!("{step}The mount goes on with the program and the settings that it had."))
}

/// Fails unless the mount has a living supervisor, in the same namespaces as this process.
fn check_supervisor(record: &Record) -> Result<()> {
    let Some(supervisor) = record.supervisor.filter(|supervisor| supervisor.is_alive()) else {
        return Err(Error::new("this mount has no supervisor in reach, and only one could hand it over")
            .hint(format!("Mount it afresh, with nothing running inside: {REMOUNT}")));
    };
    for kind in ["mnt", "net", "user"] {
        let own = fs::read_link(format!("/proc/self/ns/{kind}")).ok();
        let theirs = fs::read_link(format!("/proc/{}/ns/{kind}", supervisor.pid)).ok();
        if own != theirs {
            return Err(Error::new(
                "this is a sandbox or a view, and a daemon that started here would be confined to it",
            )
            .hint("Run `ortak restart` where the checkout was mounted, as the same user."));
        }
    }
    Ok(())
}
