use super::changes::{Preview, print_changes};
use super::place::Place;
use crate::rules::{Result, text};
use crate::work::takeback::{self, Way};

/// Take back your last commands, or go forward again
///
/// A step is all that one command changed, or one tool call where hooks tell. Each rewind goes further back, as far
/// as the last publish or commit. Everyone else's lines stay. New work ends the way forward.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ortak rewind\n  ortak rewind --session bob --prompt\n  ortak rewind --forward 2")]
pub struct Rewind {
    /// How many steps
    #[arg(value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// Bring back what was rewound
    #[arg(long)]
    forward: bool,
    /// Step by turns: all that was done for one prompt
    #[arg(long)]
    prompt: bool,
    /// Another session's work; for a person only
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    #[command(flatten)]
    preview: Preview,
    #[command(flatten)]
    as_of: super::as_of::AsOf,
}

impl Rewind {
    pub fn run(self) -> Result<()> {
        let Self { count, forward, prompt, session, preview, as_of } = self;
        let place = Place::here()?;
        let dry_run = preview.dry_run;
        let way = if forward { Way::Forward } else { Way::Back };
        let (heading, if_none) = match way {
            Way::Forward => ("Forward over", "There is nothing to go forward to."),
            Way::Back => ("Back over", "There is nothing to rewind."),
        };
        let rewind = takeback::Rewind { session, count, way, by_prompt: prompt, dry_run, as_of: as_of.time() };
        let rewound = place.client()?.ask_to_change(rewind)?;
        preview.unstage(&place, &rewound.files, false);
        preview.format.print(&rewound, |out| {
            for step in &rewound.steps {
                let command = text::clip(&text::line(step.command.as_deref().unwrap_or("found on the disk")), 100);
                writeln!(out, "{heading} {}: {command}", step.time)?;
            }
            let if_none =
                if rewound.steps.is_empty() { if_none } else { "Those steps cancel out, so no file changes." };
            print_changes(out, &rewound.files, dry_run, if_none)
        })
    }
}
