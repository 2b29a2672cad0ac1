//! `ortak hook --wait`, which waits beside an idle agent and then has its harness start a turn.
//!
//! It polls. A request that waited in the daemon would keep the mount busy, and its process couldn't be killed.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{Payload, adapters};
use crate::engine::live::Client;
use crate::mount::daemon;
use crate::rules::{Context, Error, Result};
use crate::system::caller::{Harness, ProcessId};
use crate::work::team::hooks::{ShouldWake, Waking};

const POLL: Duration = Duration::from_millis(500);

/// A waker may start before the hook that names its conversation. It gives up on that hook after this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// How a harness is made to start a turn.
pub enum Waker {
    /// It offers no way.
    None,
    /// It runs the waker in the background after these events, and starts a turn if that exits with 2.
    Hook { events: &'static [&'static str], runs_in_background: fn() -> bool },
    /// ortak's plugin runs the waker, and sends what that prints as a prompt.
    Plugin,
    /// The hook at the end of a turn leaves a waker behind. That runs the harness's program with these arguments, which
    /// are made from the conversation's id and the prompt.
    Program(fn(&str, &str) -> Vec<String>),
}

impl Waker {
    /// The events for which the harness's settings have a waker.
    pub fn events(&self) -> &'static [&'static str] {
        if let Self::Hook { events, .. } = self { events } else { &[] }
    }
}

/// Waits until the conversation of this event is to be woken. It returns the prompt that does that, or `None` if the
/// conversation won't need this waker any more.
pub fn await_prompt(harness: Harness, event: &[u8]) -> Result<Option<String>> {
    let waker = &adapters::of(harness).waker;
    let may_wait = match waker {
        Waker::None => false,
        Waker::Hook { runs_in_background, .. } => runs_in_background(),
        Waker::Plugin | Waker::Program(_) => true,
    };
    let Some(payload) = Payload::parse(harness, event) else { return Ok(None) };
    if !may_wait || payload.event().is_empty() {
        return Ok(None);
    }
    let Some(conversation) = payload.text("session_id") else { return Ok(None) };
    let Some(root) = daemon::mounts_above(&payload.folder).pop() else { return Ok(None) };
    // A working folder in the checkout would keep the mount busy.
    std::env::set_current_dir("/")?;
    let started = Instant::now();
    loop {
        // The pause comes first, so that a harness which exits after its one turn is not woken on its way out.
        std::thread::sleep(POLL);
        match Client::control(&root).ask(ShouldWake { harness, conversation: conversation.to_owned() })? {
            Waking::NotYet => {}
            Waking::Unknown if started.elapsed() < PATIENCE => {}
            Waking::Unknown | Waking::Never => return Ok(None),
            Waking::Now { prompt, host } => {
                if let Waker::Program(arguments) = waker {
                    run_program_of(host, &arguments(conversation, &prompt))?;
                }
                return Ok(Some(prompt));
            }
        }
    }
}

/// Runs the very binary that the harness runs, since `PATH` may have another version or none.
fn run_program_of(host: Option<ProcessId>, arguments: &[String]) -> Result<()> {
    let host = host.ok_or_else(|| Error::new("the agent's harness isn't known, so it can't be woken"))?;
    let mut command = Command::new(format!("/proc/{}/exe", host.pid));
    let status = command.args(arguments).stdin(Stdio::null()).status().context("can't wake the agent")?;
    if status.success() { Ok(()) } else { Err(Error::new(format!("the harness didn't take the prompt ({status})"))) }
}

impl Payload {
    /// At the end of a turn, starts a waker for a harness that can't keep one itself.
    pub fn leave_waker(&self) -> std::io::Result<()> {
        let is_end_of_turn = matches!(self.event(), "Stop" | "Interrupt");
        if !is_end_of_turn || !matches!(adapters::of(self.harness).waker, Waker::Program(_)) {
            return Ok(());
        }
        let event = serde_json::json!({
            "hook_event_name": self.event(),
            "session_id": self.text("session_id"),
            "cwd": self.folder.to_string_lossy(),
        });
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["hook", self.harness.name(), "--wait"]).current_dir("/").process_group(0);
        let mut waker = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        match waker.stdin.take() {
            Some(mut input) => input.write_all(event.to_string().as_bytes()),
            None => Ok(()),
        }
    }
}
