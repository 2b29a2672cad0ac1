//! Output that won't fit on the terminal goes through `$PAGER`, or `less`.

use std::env;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Arc;

use signal_hook::consts::{SIGINT, SIGQUIT};
use terminal_size::{Height, Width, terminal_size};

use crate::rules::{Context, Result};

/// The shell's status for a command that it can't find.
const NOT_FOUND: i32 = 127;

/// Returns `false` if the caller still has to print `output`, because it is short or there is no pager.
pub fn show(output: &[u8]) -> Result<bool> {
    let pager = env::var_os("PAGER").unwrap_or_else(|| "less".into());
    if pager.is_empty() || fits(output) {
        return Ok(false);
    }
    let mut command = Command::new("sh");
    // As with git: keep colours, and leave the text on the screen.
    command.arg("-c").arg(pager).env("LESS", env::var_os("LESS").unwrap_or_else(|| "FRX".into()));
    // These keys are the pager's. Dying of one would give the terminal back to the shell with the pager still on it.
    for signal in [SIGINT, SIGQUIT] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let mut pager = command.stdin(Stdio::piped()).spawn().context("can't start the pager")?;
    if let Some(mut input) = pager.stdin.take() {
        // Quitting before the end is no failure.
        let _ = input.write_all(output);
    }
    Ok(pager.wait()?.code() != Some(NOT_FOUND))
}

fn fits(output: &[u8]) -> bool {
    let (Width(columns), Height(rows)) = terminal_size().unwrap_or((Width(80), Height(24)));
    let mut height = 0;
    for line in output.split(|&byte| byte == b'\n') {
        let length: usize = anstream::adapter::strip_bytes(line).map(<[u8]>::len).sum();
        height += length.div_ceil(columns.into()).max(1);
        if height > usize::from(rows) {
            return false;
        }
    }
    true
}
