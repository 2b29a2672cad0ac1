//! A lane for each session, with the feed's events along it and each refusal tied to its causes and its settlement.

use maud::{Markup, html};

use super::{event, parts};
use crate::rules::Time;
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

/// `items` are oldest first.
pub fn lanes(roster: &Roster, link: &Link, items: &[&Item], open: Option<EventId>) -> Markup {
    let mut sessions: Vec<_> = items.iter().map(|item| item.event.session).collect();
    sessions.sort_by_key(|&id| (!id.is_agent(), id));
    sessions.dedup();
    let places = spread(&items.iter().map(|item| item.event.time).collect::<Vec<_>>());
    let middle = |lane: usize| lane * LANE + LANE / 2;
    let x = |index: usize| format!("{:.2}%", places[index]);
    let y = |event: &Event| middle(sessions.iter().position(|&id| id == event.session).unwrap_or_default());
    let tie = |class: &str, from: usize, to: &Event| {
        html! {
            @if let Some(index) = items.iter().position(|item| item.event.id == to.id) {
                line class=(class) x1=(x(from)) y1=(y(&items[from].event)) x2=(x(index)) y2=(y(to)) {}
            }
        }
    };
    let day = |item: Option<&&Item>| item.map(|item| parts::local(item.event.time, "%F"));
    let format = if day(items.first()) == day(items.last()) { "%T" } else { "%d %b %R" };
    let mut ticks: Vec<(usize, String)> = Vec::new();
    for (index, item) in items.iter().enumerate().filter(|&(index, _)| places[index] < 100.0 - TICK_GAP / 2.0) {
        let label = parts::local(item.event.time, format);
        if ticks.last().is_none_or(|(last, said)| places[index] - places[*last] >= TICK_GAP && *said != label) {
            ticks.push((index, label));
        }
    }
    let is_drawn = |event: &Event| items.iter().any(|item| item.event.id == event.id);
    let bottom = sessions.len() * LANE;
    let kinds = <EventKind as strum::VariantArray>::VARIANTS
        .iter()
        .filter(|&&kind| items.iter().any(|item| item.event.id.kind == kind));
    html! {
        section.card.lanes aria-label="A lane for each session" {
            div.names { @for &session in &sessions { div { (parts::who(roster, session)) } } }
            // The feed below says all of this in words, and is what the keyboard walks.
            svg height=(bottom + AXIS) aria-hidden="true" {
                @for (index, label) in ticks {
                    line.tick x1=(x(index)) x2=(x(index)) y1="0" y2=(bottom + AXIS - 4) {}
                    text x=(x(index)) dx="5" y=(bottom + AXIS - 7) { (label) }
                }
                @for (lane, &session) in sessions.iter().enumerate() {
                    line.lane.(parts::hue(session)) x1="0" x2="100%" y1=(middle(lane)) y2=(middle(lane)) {}
                }
                @for (index, item) in items.iter().enumerate() {
                    @for cause in &item.causes { (tie("cause", index, cause)) }
                    @if let Some(landing) = &item.settled_by { (tie("settles", index, landing)) }
                }
                @for (index, Item { event, .. }) in items.iter().enumerate() {
                    a.mark.(parts::hue(event.session)) href=(parts::event_link(link, event.id)) tabindex="-1" {
                        title {
                            (event.time) " " (roster.name(event.session)) " " (event::deed(roster, event))
                            @if let Some(path) = &event.path { " " (path) }
                        }
                        svg x=(x(index)) y=(y(event)) { circle.halo.open[open == Some(event.id)] r="11" {} (event::glyph(event.id.kind)) }
                    }
                }
            }
            p.legend aria-hidden="true" {
                @for &kind in kinds { span { (event::icon(kind)) (event::title(kind)) } }
                @if items.iter().flat_map(|item| &item.causes).any(is_drawn) { span { i.cause {} "caused by" } }
                @if items.iter().flat_map(|item| &item.settled_by).any(is_drawn) { span { i.settles {} "settled by" } }
            }
        }
    }
}
