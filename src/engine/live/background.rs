//! The chores, which are the work behind the request path: bookmarks, the shadow repository, and SQLite's checkpoints.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::lifecycle::Live;
use crate::engine::ledger;
use crate::engine::write;
use crate::rules::{Result, SessionId, Time, surviving_panic};

/// The chores wait this long after a call, so that one round takes in many changes.
const PAUSE: Duration = Duration::from_millis(500);

const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(5);

/// Marks the checkout as mounted, and starts the thread that runs until it closes.
pub fn start_chores(live: &Arc<Live>, is_new_mount: bool) {
    live.ledger.is_mounted.store(true, Ordering::Relaxed);
    // The person's session starts with the mount. Its time is also when reads were last forgotten.
    let epoch = live.ledger.epoch();
    live.roster.update(SessionId::HUMAN, |session| {
        session.started = Time::now();
        if is_new_mount {
            session.start_epoch = epoch;
        }
    });
    live.ledger.call_for_chores();
    let live = Arc::clone(live);
    std::thread::spawn(move || answer_calls(&live));
}

fn answer_calls(live: &Live) {
    let calls = live.chores.lock();
    while calls.recv().is_ok() && !live.ledger.is_closed() {
        std::thread::sleep(PAUSE);
        if let Err(error) = surviving_panic(|| do_chores(live))
            && !live.ledger.is_closed()
        {
            tracing::warn!("writing behind failed, and will be tried again: {error}");
            std::thread::sleep(PAUSE_AFTER_ERROR);
            live.ledger.call_for_chores();
        }
    }
}

fn do_chores(live: &Live) -> Result<()> {
    live.ledger.trim_memory()?;
    ledger::save_withheld(&live.ledger)?;
    // A failure of one of these keeps none of the others from being tried.
    let cleared = ledger::clear_backlog(&live.ledger);
    let followed = write::follow_returns(&live.writes);
    if live.shadow.catch_up()? {
        live.ledger.call_for_chores();
    }
    let tidied = live.writes.keeper.tidy();
    live.writes.processes.forget_ended();
    let saved = live.ledger.outputs.save(&live.journal, live.ledger.epoch());
    cleared.and(followed).and(tidied).and(saved)?;
    live.journal.read()?.checkpoint()
}
