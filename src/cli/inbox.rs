use std::time::{Duration, Instant};

use super::out::Format;
use super::place::Place;
use crate::rules::Result;
use crate::work::team::messages;

const POLL: Duration = Duration::from_millis(200);

/// Print your new messages
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak inbox --wait 120")]
pub struct Inbox {
    /// If there is none, wait this long for one
    #[arg(long, value_name = "SECONDS", value_parser = seconds, conflicts_with = "all")]
    wait: Option<Duration>,
    /// Also those that you have read
    #[arg(long)]
    all: bool,
    /// Another session's, which stay unread
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .ok_or("expected a number of seconds")
}

impl Inbox {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let start = Instant::now();
        loop {
            // The client is opened anew each time, because without a mount an open store would keep the sender out.
            let client = place.client()?;
            let (mail, mark) = client.ask(messages::Inbox { session: self.session.clone(), read_too: self.all })?;
            if !mail.is_empty() || start.elapsed() >= self.wait.unwrap_or_default() {
                self.format.print(&mail, |out| {
                    if mail.is_empty() {
                        writeln!(out, "No new messages.")?;
                    }
                    for message in &mail {
                        writeln!(out, "{message}")?;
                    }
                    Ok(())
                })?;
                if let Some(mark) = mark {
                    client.ask(mark)?;
                }
                return Ok(());
            }
            drop(client);
            std::thread::sleep(POLL);
        }
    }
}
