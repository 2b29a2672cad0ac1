//! One event: its line in a feed, and what it opens to.

use maud::{Markup, html};

use super::{code, parts};
use crate::rules::{Result, text};
use crate::store::journal::{Event, EventId, EventKind};
use crate::system::git::Checkout;
use crate::ui::link::Link;
use crate::work::page::{self, Commit, Detail, Item, PAGE_FILES, Roster};

/// A shape for each kind, drawn around the origin.
pub fn glyph(kind: EventKind) -> Markup {
    let shape = match kind {
        EventKind::Landing => "M0-5A5 5 0 0 0 0 5A5 5 0 0 0 0-5Z",
        EventKind::Refusal => "M-4-6.5 0-2.5 4-6.5 6.5-4 2.5 0 6.5 4 4 6.5 0 2.5-4 6.5-6.5 4-2.5 0-6.5-4Z",
        EventKind::Message => "M-6-5H6V3H-1L-4 6V3H-6Z",
        EventKind::Note => "M-4.5-6H4.5V6L0 2.5-4.5 6Z",
        EventKind::Error => "M0-6.5 7 5.5H-7Z",
        EventKind::Triage => "M0 6.5 7-5.5H-7Z",
        EventKind::Ruling => "M0-6.5 6.5 0 0 6.5-6.5 0Z",
        EventKind::Publish => "M0-7 6.5 0H2.5V6H-2.5V0H-6.5Z",
    };
    html! { path.glyph.(kind) d=(shape) {} }
}

pub fn title(kind: EventKind) -> String {
    match kind {
        EventKind::Landing => "change".to_owned(),
        EventKind::Triage => "error's progress".to_owned(),
        kind => kind.to_string(),
    }
}

pub fn icon(kind: EventKind) -> Markup {
    html! { svg.icon viewBox="-8 -8 16 16" aria-hidden="true" { (glyph(kind)) } }
}

/// Says what the event's session did. The caller adds the path.
pub fn what_was_done(roster: &Roster, event: &Event) -> String {
    page::what_was_done(event, |session| roster.name(session).to_owned())
}

/// Says in a few words why a landing was made, or else what it was.
pub fn why(roster: &Roster, landing: &Event) -> String {
    match &landing.reason {
        Some(reason) => parts::prose(reason),
        None if landing.take_back.is_some() => what_was_done(roster, landing) + " this file",
        None => landing.word.clone(),
    }
}

fn sentence(roster: &Roster, event: &Event) -> Markup {
    html! {
        (what_was_done(roster, event))
        @if let Some(path) = &event.path { " " (parts::path(path)) }
        @if matches!(event.id.kind, EventKind::Refusal | EventKind::Ruling) {
            " " span.pill.(event.word) { (event.word) }
        }
    }
}

fn reason(item: &Item, is_whole: bool) -> Option<String> {
    let event = &item.event;
    let reason = event.reason.as_deref()?;
    Some(match event.id.kind {
        EventKind::Publish => format!("{} (commit {reason:.10})", parts::prose(&item.subject)),
        EventKind::Refusal => parts::prose(reason.strip_prefix("ortak: refused: ").unwrap_or(reason)),
        _ if is_whole => text::block(reason.trim()),
        _ => parts::prose(reason),
    })
}

pub fn brief(roster: &Roster, item: &Item) -> Markup {
    let event = &item.event;
    html! {
        li.(parts::hue(event.session)) {
            a href=(parts::event_link(&Link::to("timeline"), event.id)) data-item {
                (icon(event.id.kind))
                span {
                    b { (roster.name(event.session)) } " " (sentence(roster, event))
                    small { @if let Some(reason) = reason(item, false) { (reason) } }
                }
            }
        }
    }
}

