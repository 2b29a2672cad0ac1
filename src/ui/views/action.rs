//! An action's three steps: the link that offers it, its preview, and what came of it.

use maud::{Markup, html};

use super::parts;
use crate::rules::{RepoPath, Result};
use crate::ui::actions::{Action, Actions, Kind, Outcome, digest};
use crate::ui::link::{Link, secret};
use crate::ui::source::Source;
use crate::work::page::Row;

const MAX_COMMENT: usize = 4000;

fn label(kind: Kind) -> &'static str {
    match kind {
        Kind::Comment => "Send",
        Kind::Publish => "Publish",
        Kind::Rewind => "Rewind",
        Kind::Park => "Park",
        Kind::Unpark => "Unpark",
        Kind::Drop => "Drop",
        Kind::Release => "Release",
    }
}

pub fn about(session: &str) -> Link {
    Link::to("act").with("agent", session)
}

/// Renders the link that starts an action. A read-only page gets none.
pub fn offer(source: &Source, kind: Kind, link: &Link) -> Markup {
    html! { @if source.can_act { a.act.(kind) href=(link.with("do", kind.to_string())) data-action { (label(kind)) } } }
}

pub fn comment_on(path: &RepoPath, row: &Row) -> Link {
    let link = Link::to("act").with("do", Kind::Comment.to_string()).with("path", path.as_bytes());
    link.with("line", row.number.to_string()).with("digest", digest(&row.text))
}

pub fn confirmation(source: &Source, actions: &Actions, link: &Link) -> Result<Markup> {
    let action = Action::named_by(source, link)?;
    let preview = actions.preview(source, &action, link)?;
    let name = &action.session;
    let seen = link.with("seen", digest(&preview.outcome.said)).with("taken", preview.taken.0.to_string());
    let forward = format!("Everyone else's lines stay. To bring it back: ortak rewind --session {name} --forward");
    let (title, meaning) = match action.kind {
        Kind::Comment => (format!("Comment for {name}"), "It arrives as a message, with this line."),
        Kind::Publish => {
            (format!("Publish {name}'s work"), "The branch moves here. Nothing is pushed, and no file changes.")
        }
        Kind::Rewind => (format!("Rewind {name}'s last step"), &forward[..]),
        Kind::Park => (format!("Park {name}'s work"), "Its unpublished lines leave the checkout until it is unparked."),
        Kind::Unpark => (format!("Unpark {name}'s work"), "Its lines come back into the checkout."),
        Kind::Drop => (
            format!("Drop {name}'s work"),
            "Its lines leave the checkout, published or not, and any open branch of its own is deleted.",
        ),
        Kind::Release => (format!("Release {name}'s regions"), "The lines stay its work."),
    };
    Ok(html! {
        form.card.step method="post" action=(seen.with("ticket", secret()?)) {
            h1 { (title) }
            p.muted { (meaning) }
            @if let Some(line) = &action.line {
                p { (parts::path(&line.path)) ", line " (line.number) }
                pre.panel { (line.text) }
                textarea name="text" rows="4" maxlength=(MAX_COMMENT) required autofocus aria-label="Comment" {}
            } @else {
                code.command { (action.command()) }
                pre.panel.failed[!preview.outcome.has_worked()] { (preview.outcome.said) }
            }
            div.buttons {
                a.button href="./" data-close { "Cancel" }
                @if preview.outcome.has_worked() { button.button.(action.kind) { (label(action.kind)) } }
            }
        }
    })
}

/// Leads from an action that wasn't done to a new preview of it.
pub fn again(link: &Link) -> Markup {
    let preview = link.without("ticket").without("seen").without("taken").without("text");
    let is_offered = link.text("ticket").is_some() && link.text("text").is_none();
    html! { @if is_offered { a.button href=(preview) data-action { "Preview again" } } }
}

pub fn outcome(outcome: &Outcome, link: &Link) -> Markup {
    html! {
        section.card.step role="status" {
            h1 { @match outcome.status { Some(0) => "Done", Some(3) => "Done in part", _ => "It didn't work" } }
            pre.panel.failed[!outcome.has_worked()] { (outcome.said) }
            div.buttons { a.button href="./" data-close autofocus { "Close" } @if !outcome.has_worked() { (again(link)) } }
        }
    }
}
