//! Has another session's lines ship on one's own branch too.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, File, Ledger};
use crate::engine::live::{Live, Request};
use crate::rules::weave::Mark;
use crate::rules::{Error, RepoPath, Result, SessionId, text};
use crate::store::journal::{Journal, Loan};
use crate::system::caller::Caller;

#[derive(Serialize, Deserialize)]
pub struct Borrow {
    pub session: Option<String>,
    pub path: RepoPath,
    /// Counted from 1. With none, it takes others' removals of the borrower's own lines.
    pub lines: Option<RangeInclusive<usize>>,
    pub cancels: bool,
    pub dry_run: bool,
}

/// A row of the `--json`.
#[derive(Serialize, Deserialize)]
pub struct Borrowed {
    pub path: RepoPath,
    pub line: usize,
    pub session: String,
    pub text: String,
}

impl Request for Borrow {
    type Reply = Vec<Borrowed>;
    const NAME: &str = "borrow";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let (actor, ledger, path) = (live.command(caller)?, &live.ledger, &self.path);
        let session = live.roster.shipper(self.session.as_deref(), &actor)?;
        if live.roster.lead(session) != live.roster.lead(actor.session) {
            live.roster.require_person(&actor, "borrow for another session")?;
        }
        let is_there = match self.lines {
            Some(_) => ledger.is_tracked(path) && ledger.sources.disk.fingerprint(path)?.is_file(),
            None => ledger.file_at(path).is_some(),
        };
        if !is_there {
            return Err(
                Error::new(format!("{path} is no tracked file")).hint("Write PATH:LINE, such as src/cart.py:3.")
            );
        }
        let locked = &mut ledger.lock_path(path)?;
        let id = ledger::prepare(locked, path)?;
        let (borrowed, loans) = match &self.lines {
            Some(lines) => self.choose(ledger, locked.file(id)?, session, lines)?,
            None => self.choose_removals(ledger, locked.file(id)?, session)?,
        };
        if self.cancels && loans.iter().any(|loan| loan.commit.is_some() || loan.is_given) {
            return Err(Error::new("those lines have been published, or their owner's work has been dropped")
                .hint("Delete them from the file and publish again, or drop the branch."));
        }
        if !self.dry_run {
            locked.file(id)?.seal_regardless();
            let change = if self.cancels { Journal::end_loan } else { Journal::save_loan };
            locked.write(move |journal| loans.iter().try_for_each(|loan| change(journal, id, loan)))?;
            locked.file(id)?.reread_shipping(&*ledger.journal.read()?)?;
        }
        Ok(borrowed)
    }
}

impl Borrow {
    fn choose_removals(&self, ledger: &Ledger, file: &File, session: SessionId) -> Result<(Vec<Borrowed>, Vec<Loan>)> {
        let weave = &file.weave;
        let mut borrowed = Vec::new();
        let mut loans = Vec::new();
        let mut number = 1;
        for line in weave.all() {
            let known = |mark| Loan::of(&file.loans, Some(line), mark).find(|loan| loan.session == session).cloned();
            if weave.line(line).is_live() {
                number += 1;
            } else if let [.., added, removed] = weave.line(line).pending()
                && (added.credit.ships_with.task() == session || known(added).is_some())
                && removed.credit.ships_with.task() != session
            {
                let remover = ledger.roster.name(removed.credit.author);
                let text = text::content_line(weave.text(line));
                borrowed.push(Borrowed { path: self.path.clone(), line: number, session: remover, text });
                let loan = Loan { line, rev: removed.rev, session, commit: None, common: None, is_given: false };
                loans.push(known(removed).unwrap_or(loan));
            }
        }
        if borrowed.is_empty() {
            let name = ledger.roster.name(session);
            return Err(Error::new(format!(
                "nobody else has removed an uncommitted line of {name}'s in {}",
                self.path
            ))
            .hint(format!("`ortak log -p {}` shows its changes.", self.path.quoted())));
        }
        Ok((borrowed, loans))
    }

    /// A line comes with the removal of what it replaced, and of what lay between it and the next.
    fn choose(
        &self,
        ledger: &Ledger,
        file: &File,
        session: SessionId,
        lines: &RangeInclusive<usize>,
    ) -> Result<(Vec<Borrowed>, Vec<Loan>)> {
        let (weave, path, (&first, &last)) = (&file.weave, &self.path, (lines.start(), lines.end()));
        let hint = format!("`ortak blame {}` shows whose each line is.", path.quoted());
        let Some(lines) = first.checked_sub(1).and_then(|start| weave.live().get(start..last)) else {
            return Err(Error::new(format!("{path} has {}", text::count(weave.live().len(), "line"))).hint(hint));
        };
        let (mut borrowed, mut loans) = (Vec::new(), Vec::new());
        let is_anothers = |mark: &&Mark| mark.credit.ships_with.task() != session && mark.credit.reformat.is_none();
        for (&id, number) in lines.iter().zip(first..) {
            if let Some(mark) = weave.line(id).uncommitted().filter(is_anothers) {
                let (session, text) = (ledger.roster.name(mark.credit.author), text::content_line(weave.text(id)));
                borrowed.push(Borrowed { path: path.clone(), line: number, session, text });
            }
            // A formatter's rewrite of nobody's lines comes along wherever it is needed.
            for line in weave.lineage(id).chain(weave.gap(number - 1).filter(|_| number > first)) {
                for mark in weave.line(line).pending().iter().filter(is_anothers) {
                    let known = || Loan::of(&file.loans, Some(line), mark);
                    let is_given = known().any(|loan| loan.is_given);
                    let loan = Loan { line, rev: mark.rev, session, commit: None, common: None, is_given };
                    loans.push(known().find(|loan| loan.session == session).cloned().unwrap_or(loan));
                }
            }
        }
        if borrowed.is_empty() {
            return Err(
                Error::new(format!("there is no uncommitted line of another session's there in {path}")).hint(hint)
            );
        }
        Ok((borrowed, loans))
    }
}
