//! Now: who is at work on what, where their work meets, and what is broken.

use std::ops::Range;

use maud::{Markup, html};

use super::{action, agents, event, parts, threads};
use crate::rules::{Result, text};
use crate::store::journal::{EventId, EventKind};
use crate::ui::actions::{Kind, digest};
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::apart;
use crate::work::page::{BoardFile, BoardFiles, ReadFeed, Roster, Share, TakeBoard, TakeRoster};
use crate::work::team::comments::Threads;
use crate::work::team::errors::ErrorInfo;

const LATEST: usize = 6;
const MAX_THREADS: usize = 20;

pub fn now(source: &Source, is_first_screen: bool) -> Result<Option<Markup>> {
    let Some(client) = source.client()? else { return Ok(None) };
    let roster = client.ask(TakeRoster)?;
    let board = client.ask(TakeBoard { is_hurried: is_first_screen })?;
    let latest = client.ask(ReadFeed { limit: LATEST, ..ReadFeed::default() })?.items;
    let unresolved = if board.is_partial { Vec::new() } else { client.ask(Threads::Unresolved)? };
    drop(client);
    let apart =
        if board.is_partial { Ok(Vec::new()) } else { apart::summaries(&source.checkout, &|| source.used_client()) };
    let cards = agents::cards(&roster, &board, apart.as_deref().unwrap_or_default());
    if cards.is_empty() && latest.is_empty() {
        return Ok(None);
    }
    let more =
        roster.sessions.iter().filter(|(id, _)| id.is_agent() && cards.iter().all(|card| card.id != *id)).count();
    Ok(Some(html! {
        h1.unseen { "Now" }
        @for error in &board.errors { (open_error(source, &roster, error)) }
        @if let Err(error) = &apart { p.needs.untried { "The work apart can't be listed: " (text::block(error.to_string())) } }
        @if !cards.is_empty() {
            section #cards aria-labelledby="agents" {
                h2 #agents { "Agents" @if more > 0 { small { "and " (more) " more, on the " a href="./timeline" { "timeline" } } } }
                div.agents { @for card in &cards { (card.render(source, &roster, board.is_partial)) } }
            }
        }
        (threads::drafts(source, &unresolved))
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
                @if !unresolved.is_empty() {
                    h2 #comments { "Open comments" @if unresolved.len() > MAX_THREADS { small { "the latest of " (unresolved.len()) } } }
                    ol.card.brief #threads { @for thread in unresolved.iter().rev().take(MAX_THREADS) { (threads::brief(thread)) } }
                }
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

fn open_error(source: &Source, roster: &Roster, error: &ErrorInfo) -> Markup {
    let link = parts::event_link(&Link::to("timeline"), EventId { kind: EventKind::Error, row: error.id.0 });
    html! {
        section.alarm id={ "error-" (error.id.0) } {
            h2 { a href=(link) data-item { "Error " (error.id.0) " has stopped the line" } small { (parts::ago(error.time)) } }
            pre { (parts::prose(&error.headline)) }
            p {
                (parts::who_named(roster, &error.owner)) " has to fix it: " (parts::prose(&error.reason))
                ". Reported by " (error.reporter)
                @if let Some(command) = &error.command { " from " code { (parts::prose(command)) } }
                "."
            }
            p.acts {
                @let about = action::about(&error.owner).with("error", error.id.0.to_string());
                (action::offer(source, Kind::Fixed, &about))
                (action::offer(source, Kind::Assign, &about))
            }
        }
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
        article.map id={ "map-" (digest(&file.path.to_string())) } {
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
