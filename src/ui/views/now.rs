//! Now: who is at work on what, where their work meets, and what is broken.

use std::ops::Range;

use maud::{Markup, html};

use super::{action, event, parts};
use crate::engine::roster::SessionState;
use crate::rules::{Result, SessionId, text};
use crate::store::journal::{EventId, EventKind};
use crate::ui::actions::Kind;
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{Board, BoardFile, BoardFiles, ReadFeed, Roster, Share, Size, TakeBoard, TakeRoster, Workload};
use crate::work::queries::{FileWork, SessionInfo};
use crate::work::team::errors::ErrorInfo;

const MAX_CARDS: usize = 24;
const MAX_ENDED_CARDS: usize = 6;
const LATEST: usize = 6;

pub fn now(source: &Source, is_first_screen: bool) -> Result<Option<Markup>> {
    let Some(client) = source.client()? else { return Ok(None) };
    let roster = client.ask(TakeRoster)?;
    let board = client.ask(TakeBoard { is_hurried: is_first_screen })?;
    let latest = client.ask(ReadFeed { limit: LATEST, ..ReadFeed::default() })?.items;
    drop(client);
    let sessions = sessions_to_show(&roster, &board);
    if sessions.is_empty() && latest.is_empty() {
        return Ok(None);
    }
    let more =
        roster.sessions.iter().filter(|(id, _)| id.is_agent() && sessions.iter().all(|(shown, _)| shown != id)).count();
    Ok(Some(html! {
        h1.unseen { "Now" }
        @for error in &board.errors { (open_error(&roster, error)) }
        @if !sessions.is_empty() {
            section aria-labelledby="agents" {
                h2 #agents { "Agents" @if more > 0 { small { "and " (more) " more, on the " a href="./timeline" { "timeline" } } } }
                div.agents { @for (id, session) in sessions { (card(source, &roster, &board, *id, session)) } }
            }
        }
        div.columns {
            section aria-labelledby="files" {
                h2 #files {
                    "Shared files"
                    small.legend { span { i.held {} "region" } span { i {} "unpublished, free to edit" } }
                }
                div.card.maps {
                    (maps(source, &roster, &board.shared))
                    @if board.is_partial {
                        p.summary #pending { "Reading their histories…" }
                    } @else if board.shared.drawn.is_empty() {
                        p.summary { "No file has unpublished work by more than one session." }
                    }
                }
                @if !board.own.drawn.is_empty() {
                    h2 { "Files with one author" }
                    div.card.maps { (maps(source, &roster, &board.own)) }
                }
            }
            section aria-labelledby="latest" {
                h2 #latest { "Latest" small { a href="./timeline" { "Whole timeline" } } }
                ol.card.brief {
                    @for item in &latest { (event::brief(&roster, item)) }
                    @if latest.is_empty() { li.summary { "Nothing has been changed yet." } }
                }
            }
        }
    }))
}

fn maps(source: &Source, roster: &Roster, files: &BoardFiles) -> Markup {
    let more = files.count.saturating_sub(files.drawn.len());
    html! {
        @for file in &files.drawn { (map(source, roster, file)) }
        @if more > 0 {
            p.summary { "And " (text::count(more, "more file")) ". " a href="./file" { "File" } " lists them." }
        }
    }
}

/// Picks whoever is present or has unpublished work, and then those who left last. A card doesn't move when its agent acts.
fn sessions_to_show<'a>(roster: &'a Roster, board: &Board) -> Vec<&'a (SessionId, SessionInfo)> {
    let mut shown = Vec::new();
    let mut ended = Vec::new();
    for entry @ (id, session) in &roster.sessions {
        let has_work = board.work.get(id).is_some_and(|load| load.count > 0) || roster.parked.contains(id);
        if has_work || (id.is_agent() && session.state != SessionState::Ended) {
            shown.push(entry);
        } else if id.is_agent() {
            ended.push(entry);
        }
    }
    shown.sort_by_key(|(id, session)| (!id.is_agent(), session.state == SessionState::Ended));
    ended.sort_by_key(|(_, session)| std::cmp::Reverse(session.last_active));
    shown.extend(ended.into_iter().take(MAX_ENDED_CARDS.saturating_sub(shown.len())));
    shown.truncate(MAX_CARDS);
    shown
}

fn open_error(roster: &Roster, error: &ErrorInfo) -> Markup {
    let link = parts::event_link(&Link::to("timeline"), EventId { kind: EventKind::Error, row: error.id.0 });
    html! {
        section.alarm {
            h2 { a href=(link) data-item { "Error " (error.id.0) " has stopped the line" } small { (parts::ago(error.time)) } }
            pre { (parts::prose(&error.headline)) }
            p {
                (parts::who_named(roster, &error.owner)) " has to fix it: " (parts::prose(&error.reason))
                ". Reported by " (error.reporter)
                @if let Some(command) = &error.command { " from " code { (parts::prose(command)) } }
                "."
            }
        }
    }
}

