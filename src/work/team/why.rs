//! Notes on lines, and the story of a line or a file.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, File};
use crate::engine::live::{Live, Request};
use crate::rules::weave::{LineId, Weave};
use crate::rules::{Insight, RepoPath, Result, Revision, SessionId, Time, text};
use crate::store::journal::{LandingFilter, Note, Op};
use crate::system::caller::Caller;
use crate::work::queries;

/// How far back to look for refusals on one file.
const RECENT_REFUSALS: u32 = 1000;

#[derive(Serialize, Deserialize)]
pub struct Why {
    pub path: RepoPath,
    pub line: Option<usize>,
    /// A note to attach first.
    pub note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    Landing,
    Note,
    Refusal,
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    pub kind: EventKind,
    pub time: Time,
    pub session: String,
    pub rev: Option<Revision>,
    pub op: Option<Op>,
    pub command: Option<String>,
    /// A landing's reason, a note's text, or the kind of a refusal.
    pub note: Option<String>,
    /// What the session is working on now.
    pub intent: Option<String>,
    /// In the story of one line, this is the line as this landing left it.
    pub text: Option<String>,
}

impl Request for Why {
    /// The events come oldest first.
    type Reply = Vec<Event>;
    const NAME: &str = "why";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        if let Some(note) = &self.note {
            text::check_length("a note", note)?;
        }
        let actor = &live.command(caller)?;
        // A wrong path or line is an error also for a file that has no history.
        queries::with_weave(&live.ledger, &self.path, |weave| self.line_in(weave))?;
        let locked = &mut live.ledger.lock_path(&self.path)?;
        let id = match live.ledger.find(&self.path)? {
            Some(id) => id,
            None if self.note.is_some() => ledger::prepare(locked, &self.path)?,
            None => return Ok(Vec::new()),
        };
        let file = locked.file(id)?;
        let line = self.line_in(&file.weave)?;
        if let Some(text) = self.note {
            // The note names its line, so the last landing must not be amended, which would number the lines anew.
            file.seal_regardless();
            let note = Note { line, session: actor.session, time: Time::now(), text };
            locked.write(move |journal| journal.add_note(id, &note))?;
        }
        story(live, locked.file(id)?, line, &live.roster.insight(caller))
    }
}

impl Why {
    fn line_in(&self, weave: &Weave) -> Result<Option<LineId>> {
        self.line.map(|line| queries::numbered_line(&self.path, weave, line)).transpose()
    }
}

impl Event {
    fn new(live: &Live, insight: &Insight, kind: EventKind, time: Time, session: SessionId) -> Self {
        Self {
            kind,
            time,
            session: live.roster.name(session),
            rev: None,
            op: None,
            command: None,
            note: None,
            intent: live.roster.intent_for(session, insight),
            text: None,
        }
    }
}

/// Lists what has happened to one line, or with no line to the whole file.
fn story(live: &Live, file: &File, line: Option<LineId>, insight: &Insight) -> Result<Vec<Event>> {
    let id = file.id();
    let weave = &file.weave;
    let journal = live.journal.read()?;
    // The line's forms are the line itself and the lines that it has replaced.
    let forms: Vec<_> = line.into_iter().flat_map(|line| weave.lineage(line)).collect();
    let revs: BTreeSet<_> = forms.iter().flat_map(|&form| weave.line(form).marks()).map(|mark| mark.rev).collect();
    let mut landings = Vec::new();
    if line.is_some() {
        for &rev in &revs {
            landings.extend(journal.landing_for(id, rev, insight)?);
        }
    } else {
        let filter = LandingFilter { files: Some(vec![id]), insight: insight.clone(), ..LandingFilter::default() };
        landings = journal.landings(&filter)?;
    }
    let mut events = Vec::new();
    for landing in landings {
        let form = forms.iter().find(|&&form| weave.line(form).was_live_at(landing.rev));
        events.push(Event {
            rev: Some(landing.rev),
            op: Some(Op::of(&landing.patch)),
            command: landing.command,
            note: landing.note,
            text: form.map(|&form| text::content_line(weave.text(form))),
            ..Event::new(live, insight, EventKind::Landing, landing.time, landing.session)
        });
    }
    for note in journal.notes(id)? {
        if line.is_none() || note.line.is_none_or(|noted| forms.contains(&noted)) {
            let event = Event::new(live, insight, EventKind::Note, note.time, note.session);
            events.push(Event { note: Some(note.text), ..event });
        }
    }
    for refusal in journal.refusals_on(id, RECENT_REFUSALS)? {
        if line.is_none() || refusal.causes.iter().any(|cause| revs.contains(cause)) {
            let mut event = Event::new(live, insight, EventKind::Refusal, refusal.time, refusal.session);
            event.note = Some(refusal.kind.to_string());
            if insight.covers(refusal.session) {
                event.command = Some(refusal.command);
            }
            events.push(event);
        }
    }
    events.sort_by_key(|event| event.time);
    Ok(events)
}
