//! What the take-backs share: who may ask for one, and how one file's becomes a change.

use std::sync::Arc;

use crate::engine::ledger::{File, Ledger, Locked};
use crate::engine::live::Live;
use crate::engine::roster::Actor;
use crate::engine::write::{self, Landings, Rewrite};
use crate::rules::weave::{Need, TakenBack};
use crate::rules::{Error, Result, SessionId};
use crate::store::journal::TakeBack;
use crate::system::caller::Caller;

const MAX_NAMED: usize = 5;

/// The caller, and the session whose work it is about. `verb` is what only a person may do to another's.
pub fn begin(live: &Live, caller: &Arc<Caller>, name: Option<&str>, verb: &str) -> Result<(Actor, SessionId)> {
    let actor = live.command(caller)?;
    let session = live.roster.named_or_own(name, &actor)?;
    if session != actor.session {
        live.roster.require_person(&actor, &format!("{verb} another session's work"))?;
    }
    write::await_saves(&live.writes);
    Ok((actor, session))
}

/// A subagent's work is part of its lead's.
pub fn require_lead(live: &Live, session: SessionId) -> Result<()> {
    let (name, lead) = (live.roster.name(session), live.roster.lead(session));
    if lead == session {
        return Ok(());
    }
    Err(Error::new(format!("{name} is a subagent, whose work is part of {}'s", live.roster.name(lead)))
        .hint(format!("To take back its part alone: ortak undo --session {name} --all")))
}

/// Such as "alice at f.txt:3, bob at f.txt".
pub fn places(ledger: &Ledger, file: &File, needs: &[Need]) -> String {
    let place = |need: &Need| {
        let line = need.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{} at {}{line}", ledger.roster.name(need.owner), file.path())
    };
    needs.iter().take(MAX_NAMED).map(place).collect::<Vec<_>>().join(", ")
}

/// `None` where the file stays as it is.
pub fn rewrite(ledger: &Ledger, file: &mut File, mut back: TakenBack) -> Result<Option<Rewrite>> {
    back.obstacles.append(&mut back.rivals);
    if !back.obstacles.is_empty() && ledger.sources.is_generated(&file.weave) {
        return Ok(Some(Rewrite::left(file)));
    } else if !back.obstacles.is_empty() {
        let places = places(ledger, file, &back.obstacles);
        return Err(Error::new(format!("nothing was changed, because others have built on that work: {places}"))
            .hint("Their work has to be taken back first, or edit the lines instead."));
    }
    Ok(Rewrite::new(file, back.then.into(), vec![back.patch]))
}

/// An agent that only heard of lost lines might write them again.
pub fn announce(locked: &mut Locked, actor: &Actor, session: SessionId, landings: Landings, deed: &str) -> Result<()> {
    let roster = &locked.ledger.roster;
    let (to, text) = (roster.heir(session), format!("{} has {deed}", roster.name(actor.session)));
    let is_news = !landings.is_empty() && to != actor.session && session != actor.session;
    locked.write(move |journal| if is_news { journal.add_message(to, None, &text, None, None) } else { Ok(()) })
}

/// Notes that these landings are no work of anyone's.
pub fn label(locked: &mut Locked, landings: Landings, session: SessionId, purpose: TakeBack) -> Result<()> {
    let landings = landings.to_vec();
    locked.write(move |journal| {
        landings.iter().try_for_each(|&(id, rev)| journal.add_take_back(id, rev, session, purpose))
    })
}
