//! What a model is told at its start. It stays under 200 words, however many others there are.

use crate::engine::live::Live;
use crate::engine::roster::SessionState;
use crate::rules::{SessionId, text};
use crate::work::apart;

const MAX_OTHERS: usize = 4;
const MAX_INTENT_WORDS: usize = 10;

const RULES: &str = "\
The rule: nobody writes over a change they haven't seen. Such a write is refused, as is one on lines that another \
agent is working on, and you get a report. Then read the file again and redo your change on top, or ask the owner. \
Never work around a refusal. Don't stash, reset or switch branches.
- ortak intent 'TEXT': say what you are doing
- ortak status: who is where
- ortak catchup [PATH]: what you missed
- ortak try -- CMD: test your work alone, when a failure may not be yours
- ortak tell NAME 'TEXT': send a message
- ortak release PATH: free your lines";

pub fn briefing(live: &Live, id: SessionId) -> String {
    if let Some(briefing) = apart::briefing(live, id) {
        return briefing;
    }
    let mut others = live.roster.agents();
    others.retain(|other| other.id != id && live.roster.state(other.id) != SessionState::Ended);
    others.sort_by_key(|other| (other.is_subagent, std::cmp::Reverse(other.last_active)));
    let mut team: Vec<_> =
        others.iter().take(MAX_OTHERS).map(|other| introduce(&other.name, live.roster.intent(other.id))).collect();
    if others.len() > MAX_OTHERS {
        team.push(format!("and {} more", others.len() - MAX_OTHERS));
    }
    let team = match &team[..] {
        [] => "No other agent is at work now.".to_owned(),
        team => format!("Also at work: {}.", team.join("; ")),
    };
    let lead = live.roster.lead(id);
    let shipping = if lead == id {
        "- ortak publish: put your work on its branch\n- ortak task NAME 'TEXT': start your next job, on another branch"
            .to_owned()
    } else {
        format!("Your work ships on {}'s branch.", live.roster.name(lead))
    };
    format!(
        "ortak: you are {}, sharing this checkout with other agents and a person. {team}\n{RULES}\n{shipping}",
        live.roster.name(id)
    )
}

fn introduce(name: &str, intent: Option<String>) -> String {
    let Some(intent) = intent else { return name.to_owned() };
    let words: Vec<_> = intent.split_whitespace().take(MAX_INTENT_WORDS + 1).collect();
    let start = text::line(words[..words.len().min(MAX_INTENT_WORDS)].join(" "));
    format!("{name} ({}{})", text::clip(&start, 120), if words.len() > MAX_INTENT_WORDS { "…" } else { "" })
}
