//! Numbers, in the several spellings that formatters turn into one another.

use super::tokens::{is_word_byte, word_length};

fn digits(text: &[u8]) -> usize {
    text.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'_').count()
}

fn starts_with_digit(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_digit)
}

/// The parts of `12.50e-3px`, each without the sign before it.
struct Parts<'a> {
    whole: &'a [u8],
    fraction: Option<&'a [u8]>,
    exponent: Option<&'a [u8]>,
    /// A unit, a type, or all that follows the zero of `0xff`.
    suffix: &'a [u8],
    length: usize,
}

fn exponent_length(text: &[u8]) -> usize {
    let [b'e' | b'E', rest @ ..] = text else { return 0 };
    let sign = usize::from(matches!(rest.first(), Some(b'+' | b'-')));
    if starts_with_digit(&rest[sign..]) { 1 + sign + digits(&rest[sign..]) } else { 0 }
}

/// Whether a dot before this text belongs to the number, unlike those of `1..2` and `1.max(2)`.
fn is_fraction(text: &[u8]) -> bool {
    match text.first() {
        Some(b'.') => text.get(1).is_some_and(u8::is_ascii_alphabetic) || text.starts_with(b"..."),
        Some(&byte) if is_word_byte(byte) => {
            byte.is_ascii_digit() || exponent_length(text) > 0 || (b"jJif".contains(&byte) && word_length(text) == 1)
        }
        _ => true,
    }
}

fn parts(text: &[u8]) -> Option<Parts<'_>> {
    if !starts_with_digit(text.strip_prefix(b".").unwrap_or(text)) {
        return None;
    }
    let (whole, mut rest) = text.split_at(digits(text));
    let mut fraction = None;
    if let [b'.', after @ ..] = rest
        && is_fraction(after)
    {
        fraction = Some(&after[..digits(after)]);
        rest = &after[digits(after)..];
    }
    let (exponent, rest) = rest.split_at(exponent_length(rest));
    // The fraction and the exponent of `0x1.8p3` count as its suffix.
    let is_hex = whole == b"0" && matches!(rest.first(), Some(b'x' | b'X'));
    let mut length = word_length(rest);
    if is_hex && rest.get(length) == Some(&b'.') {
        length += 1 + word_length(&rest[length + 1..]);
    }
    let (suffix, rest) = rest.split_at(length);
    Some(Parts { whole, fraction, exponent: exponent.get(1..), suffix, length: text.len() - rest.len() })
}

/// Gives the length of the number that the text starts with, or zero if it starts with none.
pub fn length(text: &[u8]) -> usize {
    parts(text).map_or(0, |parts| parts.length)
}

fn plain(part: &[u8]) -> String {
    String::from_utf8_lossy(part).to_lowercase().replace('_', "")
}

/// Gives one spelling for all of a number's. `has_integers` says that `1` and `1.0` are different things.
pub fn spelling(number: &[u8], has_integers: bool) -> Vec<u8> {
    let Some(parts) = parts(number) else { return number.to_vec() };
    let whole = plain(parts.whole);
    let fraction = plain(parts.fraction.unwrap_or_default());
    let exponent = plain(parts.exponent.unwrap_or_default());
    let suffix = plain(parts.suffix);
    // `0755` and `0o755` are one number, and `755` is another.
    if let Some(octal) = suffix.strip_prefix('o') {
        return format!("{whole}{octal}").into_bytes();
    }
    let is_integer = parts.fraction.is_none() && parts.exponent.is_none();
    if is_integer && suffix.is_empty() && whole.len() > 1 && whole.starts_with('0') {
        return whole.into_bytes();
    }
    let power = exponent.trim_start_matches(['+', '-', '0']);
    let sign = if exponent.starts_with('-') && !power.is_empty() { "-" } else { "" };
    let kind = if is_integer && has_integers { "integer" } else { "" };
    let whole = whole.trim_start_matches('0');
    format!("{kind}{whole}.{}e{sign}{power} {suffix}", fraction.trim_end_matches('0')).into_bytes()
}
