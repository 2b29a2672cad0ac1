use std::collections::BTreeSet;

use super::out::{self, BOLD, Format, Out, YELLOW};
use super::place::Place;
use super::whose::Whose;
use crate::rules::{Result, text};
use crate::work::team::impact;

const MAX_USES: usize = 10;
const MAX_SUMMARY: usize = 5;

/// Show where the names that a session changed or removed are used, and who is working there
///
/// It is advice: names are matched as text, in Rust, Python, JavaScript, TypeScript, Go, C, C++, Java, C# and Kotlin.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak impact alice")]
pub struct Impact {
    #[command(flatten)]
    whose: Whose,
    #[command(flatten)]
    format: Format,
}

impl Impact {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let impacts = impact::impact(&place.checkout.root, &place.client()?, self.whose.name())?;
        self.format.page(&impacts, |out| {
            if impacts.is_empty() {
                writeln!(out, "No definition was changed or removed.")?;
            }
            for impact in &impacts {
                print(out, impact)?;
            }
            Ok(())
        })
    }
}

fn print(out: Out, impact: &impact::Impact) -> std::io::Result<()> {
    writeln!(
        out,
        "{BOLD}{}{BOLD:#} ({}, {}): used in {}",
        impact.name,
        impact.path,
        impact.change,
        text::count(impact.uses.len(), "other file")
    )?;
    let mut uses: Vec<_> = impact.uses.iter().collect();
    uses.sort_by_key(|place| place.agents.is_empty());
    for place in uses.iter().take(MAX_USES) {
        let lines: Vec<_> = place.lines.iter().map(usize::to_string).collect();
        let agents = if place.agents.is_empty() {
            String::new()
        } else {
            format!("  at work here: {}", place.agents.join(", "))
        };
        writeln!(out, "  {}:{}{YELLOW}{agents}{YELLOW:#}", place.path, text::clip(&lines.join(","), 60))?;
    }
    if uses.len() > MAX_USES {
        writeln!(out, "  and {} more; --json lists all", uses.len() - MAX_USES)?;
    }
    Ok(())
}

/// Prints, after a publish, the changed names that others may trip over. This is only advice, so it never fails the
/// command.
pub fn summarize(place: &Place, session: &str) {
    let found =
        place.client_again().and_then(|client| impact::impact(&place.checkout.root, &client, Some(session.to_owned())));
    let mut found = found.unwrap_or_default();
    // A change to a body alone matters only where another agent is at work.
    found.retain(|impact| {
        impact.uses.iter().any(|place| impact.change != impact::Change::Body || !place.agents.is_empty())
    });
    let _ = out::print(|out| {
        for impact in found.iter().take(MAX_SUMMARY) {
            let agents: BTreeSet<_> = impact.uses.iter().flat_map(|place| &place.agents).map(String::as_str).collect();
            let at_work = if agents.is_empty() {
                String::new()
            } else {
                format!("; at work there: {}", Vec::from_iter(agents).join(", "))
            };
            writeln!(
                out,
                "Impact: {} ({}) is used in {}{at_work}",
                impact.name,
                impact.change,
                text::count(impact.uses.len(), "other file")
            )?;
        }
        if !found.is_empty() {
            writeln!(out, "For the places: ortak impact {session}")?;
        }
        Ok(())
    });
}
