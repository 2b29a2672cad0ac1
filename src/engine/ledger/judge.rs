//! Gathers the facts that the gate needs about one writer and one file, and asks it.

use std::sync::Arc;

use super::bookmark::{reread, see};
use super::file::File;
use super::locked::Locked;
use super::regions::{at_risk, binding_regions};
use super::shared::Ledger;
use crate::engine::roster::{Actor, Client};
use crate::rules::gate::{Accepted, CommittedNames, Objection, Reads, Standing, Terms, Writer};
use crate::rules::save::SaveId;
use crate::rules::sight::{Shown, Sight};
use crate::rules::weave::{Patch, Weave};
use crate::rules::{LIMITS, Result, Revision, SessionId};
use crate::store::journal::{FileId, Hooks};
use crate::system::caller::Role;
use crate::system::config::StaleMode;
use crate::system::content::Content;
use crate::system::{Fingerprint, clock};

/// What the gate is asked for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Purpose {
    /// A landing that this save may still amend is set aside meanwhile, so that the save is judged as a whole.
    pub save: Option<SaveId>,
    /// The change deletes or moves the file.
    pub takes_file: bool,
    /// Regions needn't be worked out, as for a change that is on the disk already.
    pub skips_regions: bool,
}

/// The gate's verdict on a content.
pub enum Judgement {
    Passed(Proposal),
    /// The content comes back, for the refusal's report.
    Refused {
        objection: Objection,
        content: Content,
    },
}

/// A change that the gate has accepted.
pub struct Proposal {
    pub file: FileId,
    pub accepted: Accepted,
    /// The token and the bytes of a binary content.
    pub(super) blob: Option<(String, Vec<u8>)>,
    pub(super) save: Option<SaveId>,
    /// It takes the place of the file's last landing.
    pub(super) amends: bool,
    /// The file's fingerprint when it was read, where the content came from the disk.
    pub fingerprint: Option<Fingerprint>,
    pub(super) kind: ProposalKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ProposalKind {
    /// A program has made the change.
    Written,
    /// It takes a save back, so it settles no refusal and takes nobody's lines.
    Rollback,
    /// A command of ortak's has settled whose work each line is.
    Planned,
}

/// What the scans of a file mean for one writer.
#[derive(Default)]
struct Scans {
    reads: Reads,
    /// The latest revision that any running process of the writing program has read.
    by_program: Option<Revision>,
    /// The latest revision that the process has read since its refusal, long enough ago for a model to have answered.
    after_refusal: Option<Revision>,
}

impl Proposal {
    /// Proposes a patch that a command has worked out from the file as it is now.
    pub fn planned(file: FileId, patch: Patch, blob: Option<(String, Vec<u8>)>) -> Self {
        let accepted = Accepted::planned(patch);
        Self { file, accepted, blob, save: None, amends: false, fingerprint: None, kind: ProposalKind::Planned }
    }

