//! The files that have changed, or any that a search finds.

use maud::{Markup, html};

use super::{event, parts};
use crate::rules::text;
use crate::ui::link::Link;
use crate::work::page::{FoundFile, FoundFiles, Roster};

/// `line` is one that was typed after the path.
pub fn list(roster: &Roster, typed: Option<String>, line: Option<usize>, found: &FoundFiles) -> Markup {
    let FoundFiles { listed: files, more } = found;
    html! {
        h1.unseen { "Files" }
        form.filters #filters action="./file" role="search" {
            input #find type="search" name="find" value=[typed] data-key="/" placeholder="Find any file, by a part of its path" aria-label="Path";
        }
        ul.card.files {
            @for file in files {
                li data-row {
                    span {
                        a href=(link_to(file, line)) data-item { (parts::path(&file.path)) }
                        @if file.last.as_ref().is_some_and(|last| last.word.ends_with("delete")) { " " span.pill { "deleted" } }
                        @if let Some(former) = &file.formerly { " " small { "was " (parts::path(former)) } }
                    }
                    @if let Some(landing) = &file.last {
                        (parts::who(roster, landing.session))
                        span.muted.why { (event::why(roster, landing)) }
                        span.meta { "rev " (landing.rev.unwrap_or_default()) " · " (parts::ago(landing.time)) }
                    } @else {
                        span.muted { "unchanged" }
                    }
                }
            }
            @if files.is_empty() { li.summary { "No file has that in its path." } }
            @if *more > 0 { li.summary { "And " (text::count(*more, "more file")) ". Search to find one of those." } }
        }
    }
}

fn link_to(file: &FoundFile, line: Option<usize>) -> Link {
    let link = match file.last.as_ref().and_then(parts::revision_link) {
        Some(link) => link.without("rev"),
        None => parts::file_link(&file.path),
    };
    link.with("line", line.map(|line| line.to_string()).unwrap_or_default())
}
