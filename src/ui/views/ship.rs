//! Ship: what each branch would hold, what it is stacked on, and what no branch would take.

use maud::{Markup, html};

use super::{code, parts};
use crate::base::{Error, Result, text};
use crate::publish::{LeftOut, Reason, Shipment};
use crate::story::{self, Body, Branch, BranchFile, Roster, Shipping, TakeRoster};
use crate::ui::link::Link;
use crate::ui::source::Source;

const MAX_LISTED: usize = 200;

pub fn ship(source: &Source, link: &Link) -> Result<Option<Markup>> {
    let Some(roster) = source.client()?.map(|client| client.ask(TakeRoster)).transpose()? else { return Ok(None) };
    let connect = || source.client()?.ok_or_else(|| Error::new("the journal has gone"));
    let shipping = story::shipping(&source.checkout, &connect)?;
    let is_unused = roster.sessions.iter().all(|(id, _)| !id.is_agent());
    if is_unused && shipping.left_out.is_empty() {
        return Ok(None);
    }
    Ok(Some(html! {
        h1.unseen { "Ship" }
        @for error in &shipping.errors {
            section.alarm { p { (text::block(error.to_string())) } p { (text::block(error.next_step().unwrap_or_default())) } }
        }
        div.columns {
            section {
                h2 { "Branches" small { "as " code { "ortak unmount" } " would leave them" } }
                @for (index, branch) in shipping.branches.iter().enumerate() { (branch_card(&roster, link, &shipping, index, branch)) }
                @if shipping.branches.is_empty() { p.card.summary { "No agent has work that could ship." } }
            }
            section {
                @if !shipping.branches.is_empty() { h2 { "Merge order" } div.card.stacks { (stacks(&roster, &shipping.branches)) } }
                h2 { "No branch would take" }
                ul.card.left-out {
                    @for file in shipping.left_out.iter().take(MAX_LISTED) { (left_out(&roster, file)) }
                    @if shipping.left_out.is_empty() { li.summary { "Nothing is left behind." } }
                    @if shipping.left_out.len() > MAX_LISTED { li.summary { "And " (shipping.left_out.len() - MAX_LISTED) " more." } }
                }
            }
        }
    }))
}

/// A tree for each base, with each branch under the one that its pull request goes against.
fn stacks(roster: &Roster, branches: &[Branch]) -> Markup {
    /// Takes the branches that it shows out of `left`.
    fn above(roster: &Roster, left: &mut Vec<(usize, &Shipment)>, base: Option<&String>) -> Markup {
        let next: Vec<_> = left.extract_if(.., |(_, shipment)| shipment.base.as_ref() == base).collect();
        html! {
            ul {
                @for (index, shipment) in next {
                    li {
                        a href={ "#branch-" (index) } {
                            @for session in shipment.sessions.iter().filter_map(|name| roster.named(name)) { (parts::badge(roster, session)) }
                            code { (text::line(&shipment.branch)) }
                        }
                        (above(roster, left, Some(&shipment.branch)))
                    }
                }
            }
        }
    }
    let mut left: Vec<_> = branches.iter().map(|branch| &branch.shipment).enumerate().collect();
    let is_planned = |base: &String| branches.iter().any(|branch| branch.shipment.branch == *base);
    let mut bases: Vec<_> = branches.iter().map(|branch| branch.shipment.base.as_ref()).collect();
    // A planned branch is a root only if some are stacked on each other.
    bases.sort_by_key(|base| base.is_some_and(is_planned));
    html! {
        @for base in bases {
            @if left.iter().any(|(_, shipment)| shipment.base.as_ref() == base) {
                code.base { (text::line(base.map_or("HEAD", String::as_str))) }
                (above(roster, &mut left, base))
            }
        }
    }
}

fn branch_card(roster: &Roster, link: &Link, shipping: &Shipping, index: usize, branch: &Branch) -> Markup {
    let shipment = &branch.shipment;
    let needs =
        shipping.dependencies.iter().filter(|file| file.sessions.iter().any(|name| shipment.sessions.contains(name)));
    let hue = shipment.sessions.first().and_then(|name| roster.named(name)).map(parts::hue).unwrap_or_default();
    let is_open = |file: &BranchFile| {
        link.text("branch").as_ref() == Some(&shipment.branch) && link.path("open").as_ref() == Some(&file.diff.path)
    };
    html! {
        article.card.branch.(hue) id={ "branch-" (index) } {
            header {
                h3 { code { (text::line(&shipment.branch)) } }
                @if let Some(base) = &shipment.base { span.muted { "onto " code { (text::line(base)) } } }
                @if shipment.files.is_empty() { span.pill.resolved { "published" } } @else { span.pill { (text::count(shipment.files.len(), "file")) " to publish" } }
            }
            p.subject { @for name in &shipment.sessions { (parts::who_named(roster, name)) " " } span { (parts::prose(&shipment.subject)) } }
            @for file in needs.take(MAX_LISTED) { p.needs { (parts::path(&file.path)) " " (text::line(file.explanation())) } }
            ul {
                @for (number, file) in branch.files.iter().enumerate() {
                    @let toggle = if is_open(file) { Link::to("ship") } else { link.with("branch", &shipment.branch).with("open", file.diff.path.as_bytes()) };
                    li {
                        a.toggle id={ "file-" (index) "-" (number) } href=(toggle) data-item data-stay aria-expanded=(is_open(file)) { (file_line(file)) }
                        @if is_open(file) { (code::diff(&file.diff)) }
                    }
                }
                @if branch.more_files > 0 { li.summary { "And " (text::count(branch.more_files, "more file")) "." } }
            }
        }
    }
}

pub fn file_line(file: &BranchFile) -> Markup {
    html! {
        span {
            @if let Some(from) = &file.from { (parts::path(from)) " → " }
            (parts::path(&file.diff.path))
            @if !file.word.is_empty() { " " span.pill { (file.word) } }
        }
        @match file.diff.body {
            Body::Text => (parts::counts(file.diff.added, file.diff.removed)),
            Body::Binary => (parts::size(story::Size::Binary)),
            Body::TooLarge => (parts::size(story::Size::Large)),
        }
    }
}

fn left_out(roster: &Roster, file: &LeftOut) -> Markup {
    html! {
        li {
            a href=(parts::file_link(&file.path)) data-item { (parts::path(&file.path)) }
            span { @for name in &file.sessions { (parts::who_named(roster, name)) " " } }
            small {
                @if let (Reason::Unpublished, Some(session)) = (file.reason, file.sessions.first()) {
                    "It ships only when named: " code { "ortak publish " (session) }
                } @else {
                    (text::line(file.explanation()))
                }
            }
        }
    }
}
