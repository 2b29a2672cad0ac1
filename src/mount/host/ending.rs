//! Takes a job from its start to its end: whether its result can be believed, and what becomes of its changes.

use std::collections::BTreeSet;
use std::process::ExitStatus;

use super::{Host, Means, Tell, hook};
use crate::engine::live::Client;
use crate::engine::outside_servers::{Server, Standing};
use crate::mount::fs::window::CloseWindow;
use crate::rules::{Error, RepoPath, Result, text};
use crate::work::view::{self, Changes, CloseView, Fate, Job};

/// How many files a message names.
const MAX_NAMED: usize = 3;

pub struct Ending {
    /// This is an error where the command didn't start.
    pub status: Result<ExitStatus>,
    pub has_kept: bool,
}

/// The process must have one thread.
pub fn run(job: &Job, connect: &dyn Fn() -> Result<Client>, tell: Tell) -> Result<Ending> {
    let host = Host::open(job, None, connect, tell)?;
    let status = host.run_after(|| Ok(()))?;
    let has_succeeded = status.as_ref().is_ok_and(ExitStatus::success);
    host.close(has_succeeded)?;
    if job.fate == Fate::Ignore {
        return Ok(Ending { status, has_kept: false });
    }
    let Changes { tracked, ignored, private } = host.changes()?;
    for path in private {
        tell(&format!("the command made {path}, which isn't kept, since git or ortak reserves that name."));
    }
    let has_exited = status.as_ref().is_ok_and(|status| status.code().is_some());
    let keeps = match job.fate {
        Fate::Keep => has_succeeded,
        Fate::FixCommit(_) | Fate::FixBranch => has_exited,
        _ => false,
    };
    let mut kept = Vec::new();
    if let Fate::Collect(list) = &job.fate {
        std::fs::write(list, postcard::to_stdvec(&tracked)?)?;
    } else if keeps && !tracked.is_empty() {
        kept = view::keep(&connect()?, tracked)?;
    } else if !tracked.is_empty() {
        let why = if job.fate == Fate::Drop { "--keep would keep them" } else { "the command didn't succeed" };
        let paths = tracked.iter().map(|change| change.path.to_string());
        tell(&format!("the changes to {} were dropped with the view: {why}.", some_of(paths)));
    }
    if !kept.is_empty() {
        tell(&format!("the changes to {} are in the checkout now.", some_of(kept.iter().map(RepoPath::to_string))));
    }
    if job.fate == Fate::Keep && has_succeeded && !ignored.is_empty() {
        let paths = some_of(ignored.iter().map(RepoPath::to_string));
        tell(&format!("what the command wrote to {paths} was dropped with the view: --keep keeps no ignored file."));
    }
    if let Fate::FixCommit(index) = &job.fate {
        hook::carry_over(&host, &job.words, index.as_ref())?;
    }
    Ok(Ending { status, has_kept: !kept.is_empty() })
}

impl Host<'_> {
    /// Call this once the command has ended. It fails if the command may have run on anything but the view's own files,
    /// and tells a command that has failed what the view kept from it.
    pub fn close(&self, has_succeeded: bool) -> Result<()> {
        let client = Client::control(&self.checkout.root);
        let incidents = match self.means {
            Means::Window(_) => client.ask(CloseWindow)?,
            _ => self.still.incidents(),
        };
        let mut reached = self.trap.network.reached();
        // After an unmount there is no daemon to ask, and none that could have seen a server read.
        if self.still.opened().standstill.is_some()
            && let Ok(standings) = client.ask(CloseView { reached: reached.iter().map(|it| it.process).collect() })
        {
            for (server, standing) in reached.iter_mut().zip(standings) {
                server.standing = standing;
            }
        }
        if self.is_lasting {
            return Ok(());
        }
        if !incidents.spoiled.is_empty() {
            let paths = self.named(&incidents.spoiled);
            let cause = format!("this run doesn't count, because {paths} changed while the view was using it");
            return Err(Error::new(cause).hint("Run it again."));
        }
        if let Some(server) = reached.iter().find(|server| server.standing == Standing::ReadsCheckout) {
            let cause = format!("this run doesn't count, because it used {}, which reads the checkout", name(server));
            return Err(Error::new(cause).hint("Run it again. From now on no view reaches that server."));
        }
        if has_succeeded {
            return Ok(());
        }
        if let Some(note) = &self.still.opened().note {
            (self.tell)(note);
        }
        if !incidents.missed.is_empty() {
            (self.tell)(&format!("the view lacked {}, which changed while it ran.", self.named(&incidents.missed)));
        }
        reached.retain(|server| server.standing != Standing::Harmless);
        for server in self.trap.network.kept_from().iter().chain(&reached) {
            let why =
                if server.standing == Standing::InAnotherView { "is in another view" } else { "reads the checkout" };
            (self.tell)(&format!("the server {} {why}, so the command must start its own.", name(server)));
        }
        Ok(())
    }

    fn named(&self, paths: &BTreeSet<RepoPath>) -> String {
        some_of(paths.iter().map(|path| text::line(self.still.real_path(path).as_os_str().as_encoded_bytes())))
    }
}

fn name(server: &Server) -> String {
    format!("{} ({})", server.program, server.process.pid)
}

fn some_of(paths: impl ExactSizeIterator<Item = String>) -> String {
    let count = paths.len();
    let named = paths.take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    if count <= MAX_NAMED {
        return named;
    }
    format!("{named} and {}", text::count(count - MAX_NAMED, "more file"))
}
