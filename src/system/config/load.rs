//! Reads the user's settings, then lays the checkout's over them.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use toml::de::DeTable;
use toml::{Table, Value};

use super::{Config, FILE_NAME};
use crate::rules::{Context, Error, Result, text};
use crate::system::without_bom;

/// These are the tables and keys of the settings that run a program or a model, which a cloned repository must not choose.
const USER_ONLY: &[(&str, &str)] = &[
    ("publish", "hooks"),
    ("arbiter", "enabled"),
    ("arbiter", "command"),
    ("arbiter", "timeout_secs"),
    ("wake", "limit"),
    ("notify", "command"),
];

const MAX_BYTES: u64 = 1 << 20;

impl Config {
    /// The settings for the checkout at `root`, and warnings to show.
    pub fn load(root: &Path) -> Result<(Self, Vec<String>)> {
        let user = match user_file() {
            Some(file) => read(&file)?,
            None => Table::new(),
        };
        layer(user, read(&root.join(FILE_NAME))?, USER_ONLY)
    }
}

fn user_file() -> Option<PathBuf> {
    let folder = match std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from) {
        Some(folder) if folder.is_absolute() => folder,
        _ => std::env::home_dir()?.join(".config"),
    };
    Some(folder.join("ortak/config.toml"))
}

/// Lays the checkout's settings over the user's. Each one in `user_only` is left out, with a warning.
fn layer(mut settings: Table, project: Table, user_only: &[(&str, &str)]) -> Result<(Config, Vec<String>)> {
    let mut warnings = Vec::new();
    for (name, table) in project {
        let below = settings.entry(&name).or_insert_with(|| Table::new().into());
        let Value::Table(below) = below else { return Err(not_a_table(&name)) };
        let Value::Table(table) = table else { return Err(not_a_table(&name)) };
        for (key, value) in table {
            if user_only.contains(&(&name, &key)) {
                warnings.push(format!("{FILE_NAME}: {name}.{key} is ignored, because it decides what ortak runs. Set it in ~/.config/ortak/config.toml."));
            } else {
                below.insert(key, value);
            }
        }
    }
    let config = settings.try_into().map_err(|error| Error::new(format!("the settings don't combine: {error}")))?;
    Ok((config, warnings))
}

fn not_a_table(name: &str) -> Error {
    Error::new(format!("the setting {name} must be a table")).hint(format!("Write it as [{name}]."))
}

/// A missing file is an empty one.
fn read(file: &Path) -> Result<Table> {
    let mut bytes = Vec::new();
    let opened = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(file);
    match opened.and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Table::new()),
        Err(error) => Err(Error::from(error).hint("Make it a readable file, or remove it."))
            .context(format_args!("can't read {}", file.display())),
        Ok(size) if size as u64 > MAX_BYTES => {
            Err(Error::new(format!("{} is over 1 MB", file.display())).hint("Shorten or remove it."))
        }
        Ok(_) => parse(file, &bytes),
    }
}

fn parse(file: &Path, bytes: &[u8]) -> Result<Table> {
    let bytes = without_bom(bytes);
    let source =
        str::from_utf8(bytes).map_err(|error| fault_at(file, bytes, error.valid_up_to(), "this isn't UTF-8 text"))?;
    if source.parse::<Table>().is_ok_and(|table| table.get("publish").is_some_and(|it| it.get("check").is_some())) {
        return Err(Error::new(format!("{}: the setting publish.check has become `git config ortak.check`", file.display()))
            .hint("Remove it there, and run this in each checkout: git config ortak.check 'COMMAND'. The command runs at the checkout's root, with its ignored files."));
    }
    // The values are checked against `Config` now, because after the two files are merged an error has no line.
    let parsed = toml::from_str::<Config>(source).and_then(|_| source.parse());
    parsed.map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let key = key_at(source, offset).unwrap_or_else(|| line_at(source, offset));
        fault_at(file, bytes, offset, &format!("{key}: {}", error.message()))
    })
}

