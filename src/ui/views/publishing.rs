//! The preview of a publish: each branch that it moves, whose work that is, and what of it the reader hasn't read.

use maud::{Markup, html};

use super::parts;
use crate::rules::text;
use crate::work::page::{PAGE_FILES, Publishing, ReadState};
use crate::work::publish::{FileStat, Shipment};

/// Names every task whose work ships.
pub fn title(task: &str, publishing: &Publishing) -> String {
    let shipping = publishing.outcome.branches.iter().filter(|shipment| !shipment.files.is_empty());
    let others: Vec<_> = shipping.filter(|it| it.task != task).map(|it| format!("{}'s", it.task)).collect();
    if others.is_empty() {
        return format!("Publish {task}'s work");
    }
    format!("Publish {task}'s work, and {} that it needs", others.join(" and "))
}

fn state(publishing: &Publishing, shipment: &Shipment, file: &FileStat) -> Option<ReadState> {
    publishing.states.get(&shipment.branch)?.get(&file.path).copied()
}

/// Counts the files with new work that are in this state.
fn count(publishing: &Publishing, wanted: ReadState) -> usize {
    let mut count = 0;
    for shipment in &publishing.outcome.branches {
        count += shipment.files.iter().filter(|file| state(publishing, shipment, file) == Some(wanted)).count();
    }
    count
}

pub fn has_unread(publishing: &Publishing) -> bool {
    count(publishing, ReadState::Unread) + count(publishing, ReadState::Changed) > 0
}

pub fn summary(publishing: &Publishing) -> Markup {
    let outcome = &publishing.outcome;
    let unread = count(publishing, ReadState::Unread);
    let changed = count(publishing, ReadState::Changed);
    html! {
        div.recap {
            @for shipment in &outcome.branches { (branch(publishing, shipment)) }
            @if outcome.branches.is_empty() { p { "No branch would move." } }
            @for rider in outcome.riders.iter().take(PAGE_FILES) {
                p.needs { (parts::path(&rider.path)) " rides on " (rider.rides_on.join(" and ")) ", and joins whichever branch is merged second" }
            }
            @for file in outcome.left_out.iter().take(PAGE_FILES) {
                p.needs { (parts::path(&file.path)) " stays behind: " (text::line(file.explanation())) }
            }
            @for warning in &outcome.warnings { p.needs { (text::block(warning)) } }
        }
        @if unread + changed > 0 {
            p.needs.unreviewed {
                @if changed > 0 { (text::count(changed, "file")) " changed after you read " @if changed == 1 { "it. " } @else { "them. " } }
                @if unread > 0 { "You haven't read " (text::count(unread, "file")) "." }
            }
        }
    }
}

fn branch(publishing: &Publishing, shipment: &Shipment) -> Markup {
    let Shipment { branch, files, merged, .. } = shipment;
    html! {
        section.panel {
            header { span { code { (text::line(branch)) } " " (parts::prose(&shipment.subject)) } b { (shipment.sessions.join(", ")) } }
            ul.stats {
                @for file in files.iter().take(PAGE_FILES) {
                    li {
                        (parts::path(&file.path))
                        @if let Some(state) = state(publishing, shipment, file) { (parts::read_state(state)) }
                        @if file.binary { span.counts { "binary" } } @else { (parts::counts(file.added, file.removed)) }
                    }
                }
                @if files.len() > PAGE_FILES { li.muted { "And " (text::count(files.len() - PAGE_FILES, "more file")) "." } }
                @if !merged.is_empty() { li.muted { "It takes in " (text::line(merged.join(" and "))) "." } }
                @if files.is_empty() { li.muted { "It gets no new work." } }
            }
        }
    }
}
