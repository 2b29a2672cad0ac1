use std::io::{IsTerminal, Read};
use std::sync::mpsc;
use std::time::Duration;

use super::out;
use crate::base::{Error, Result};
use crate::caller::Harness;
use crate::daemon;
use crate::harness::Payload;
use crate::workspace::Client;

/// After this the harness goes on without an answer.
const PATIENCE: Duration = Duration::from_secs(4);

/// Answer one of a harness's hooks, whose JSON comes on stdin
///
/// `ortak setup` and `ortak run` make a harness call this. Whatever it is given, it exits 0, and outside a
/// mounted checkout it does nothing.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  echo '{\"hook_event_name\": \"SessionStart\"}' | ORTAK_SESSION=alice ortak hook claude"
)]
pub struct Hook {
    harness: Harness,
}

impl Hook {
    pub fn run(self) -> Result<()> {
        if std::io::stdin().is_terminal() {
            return Err(
                Error::usage("a harness runs this, with an event on stdin").hint("Install it with: ortak setup")
            );
        }
        let (sender, receiver) = mpsc::channel();
        // A daemon that hangs holds up only that thread.
        let _ = std::thread::Builder::new().spawn(move || sender.send(answer(self.harness)));
        if let Ok(Some(answer)) = receiver.recv_timeout(PATIENCE) {
            let _ = out::say(answer);
        }
        Ok(())
    }
}

fn answer(harness: Harness) -> Option<String> {
    let mut input = Vec::new();
    std::io::stdin().read_to_end(&mut input).ok()?;
    let payload = Payload::parse(harness, &input)?;
    let root = daemon::mounts_above(&payload.folder).pop()?;
    let answer = Client::control(&root).ask(payload.hook(&root)?).inspect_err(out::error).ok()?;
    (!answer.news.is_empty()).then(|| payload.answer(answer))
}
