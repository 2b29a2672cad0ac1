//! Gathers the facts that the gate needs about one writer and one file, and asks it.

use super::bookmark::{reread, see};
use super::file::File;
use super::locked::Locked;
use super::readers::Scan;
use super::regions::{at_risk, binding_regions};
use super::shared::Ledger;
use crate::engine::roster::{Actor, Client};
use crate::rules::gate::{Accepted, Objection, Reads, Standing, Terms, Writer};
use crate::rules::save::SaveId;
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
    /// A landing that this save may still amend is set aside meanwhile, so that it is judged as a whole.
    pub save: Option<SaveId>,
    pub takes_file: bool,
    /// Regions needn't be worked out, as for a change that is on the disk already.
    pub skips_regions: bool,
}

/// A change that the gate has accepted.
pub struct Proposal {
    pub file: FileId,
    pub accepted: Accepted,
    pub(super) blob: Option<(String, Vec<u8>)>,
    pub(super) save: Option<SaveId>,
    /// It takes the place of the file's last landing.
    pub(super) amends: bool,
    /// Of the file as it was read, where the content came from the disk.
    pub fingerprint: Option<Fingerprint>,
    /// It takes a save back, so it settles no refusal and robs nobody.
    pub(super) is_rollback: bool,
    /// A command of ortak's has settled whose work each line is.
    pub(super) is_planned: bool,
}

/// What the writer's scans of the file come to.
#[derive(Default)]
struct Scans {
    reads: Reads,
    /// By any process of the writing program that is still running.
    by_program: Option<Revision>,
    after_refusal: Option<Revision>,
}

impl Proposal {
    /// For a patch that a command has worked out from the file as it is now.
    pub fn planned(file: FileId, patch: Patch, blob: Option<(String, Vec<u8>)>) -> Self {
        Self { blob, is_planned: true, ..Self::new(file, (Accepted::planned(patch), false), None) }
    }

    pub(super) fn new(file: FileId, (accepted, amends): (Accepted, bool), save: Option<SaveId>) -> Self {
        Self { file, accepted, blob: None, save, amends, fingerprint: None, is_rollback: false, is_planned: false }
    }
}

fn scans(ledger: &Ledger, file: &File, actor: &Actor) -> Scans {
    let mut index = ledger.index.lock();
    let (Some(slot), Some(caller)) = (index.of(&file.row), &actor.caller) else { return Scans::default() };
    let (readers, own) = (&slot.readers, slot.readers.by(caller.process.id));
    // One of a formatter's processes may read what another writes.
    let of_formatter =
        || readers.scans.iter().rfind(|scan| caller.formatter.is_some() && scan.caller.formatter == caller.formatter);
    let latest = |test: &dyn Fn(&Scan) -> bool| {
        let of_session = readers.scans.iter().filter(|scan| scan.caller.shares_session_with(caller));
        of_session.filter(|scan| test(scan)).map(|scan| scan.rev).max()
    };
    let considered =
        own.and_then(|it| it.since_refusal.as_ref()?.iter().rfind(|(_, at)| clock::since(*at) >= LIMITS.model_answer));
    Scans {
        reads: Reads {
            by_process: own.or_else(of_formatter).map(|scan| scan.rev).filter(|&rev| rev > Revision::BASELINE),
            by_session: latest(&|_| true),
            torn_by: readers.torn_by(caller),
        },
        by_program: latest(&|scan| scan.caller.family == caller.family && scan.caller.process.id.exists())
            .filter(|&rev| rev > Revision::BASELINE),
        after_refusal: considered.map(|(rev, _)| *rev),
    }
}

fn standing(ledger: &Ledger, file: &File, (actor, writer): (&Actor, &Writer), purpose: Purpose) -> Result<Standing> {
    let (session, config) = (writer.session, &ledger.config);
    let mut sight = file.sight(&ledger.roster, session);
    // A shell keeps its pid when it becomes its last command.
    let is_its_shell =
        |shell| actor.is(|it| it.habits.is_shell && (it.process.id == shell || it.forked_from.contains(&shell)));
    if let Some(capture) = file.activity.captures.iter().rfind(|capture| is_its_shell(capture.shell)) {
        (sight.bookmark, sight.captured) = (sight.bookmark.max(capture.seen), capture.shown.clone());
    }
    // Whatever its session has seen, a git client must not take others' work out of a file.
    if config.gate.git && actor.client != Client::No {
        let first = at_risk(ledger, file, session).into_iter().filter_map(|(_, rev)| rev).min();
        if let Some(first) = first {
            (sight.bookmark, sight.shown) = (sight.bookmark.min(Some(first.previous())), Default::default());
        }
    }
    let has_other_editors = file.editors.keys().any(|&editor| editor != session);
    let last_foreign = has_other_editors.then(|| file.weave.last_by_another(session, sight.bookmark)).flatten();
    let is_nobodys =
        || if config.gate.git { at_risk(ledger, file, session).is_empty() } else { file.weave.equals_head() };
    let terms = Terms {
        is_merged: actor.is_merged,
        is_strict: config.gate.stale == StaleMode::File,
        is_generated: last_foreign.is_some() && ledger.sources.is_generated(&file.weave),
        takes_file: purpose.takes_file,
        git_may_replace: writer.is_git && is_nobodys(),
        last_foreign,
        began_at: purpose.save.and_then(|save| file.start_of_landed_part(save)),
    };
    let regions = match purpose.skips_regions || !session.is_agent() {
        true => Vec::new(),
        false => binding_regions(ledger, file, session, purpose.takes_file)?,
    };
    Ok(Standing::new(&file.weave, sight, regions, writer, &terms))
}

