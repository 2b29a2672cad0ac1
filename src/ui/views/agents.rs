//! A card for each agent: what it is doing, its work, and the actions that can work on that.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use maud::{Markup, html};

use super::{action, parts};
use crate::engine::roster::SessionState;
use crate::rules::{SessionId, text};
use crate::ui::actions::Kind;
use crate::ui::link::Link;
use crate::ui::source::Source;
use crate::work::apart::Summary;
use crate::work::page::{Board, Roster, Size, Workload};
use crate::work::queries::{FileWork, SessionInfo};

const MAX_CARDS: usize = 24;
/// Agents that have ended and left nothing are shown only while there are fewer cards than this.
const MAX_ENDED_CARDS: usize = 6;
const MAX_FILES_APART: usize = 5;

static NO_WORK: Workload = Workload { files: Vec::new(), count: 0, tasks: BTreeSet::new(), blocked_by: None };

pub struct Card<'a> {
    pub id: SessionId,
    session: &'a SessionInfo,
    load: &'a Workload,
    /// The names of its tasks that have parked work.
    parked: Vec<&'a str>,
    apart: Vec<&'a Summary>,
    is_rewound: bool,
}

/// Picks whoever is present or has work anywhere, and then those who left last. A card doesn't move when its agent acts,
/// unless there are too many to show.
pub fn cards<'a>(roster: &'a Roster, board: &'a Board, apart: &'a [Summary]) -> Vec<Card<'a>> {
    let mut shown = Vec::new();
    let mut ended = Vec::new();
    for (id, session) in &roster.sessions {
        let card = Card {
            id: *id,
            session,
            load: board.work.get(id).unwrap_or(&NO_WORK),
            parked: roster.parked.iter().filter(|it| it.owner == *id).map(|it| it.task.as_str()).collect(),
            apart: apart.iter().filter(|summary| summary.session == session.name).collect(),
            is_rewound: id.is_agent() && board.rewound.contains(id),
        };
        if card.has_work() || (id.is_agent() && !card.has_ended()) {
            shown.push(card);
        } else if id.is_agent() {
            ended.push(card);
        }
    }
    shown.sort_by_key(|card| (!card.id.is_agent(), card.has_ended()));
    if shown.len() > MAX_CARDS {
        shown.sort_by_key(|card| (card.load.blocked_by.is_none(), !card.has_work()));
        shown.truncate(MAX_CARDS);
    }
    ended.sort_by_key(|card| Reverse(card.session.last_active));
    ended.truncate(MAX_ENDED_CARDS.saturating_sub(shown.len()));
    shown.extend(ended);
    shown
}

impl Card<'_> {
    fn has_work(&self) -> bool {
        self.load.count > 0 || !self.parked.is_empty() || !self.apart.is_empty() || self.is_rewound
    }

    fn has_ended(&self) -> bool {
        self.session.state == SessionState::Ended
    }

    pub fn render(&self, source: &Source, roster: &Roster, is_partial: bool) -> Markup {
        let Self { id, session, load, .. } = *self;
        let Workload { files, count, blocked_by, .. } = load;
        html! {
            article.card.agent.(parts::hue(id)) id={ "agent-" (id.0) } {
                header {
                    h3 { (parts::who(roster, id)) }
                    @if blocked_by.is_some() { span.pill.open { "blocked" } } @else if id.is_agent() { span.pill.(session.state) { (session.state) } }
                }
                @match (&session.intent, id) {
                    (Some(intent), _) => div.intent { (parts::prose_in_full(intent)) },
                    (None, SessionId::HUMAN) => p.intent.muted { "Changes made with no session" },
                    (None, SessionId::UNKNOWN) => p.intent.muted { "Changes that went around the mount, or came from upstream" },
                    (None, _) => p.intent.muted { "No intent given" },
                }
                ul {
                    @for file in files {
                        li {
                            a href=(parts::file_link(&file.path)) { (parts::path(&file.path)) }
                            @if file.rides { span.pill title="It waits to join whichever branch is merged second" { "rider" } }
                            (size(file))
                        }
                    }
                    @if *count > files.len() { li.muted { "and " (count - files.len()) " more" } }
                    @if !self.parked.is_empty() { li.muted { "Has parked work" } }
                    @if self.is_rewound { li.muted { "Has rewound work" } }
                    @for summary in &self.apart { (apart(summary)) }
                    @if !self.has_work() && !is_partial { li.muted { "No unpublished work" } }
                }
                @if let Some(refusal) = blocked_by {
                    p.blocked { a href=(parts::event_link(&Link::to("timeline"), refusal.id)) { "Refused on " @if let Some(path) = &refusal.path { (parts::path(path)) } ", " (parts::ago(refusal.time)) } }
                }
                @if id.is_agent() {
                    @if source.can_act { (self.actions(source)) }
                    p.meta {
                        @if session.task != session.name { "in the task " (session.task) " · " }
                        @if let Some(harness) = &session.harness { (text::line(harness)) " · " }
                        @if let Some(parent) = &session.parent { "under " (parent) " · " }
                        "last seen " (parts::ago(session.last_active))
                    }
                }
            }
        }
    }

    /// Steps are the session's. The rest is about a task, and a subagent has none of its own.
    fn actions(&self, source: &Source) -> Markup {
        let name = self.session.name.as_str();
        let can_step = !self.parked.contains(&name);
        let mut tasks: BTreeSet<&str> = self.load.tasks.iter().map(String::as_str).collect();
        tasks.extend(&self.parked);
        tasks.extend(self.apart.iter().map(|summary| summary.task.as_str()));
        let has_one_row = tasks.iter().all(|&task| task == name);
        html! {
            p.acts {
                @if can_step && self.load.count > 0 { (action::offer(source, Kind::Rewind, &action::about(name))) }
                @if can_step && self.is_rewound { (action::offer(source, Kind::Forward, &action::about(name))) }
                @if has_one_row && !tasks.is_empty() { (self.task_actions(source, name)) }
            }
            @if !has_one_row {
                @for task in tasks { p.acts { span.task { (task) } (self.task_actions(source, task)) } }
            }
        }
    }

    fn task_actions(&self, source: &Source, task: &str) -> Markup {
        let about = action::about(task);
        let is_apart = self.apart.iter().any(|summary| summary.task == task && !summary.files.is_empty());
        html! {
            @if self.load.tasks.contains(task) { (action::offer(source, Kind::Park, &about)) }
            @if self.parked.contains(&task) || is_apart { (action::offer(source, Kind::Unpark, &about)) }
            (action::offer(source, Kind::Drop, &about))
        }
    }
}

fn apart(summary: &Summary) -> Markup {
    let Summary { files, clashes, .. } = summary;
    html! {
        li.muted {
            span {
                @if summary.running { "Is working apart" } @else { "Has parked work, apart" }
                @if let Some(base) = &summary.base { " on " (text::line(base)) }
            }
        }
        @for file in files.iter().take(MAX_FILES_APART) { li { (parts::path(&file.path)) (parts::counts(file.added, file.removed)) } }
        @if files.len() > MAX_FILES_APART { li.muted { "and " (files.len() - MAX_FILES_APART) " more" } }
        @for clash in clashes.iter().take(MAX_FILES_APART) { li.blocked { "Would clash with the checkout at " (clash.in_words()) } }
    }
}

fn size(file: &FileWork) -> Markup {
    if file.binary {
        parts::size(Size::Binary)
    } else if file.added == 0 && file.removed == 0 {
        html! { span.counts { "no lines" } }
    } else {
        parts::counts(file.added, file.removed)
    }
}
