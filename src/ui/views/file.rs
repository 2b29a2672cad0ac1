//! File: who wrote each line and why, at any revision. With no path, the files that have a history.

use maud::{Markup, html};

use super::{code, event, parts};
use crate::base::{Result, Revision, SessionId, text};
use crate::journal::{Event, FileId};
use crate::story::{Change, FilePage, ListFiles, PAGE_LINES, ReadFile, Roster, TakeRoster};
use crate::ui::link::Link;
use crate::ui::source::Source;

pub fn file(source: &Source, link: &Link) -> Result<Option<Markup>> {
    let Some(client) = source.client()? else { return Ok(None) };
    let roster = client.ask(TakeRoster)?;
    let Some(path) = link.path("path") else {
        let (files, has_more) = client.ask(ListFiles(link.path("find").unwrap_or_default()))?;
        drop(client);
        return Ok((!files.is_empty() || link.path("find").is_some()).then(|| list(&roster, link, &files, has_more)));
    };
    let (id, rev) = (link.parsed("id")?.map(FileId), link.parsed("rev")?.map(Revision));
    let page = client.ask(ReadFile { path, id, rev, page: link.parsed("page")? })?;
    drop(client);
    Ok(Some(one_file(&roster, link, &page)))
}

fn list(roster: &Roster, link: &Link, files: &[Event], has_more: bool) -> Markup {
    html! {
        h1.unseen { "Files" }
        form.filters #filters action="./file" role="search" {
            input #find type="search" name="find" value=[link.text("find")] data-key="/" placeholder="Find a file that has changed" aria-label="Path";
        }
        ul.card.files {
            @for landing in files {
                @if let Some((path, link)) = landing.path.as_ref().zip(parts::revision_link(landing)) {
                    li {
                        span { a href=(link.without("rev")) data-item { (parts::path(path)) } @if landing.word.ends_with("delete") { " " span.pill { "deleted" } } }
                        (parts::who(roster, landing.session))
                        span.muted.why { (parts::prose(landing.reason.as_deref().unwrap_or_default())) }
                        span.meta { "rev " (landing.rev.unwrap_or_default()) " · " (parts::ago(landing.time)) }
                    }
                }
            }
            @if files.is_empty() { li.summary { "No changed file has that in its path." } }
            @if has_more { li.summary { "These changed last. Search for any other." } }
        }
    }
}

/// Revision 0 has no landing, and the last one has no number in its address, so that it follows new landings.
fn at(link: &Link, page: &FilePage, rev: Revision) -> Link {
    let link = link.without("page").with("id", page.id.0.to_string());
    if rev == page.last_rev { link.without("rev") } else { link.with("rev", rev.to_string()) }
}

fn one_file(roster: &Roster, link: &Link, page: &FilePage) -> Markup {
    let landing = page.history.iter().find(|item| item.event.rev == Some(page.rev));
    let step = |id: &str, key: &str, label: &str, to: Option<Revision>| {
        html! { a.button id=(id) href=[to.map(|rev| at(link, page, rev))] data-key=(key) data-stay aria-disabled=(to.is_none()) { (label) } }
    };
    html! {
        div.title {
            h1 { (parts::path(&page.diff.path)) }
            form.stepper #stepper action="./file" {
                input type="hidden" name="path" value=(page.diff.path);
                input type="hidden" name="id" value=(page.id.0);
                (step("earlier", "[", "‹ Earlier", (page.rev.0 > 0).then(|| page.rev.previous())))
                label { "Revision " input #rev type="number" name="rev" min="0" max=(page.last_rev) value=(page.rev); " of " (page.last_rev) }
                (step("later", "]", "Later ›", (page.rev < page.last_rev).then(|| page.rev.next())))
            }
        }
        div.columns.narrow-side {
            section.card.source {
                header {
                    @if let Some(item) = landing {
                        div.headline {
                            (parts::who(roster, item.event.session))
                            a href=(parts::event_link(&Link::to("timeline"), item.event.id)) { (event::deed(roster, &item.event)) " " (parts::path(&page.diff.path)) }
                            span.meta { (parts::ago(item.event.time)) }
                            @if let Some(size) = item.size { (parts::size(size)) }
                        }
                        @if let Some(reason) = &item.event.reason { p.reason { (parts::prose(reason)) } }
                        @if let Some(command) = &item.event.command { code.command { (text::clip(&text::line(command), 300)) } }
                    } @else {
                        p.muted { "The baseline: this file before its first journaled change." }
                    }
                    (notes(roster, page, None))
                }
                @if !page.exists { p.summary { "The file doesn't exist at this revision." } }
                @if !page.diff.rows.is_empty() { (blame(roster, link, page)) } @else if page.exists { (code::summary(page.diff.body)) }
                @if page.pages > 1 { (pager(link, page)) }
            }
            (history(roster, link, page))
        }
    }
}

