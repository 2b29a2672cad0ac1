//! Highlighted lines and diffs. A sign marks each changed line, as well as its colour.

use maud::{Markup, html};

use super::{action, parts};
use crate::rules::text;
use crate::ui::highlight::Highlighter;
use crate::ui::link::Link;
use crate::work::page::{Body, Diff, RowKind, Size};

/// Returns each row's class and its cells, which are the number, the sign and the text. Where a row `takes_comment`, its
/// number is the link to the comment form.
pub fn cells(diff: &Diff, takes_comment: impl Fn(usize) -> bool) -> Vec<(&'static str, Markup)> {
    let has_both_endings =
        diff.rows.iter().any(|row| row.ends_with_crlf) && diff.rows.iter().any(|row| !row.ends_with_crlf);
    let mut kept = Highlighter::new(&diff.path);
    // Each run of removed lines has a highlighter of its own, so that it doesn't colour the lines that follow.
    let mut removed = None;
    let mut rows = Vec::new();
    for (index, row) in diff.rows.iter().enumerate() {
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
        let cells = html! {
            td.number {
                @if row.change != RowKind::Removed {
                    @if takes_comment(index) {
                        a href=(action::comment_on(&diff.path, row)) data-action title="Comment on this line" { (row.number) }
                    } @else {
                        (row.number)
                    }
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

/// `own` is an address that shows this diff, and takes `skip` for its other parts.
pub fn diff(diff: &Diff, own: &Link, takes_comments: bool) -> Markup {
    let cells = cells(diff, |index| takes_comments && diff.rows[index].change == RowKind::Added);
    html! {
        (remarks(diff))
        @if diff.rows.is_empty() && diff.body == Body::Text && diff.remarks.is_empty() { p.summary { "No line changed." } }
        @if !diff.rows.is_empty() {
            table.code {
                @for (row, (class, cells)) in diff.rows.iter().zip(cells) {
                    @if row.follows_gap { tr.gap { td.number { "⋯" } td.sign {} td {} } }
                    tr.(class) { (cells) }
                }
            }
        }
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
