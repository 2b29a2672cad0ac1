//! Notes on lines, and the story of a line or a file.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::engine::ledger::{self, File};
use crate::engine::live::{Live, Request};
use crate::rules::weave::LineId;
use crate::rules::{Insight, RepoPath, Result, Revision, Time, text};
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
    /// For one line's story: the line as this landing left it.
    pub text: Option<String>,
}

impl Request for Why {
    /// Oldest first.
    type Reply = Vec<Event>;
    const NAME: &str = "why";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        self.note.iter().try_for_each(|note| text::check_length("a note", note))?;
        let actor = &live.command(caller)?;
        let line_in = |weave: &_| self.line.map(|line| queries::numbered_line(&self.path, weave, line)).transpose();
        queries::with_weave(&live.ledger, &self.path, |weave| line_in(weave))?;
        let locked = &mut live.ledger.lock_path(&self.path)?;
        let id = match live.ledger.find(&self.path)? {
            Some(id) => id,
            None if self.note.is_some() => ledger::prepare(locked, &self.path)?,
            None => return Ok(Vec::new()),
        };
        let file = locked.file(id)?;
        let line = line_in(&file.weave)?;
        if let Some(text) = self.note {
            // An amendment would number the lines anew.
            file.seal_regardless();
            let note = Note { line, session: actor.session, time: Time::now(), text };
            locked.write(move |journal| journal.add_note(id, &note))?;
        }
        story(live, locked.file(id)?, line, &live.roster.insight(caller))
    }
}

fn story(live: &Live, file: &File, line: Option<LineId>, insight: &Insight) -> Result<Vec<Event>> {
    let (id, weave, journal) = (file.id(), &file.weave, live.journal.read()?);
    let forms: Vec<_> = line.into_iter().flat_map(|line| weave.lineage(line)).collect();
    let revs: BTreeSet<_> = forms.iter().flat_map(|&form| weave.line(form).marks()).map(|mark| mark.rev).collect();
    let landings = match line {
        Some(_) => {
            revs.iter().filter_map(|&rev| journal.landing_for(id, rev, insight).transpose()).collect::<Result<_>>()?
        }
        None => journal.landings(&LandingFilter {
            files: Some(vec![id]),
            insight: insight.clone(),
            ..LandingFilter::default()
        })?,
    };
    let event = |kind, time, session, note| Event {
        kind,
        time,
        session: live.roster.name(session),
        rev: None,
        op: None,
        command: None,
        note,
        intent: live.roster.intent_for(session, insight),
        text: None,
    };
    let mut events = Vec::new();
    for landing in landings {
        let was_live = |form: &&LineId| weave.line(**form).was_live_at(landing.rev);
        events.push(Event {
            rev: Some(landing.rev),
            op: Some(Op::of(&landing.patch)),
            command: landing.command,
            text: forms.iter().find(was_live).map(|&form| text::content_line(weave.text(form))),
            ..event(EventKind::Landing, landing.time, landing.session, landing.note)
        });
    }
    for note in journal
        .notes(id)?
        .into_iter()
        .filter(|note| line.is_none() || note.line.is_none_or(|noted| forms.contains(&noted)))
    {
        events.push(event(EventKind::Note, note.time, note.session, Some(note.text)));
    }
    for refusal in journal.refusals_on(id, RECENT_REFUSALS)? {
        if line.is_none() || refusal.causes.iter().any(|cause| revs.contains(cause)) {
            events.push(Event {
                command: insight.covers(refusal.session).then_some(refusal.command),
                ..event(EventKind::Refusal, refusal.time, refusal.session, Some(refusal.kind.to_string()))
            });
        }
    }
    events.sort_by_key(|event| event.time);
    Ok(events)
}
