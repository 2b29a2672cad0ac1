//! What a harness's hook does, whichever harness it is. Hooks only inform, and the mount alone enforces.
//!
//! A hook tells ortak which tool calls are under way and what the model has been shown. Its answer is the **news** that
//! the model has yet to hear: refusals, open errors and messages. A **conversation** is a harness's own name for one
//! chat with a model, and `speaker.rs` finds the session that it belongs to.

mod briefing;
mod delivery;
mod event;
mod evidence;
mod failure;
mod news;
mod speaker;
mod waking;

use std::sync::Arc;
use std::time::Duration;

use crate::engine::ledger;
use crate::engine::live::{Live, Request};
use crate::engine::roster::SessionState;
use crate::engine::write;
use crate::rules::{LIMITS, Result, SessionId, text};
use crate::system::caller::{Caller, Conversation, Harness, Identity, Phase, Process, Role, ToolCall};
use crate::system::clock;
pub use delivery::Receipt;
pub use event::{Answer, Event, Hook, Outcome};
pub use evidence::{Read, Recorded, UnknownShapes};
use evidence::{count_output, count_read, count_recorded};
use failure::Ending;
use news::News;
pub use waking::{ShouldWake, Waking};

const TURN_POLL: Duration = Duration::from_millis(5);

const MAX_INTENT: usize = 200;

impl Request for Hook {
    type Reply = Answer;
    const NAME: &str = "hook";

    fn run(self, live: &Live, caller: &Arc<Caller>) -> Result<Answer> {
        // One harness may read another's settings, as Copilot CLI does Claude Code's.
        if live.callers.runner_of(caller).is_some_and(|runner| runner != self.harness) {
            return Ok(Answer::default());
        }
        let Some(speaker) = speaker::find(live, caller, &self)? else { return Ok(Answer::default()) };
        let hook = HookCall { live, harness: self.harness, speaker, now: caller.process.id.started };
        // What had been called before this event may be what a refusal is about.
        let calls = hook.conversation(|own| own.open_calls().cloned().collect()).unwrap_or_default();
        hook.follow(&self.event);
        live.bring_up_to_date()?;
        let session = hook.speaker.enter(live, hook.harness)?;
        // Hooks of one conversation can run side by side, and each piece of news is told once.
        let telling = Arc::clone(&live.refusals.untold.of(session).telling);
        let _telling = telling.lock();
        delivery::recall_undelivered(live, session);
        if let Some(part) = self.unknown_shape {
            live.refusals.untold.unknown_shapes.lock().insert(self.harness, part);
        }
        if self.event == Event::Start || hook.speaker.is_new {
            live.refusals.untold.of(session).needs_briefing = true;
            live.writes.processes.runs.forget_news(session);
        }
        count_recorded(live, session, &self.recorded)?;
        if let Event::Before { quotes, .. } = &self.event {
            for quote in quotes {
                ledger::take_excerpt(&live.ledger, session, quote)?;
            }
        }
        if let Event::Before { call, outcomes, .. } = &self.event
            && hook.is_futile(caller, outcomes)?
        {
            hook.finish(|open| open.id == call.id);
            let mut news = News::new(session, Vec::new());
            news.add_refusals(live, "");
            news.add("No part of the patch was applied.".to_owned());
            return Ok(Answer { is_futile: true, ..news.send(live, caller.process.id) });
        }
        let mut news = News::new(session, calls);
        if let Err(error) = hook.answer(session, self.event, &mut news) {
            news.keep_untold(live);
            return Err(error);
        }
        Ok(news.send(live, caller.process.id))
    }
}

/// One call of a hook, with the conversation that it speaks for.
struct HookCall<'a> {
    live: &'a Live,
    harness: Harness,
    speaker: speaker::Speaker,
    /// When the hook's process started, in the kernel's ticks, so that it compares with the starts of other processes.
    now: u64,
}

