//! Timeline: the lanes above one feed, with its filters.

use maud::{Markup, html};
use strum::VariantArray;

use super::{code, event, lanes, parts};
use crate::rules::Result;
use crate::store::journal::EventKind;
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{Cursor, Filter, Item, OpenEvent, ReadFeed, Roster, TakeRoster};

const PAGE_EVENTS: usize = 60;

pub fn timeline(source: &Source, link: &Link) -> Result<Option<Markup>> {
    let Some(client) = source.client()? else { return Ok(None) };
    let roster = client.ask(TakeRoster)?;
    let open = link.read("open", parts::parse_event_name)?;
    let keep = open.into_iter().chain(link.read("keep", parts::parse_event_name)?).collect();
    let link = &link.without("keep");
    let question = ReadFeed {
        keep,
        filter: Filter {
            session: link.read("agent", |name| roster.named(name))?,
            path: link.bytes("path"),
            text: link.text("text"),
        },
        kind: link.parsed("kind")?,
        oldest_first: link.text("order").is_some(),
        from: link.read("from", parse_cursor)?,
        limit: PAGE_EVENTS,
    };
    let oldest_first = question.oldest_first;
    let feed = client.ask(question)?;
    let extent = code::extent(link)?;
    let detail = open.map(|id| client.ask(OpenEvent { id, extent })).transpose()?.flatten();
    drop(client);

    let is_narrowed = link.without("order") != Link::to("timeline");
    if feed.items.is_empty() && !is_narrowed {
        return Ok(None);
    }
    let opened = detail.as_ref().map(|detail| event::opened(&source.checkout, &roster, link, detail));
    let is_in_feed = feed.items.iter().any(|item| Some(item.event.id) == open);
    let elsewhere = if is_in_feed { None } else { detail.as_ref() };
    let mut in_time: Vec<_> = feed.items.iter().collect();
    if !oldest_first {
        in_time.reverse();
    }
    let paged = link.without("open").without("skip").without("part").without("wide").without("first");
    Ok(Some(html! {
        h1.unseen { "Timeline" }
        (filters(&roster, link))
        @if !in_time.is_empty() { (lanes::lanes(&roster, link, &in_time, open)) }
        @if let Some(detail) = elsewhere {
            h2 { "From elsewhere in the timeline" small { (day(&detail.item)) } }
            ol.card.feed { (event::row(&roster, link, &detail.item, opened.as_ref())) }
        } @else if open.is_some() && detail.is_none() {
            p.card.summary { "That event is no longer in the journal." }
        }
        @for items in feed.items.chunk_by(|a, b| day(a) == day(b)) {
            h2 { (day(&items[0])) }
            ol.card.feed {
                @for item in items {
                    @let detail = detail.as_ref().filter(|detail| detail.item.event.id == item.event.id);
                    (event::row(&roster, link, detail.map_or(item, |detail| &detail.item), detail.and(opened.as_ref())))
                }
            }
        }
        @if feed.items.is_empty() { p.card.summary { "Nothing matches. " a href="./timeline" { "Show everything" } } }
        nav.pager aria-label="Pages" {
            @if link.text("from").is_some() { a.button href=(paged.without("from")) { "Back to the top" } }
            @if let Some(next) = feed.next {
                a.button rel="next" href=(paged.with("from", next.map(|row| row.to_string()).join("."))) data-item {
                    @if oldest_first { "Newer" } @else { "Older" }
                }
            }
        }
    }))
}

fn parse_cursor(text: &str) -> Option<Cursor> {
    text.split('.').map(|row| row.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn day(item: &Item) -> String {
    parts::local(item.event.time, "%A %-d %B %Y")
}

fn option(link: &Link, key: &str, value: &str, label: &str) -> Markup {
    html! { option value=(value) selected[link.text(key).unwrap_or_default() == value] { (label) } }
}

fn filters(roster: &Roster, link: &Link) -> Markup {
    html! {
        form.filters #filters action="./timeline" role="search" {
            input #text type="search" name="text" value=[link.text("text")] data-key="/" placeholder="Search reasons, commands and changed lines" aria-label="Text";
            input #path type="search" name="path" value=[link.text("path")] placeholder="Folder or file" aria-label="Path";
            select #agent name="agent" aria-label="Agent" {
                (option(link, "agent", "", "Everyone"))
                @for (_, session) in &roster.sessions { (option(link, "agent", &session.name, &session.name)) }
            }
            select #kind name="kind" aria-label="Kind" {
                (option(link, "kind", "", "Every kind"))
                @for kind in EventKind::VARIANTS { (option(link, "kind", &kind.to_string(), &event::title(*kind))) }
            }
            select #order name="order" aria-label="Order" { (option(link, "order", "", "Newest first")) (option(link, "order", "oldest", "Oldest first")) }
            button.unseen tabindex="-1" { "Filter" }
        }
    }
}