    /// `save` must be the one that the gate was asked for.
    pub(super) fn new(file: &File, accepted: Accepted, save: Option<SaveId>) -> Self {
        let amends = file.amendable_by(save).is_some();
        Self { file: file.id(), accepted, blob: None, save, amends, fingerprint: None, kind: ProposalKind::Written }
    }
}

/// Asks for the gate's verdict on giving the file this content.
pub fn judge(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    content: Content,
    save: Option<SaveId>,
) -> Result<Judgement> {
    let ledger = locked.ledger;
    let file = locked.file(id)?;
    let mut content = file.without_placeholder(content);
    let purpose = Purpose { save, takes_file: takes_file(file, &content), skips_regions: false };
    let may_be_a_copy = stands_in_for_a_moved_file(ledger, file, actor.session)?;
    let verdict = ask(locked, id, actor, purpose, |standing, weave| {
        if may_be_a_copy {
            standing.judge_emptying(weave, true)?;
        }
        standing.judge(weave, &content.snapshot)
    })?;
    match verdict {
        Ok(accepted) => {
            let proposal = Proposal::new(locked.file(id)?, accepted, save);
            Ok(Judgement::Passed(Proposal { blob: content.take_blob(), ..proposal }))
        }
        Err(objection) => Ok(Judgement::Refused { objection, content }),
    }
}

/// Proposes content that the file has already, which can't be refused any more.
pub fn acknowledge(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    content: Content,
    save: Option<SaveId>,
) -> Result<Proposal> {
    let file = locked.file(id)?;
    let mut content = file.without_placeholder(content);
    let purpose = Purpose { save, takes_file: takes_file(file, &content), skips_regions: true };
    let accepted = ask(locked, id, actor, purpose, |standing, weave| standing.acknowledge(weave, &content.snapshot))?;
    Ok(Proposal { blob: content.take_blob(), ..Proposal::new(locked.file(id)?, accepted, save) })
}

/// Puts a question to the gate, leaving the file's history as it was. First it counts those of the writer's reads that
/// only its writing shows to have been seen.
pub fn ask<T>(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    purpose: Purpose,
    question: impl FnOnce(&Standing, &Weave) -> T,
) -> Result<T> {
    let ledger = locked.ledger;
    let session = actor.session;
    let scans = scans(ledger, locked.file(id)?, actor);
    let writer = Writer {
        session,
        task: ledger.roster.task_of(session),
        is_forced: actor.is(|caller| caller.forced),
        is_formatter: actor.is(|caller| caller.formatter.is_some()),
        is_harness: actor.is(|caller| caller.role == Role::Harness),
        is_git: actor.client == Client::CheckingOut || actor.is(|caller| caller.process.is_git()),
        grant: actor.grant,
        reads: scans.reads,
    };

    // A person has seen what their editor has read.
    let may_be_git = writer.is_git || actor.client != Client::No;
    let is_persons_editor = session == SessionId::HUMAN && !may_be_git && writer.grant.is_none() && !writer.is_harness;
    if is_persons_editor && let Some(rev) = scans.reads.by_process.or(scans.by_program) {
        see(locked, id, session, rev)?;
    }
    // With no hooks to say what a model got, a second read after a refusal stands in for that.
    let may_have_model = writer.is_harness || actor.is(|caller| caller.is_first);
    if let Some(rev) = scans.after_refusal
        && may_have_model
        && !ledger.roster.session(session).is_some_and(|session| session.hooks == Hooks::Heard)
    {
        reread(locked, id, session, rev)?;
    }

    locked.file(id)?.before_amendment(purpose.save, |file| {
        let standing = standing(ledger, file, actor, &writer, purpose)?;
        Ok(question(&standing, &file.weave))
    })
}

fn scans(ledger: &Ledger, file: &File, actor: &Actor) -> Scans {
    let Some(caller) = &actor.caller else { return Scans::default() };
    let mut index = ledger.index.lock();
    let Some(slot) = index.of(&file.row) else { return Scans::default() };
    let readers = &slot.readers;
    let own = readers.by(caller.process.id);

    let mut by_process = own;
    if by_process.is_none() && caller.formatter.is_some() {
        // One of a formatter's processes may read what another writes.
        by_process = readers.scans.iter().rfind(|scan| scan.caller.formatter == caller.formatter);
    }
    let mut by_session = None;
    let mut by_program = None;
    for scan in &readers.scans {
        if scan.caller.shares_session_with(caller) {
            by_session = by_session.max(Some(scan.rev));
            if scan.caller.family == caller.family && scan.caller.process.id.exists() {
                by_program = by_program.max(Some(scan.rev));
            }
        }
    }
    let rereads = own.and_then(|scan| scan.since_refusal.as_deref()).unwrap_or_default();
    let answered = rereads.iter().rfind(|reread| clock::since(reread.at) >= LIMITS.model_answer);
    Scans {
        reads: Reads {
            by_process: by_process.map(|scan| scan.rev).filter(|&rev| rev > Revision::BASELINE),
            by_session,
            torn_by: readers.torn_by(caller),
        },
        by_program: by_program.filter(|&rev| rev > Revision::BASELINE),
        after_refusal: answered.map(|reread| reread.rev),
    }
}

fn standing(ledger: &Ledger, file: &File, actor: &Actor, writer: &Writer, purpose: Purpose) -> Result<Standing> {
    let session = writer.session;
    let sight = sight_of(ledger, file, actor);
    let last_foreign =
        if file.has_editor_besides(session) { file.weave.last_by_another(session, sight.bookmark) } else { None };
    let terms = Terms {
        is_merged: actor.is_merged,
        is_strict: ledger.config.gate.stale == StaleMode::File,
        is_generated: last_foreign.is_some() && ledger.sources.is_generated(&file.weave),
        takes_file: purpose.takes_file,
        git_may_replace: writer.is_git && has_nothing_to_lose(ledger, file, session),
        last_foreign,
        began_at: purpose.save.and_then(|save| file.start_of_landed_part(save)),
    };
    let regions = if purpose.skips_regions || !session.is_agent() {
        Vec::new()
    } else {
        binding_regions(ledger, file, session, purpose.takes_file)?
    };
    let mut standing = Standing::new(&file.weave, sight, regions, writer, &terms);
    if !purpose.skips_regions {
        let sources = Arc::clone(&ledger.sources);
        let head = ledger.head();
        standing.allow_renames(CommittedNames(Box::new(move |near, swaps| {
            sources.definitions.has_any(&sources.project, head, near, swaps)
        })));
    }
    Ok(standing)
}

/// What counts as seen for this one process, which may be more or less than for its session.
fn sight_of(ledger: &Ledger, file: &File, actor: &Actor) -> Sight {
    let mut sight = file.sight(&ledger.roster, actor.session);
    if let Some(caller) = &actor.caller
        && caller.habits.is_shell
    {
        // A shell keeps its pid when it becomes its last command, so only a process that is still a shell counts.
        let mut captures = file.activity.captures.iter();
        let own = captures.rfind(|it| caller.process.id == it.shell || caller.forked_from.contains(&it.shell));
        if let Some(capture) = own {
            sight.bookmark = sight.bookmark.max(capture.seen);
            sight.captured = capture.shown.clone();
        }
    }
    // Whatever its session has seen, a git client must not take others' work out of a file.
    if ledger.config.gate.git
        && actor.client != Client::No
        && let Some(first) = at_risk(ledger, file, actor.session).into_iter().filter_map(|(_, rev)| rev).min()
    {
        sight.bookmark = sight.bookmark.min(Some(first.previous()));
        sight.shown = Shown::default();
    }
    sight
}

/// Whether git could replace the file with no loss to another session.
fn has_nothing_to_lose(ledger: &Ledger, file: &File, session: SessionId) -> bool {
    if ledger.config.gate.git { at_risk(ledger, file, session).is_empty() } else { file.weave.equals_head() }
}

fn takes_file(file: &File, content: &Content) -> bool {
    content.snapshot.mode.is_none() || &content.snapshot.path != file.path()
}

/// Whether it is an empty file at a path from which one that the session had read has moved away. It has no line by
/// which a stale copy of that one would give itself away, so the session must have seen it.
fn stands_in_for_a_moved_file(ledger: &Ledger, file: &File, session: SessionId) -> Result<bool> {
    if !file.exists() || !file.weave.live().is_empty() || !file.has_editor_besides(session) {
        return Ok(false);
    }
    let journal = ledger.journal.read()?;
    let Some(moved) = journal.former_file(file.path())?.filter(|&moved| moved != file.id()) else { return Ok(false) };
    if ledger.unsaved.has_read(moved, session) {
        return Ok(true);
    }
    Ok(journal.bookmarks(moved)?.iter().any(|(reader, bookmark)| *reader == session && bookmark.has_read))
}
