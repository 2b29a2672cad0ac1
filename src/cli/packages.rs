//! Package managers that link files out of a store of their own, which no link can reach from the mount.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::rules::text;

/// pnpm has read the first since version 11, and the second before that.
const PNPM_STORE: [&str; 2] = ["pnpm_config_store_dir", "npm_config_store_dir"];
const UV_MODE: &str = "UV_LINK_MODE";

/// What one package manager needs in order to work on the mount.
pub struct Need {
    pub variables: Vec<(&'static str, OsString)>,
    pub trouble: &'static str,
    pub fix: String,
}

fn variable(name: &str) -> Option<OsString> {
    [name.to_lowercase(), name.to_uppercase()].into_iter().find_map(std::env::var_os).filter(|value| !value.is_empty())
}

fn own_folder(name: &str, default: &str) -> PathBuf {
    variable(name).map_or_else(|| std::env::home_dir().unwrap_or_default().join(default), PathBuf::from)
}

/// Whether a line in any of the files starts with one of the keys.
fn any_sets(files: &[PathBuf], keys: &[&str]) -> bool {
    for file in files {
        let Ok(text) = std::fs::read(file) else { continue };
        if text.lines().any(|line| keys.iter().any(|key| line.trim_ascii_start().starts_with_str(key))) {
            return true;
        }
    }
    false
}

fn pnpm(root: &Path) -> Option<Need> {
    let own = own_folder("XDG_CONFIG_HOME", ".config").join("pnpm");
    let home = std::env::home_dir().unwrap_or_default();
    let files = [
        own.join("rc"),
        own.join("config.yaml"),
        home.join(".npmrc"),
        root.join(".npmrc"),
        root.join("pnpm-workspace.yaml"),
    ];
    if !["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|name| root.join(name).exists())
        || PNPM_STORE.iter().any(|name| variable(name).is_some())
        || any_sets(&files, &["store-dir", "storeDir"])
    {
        return None;
    }
    let store = installed_pnpm_store(root).unwrap_or_else(default_pnpm_store).into_os_string();
    Some(Need {
        trouble: "pnpm would start a second store inside the checkout, and refuse to add to what is installed",
        fix: format!("pnpm config set --global store-dir {}", text::shell_word(store.as_encoded_bytes())),
        variables: PNPM_STORE.map(|name| (name, store.clone())).into(),
    })
}

/// Returns the store that the installed packages came from. pnpm records it in YAML or in JSON, with a folder for the
/// store's version at its end.
fn installed_pnpm_store(root: &Path) -> Option<PathBuf> {
    let record = std::fs::read(root.join("node_modules/.modules.yaml")).ok()?;
    record.lines().find_map(|line| {
        let after_key = line.trim_ascii().trim_start_with(|c| c == '"').strip_prefix(b"storeDir")?;
        let (_, value) = after_key.split_once_str(":")?;
        value.trim_with(|c| " \"',".contains(c)).to_path().ok()?.parent().map(Path::to_owned)
    })
}

fn default_pnpm_store() -> PathBuf {
    match variable("PNPM_HOME") {
        Some(home) => PathBuf::from(home).join("store"),
        None => own_folder("XDG_DATA_HOME", ".local/share").join("pnpm/store"),
    }
}

fn uv(root: &Path) -> Option<Need> {
    let files = [
        own_folder("XDG_CONFIG_HOME", ".config").join("uv/uv.toml"),
        root.join("uv.toml"),
        root.join("pyproject.toml"),
    ];
    if !root.join("uv.lock").exists() || variable(UV_MODE).is_some() || any_sets(&files, &["link-mode"]) {
        return None;
    }
    Some(Need {
        variables: vec![(UV_MODE, "copy".into())],
        trouble: "uv would warn at each install that it can't link files from its cache",
        fix: format!("export {UV_MODE}=copy"),
    })
}

/// Returns the needs of the package managers that the project uses and that aren't set up for the mount yet.
pub fn needs(root: &Path) -> impl Iterator<Item = Need> {
    [pnpm(root), uv(root)].into_iter().flatten()
}
