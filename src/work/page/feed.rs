//! One feed of every kind of event, a page at a time, and what each event opens to.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::diff::{Body, Diff, Extent};
use super::search::{Filter, Matcher};
use crate::engine::live::{Live, Request};
use crate::rules::{Insight, RepoPath, Result, text};
use crate::store::journal::{Event, EventId, EventKind, FileId, Inside, Journal, Start};
use crate::system::AsOid;
use crate::system::caller::Caller;

/// The feed doesn't unpack a larger patch only to count its lines.
const MAX_COUNTED_BYTES: u32 = 256 << 10;
const MAX_CAUSES: usize = 5;
/// A page may grow to this many times its size, in order to keep an open event on it.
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
    /// The page grows to keep these events on it, as newer ones push them down.
    pub keep: Vec<EventId>,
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
    /// A publish has its commit's subject here, for as long as git has that commit.
    pub subject: String,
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

pub(super) fn subject_of(live: &Live, event: &Event) -> String {
    match (event.id.kind, event.reason.as_deref().map(str::oid)) {
        (EventKind::Publish, Some(Ok(commit))) => live.sources.project.subject(commit).unwrap_or_default(),
        _ => String::new(),
    }
}

impl Item {
    pub(super) fn new(live: &Live, journal: &Journal, insight: &Insight, event: Event) -> Result<Self> {
        let mut item = Self {
            subject: subject_of(live, &event),
            event,
            size: None,
            moved_from: None,
            causes: Vec::new(),
            settled_by: None,
        };
        match (item.event.id.kind, item.event.file) {
            (EventKind::Landing, _) => item.describe_landing(journal)?,
            (EventKind::Refusal, Some(file)) => item.describe_refusal(journal, insight, file)?,
            _ => {}
        }
        Ok(item)
    }

    fn describe_landing(&mut self, journal: &Journal) -> Result<()> {
        let Some(patch) = journal.small_patch(self.event.place, MAX_COUNTED_BYTES)? else {
            self.size = Some(Size::Large);
            return Ok(());
        };
        let added = patch.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| &line.text);
        let removed = patch.hunks.iter().flat_map(|hunk| &hunk.removed).map(|line| &line.text);
        let first = added.clone().chain(removed.clone()).next();
        self.size = first.map(|line| match Body::of_line(line) {
            Body::Text => {
                let removed = removed.filter(|line| Body::of_line(line) == Body::Text);
                Size::Lines { added: added.count(), removed: removed.count() }
            }
            Body::Binary => Size::Binary,
            Body::TooLarge => Size::Large,
        });
        if patch.before.exists && patch.before.path != patch.after.path {
            self.moved_from = Some(patch.before.path);
        }
        Ok(())
    }

    fn describe_refusal(&mut self, journal: &Journal, insight: &Insight, file: FileId) -> Result<()> {
        let mut causes = journal.refusal_causes(self.event.place)?;
        causes.sort_unstable();
        causes.dedup();
        for &cause in &causes[causes.len().saturating_sub(MAX_CAUSES)..] {
            self.causes.extend(journal.landing_events(insight, file, cause..=cause)?);
        }
        // A refusal of this kind was made because open errors had stopped the line.
        if self.event.word == "line" {
            for error in journal.errors_open_at(self.event.time)? {
                self.causes.extend(journal.event(insight, EventId { kind: EventKind::Error, row: error.0 })?);
            }
        }
        if let Some(rev) = self.event.rev {
            self.settled_by = journal.landing_events(insight, file, rev..=rev)?.pop();
        }
        Ok(())
    }
}

impl Request for ReadFeed {
    type Reply = Feed;
    const NAME: &str = "feed";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Feed> {
        let journal = live.journal.read()?;
        let insight = &live.roster.insight(caller);
        let matcher = Matcher::new(live, &self.filter)?;
        let (mut events, mut next) = self.page(&journal, insight, matcher.as_ref(), self.limit)?;
        if next.is_some() && self.keep.iter().any(|&kept| events.iter().all(|event| event.id != kept)) {
            let (longer, _) = self.page(&journal, insight, matcher.as_ref(), self.limit * MAX_GROWTH)?;
            if let Some(at) = longer.iter().rposition(|event| self.keep.contains(&event.id)) {
                (events, next) =
                    self.page(&journal, insight, matcher.as_ref(), (at + 1).next_multiple_of(self.limit))?;
            }
        }
        Ok(Feed {
            items: events.into_iter().map(|event| Item::new(live, &journal, insight, event)).collect::<Result<_>>()?,
            next,
        })
    }
}

impl ReadFeed {
    /// Merges the events of each kind by their times. It returns up to `limit`, and where the next page starts if any.
    fn page(
        &self,
        journal: &Journal,
        insight: &Insight,
        matcher: Option<&Matcher>,
        limit: usize,
    ) -> Result<(Vec<Event>, Option<Cursor>)> {
        let test = |event: &Event, inside: &Inside| matcher.is_none_or(|matcher| matcher.matches(event, inside));
        let mut next = self.from.unwrap_or([if self.oldest_first { 0 } else { i64::MAX }; _]);
        let mut queues = Vec::new();
        for (&kind, &from) in EventKind::VARIANTS.iter().zip(&next) {
            let start = if self.oldest_first { Start::UpFrom(from) } else { Start::DownFrom(from) };
            let limit = if self.kind.is_none_or(|wanted| wanted == kind) { limit + 1 } else { 0 };
            let test = if matcher.is_some() { Some(&test as _) } else { None };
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
            for (from, queue) in next.iter_mut().zip(&queues) {
                *from = queue.front().map_or(0, |event| event.place);
            }
        }
        let has_more = queues.iter().any(|queue| !queue.is_empty());
        Ok((events, if has_more { Some(next) } else { None }))
    }
}

#[derive(Serialize, Deserialize)]
pub struct OpenEvent {
    pub id: EventId,
    /// Which part of a landing's diff is wanted.
    pub extent: Extent,
}

#[derive(Serialize, Deserialize)]
pub struct Detail {
    /// The event, with none of its texts cut short.
    pub item: Item,
    /// The event's own text, such as a message or a report. It is safe to print.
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
        let item = Item::new(live, &journal, insight, event)?;
        let mut diffs = Vec::new();
        for landing in item.causes.iter().chain(&item.settled_by) {
            diffs.extend(with_diff(live, landing, Extent::default())?);
        }
        if self.id.kind == EventKind::Landing {
            diffs.extend(with_diff(live, &item.event, self.extent)?);
        }
        Ok(Some(Detail { item, text: text::block(text), diffs }))
    }
}

/// Returns `None` for an event that is no landing, or whose revision the file no longer has.
fn with_diff(live: &Live, landing: &Event, extent: Extent) -> Result<Option<(Event, Diff)>> {
    let (Some(id), Some(rev)) = (landing.file, landing.rev) else { return Ok(None) };
    let mut found = None;
    live.ledger.with_file(id, |file| {
        if rev <= file.weave.rev() {
            found = Some((landing.clone(), Diff::of_landing(&file.weave, rev, extent)));
        }
        Ok(())
    })?;
    Ok(found)
}
