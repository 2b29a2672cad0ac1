//! Ship: what each branch would hold, what it is stacked on, and what no branch would take.

use maud::{Markup, html};

use super::branch::{Cards, element_id, state};
use super::{code, parts, threads};
use crate::rules::{Result, text};
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{self, Branch, Focus, ParkedTask, Roster, TakeRoster};
use crate::work::publish::{LeftOut, Reason, Shipment};
use crate::work::team::comments::Threads;

const MAX_LISTED: usize = 200;

pub fn ship(source: &Source, link: &Link) -> Result<Option<Markup>> {
    let Some(roster) = source.client()?.map(|client| client.ask(TakeRoster)).transpose()? else { return Ok(None) };
    let focus = Focus {
        branch: link.text("branch"),
        first: link.parsed("first")?.unwrap_or_default(),
        open: link.path("open"),
        extent: code::extent(link)?,
        wants_all: link.text("all").is_some(),
    };
    let shipping = page::shipping(&source.checkout, &|| source.used_client(), &focus)?;
    let is_unused = roster.sessions.iter().all(|(id, _)| !id.is_agent());
    if is_unused && shipping.left_out.is_empty() && shipping.branches.is_empty() {
        return Ok(None);
    }
    let mut files = shipping.branches.iter().flat_map(|branch| &branch.files);
    let open_file = files.find_map(|file| file.opened.as_ref()?.read.history);
    let client = source.used_client()?;
    let unresolved = &client.ask(Threads::Unresolved)?;
    let in_open_file = &open_file.map(|(id, _)| client.ask(Threads::InFile(id))).transpose()?.unwrap_or_default();
    drop(client);
    let cards = Cards { source, roster: &roster, link, shipping: &shipping, unresolved, in_open_file };

    let with_news: Vec<_> = shipping.branches.iter().filter(|branch| !branch.plan.shipment.files.is_empty()).collect();
    let is_untried = with_news.iter().any(|branch| branch.has_passed().is_none());
    let check = if is_untried { shipping.check.as_ref() } else { None };
    let hooks = !with_news.is_empty() && shipping.has_hooks;
    let may_fail = check.is_some() || hooks || with_news.iter().any(|branch| branch.has_passed() == Some(false));
    Ok(Some(html! {
        h1.unseen { "Ship" }
        @for error in &shipping.errors {
            section.alarm { p { (text::block(error.to_string())) } p { (text::block(error.next_step().unwrap_or_default())) } }
        }
        @if check.is_some() || hooks {
            p.needs.untried {
                @if let Some(check) = check { "The check " code { (text::line(check)) } " hasn't run on every branch as it is here. " }
                @if hooks { "The commit hooks haven't run for this preview. " }
                "Work that fails then stays unpublished."
            }
        }
        (threads::drafts(source, unresolved))
        div.columns {
            section {
                h2 { "Branches" small { "with each agent's unpublished work added" } }
                @for branch in &shipping.branches { (cards.card(branch)) }
                @if shipping.branches.is_empty() { p.card.summary { "No branch is open, and none could be published." } }
                @for warning in &shipping.warnings { p.needs { (text::block(warning)) } }
            }
            section {
                @if !shipping.branches.is_empty() { h2 { "Merge order" } div.card.stacks { (stacks(&roster, &shipping.branches)) } }
                h2 { "No branch would take" }
                ul.card.left-out {
                    @for file in shipping.left_out.iter().take(MAX_LISTED) { (left_out(&roster, file)) }
                    @for task in &roster.parked { (parked(&roster, task)) }
                    @if shipping.left_out.is_empty() && roster.parked.is_empty() {
                        li.summary { @if may_fail { "Nothing, if every branch passes." } @else { "Nothing is left behind." } }
                    }
                    @if shipping.left_out.len() > MAX_LISTED { li.summary { "And " (shipping.left_out.len() - MAX_LISTED) " more." } }
                }
                @if !shipping.closed.is_empty() {
                    h2 { "Closed" }
                    ul.card.closed { @for branch in shipping.closed.iter().take(MAX_LISTED) { li { code { (text::line(&branch.branch)) } (state(branch)) } } }
                }
            }
        }
    }))
}

/// A tree for each base, with each branch under the one that its pull request goes against.
fn stacks(roster: &Roster, branches: &[Branch]) -> Markup {
    /// Takes the branches that it shows out of `left`.
    fn above(roster: &Roster, left: &mut Vec<&Shipment>, base: Option<&String>) -> Markup {
        let next: Vec<_> = left.extract_if(.., |shipment| shipment.base.as_ref() == base).collect();
        html! {
            ul {
                @for shipment in next {
                    li {
                        a href={ "#" (element_id(&shipment.branch)) } {
                            @for session in shipment.sessions.iter().filter_map(|name| roster.named(name)) { (parts::badge(roster, session)) }
                            code { (text::line(&shipment.branch)) }
                        }
                        @if let [others @ .., _] = &shipment.stacked_on[..] { @if !others.is_empty() { small { "also needs " (text::line(others.join(", "))) } } }
                        (above(roster, left, Some(&shipment.branch)))
                    }
                }
            }
        }
    }
    let mut left: Vec<_> = branches.iter().map(|branch| &branch.plan.shipment).collect();
    let is_planned = |base: &String| branches.iter().any(|branch| branch.plan.shipment.branch == *base);
    let mut bases: Vec<_> = branches.iter().map(|branch| branch.plan.shipment.base.as_ref()).collect();
    // A planned branch is a root only if some are stacked on each other.
    bases.sort_by_key(|base| base.is_some_and(is_planned));
    html! {
        @for base in bases {
            @if left.iter().any(|shipment| shipment.base.as_ref() == base) {
                code.base { (text::line(base.map_or("HEAD", String::as_str))) }
                (above(roster, &mut left, base))
            }
        }
    }
}

fn parked(roster: &Roster, parked: &ParkedTask) -> Markup {
    html! {
        li {
            span { "Parked work" }
            (parts::who(roster, parked.owner))
            small { "It is out of the checkout, and no branch gains it until: " code { "ortak unpark " (parked.task) } }
        }
    }
}

fn left_out(roster: &Roster, file: &LeftOut) -> Markup {
    html! {
        li {
            a href=(parts::file_link(&file.path)) data-item { (parts::path(&file.path)) }
            span { @for name in &file.sessions { (parts::who_named(roster, name)) " " } }
            small {
                @if let (Reason::Unpublished, Some(session)) = (file.reason, file.tasks.first()) {
                    @if file.sessions.first().and_then(|name| roster.named(name)).is_some_and(|id| id.is_agent()) {
                        "Publishing " (session) " would fail, as the warning above says."
                    } @else {
                        "It ships only when named: " code { "ortak publish " (session) }
                    }
                } @else {
                    (text::line(file.explanation()))
                }
            }
        }
    }
}
