//! Now: who is at work on what, where their work meets, and what is broken.

use std::ops::Range;

use maud::{Markup, html};

use super::{event, parts};
use crate::base::{Result, SessionId, text};
use crate::journal::{EventId, EventKind};
use crate::queries::SessionInfo;
use crate::roster::SessionState;
use crate::story::{Board, BoardFile, ReadFeed, Roster, Share, TakeBoard, TakeRoster};
use crate::team::errors::ErrorInfo;
use crate::ui::link::Link;
use crate::ui::source::Source;

const MAX_CARDS: usize = 24;
const MAX_ENDED_CARDS: usize = 6;
const FILES_ON_A_CARD: usize = 5;
const LATEST: usize = 6;

pub fn now(source: &Source, is_first_screen: bool) -> Result<Option<Markup>> {
    let Some(client) = source.client()? else { return Ok(None) };
    let (roster, board) = (client.ask(TakeRoster)?, client.ask(TakeBoard { is_hurried: is_first_screen })?);
    let latest = client.ask(ReadFeed { limit: LATEST, ..ReadFeed::default() })?.items;
    drop(client);
    let sessions = sessions_to_show(&roster, &board);
    if sessions.is_empty() && latest.is_empty() {
        return Ok(None);
    }
    let (shared, own): (Vec<_>, Vec<_>) = board.files.iter().partition(|file| file.shares.len() > 1);
    let more =
        roster.sessions.iter().filter(|(id, _)| id.is_agent() && sessions.iter().all(|(shown, _)| shown != id)).count();
    Ok(Some(html! {
        h1.unseen { "Now" }
        @for error in &board.errors { (open_error(&roster, error)) }
        @if !sessions.is_empty() {
            section aria-labelledby="agents" {
                h2 #agents { "Agents" @if more > 0 { small { "and " (more) " more, on the " a href="./timeline" { "timeline" } } } }
                div.agents { @for (id, session) in sessions { (card(&roster, &board, *id, session)) } }
            }
        }
        div.columns {
            section aria-labelledby="files" {
                h2 #files {
                    "Shared files"
                    small.legend { span { i.held {} "region" } span { i {} "unpublished, free to edit" } }
                }
                div.card.maps {
                    @for file in &shared { (map(&roster, file)) }
                    @if board.is_partial {
                        p.summary #pending { "Reading their histories…" }
                    } @else if shared.is_empty() {
                        p.summary { "No file has unpublished work by more than one session." }
                    }
                }
                @if !own.is_empty() {
                    h2 { "Files with one author" }
                    div.card.maps { @for file in &own { (map(&roster, file)) } }
                }
                @if board.has_more_files {
                    p.summary { "These are the files that changed last. " a href="./ship" { "Ship" } " has the rest." }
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

/// Whoever is present or has unpublished work, and then those who left last. A card doesn't move when its agent acts.
fn sessions_to_show<'a>(roster: &'a Roster, board: &Board) -> Vec<&'a (SessionId, SessionInfo)> {
    let has_work = |id| board.files.iter().flat_map(|file| &file.shares).any(|share| share.session == id);
    let (mut shown, mut ended): (Vec<_>, Vec<_>) = roster
        .sessions
        .iter()
        .filter(|(id, _)| id.is_agent() || has_work(*id))
        .partition(|(id, session)| session.state != SessionState::Ended || has_work(*id));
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

fn card(roster: &Roster, board: &Board, id: SessionId, session: &SessionInfo) -> Markup {
    let own = |file: &'_ BoardFile| file.shares.iter().position(|share| share.session == id);
    let files: Vec<_> = board.files.iter().filter_map(|file| Some((file, &file.shares[own(file)?]))).collect();
    html! {
        article.card.agent.(parts::hue(id)) {
            header {
                h3 { (parts::who(roster, id)) }
                @if id.is_agent() { span.pill.(session.state) { (session.state) } }
            }
            @match (&session.intent, id) {
                (Some(intent), _) => p.intent { (parts::prose(intent)) },
                (None, SessionId::HUMAN) => p.intent.muted { "Changes made with no session" },
                (None, SessionId::UNKNOWN) => p.intent.muted { "Changes that went around the mount" },
                (None, _) => p.intent.muted { "No intent given" },
            }
            ul {
                @for (file, share) in files.iter().take(FILES_ON_A_CARD) {
                    li { a href=(parts::file_link(&file.path)) { (parts::path(&file.path)) } (parts::counts(share.added, share.removed)) }
                }
                @if files.len() > FILES_ON_A_CARD {
                    li.muted { "and " (files.len() - FILES_ON_A_CARD) @if board.has_more_files { " or" } " more" }
                }
                @if files.is_empty() && !board.is_partial { li.muted { @if board.has_more_files { "No recent work" } @else { "No unpublished work" } } }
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

/// A track for each session, with the file's first line on the left.
fn map(roster: &Roster, file: &BoardFile) -> Markup {
    let lines = file.lines.unwrap_or_default().max(1) as f64;
    let stretch = |class: &str, stretch: &Range<usize>| {
        let width = (stretch.len() as f64 / lines * 100.0).max(0.8);
        let x = (stretch.start as f64 / lines * 100.0).min(100.0 - width);
        html! { rect class=(class) x=(format!("{x:.2}%")) width=(format!("{width:.2}%")) y="1" height="14" rx="2.5" {} }
    };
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
                        @for written in &share.written { (stretch("written", written)) }
                        @for region in &share.regions { (stretch("held", region)) }
                    }
                    span.places { (places(share)) }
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
