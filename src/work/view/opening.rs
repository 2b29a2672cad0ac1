//! What a view's host asks of the daemon.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::spec::Holds;
use crate::engine::inputs;
use crate::engine::live::{Live, Request};
use crate::engine::outside_servers::{Server, Standing};
use crate::rules::{RepoPath, Result, Time};
use crate::system::caller::{Caller, ProcessId, Role};

/// Has the ignored files stand still until the caller ends, and asks which of them the view must not have.
#[derive(Serialize, Deserialize)]
pub struct OpenView(pub Holds);

#[derive(Clone, Serialize, Deserialize)]
pub struct Opened {
    /// The view has the ignored files as they were at this time.
    pub time: Time,
    /// The standstill's folder. There is none while the checkout isn't mounted.
    pub standstill: Option<OsString>,
    pub hidden: BTreeSet<RepoPath>,
    /// This tells a command that has failed which files are hidden, and why.
    pub note: Option<String>,
}

impl Request for OpenView {
    type Reply = Opened;
    const NAME: &str = "open-view";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Opened> {
        let host = caller.process.id;
        let mut standstill = None;
        if live.ledger.is_mounted() {
            live.standstills.begin(host)?;
            standstill = Some(live.standstills.folder_of(host).into());
        }
        let time = Time::now();
        live.command(caller)?;
        // This comes after the standstill has begun, so that it covers every file that the view will have.
        let hidden = inputs::made_from(live, &|work| self.0.leaves_out(work.ships_with.task(), work.time))?;
        Ok(Opened {
            time,
            standstill,
            note: inputs::left_out_note(live, &hidden),
            hidden: hidden.into_keys().collect(),
        })
    }
}

/// Ends the caller's standstill, and asks which of these servers have come to read the checkout.
#[derive(Serialize, Deserialize)]
pub struct CloseView {
    pub reached: Vec<ProcessId>,
}

impl Request for CloseView {
    type Reply = Vec<Standing>;
    const NAME: &str = "close-view";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        live.standstills.end(caller.process.id);
        Ok(self.reached.into_iter().map(|server| live.outside_servers.standing(server)).collect())
    }
}

/// Asks who listens on a socket, which is named by its inode.
#[derive(Serialize, Deserialize)]
pub struct AskAboutServer {
    pub socket: u64,
    /// The view will connect to it if it is harmless.
    pub will_connect: bool,
}

impl Request for AskAboutServer {
    type Reply = Vec<Server>;
    const NAME: &str = "ask-about-server";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Self::Reply> {
        let mut servers = live.outside_servers.behind(self.socket);
        // A harness reads the checkout for its model, and listens as the proxy that its sandbox reaches the network by.
        servers.retain(|server| live.callers.read_role(server.process.pid) != Role::Harness);
        if self.will_connect && servers.iter().all(|server| server.standing == Standing::Harmless) {
            for server in &servers {
                live.outside_servers.note_reached(server.process);
            }
        }
        Ok(servers)
    }
}