/// `opened` is what the event opens to, when it is the open one.
pub fn row(roster: &Roster, link: &Link, item: &Item, opened: Option<&Markup>) -> Markup {
    let event = &item.event;
    let name = parts::event_name(event.id);
    let link = &link.without("skip").without("part").without("wide").without("first");
    let toggle = if opened.is_some() { link.without("open") } else { link.with("open", &name) };
    html! {
        li.event.(event.id.kind).(parts::hue(event.session)).open[opened.is_some()] id=(name) data-row {
            time datetime=(event.time.timestamp()) { (parts::local(event.time, "%T")) }
            (icon(event.id.kind))
            div.what {
                div.headline {
                    (parts::who(roster, event.session))
                    a.toggle id={ "toggle-" (name) } href=(toggle) data-item data-stay aria-expanded=(opened.is_some()) {
                        (sentence(roster, event))
                        @if let Some(from) = &item.moved_from { " from " (parts::path(from)) }
                    }
                    @if let Some(size) = item.size { (parts::size(size)) }
                }
                @if let Some(reason) = reason(item, opened.is_some()) { p.reason.muted[event.id.kind == EventKind::Message && event.other.is_none()] { (reason) } }
                @if let Some(command) = event.command.as_ref().filter(|command| !command.is_empty()) {
                    code.command { (text::line(command)) }
                }
                @if event.id.kind == EventKind::Refusal && event.file.is_some() {
                    p.relations {
                        @if !item.causes.is_empty() { span.causes { "Caused by " @for cause in &item.causes { (related(roster, link, cause)) " " } } }
                        span.settled { @match &item.settled_by { Some(landing) => { "Settled by " (related(roster, link, landing)) }, None => "Not settled" } }
                    }
                }
            }
            @if let Some(opened) = opened { div.opened { (opened) } }
        }
    }
}

/// Renders the link from a refusal to one of its causes, or to the landing that settled it.
fn related(roster: &Roster, link: &Link, landing: &Event) -> Markup {
    html! {
        a.chip href=(parts::event_link(link, landing.id)) {
            (parts::badge(roster, landing.session)) (revision_of(roster, landing))
        }
    }
}

/// Says how a landing is related to the open event.
fn role(event: &Event, landing: &Event) -> &'static str {
    if landing.id == event.id {
        ""
    } else if landing.rev == event.rev {
        "Settled by "
    } else {
        "Caused by "
    }
}

fn revision_of(roster: &Roster, landing: &Event) -> String {
    match landing.error {
        Some(error) => format!("error {}", error.0),
        None => format!("{}, revision {}", roster.name(landing.session), landing.rev.unwrap_or_default()),
    }
}

pub fn opened(checkout: &Checkout, roster: &Roster, link: &Link, detail: &Detail) -> Markup {
    let event = &detail.item.event;
    if event.id.kind == EventKind::Publish {
        let commit = event.reason.as_deref().unwrap_or_default();
        return published(checkout, link, commit).unwrap_or_else(|_| {
            html! { p.summary { "git no longer has this commit. It held:" } pre.panel { (detail.text) } }
        });
    }
    html! {
        @if let (EventKind::Triage, Some(error)) = (event.id.kind, event.error) {
            p.muted { small { a href=(parts::event_link(link, EventId { kind: EventKind::Error, row: error.0 })) { "The error's report" } } }
        }
        @if event.id.kind == EventKind::Ruling { p.muted { "What the arbiter was asked:" } }
        @if !detail.text.is_empty() { pre.panel { (detail.text.trim_end()) } }
        @for (landing, diff) in &detail.diffs {
            div.panel {
                header {
                    span { (role(event, landing)) (revision_of(roster, landing)) }
                    @if let Some(link) = parts::revision_link(landing) { a href=(link) { "Whole file" } }
                }
                (code::diff(diff, &link.with("open", parts::event_name(landing.id)), None))
            }
        }
    }
}

fn published(checkout: &Checkout, link: &Link, commit: &str) -> Result<Markup> {
    /// Later files open one at a time, which bounds the size of the page.
    const MAX_DIFFS: usize = 10;
    let chosen = link.path("part");
    let first: usize = link.parsed("first")?.unwrap_or_default();
    let Commit { subject, files, count } =
        page::published(checkout, commit, first, chosen.as_ref(), code::extent(link)?)?;
    let link = link.without("skip").without("wide");
    let list = link.without("part");
    let end = first + files.len();
    Ok(html! {
        p { b { (parts::prose_in_full(&subject)) } }
        @for (index, file) in files.iter().enumerate() {
            @let own = link.with("part", file.path.as_bytes());
            @let is_shown = index < MAX_DIFFS || chosen.as_ref() == Some(&file.path);
            div.panel {
                header { (code::file_line(file)) @if !is_shown { a href=(own) data-stay { "Show" } } }
                @if is_shown { (code::diff(file, &own, None)) }
            }
        }
        @if files.len() < count {
            p.summary {
                "It has " (text::count(count, "file")) ". "
                @if first > 0 { a href=(list.with("first", first.saturating_sub(PAGE_FILES).to_string())) data-part { "The files before" } " " }
                @if end < count { a href=(list.with("first", end.to_string())) data-part { "The next files" } }
            }
        }
    })
}
