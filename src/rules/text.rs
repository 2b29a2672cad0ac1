//! Other people's bytes as text that is safe to print.

use std::fmt::Write;
use std::time::Duration;

use bstr::ByteSlice;
use serde::Serializer;

use super::{Error, Result};

/// The longest intent, note or message.
pub const MAX_TEXT_BYTES: usize = 64 * 1024;

pub fn check_length(what: &str, text: &str) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::new(format!("{what} can be at most 64 KiB, and this is {} bytes", text.len()))
            .hint("Shorten it, or put the text in a file and name that."));
    }
    Ok(())
}

/// Bytes that aren't UTF-8 become `\xNN`, and so do the characters that `keep` turns down.
fn escape(bytes: &[u8], keep: impl Fn(char) -> bool) -> String {
    let mut out = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if keep(c) {
                out.push(c);
            } else {
                let _ = write!(out, "{}", c.encode_utf8(&mut [0; 4]).as_bytes().escape_ascii());
            }
        }
        let _ = write!(out, "{}", chunk.invalid().escape_ascii());
    }
    out
}

/// Whether this is neither a control character nor one that reorders the text around it.
fn is_plain(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes one line with no control character but tab.
pub fn line(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), |c| c == '\t' || is_plain(c))
}

/// Escapes as [`line`] does, but keeps line breaks.
pub fn block(bytes: impl AsRef<[u8]>) -> String {
    escape(bytes.as_ref(), |c| c == '\t' || c == '\n' || is_plain(c))
}

/// A file's line without its line ending.
pub fn content_line(bytes: &[u8]) -> String {
    line(bytes.lines().next().unwrap_or_default())
}

/// Gives at most `limit` bytes of `text`, and an ellipsis where it was cut.
pub fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.to_owned() } else { format!("{}…", &text[..text.floor_char_boundary(limit)]) }
}

/// Quotes bytes as one word for a shell, without printing a control character.
pub fn shell_word(bytes: &[u8]) -> String {
    if let Ok(word) = bytes.to_str()
        && word.chars().all(is_plain)
        && let Ok(quoted) = shlex::try_quote(word)
    {
        return quoted.into_owned();
    }
    format!("$'{}'", bytes.escape_ascii())
}

/// Gives a length of time as "12 s", "5 min", "3 h" or "2 days".
pub fn duration(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// Counts things, as in "1 file" or "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Writes the exact bytes for ortak's own processes. JSON gets a string, with stray bytes as `\xNN`.
pub fn serialize_bytes<S: Serializer>(bytes: &impl AsRef<[u8]>, serializer: S) -> Result<S::Ok, S::Error> {
    if serializer.is_human_readable() {
        serializer.serialize_str(&escape(bytes.as_ref(), |_| true))
    } else {
        serializer.serialize_bytes(bytes.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_and_stray_bytes_are_escaped() {
        assert_eq!(line(b"caf\xe9 \x1b[2J\n\xc3\xbc"), "caf\\xe9 \\x1b[2J\\nü");
        assert_eq!(block("a\nb\r"), "a\nb\\r");
    }

    #[test]
    fn a_shell_word_survives_a_shell() {
        for word in [&b"plain"[..], b"a b", b"it's", b"a\n'b\xff", b"$(true)"] {
            let script = format!("printf %s {}", shell_word(word));
            let echoed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(echoed.stdout, word);
        }
    }
}
