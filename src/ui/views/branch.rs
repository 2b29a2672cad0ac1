//! One branch on Ship: its state, its files and their comments, its check, and what there is to do about it.

use maud::{Markup, html};

use super::threads::{OnBranch, Review};
use super::{action, code, parts};
use crate::rules::text;
use crate::store::journal::FileRead;
use crate::ui::actions::{Kind, digest};
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{Branch, BranchFile, Opened, PAGE_FILES, ReadState, Roster, Shipping};
use crate::work::publish::{BranchInfo, Shipment, State};
use crate::work::team::comments::Listed;

/// What all the cards are made from.
pub struct Cards<'a> {
    pub source: &'a Source,
    pub roster: &'a Roster,
    pub link: &'a Link,
    pub shipping: &'a Shipping,
    pub unresolved: &'a [Listed],
    /// All the threads of the file that is open.
    pub in_open_file: &'a [Listed],
}

pub fn element_id(branch: &str) -> String {
    format!("branch-{}", digest(branch))
}

/// In the words of `ortak branches`.
pub fn state(branch: &BranchInfo) -> Markup {
    html! {
        span.pill.{ "is-" (branch.state) } { (branch.state) }
        @if branch.state.is_open() { span.pill { @if branch.pushed { "pushed" } @else { "not pushed" } } }
        @if branch.has_review { span.pill.idle { "has a reviewer's commits" } }
    }
}

/// What there is to do about a branch, and whether the page's Publish does it.
fn next_command(branch: &Branch) -> Option<(String, bool)> {
    let shipment = &branch.plan.shipment;
    let now = branch.plan.now.as_ref();
    if now.is_some_and(|now| now.has_review || now.state == State::Conflicts) {
        return Some(("ortak sync --push".to_owned(), false));
    }
    if branch.plan.is_current && !shipment.files.is_empty() {
        let stack = if shipment.stacked_on.is_empty() { "" } else { " --stack" };
        return Some((format!("ortak publish {}{stack}", text::shell_word(shipment.task.as_bytes())), true));
    }
    if now?.state == State::Behind { Some(("ortak sync --push".to_owned(), false)) } else { None }
}

/// Starts the link of an action on this branch. Its task's name stands for the branch that the task publishes to.
fn about(branch: &Branch) -> Link {
    let shipment = &branch.plan.shipment;
    let link = action::about(if branch.plan.is_current { &shipment.task } else { &shipment.branch });
    link.with("stack", if shipment.stacked_on.is_empty() { "" } else { "yes" })
}

fn read_link(read: &FileRead) -> Link {
    let link = Link::to("act").with("branch", &read.branch).with("path", read.path.as_bytes());
    let link = link.with("version", &read.version);
    match read.history {
        Some((file, rev)) => link.with("file", file.0.to_string()).with("rev", rev.to_string()),
        None => link,
    }
}

