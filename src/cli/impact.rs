use std::collections::BTreeSet;

use super::out::{self, BOLD, Format, Out, YELLOW};
use super::place::Place;
use super::whose::Whose;
use crate::rules::{Result, text};
use crate::work::team::impact::{self, Extent};

const MAX_USES: usize = 10;
const MAX_SUMMARY: usize = 5;

/// Show where the names that a session changed or removed are used, and who is working there
///
/// It also shows which new lines fail because of another's change, on both sides. It reads Rust, Python, JavaScript,
/// TypeScript, Go, C, C++, Java, C# and Kotlin.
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
        let report = impact::impact(&place.checkout, &place.client()?, self.whose.name(), Extent::Everywhere)?;
        for warning in &report.warnings {
            out::warn(warning);
        }
        self.format.page(&report.impacts, |out| {
            if report.impacts.is_empty() {
                writeln!(out, "No definition was changed or removed.")?;
            }
            for impact in &report.impacts {
                print(out, impact)?;
            }
            Ok(())
        })
    }
}

/// Says what became of the name, such as "removed or renamed by carol".
fn change(impact: &impact::Impact) -> String {
    match &impact.by {
        Some(changer) => format!("{} by {changer}", impact.change),
        None => impact.change.to_string(),
    }
}

/// Lists the lines that fail, each with its writer.
fn broken(impact: &impact::Impact) -> String {
    let lines: Vec<_> = impact.breaks.iter().map(|it| format!("{}'s {}:{}", it.session, it.path, it.line)).collect();
    text::clip(&lines.join(", "), 300)
}

fn print(out: Out, impact: &impact::Impact) -> std::io::Result<()> {
    write!(out, "{BOLD}{}{BOLD:#} ({}, {})", impact.name, impact.path, change(impact))?;
    if impact.by.is_none() {
        write!(out, ": used in {}", text::count(impact.uses.len(), "file"))?;
    }
    writeln!(out)?;
    if !impact.breaks.is_empty() {
        writeln!(out, "  {YELLOW}breaks {}{YELLOW:#}", broken(impact))?;
    }
    let mut uses: Vec<_> = impact.uses.iter().collect();
    uses.sort_by_key(|place| (place.agents.is_empty(), place.is_unparsed));
    for place in uses.iter().take(MAX_USES) {
        let lines: Vec<_> = place.lines.iter().map(usize::to_string).collect();
        write!(out, "  {}:{}", place.path, text::clip(&lines.join(","), 60))?;
        if place.is_unparsed {
            write!(out, " (matched as a word)")?;
        }
        if !place.agents.is_empty() {
            write!(out, "{YELLOW}  at work here: {}{YELLOW:#}", place.agents.join(", "))?;
        }
        writeln!(out)?;
    }
    if uses.len() > MAX_USES {
        writeln!(out, "  and {} more; --json lists all", uses.len() - MAX_USES)?;
    }
    Ok(())
}

/// Prints, after a publish, the changed names that others may trip over. This is only advice, so it never fails the
/// command.
pub fn summarize(place: &Place, session: &str) {
    let client = place.client_again();
    let report =
        client.and_then(|it| impact::impact(&place.checkout, &it, Some(session.to_owned()), Extent::OthersWork));
    let mut impacts = report.unwrap_or_default().impacts;
    impacts.retain(|impact| !impact.breaks.is_empty() || impact.uses.iter().any(|place| !place.agents.is_empty()));
    let _ = out::print(|out| {
        for impact in impacts.iter().take(MAX_SUMMARY) {
            let agents: BTreeSet<_> = impact.uses.iter().flat_map(|place| &place.agents).map(String::as_str).collect();
            write!(out, "Impact: {} ({}) ", impact.name, change(impact))?;
            if impact.breaks.is_empty() {
                writeln!(out, "is used in files with work of {}", Vec::from_iter(agents).join(", "))?;
            } else {
                writeln!(out, "breaks {}", broken(impact))?;
            }
        }
        if !impacts.is_empty() {
            writeln!(out, "For the places: ortak impact {session}")?;
        }
        Ok(())
    });
}
