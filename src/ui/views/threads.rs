//! Comments: beside their lines, in a list, and the bar that sends a review.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::{action, parts};
use crate::rules::{RepoPath, text};
use crate::store::journal::{FileId, ThreadState};
use crate::ui::actions::Kind;
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{Roster, Row, RowKind};
use crate::work::team::comments::{Listed, Place, ThreadInfo};

/// What it takes to show one file's comments, and to add to them.
pub struct Review<'a> {
    pub source: &'a Source,
    pub roster: &'a Roster,
    pub path: &'a RepoPath,
    pub file: Option<FileId>,
    /// The branch whose change is shown. Its agent answers for the lines that no other does.
    pub branch: Option<OnBranch<'a>>,
    pub threads: &'a [Listed],
}

#[derive(Clone, Copy)]
pub struct OnBranch<'a> {
    pub name: &'a str,
    pub task: &'a str,
    pub session: &'a str,
}

/// Where a file's threads go among the rows that are shown.
#[derive(Default)]
pub struct Placement<'a> {
    /// The key is a row's index.
    pub beside: BTreeMap<usize, Vec<&'a Listed>>,
    /// These are on the whole file, or on lines that aren't shown.
    pub above: Vec<&'a Listed>,
}

impl<'a> Review<'a> {
    /// Returns the link that comments on a row, or with none on the whole file.
    pub fn link(&self, row: Option<&Row>) -> Option<(Kind, Link)> {
        if !self.source.can_act {
            return None;
        }
        let anchor = row.and_then(|row| row.anchor.as_ref());
        let Some(file) = self.file else { return self.message(row) };
        if row.is_some() && anchor.is_none() {
            return self.message(row);
        }
        if self.branch.is_none() && row.is_some_and(|row| !row.has_agent) {
            return None;
        }
        let link = action::about(self.branch.map_or("", |branch| branch.task))
            .with("path", self.path.as_bytes())
            .with("file", file.0.to_string())
            .with("at", anchor.map(ToString::to_string).unwrap_or_default());
        Some((Kind::Comment, link))
    }

    /// What no weave has can't hold a thread, so its agent gets a plain message.
    fn message(&self, row: Option<&Row>) -> Option<(Kind, Link)> {
        let OnBranch { name, session, .. } = self.branch?;
        let path = self.path;
        let about = match row {
            None => format!("On {path}, in {name}"),
            Some(Row { change: RowKind::Removed, number, text, .. }) => {
                format!("On the line that was removed at {path}:{number}, in {name}\n> {}", text::clip(text, 200))
            }
            Some(Row { number, text, .. }) => format!("On {path}:{number}, in {name}\n> {}", text::clip(text, 200)),
        };
        Some((Kind::Tell, action::about(session).with("about", about)))
    }

