//! What publishing tells the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::survey::Survey;
use crate::engine::ledger::Ledger;
use crate::engine::live::{Live, Request};
use crate::rules::weave::Handover;
use crate::rules::{Result, SessionId};
use crate::store::journal::{AgentCommit, FileId, Journal, Loan, Publish, PublishId, PublishMark};
use crate::system::caller::Caller;

/// Marks work as published, which frees its regions.
#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// The journal gives these their ids. Until then each has one by which `marks` name it.
    pub publishes: Vec<Publish>,
    pub marks: Vec<(FileId, PublishMark)>,
    pub loans: Vec<(FileId, Loan)>,
    pub handovers: Vec<(FileId, Handover)>,
    pub commits: Vec<AgentCommit>,
    /// Each is a branch, and the commit of it that the remote has been given.
    pub pushed: Vec<(String, String)>,
    /// Each is a publish, and a commit of its base that has taken its place in a form that ortak never saw.
    pub merged_as: Vec<(PublishId, String)>,
    /// Each is a session, and what it is to be told.
    pub messages: Vec<(SessionId, String)>,
}

impl Record {
    pub fn is_empty(&self) -> bool {
        self.publishes.is_empty()
            && self.handovers.is_empty()
            && self.commits.is_empty()
            && self.pushed.is_empty()
            && self.merged_as.is_empty()
            && self.messages.is_empty()
    }

    pub fn append(&mut self, other: Self) {
        self.publishes.extend(other.publishes);
        self.marks.extend(other.marks);
        self.loans.extend(other.loans);
        self.handovers.extend(other.handovers);
        self.commits.extend(other.commits);
        self.pushed.extend(other.pushed);
        self.merged_as.extend(other.merged_as);
        self.messages.extend(other.messages);
    }

    pub fn save(&self, journal: &Journal) -> Result<()> {
        for row in &self.publishes {
            let publish = journal.add_publish(row)?;
            for (file, mark) in self.marks.iter().filter(|(_, mark)| mark.publish == row.id) {
                journal.add_publish_mark(*file, &PublishMark { publish, ..*mark })?;
            }
        }
        for (file, loan) in &self.loans {
            journal.save_loan(*file, loan)?;
        }
        for (file, handover) in &self.handovers {
            journal.add_handover(*file, handover)?;
        }
        for made in &self.commits {
            journal.save_agent_commit(made)?;
        }
        for (branch, commit) in &self.pushed {
            journal.note_pushed(branch, commit)?;
        }
        for (publish, commit) in &self.merged_as {
            journal.note_merged_as(*publish, commit)?;
        }
        for (to, text) in &self.messages {
            journal.add_message(*to, None, text, Some(text), None)?;
        }
        Ok(())
    }
}

impl Survey {
    /// Takes in what a record says, as if the journal had it.
    pub fn include(&mut self, record: &Record) {
        self.publishes.extend(record.publishes.iter().cloned());
        self.merged_as.extend(record.merged_as.iter().cloned());
        let mut files: BTreeMap<_, _> = self.files.iter_mut().map(|file| (file.id, file)).collect();
        for (id, mark) in &record.marks {
            if let Some(file) = files.get_mut(id) {
                file.shipped.push(*mark);
            }
        }
        for (id, loan) in &record.loans {
            if let Some(file) = files.get_mut(id) {
                file.loans.retain(|it| it.line != loan.line || it.rev != loan.rev || it.session != loan.session);
                file.loans.insert(file.loans.partition_point(|it| it.line <= loan.line), loan.clone());
            }
        }
        for (id, handover) in &record.handovers {
            if let Some(file) = files.get_mut(id) {
                file.weave.hand_edit_over(handover);
                file.shippers.insert(handover.to);
            }
        }
        for changed in &record.commits {
            self.agent_commits.retain(|made| made.commit != changed.commit);
            self.agent_commits.push(changed.clone());
        }
    }
}

/// Brings the files that are in memory up to what has been saved.
pub fn reread(ledger: &Ledger, files: impl IntoIterator<Item = FileId>) -> Result<()> {
    for id in BTreeSet::from_iter(files) {
        if let Some(file) = ledger.lock_files(&[id])?.if_in_memory(id) {
            file.reread_shipping(&*ledger.journal.read()?)?;
        }
    }
    Ok(())
}

impl Request for Record {
    type Reply = ();
    const NAME: &str = "record";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<()> {
        live.command(caller)?;
        live.journal.write(|journal| self.save(journal))?;
        let mut files: Vec<_> = self.marks.iter().map(|(id, _)| *id).collect();
        files.extend(self.loans.iter().map(|(id, _)| *id));
        files.extend(self.handovers.iter().map(|(id, _)| *id));
        reread(&live.ledger, files)
    }
}
