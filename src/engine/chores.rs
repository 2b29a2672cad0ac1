//! How any part asks for the work behind the request path to be done. `live/background.rs` does it.

use std::sync::mpsc::{self, Receiver, SyncSender};

#[derive(Clone)]
pub struct Chores(SyncSender<()>);

impl Chores {
    /// The receiver hears once for any number of calls since it last listened.
    pub fn new() -> (Self, Receiver<()>) {
        let (sender, receiver) = mpsc::sync_channel(1);
        (Self(sender), receiver)
    }

    /// This never waits. If the channel is full, a call is on its way already.
    pub fn call(&self) {
        let _ = self.0.try_send(());
    }
}
