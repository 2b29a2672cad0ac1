//! Seeded random lives of one file of look-alike functions. A model of whole functions says what the file and each
//! session's branch must hold after every save, sync and commit.

use std::collections::BTreeMap;

use bstr::ByteSlice;
use proptest::prelude::*;

use super::tests::{alone, file, save, seeded};
use super::*;
use crate::rules::{SessionId, Time};

const AGENTS: [SessionId; 3] = [SessionId(3), SessionId(4), SessionId(5)];

#[derive(Debug, Clone, Copy)]
enum Style {
    Braces,
    Indented,
    Methods,
}

impl Style {
    fn function(self, name: usize, variant: usize) -> String {
        let value = variant / 2;
        let guard = match self {
            _ if variant.is_multiple_of(2) => "",
            Self::Braces => "    if skip() {\n        return;\n    }\n",
            Self::Indented => "    if skip():\n        return\n",
            Self::Methods => "    if (skip()) {\n      return;\n    }\n\n",
        };
        match self {
            Self::Braces => format!("#[test]\nfn f{name}() {{\n{guard}    check({value});\n}}\n\n"),
            Self::Indented => format!("@test\ndef f{name}():\n{guard}    check({value})\n    done()\n\n\n"),
            Self::Methods => format!("  f{name}() {{\n{guard}    check({value});\n    done();\n  }}\n\n"),
        }
    }

    fn frame(self) -> [&'static str; 2] {
        match self {
            Self::Braces | Self::Indented => ["top\n\n", "bottom\n"],
            Self::Methods => ["class A {\n  top;\n\n", "  bottom;\n}\n"],
        }
    }
}

/// Each function's name, and its variant.
type Functions = Vec<(usize, usize)>;

#[derive(Debug, Clone, Copy)]
enum Edit {
    Add,
    Remove,
    Change,
}

#[derive(Debug, Clone)]
enum Event {
    Save(usize, Edit, usize),
    /// Upstream merges an agent's branch, with or without a record of that, and makes an edit of its own.
    Sync {
        merged: Option<(usize, bool)>,
        edit: Option<(Edit, usize)>,
    },
    Commit(usize),
    /// `git reset --soft` takes such a commit back at once.
    CommitAndReset(usize),
}

struct Life {
    style: Style,
    weave: Weave,
    head: Functions,
    live: Functions,
    /// Who has added, changed or removed each function.
    owners: BTreeMap<usize, SessionId>,
    serial: usize,
}

impl Life {
    fn text(&self, functions: &Functions) -> String {
        let [top, bottom] = self.style.frame();
        let middle: String = functions.iter().map(|&(name, variant)| self.style.function(name, variant)).collect();
        format!("{top}{middle}{bottom}")
    }

    /// Fails unless the content is just these functions, each of them whole. Returns them in the content's order.
    #[track_caller]
    fn holding(&self, content: &Snapshot, mut functions: Functions) -> Functions {
        let Body::Text(text) = &content.body else { panic!("not text") };
        functions.sort_by_key(|(name, _)| text.find(format!("f{name}(")));
        assert_eq!(text.to_str_lossy(), self.text(&functions));
        functions
    }

    #[track_caller]
    fn branch(&self, agent: SessionId) -> Functions {
        let others = self.head.iter().filter(|(name, _)| self.owners.get(name) != Some(&agent));
        let own = self.live.iter().filter(|(name, _)| self.owners.get(name) == Some(&agent));
        let wanted = others.chain(own).copied().collect();
        let split = alone(&self.weave, agent);
        assert_eq!(split.needs, []);
        self.holding(&split.after, wanted)
    }

    /// Edits a function that is nobody's, or the `editor`'s. Returns its name.
    fn edit(&mut self, functions: &mut Functions, editor: Option<SessionId>, edit: Edit, dice: usize) -> usize {
        self.serial += 1;
        let mut free = Vec::new();
        for (index, (name, _)) in functions.iter().enumerate() {
            if self.owners.get(name).is_none_or(|&owner| Some(owner) == editor) {
                free.push(index);
            }
        }
        match (edit, free.get(dice % free.len().max(1))) {
            (Edit::Remove, Some(&index)) => functions.remove(index).0,
            (Edit::Change, Some(&index)) => {
                functions[index].1 = self.serial * 2 + dice / 64 % 2;
                functions[index].0
            }
            _ => {
                // Bodies repeat too, so that only a function's name tells it from another.
                functions.insert(dice % (functions.len() + 1), (self.serial, dice / 64 % 4));
                self.serial
            }
        }
    }

