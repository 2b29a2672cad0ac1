//! An action's three steps: the link that offers it, its preview, and what came of it.

use maud::{Markup, html};

use super::{publishing, threads};
use crate::rules::{Result, text};
use crate::ui::actions::{Actions, Kind, Outcome, Preview, Shown, digest};
use crate::ui::link::{Link, secret};
use crate::ui::source::Source;
use crate::work::team::comments::Recipient;

const MAX_COMMENT: usize = 4000;

fn label(kind: Kind) -> &'static str {
    match kind {
        Kind::Comment | Kind::Tell => "Comment",
        Kind::Reply => "Reply",
        Kind::Resolve => "Resolve",
        Kind::Reopen => "Reopen",
        Kind::Discard => "Delete",
        Kind::Review => "Send review",
        Kind::Read => "Mark as read",
        Kind::Check => "Run check",
        Kind::Publish => "Publish",
        Kind::Rewind => "Rewind",
        Kind::Forward => "Go forward",
        Kind::Park => "Park",
        Kind::Unpark => "Unpark",
        Kind::Drop => "Drop",
        Kind::Release => "Release",
        Kind::Fixed => "Mark as fixed",
        Kind::Assign => "Reassign",
    }
}

/// Starts the link of an action that is about a session or a task.
pub fn about(name: &str) -> Link {
    Link::to("act").with("agent", name)
}

/// Renders the link that starts an action. A read-only page gets none.
pub fn offer(source: &Source, kind: Kind, link: &Link) -> Markup {
    offer_as(source, kind, link, label(kind))
}

/// The link has an id, so that an update never turns it into another action's.
pub fn offer_as(source: &Source, kind: Kind, link: &Link, label: &str) -> Markup {
    let link = link.with("do", kind.to_string());
    html! {
        @if source.can_act {
            a.act.(kind) id={ "act-" (digest(&link.to_string())) } href=(link) data-action data-now[kind.is_immediate()] { (label) }
        }
    }
}

/// Returns a preview's title, and a sentence on what the action means.
fn heading(preview: &Preview, link: &Link) -> (String, &'static str) {
    let name = text::line(link.text("agent").unwrap_or_default());
    match (preview.kind, &preview.shown) {
        (_, Shown::Comment(foretold)) => (format!("Comment for {}", foretold.recipient.name), ""),
        (_, Shown::Publishing(it)) => {
            (publishing::title(&name, it), "The branch moves here. Nothing is pushed, and no file changes.")
        }
        (Kind::Tell, _) => (
            format!("Message for {name}"),
            "This is no uncommitted work of the checkout's, so your words go as a message and don't stay beside it.",
        ),
        (Kind::Discard, _) => ("Delete this draft".to_owned(), ""),
        (Kind::Review, _) => ("Send your review".to_owned(), "Each agent gets its comments in one message."),
        (Kind::Check, _) => {
            (format!("Run the check on {name}'s work"), "It runs in a view of the branch. Nothing is published.")
        }
        (Kind::Rewind, _) => {
            (format!("Rewind {name}'s last step"), "Everyone else's lines stay. Go forward brings the step back.")
        }
        (Kind::Forward, _) => (format!("Bring back {name}'s rewound step"), "Everyone else's lines stay."),
        (Kind::Park, _) => {
            (format!("Park {name}'s work"), "Its unpublished lines leave the checkout until it is unparked.")
        }
        (Kind::Unpark, _) if link.text("both").is_some() => {
            (format!("Unpark {name}'s work"), "Where another has changed the same line, the file gets both versions.")
        }
        (Kind::Unpark, _) => (format!("Unpark {name}'s work"), "Its lines come back into the checkout."),
        (Kind::Drop, _) => (
            format!("Drop {name}'s work"),
            "Its lines go for good, whether published, parked or neither, and any open branch of its own is deleted.",
        ),
        (Kind::Release, _) => (format!("Release {name}'s regions"), "The lines stay its work."),
        (Kind::Fixed, _) => {
            (format!("Mark {name}'s errors as fixed"), "Once no error is open, everyone can write again.")
        }
        (Kind::Assign, _) => {
            ("Give this error to another".to_owned(), "Its new owner can write, and is told to fix it.")
        }
        (kind, _) => (label(kind).to_owned(), ""),
    }
}

