//! Package managers that link files out of a store of their own, which no link can reach from the mount.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use bstr::ByteSlice;

use super::out;
use crate::rules::{Result, text};
use crate::store::journal::Store;
use crate::system::content::token;
use crate::system::git::Checkout;

/// pnpm has read this since version 11.
const PNPM_STORE: &str = "pnpm_config_store_dir";
/// Earlier versions read this. npm does too, and warns that it doesn't know it.
const OLD_PNPM_STORE: &str = "npm_config_store_dir";
const UV_MODE: &str = "UV_LINK_MODE";

/// What one package manager needs in order to work on the mount.
pub struct Need {
    variable: &'static str,
    value: OsString,
    pub trouble: &'static str,
    pub fix: String,
}

fn variable(name: &str) -> Option<OsString> {
    [name.to_lowercase(), name.to_uppercase()].into_iter().find_map(env::var_os).filter(|value| !value.is_empty())
}

fn own_folder(name: &str, default: &str) -> PathBuf {
    variable(name).map_or_else(|| env::home_dir().unwrap_or_default().join(default), PathBuf::from)
}

/// Whether a line in any of the files starts with one of the keys.
fn any_sets(files: &[PathBuf], keys: &[&str]) -> bool {
    for file in files {
        let Ok(text) = fs::read(file) else { continue };
        if text.lines().any(|line| keys.iter().any(|key| line.trim_ascii_start().starts_with_str(key))) {
            return true;
        }
    }
    false
}

fn pnpm(root: &Path) -> Option<Need> {
    let own = own_folder("XDG_CONFIG_HOME", ".config").join("pnpm");
    let home = env::home_dir().unwrap_or_default();
    let files = [
        own.join("rc"),
        own.join("config.yaml"),
        home.join(".npmrc"),
        root.join(".npmrc"),
        root.join("pnpm-workspace.yaml"),
    ];
    if !["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|name| root.join(name).exists())
        || [PNPM_STORE, OLD_PNPM_STORE].iter().any(|name| variable(name).is_some())
        || any_sets(&files, &["store-dir", "storeDir"])
    {
        return None;
    }
    let installed = installed_pnpm_store(root).and_then(|store| Some(store.parent()?.to_owned()));
    let store = installed.unwrap_or_else(default_pnpm_store).into_os_string();
    Some(Need {
        trouble: "pnpm would start a second store inside the checkout, and refuse to add to what is installed",
        fix: format!("pnpm config set --global store-dir {}", text::shell_word(store.as_encoded_bytes())),
        variable: PNPM_STORE,
        value: store,
    })
}

/// Returns the store that the installed packages came from. pnpm records it in YAML or in JSON, with a folder for the
/// store's version at its end.
fn installed_pnpm_store(root: &Path) -> Option<PathBuf> {
    let record = fs::read(root.join("node_modules/.modules.yaml")).ok()?;
    record.lines().find_map(|line| {
        let after_key = line.trim_ascii().trim_start_with(|c| c == '"').strip_prefix(b"storeDir")?;
        let (_, value) = after_key.split_once_str(":")?;
        value.trim_with(|c| " \"',".contains(c)).to_path().ok().map(Path::to_owned)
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
        variable: UV_MODE,
        value: "copy".into(),
        trouble: "uv would warn at each install that it can't link files from its cache",
        fix: format!("export {UV_MODE}=copy"),
    })
}

/// Returns the needs of the package managers that the project uses and that aren't set up for the mount yet.
pub fn needs(root: &Path) -> impl Iterator<Item = Need> {
    [pnpm(root), uv(root)].into_iter().flatten()
}

/// The variables that meet those needs, for a session's programs.
pub fn variables(checkout: &Checkout) -> Vec<(&'static str, OsString)> {
    let mut variables = Vec::new();
    for need in needs(&checkout.root) {
        variables.push((need.variable, need.value));
        if need.variable == PNPM_STORE && may_use_old_pnpm(&checkout.root) {
            match path_with_pnpm_wrapper(checkout) {
                Ok(path) => variables.extend(path.map(|path| ("PATH", path))),
                Err(error) => out::warn(format_args!("{}: {error}. Fix: {}", need.trouble, need.fix)),
            }
        }
    }
    variables
}

/// From version 11 on, a store's folder has pnpm's own major version.
fn may_use_old_pnpm(root: &Path) -> bool {
    let Some(store) = installed_pnpm_store(root) else { return true };
    let version = store.file_name().and_then(|name| name.to_str()?.strip_prefix('v')?.parse::<u32>().ok());
    version.is_none_or(|version| version < 11)
}

/// Makes a `pnpm` that sets the old variable for the real one alone, and returns a `PATH` that has it first.
fn path_with_pnpm_wrapper(checkout: &Checkout) -> Result<Option<OsString>> {
    let path = env::var_os("PATH").unwrap_or_default();
    let real = env::split_paths(&path).map(|folder| folder.join("pnpm")).find(|file| file.is_file());
    let (Some(real), Some(store)) = (real, Store::recorded(checkout)) else { return Ok(None) };
    let real = std::path::absolute(real)?.into_os_string();
    // Sessions may have different pnpms.
    let folder = store.folder.join("bin").join(token(real.as_encoded_bytes()));
    fs::create_dir_all(&folder)?;
    let mut wrapper = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempfile_in(&folder)?;
    let real = text::shell_word(real.as_encoded_bytes());
    writeln!(wrapper, "#!/usr/bin/env bash\n{OLD_PNPM_STORE}=${PNPM_STORE} exec {real} \"$@\"")?;
    wrapper.persist(folder.join("pnpm")).map_err(|failure| failure.error)?;
    let folders = std::iter::once(folder).chain(env::split_paths(&path));
    Ok(Some(env::join_paths(folders).map_err(std::io::Error::other)?))
}