    fn align(&mut self, head: Functions, record: arrival::Record, carried: Option<&Carried>) {
        self.serial += 1;
        let content = file(self.text(&head));
        self.weave.align(&self.weave.alignment_knowing(&content, Epoch(self.serial as u32), record, carried));
        self.head = head;
    }

    fn sync(&mut self, merged: Option<(usize, bool)>, edit: Option<(Edit, usize)>) {
        let agent = merged.map(|(agent, _)| AGENTS[agent]);
        let mut head = agent.map_or(self.head.clone(), |agent| self.branch(agent));
        let mut live = self.live.clone();
        if let Some((edit, dice)) = edit {
            let name = self.edit(&mut head, None, edit, dice);
            live.retain(|function| function.0 != name);
            live.extend(head.iter().find(|function| function.0 == name));
        }
        let last = self.weave.rev();
        let has_record = merged.is_some_and(|(_, has_record)| has_record);
        let record = |mark: &Mark| {
            let is_published = Some(mark.credit.ships_with) == agent && mark.rev <= last;
            if is_published { Some(Published { number: 1, is_merged: has_record }) } else { None }
        };
        let theirs = file(self.text(&head));
        let normalized = Normalized::new(&theirs);
        let merger = Merger::new(&self.weave, &normalized, &record, &|_| false);
        if !merger.clashes().is_empty() {
            // With no record, a function that took a deleted one's place can't be told from an edit of that.
            assert!(edit.is_some() && merged.is_some() && !has_record, "a needless conflict");
            return;
        }
        let plan = merger.sync(Side::Theirs);
        assert!(edit.is_some() || plan.patches.is_empty(), "work that was here already has changed the file");
        for patch in &plan.patches {
            assert!(self.weave.fits(patch));
            self.weave.apply(patch, SessionId::UNKNOWN, Time(0));
        }
        self.live = self.holding(&self.weave.current(), live);
        self.align(head, &record, Some(&plan.carried));
        self.owners.retain(|_, owner| Some(*owner) != agent);
    }

    fn happen(&mut self, event: &Event) {
        match *event {
            Event::Save(agent, edit, dice) => {
                let mut live = self.live.clone();
                let name = self.edit(&mut live, Some(AGENTS[agent]), edit, dice);
                self.owners.insert(name, AGENTS[agent]);
                let text = self.text(&live);
                save(&mut self.weave, AGENTS[agent], text);
                self.live = live;
            }
            Event::Sync { merged, edit } => self.sync(merged, edit),
            Event::Commit(agent) => {
                self.align(self.branch(AGENTS[agent]), &|_| None, None);
                self.owners.retain(|_, owner| *owner != AGENTS[agent]);
            }
            Event::CommitAndReset(agent) => {
                let before = self.head.clone();
                self.align(self.branch(AGENTS[agent]), &|_| None, None);
                self.align(before, &|_| None, None);
            }
        }
        assert!(self.weave.all().filter(|&id| self.weave.line(id).is_live()).eq(self.weave.live().iter().copied()));
        assert_eq!(self.weave.split(|_| Share::LeftOut).after, file(self.text(&self.head)));
        for agent in AGENTS {
            self.branch(agent);
        }
    }
}

fn any_edit() -> impl Strategy<Value = Edit> {
    prop::sample::select(vec![Edit::Add, Edit::Add, Edit::Remove, Edit::Change])
}

fn any_event() -> impl Strategy<Value = Event> {
    let merged = prop::option::weighted(0.7, (0..3usize, any::<bool>()));
    let edit = prop::option::of((any_edit(), 0..256usize));
    prop_oneof![
        16 => (0..3usize, any_edit(), 0..256usize).prop_map(|(agent, edit, dice)| Event::Save(agent, edit, dice)),
        4 => (merged, edit).prop_map(|(merged, edit)| Event::Sync { merged, edit }),
        1 => (0..3usize).prop_map(Event::Commit),
        1 => (0..3usize).prop_map(Event::CommitAndReset),
    ]
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn every_function_stays_whole_and_its_owners(
        style in prop::sample::select(vec![Style::Braces, Style::Indented, Style::Methods]),
        variants in prop::collection::vec(0..4usize, 1..6),
        events in prop::collection::vec(any_event(), 1..30),
    ) {
        let head: Functions = variants.into_iter().enumerate().collect();
        let weave = Weave::new(&file(""));
        let mut life = Life { style, weave, live: head.clone(), head, owners: BTreeMap::new(), serial: 10 };
        life.weave = Weave::new(&file(life.text(&life.head)));
        for event in &events {
            life.happen(event);
        }
    }
}
