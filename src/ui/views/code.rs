//! Highlighted lines and diffs. A sign marks each changed line, as well as its colour.

use maud::{Markup, html};

use super::parts;
use super::threads::{Placement, Review};
use crate::rules::{Result, text};
use crate::ui::highlight::Highlighter;
use crate::ui::link::Link;
use crate::work::page::{Body, Diff, Extent, Row, RowKind, Size};

pub const HOW_TO_COMMENT: &str = "Click or tap a line's number to comment on it.";

/// Reads which part of a diff an address asks for.
pub fn extent(link: &Link) -> Result<Extent> {
    Ok(Extent { skipped: link.parsed("skip")?.unwrap_or_default(), has_whole_lines: link.text("wide").is_some() })
}

/// Returns what the script knows a row by, whatever its number becomes.
pub fn line_name(row: &Row) -> Option<String> {
    row.anchor.as_ref().map(ToString::to_string)
}

/// Returns each row's class and its cells, which are the number, the sign and the text. Where a row takes comments, its
/// number is the link to the form.
pub fn cells(diff: &Diff, review: Option<&Review>) -> Vec<(&'static str, Markup)> {
    let has_both_endings =
        diff.rows.iter().any(|row| row.ends_with_crlf) && diff.rows.iter().any(|row| !row.ends_with_crlf);
    let mut kept = Highlighter::new(&diff.path);
    // Each run of removed lines has a highlighter of its own, so that it doesn't colour the lines that follow.
    let mut removed = None;
    let mut rows = Vec::new();
    for row in &diff.rows {
        if row.follows_gap {
            kept.restart();
        }
        if row.follows_gap || row.change != RowKind::Removed {
            removed = None;
        }
        let (class, sign, text) = match row.change {
            RowKind::Removed => ("removed", "−", removed.get_or_insert_with(|| kept.fork()).line(&row.text)),
            RowKind::Added => ("added", "+", kept.line(&row.text)),
            RowKind::Kept => ("kept", "", kept.line(&row.text)),
        };
        let number = if row.change == RowKind::Removed { None } else { Some(row.number) };
        let cells = html! {
            td.number {
                @if let Some((kind, link)) = review.and_then(|review| review.link(Some(row))) {
                    a href=(link.with("do", kind.to_string())) data-action title="Comment on this line" {
                        @if let Some(number) = number { (number) }
                    }
                } @else if let Some(number) = number {
                    (number)
                }
            }
            td.sign { (sign) }
            td.text { (text) @if has_both_endings && row.ends_with_crlf { span.ending { "CRLF" } } }
        };
        rows.push((class, cells));
    }
    rows
}

/// What the lines don't show, or what stands in for them.
pub fn remarks(diff: &Diff) -> Markup {
    html! {
        @if !diff.remarks.is_empty() { p.remarks { (diff.remarks.join(" ")) } }
        @match diff.body {
            Body::Text => {},
            Body::Binary => p.summary { "Binary content, which isn't shown." },
            Body::TooLarge => p.summary { "This file is too large to show." },
        }
    }
}

/// Leads to the rest of the lines that are cut short.
pub fn cut_lines(diff: &Diff, own: &Link) -> Markup {
    html! {
        @if diff.has_cut_lines() {
            p.summary { "Long lines are cut at “…”. " a.wide href=(own.with("wide", "yes")) data-stay { "Show them whole" } }
        }
    }
}

/// `own` is an address that shows this diff, and takes `skip` and `wide` for its other parts.
pub fn diff(diff: &Diff, own: &Link, review: Option<&Review>) -> Markup {
    let placement = review.map_or_else(Placement::default, |review| review.place(&diff.rows));
    let cells = cells(diff, review);
    html! {
        @if let Some(review) = review { (review.above(&placement)) }
        (remarks(diff))
        @if diff.rows.is_empty() && diff.body == Body::Text && diff.remarks.is_empty() { p.summary { "No line changed." } }
        @if !diff.rows.is_empty() {
            table.code {
                @for (index, (row, (class, cells))) in diff.rows.iter().zip(cells).enumerate() {
                    @if row.follows_gap { tr.gap { td.number { "⋯" } td.sign {} td {} } }
                    tr.(class) data-line=[line_name(row)] { (cells) }
                    @if let Some(review) = review { (review.beside(&placement, index, row, 3)) }
                }
            }
        }
        (cut_lines(diff, &part(own, diff.skipped)))
        @if diff.has_more || diff.skipped > 0 {
            p.summary.parts {
                "A large change: " (text::count(diff.added, "line")) " added and " (diff.removed) " removed. "
                @if diff.skipped > 0 { a href=(part(own, diff.skipped_before())) data-part { "The part before" } " " }
                @if diff.has_more { a rel="next" href=(part(own, diff.skipped + diff.rows.len())) data-part { "The next part" } }
            }
        }
    }
}

/// Returns the address of the part of a diff that starts after this many rows.
fn part(own: &Link, skipped: usize) -> Link {
    if skipped == 0 { own.without("skip") } else { own.with("skip", skipped.to_string()) }
}

/// A changed file's name and size, in a list of them.
pub fn file_line(diff: &Diff) -> Markup {
    html! {
        span {
            @if let Some(from) = &diff.from { (parts::path(from)) " → " }
            (parts::path(&diff.path))
            @match diff.exists { [false, _] => { " " span.pill { "new" } }, [_, false] => { " " span.pill { "deleted" } }, _ => {} }
        }
        (parts::size(match diff.body {
            Body::Text => Size::Lines { added: diff.added, removed: diff.removed },
            Body::Binary => Size::Binary,
            Body::TooLarge => Size::Large,
        }))
    }
}
