//! Highlighted lines and diffs. A sign marks each changed line, as well as its colour.

use maud::{Markup, html};

use crate::base::text;
use crate::story::{Body, Change, Diff};
use crate::ui::highlight::Highlighter;

/// For each row its class, and its cells: number, sign and text.
pub fn cells(diff: &Diff) -> Vec<(&'static str, Markup)> {
    let mut kept = Highlighter::new(&diff.path);
    let mut removed = None;
    let rows = diff.rows.iter().map(|row| {
        if row.follows_gap {
            kept.restart();
        }
        let before = removed.take().filter(|_| !row.follows_gap);
        let (class, sign, text) = match row.change {
            Change::Removed => ("removed", "−", removed.insert(before.unwrap_or_else(|| kept.fork())).line(&row.text)),
            Change::Added => ("added", "+", kept.line(&row.text)),
            Change::Kept => ("kept", "", kept.line(&row.text)),
        };
        let number = (row.change != Change::Removed).then_some(row.number);
        (
            class,
            html! { td.number { @if let Some(number) = number { (number) } } td.sign { (sign) } td.text { (text) } },
        )
    });
    rows.collect()
}

/// What stands in for the lines of a file that has none to show.
pub fn summary(body: Body) -> Markup {
    html! {
        @match body {
            Body::Text => p.summary { "No lines." },
            Body::Binary => p.summary { "Binary content, which isn't shown." },
            Body::TooLarge => p.summary { "This file is too large to show." },
        }
    }
}

pub fn diff(diff: &Diff) -> Markup {
    html! {
        @if diff.rows.is_empty() && diff.body == Body::Text {
            p.summary { "No line changed." }
        } @else if diff.rows.is_empty() {
            (summary(diff.body))
        } @else {
            table.code {
                @for (row, (class, cells)) in diff.rows.iter().zip(cells(diff)) {
                    @if row.follows_gap { tr.gap { td.number { "⋯" } td.sign {} td {} } }
                    tr.(class) { (cells) }
                }
            }
            @if diff.omitted() > 0 {
                p.summary {
                    "A large change: " (text::count(diff.added, "line")) " added and " (diff.removed) " removed. "
                    "The last " (diff.omitted()) " aren't shown here."
                }
            }
        }
    }
}
