//! One feed of every kind of event, a page at a time, and what each event opens to.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::diff::{Body, Diff};
use super::search::{Filter, Sieve};
use crate::engine::live::{Live, Request};
use crate::rules::weave::Weave;
use crate::rules::{Insight, RepoPath, Result, text};
use crate::store::journal::{Event, EventId, EventKind, Inside, Journal, Start};
use crate::system::caller::Caller;

/// The feed doesn't unpack a larger patch only to count its lines.
const MAX_COUNTED_BYTES: u32 = 256 << 10;
const MAX_CAUSES: usize = 5;
/// How many times its size a page may grow to.
const MAX_GROWTH: usize = 10;

/// For each kind, the row at which a page starts. Times wouldn't do: many events can share one.
pub type Cursor = [i64; EventKind::VARIANTS.len()];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReadFeed {
    pub filter: Filter,
    pub kind: Option<EventKind>,
    pub oldest_first: bool,
    pub from: Option<Cursor>,
    pub limit: usize,
    /// The page grows to keep this event on it, as newer ones push it down.
    pub keep: Option<EventId>,
}

#[derive(Serialize, Deserialize)]
pub struct Feed {
    pub items: Vec<Item>,
    pub next: Option<Cursor>,
}

#[derive(Serialize, Deserialize)]
pub struct Item {
    pub event: Event,
    pub size: Option<Size>,
    pub moved_from: Option<RepoPath>,
    /// For a refusal: the last landings or the errors that stood in its way, and the landing that settled it.
    pub causes: Vec<Event>,
    pub settled_by: Option<Event>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Size {
    Lines { added: usize, removed: usize },
    Binary,
    Large,
}

impl Item {
    pub(super) fn new(journal: &Journal, insight: &Insight, event: Event) -> Result<Self> {
        let (EventId { kind, .. }, row, file, rev) = (event.id, event.place, event.file, event.rev);
        let mut item = Self { event, size: None, moved_from: None, causes: Vec::new(), settled_by: None };
        if kind == EventKind::Landing {
            item.size = Some(Size::Large);
            let Some(patch) = journal.small_patch(row, MAX_COUNTED_BYTES)? else { return Ok(item) };
            let added = patch.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| &line.text);
            let removed = patch.hunks.iter().flat_map(|hunk| &hunk.removed).map(|line| &line.text);
            let first = added.clone().chain(removed.clone()).next();
            let is_text = |line: &&Vec<u8>| Body::of_line(line) == Body::Text;
            item.size = first.map(|line| match Body::of_line(line) {
                Body::Text => Size::Lines { added: added.count(), removed: removed.filter(is_text).count() },
                Body::Binary => Size::Binary,
                Body::TooLarge => Size::Large,
            });
            item.moved_from =
                (patch.before.exists && patch.before.path != patch.after.path).then_some(patch.before.path);
        } else if let (EventKind::Refusal, Some(file)) = (kind, file) {
            let mut causes = journal.refusal_causes(row)?;
            causes.sort_unstable();
            causes.dedup();
            for &cause in &causes[causes.len().saturating_sub(MAX_CAUSES)..] {
                item.causes.extend(journal.landing_events(insight, file, cause..=cause)?);
            }
            for error in if item.event.word == "line" { journal.errors_open_at(item.event.time)? } else { Vec::new() } {
                item.causes.extend(journal.event(insight, EventId { kind: EventKind::Error, row: error.0 })?);
            }
            item.settled_by = rev
                .map(|rev| journal.landing_events(insight, file, rev..=rev))
                .transpose()?
                .and_then(|mut found| found.pop());
        }
        Ok(item)
    }
}

impl Request for ReadFeed {
    type Reply = Feed;
    const NAME: &str = "feed";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Feed> {
        let journal = live.journal.read()?;
        let insight = &live.roster.insight(caller);
        let sieve = Sieve::new(live, &self.filter)?;
        let (mut events, mut next) = self.page(&journal, insight, sieve.as_ref(), self.limit)?;
        if self.keep.is_some_and(|kept| next.is_some() && events.iter().all(|event| event.id != kept)) {
            let (longer, _) = self.page(&journal, insight, sieve.as_ref(), self.limit * MAX_GROWTH)?;
            if let Some(at) = longer.iter().position(|event| Some(event.id) == self.keep) {
                (events, next) = self.page(&journal, insight, sieve.as_ref(), (at + 1).next_multiple_of(self.limit))?;
            }
        }
        Ok(Feed {
            items: events.into_iter().map(|event| Item::new(&journal, insight, event)).collect::<Result<_>>()?,
            next,
        })
    }
}

impl ReadFeed {
    fn page(
        &self,
        journal: &Journal,
        insight: &Insight,
        sieve: Option<&Sieve>,
        limit: usize,
    ) -> Result<(Vec<Event>, Option<Cursor>)> {
        let test = |event: &Event, inside: &Inside| sieve.is_none_or(|sieve| sieve.lets_through(event, inside));
        let mut next = self.from.unwrap_or([if self.oldest_first { 0 } else { i64::MAX }; _]);
        let mut queues = Vec::new();
        for (&kind, &from) in EventKind::VARIANTS.iter().zip(&next) {
            let start = if self.oldest_first { Start::UpFrom(from) } else { Start::DownFrom(from) };
            let limit = if self.kind.is_none_or(|wanted| wanted == kind) { limit + 1 } else { 0 };
            let test = sieve.map(|_| &test as _);
            queues.push(VecDeque::from(journal.events(insight, kind, start, self.filter.session, test, limit)?));
        }
        let mut events = Vec::new();
        while events.len() < limit {
            let heads = queues.iter().enumerate().filter_map(|(index, queue)| Some((queue.front()?.time, index)));
            let Some((_, index)) = (if self.oldest_first { heads.min() } else { heads.max() }) else { break };
            let Some(event) = queues[index].pop_front() else { break };
            next[index] = event.place + 1;
            events.push(event);
        }
        if !self.oldest_first {
            next.iter_mut().zip(&queues).for_each(|(from, queue)| *from = queue.front().map_or(0, |event| event.place));
        }
        Ok((events, queues.iter().any(|queue| !queue.is_empty()).then_some(next)))
    }
}

#[derive(Serialize, Deserialize)]
pub struct OpenEvent {
    pub id: EventId,
    /// How many rows of a landing's diff to skip.
    pub skipped: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Detail {
    /// With nothing cut.
    pub item: Item,
    /// Safe to print.
    pub text: String,
    /// A landing's own diff, or those of a refusal's causes and of its settlement.
    pub diffs: Vec<(Event, Diff)>,
}

impl Request for OpenEvent {
    type Reply = Option<Detail>;
    const NAME: &str = "event";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Self::Reply> {
        let journal = live.journal.read()?;
        let insight = &live.roster.insight(caller);
        let Some((event, text)) = journal.whole_event(insight, self.id)? else { return Ok(None) };
        let item = Item::new(&journal, insight, event)?;
        let mut diffs = Vec::new();
        let own = (self.id.kind == EventKind::Landing).then_some((&item.event, self.skipped));
        for (landing, skipped) in item.causes.iter().chain(&item.settled_by).map(|event| (event, 0)).chain(own) {
            let Some((file, rev)) = landing.file.zip(landing.rev) else { continue };
            let diff = |weave: &Weave| (rev <= weave.rev()).then(|| Diff::of_landing(weave, rev, skipped));
            diffs.extend(
                live.ledger.with_file(file, |file| Ok(diff(&file.weave)))?.flatten().map(|it| (landing.clone(), it)),
            );
        }
        Ok(Some(Detail { item, text: text::block(text), diffs }))
    }
}
