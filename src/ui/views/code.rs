//! Highlighted lines and diffs. A sign marks each changed line, as well as its colour.

use maud::{Markup, html};

use super::{action, parts};
use crate::rules::text;
use crate::ui::highlight::Highlighter;
use crate::ui::link::Link;
use crate::work::page::{Body, Change, Diff, Size};

/// For each row its class, and its cells: number, sign and text. The number of a row that `takes_comment` is the way to one.
pub fn cells(diff: &Diff, takes_comment: impl Fn(usize) -> bool) -> Vec<(&'static str, Markup)> {
    let mut kept = Highlighter::new(&diff.path);
    let mut removed = None;
    let has_both_endings = [true, false].iter().all(|&it| diff.rows.iter().any(|row| row.ends_with_crlf == it));
    let rows = diff.rows.iter().enumerate().map(|(index, row)| {
        if row.follows_gap {
            kept.restart();
        }
        let before = removed.take().filter(|_| !row.follows_gap);
        let (class, sign, text) = match row.change {
            Change::Removed => ("removed", "−", removed.insert(before.unwrap_or_else(|| kept.fork())).line(&row.text)),
            Change::Added => ("added", "+", kept.line(&row.text)),
            Change::Kept => ("kept", "", kept.line(&row.text)),
        };
        let cells = html! {
            td.number {
                @if row.change == Change::Removed {
                } @else if takes_comment(index) {
                    a href=(action::comment_on(&diff.path, row)) data-action title="Comment on this line" { (row.number) }
                } @else {
                    (row.number)
                }
            }
            td.sign { (sign) }
            td.text { (text) @if has_both_endings && row.ends_with_crlf { span.ending { "CRLF" } } }
        };
        (class, cells)
    });
    rows.collect()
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
    let part = |skipped: usize| own.with("skip", if skipped == 0 { String::new() } else { skipped.to_string() });
    let cells = cells(diff, |index| takes_comments && diff.rows[index].change == Change::Added);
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
                @if diff.skipped > 0 { a href=(part(diff.skipped_before())) data-part { "The part before" } " " }
                @if diff.has_more { a rel="next" href=(part(diff.skipped + diff.rows.len())) data-part { "The next part" } }
            }
        }
    }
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