fn card(source: &Source, roster: &Roster, board: &Board, id: SessionId, session: &SessionInfo) -> Markup {
    let nothing = Workload::default();
    let is_parked = roster.parked.contains(&id);
    let Workload { files, count, blocked_by } = board.work.get(&id).unwrap_or(&nothing);
    let about = action::about(&session.name);
    let offered: &[Kind] =
        if is_parked { &[Kind::Unpark, Kind::Drop] } else { &[Kind::Rewind, Kind::Park, Kind::Drop] };
    html! {
        article.card.agent.(parts::hue(id)) id={ "agent-" (id.0) } {
            header {
                h3 { (parts::who(roster, id)) }
                @if blocked_by.is_some() { span.pill.open { "blocked" } } @else if id.is_agent() { span.pill.(session.state) { (session.state) } }
            }
            @match (&session.intent, id) {
                (Some(intent), _) => div.intent { (parts::prose_in_full(intent)) },
                (None, SessionId::HUMAN) => p.intent.muted { "Changes made with no session" },
                (None, SessionId::UNKNOWN) => p.intent.muted { "Changes that went around the mount, or came from upstream" },
                (None, _) => p.intent.muted { "No intent given" },
            }
            ul {
                @for file in files {
                    li { a href=(parts::file_link(&file.path)) { (parts::path(&file.path)) } (size(file)) }
                }
                @if *count > files.len() { li.muted { "and " (count - files.len()) " more" } }
                @if is_parked { li.muted { "Has parked work" } } @else if *count == 0 && !board.is_partial { li.muted { "No unpublished work" } }
            }
            @if let Some(refusal) = blocked_by {
                p.blocked { a href=(parts::event_link(&Link::to("timeline"), refusal.id)) { "Refused on " @if let Some(path) = &refusal.path { (parts::path(path)) } ", " (parts::ago(refusal.time)) } }
            }
            @if id.is_agent() && source.can_act && (is_parked || *count > 0) {
                p.acts { @for &kind in offered { (action::offer(source, kind, &about)) } }
            }
            @if id.is_agent() {
                p.meta {
                    @if let Some(harness) = &session.harness { (text::line(harness)) " · " }
                    @if let Some(parent) = &session.parent { "under " (parent) " · " }
                    "last seen " (parts::ago(session.last_active))
                }
            }
        }
    }
}

fn size(file: &FileWork) -> Markup {
    if file.binary {
        parts::size(Size::Binary)
    } else if file.added == 0 && file.removed == 0 {
        html! { span.counts { "no lines" } }
    } else {
        parts::counts(file.added, file.removed)
    }
}

/// Draws a stretch of a file with this many lines, wide enough to be seen.
fn stretch(class: &str, stretch: &Range<usize>, lines: f64) -> Markup {
    let width = (stretch.len() as f64 / lines * 100.0).max(0.8);
    let x = (stretch.start as f64 / lines * 100.0).min(100.0 - width);
    html! { rect class=(class) x=(format!("{x:.2}%")) width=(format!("{width:.2}%")) y="1" height="14" rx="2.5" {} }
}

/// A track for each session, with the file's first line on the left.
fn map(source: &Source, roster: &Roster, file: &BoardFile) -> Markup {
    let lines = file.lines.unwrap_or_default().max(1) as f64;
    html! {
        article.map {
            h3 {
                a href=(parts::file_link(&file.path)) data-item { (parts::path(&file.path)) }
                small { (file.lines.map_or("deleted".to_owned(), |lines| text::count(lines, "line"))) }
            }
            @for share in &file.shares {
                div.track.(parts::hue(share.session)) {
                    (parts::who(roster, share.session))
                    svg height="16" aria-hidden="true" {
                        @for written in &share.written { (stretch("written", written, lines)) }
                        @for region in &share.regions { (stretch("held", region, lines)) }
                    }
                    span.places {
                        (places(share))
                        @if share.region_count > 0 { " " (action::offer(source, Kind::Release, &action::about(roster.name(share.session)).with("path", file.path.as_bytes()))) }
                    }
                }
            }
        }
    }
}

fn places(share: &Share) -> String {
    let first = share.place.as_ref().map_or("no region", |place| place.trim_start_matches("the "));
    match share.region_count {
        0 | 1 => first.to_owned(),
        count => format!("{first} and {} more", count - 1),
    }
}
