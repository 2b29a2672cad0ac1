//! One racing agent. Every line that it writes is unique, and starts with its name.

use std::collections::{HashMap, HashSet};

use super::hands::{Action, Hands, Way};
use super::record::{Ending, Record};
use super::{Dice, FILES, LINE_END, is_whole};
use crate::fixture::*;

/// A file as the agent last saw or saved it.
#[derive(Clone, Default)]
struct View {
    lines: Vec<String>,
    /// As on a plain disk, a killed writer or a read across a save can leave pieces of lines. A save leaves them out.
    pieces: Vec<String>,
}

pub struct Agent {
    name: String,
    hands: Hands,
    dice: Dice,
    ways: &'static [Way],
    written: usize,
    views: HashMap<&'static str, View>,
    /// Every line that it has seen or written in each file.
    seen: HashMap<&'static str, HashSet<String>>,
}

impl Agent {
    pub fn new(name: String, hands: Hands, dice: Dice, ways: &'static [Way]) -> Self {
        Self { name, hands, dice, ways, written: 0, views: HashMap::new(), seen: HashMap::new() }
    }

    /// Keeps its memory from growing with the run.
    pub fn forget_all_but(&mut self, present: &HashSet<String>) {
        for lines in self.seen.values_mut() {
            lines.retain(|line| present.contains(line));
        }
    }

    fn seen_in(&self, file: &str) -> HashSet<String> {
        self.seen.get(file).cloned().unwrap_or_default()
    }

    /// It has no view afterwards if the file isn't there. A read that fails for any other reason is recorded.
    fn look(&mut self, c: &Checkout, file: &'static str) -> Result<(), Box<Record>> {
        self.views.remove(file);
        let reply = self.hands.perform(c, &self.name, file, &Action::Look, false, 0);
        let ending = match reply.ending {
            Ending::Done => {
                self.take_in(file, &reply.text);
                return Ok(());
            }
            Ending::Overtaken => return Ok(()),
            Ending::Cut => Ending::Cut,
            _ => Ending::Failed,
        };
        let agent = self.name.clone();
        Err(Box::new(Record { agent, how: reply.how, ending, error: reply.text, file, ..Record::default() }))
    }

    fn take_in(&mut self, file: &'static str, text: &str) {
        let mut view = View::default();
        for line in text.lines().map(String::from) {
            self.seen.entry(file).or_default().insert(line.clone());
            if !is_whole(&line) {
                view.pieces.push(line);
            } else if !view.lines.contains(&line) {
                view.lines.push(line);
            }
        }
        self.views.insert(file, view);
    }

    pub fn act(&mut self, c: &Checkout) -> Record {
        self.try_to_act(c).unwrap_or_else(|failed_look| *failed_look)
    }

    fn try_to_act(&mut self, c: &Checkout) -> Result<Record, Box<Record>> {
        let file = FILES[self.dice.below(FILES.len())];
        if !self.views.contains_key(file) || self.dice.below(5) > 0 {
            self.look(c, file)?;
        }
        self.written += 1;
        let line = format!("{} line {}{LINE_END}", self.name, self.written);
        let mut record = Record { agent: self.name.clone(), file, ..Record::default() };
        let mut view = self.views.remove(file);
        let action = match &mut view {
            Some(view) => self.choose(c, line, view, &mut record)?,
            None => {
                record.adds = Some(line.clone());
                Action::Append(line)
            }
        };
        let reply = self.hands.perform(c, &self.name, file, &action, self.dice.below(8) == 0, self.dice.below(1200));
        if reply.found_nothing {
            record.adds = None;
        }
        self.seen.entry(file).or_default().extend(record.adds.clone());
        if reply.ending.is_unsure() {
            record.leaves_tail = action.cuts_last();
            if action.may_empty(reply.ending) {
                record.clears = self.seen_in(file);
            }
        }
        // After anything else it does as a report would say, and looks again.
        if let Some(view) = view
            && reply.ending == Ending::Done
            && !matches!(action, Action::Remove | Action::Move(_))
        {
            self.views.insert(file, view);
        }
        Ok(Record { how: reply.how, ending: reply.ending, error: reply.text, ..record })
    }

    /// Picks an action, says in the record what it is meant to do, and does that to the view.
    fn choose(
        &mut self,
        c: &Checkout,
        line: String,
        view: &mut View,
        record: &mut Record,
    ) -> Result<Action, Box<Record>> {
        let place = self.dice.below(view.lines.len() + 1);
        let victim = if self.dice.below(3) > 0 { view.lines.get(place).cloned() } else { None };
        // A bare deletion leaves no new line that would give a stale save away.
        let adds = (victim.is_none() || self.dice.below(3) > 0).then(|| line.clone());
        Ok(match (self.dice.below(40), victim) {
            (0, _) => {
                record.clears = self.seen_in(record.file);
                Action::Remove
            }
            (1, _) => {
                let others = Vec::from_iter(FILES.into_iter().filter(|other| *other != record.file));
                let target = others[self.dice.below(others.len())];
                self.look(c, target)?;
                self.views.remove(target);
                record.clears = self.seen_in(target);
                record.moves = Some((target, self.seen_in(record.file)));
                Action::Move(target)
            }
            (2..7, _) => {
                view.lines.push(line.clone());
                record.adds = Some(line.clone());
                Action::Append(line)
            }
            (7..16, Some(victim)) => {
                view.lines.remove(place);
                view.lines.splice(..0, adds.clone());
                record.adds = adds.clone();
                record.deletes.push(victim.clone());
                Action::Edit { adds, victim }
            }
            (_, victim) => {
                view.lines.splice(place..place + usize::from(victim.is_some()), adds.clone());
                record.adds = adds;
                record.deletes.extend(victim);
                record.deletes.append(&mut view.pieces);
                let text = view.lines.iter().map(|line| format!("{line}\n")).collect();
                Action::Save { way: &self.ways[self.dice.below(self.ways.len())], text }
            }
        })
    }
}
