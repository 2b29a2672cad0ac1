//! A view's address. Values are bytes, because paths are.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::rules::{Error, RepoPath, Result, text};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    pub page: String,
    values: BTreeMap<String, Vec<u8>>,
}

impl Link {
    pub fn to(page: &str) -> Self {
        Self { page: page.to_owned(), values: BTreeMap::new() }
    }

    /// Reads a query string. An empty value counts as none, as a form's blank field does.
    pub fn parse(page: &str, query: &str) -> Self {
        let mut link = Self::to(page);
        for pair in query.split('&') {
            if let Some((key, value)) = pair.split_once('=')
                && key.bytes().all(|byte| byte.is_ascii_lowercase())
            {
                link = link.with(key, percent_decode_str(&value.replace('+', " ")).collect::<Vec<_>>());
            }
        }
        link
    }

    #[must_use]
    pub fn with(&self, key: &str, value: impl AsRef<[u8]>) -> Self {
        let mut link = self.clone();
        match value.as_ref() {
            [] => link.values.remove(key),
            value => link.values.insert(key.to_owned(), value.to_vec()),
        };
        link
    }

    #[must_use]
    pub fn without(&self, key: &str) -> Self {
        self.with(key, "")
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.values.get(key).map(|value| String::from_utf8_lossy(value).into_owned())
    }

    pub fn bytes(&self, key: &str) -> Option<Vec<u8>> {
        self.values.get(key).cloned()
    }

    /// Returns `None` also for a value that is no path in the checkout.
    pub fn path(&self, key: &str) -> Option<RepoPath> {
        RepoPath::new(self.bytes(key)?).ok()
    }

    pub fn parsed<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        self.read(key, |value| value.parse().ok())
    }

    pub fn read<T>(&self, key: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(value) = self.text(key) else { return Ok(None) };
        match read(&value) {
            Some(read) => Ok(Some(read)),
            None => Err(Error::usage(format!("there is no {key} \"{}\"", text::clip(&text::line(value), 100)))
                .hint("Check the address, or choose a view above.")),
        }
    }
}

/// Makes a random text, for an address that nobody can guess.
pub fn secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| Error::new(format!("can't make a random token: {error}")))?;
    Ok(hex::encode(bytes))
}

/// The address is relative, so that the browser keeps the token in front of it.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "./{}", self.page)?;
        let mut separator = '?';
        for (key, value) in &self.values {
            write!(f, "{separator}{key}={}", percent_encode(value, ESCAPED))?;
            separator = '&';
        }
        Ok(())
    }
}

impl maud::Render for Link {
    fn render(&self) -> maud::Markup {
        self.to_string().render()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_an_address() {
        let link = Link::to("file").with("path", b"a b+c&d=e#f%/\xff\n\"<").with("rev", "2");
        let shown = link.to_string();
        assert_eq!(Link::parse("file", shown.strip_prefix("./file?").unwrap()), link);
        assert_eq!(Link::parse("file", "q=a+b&path=&<=1&%"), Link::to("file").with("q", "a b"));
    }
}
