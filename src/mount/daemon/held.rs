//! What a supervisor holds of a mount, so that each daemon can leave it to the next.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use super::link::{Link, Message, MountFacts};
use crate::mount::fs::attr::NodeId;
use crate::rules::{Error, Result, Time};

pub struct HeldMount {
    pub facts: MountFacts,
    /// These are the channels on which calls may be waiting. The newest is last, and keeps the mount alive.
    pub channels: Vec<OwnedFd>,
    pub memos: OwnedFd,
    /// The deleted files that programs still have open.
    pub deleted: BTreeMap<NodeId, Arc<File>>,
    /// When the last daemon ended.
    pub ended: Time,
}

fn garbled() -> Error {
    Error::new("a message between ortak's processes is garbled")
}

impl HeldMount {
    /// Takes in the channel and the memos that a daemon sends when it is ready. `deleted` are the files that it has
    /// sent since it started, which replace the last daemon's.
    pub fn renew(
        old: Option<Self>,
        facts: MountFacts,
        descriptors: Vec<OwnedFd>,
        deleted: BTreeMap<NodeId, Arc<File>>,
    ) -> Result<Self> {
        let [channel, memos] = descriptors.try_into().map_err(|_| garbled())?;
        let mut channels = old.map(|old| old.channels).unwrap_or_default();
        channels.push(channel);
        Ok(Self { facts, channels, memos, deleted, ended: Time::now() })
    }

    /// Takes in what a serving daemon says.
    pub fn hear(&mut self, message: Message, descriptors: Vec<OwnedFd>) {
        match message {
            Message::Hold(node) => hold(&mut self.deleted, node, descriptors),
            Message::Settled => {
                let earlier = self.channels.len().saturating_sub(1);
                self.channels.drain(..earlier);
            }
            _ => {}
        }
    }

    /// Hands everything over to a new supervisor, with the covered folder.
    pub fn send(&self, covered: &OwnedFd, successor: &Link) -> Result<()> {
        for (node, file) in &self.deleted {
            successor.send(&Message::Hold(*node), &[file.as_fd()])?;
        }
        let mut descriptors = vec![covered.as_fd(), self.memos.as_fd()];
        descriptors.extend(self.channels.iter().map(AsFd::as_fd));
        successor.send(&Message::Held(self.facts, self.ended), &descriptors)
    }

    /// Receives what [`Self::send`] sends. Also returns the covered folder.
    pub fn receive(from: &Link) -> Result<(Self, OwnedFd)> {
        let mut deleted = BTreeMap::new();
        loop {
            match from.receive()? {
                (Message::Hold(node), descriptors) => hold(&mut deleted, node, descriptors),
                (Message::Held(facts, ended), descriptors) => {
                    let mut descriptors = descriptors.into_iter();
                    let covered = descriptors.next().ok_or_else(garbled)?;
                    let memos = descriptors.next().ok_or_else(garbled)?;
                    return Ok((Self { facts, channels: descriptors.collect(), memos, deleted, ended }, covered));
                }
                (Message::Failed(error), _) => return Err(error),
                _ => return Err(garbled()),
            }
        }
    }
}

/// Carries out a [`Message::Hold`].
pub fn hold(deleted: &mut BTreeMap<NodeId, Arc<File>>, node: NodeId, mut descriptors: Vec<OwnedFd>) {
    match descriptors.pop() {
        Some(file) => deleted.insert(node, Arc::new(file.into())),
        None => deleted.remove(&node),
    };
}