impl Cards<'_> {
    pub fn card(&self, branch: &Branch) -> Markup {
        let shipment = &branch.plan.shipment;
        let session = shipment.sessions.first().and_then(|name| self.roster.named(name));
        let bases = if shipment.stacked_on.is_empty() { shipment.base.as_slice() } else { &shipment.stacked_on[..] };
        let next = next_command(branch);
        html! {
            article.card.branch.(session.map(parts::hue).unwrap_or_default()) id=(element_id(&shipment.branch)) {
                header {
                    h3 { code { (text::line(&shipment.branch)) } }
                    @if !bases.is_empty() {
                        span.muted { "onto " @for (at, base) in bases.iter().enumerate() { @if at > 0 { " and " } code { (text::line(base)) } } }
                    }
                    span.states {
                        @if !shipment.sessions.contains(&shipment.task) { span.pill { "task " (shipment.task) } }
                        @if let Some(now) = &branch.plan.now { (state(now)) }
                        @if !shipment.files.is_empty() { span.pill.idle { (text::count(shipment.files.len(), "file")) " to publish" } }
                    }
                }
                div.subject { @for name in &shipment.sessions { (parts::who_named(self.roster, name)) " " } (parts::prose_in_full(&shipment.subject)) }
                (self.ties(branch))
                (self.progress(branch))
                ul {
                    @for file in &branch.files { (self.file(branch, file)) }
                    @if branch.states.len() > PAGE_FILES { (pager(branch)) }
                }
                @if next.is_some() || self.source.can_act {
                    p.acts {
                        @if session.is_some_and(|id| id.is_agent()) { (action::offer(self.source, Kind::Drop, &about(branch).without("stack"))) }
                        @if let Some((command, _)) = &next { code.command { (command) } }
                        @if next.is_some_and(|(_, is_publish)| is_publish) { (action::offer(self.source, Kind::Publish, &about(branch))) }
                    }
                }
            }
        }
    }

    /// Says what the branch needs, rides on and conflicts with.
    fn ties(&self, branch: &Branch) -> Markup {
        let task = &branch.plan.shipment.task;
        let Shipping { dependencies, riders, .. } = self.shipping;
        html! {
            @if branch.plan.is_current {
                @for file in dependencies.iter().filter(|file| file.tasks.contains(task)).take(PAGE_FILES) {
                    p.needs { (parts::path(&file.path)) " " (text::line(file.explanation())) }
                }
            }
            @for rider in riders.iter().filter(|rider| rider.task == *task).take(PAGE_FILES) {
                p.needs { (parts::path(&rider.path)) " rides on " (rider.rides_on.join(" and ")) ", and joins whichever branch is merged second" }
            }
            @for path in branch.plan.now.iter().flat_map(|now| &now.conflicts).take(PAGE_FILES) {
                p.needs { (parts::path(path)) " conflicts with the base" }
            }
        }
    }

    fn open_threads(&self, shipment: &Shipment) -> impl Iterator<Item = &Listed> {
        self.unresolved.iter().filter(move |thread| thread.info.task == shipment.task)
    }

    /// Says how far the review has got.
    fn progress(&self, branch: &Branch) -> Markup {
        let read = branch.states.iter().filter(|&&state| state == ReadState::Read).count();
        let changed = branch.states.iter().filter(|&&state| state == ReadState::Changed).count();
        let comments = self.open_threads(&branch.plan.shipment).count();
        html! {
            p.progress {
                span { (read) " of " (text::count(branch.states.len(), "file")) " read" }
                @if changed > 0 { span.pill.changed { (changed) " changed since" } }
                @if comments > 0 { span.pill.talk { (text::count(comments, "open comment")) } }
                @if self.shipping.check.is_some() {
                    span.checked { (last_check(branch)) (action::offer(self.source, Kind::Check, &about(branch))) }
                }
            }
        }
    }

    fn file(&self, branch: &Branch, file: &BranchFile) -> Markup {
        let shipment = &branch.plan.shipment;
        let path = &file.diff.path;
        let list = listing(branch, branch.first);
        let own = Link::to("ship").with("branch", &shipment.branch).with("open", path.as_bytes());
        let id = digest(&own.to_string());
        let comments = self.open_threads(shipment).filter(|thread| thread.info.place.path == *path).count();
        html! {
            li id={ "file-" (id) } {
                div.line {
                    a.toggle id={ "toggle-" (id) } href=(if file.opened.is_some() { &list } else { &own }) data-item data-stay aria-expanded=(file.opened.is_some()) {
                        @if branch.plan.now.is_some() && shipment.files.iter().any(|new| new.path == *path) { span.pill.idle { "to publish" } " " }
                        (code::file_line(&file.diff))
                    }
                    @if comments > 0 { span.pill.talk { (text::count(comments, "comment")) } }
                    (parts::read_state(file.state))
                }
                @if let Some(opened) = &file.opened { (self.opened(shipment, file, opened, &own)) }
            }
        }
    }

    fn opened(&self, shipment: &Shipment, file: &BranchFile, opened: &Opened, own: &Link) -> Markup {
        let session = shipment.sessions.first().map_or("", String::as_str);
        let review = Review {
            source: self.source,
            roster: self.roster,
            path: &file.diff.path,
            file: opened.read.history.map(|(file, _)| file),
            branch: Some(OnBranch { name: &shipment.branch, task: &shipment.task, session }),
            threads: self.in_open_file,
        };
        let diff = opened.news.as_ref().unwrap_or(&file.diff);
        let wants_all = self.link.text("all").is_some();
        // The script marks a file as read once the reader has opened it, if that shows all there is to it.
        let is_read_by_opening = file.state == ReadState::Unread && !diff.has_more && !diff.has_cut_lines();
        html! {
            p.tools {
                span {
                    @if opened.news.is_some() {
                        "This is what has changed since you read it. " a href=(own.with("all", "yes")) data-stay { "Show the whole change" }
                    } @else if file.state == ReadState::Changed {
                        "It has changed since you read it. This is the whole change."
                    } @else if self.source.can_act {
                        (code::HOW_TO_COMMENT)
                    }
                }
                @if let Some((kind, link)) = review.link(None) { (action::offer_as(self.source, kind, &link, "Comment on the file")) }
                @if file.state != ReadState::Read {
                    span data-by-opening[is_read_by_opening] { (action::offer(self.source, Kind::Read, &read_link(&opened.read))) }
                }
            }
            (code::diff(diff, &own.with("all", if wants_all { "yes" } else { "" }), Some(&review)))
        }
    }
}

fn last_check(branch: &Branch) -> Markup {
    let Some(run) = &branch.last_check else { return html! { span { "The check hasn't run" } } };
    let result = if run.has_passed { "passed" } else { "failed" };
    html! {
        @if branch.has_passed().is_some() {
            span.pill.allow[run.has_passed].failed[!run.has_passed] { "check " (result) } " " (parts::ago(run.time))
        } @else {
            span { "The check " (result) " " (parts::ago(run.time)) ", on an earlier version" }
        }
    }
}

/// Returns the address at which the branch's list of files starts with the one that has this index.
fn listing(branch: &Branch, first: usize) -> Link {
    if first == 0 {
        return Link::to("ship");
    }
    Link::to("ship").with("branch", &branch.plan.shipment.branch).with("first", first.to_string())
}

fn pager(branch: &Branch) -> Markup {
    let end = branch.first + branch.files.len();
    let top = element_id(&branch.plan.shipment.branch);
    html! {
        li.summary {
            "Files " (branch.first + 1) " to " (end) " of " (branch.states.len()) ". "
            @if branch.first > 0 { a href={ (listing(branch, branch.first - PAGE_FILES)) "#" (top) } { "The files before" } " " }
            @if end < branch.states.len() { a rel="next" href={ (listing(branch, end)) "#" (top) } { "The next files" } }
        }
    }
}
