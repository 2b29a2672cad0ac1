//! Printing: colour on a terminal, none in a pipe or under `NO_COLOR`.

use std::fmt::Display;
use std::io::{BufWriter, IsTerminal, Write};
use std::time::Duration;

use anstream::AutoStream;
use anstyle::{AnsiColor, Style};
use bstr::ByteSlice;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish};
use serde::Serialize;

use super::pager;
use crate::rules::{Error, Result, text};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

pub type Out<'a> = &'a mut dyn Write;

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `value` as JSON if that was asked for, and otherwise lets `plain` print it.
    pub fn print<T: Serialize>(&self, value: &T, plain: impl FnOnce(Out) -> std::io::Result<()>) -> Result<()> {
        if !self.json {
            return print(plain);
        }
        let json = serde_json::to_string_pretty(value).map_err(std::io::Error::from)?;
        // JSON escapes the other control characters itself.
        let escape = |c: char| if c.is_control() && c != '\n' { format!("\\u{:04x}", c as u32) } else { c.to_string() };
        let json =
            if json.contains(|c| ('\x7f'..'\u{a0}').contains(&c)) { json.chars().map(escape).collect() } else { json };
        raw((json + "\n").as_bytes())
    }

    /// As [`Self::print`], for what can be long.
    pub fn page<T: Serialize>(&self, value: &T, plain: impl FnOnce(Out) -> std::io::Result<()>) -> Result<()> {
        if self.json { self.print(value, plain) } else { page(plain) }
    }
}

pub fn print(write: impl FnOnce(Out) -> std::io::Result<()>) -> Result<()> {
    let stdout = std::io::stdout();
    // The buffer goes beneath the stream that strips colours, which would otherwise write line by line.
    let mut out =
        AutoStream::new(Box::new(BufWriter::new(stdout.lock())) as Box<dyn Write>, AutoStream::choice(&stdout));
    write(&mut out)?;
    Ok(out.flush()?)
}

/// A reader may stay for hours, so let go of the store first.
fn page(write: impl FnOnce(Out) -> std::io::Result<()>) -> Result<()> {
    let stdout = std::io::stdout();
    if !stdout.is_terminal() {
        return print(write);
    }
    let mut output = AutoStream::new(Vec::new(), AutoStream::choice(&stdout));
    write(&mut output)?;
    let output = output.into_inner();
    if pager::show(&output)? { Ok(()) } else { raw(&output) }
}

pub fn say(line: impl Display) -> Result<()> {
    print(|out| writeln!(out, "{line}"))
}

fn raw(bytes: &[u8]) -> Result<()> {
    let mut out = std::io::stdout().lock();
    out.write_all(bytes)?;
    Ok(out.flush()?)
}

/// A file's bytes: exact in a pipe, and made safe by `on_terminal` otherwise.
pub fn content(bytes: &[u8], on_terminal: impl FnOnce(Out, &str) -> std::io::Result<()>) -> Result<()> {
    if std::io::stdout().is_terminal() {
        page(|out| on_terminal(out, &text::block(bytes.replace("\r\n", "\n"))))
    } else {
        raw(bytes)
    }
}

/// Text with diff lines in it, which is already safe to print.
pub fn diff(out: Out, diff: &str) -> std::io::Result<()> {
    diff.lines().try_for_each(|line| {
        let style = match line.as_bytes() {
            [b'+', b'+', b'+', b' ', ..]
            | [b'-', b'-', b'-', b' ', ..]
            | [b'd', b'i', b'f', b'f', b' ', ..]
            | [b'[', ..] => BOLD,
            [b'+', ..] => GREEN,
            [b'-', ..] => RED,
            [b'@', ..] => CYAN,
            _ => Style::new(),
        };
        writeln!(out, "{style}{line}{style:#}")
    })
}

pub fn warn(warning: impl Display) {
    let _ = writeln!(anstream::stderr(), "{YELLOW}ortak: warning:{YELLOW:#} {}", text::block(warning.to_string()));
}

pub fn error(error: &Error) {
    let mut err = anstream::stderr();
    let _ = writeln!(err, "{RED}ortak:{RED:#} {}", text::block(error.to_string()));
    if let Some(next_step) = error.next_step() {
        let _ = writeln!(err, "{}", text::block(next_step));
    }
}

/// A spinner on stderr, until dropped. It is drawn only on a terminal, and only once the work turns out to be long.
pub fn progress(doing: &'static str) -> ProgressBar {
    const SHORT: Duration = Duration::from_millis(250);
    let spinner = ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden());
    let spinner = spinner.with_style(indicatif::ProgressStyle::default_spinner());
    let spinner = spinner.with_message(doing).with_finish(ProgressFinish::AndClear);
    if std::io::stderr().is_terminal() {
        let later = spinner.downgrade();
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(SHORT);
            if let Some(spinner) = later.upgrade().filter(|spinner| !spinner.is_finished()) {
                spinner.set_draw_target(ProgressDrawTarget::stderr());
                spinner.enable_steady_tick(Duration::from_millis(120));
            }
        });
    }
    spinner
}