/// Puts a question to the gate, leaving the file as it was. Also says whether a landing was set aside for it.
pub fn ask<T>(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    purpose: Purpose,
    question: impl FnOnce(&Standing, &Weave) -> T,
) -> Result<(T, bool)> {
    let (ledger, session) = (locked.ledger, actor.session);
    let Scans { reads, by_program, after_refusal } = scans(ledger, locked.file(id)?, actor);
    let writer = Writer {
        session,
        lead: ledger.roster.lead(session),
        is_forced: actor.is(|caller| caller.forced),
        is_formatter: actor.is(|caller| caller.formatter.is_some()),
        is_harness: actor.is(|caller| caller.role == Role::Harness),
        is_git: actor.client == Client::CheckingOut || actor.is(|caller| caller.process.is_git()),
        grant: actor.grant,
        reads,
    };
    let is_git = writer.is_git || actor.client != Client::No;
    let is_persons_editor = session == SessionId::HUMAN && !is_git && writer.grant.is_none() && !writer.is_harness;
    if let Some(rev) = reads.by_process.or(by_program).filter(|_| is_persons_editor) {
        see(locked, id, session, rev)?;
    }
    let has_hooks = || ledger.roster.session(session).is_some_and(|session| session.hooks == Hooks::Heard);
    let may_have_model = writer.is_harness || actor.is(|caller| caller.is_first);
    if let Some(rev) = after_refusal
        && may_have_model
        && !has_hooks()
    {
        reread(locked, id, session, rev)?;
    }
    let answer = |file: &File| standing(ledger, file, (actor, &writer), purpose).map(|it| question(&it, &file.weave));
    let (answer, amends) = locked.file(id)?.before_amendment(purpose.save, answer);
    Ok((answer?, amends))
}

fn purpose_of(file: &File, content: &Content, save: Option<SaveId>, skips_regions: bool) -> Purpose {
    Purpose {
        save,
        takes_file: content.snapshot.mode.is_none() || &content.snapshot.path != file.path(),
        skips_regions,
    }
}

/// Whether it is an empty file at a path from which one that the session had read has moved away. It has no line by
/// which a stale copy of that one would give itself away, so the session must have seen it.
fn stands_in_for_a_moved_file(ledger: &Ledger, file: &File, session: SessionId) -> Result<bool> {
    if !file.exists() || !file.weave.live().is_empty() || file.editors.keys().all(|&editor| editor == session) {
        return Ok(false);
    }
    let journal = ledger.journal.read()?;
    let Some(moved) = journal.former_file(file.path())?.filter(|&moved| moved != file.id()) else { return Ok(false) };
    let has_just_read = ledger.unsaved.lock().get(&(moved, session)).is_some_and(|(bookmark, _)| bookmark.has_read);
    Ok(has_just_read || journal.bookmarks(moved)?.iter().any(|(reader, it)| *reader == session && it.has_read))
}

/// The gate's verdict on giving the file this content, which comes back with an objection.
pub fn judge(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    content: Content,
    save: Option<SaveId>,
) -> Result<Result<Proposal, (Objection, Content)>> {
    let mut content = locked.file(id)?.without_placeholder(content);
    let purpose = purpose_of(locked.file(id)?, &content, save, false);
    let ledger = locked.ledger;
    let may_be_a_copy = stands_in_for_a_moved_file(ledger, locked.file(id)?, actor.session)?;
    let (verdict, amends) = ask(locked, id, actor, purpose, |standing, weave| {
        if may_be_a_copy {
            standing.judge_emptying(weave, true)?;
        }
        standing.judge(weave, &content.snapshot)
    })?;
    Ok(match verdict {
        Ok(accepted) => Ok(Proposal { blob: content.take_blob(), ..Proposal::new(id, (accepted, amends), save) }),
        Err(objection) => Err((objection, content)),
    })
}

/// For content that the file has already.
pub fn acknowledge(
    locked: &mut Locked,
    id: FileId,
    actor: &Actor,
    content: Content,
    save: Option<SaveId>,
) -> Result<Proposal> {
    let mut content = locked.file(id)?.without_placeholder(content);
    let purpose = purpose_of(locked.file(id)?, &content, save, true);
    let answer = ask(locked, id, actor, purpose, |standing, weave| standing.acknowledge(weave, &content.snapshot))?;
    Ok(Proposal { blob: content.take_blob(), ..Proposal::new(id, answer, save) })
}