pub fn confirmation(source: &Source, actions: &Actions, link: &Link) -> Result<Markup> {
    let preview = actions.preview(source, link)?;
    let (title, meaning) = heading(&preview, link);
    let confirmed =
        link.with("seen", &preview.seen).with("taken", preview.taken.0.to_string()).with("ticket", secret()?);
    Ok(html! {
        form.card.step method="post" action=(confirmed) {
            h1 { (title) }
            @if !meaning.is_empty() { p.muted { (meaning) } }
            (body(&preview, link))
            p.problem role="alert" {}
            div.buttons {
                @if preview.shown.can_work() { (buttons(&preview)) }
                @if let Shown::Failure { can_keep_both: true, .. } = preview.shown {
                    a.button.both href=(link.with("both", "yes")) data-action { "Keep both versions" }
                }
                // A stray Enter must not confirm anything. A field above takes the focus first.
                a.button href="./" data-close autofocus { "Cancel" }
            }
        }
    })
}

fn body(preview: &Preview, link: &Link) -> Markup {
    let command = html! { code.command { (preview.command.typed()) } };
    html! {
        @match &preview.shown {
            Shown::Effect(said) | Shown::Idle(said) => { (command) pre.panel { (said) } },
            Shown::Failure { said, .. } => { (command) pre.panel.failed { (said) } },
            Shown::Publishing(it) => { (command) (publishing::summary(it)) },
            Shown::Comment(foretold) => {
                (threads::place(&foretold.place))
                (absence(&foretold.recipient))
                (text_box(link, "Comment", true))
            },
            Shown::Message { has_ended } => {
                pre.panel { (text::block(link.text("about").unwrap_or_default())) }
                (absence(&Recipient { name: link.text("agent").unwrap_or_default(), has_ended: *has_ended }))
                (text_box(link, "Message", true))
            },
            Shown::Threads(all) => {
                div.recap { @for thread in all { (threads::recap(thread)) } }
                @if preview.kind == Kind::Reply { (text_box(link, "Reply", true)) }
                @if preview.kind == Kind::Review { (text_box(link, "A summary, if you like", false)) }
            },
            Shown::Candidates(names) => {
                select name="to" aria-label="Its new owner" required autofocus { @for name in names { option { (name) } } }
            },
        }
    }
}

fn absence(recipient: &Recipient) -> Markup {
    html! { @if let Some(warning) = recipient.warning() { p.needs { (warning) } } }
}

/// The script keeps what is typed under `data-keep`, until it has been sent.
fn text_box(link: &Link, label: &str, is_required: bool) -> Markup {
    html! {
        textarea name="text" rows="4" maxlength=(MAX_COMMENT) required[is_required] autofocus aria-label=(label)
            placeholder=(label) data-keep=(digest(&link.to_string())) {}
    }
}

/// The first button is the main one.
fn buttons(preview: &Preview) -> Markup {
    let main = match (preview.kind, &preview.shown) {
        (Kind::Comment | Kind::Tell, _) => "Send",
        (_, Shown::Publishing(it)) if publishing::has_unread(it) => "Publish anyway",
        (kind, _) => label(kind),
    };
    html! {
        button.button.main.(preview.kind) { (main) }
        @if preview.kind == Kind::Comment { button.button name="draft" value="yes" { "Add to review" } }
        @if preview.kind == Kind::Reply { button.button name="resolve" value="yes" { "Reply and resolve" } }
    }
}

/// Leads from an action that wasn't done to a new preview of it.
pub fn again(link: &Link) -> Markup {
    let preview = link.without("ticket").without("seen").without("taken");
    let is_offered = link.text("ticket").is_some() && link.text("text").is_none();
    html! { @if is_offered { a.button href=(preview) data-action { "Preview again" } } }
}

pub fn outcome(outcome: &Outcome, link: &Link) -> Markup {
    html! {
        section.card.step role="status" data-done[outcome.has_worked()] {
            h1 { @match outcome.status { Some(0) => "Done", Some(3) => "Done in part", _ => "It didn't work" } }
            pre.panel.failed[!outcome.has_worked()] { (outcome.said) }
            div.buttons { a.button href="./" data-close autofocus { "Close" } @if !outcome.has_worked() { (again(link)) } }
        }
    }
}