    pub fn place(&self, rows: &[Row]) -> Placement<'a> {
        let mut indexes = BTreeMap::new();
        for (index, row) in rows.iter().enumerate() {
            if let Some(anchor) = &row.anchor {
                indexes.insert((anchor.is_removal, anchor.line), index);
            }
        }
        let mut placement = Placement::default();
        for thread in self.threads {
            let sides = [thread.is_removal, !thread.is_removal];
            let mut candidates = sides.iter().flat_map(|&side| thread.forms.iter().map(move |&line| (side, line)));
            if let Some(&index) = candidates.find_map(|key| indexes.get(&key)) {
                placement.beside.entry(index).or_default().push(thread);
            } else if self.branch.is_none_or(|branch| branch.task == thread.info.task) {
                placement.above.push(thread);
            }
        }
        placement
    }

    pub fn above(&self, placement: &Placement) -> Markup {
        html! { @if !placement.above.is_empty() { div.threads { @for thread in &placement.above { (self.thread(thread, None)) } } } }
    }

    /// Renders a row's threads as a row of a table with this many columns.
    pub fn beside(&self, placement: &Placement, index: usize, row: &Row, columns: usize) -> Markup {
        html! {
            @if let Some(threads) = placement.beside.get(&index) {
                tr.talk { td colspan=(columns) { div.threads { @for thread in threads { (self.thread(thread, Some(row))) } } } }
            }
        }
    }

    fn thread(&self, listed: &Listed, row: Option<&Row>) -> Markup {
        let ThreadInfo { id, state, comments, recipient, .. } = &listed.info;
        let link = Link::to("act").with("thread", id.0.to_string()).with("file", listed.file.0.to_string());
        let offered: &[Kind] = match state {
            ThreadState::Draft => &[Kind::Discard],
            ThreadState::Open => &[Kind::Reply, Kind::Resolve],
            ThreadState::Resolved => &[Kind::Reply, Kind::Reopen],
        };
        let shown_line = row.and_then(|row| row.anchor.as_ref()).map(|anchor| anchor.line);
        let body = html! {
            @if row.is_none() {
                (place(&listed.info.place))
            } @else if shown_line != listed.forms.first().copied() {
                p.was { "Written on " code { (listed.info.place.quote.as_deref().unwrap_or_default().trim()) } }
            }
            @for comment in comments {
                div.comment {
                    div { (parts::who_named(self.roster, &comment.session)) " " span.meta { (parts::ago(comment.time)) } }
                    p.prose { (text::block(&comment.text)) }
                }
            }
            p.acts {
                @for &kind in offered { (action::offer(self.source, kind, &link)) }
                span.meta { "Comment " (id.0) ", for " (recipient) }
                @if *state == ThreadState::Draft { span.pill.idle { "not sent yet" } }
            }
        };
        html! {
            @if *state == ThreadState::Resolved {
                details.thread.resolved id={ "thread-" (id.0) } {
                    summary { span.pill.allow { "resolved" } (last_words(&listed.info)) }
                    (body)
                }
            } @else {
                article.thread.(state) id={ "thread-" (id.0) } { (body) }
            }
        }
    }
}

fn last_words(thread: &ThreadInfo) -> Markup {
    html! { @if let Some(last) = thread.comments.last() { small { (last.session) ": " (parts::prose(&last.text)) } } }
}

/// Says where a line is now, and quotes it.
pub fn place(place: &Place) -> Markup {
    html! {
        p.muted { "On " span.path { (place.to_string()) } }
        @if let Some(quote) = &place.quote { pre.panel { (quote) } }
        @if let Some(rewrite) = &place.rewrite {
            p.muted { (rewrite.session) " has since made that line:" }
            pre.panel { (rewrite.text) }
        }
    }
}

/// Renders a thread for a preview.
pub fn recap(thread: &ThreadInfo) -> Markup {
    html! {
        section.thread {
            (place(&thread.place))
            @for comment in &thread.comments { p.prose { b { (comment.session) } " " (text::block(&comment.text)) } }
            p.meta { "For " (thread.recipient) }
        }
    }
}

/// Renders a thread for a list, as a link to its line.
pub fn brief(listed: &Listed) -> Markup {
    let ThreadInfo { id, place, .. } = &listed.info;
    let link = parts::file_link(&place.path).with("id", listed.file.0.to_string());
    let link = link.with("line", place.line.map(|line| line.to_string()).unwrap_or_default());
    html! {
        li id={ "thread-" (id.0) } {
            a href=(link) data-item {
                span { span.path { (place.to_string()) } " for " b { (listed.info.recipient) } (last_words(&listed.info)) }
            }
        }
    }
}

/// Renders the bar that offers to send the reader's drafts.
pub fn drafts(source: &Source, unresolved: &[Listed]) -> Markup {
    let count = unresolved.iter().filter(|thread| thread.info.state == ThreadState::Draft).count();
    html! {
        @if count > 0 && source.can_act {
            p.drafts #drafts { (text::count(count, "comment")) " not sent yet " (action::offer(source, Kind::Review, &Link::to("act"))) }
        }
    }
}
