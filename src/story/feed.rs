//! One feed of every kind of event, a page at a time, and what each event opens to.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::diff::{Body, Diff};
use crate::base::{RepoPath, Result, text};
use crate::caller::Caller;
use crate::journal::{Event, EventFilter, EventId, EventKind, Journal};
use crate::live::{Live, Request};

/// The feed doesn't unpack a larger patch only to count its lines.
const MAX_COUNTED_BYTES: u32 = 256 << 10;
const MAX_CAUSES: usize = 5;

/// For each kind, the row at which a page starts. Times wouldn't do: many events can share one.
pub type Cursor = [i64; EventKind::VARIANTS.len()];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReadFeed {
    pub filter: EventFilter,
    pub kind: Option<EventKind>,
    pub oldest_first: bool,
    pub from: Option<Cursor>,
    pub limit: usize,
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
    /// For a refusal: the last landings that stood in its way, and the one that settled it.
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
    pub(super) fn new(journal: &Journal, event: Event) -> Result<Self> {
        let (EventId { kind, row }, file, rev) = (event.id, event.file, event.rev);
        let mut item = Self { event, size: None, moved_from: None, causes: Vec::new(), settled_by: None };
        if kind == EventKind::Landing {
            item.size = Some(Size::Large);
            let Some(patch) = journal.small_patch(row, MAX_COUNTED_BYTES)? else { return Ok(item) };
            let added = patch.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| &line.text);
            let removed = patch.hunks.iter().flat_map(|hunk| &hunk.removed).map(|line| &line.text);
            let first = added.clone().chain(removed.clone()).next();
            item.size = Some(match first.map_or(Body::Text, |line| Body::of_line(line)) {
                Body::Text => Size::Lines { added: added.count(), removed: removed.count() },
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
                item.causes.extend(journal.landing_events(file, cause..=cause)?);
            }
            item.settled_by =
                rev.map(|rev| journal.landing_events(file, rev..=rev)).transpose()?.and_then(|mut found| found.pop());
        }
        Ok(item)
    }
}

impl Request for ReadFeed {
    type Reply = Feed;
    const NAME: &str = "feed";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Feed> {
        let journal = live.journal.read()?;
        let mut next = self.from.unwrap_or([if self.oldest_first { 0 } else { i64::MAX }; _]);
        let mut queues = Vec::new();
        for (&kind, &from) in EventKind::VARIANTS.iter().zip(&next) {
            let rows = if self.oldest_first { from..=i64::MAX } else { 0..=from };
            let limit = if self.kind.is_none_or(|wanted| wanted == kind) { self.limit + 1 } else { 0 };
            queues.push(VecDeque::from(journal.events(kind, rows, &self.filter, !self.oldest_first, limit)?));
        }
        let mut items = Vec::new();
        while items.len() < self.limit {
            let heads = queues.iter().enumerate().filter_map(|(index, queue)| Some((queue.front()?.time, index)));
            let Some((_, index)) = (if self.oldest_first { heads.min() } else { heads.max() }) else { break };
            let Some(event) = queues[index].pop_front() else { break };
            next[index] = event.id.row + 1;
            items.push(Item::new(&journal, event)?);
        }
        if !self.oldest_first {
            next.iter_mut()
                .zip(&queues)
                .for_each(|(from, queue)| *from = queue.front().map_or(0, |event| event.id.row));
        }
        Ok(Feed { items, next: queues.iter().any(|queue| !queue.is_empty()).then_some(next) })
    }
}

#[derive(Serialize, Deserialize)]
pub struct OpenEvent(pub EventId);

#[derive(Serialize, Deserialize)]
pub struct Detail {
    pub item: Item,
    /// Safe to print.
    pub text: String,
    /// A landing's own diff, or those of a refusal's causes and of its settlement.
    pub diffs: Vec<(Event, Diff)>,
}

impl Request for OpenEvent {
    type Reply = Option<Detail>;
    const NAME: &str = "event";

    fn run(self, live: &Live, _: &Arc<Caller>) -> Result<Self::Reply> {
        let journal = live.journal.read()?;
        let Some(event) = journal.event(self.0)? else { return Ok(None) };
        let item = Item::new(&journal, event)?;
        let (text, landings) = match self.0.kind {
            EventKind::Landing => (String::new(), vec![&item.event]),
            _ => (text::block(journal.event_text(self.0)?), item.causes.iter().chain(&item.settled_by).collect()),
        };
        let mut diffs = Vec::new();
        for landing in landings {
            let Some((file, rev)) = landing.file.zip(landing.rev) else { continue };
            let diff = live.ledger.with_file(file, |file| Ok(Diff::of_landing(&file.weave, rev)))?;
            diffs.extend(diff.map(|diff| (landing.clone(), diff)));
        }
        Ok(Some(Detail { item, text, diffs }))
    }
}
