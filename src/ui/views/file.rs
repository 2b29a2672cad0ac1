//! File: who wrote each line and why, at any revision.

use maud::{Markup, html};

use super::threads::{self, Placement, Review};
use super::{action, code, event, files, parts};
use crate::engine::live::Client;
use crate::rules::{RepoPath, Result, Revision, SessionId, text};
use crate::store::journal::FileId;
use crate::ui::actions::Kind;
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{Body, FilePage, FindFiles, PAGE_LINES, ReadFile, Roster, RowKind, TakeRoster, TypedPath};
use crate::work::team::comments::Threads;

/// Shows the file that the link names, or else the files that a search for that name finds.
pub fn file(source: &Source, link: &Link) -> Result<Option<Markup>> {
    let Some(client) = source.client()? else { return Ok(None) };
    let roster = client.ask(TakeRoster)?;
    let search = link.bytes("path").or(link.bytes("find")).unwrap_or_default();
    let typed = TypedPath::new(&search, &source.checkout.root);
    let choice = Choice {
        id: link.parsed("id")?.map(FileId),
        rev: link.parsed("rev")?.map(Revision),
        page: link.parsed("page")?,
        has_whole_lines: link.text("wide").is_some(),
    };
    let mut failure = None;
    if let Some(exact) = link.bytes("path") {
        match choice.open(&client, link, exact, &typed) {
            Ok((page, line)) => {
                let threads = page.id.map(|id| client.ask(Threads::InFile(id))).transpose()?.unwrap_or_default();
                let unresolved = client.ask(Threads::Unresolved)?;
                drop(client);
                let path = &page.diff.path;
                let review = Review { source, roster: &roster, path, file: page.id, branch: None, threads: &threads };
                let content = one_file(&review, &link.with("path", path.as_bytes()), &page, line);
                return Ok(Some(html! { (content) (threads::drafts(source, &unresolved)) }));
            }
            Err(error) if choice.id.is_some() || choice.rev.is_some() || !error.is_usage() => return Err(error),
            Err(error) => failure = Some(error),
        }
    }
    let found = client.ask(FindFiles(search))?;
    if found.listed.is_empty()
        && let Some(error) = failure
    {
        return Err(error);
    }
    let words = link.text("path").or(link.text("find"));
    Ok(Some(files::list(&roster, words, typed.line, &found)))
}

/// What an address asks for, apart from the path and the line.
struct Choice {
    id: Option<FileId>,
    rev: Option<Revision>,
    page: Option<usize>,
    has_whole_lines: bool,
}

impl Choice {
    /// Reads the file with exactly this path, or else the one that it names as a pasted path. It also returns the line
    /// to open at.
    fn open(
        &self,
        client: &Client,
        link: &Link,
        exact: Vec<u8>,
        typed: &TypedPath,
    ) -> Result<(FilePage, Option<usize>)> {
        let line = link.parsed("line")?;
        let error = match RepoPath::new(exact).and_then(|path| self.read(client, path, line)) {
            Ok(page) => return Ok((page, line)),
            Err(error) => error,
        };
        match self.read(client, typed.path.clone(), typed.line) {
            Ok(page) => Ok((page, typed.line)),
            Err(_) => Err(error),
        }
    }

    fn read(&self, client: &Client, path: RepoPath, line: Option<usize>) -> Result<FilePage> {
        let page = self.page.or(line.map(|line| line.div_ceil(PAGE_LINES)));
        client.ask(ReadFile { path, id: self.id, rev: self.rev, page, has_whole_lines: self.has_whole_lines })
    }
}

/// Returns the address of a revision. The last one has no number in its address, so that the page follows new landings.
fn at(link: &Link, page: &FilePage, rev: Revision) -> Link {
    let link = link.without("page").without("line").with("id", page.id.map(|id| id.0.to_string()).unwrap_or_default());
    if rev == page.last_rev { link.without("rev") } else { link.with("rev", rev.to_string()) }
}