fn notes(roster: &Roster, page: &FilePage, row: Option<usize>) -> Markup {
    html! {
        @for note in page.notes.iter().filter(|note| note.row == row) {
            p.note { (parts::who(roster, note.session)) " " span { (parts::prose(&note.text)) } " " span.meta { (parts::ago(note.time)) } }
        }
    }
}

fn blame(roster: &Roster, link: &Link, page: &FilePage) -> Markup {
    let first_change = page.diff.rows.iter().position(|row| row.change != Change::Kept);
    let label = |(session, rev): (SessionId, Revision)| {
        let reason =
            page.reasons.get(&rev).and_then(|landing| landing.reason.as_deref()).map(parts::prose).unwrap_or_default();
        html! {
            a href=(at(link, page, rev)) title={ "Revision " (rev) ", by " (roster.name(session)) ". " (reason) } data-item data-stay {
                (parts::badge(roster, session)) b { (roster.name(session)) } span { (reason) }
            }
        }
    };
    html! {
        table.code.blame {
            @for (index, ((class, cells), &author)) in code::cells(&page.diff).into_iter().zip(&page.authors).enumerate() {
                @let owner = author.map(|(session, _)| format!("owned {}", parts::hue(session))).unwrap_or_default();
                tr.(class).(owner) id=[(first_change == Some(index)).then_some("change")] {
                    td.author { @if let Some(author) = author.filter(|_| index == 0 || page.authors[index - 1] != author) { (label(author)) } }
                    (cells)
                }
                @if page.notes.iter().any(|note| note.row == Some(index)) {
                    tr.(owner) { td.author {} td {} td {} td { (notes(roster, page, Some(index))) } }
                }
            }
        }
    }
}

fn pager(link: &Link, page: &FilePage) -> Markup {
    let to = |number: usize| link.with("page", number.to_string());
    html! {
        nav.pager aria-label="Pages" {
            @if page.page > 1 { a.button href=(to(page.page - 1)) { "Previous" } }
            span.muted { "Page " (page.page) " of " (page.pages) ", " (PAGE_LINES) " lines each" }
            @if page.page < page.pages { a.button href=(to(page.page + 1)) { "Next" } }
        }
    }
}

fn history(roster: &Roster, link: &Link, page: &FilePage) -> Markup {
    let current = |rev| (rev == page.rev).then_some("true");
    html! {
        nav.history aria-label="Revisions" {
            ol.card.brief {
                @for item in &page.history {
                    @let (landing, rev) = (&item.event, item.event.rev.unwrap_or_default());
                    li {
                        a id={ "rev-" (rev) } href=(at(link, page, rev)) data-stay aria-current=[current(rev)] {
                            span.rev { (rev) }
                            (parts::badge(roster, landing.session))
                            span { b { (roster.name(landing.session)) } small { (parts::prose(landing.reason.as_deref().unwrap_or(&landing.word))) } }
                            @if let Some(size) = item.size { (parts::size(size)) }
                        }
                    }
                }
                li {
                    a #rev-0 href=(at(link, page, Revision::BASELINE)) data-stay aria-current=[current(Revision::BASELINE)] { span.rev { "0" } span.muted { "Baseline" } }
                }
            }
            p.summary { a href=(Link::to("timeline").with("path", page.diff.path.as_bytes())) { "This file on the timeline" } }
        }
    }
}
