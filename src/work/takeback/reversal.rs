//! What all take-backs share: who may ask for one, how it becomes a file's rewrite, and what is recorded with it.

use std::sync::Arc;

use crate::engine::ledger::{File, Ledger, Locked};
use crate::engine::live::Live;
use crate::engine::roster::Actor;
use crate::engine::write::{self, Landings, Rewrite};
use crate::rules::weave::{Need, TakenBack};
use crate::rules::{Error, Result, SessionId};
use crate::store::journal::TakeBack;
use crate::system::caller::Caller;
use crate::work::queries::Scope;

const MAX_NAMED: usize = 5;

/// Returns the caller, and the session whose work the command is about, once the saves under way have ended. Only a
/// person may name another session, and `verb` is the command's word in the error that says so.
pub fn begin(live: &Live, caller: &Arc<Caller>, name: Option<&str>, verb: &str) -> Result<(Actor, SessionId)> {
    let actor = live.command(caller)?;
    let session = live.roster.named_or_own(name, &actor)?;
    if session != actor.session {
        live.roster.require_person(&actor, &format!("{verb} another session's work"))?;
    }
    write::await_saves(&live.writes);
    Ok((actor, session))
}

/// As [`begin`], for a command that is about a task, and takes the name of a task or of a session.
pub fn begin_on_task(live: &Live, caller: &Arc<Caller>, name: Option<&str>, verb: &str) -> Result<(Actor, Scope)> {
    let actor = live.command(caller)?;
    let scope = Scope::named(live, name, &actor)?;
    if live.roster.lead(scope.task) != live.roster.lead(actor.session) {
        live.roster.require_person(&actor, &format!("{verb} another session's work"))?;
    }
    require_lead(live, actor.session)?;
    if let Some(session) = name.and_then(|name| live.roster.find(name)) {
        require_lead(live, session)?;
    }
    write::await_saves(&live.writes);
    Ok((actor, scope))
}

/// Fails for a subagent, whose work is part of its lead's.
fn require_lead(live: &Live, session: SessionId) -> Result<()> {
    let name = live.roster.name(session);
    let lead = live.roster.lead(session);
    if lead == session {
        return Ok(());
    }
    Err(Error::new(format!("{name} is a subagent, whose work is part of {}'s", live.roster.name(lead)))
        .hint(format!("To take back its part alone: ortak undo --session {name} --all")))
}

/// Names the first few needs, as in "alice at f.txt:3, bob at f.txt".
pub fn places(ledger: &Ledger, file: &File, needs: &[Need]) -> String {
    let mut places = Vec::new();
    for need in needs.iter().take(MAX_NAMED) {
        let line = need.line.map(|line| format!(":{line}")).unwrap_or_default();
        places.push(format!("{} at {}{line}", ledger.roster.name(need.owner), file.path()));
    }
    places.join(", ")
}

/// Turns a take-back into the file's rewrite, or `None` if it changes nothing. It fails where others have built on the
/// work, except in a generated file, which is left as it is for its generator to make again.
pub fn rewrite(ledger: &Ledger, file: &mut File, mut back: TakenBack) -> Result<Option<Rewrite>> {
    back.obstacles.append(&mut back.rivals);
    if back.obstacles.is_empty() {
        return Ok(Rewrite::new(file, back.then.into(), vec![back.patch]));
    }
    if ledger.sources.is_generated(&file.weave) {
        return Ok(Some(Rewrite::left(file)));
    }
    Err(built_on(&places(ledger, file, &back.obstacles)))
}

pub fn built_on(places: &str) -> Error {
    Error::new(format!("nothing was changed, because others have built on that work: {places}"))
        .hint("Their work has to be taken back first, or edit the lines instead.")
}

/// Tells the session what another has done to its work. An agent that only heard of lost lines might write them again.
pub fn announce(locked: &mut Locked, actor: &Actor, session: SessionId, landings: Landings, done: &str) -> Result<()> {
    if landings.is_empty() { Ok(()) } else { tell(locked, actor, session, done) }
}

/// As [`announce`], whether or not a file has changed.
pub fn tell(locked: &mut Locked, actor: &Actor, session: SessionId, done: &str) -> Result<()> {
    let roster = &locked.ledger.roster;
    let to = roster.heir(session);
    if to == actor.session || session == actor.session {
        return Ok(());
    }
    let mut text = format!("{} has {done}", roster.name(actor.session));
    if session.is_named_task() {
        text += &format!(" That is about the task {}.", roster.name(session));
    }
    locked.write(move |journal| journal.add_message(to, None, &text, None, None))
}

/// Records that these landings are take-backs of the session's work, so that they count as nobody's new work.
pub fn label(locked: &mut Locked, landings: Landings, session: SessionId, purpose: TakeBack) -> Result<()> {
    let landings = landings.to_vec();
    locked.write(move |journal| {
        for &(id, rev) in &landings {
            journal.add_take_back(id, rev, session, purpose)?;
        }
        Ok(())
    })
}
