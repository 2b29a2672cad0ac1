//! Tells two sessions as soon as one's change breaks the other's new lines. A thread of its own does that, behind the
//! saves.
//!
//! Between rounds it keeps only a few words of each file. While one task works alone in a language, it parses nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use bstr::ByteSlice;

use super::altered::altered_in;
use super::breaks::{Break, Fault, breaks_in};
use super::scene::{Index, Scene};
use super::version::Version;
use crate::engine::ledger::File;
use crate::engine::live::Live;
use crate::rules::code::{self, Family, Words};
use crate::rules::weave::{Epoch, Weave};
use crate::rules::{Context, LIMITS, Result, Revision, SessionId, Time, surviving_panic, text};
use crate::store::journal::FileId;
use crate::system::{Fingerprint, heap};

/// A round waits this long, so that it takes in many changes.
const PAUSE: Duration = Duration::from_millis(300);

/// A round parses at most this many files for what they have altered, the latest first.
const MAX_PARSED: usize = 100;

/// One change, such as a file's deletion, is told to one session for at most this many names at a time.
const MAX_NAMES: usize = 5;

/// What is kept of a source file or a manifest with uncommitted work.
struct Summary {
    stamp: Option<(Revision, Fingerprint)>,
    family: Family,
    tasks: BTreeSet<SessionId>,
    /// Who last changed it, and when.
    last: Option<(SessionId, Time)>,
    /// The words of its new lines.
    words: Words,
    /// This is worked out once another task works in the same language.
    altered: Option<Words>,
}

#[derive(Default)]
struct Watch {
    epoch: Epoch,
    files: BTreeMap<FileId, Summary>,
    /// Something has changed that may make or mend a break.
    is_due: bool,
    /// The topics of the breaks that have been told, and stand.
    told: BTreeSet<String>,
}

/// Starts the thread, which runs until the checkout closes.
pub fn start_watching(live: &Arc<Live>) -> Result<()> {
    let calls = live.ledger.listen();
    let live = Arc::clone(live);
    let thread = std::thread::Builder::new().name("names".into());
    thread.spawn(move || answer_calls(&live, &calls)).context("can't start watching the names")?;
    Ok(())
}

fn answer_calls(live: &Live, calls: &Receiver<()>) {
    let mut watch = Watch::default();
    while watch.is_due || calls.recv().is_ok() {
        std::thread::sleep(PAUSE);
        if live.ledger.is_closed() {
            return;
        }
        let began = Instant::now();
        if let Err(error) = surviving_panic(|| watch.round(live))
            && !live.ledger.is_closed()
        {
            tracing::warn!("can't look for edits that break each other: {error}");
            watch.is_due = false;
        }
        // However busy the agents are, this takes no more than half of one core.
        std::thread::sleep(began.elapsed());
    }
}

impl Summary {
    fn new(file: &File, stamp: Option<(Revision, Fingerprint)>) -> Option<Self> {
        let weave = &file.weave;
        let family = code::family_of(file.path())?;
        let mut words = Words::default();
        if weave.byte_len().is_some_and(|length| length <= code::MAX_BYTES) {
            for &id in weave.live() {
                // An import may give a name another, by which the new lines use it.
                if weave.line(id).differs_from_head() || weave.text_or_stub(id).contains_str(" as ") {
                    words.add(weave.text(id));
                }
            }
        }
        Some(Self {
            stamp,
            family,
            tasks: weave.pending_marks().map(|mark| mark.credit.ships_with.task()).collect(),
            last: weave.step(weave.rev()).map(|step| (step.actor, step.time)),
            words,
            altered: None,
        })
    }
}

impl Watch {
    fn round(&mut self, live: &Live) -> Result<()> {
        self.summarize(live)?;
        if !self.is_due {
            return Ok(());
        }
        let index = Index::default();
        self.is_due = !self.find_altered(live, &index)?;
        let (suspects, altered) = self.suspects();
        let mut breaks = Vec::new();
        if !suspects.is_empty() {
            let copies = copies(live, self.files.keys().copied())?;
            let scene = Scene::new(&index, &live.sources.project, live.ledger.head(), copies.values().collect());
            let files = copies.keys().enumerate().filter(|(_, id)| suspects.contains(id)).map(|(file, _)| file);
            breaks = breaks_in(&Version::now(&scene), files, &altered);
        }

        if index.has_parsed() {
            drop(index);
            heap::trim();
        }
        self.tell(live, breaks)
    }

    /// Brings the summaries up to date with the files that have changed.
    fn summarize(&mut self, live: &Live) -> Result<()> {
        let ledger = &live.ledger;
        let mut old = std::mem::take(&mut self.files);
        if self.epoch != ledger.epoch() {
            self.epoch = ledger.epoch();
            self.is_due = true;
            old.clear();
        }
        for id in ledger.pending_files()? {
            if ledger.home(id)?.is_none_or(|path| code::family_of(&path).is_none()) {
                continue;
            }
            let stamp = ledger.stamp(id);
            let summary = match old.remove(&id) {
                Some(known) if known.stamp == stamp => Some(known),
                _ => {
                    self.is_due = true;
                    ledger.with_file(id, |file| Ok(Summary::new(file, stamp)))?.flatten()
                }
            };
            self.files.extend(summary.map(|summary| (id, summary)));
        }
        self.is_due |= !old.is_empty();
        Ok(())
    }

