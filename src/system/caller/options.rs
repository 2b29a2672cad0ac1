//! Splits a command line into options and operands, as GNU's `getopt_long` does.

use bstr::{BString, ByteSlice};

/// The options of one program that ortak understands.
pub struct Syntax {
    /// The letters of the options that take no value.
    pub flags: &'static [u8],
    /// The letters of the options that take one.
    pub valued: &'static [u8],
    /// The long options, each with the letter that it stands for.
    pub long: &'static [(&'static str, u8)],
    /// Whether `-5` means `-n 5`.
    pub has_bare_count: bool,
}

#[derive(Default)]
pub struct Arguments<'a> {
    /// Each option's letter with its value, in order. A flag's value is empty.
    options: Vec<(u8, &'a [u8])>,
    pub operands: Vec<&'a [u8]>,
}

impl<'a> Arguments<'a> {
    /// Returns `None` if an option is unknown or lacks its value.
    pub fn parse(args: &'a [BString], syntax: &Syntax) -> Option<Self> {
        let mut parsed = Self::default();
        let mut rest = args.iter().map(|arg| arg.as_slice());
        while let Some(arg) = rest.next() {
            match arg {
                b"--" => parsed.operands.extend(rest.by_ref()),
                [b'-', b'-', option @ ..] => parsed.add_long(option, &mut rest, syntax)?,
                [b'-', count @ ..] if syntax.has_bare_count && number(count).is_some() => {
                    parsed.options.push((b'n', count));
                }
                [b'-', letters @ ..] if !letters.is_empty() => parsed.add_short(letters, &mut rest, syntax)?,
                _ => parsed.operands.push(arg),
            }
        }
        Some(parsed)
    }

    fn add_long(&mut self, option: &'a [u8], rest: &mut impl Iterator<Item = &'a [u8]>, syntax: &Syntax) -> Option<()> {
        let mut parts = option.splitn_str(2, "=");
        let name = parts.next()?;
        let &(_, letter) = syntax.long.iter().find(|(known, _)| known.as_bytes() == name)?;
        let value = if syntax.valued.contains(&letter) { parts.next().or_else(|| rest.next())? } else { &[] };
        self.options.push((letter, value));
        Some(())
    }

    /// The first letter that takes a value has the rest of the word for it, or else the next word.
    fn add_short(
        &mut self,
        letters: &'a [u8],
        rest: &mut impl Iterator<Item = &'a [u8]>,
        syntax: &Syntax,
    ) -> Option<()> {
        for (at, &letter) in letters.iter().enumerate() {
            if syntax.valued.contains(&letter) {
                let attached = &letters[at + 1..];
                let value = if attached.is_empty() { rest.next()? } else { attached };
                self.options.push((letter, value));
                break;
            }
            if !syntax.flags.contains(&letter) {
                return None;
            }
            self.options.push((letter, &[]));
        }
        Some(())
    }

    /// Whether the option was given, with no value or an empty one.
    pub fn has_flag(&self, letter: u8) -> bool {
        self.options.contains(&(letter, &[]))
    }

    pub fn values_of(&self, letter: u8) -> impl Iterator<Item = &'a [u8]> {
        self.options.iter().filter(move |&&(given, _)| given == letter).map(|&(_, value)| value)
    }
}

/// Reads digits alone, with no sign or unit.
pub fn number(text: &[u8]) -> Option<usize> {
    if !text.iter().all(u8::is_ascii_digit) {
        return None;
    }
    text.to_str().ok()?.parse().ok()
}
