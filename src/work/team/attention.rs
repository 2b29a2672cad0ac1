//! What the person should hear of: who is blocked, who has finished, and who has written to them.
//!
//! `notify.command` is run for each notice that joins that list.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::messages::Mail;
use super::program;
use crate::engine::live::Live;
use crate::engine::roster::SessionState;
use crate::rules::{Insight, Result, SessionId, Time, surviving_panic, text};
use crate::store::journal::RefusalKind;
use crate::work::page;
use crate::work::queries::LATELY;

/// A session ends with its process, of which ortak gets no word, so the list is looked at this often.
const POLL: Duration = Duration::from_secs(1);

const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

const MAX_TEXT: usize = 300;

struct Notice {
    /// This stays the same for as long as the notice is about the same event.
    key: String,
    /// It is one line, and starts with a session's name.
    text: String,
}

impl Notice {
    fn new(key: String, words: &str) -> Self {
        Self { key, text: text::clip(&text::line(words), MAX_TEXT) }
    }
}

fn notices(live: &Live) -> Result<Vec<Notice>> {
    let since = Time(Time::now().0 - LATELY.as_millis() as i64);
    // An agent that has stopped at a refusal has not finished, so it gets the one notice.
    let mut by_agent = finished(live, since)?;
    by_agent.extend(blocked(live)?);
    let mut notices: Vec<_> = by_agent.into_values().collect();
    let messages = live.journal.read()?.waking_messages(SessionId::HUMAN)?;
    for message in messages.into_iter().filter(|message| message.time > since) {
        let Mail { id, from, text, .. } = Mail::new(live, message);
        let first_line = text.lines().next().unwrap_or_default();
        notices.push(Notice::new(format!("message {}", id.0), &format!("{from} says: {first_line}")));
    }
    Ok(notices)
}

/// The agents that were refused and can't go on by themselves. One that need only read the file again isn't among them,
/// unless it has ended its turn instead.
fn blocked(live: &Live) -> Result<BTreeMap<SessionId, Notice>> {
    let mut blocked = BTreeMap::new();
    for (session, refusal) in page::blocked(live, &Insight::Only(Vec::new()))? {
        let why = match refusal.word.parse() {
            Ok(RefusalKind::Line) => "an error is open",
            Ok(RefusalKind::Region) => "another agent holds the lines",
            _ if live.roster.state(session) == SessionState::Idle => "it has ended its turn after a refusal",
            _ => continue,
        };
        let place = refusal.path.map(|path| format!(" at {path}")).unwrap_or_default();
        let words = format!("{} is blocked{place}: {why}", live.roster.name(session));
        blocked.insert(session, Notice::new(format!("blocked {}", refusal.id.row), &words));
    }
    Ok(blocked)
}

/// The agents that have stopped working, and have changed files since the person's last prompt.
fn finished(live: &Live, since: Time) -> Result<BTreeMap<SessionId, Notice>> {
    let roster = &live.roster;
    let mut stopped = roster.agents();
    let at_work: FxHashSet<_> = stopped
        .iter()
        .filter(|agent| roster.state(agent.id) == SessionState::Active)
        .map(|agent| roster.lead(agent.id))
        .collect();
    stopped.retain(|agent| !agent.is_subagent && agent.last_active > since && !at_work.contains(&agent.id));
    let mut finished = BTreeMap::new();
    if stopped.is_empty() {
        return Ok(finished);
    }
    let journal = live.journal.read()?;
    let edits = journal.edits_since(since)?;
    for agent in stopped {
        let prompted = journal.prompts(agent.id)?.pop();
        let own: Vec<_> =
            edits.iter().filter(|edit| roster.lead(edit.session) == agent.id && Some(edit.time) >= prompted).collect();
        let Some(latest) = own.first() else { continue };
        let files: FxHashSet<_> = own.iter().map(|edit| edit.file).collect();
        let words =
            format!("{} has finished, with changes to review in {}", agent.name, text::count(files.len(), "file"));
        finished.insert(agent.id, Notice::new(format!("finished {} {}", agent.id.0, latest.time.0), &words));
    }
    Ok(finished)
}

/// From now on, runs `notify.command` for each new notice, if the user has chosen one.
pub fn start_notifying(live: &Arc<Live>) -> Result<()> {
    if live.config.notify.command.is_empty() {
        return Ok(());
    }
    // An earlier daemon has told of what stands already.
    let mut told: FxHashSet<_> = notices(live)?.into_iter().map(|notice| notice.key).collect();
    let live = Arc::clone(live);
    std::thread::Builder::new().name("notify".into()).spawn(move || {
        let mut last_look = None;
        while !live.ledger.is_closed() {
            let states: Vec<_> = live.roster.agents().iter().map(|agent| live.roster.state(agent.id)).collect();
            let look = Some((live.journal.commits(), states));
            if look != last_look
                && let Err(error) = surviving_panic(|| notify(&live, &mut told))
            {
                tracing::warn!("can't notify the person: {error}");
            }
            last_look = look;
            std::thread::sleep(POLL);
        }
    })?;
    Ok(())
}

fn notify(live: &Live, told: &mut FxHashSet<String>) -> Result<()> {
    for notice in notices(live)? {
        if told.insert(notice.key)
            && let Err(error) = program::run(&live.config.notify.command, "{message}", &notice.text, COMMAND_TIMEOUT)
        {
            // The person would otherwise take silence to mean that all is well.
            let news = format!("notify.command couldn't tell you \"{}\": {error}", notice.text);
            live.journal.write(|journal| journal.add_message(SessionId::HUMAN, None, &news, Some("notify"), None))?;
        }
    }
    Ok(())
}
