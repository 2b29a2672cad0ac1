//! Checks on single settings. They run while a file is parsed, so that an error has its line.

use globset::{Glob, GlobBuilder};
use serde::de::{Deserialize, Deserializer, Error};

pub fn glob(pattern: &str) -> Result<Glob, globset::Error> {
    GlobBuilder::new(pattern.trim_start_matches('/')).literal_separator(true).build()
}

fn checked<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    input: D,
    expected: &str,
    is_valid: impl Fn(&T) -> bool,
) -> Result<T, D::Error> {
    match T::deserialize(input) {
        Ok(value) if is_valid(&value) => Ok(value),
        _ => Err(Error::custom(format!("expected {expected}"))),
    }
}

pub fn margin<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    checked(input, "a whole number from 0 to 1000000", |lines| *lines <= 1_000_000)
}

pub fn minutes<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    checked(input, "a number of minutes from 0 to 525600 (a year)", |minutes| (0.0..=525_600.0).contains(minutes))
}

pub fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    checked(input, "a number of seconds from 0 to 86400 (a day)", |seconds| (0.0..=86_400.0).contains(seconds))
}

pub fn timeout<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    checked(input, "a number of seconds above 0, up to 600", |seconds| *seconds > 0.0 && *seconds <= 600.0)
}

pub fn arguments<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    checked(input, "a program and its arguments, such as [\"judge\", \"{prompt}\"]", |words: &Vec<String>| {
        words.first().is_some_and(|program| !program.is_empty())
    })
}

pub fn notifier<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    checked(input, "a program and its arguments, such as [\"notify-send\", \"{message}\"]", |words: &Vec<String>| {
        words.first().is_none_or(|program| !program.is_empty())
    })
}

pub fn wakings<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    checked(input, "a whole number from 0 to 1000", |times| *times <= 1000)
}

pub fn megabytes<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    // SQLite holds no value over a billion bytes.
    checked(input, "a whole number from 1 to 512", |size| (1..=512).contains(size))
}

pub fn room<'de, D: Deserializer<'de>>(input: D) -> Result<u64, D::Error> {
    checked(input, "a whole number from 0 to 1000000", |size| *size <= 1_000_000)
}

pub fn globs<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    let patterns = Vec::<String>::deserialize(input)?;
    for pattern in &patterns {
        glob(pattern).map_err(Error::custom)?;
    }
    Ok(patterns)
}

fn is_branch_name(name: &str) -> bool {
    !name.starts_with('-') && !name.contains('\0') && git2::Reference::is_valid_name(&format!("refs/heads/{name}"))
}

pub fn base_branch<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    checked(input, "a branch name, such as \"main\"", |name: &Option<String>| {
        name.as_deref().is_none_or(is_branch_name)
    })
}

pub fn branch_prefix<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    checked(input, "the start of a branch name, such as \"task/\"", |prefix| is_branch_name(&format!("{prefix}name")))
}
