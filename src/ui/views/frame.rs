//! What is around every view, and the pages that stand in for one.

use std::path::Path;

use maud::{DOCTYPE, Markup, html};

use super::action;
use crate::mount::daemon::MountState;
use crate::rules::{Error, text};
use crate::ui::link::Link;
use crate::ui::source::Health;

const TABS: [(&str, &str); 4] = [("", "Now"), ("timeline", "Timeline"), ("file", "File"), ("ship", "Ship")];

const START: [(&str, &str); 4] = [
    ("ortak mount && cd .", "Mount the checkout over itself."),
    ("ORTAK_SESSION=alice claude", "Start an agent. The variable is all that a session needs."),
    ("ortak run bob -- codex", "Start another, in the same checkout."),
    ("ortak unmount", "When they are done, each gets its own branch."),
];

pub struct Frame<'a> {
    pub link: &'a Link,
    pub root: &'a Path,
    pub health: Health,
    pub stamp: String,
    pub can_act: bool,
}

impl Frame<'_> {
    pub fn around(&self, content: &Markup) -> Markup {
        let project = text::line(self.root.file_name().unwrap_or_default().as_encoded_bytes());
        let tab = TABS.iter().find(|(page, _)| *page == self.link.page).map_or("Not found", |(_, name)| name);
        let subject = self.link.path("path").map(|path| format!("{path} · ")).unwrap_or_default();
        let (class, state) = match self.health {
            Health::Is(MountState::Serving { .. }) => ("on", "Mounted"),
            Health::Is(MountState::Unmounted) => ("off", "Not mounted"),
            Health::Is(MountState::Dead) => ("dead", "Daemon died"),
            Health::Hung => ("dead", "Not answering"),
        };
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (subject) (tab) " · " (project) " · ortak" }
                    link rel="icon" href="./icon.svg";
                    link rel="stylesheet" href="./style.css";
                    script type="module" src="./page.js" {}
                }
                body data-stamp=(self.stamp) {
                    a.skip href="#main" { "Skip to the content" }
                    header.top {
                        span.brand { img src="./icon.svg" alt="" width="22" height="22"; b { "ortak" } span { (project) } }
                        nav aria-label="Views" {
                            @for (key, (page, name)) in (1..).zip(TABS) {
                                @let current = if page == self.link.page { Some("page") } else { None };
                                a href=(Link::to(page)) data-key=(key) aria-current=[current] { (name) }
                            }
                        }
                        button.act #notify type="button" title="Hear when an agent is blocked or has finished" { "Notify me" }
                        span #state .state.(class) { (state) }
                    }
                    main #main tabindex="-1" { (content) }
                    p #lost .notice role="alert" hidden { "ortak ui has stopped, so this page no longer changes." }
                    p #hung .notice role="alert" hidden[self.health != Health::Hung] {
                        "The daemon isn't answering, so every agent is waiting. If that lasts: " code { "ortak restart" }
                    }
                    dialog #dialog {}
                    div #no-answer hidden {
                        section.card.step {
                            h2 { "No answer came" }
                            p { "ortak ui can't be reached. Its terminal says whether it is still running." }
                            div.buttons { a.button href="./" data-close autofocus { "Close" } }
                        }
                    }
                    footer {
                        span { kbd { "1" } "–" kbd { "4" } " views" }
                        span { kbd { "j" } " " kbd { "k" } " next, previous" }
                        span { kbd { "Enter" } " open" }
                        span { kbd { "/" } " search" }
                        span { kbd { "[" } " " kbd { "]" } " revisions" }
                        @if !self.can_act { span { "Read-only" } }
                    }
                }
            }
        }
    }
}

pub fn welcome() -> Markup {
    html! {
        section.card.welcome {
            h1 { "Nothing has happened here yet" }
            p.muted { "This page fills in as agents work. To start, run these in the checkout." }
            ol { @for (command, purpose) in START { li { code { (command) } span.muted { (purpose) } } } }
        }
    }
}

pub fn failure(error: &Error, link: &Link) -> Markup {
    let is_action = link.page == "act";
    html! {
        section.card.welcome[!is_action].step[is_action] {
            h1 { @if is_action { "This can't be done" } @else { "This can't be shown" } }
            p { (text::block(error.to_string())) }
            @if let Some(next_step) = error.next_step() { p.muted { (text::block(next_step)) } }
            @if is_action { div.buttons { a.button href="./" data-close autofocus { "Close" } (action::again(link)) } }
        }
    }
}
