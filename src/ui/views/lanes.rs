//! A lane for each session, with the feed's events along it and each refusal tied to its causes and its settlement.

use maud::{Markup, html};

use super::{event, parts};
use crate::rules::{SessionId, Time};
use crate::store::journal::{Event, EventId, EventKind};
use crate::ui::link::Link;
use crate::work::page::{Item, Roster};

/// The style sheet gives each lane's label this height too.
const LANE: usize = 34;
const AXIS: usize = 24;

/// Labels on the axis are at least this far apart, in percent.
const TICK_GAP: f64 = 24.0;

/// Where each time goes, in percent. A pause counts by its logarithm, so that a night doesn't squeeze the days.
fn spread(times: &[Time]) -> Vec<f64> {
    let mut at = 0.0;
    let mut places = vec![at];
    for pair in times.windows(2) {
        at += 1.0 + pair[1].since(pair[0]).as_secs_f64().ln_1p() / 2.0;
        places.push(at);
    }
    places.into_iter().map(|place| if at > 0.0 { 2.0 + place / at * 96.0 } else { 50.0 }).collect()
}

/// Where the events go in the drawing.
struct Layout<'a> {
    items: &'a [&'a Item],
    /// The session of each lane, from the top.
    sessions: Vec<SessionId>,
    /// How far along each item is, in percent.
    places: Vec<f64>,
}

fn middle(lane: usize) -> usize {
    lane * LANE + LANE / 2
}

impl<'a> Layout<'a> {
    fn new(items: &'a [&'a Item]) -> Self {
        let mut sessions: Vec<_> = items.iter().map(|item| item.event.session).collect();
        sessions.sort_by_key(|&id| (!id.is_agent(), id));
        sessions.dedup();
        let times: Vec<_> = items.iter().map(|item| item.event.time).collect();
        Self { items, sessions, places: spread(&times) }
    }

    fn x(&self, index: usize) -> String {
        format!("{:.2}%", self.places[index])
    }

    fn y(&self, event: &Event) -> usize {
        middle(self.sessions.iter().position(|&id| id == event.session).unwrap_or_default())
    }

    fn index_of(&self, event: &Event) -> Option<usize> {
        self.items.iter().position(|item| item.event.id == event.id)
    }

    /// Draws a line from an item to an event, if that event is in the drawing too.
    fn tie(&self, class: &str, from: usize, to: &Event) -> Markup {
        let start = &self.items[from].event;
        html! {
            @if let Some(index) = self.index_of(to) {
                line class=(class) x1=(self.x(from)) y1=(self.y(start)) x2=(self.x(index)) y2=(self.y(to)) {}
            }
        }
    }

    /// Returns the labels of the time axis, each with the index of the item that it stands under.
    fn ticks(&self) -> Vec<(usize, String)> {
        let first_day = self.items.first().map(|item| parts::local(item.event.time, "%F"));
        let last_day = self.items.last().map(|item| parts::local(item.event.time, "%F"));
        let format = if first_day == last_day { "%T" } else { "%d %b %R" };
        let mut ticks: Vec<(usize, String)> = Vec::new();
        for (index, item) in self.items.iter().enumerate() {
            let place = self.places[index];
            if place >= 100.0 - TICK_GAP / 2.0 {
                continue;
            }
            let label = parts::local(item.event.time, format);
            if ticks.last().is_none_or(|(last, said)| place - self.places[*last] >= TICK_GAP && *said != label) {
                ticks.push((index, label));
            }
        }
        ticks
    }
}

/// Draws the lanes. `items` are oldest first.
pub fn lanes(roster: &Roster, link: &Link, items: &[&Item], open: Option<EventId>) -> Markup {
    let layout = Layout::new(items);
    let bottom = layout.sessions.len() * LANE;
    let kinds = <EventKind as strum::VariantArray>::VARIANTS
        .iter()
        .filter(|&&kind| items.iter().any(|item| item.event.id.kind == kind));
    let shows_a_cause = items.iter().flat_map(|item| &item.causes).any(|event| layout.index_of(event).is_some());
    let shows_a_settlement =
        items.iter().flat_map(|item| &item.settled_by).any(|event| layout.index_of(event).is_some());
    html! {
        section.card.lanes aria-label="A lane for each session" {
            div.names { @for &session in &layout.sessions { div { (parts::who(roster, session)) } } }
            // The feed below says all of this in words, and is what the keyboard walks.
            svg height=(bottom + AXIS) aria-hidden="true" {
                @for (index, label) in layout.ticks() {
                    line.tick x1=(layout.x(index)) x2=(layout.x(index)) y1="0" y2=(bottom + AXIS - 4) {}
                    text x=(layout.x(index)) dx="5" y=(bottom + AXIS - 7) { (label) }
                }
                @for (lane, &session) in layout.sessions.iter().enumerate() {
                    line.lane.(parts::hue(session)) x1="0" x2="100%" y1=(middle(lane)) y2=(middle(lane)) {}
                }
                @for (index, item) in items.iter().enumerate() {
                    @for cause in &item.causes { (layout.tie("cause", index, cause)) }
                    @if let Some(landing) = &item.settled_by { (layout.tie("settles", index, landing)) }
                }
                @for (index, Item { event, .. }) in items.iter().enumerate() {
                    a.mark.(parts::hue(event.session)) href=(parts::event_link(link, event.id)) tabindex="-1" {
                        title {
                            (event.time) " " (roster.name(event.session)) " " (event::what_was_done(roster, event))
                            @if let Some(path) = &event.path { " " (path) }
                        }
                        svg x=(layout.x(index)) y=(layout.y(event)) {
                            circle.halo.open[open == Some(event.id)] r="11" {}
                            (event::glyph(event.id.kind))
                        }
                    }
                }
            }
            p.legend aria-hidden="true" {
                @for &kind in kinds { span { (event::icon(kind)) (event::title(kind)) } }
                @if shows_a_cause { span { i.cause {} "caused by" } }
                @if shows_a_settlement { span { i.settles {} "settled by" } }
            }
        }
    }
}
