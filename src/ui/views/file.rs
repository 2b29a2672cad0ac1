//! File: who wrote each line and why, at any revision.

use maud::{Markup, html};

use super::{code, event, files, parts};
use crate::rules::{RepoPath, Result, Revision, SessionId, text};
use crate::store::journal::FileId;
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{Body, Change, FilePage, FindFiles, PAGE_LINES, ReadFile, Roster, TakeRoster, TypedPath};

pub fn file(source: &Source, link: &Link) -> Result<Option<Markup>> {
    let Some(client) = source.client()? else { return Ok(None) };
    let roster = client.ask(TakeRoster)?;
    let search = link.bytes("path").or(link.bytes("find")).unwrap_or_default();
    let typed = TypedPath::new(&search, &source.checkout.root);
    let (id, rev, page) = (link.parsed("id")?.map(FileId), link.parsed("rev")?.map(Revision), link.parsed("page")?);
    let read = |path: &RepoPath, line: Option<usize>| {
        let page = page.or(line.map(|line| line.div_ceil(PAGE_LINES)));
        client.ask(ReadFile { path: path.clone(), id, rev, page }).map(|page| (page, line))
    };
    let opened = link.bytes("path").map(|exact| {
        let line = link.parsed("line")?;
        let exact = RepoPath::new(exact).and_then(|path| read(&path, line));
        exact.or_else(|error| read(&typed.path, typed.line).or(Err(error)))
    });
    let failure = match opened {
        Some(Ok((page, line))) => {
            drop(client);
            return Ok(Some(one_file(source, &roster, &link.with("path", page.diff.path.as_bytes()), &page, line)));
        }
        Some(Err(error)) if id.is_some() || rev.is_some() || !error.is_usage() => return Err(error),
        failure => failure.and_then(Result::err),
    };
    let found = client.ask(FindFiles(search))?;
    let words = link.text("path").or(link.text("find"));
    match failure.filter(|_| found.0.is_empty()) {
        Some(error) => Err(error),
        None => Ok(Some(files::list(&roster, words, typed.line, &found))),
    }
}

/// Revision 0 has no landing, and the last one has no number in its address, so that it follows new landings.
fn at(link: &Link, page: &FilePage, rev: Revision) -> Link {
    let link = link.without("page").without("line").with("id", page.id.map(|id| id.0.to_string()).unwrap_or_default());
    if rev == page.last_rev { link.without("rev") } else { link.with("rev", rev.to_string()) }
}

fn one_file(source: &Source, roster: &Roster, link: &Link, page: &FilePage, line: Option<usize>) -> Markup {
    let landing = page.history.iter().find(|item| item.event.rev == Some(page.rev));
    let step = |id: &str, key: &str, by: i8, label: &str, to: Option<Revision>| {
        html! { a.button id=(id) href=[to.map(|rev| at(link, page, rev))] data-key=(key) data-step=(by) aria-disabled=(to.is_none()) { (label) } }
    };
    html! {
        div.title {
            h1 { (parts::path(&page.diff.path)) }
            form.stepper #stepper action="./file" {
                input type="hidden" name="path" value=(page.diff.path);
                @if let Some(id) = page.id { input type="hidden" name="id" value=(id.0); }
                (step("earlier", "[", -1, "‹ Earlier", (page.rev.0 > 0).then(|| page.rev.previous())))
                label { "Revision " input #rev type="number" name="rev" min="0" max=(page.last_rev) value=(page.rev); " of " (page.last_rev) }
                (step("later", "]", 1, "Later ›", (page.rev < page.last_rev).then(|| page.rev.next())))
            }
        }
        div.columns.narrow-side {
            section.card.source data-page=[(page.pages > 1).then_some(page.page)] {
                header {
                    @if let Some(item) = landing {
                        div.headline {
                            (parts::who(roster, item.event.session))
                            a href=(parts::event_link(&Link::to("timeline"), item.event.id)) { (event::deed(roster, &item.event)) " " (parts::path(&page.diff.path)) }
                            span.meta { (parts::ago(item.event.time)) }
                            @if let Some(size) = item.size { (parts::size(size)) }
                        }
                        @if let Some(reason) = &item.event.reason { div.reason { (parts::prose_in_full(reason)) } }
                        @if let Some(command) = &item.event.command { code.command { (parts::prose_in_full(&text::line(command))) } }
                    } @else if page.last_rev == Revision::BASELINE {
                        p.muted { "Nobody has changed this file." }
                    } @else {
                        p.muted { "The baseline: this file before its first journaled change." }
                    }
                    (notes(roster, page, None))
                }
                @if !page.exists { p.summary { "The file doesn't exist at this revision." } }
                (code::remarks(&page.diff))
                @if !page.diff.rows.is_empty() {
                    (blame(source, roster, link, page, line))
                } @else if page.exists && page.diff.body == Body::Text {
                    p.summary { "No lines." }
                }
                @if let Some(item) = landing.filter(|_| page.is_cut) {
                    p.summary { "It removed more lines here. " a href=(parts::event_link(&Link::to("timeline"), item.event.id)) { "All of the change" } }
                }
                @if page.pages > 1 { (pager(link, page)) }
            }
            (history(roster, link, page))
        }
    }
}

fn notes(roster: &Roster, page: &FilePage, row: Option<usize>) -> Markup {
    html! {
        @for note in page.notes.iter().filter(|note| note.row == row) {
            div.note { (parts::who(roster, note.session)) " " (parts::prose_in_full(&note.text)) " " span.meta { (parts::ago(note.time)) } }
        }
    }
}

/// The page opens at `line`, or else at the revision's first change.
fn blame(source: &Source, roster: &Roster, link: &Link, page: &FilePage, line: Option<usize>) -> Markup {
    let rows = &page.diff.rows;
    let asked = rows.iter().position(|row| row.change != Change::Removed && Some(row.number) == line);
    let start = asked.or(rows.iter().position(|row| row.change != Change::Kept));
    let takes_comment =
        |index: usize| source.can_act && page.authors[index].is_some_and(|(by, _)| by != SessionId::UNKNOWN);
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
            @for (index, ((class, cells), &author)) in code::cells(&page.diff, takes_comment).into_iter().zip(&page.authors).enumerate() {
                @let owner = author.map(|(session, _)| format!("owned {}", parts::hue(session))).unwrap_or_default();
                @let id = (rows[index].change != Change::Removed).then(|| format!("L{}", rows[index].number));
                tr.(class).(owner).asked[asked == Some(index)] id=[id] data-start[start == Some(index)] {
                    td.author { @if let Some(author) = author.filter(|_| index == 0 || page.authors[index - 1] != author) { (label(author)) } }
                    (cells)
                }
                @if page.notes.iter().any(|note| note.row == Some(index)) {
                    tr.(owner) { td.author {} td.number {} td.sign {} td { (notes(roster, page, Some(index))) } }
                }
            }
        }
    }
}

fn pager(link: &Link, page: &FilePage) -> Markup {
    let to = |number: usize| link.without("line").with("page", number.to_string());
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