impl HookCall<'_> {
    fn conversation<T>(&self, work: impl FnOnce(&mut Conversation) -> T) -> Option<T> {
        self.live.callers.conversations.lock().update(&self.speaker.own.id, work)
    }

    /// Keeps up the list of calls under way, by which the mount tells one agent's writes from another's.
    fn follow(&self, event: &Event) {
        match event {
            Event::Before { call, .. } => self.begin(call),
            Event::After { call: Some(id), .. } => self.finish(|call| call.id == *id),
            Event::After { call: None, .. } | Event::Stop { .. } | Event::End { .. } => self.finish(|_| true),
            Event::Start | Event::Prompt(_) | Event::Retry => {}
        }
    }

    fn begin(&self, call: &ToolCall) {
        if self.harness == Harness::Codex {
            // No hook follows a patch that failed, and no call runs beside a patch.
            self.finish(|earlier| !earlier.writes.is_empty() && earlier.id != call.id);
        }
        let deadline = clock::now() + LIMITS.turn_wait;
        loop {
            let mut conversations = self.live.callers.conversations.lock();
            if !conversations.is_contested(&self.speaker.own.id, &call.writes) || clock::now() > deadline {
                conversations.update(&self.speaker.own.id, |own| own.begin(call.clone(), self.now));
                return;
            }
            drop(conversations);
            clock::sleep(TURN_POLL);
        }
    }

    /// Whether the mount would refuse a patch that leaves the files with these contents.
    fn is_futile(&self, hook: &Caller, outcomes: &[Outcome]) -> Result<bool> {
        if outcomes.is_empty() {
            return Ok(false);
        }
        let identity = Identity::Agent(self.speaker.own.name.clone());
        let process = Process { program: self.harness.name().to_owned(), ..hook.process.clone() };
        let editor = Caller { identity, process, role: Role::Harness, lifeline: None, ..hook.clone() };
        let actor = ledger::actor(&self.live.ledger, Arc::new(editor), hook.process.id.pid)?;
        // Every file is tried, so that the model hears of all that stands in the way.
        let mut is_refused = false;
        for (path, content) in outcomes {
            if write::would_refuse(&self.live.writes, &actor, path, content.as_ref())? {
                is_refused = true;
            }
        }
        Ok(is_refused)
    }

    fn finish(&self, which: impl Fn(&ToolCall) -> bool) {
        self.conversation(|own| own.finish(which, self.now));
    }

    fn answer(&self, session: SessionId, event: Event, news: &mut News) -> Result<()> {
        let live = self.live;
        if event.takes_any_news() {
            news.add_briefing_if_due(live);
        }
        match event {
            // To clear or compact between turns starts no turn. So messages stay unread, and can wake the agent.
            Event::Start if !self.speaker.own.is_subagent() && live.roster.state(session) == SessionState::Idle => {
                self.end_turn(session);
                return Ok(());
            }
            // Claude Code announces each turn of a teammate's, and passes on only the first answer.
            Event::Start if self.speaker.own.is_subagent() && !self.speaker.is_new => {
                self.begin_turn(session);
                return Ok(());
            }
            Event::Start => {}
            Event::Prompt(prompt) => take_prompt(live, session, &prompt),
            Event::Before { call, is_heard, is_scripted, .. } => {
                let mut pending = live.refusals.untold.of(session);
                if news.calls.iter().all(|open| open.id == call.id) {
                    pending.calls_began = Some(clock::now());
                }
                pending.unrecorded_since.get_or_insert_with(clock::now);
                pending.is_in_script = is_scripted;
                drop(pending);
                if let Some(path) = &call.reads {
                    let offer = ledger::offer(&live.ledger, path, session)?;
                    live.refusals.untold.of(session).await_read(&call.id, offer);
                }
                if !is_heard {
                    return Ok(());
                }
                // A command that is still running brings its own reports.
                if !news.has_command_besides(&call.id) {
                    news.add_refusals(live, "");
                }
            }
            Event::After { call, read, output, may_be_cut, request, is_heard, has_failed } => {
                if let Some(call) = &call {
                    self.note_ending(
                        session,
                        &news.calls,
                        &Ending { call, request: &request, has_failed, output: &output },
                    )?;
                }
                if let Some(read) = read {
                    count_read(live, session, call.as_deref().unwrap_or_default(), &read)?;
                }
                if !may_be_cut {
                    count_output(live, session, &output, &request)?;
                    live.refusals.untold.of(session).drop_refusals(|refused| news::is_in(refused, &output));
                }
                if !is_heard {
                    return Ok(());
                }
                // Claude Code has one more hook once all the calls have ended.
                let is_alone = call.as_deref().is_none_or(|call| !news.has_command_besides(call));
                if is_alone || self.harness != Harness::Claude {
                    news.add_refusals(live, &output);
                }
            }
            Event::Retry => {
                let pending = live.refusals.untold.of(session);
                let was_refused = pending.refusals().iter().any(|refused| news.has_call_writing(&refused.path));
                let is_in_script = pending.is_in_script;
                drop(pending);
                if !was_refused {
                    return Ok(());
                }
                self.finish(|call| !call.writes.is_empty());
                news.add_refusals(live, "");
                if is_in_script {
                    // The script gets this answer as its call's error, and may not print it.
                    news.keep_untold(live);
                    return Ok(());
                }
            }
            Event::Stop { can_go_on } => {
                if can_go_on {
                    news.add_refusals(live, "");
                }
                if news.is_empty() {
                    self.end_turn(session);
                }
                return Ok(());
            }
            Event::End { goes_on } => {
                self.close(session, goes_on);
                return live.ledger.save_unsaved();
            }
        }
        self.begin_turn(session);
        if let Some(cause) = live.writes.processes.runs.take_news(session) {
            news.add(cause);
        }
        news.add_errors(live)?;
        news.add_messages(live)
    }

    fn begin_turn(&self, session: SessionId) {
        self.conversation(|own| own.phase = Phase::InTurn);
        self.live.roster.update(session, |session| session.is_idle = false);
    }

    /// Marks the session idle, unless another of its conversations is at work. A subagent ends with its turn.
    fn end_turn(&self, session: SessionId) {
        let live = self.live;
        if self.speaker.own.is_subagent() && !self.speaker.is_teammate {
            return self.close(session, false);
        }
        self.conversation(|own| own.phase = Phase::Idle);
        let is_idle = !self.shares_name(|phase| phase == Phase::InTurn);
        live.roster.update(session, |session| session.is_idle = is_idle);
    }

    /// Ends the conversation. The session and its subagents end too, unless something else keeps them going.
    fn close(&self, session: SessionId, goes_on: bool) {
        let live = self.live;
        self.conversation(|own| own.phase = Phase::Over);
        self.live.callers.forget_threads();
        if goes_on || self.shares_name(|phase| phase != Phase::Over) {
            return;
        }
        if self.speaker.own.place.lifeline.is_some_and(|lifeline| live.roster.outlasts(session, lifeline))
            && !self.speaker.own.is_subagent()
        {
            return;
        }
        let team = live.roster.agents().into_iter().map(|agent| agent.id);
        for id in team.filter(|&id| id == session || live.roster.lead(id) == session).collect::<Vec<_>>() {
            live.roster.end(id);
            live.refusals.untold.forget(id);
        }
    }

    /// Whether a harness that is still running has a conversation under the same name, and in such a phase.
    fn shares_name(&self, is_such: impl Fn(Phase) -> bool) -> bool {
        let conversations = self.live.callers.conversations.lock();
        let others = conversations.all().filter(|other| other.name == self.speaker.own.name && is_such(other.phase));
        let processes: Vec<_> = others.filter_map(|other| other.place.lifeline.or(other.place.host)).collect();
        drop(conversations);
        processes.iter().any(|process| process.is_alive())
    }
}

/// Records the start of a turn. The prompt becomes the session's intent, unless the session has a better one.
fn take_prompt(live: &Live, id: SessionId, prompt: &str) {
    let words: Vec<_> = prompt.split_whitespace().take(MAX_INTENT).collect();
    let intent = text::clip(&words.join(" "), MAX_INTENT);
    // A harness also sends its own notices as prompts, each in a tag.
    let is_notice = intent.starts_with('<') && prompt.trim_end().ends_with('>');
    if !is_notice && let Err(error) = live.journal.write(|journal| journal.add_prompt(id)) {
        tracing::warn!("can't journal the start of a turn: {error}");
    }
    if !is_notice && let Err(error) = waking::start_count_anew(live, id) {
        tracing::warn!("can't start the count of wakings anew: {error}");
    }
    live.roster.update(id, |session| {
        let is_better = session.intent.is_none() || (session.intent_is_prompt && intent.len() > LIMITS.mere_answer);
        if is_better && !is_notice && !intent.is_empty() {
            session.intent = Some(intent);
            session.intent_is_prompt = true;
        }
    });
}
