//! What a supervisor holds of a mount, so that each daemon can leave it to the next.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use super::link::{Link, Message, Terms};
use crate::mount::fs::attr::NodeId;
use crate::rules::{Error, Result, Time};

pub struct Estate {
    pub terms: Terms,
    /// The lines to the kernel on which calls may be waiting. The newest is last, and keeps the mount alive.
    pub lines: Vec<OwnedFd>,
    pub memos: OwnedFd,
    /// The deleted files that programs still have open.
    pub deleted: BTreeMap<NodeId, Arc<File>>,
    /// When the last daemon ended.
    pub ended: Time,
}

fn garbled() -> Error {
    Error::new("a message between ortak's processes is garbled")
}

impl Estate {
    /// From the message of a daemon that is ready. That one has sent what it keeps of the deleted files.
    pub fn renew(
        old: Option<Self>,
        terms: Terms,
        descriptors: Vec<OwnedFd>,
        deleted: BTreeMap<NodeId, Arc<File>>,
    ) -> Result<Self> {
        let [line, memos] = descriptors.try_into().map_err(|_| garbled())?;
        let lines = old.into_iter().flat_map(|old| old.lines).chain([line]).collect();
        Ok(Self { terms, lines, memos, deleted, ended: Time::now() })
    }

    /// Takes in what a serving daemon says.
    pub fn hear(&mut self, message: Message, descriptors: Vec<OwnedFd>) {
        match message {
            Message::Hold(node) => hold(&mut self.deleted, node, descriptors),
            Message::Settled => drop(self.lines.drain(..self.lines.len().saturating_sub(1))),
            _ => {}
        }
    }

    pub fn send(&self, covered: &OwnedFd, heir: &Link) -> Result<()> {
        self.deleted.iter().try_for_each(|(node, file)| heir.send(&Message::Hold(*node), &[file.as_fd()]))?;
        let descriptors = Vec::from_iter([covered, &self.memos].into_iter().chain(&self.lines).map(AsFd::as_fd));
        heir.send(&Message::Estate(self.terms, self.ended), &descriptors)
    }

    /// With the covered folder.
    pub fn receive(from: &Link) -> Result<(Self, OwnedFd)> {
        let mut deleted = BTreeMap::new();
        loop {
            match from.receive()? {
                (Message::Hold(node), descriptors) => hold(&mut deleted, node, descriptors),
                (Message::Estate(terms, ended), descriptors) => {
                    let mut lines = descriptors.into_iter();
                    let (covered, memos) = lines.next().zip(lines.next()).ok_or_else(garbled)?;
                    return Ok((Self { terms, lines: lines.collect(), memos, deleted, ended }, covered));
                }
                (Message::Failed(error), _) => return Err(error),
                _ => return Err(garbled()),
            }
        }
    }
}

pub fn hold(deleted: &mut BTreeMap<NodeId, Arc<File>>, node: NodeId, mut descriptors: Vec<OwnedFd>) {
    match descriptors.pop() {
        Some(file) => deleted.insert(node, Arc::new(file.into())),
        None => deleted.remove(&node),
    };
}
