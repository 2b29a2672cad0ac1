use std::process::{Command, Stdio};

use super::out;
use super::place::Place;
use crate::rules::Result;
use crate::ui::Server;
use crate::work::queries::{SessionInfo, WhoAmI};

/// Watch and review the agents' work in a browser
///
/// It serves a page on 127.0.0.1 until you press Ctrl-C. It works mounted or not. Whoever has the address can read
/// the journal, source code included, and can comment, publish and take work back as you.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak ui\n  ortak ui --no-open --port 7878")]
pub struct Ui {
    /// The port to listen on [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_open: bool,
    /// Turn the page's actions off
    #[arg(long)]
    read_only: bool,
}

impl Ui {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        // As with any command, what changed while unmounted lands first.
        let starter = place.client_if_used()?.map(|client| client.ask(WhoAmI)).transpose()?;
        let agent = starter.filter(SessionInfo::is_agent).map(|session| session.name);
        // Leave the checkout, or this process and the browser would keep a daemon alive after its unmount.
        std::env::set_current_dir("/")?;
        let server = Server::bind(place.checkout, self.port.unwrap_or(0), !self.read_only, agent)?;
        out::say(server.address())?;
        if !self.no_open {
            let address = server.single_use_address();
            std::thread::spawn(move || open(&address));
        }
        server.run()
    }
}

fn open(address: &str) {
    use std::os::unix::process::CommandExt;
    let mut opener = Command::new("xdg-open");
    // The browser gets a process group of its own, or Ctrl-C here would close it too.
    opener.arg(address).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    if !opener.status().is_ok_and(|status| status.success()) {
        out::warn("xdg-open didn't start a browser. Open the address above yourself.");
    }
}
