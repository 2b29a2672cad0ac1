//! How any part asks for the work behind the request path to be done. `live/background.rs` does it.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub struct Chores {
    worker: SyncSender<()>,
    /// A thread above the engine that hears the same calls.
    listener: Arc<OnceLock<SyncSender<()>>>,
}

impl Chores {
    /// The receiver hears once for any number of calls since it last listened.
    pub fn new() -> (Self, Receiver<()>) {
        let (worker, receiver) = mpsc::sync_channel(1);
        (Self { worker, listener: Arc::default() }, receiver)
    }

    /// Returns a second such receiver. There can be only one.
    pub fn listen(&self) -> Receiver<()> {
        let (sender, receiver) = mpsc::sync_channel(1);
        self.listener.get_or_init(|| sender);
        receiver
    }

    /// This never waits. If a channel is full, a call is on its way already.
    pub fn call(&self) {
        for sender in self.listener.get().into_iter().chain([&self.worker]) {
            let _ = sender.try_send(());
        }
    }
}