fn fault_at(file: &Path, bytes: &[u8], offset: usize, cause: &str) -> Error {
    let line = 1 + bytes.iter().take(offset).filter(|&&byte| byte == b'\n').count();
    Error::new(format!("{}, line {line}: {}", file.display(), text::clip(&text::line(cause), 500)))
        .hint("Correct that line, or remove it to get the default.")
}

/// The dotted key whose name or value lies at `offset`.
fn key_at(source: &str, offset: usize) -> Option<String> {
    let document = DeTable::parse(source).ok()?;
    for (name, table) in document.get_ref() {
        for (key, value) in table.get_ref().as_table().into_iter().flatten() {
            if (key.span().start..value.span().end).contains(&offset) {
                return Some(format!("{}.{}", name.get_ref(), key.get_ref()));
            }
        }
        if name.span().contains(&offset) || table.span().start == offset {
            return Some(name.get_ref().to_string());
        }
    }
    None
}

fn line_at(source: &str, offset: usize) -> String {
    let start = source[..source.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
    text::clip(source[start..].lines().next().unwrap_or_default().trim(), 80)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::fuzz;
    use crate::system::config::{StaleMode, TEMPLATE};

    fn table(source: &str) -> Result<Table> {
        parse(Path::new(FILE_NAME), source.as_bytes())
    }

    #[test]
    fn the_checkout_overrides_the_user_key_by_key_but_for_programs() {
        let user = table("[gate]\nmargin_lines = 1\nstale = 'file'\nviewers = ['mine']").unwrap();
        let project =
            table("\u{feff}[gate]\r\nmargin_lines = 5\r\npresence_minutes = 2\r\nviewers = ['theirs']\r\n").unwrap();
        let (config, warnings) = layer(user, project, &[("gate", "viewers")]).unwrap();
        assert_eq!(
            (config.gate.margin_lines, config.gate.stale, config.presence().as_secs()),
            (5, StaleMode::File, 120)
        );
        assert_eq!((config.gate.viewers, warnings.len()), (vec!["mine".to_owned()], 1));
    }

    #[test]
    fn an_error_names_the_line_and_the_key() {
        for (source, expected) in [
            ("[gate]\n\nmargin = 1", "line 3: gate.margin: unknown"),
            ("[gate]\nmargin_lines = -1", "line 2: gate.margin_lines: expected"),
            ("[gate]\npresence_minutes = nan", "line 2: gate.presence_minutes"),
            ("[gate]\nstale = 'all'", "line 2: gate.stale"),
            ("[gate]\nstale = all", "line 2: stale = all"),
            ("[gate]\nviewers = [\n1]", "line 3: gate.viewers"),
            ("[gate]\ngenerated = ['[']", "line 2: gate.generated"),
            ("\n[gates]", "line 2: gates"),
            ("publish.branch_prefix = 'a b'", "line 1: publish.branch_prefix"),
        ] {
            let message = table(source).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn every_example_in_the_template_is_valid() {
        let settings: Vec<_> =
            TEMPLATE.lines().map(|line| if line.contains(" = ") { &line[2..] } else { line }).collect();
        let (config, _) = layer(Table::new(), table(&settings.join("\n")).unwrap(), &[]).unwrap();
        assert!(config.is_generated(&"api/user.pb.go".into()) && !config.is_generated(&"api/user.go".into()));
    }

    proptest::proptest! {
        #[test]
        fn fuzz_settings_load_or_name_a_line(
            source in fuzz::bytes("[gate]|[arbiter]|[|]|stale|margin_lines|viewers|.| = |'|\"|1|-1e99|{|}|#", 12),
        ) {
            match parse(Path::new(FILE_NAME), &source) {
                Ok(table) => assert!(!layer(Table::new(), table, USER_ONLY).is_ok_and(|(config, _)| config.arbiter.enabled)),
                Err(error) => assert!(error.to_string().contains(", line ") && fuzz::is_printable(&error.to_string())),
            }
        }
    }
}