    /// Works out what files have altered, in the languages that several tasks work in. Says whether it got to them all.
    fn find_altered(&mut self, live: &Live, index: &Index) -> Result<bool> {
        let mut tasks = BTreeMap::<Family, BTreeSet<SessionId>>::new();
        for summary in self.files.values() {
            tasks.entry(summary.family).or_default().extend(&summary.tasks);
        }
        let mut due: Vec<_> = self.files.iter_mut().collect();
        due.retain(|(_, summary)| summary.altered.is_none() && tasks[&summary.family].len() > 1);
        due.sort_by_key(|(_, summary)| std::cmp::Reverse(summary.last.map(|(_, time)| time)));
        let is_all = due.len() <= MAX_PARSED;
        for (&id, summary) in due.into_iter().take(MAX_PARSED) {
            summary.altered = Some(Words::default());
            for weave in copies(live, [id].into_iter())?.values() {
                let scene = Scene::new(index, &live.sources.project, None, vec![weave]);
                summary.altered = Some(altered_in(&Version::committed(&scene), &Version::now(&scene), 0));
            }
            index.forget();
        }
        Ok(is_all)
    }

    /// Returns the files whose new lines have a word that another task may have altered, and all such words.
    fn suspects(&self) -> (BTreeSet<FileId>, Words) {
        let mut by_task = BTreeMap::<(Family, SessionId), Words>::new();
        let mut all = Words::default();
        for summary in self.files.values() {
            let Some(altered) = &summary.altered else { continue };
            all.extend(altered);
            for &task in &summary.tasks {
                by_task.entry((summary.family, task)).or_default().extend(altered);
            }
        }
        let mut suspects = BTreeSet::new();
        for (&id, summary) in &self.files {
            for ((family, task), altered) in &by_task {
                let has_another = summary.tasks.iter().any(|own| own != task);
                if *family == summary.family && has_another && summary.words.meets(altered) {
                    suspects.insert(id);
                }
            }
        }
        (suspects, all)
    }

    /// Tells each break once, and takes back unread word of those that have been mended.
    fn tell(&mut self, live: &Live, breaks: Vec<Break>) -> Result<()> {
        let roster = &live.roster;
        let mut by_change = BTreeMap::<String, BTreeMap<String, Vec<Break>>>::new();
        for found in breaks {
            let user = found.writing.credit.author;
            let changer = found.change.credit.author;
            if roster.lead(user) != roster.lead(changer) {
                let change = format!("break {} {} {} {}", user.0, changer.0, found.change.rev, found.defined_in);
                by_change.entry(change).or_default().entry(found.name.clone()).or_default().push(found);
            }
        }
        let mut standing = BTreeSet::new();
        for (change, by_name) in by_change {
            for (name, uses) in by_name.into_iter().take(MAX_NAMES) {
                let topic = format!("{change} {name}");
                if !self.told.contains(&topic) {
                    if self.may_be_half_way(&uses[0]) {
                        self.is_due = true;
                        continue;
                    }
                    send(live, &topic, &uses)?;
                }
                standing.insert(topic);
            }
        }
        for topic in self.told.difference(&standing) {
            live.journal.write(|journal| journal.withdraw_messages(topic))?;
        }
        self.told = standing;
        Ok(())
    }

    /// Whether whoever made the change is still writing files, as a rename does that has yet to reach the use.
    fn may_be_half_way(&self, found: &Break) -> bool {
        let mut writes = self.files.values().filter_map(|summary| summary.last);
        found.changed.age() < LIMITS.slow_step
            && writes.any(|(session, time)| session == found.change.credit.author && time.age() < PAUSE)
    }
}

/// Returns the files' weaves as of their last whole saves.
fn copies(live: &Live, ids: impl Iterator<Item = FileId>) -> Result<BTreeMap<FileId, Weave>> {
    let mut copies = BTreeMap::new();
    for id in ids {
        let copy = live.ledger.with_file(id, |file| live.ledger.whole_weave(file, |_| false))?;
        copies.extend(copy.map(|weave| (id, weave)));
    }
    Ok(copies)
}

/// `uses` are all of one name, by one session.
fn send(live: &Live, topic: &str, uses: &[Break]) -> Result<()> {
    if live.journal.read()?.has_topic(topic)? {
        return Ok(());
    }
    let roster = &live.roster;
    let Break { name, fault, defined_in, change, writing, .. } = &uses[0];
    let name = text::clip(&text::line(name), 100);
    let user = roster.name(writing.credit.author);
    let changer = roster.name(change.credit.author);
    let deed = match fault {
        Fault::Removed => format!("removed or renamed {name} in {defined_in}"),
        Fault::Signature => format!("changed the signature of {name} in {defined_in}"),
    };
    let mut places: Vec<_> = uses.iter().map(|found| format!("{}:{}", found.used_in, found.line)).collect();
    places.dedup();
    let places = text::clip(&places.join(", "), 300);
    let to_user = format!(
        "{changer} {deed}, and your new lines use it as it was: {places}\nSee how: ortak log -p {}",
        defined_in.quoted()
    );
    let to_changer = format!(
        "You {deed}, and {user}'s new lines use it as it was: {places}\n{user} has been told. For every use: ortak impact"
    );
    live.journal.write(|journal| {
        for (session, message) in [(writing.credit.author, &to_user), (change.credit.author, &to_changer)] {
            if session != SessionId::UNKNOWN {
                journal.add_message(roster.heir(session), None, message, Some(topic), None)?;
            }
        }
        Ok(())
    })
}
