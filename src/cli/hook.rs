use std::io::{IsTerminal, Read};
use std::time::Duration;

use super::courier::{self, Parcel, Sender};
use super::out;
use crate::cli::harness::{Payload, await_prompt};
use crate::engine::live::Client;
use crate::mount::daemon;
use crate::mount::host::lasting;
use crate::rules::{Context, Error, Result, text};
use crate::system::caller::Harness;
use crate::work::apart;

/// After this the harness goes on without an answer.
const PATIENCE: Duration = Duration::from_secs(4);

/// Answer one of a harness's hooks, whose JSON comes on stdin
///
/// `ortak setup` and `ortak run` make a harness call this. Whatever event it is given, it exits 0. Outside a
/// mounted checkout it does nothing, but say when a mount has been lost.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  echo '{\"hook_event_name\": \"SessionStart\"}' | ORTAK_SESSION=alice ortak hook claude"
)]
pub struct Hook {
    harness: Harness,
    /// Instead, wait until the idle agent has news and print a prompt that wakes it, or exit 1 if it will get none
    #[arg(long)]
    wait: bool,
}

impl Hook {
    /// Recognises this command without clap. A hook runs around every tool call, so it shouldn't wait for the parser of
    /// all the commands to be built.
    pub fn if_called() -> Option<Self> {
        match &std::env::args_os().collect::<Vec<_>>()[..] {
            [_, command, harness] if command == "hook" => {
                Some(Self { harness: harness.to_str()?.parse().ok()?, wait: false })
            }
            _ => None,
        }
    }

    pub fn run(self) -> Result<()> {
        if std::io::stdin().is_terminal() {
            return Err(
                Error::usage("a harness runs this, with an event on stdin").hint("Install it with: ortak setup")
            );
        }
        if self.wait {
            return wait(self.harness);
        }
        if let Err(error) = courier::run(PATIENCE, |sender| answer(self.harness, sender)) {
            out::error(&error);
        }
        Ok(())
    }
}

fn wait(harness: Harness) -> Result<()> {
    let mut event = Vec::new();
    std::io::stdin().read_to_end(&mut event)?;
    match await_prompt(harness, &event)? {
        Some(prompt) => out::say(prompt),
        None => Err(Error::new("there is no agent for this process to wake")),
    }
}

fn answer(harness: Harness, sender: &mut Sender) -> Result<()> {
    let mut input = Vec::with_capacity(16 * 1024);
    std::io::stdin().read_to_end(&mut input)?;
    let Some(payload) = Payload::parse(harness, &input) else { return Ok(()) };
    let Some(root) = daemon::mounts_above(&payload.folder).pop() else {
        return warn_of_lost_mount(&payload, sender);
    };
    let Some(mut hook) = payload.hook(&root) else { return Ok(()) };
    if lasting::folder_left().is_some() {
        apart::forget_files(&mut hook);
    }
    let client = Client::control(&root);
    let mut answer = client.ask(hook)?;
    let Some(receipt) = answer.receipt.take() else {
        return payload.leave_waker().context("the agent won't be woken");
    };
    sender.print(Parcel { stdout: payload.answer(answer), stderr: String::new() })?;
    client.ask(receipt)
}

fn warn_of_lost_mount(payload: &Payload, sender: &mut Sender) -> Result<()> {
    if !payload.is_worth_a_warning() {
        return Ok(());
    }
    let Some(root) = daemon::lost_mount_above(&payload.folder) else { return Ok(()) };
    let root = text::shell_word(root.as_os_str().as_encoded_bytes());
    let for_person = format!(
        "ortak: {root} is no longer mounted, as after a restart of the machine, so nothing keeps agents from writing \
         over each other's work. Run `ortak mount {root}` and start the agent again, or `ortak unmount {root}` to go \
         on without ortak."
    );
    let for_model = format!("{for_person}\nChange no file until then, and tell the person you work for.");
    let stdout = payload.warning(for_model, &for_person);
    sender.print(Parcel { stdout, stderr: for_person })
}
