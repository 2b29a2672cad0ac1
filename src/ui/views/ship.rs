//! Ship: what each branch would hold, what it is stacked on, and what no branch would take.

use maud::{Markup, html};

use super::{action, code, parts};
use crate::rules::{Result, text};
use crate::ui::actions::Kind;
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::page::{self, Branch, Diff, Roster, Shipping, TakeRoster};
use crate::work::publish::{BranchInfo, LeftOut, Reason, Shipment, State};

const MAX_LISTED: usize = 200;

pub fn ship(source: &Source, link: &Link) -> Result<Option<Markup>> {
    let Some(roster) = source.client()?.map(|client| client.ask(TakeRoster)).transpose()? else { return Ok(None) };
    let (open, skipped) = (link.path("open"), link.parsed("skip")?.unwrap_or_default());
    let shipping = page::shipping(&source.checkout, &|| source.used_client(), open.as_ref().zip(Some(skipped)))?;
    let is_unused = roster.sessions.iter().all(|(id, _)| !id.is_agent());
    if is_unused && shipping.left_out.is_empty() && shipping.branches.is_empty() {
        return Ok(None);
    }
    let has_news = shipping.branches.iter().any(|branch| !branch.plan.shipment.files.is_empty());
    let check = if has_news { shipping.check.as_ref() } else { None };
    let hooks = has_news && shipping.has_hooks;
    Ok(Some(html! {
        h1.unseen { "Ship" }
        @for error in &shipping.errors {
            section.alarm { p { (text::block(error.to_string())) } p { (text::block(error.next_step().unwrap_or_default())) } }
        }
        @if check.is_some() || hooks {
            p.needs.untried {
                @if let Some(check) = check { "The check " code { (text::line(check)) } " hasn't run for this preview. " }
                @if hooks { "The commit hooks haven't run for this preview. " }
                "Work that fails then stays unpublished."
            }
        }
        div.columns {
            section {
                h2 { "Branches" small { "with each agent's unpublished work added" } }
                @for (index, branch) in shipping.branches.iter().enumerate() { (branch_card(source, &roster, link, &shipping, index, branch)) }
                @if shipping.branches.is_empty() { p.card.summary { "No branch is open, and none could be published." } }
                @for warning in &shipping.warnings { p.needs { (text::block(warning)) } }
            }
            section {
                @if !shipping.branches.is_empty() { h2 { "Merge order" } div.card.stacks { (stacks(&roster, &shipping.branches)) } }
                h2 { "No branch would take" }
                ul.card.left-out {
                    @for file in shipping.left_out.iter().take(MAX_LISTED) { (left_out(&roster, file)) }
                    @if shipping.left_out.is_empty() {
                        li.summary { @if check.is_some() || hooks { "Nothing, if every branch passes." } @else { "Nothing is left behind." } }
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

/// In the words of `ortak branches`.
fn state(branch: &BranchInfo) -> Markup {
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
        let stack = if is_stacked(shipment) { " --stack" } else { "" };
        return Some((format!("ortak publish {}{stack}", text::shell_word(shipment.task.as_bytes())), true));
    }
    if now?.state == State::Behind { Some(("ortak sync --push".to_owned(), false)) } else { None }
}

fn is_stacked(shipment: &Shipment) -> bool {
    !shipment.stacked_on.is_empty()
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
                        @if let [others @ .., _] = &shipment.stacked_on[..] { @if !others.is_empty() { small { "also needs " (text::line(others.join(", "))) } } }
                        (above(roster, left, Some(&shipment.branch)))
                    }
                }
            }
        }
    }
    let mut left: Vec<_> = branches.iter().map(|branch| &branch.plan.shipment).enumerate().collect();
    let is_planned = |base: &String| branches.iter().any(|branch| branch.plan.shipment.branch == *base);
    let mut bases: Vec<_> = branches.iter().map(|branch| branch.plan.shipment.base.as_ref()).collect();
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

fn branch_card(
    source: &Source,
    roster: &Roster,
    link: &Link,
    shipping: &Shipping,
    index: usize,
    branch: &Branch,
) -> Markup {
    let (shipment, now) = (&branch.plan.shipment, branch.plan.now.as_ref());
    let needs = shipping.dependencies.iter().filter(|file| file.tasks.contains(&shipment.task));
    let hue = shipment.sessions.first().and_then(|name| roster.named(name)).map(parts::hue).unwrap_or_default();
    let own = |file: &Diff| Link::to("ship").with("branch", &shipment.branch).with("open", file.path.as_bytes());
    let bases = if shipment.stacked_on.is_empty() { shipment.base.as_slice() } else { &shipment.stacked_on[..] };
    let about = action::about(&shipment.task);
    html! {
        article.card.branch.(hue) id={ "branch-" (index) } {
            header {
                h3 { code { (text::line(&shipment.branch)) } }
                @if !bases.is_empty() {
                    span.muted { "onto " @for (at, base) in bases.iter().enumerate() { @if at > 0 { " and " } code { (text::line(base)) } } }
                }
                span.states {
                    @if !shipment.sessions.contains(&shipment.task) { span.pill { "task " (shipment.task) } }
                    @if let Some(now) = now { (state(now)) }
                    @if !shipment.files.is_empty() { span.pill.idle { (text::count(shipment.files.len(), "file")) " to publish" } }
                }
            }
            div.subject { @for name in &shipment.sessions { (parts::who_named(roster, name)) " " } (parts::prose_in_full(&shipment.subject)) }
            @for file in needs.filter(|_| branch.plan.is_current).take(MAX_LISTED) { p.needs { (parts::path(&file.path)) " " (text::line(file.explanation())) } }
            @for rider in shipping.riders.iter().filter(|rider| rider.task == shipment.task).take(MAX_LISTED) {
                p.needs { (parts::path(&rider.path)) " rides on " (rider.rides_on.join(" and ")) ", and joins whichever branch is merged second" }
            }
            @for path in now.iter().flat_map(|now| &now.conflicts).take(MAX_LISTED) { p.needs { (parts::path(path)) " conflicts with the base" } }
            ul {
                @for (number, file) in branch.files.iter().enumerate() {
                    @let is_open = link.without("skip") == own(file);
                    li {
                        a.toggle id={ "file-" (index) "-" (number) } href=(if is_open { Link::to("ship") } else { own(file) }) data-item data-stay aria-expanded=(is_open) {
                            @if now.is_some() && shipment.files.iter().any(|new| new.path == file.path) { span.pill.idle { "to publish" } " " }
                            (code::file_line(file))
                        }
                        @if is_open { (code::diff(file, &own(file), source.can_act)) }
                    }
                }
                @if branch.more_files > 0 { li.summary { "And " (text::count(branch.more_files, "more file")) "." } }
            }
            @let next = next_command(branch);
            @if next.is_some() || (source.can_act && branch.plan.is_current) {
                p.acts {
                    @if let Some((command, _)) = &next { code.command { (command) } }
                    @if next.is_some_and(|(_, is_publish)| is_publish) {
                        (action::offer(source, Kind::Publish, &about.with("stack", if is_stacked(shipment) { "yes" } else { "" })))
                    }
                    @if shipment.sessions.first().and_then(|name| roster.named(name)).is_some_and(|id| id.is_agent()) { (action::offer(source, Kind::Drop, &about)) }
                }
            }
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