fn one_file(review: &Review, link: &Link, page: &FilePage, line: Option<usize>) -> Markup {
    let roster = review.roster;
    let placement = review.place(&page.diff.rows);
    let landing = page.history.iter().find(|item| item.event.rev == Some(page.rev));
    let earlier = if page.rev > Revision::BASELINE { Some(at(link, page, page.rev.previous())) } else { None };
    let later = if page.rev < page.last_rev { Some(at(link, page, page.rev.next())) } else { None };
    let page_number = if page.pages > 1 { Some(page.page) } else { None };
    html! {
        div.title {
            h1 { (parts::path(&page.diff.path)) }
            form.stepper #stepper action="./file" {
                input type="hidden" name="path" value=(page.diff.path);
                @if let Some(id) = page.id { input type="hidden" name="id" value=(id.0); }
                (step("earlier", "[", -1, "‹ Earlier", earlier))
                label { "Revision " input #rev type="number" name="rev" min="0" max=(page.last_rev) value=(page.rev); " of " (page.last_rev) }
                (step("later", "]", 1, "Later ›", later))
            }
        }
        div.columns.narrow-side {
            section.card.source data-page=[page_number] {
                header {
                    @if let Some(item) = landing {
                        div.headline {
                            (parts::who(roster, item.event.session))
                            a href=(parts::event_link(&Link::to("timeline"), item.event.id)) { (event::what_was_done(roster, &item.event)) " " (parts::path(&page.diff.path)) }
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
                (tools(review, page))
                (review.above(&placement))
                @if !page.exists { p.summary { "The file doesn't exist at this revision." } }
                (code::remarks(&page.diff))
                @if !page.diff.rows.is_empty() {
                    (blame(review, &placement, link, page, line))
                    (code::cut_lines(&page.diff, link))
                } @else if page.exists && page.diff.body == Body::Text {
                    p.summary { "No lines." }
                }
                @if page.is_cut {
                    @if let Some(item) = landing {
                        @let whole = parts::event_link(&Link::to("timeline"), item.event.id);
                        p.summary { "It removed more lines here. " a href=(whole) { "All of the change" } }
                    }
                }
                @if page.pages > 1 { (pager(link, page)) }
            }
            (history(roster, link, page))
        }
    }
}

/// Offers a comment on the whole file to each agent that has work in it.
fn tools(review: &Review, page: &FilePage) -> Markup {
    let Some((_, link)) = review.link(None) else { return Markup::default() };
    html! {
        @if !page.tasks.is_empty() {
            p.tools {
                span { (code::HOW_TO_COMMENT) }
                @for task in &page.tasks {
                    (action::offer_as(review.source, Kind::Comment, &link.with("agent", task), &format!("Comment for {task}")))
                }
            }
        }
    }
}

/// Renders the button that goes `by` revisions. It is disabled where there is nowhere to go.
fn step(id: &str, key: &str, by: i8, label: &str, to: Option<Link>) -> Markup {
    html! { a.button id=(id) href=[to.as_ref()] data-key=(key) data-step=(by) aria-disabled=(to.is_none()) { (label) } }
}

/// Names the author and the reason of a run of lines, and leads to the revision that wrote them.
fn author_label(roster: &Roster, link: &Link, page: &FilePage, session: SessionId, rev: Revision) -> Markup {
    let reason = page.reasons.get(&rev).and_then(|landing| landing.reason.as_deref());
    let reason = reason.map(parts::prose).unwrap_or_default();
    let name = roster.name(session);
    html! {
        a href=(at(link, page, rev)) title={ "Revision " (rev) ", by " (name) ". " (reason) } data-item data-stay {
            (parts::badge(roster, session)) b { (name) } span { (reason) }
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
fn blame(review: &Review, placement: &Placement, link: &Link, page: &FilePage, line: Option<usize>) -> Markup {
    let roster = review.roster;
    let rows = &page.diff.rows;
    let asked = rows.iter().position(|row| row.change != RowKind::Removed && Some(row.number) == line);
    let start = asked.or(rows.iter().position(|row| row.change != RowKind::Kept));
    let cells = code::cells(&page.diff, Some(review));
    html! {
        table.code.blame {
            @for (index, ((class, cells), &author)) in cells.into_iter().zip(&page.authors).enumerate() {
                @let row = &rows[index];
                @let owner = author.map(|(session, _)| format!("owned {}", parts::hue(session))).unwrap_or_default();
                @let id = if row.change == RowKind::Removed { None } else { Some(format!("L{}", row.number)) };
                @let starts_a_run = index == 0 || page.authors[index - 1] != author;
                tr.(class).(owner).asked[asked == Some(index)] id=[id] data-line=[code::line_name(row)] data-start[start == Some(index)] {
                    td.author {
                        @if starts_a_run {
                            @if let Some((session, rev)) = author { (author_label(roster, link, page, session, rev)) }
                        }
                    }
                    (cells)
                }
                @if page.notes.iter().any(|note| note.row == Some(index)) {
                    tr.(owner) { td.author {} td.number {} td.sign {} td { (notes(roster, page, Some(index))) } }
                }
                (review.beside(placement, index, row, 4))
            }
        }
    }
}

fn pager(link: &Link, page: &FilePage) -> Markup {
    let link = link.without("line");
    html! {
        nav.pager aria-label="Pages" {
            @if page.page > 1 { a.button href=(link.with("page", (page.page - 1).to_string())) { "Previous" } }
            span.muted { "Page " (page.page) " of " (page.pages) ", " (PAGE_LINES) " lines each" }
            @if page.page < page.pages { a.button href=(link.with("page", (page.page + 1).to_string())) { "Next" } }
        }
    }
}

/// Returns the value of `aria-current` for a revision in the list.
fn current(page: &FilePage, rev: Revision) -> Option<&'static str> {
    if rev == page.rev { Some("true") } else { None }
}

fn history(roster: &Roster, link: &Link, page: &FilePage) -> Markup {
    html! {
        nav.history aria-label="Revisions" {
            ol.card.brief {
                @for item in &page.history {
                    @let landing = &item.event;
                    @let rev = landing.rev.unwrap_or_default();
                    li {
                        a id={ "rev-" (rev) } href=(at(link, page, rev)) data-stay aria-current=[current(page, rev)] {
                            span.rev { (rev) }
                            (parts::badge(roster, landing.session))
                            span { b { (roster.name(landing.session)) } small { (event::why(roster, landing)) } }
                            @if let Some(size) = item.size { (parts::size(size)) }
                        }
                    }
                }
                li {
                    a #rev-0 href=(at(link, page, Revision::BASELINE)) data-stay aria-current=[current(page, Revision::BASELINE)] { span.rev { "0" } span.muted { "Baseline" } }
                }
            }
            p.summary { a href=(Link::to("timeline").with("path", page.diff.path.as_bytes())) { "This file on the timeline" } }
        }
    }
}
