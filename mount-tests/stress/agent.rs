//! One racing agent. Every line that it writes is unique, and starts with its name.

use std::collections::{HashMap, HashSet};

use super::hands::{Action, Ending, Hands, Way};
use super::{Dice, FILES, LINE_END};
use crate::fixture::*;

/// What an agent knows of one thing that it tried.
pub struct Record {
    pub agent: String,
    pub how: String,
    pub ending: Ending,
    pub error: String,
    pub file: &'static str,
    pub moves_to: Option<&'static str>,
    /// It may have written some lines a second time.
    pub leaves_tail: bool,
    pub adds: Option<String>,
    pub deletes: Option<String>,
    /// The lines that it had seen or written, and was content to lose from the file.
    pub gives_up: HashSet<String>,
}

impl std::fmt::Display for Record {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { ending, agent, file, how, moves_to, adds, deletes, .. } = self;
        let said = self.error.lines().next().unwrap_or_default();
        write!(out, "{ending:?}: {agent} on {file}: {how} {moves_to:?} +{adds:?} -{deletes:.40?} {said}")
    }
}

pub struct Agent {
    name: String,
    hands: Hands,
    dice: Dice,
    ways: &'static [Way],
    written: usize,
    /// Each file as it last saw or saved it.
    views: HashMap<&'static str, Vec<String>>,
    known: HashSet<String>,
}

impl Agent {
    /// With no bookmark, an agent has seen what is `committed`.
    pub fn new(name: String, hands: Hands, dice: Dice, ways: &'static [Way], committed: HashSet<String>) -> Self {
        Self { name, hands, dice, ways, written: 0, views: HashMap::new(), known: committed }
    }

    /// Keeps its memory from growing with the run.
    pub fn forget_all_but(&mut self, present: &HashSet<String>) {
        self.known.retain(|line| present.contains(line));
        self.known.extend(self.views.values().flatten().cloned());
    }

    /// `None` where the daemon's death kept it from looking.
    fn look(&mut self, c: &Checkout, file: &'static str) -> Option<()> {
        self.views.remove(file);
        let reply = self.hands.perform(c, &self.name, file, &Action::Look, false, 0);
        let text = match reply.ending {
            Ending::Done => reply.text,
            Ending::Refused => {
                assert_mentions(&reply.text, &["No such file"]);
                String::new()
            }
            _ => return None,
        };
        self.known.extend(text.lines().map(String::from));
        // As on a plain disk, a killed writer or a read across a save can leave pieces of lines, and lines twice.
        let mut met = HashSet::new();
        let whole = text.lines().filter(|line| super::is_whole(line) && met.insert(*line));
        self.views.insert(file, whole.map(String::from).collect());
        Some(())
    }

    pub fn act(&mut self, c: &Checkout) -> Option<Record> {
        let file = FILES[self.dice.below(FILES.len())];
        if !self.views.contains_key(file) || self.dice.below(5) > 0 {
            self.look(c, file)?;
        }
        self.written += 1;
        let line = format!("{} line {}{LINE_END}", self.name, self.written);
        let mut view = self.views[file].clone();
        let place = self.dice.below(view.len() + 1);
        let mut deletes = view.get(place).filter(|_| self.dice.below(3) > 0).cloned();
        // A bare deletion leaves no new line that would give a stale save away.
        let mut adds = (deletes.is_none() || self.dice.below(3) > 0).then(|| line.clone());
        let action = match (self.dice.below(40), &deletes) {
            (0, _) => Action::Remove,
            (1, _) => {
                let target = FILES[self.dice.below(FILES.len())];
                self.look(c, target)?;
                Action::Move(target)
            }
            (2..7, _) => Action::Append(line.clone()),
            (7..16, Some(victim)) => Action::Edit { adds: adds.clone(), victim: victim.clone() },
            _ => {
                view.splice(place..place + usize::from(deletes.is_some()), adds.clone());
                let text = view.iter().map(|line| format!("{line}\n")).collect();
                Action::Save { way: &self.ways[self.dice.below(self.ways.len())], text }
            }
        };
        let reply = self.hands.perform(c, &self.name, file, &action, self.dice.below(8) == 0, self.dice.below(1200));
        let is_unsure = matches!(reply.ending, Ending::Killed | Ending::Cut);
        let leaves_tail = is_unsure && action.cuts_last();
        let (mut gives_up, mut moves_to) = (HashSet::new(), None);
        match action {
            _ if matches!(reply.ending, Ending::Refused | Ending::Away) => {
                // It does as the report says, and looks again.
                self.views.remove(file);
                if let Action::Move(target) = action {
                    self.views.remove(target);
                }
                adds = if matches!(action, Action::Append(_)) { Some(line.clone()) } else { adds };
            }
            Action::Look => unreachable!(),
            Action::Remove | Action::Move(_) => {
                (adds, deletes, gives_up) = (None, None, self.known.clone());
                moves_to = if let Action::Move(target) = action { Some(target) } else { None };
                self.views.retain(|&viewed, _| viewed != file && Some(viewed) != moves_to);
            }
            Action::Append(line) => (adds, deletes) = (Some(line), None),
            Action::Edit { victim, .. } => {
                adds = adds.filter(|_| !reply.found_nothing);
                view.retain(|line| *line != victim);
                self.views.insert(file, view);
                gives_up.insert(victim);
            }
            Action::Save { .. } => {
                gives_up = self.known.clone();
                // One that was stopped may have got as far as emptying the file.
                view.iter().filter(|_| !is_unsure).for_each(|line| _ = gives_up.remove(line));
                self.views.insert(file, view);
            }
        }
        if is_unsure {
            self.views.remove(file);
        }
        self.known.insert(line);
        let (agent, how, ending, error) = (self.name.clone(), reply.how, reply.ending, reply.text);
        Some(Record { agent, how, ending, error, file, moves_to, leaves_tail, adds, deletes, gives_up })
    }
}
