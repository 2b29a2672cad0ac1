//! What a task's work may break: where the definitions that it has changed are used, and which uses no longer work.

mod changes;
mod search;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;

use crate::engine::live::Client;
use crate::engine::roster::SessionState;
use crate::rules::code::{self, Files, Lookup, Resolver};
use crate::rules::{RepoPath, Result, SessionId, text};
use crate::system::git::{Checkout, Project};
use crate::work::names::{Attempt, Fault, Index, Scene, Version, breaks};
use crate::work::publish::{BareSurvey, PeekSurvey, Survey};
use crate::work::queries::Status;
use search::{Mentions, Search};

pub use changes::Change;

/// Of the files with no uncommitted work, this many bytes are parsed. In the rest, a name is matched as a word.
const MAX_PARSED_BYTES: usize = 1 << 20;

/// Where to look for uses.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Everywhere,
    /// Only in the files that others have uncommitted work in.
    OthersWork,
}

#[derive(Default)]
pub struct Report {
    /// The gravest changes come first.
    pub impacts: Vec<Impact>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Impact {
    pub name: String,
    /// Where it was defined.
    pub path: RepoPath,
    pub change: Change,
    /// Who made the change, where it is another's that breaks the task's own lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    pub uses: Vec<Use>,
    /// The uses on new lines that fail because of the change. These are what both sides have been told of.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub breaks: Vec<Broken>,
}

#[derive(Serialize)]
pub struct Use {
    pub path: RepoPath,
    pub lines: Vec<usize>,
    /// The other active agents with unpublished work in that file.
    pub agents: Vec<String>,
    /// The file wasn't parsed, so these lines only have the word.
    #[serde(rename = "unparsed", skip_serializing_if = "std::ops::Not::not")]
    pub is_unparsed: bool,
}

#[derive(PartialEq, Serialize)]
pub struct Broken {
    pub path: RepoPath,
    pub line: usize,
    /// Who wrote that line.
    pub session: String,
}

pub fn impact(checkout: &Checkout, client: &Client, session: Option<String>, extent: Extent) -> Result<Report> {
    let task = client.ask(BareSurvey { session })?.task;
    let mut survey = client.ask(PeekSurvey)?;
    survey.files.retain(|file| !file.is_ignored);
    let mut others = BTreeSet::new();
    for file in survey.files.iter().filter(|file| code::family_of(file.path()).is_some()) {
        if file.shippers.iter().any(|shipper| shipper.task() != task) {
            others.insert(file.path());
        }
    }
    if extent == Extent::OthersWork && others.is_empty() {
        return Ok(Report::default());
    }

    let index = Index::default();
    let project = Project::open(checkout)?;
    let scene = Scene::new(&index, &project, survey.head()?, survey.files.iter().map(|file| &file.weave).collect());
    let without = Version::new(&scene, |_, _, mark| mark.credit.ships_with.task() != task);
    let now = Version::now(&scene);
    let mut impacts = Vec::new();
    for (index, file) in survey.files.iter().enumerate() {
        if let Some(path) = without.path_of(index)
            && file.shippers.iter().any(|shipper| shipper.task() == task)
        {
            for (name, change) in changes::changed(&without, &now, index) {
                impacts.push(Impact::new(name, path.clone(), change));
            }
        }
    }
    if !impacts.is_empty() {
        let search = Search::new(&impacts.iter().map(|impact| impact.name.as_str()).collect::<Vec<_>>())?;
        let mut mentions = BTreeMap::new();
        if extent == Extent::Everywhere {
            let families = impacts.iter().filter_map(|impact| code::family_of(&impact.path)).collect();
            mentions = search.in_tree(quickest_root(checkout, &survey), &families);
        } else {
            for path in others {
                let found = now.text(path).and_then(|text| search.in_text(&text.bytes));
                mentions.extend(found.map(|found| (path.clone(), found)));
            }
        }
        add_uses(&mut impacts, &mentions, [&without, &now]);
        add_agents(&mut impacts, client, survey.owner_name(task))?;
    }
    add_breaks(&mut impacts, &scene, &survey, task);
    for impact in &mut impacts {
        impact.name = text::line(&impact.name);
    }
    impacts.sort_by_key(|impact| (impact.breaks.is_empty(), std::cmp::Reverse(impact.change)));
    Ok(Report { impacts, warnings: index.warnings() })
}

impl Impact {
    fn new(name: String, path: RepoPath, change: Change) -> Self {
        Self { name, path, change, by: None, uses: Vec::new(), breaks: Vec::new() }
    }
}

/// The covered folder is read several times faster than the mount, but a sandbox may hide the way to it.
fn quickest_root<'a>(checkout: &'a Checkout, survey: &'a Survey) -> &'a Path {
    match survey.beneath.as_deref().map(Path::new) {
        Some(beneath) if beneath.join(".git").exists() => beneath,
        _ => &checkout.root,
    }
}

/// `versions` are the checkout without the task's work, and with it.
fn add_uses(impacts: &mut [Impact], mentions: &BTreeMap<RepoPath, Mentions>, versions: [&Version; 2]) {
    let now = versions[1];
    let resolvers = versions.map(|version| Resolver::new(version));
    let mut parsed = 0;
    for (path, mentions) in mentions {
        let file = now.file_at(path);
        if file.is_none() {
            parsed += mentions.size;
        }
        let outline = if file.is_some() || parsed <= MAX_PARSED_BYTES { now.outline(path) } else { None };
        for (&index, words) in &mentions.lines {
            let impact = &mut impacts[index];
            let mut lines = if outline.is_none() { words.clone() } else { Vec::new() };
            for used in outline.iter().flat_map(|outline| &outline.uses).filter(|used| used.name() == impact.name) {
                let leads_there = versions.iter().zip(&resolvers).any(|(version, resolver)| {
                    let line = file.and_then(|file| now.text_of(file)?.lines.get(used.line).copied());
                    let trail = match file.zip(line) {
                        Some((file, line)) => Attempt::new(version, resolver, file, line, used).trail,
                        None => resolver.follow(path, used.line, used),
                    };
                    let mut steps = trail.steps.iter().filter(|step| !matches!(step.lookup, Lookup::Module(_)));
                    steps.any(|step| {
                        step.found.iter().any(|found| {
                            let definition = found.definition().filter(|it| it.name == impact.name && !it.is_local());
                            found.path == impact.path && definition.is_some()
                        })
                    })
                });
                if leads_there && lines.last() != Some(&(used.line + 1)) {
                    lines.push(used.line + 1);
                }
            }
            if !lines.is_empty() {
                impact.uses.push(Use { path: path.clone(), lines, agents: Vec::new(), is_unparsed: outline.is_none() });
            }
        }
    }
}

fn add_agents(impacts: &mut [Impact], client: &Client, own: &str) -> Result<()> {
    let mut agents = BTreeMap::<_, Vec<_>>::new();
    for other in client.ask(Status::default())?.sessions {
        if other.session.is_agent() && other.session.state != SessionState::Ended && other.session.name != own {
            for file in other.files {
                agents.entry(file.path).or_default().push(other.session.name.clone());
            }
        }
    }
    for place in impacts.iter_mut().flat_map(|impact| &mut impact.uses) {
        place.agents = agents.get(&place.path).cloned().unwrap_or_default();
    }
    Ok(())
}

/// Adds the breaks that the task has caused, and those that it suffers.
fn add_breaks(impacts: &mut Vec<Impact>, scene: &Scene, survey: &Survey, task: SessionId) {
    for found in breaks(scene) {
        let changer = found.change.credit.ships_with.task();
        if changer != task && found.writing.credit.ships_with.task() != task {
            continue;
        }
        let by = if changer == task { None } else { Some(survey.owner_name(changer).to_owned()) };
        let known = impacts.iter().position(|it| it.name == found.name && it.path == found.defined_in && it.by == by);
        let index = known.unwrap_or(impacts.len());
        if known.is_none() {
            let change = if found.fault == Fault::Removed { Change::Removed } else { Change::Signature };
            impacts.push(Impact { by, ..Impact::new(found.name, found.defined_in, change) });
        }
        let session = survey.name(found.writing.credit.author).to_owned();
        let broken = Broken { path: found.used_in, line: found.line, session };
        if !impacts[index].breaks.contains(&broken) {
            impacts[index].breaks.push(broken);
        }
    }
}
