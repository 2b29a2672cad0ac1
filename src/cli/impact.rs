use super::out::{BOLD, Format, Out, YELLOW};
use super::place::Place;
use crate::base::{Result, text};
use crate::team::impact;

const MAX_USES: usize = 10;

/// Show where the names that a session changed or removed are used, and who is working there
///
/// It is advice: names are matched as text, in Rust, Python, JavaScript, TypeScript, Go, C, C++, Java, C# and Kotlin.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ortak impact alice")]
pub struct Impact {
    /// [default: yours]
    #[arg(value_name = "SESSION")]
    name: Option<String>,
    /// The same as SESSION
    #[arg(long, value_name = "NAME", conflicts_with = "name")]
    session: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Impact {
    pub fn run(self) -> Result<()> {
        let place = Place::here()?;
        let impacts = impact::impact(&place.checkout.root, &place.client()?, self.name.or(self.session))?;
        self.format.print(&impacts, |out| {
            if impacts.is_empty() {
                writeln!(out, "No definition was changed or removed.")?;
            }
            impacts.iter().try_for_each(|impact| print(out, impact))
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
