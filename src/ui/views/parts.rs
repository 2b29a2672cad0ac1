//! The small pieces that every view uses. A session's colour never appears without its name or initials.

use maud::{Markup, html};

use crate::rules::{RepoPath, SessionId, Time, text};
use crate::store::journal::{Event, EventId};
use crate::ui::link::Link;
use crate::work::page::{ReadState, Roster, Size};

const HUES: u32 = 8;
const MAX_PROSE: usize = 400;

/// The class that sets a session's colour.
pub fn hue(session: SessionId) -> String {
    if session.is_agent() { format!("hue{}", session.0.saturating_sub(3) % HUES) } else { "person".to_owned() }
}

/// Returns two letters for a name, such as "AL" for alice and "NF" for nav-fix.
fn initials(name: &str) -> String {
    let mut words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let first = words.next().unwrap_or(name);
    let second = match words.next_back() {
        Some(last) => last.chars().next(),
        None => first.chars().nth(1),
    };
    first.chars().take(1).chain(second).filter_map(|letter| letter.to_uppercase().next()).collect()
}

pub fn badge(roster: &Roster, session: SessionId) -> Markup {
    html! { span.badge.(hue(session)) aria-hidden="true" { (initials(roster.name(session))) } }
}

/// Renders a session's name as a link to its timeline.
pub fn who(roster: &Roster, session: SessionId) -> Markup {
    let name = roster.name(session);
    html! { a.who href=(Link::to("timeline").with("agent", name)) title=(name) { (badge(roster, session)) span { (name) } } }
}

pub fn who_named(roster: &Roster, name: &str) -> Markup {
    roster.named(name).map_or_else(|| html! { (name) }, |session| who(roster, session))
}

pub fn file_link(path: &RepoPath) -> Link {
    Link::to("file").with("path", path.as_bytes())
}

/// The file of a landing or a refusal, at the revision that the event names.
pub fn revision_link(event: &Event) -> Option<Link> {
    let link = file_link(event.path.as_ref()?).with("id", event.file?.0.to_string());
    Some(link.with("rev", event.rev.map(|rev| rev.to_string()).unwrap_or_default()))
}

pub fn path(path: &RepoPath) -> Markup {
    html! {
        span.path {
            @if !path.parent().is_root() { span.folder { (path.parent()) "/" } wbr; }
            (text::line(path.name()))
        }
    }
}

pub fn event_name(id: EventId) -> String {
    format!("{}-{}", id.kind, id.row)
}

pub fn parse_event_name(name: &str) -> Option<EventId> {
    let (kind, row) = name.split_once('-')?;
    Some(EventId { kind: kind.parse().ok()?, row: row.parse().ok()? })
}

/// The timeline at `base`, with the event open and in sight.
pub fn event_link(base: &Link, id: EventId) -> String {
    format!("{}#{}", base.with("open", event_name(id)), event_name(id))
}

pub fn counts(added: usize, removed: usize) -> Markup {
    html! { span.counts { ins { "+" (added) } " " del { "−" (removed) } } }
}

pub fn size(size: Size) -> Markup {
    match size {
        Size::Lines { added, removed } => counts(added, removed),
        Size::Binary => html! { span.counts { "binary" } },
        Size::Large => html! { span.counts { "large" } },
    }
}

pub fn read_state(state: ReadState) -> Markup {
    html! {
        @match state {
            ReadState::Unread => span.pill.unread { "unread" },
            ReadState::Read => span.pill.allow.read { "read" },
            ReadState::Changed => span.pill.changed { "changed since read" },
        }
    }
}

pub fn local(time: Time, format: &str) -> String {
    time.timestamp().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime(format).to_string()
}

pub fn ago(time: Time) -> Markup {
    let age = time.age();
    html! {
        time datetime=(time.timestamp()) title=(local(time, "%F %T")) {
            @if age.as_secs() < 60 { "just now" } @else { (text::duration(age)) " ago" }
        }
    }
}

/// Someone's own words, short enough for a list.
pub fn prose(words: &str) -> String {
    text::clip(&text::block(words.trim()), MAX_PROSE)
}

/// Renders someone's words cut short, in an element that opens to the rest.
pub fn prose_in_full(words: &str) -> Markup {
    let whole = text::block(words.trim());
    let short = text::clip(&whole, MAX_PROSE / 2);
    html! { @if short == whole { span.prose { (whole) } } @else { details.prose { summary { span { (short) } } (whole) } } }
}

#[cfg(test)]
mod tests {
    #[test]
    fn initials_tell_like_names_apart() {
        assert_eq!(["alice", "nav-fix", "agent-7", "x", "çağrı"].map(super::initials), ["AL", "NF", "A7", "X", "ÇA"]);
    }
}
