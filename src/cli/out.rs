//! All printing goes through here. It is in colour on a terminal, and plain in a pipe or under `NO_COLOR`.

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
        raw((escape_high_controls(json) + "\n").as_bytes())
    }

    /// Does what [`Self::print`] does, and sends long plain output through a pager.
    pub fn page<T: Serialize>(&self, value: &T, plain: impl FnOnce(Out) -> std::io::Result<()>) -> Result<()> {
        if self.json { self.print(value, plain) } else { page(plain) }
    }
}

/// Escapes the control characters from DEL upwards, which a terminal may obey. JSON escapes the others itself.
fn escape_high_controls(json: String) -> String {
    const HIGH_CONTROLS: std::ops::Range<char> = '\x7f'..'\u{a0}';
    if !json.contains(|c| HIGH_CONTROLS.contains(&c)) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if HIGH_CONTROLS.contains(&c) {
            escaped.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

pub fn print(write: impl FnOnce(Out) -> std::io::Result<()>) -> Result<()> {
    let stdout = std::io::stdout();
    // The buffer goes beneath the stream that strips colours, which would otherwise write line by line.
    let mut out =
        AutoStream::new(Box::new(BufWriter::new(stdout.lock())) as Box<dyn Write>, AutoStream::choice(&stdout));
    write(&mut out)?;
    Ok(out.flush()?)
}

/// Prints through a pager. A reader may stay in it for hours, so the caller must let go of the store first.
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

/// Prints a file's bytes. They are exact in a pipe. On a terminal they are made safe, and `on_terminal` prints them.
pub fn content(bytes: &[u8], on_terminal: impl FnOnce(Out, &str) -> std::io::Result<()>) -> Result<()> {
    if std::io::stdout().is_terminal() {
        page(|out| on_terminal(out, &text::block(bytes.replace("\r\n", "\n"))))
    } else {
        raw(bytes)
    }
}

/// Colours the diff lines in a text, which must already be safe to print.
pub fn diff(out: Out, diff: &str) -> std::io::Result<()> {
    for line in diff.lines() {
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
        writeln!(out, "{style}{line}{style:#}")?;
    }
    Ok(())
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
