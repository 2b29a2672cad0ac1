use std::io::{IsTerminal, Read};
use std::time::Duration;

use super::out;
use crate::cli::harness::Payload;
use crate::engine::live::Client;
use crate::mount::daemon;
use crate::rules::{Error, Result};
use crate::system::caller::Harness;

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
    /// Recognises this command without clap. A hook runs around every tool call, so it shouldn't wait for the parser of
    /// all the commands to be built.
    pub fn if_called() -> Option<Self> {
        match &std::env::args_os().collect::<Vec<_>>()[..] {
            [_, command, harness] if command == "hook" => Some(Self { harness: harness.to_str()?.parse().ok()? }),
            _ => None,
        }
    }

    pub fn run(self) -> Result<()> {
        if std::io::stdin().is_terminal() {
            return Err(
                Error::usage("a harness runs this, with an event on stdin").hint("Install it with: ortak setup")
            );
        }
        // A wait for a hung daemon ends only with the process.
        let _ = std::thread::Builder::new().spawn(|| {
            std::thread::sleep(PATIENCE);
            std::process::exit(0)
        });
        if let Some(answer) = answer(self.harness) {
            let _ = out::say(answer);
        }
        Ok(())
    }
}

fn answer(harness: Harness) -> Option<String> {
    let mut input = Vec::with_capacity(16 * 1024);
    std::io::stdin().read_to_end(&mut input).ok()?;
    let payload = Payload::parse(harness, &input)?;
    let root = daemon::mounts_above(&payload.folder).pop()?;
    let answer = Client::control(&root).ask(payload.hook(&root)?).inspect_err(out::error).ok()?;
    if answer.news.is_empty() { None } else { Some(payload.answer(answer)) }
}
