//! Finds the installed dependencies that don't agree with a view's own lockfile, and the command that installs the
//! right ones.
//!
//! Only a package manager that installs into the checkout matters here. Cargo and Go read the view's lockfile themselves.

use std::collections::BTreeSet;
use std::io::Read;

use super::installed::{self, Agreement};
use super::still::Still;
use crate::rules::{RepoPath, Result};
use crate::system::content::token;

const NODE: &str = "node_modules";
const PYTHON: &str = ".venv";

struct Manager {
    /// A project with no lockfile has its manifest here.
    lockfile: &'static str,
    manifest: &'static str,
    folder: &'static str,
    /// This fails where the lockfile lacks something of the manifest's, and writes neither.
    command: &'static str,
    /// This then installs what the manifest asks for, and writes neither.
    despite_lockfile: Option<&'static str>,
    /// This reads the manager's own record of what it has installed.
    agreement: fn(&Still, &RepoPath, &[u8]) -> Agreement,
}

const NPM: Manager = Manager {
    lockfile: "package-lock.json",
    manifest: "package.json",
    folder: NODE,
    command: "npm ci --no-audit --no-fund",
    despite_lockfile: Some("npm install --no-save --no-audit --no-fund"),
    agreement: installed::by_npm,
};

const OTHER_NODE: Manager = Manager { despite_lockfile: None, agreement: installed::unknown, ..NPM };

const UV: Manager = Manager {
    lockfile: "uv.lock",
    manifest: "pyproject.toml",
    folder: PYTHON,
    command: "uv sync --locked",
    despite_lockfile: Some("uv sync --frozen && uv pip install -r pyproject.toml"),
    agreement: installed::in_python,
};

/// Of those with one folder, the first whose lockfile the view has counts.
const MANAGERS: [Manager; 11] = [
    Manager {
        lockfile: "pnpm-lock.yaml",
        command: "pnpm install --frozen-lockfile",
        despite_lockfile: Some("pnpm install --no-lockfile"),
        agreement: installed::by_pnpm,
        ..NPM
    },
    Manager { lockfile: "yarn.lock", command: "yarn install --frozen-lockfile", ..OTHER_NODE },
    Manager { lockfile: "bun.lock", command: "bun install --frozen-lockfile", ..OTHER_NODE },
    Manager { lockfile: "bun.lockb", command: "bun install --frozen-lockfile", ..OTHER_NODE },
    Manager { lockfile: "npm-shrinkwrap.json", ..NPM },
    NPM,
    Manager { lockfile: "package.json", command: "npm install --no-package-lock --no-audit --no-fund", ..OTHER_NODE },
    UV,
    Manager {
        lockfile: "poetry.lock",
        command: "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install",
        despite_lockfile: None,
        ..UV
    },
    Manager {
        lockfile: "requirements.txt",
        manifest: "requirements.txt",
        folder: PYTHON,
        command: "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt",
        despite_lockfile: None,
        agreement: installed::unknown,
    },
    Manager {
        lockfile: "composer.lock",
        manifest: "composer.json",
        folder: "vendor",
        command: "composer install",
        despite_lockfile: None,
        agreement: installed::unknown,
    },
];

/// Tools keep their own output in a dependency folder under names that start with a dot. These are the install's.
const INSTALLED_DOT_NAMES: [&[u8]; 3] = [b".bin", b".pnpm", b".package-lock.json"];

/// The dependencies of one project in the checkout, which the view must have anew.
pub struct Install {
    /// The command runs in this project's folder.
    pub project: RepoPath,
    /// The folders that it fills. A workspace has one for each member.
    pub folders: Vec<RepoPath>,
    /// There is none if only left-out work has this project.
    pub command: Option<&'static str>,
    pub despite_lockfile: Option<&'static str>,
    pub lockfile: RepoPath,
    /// Two installs with one key are of the same lockfile, at the same place.
    pub key: String,
}

/// `start` is the folder that the view's command starts in.
pub fn installs_for(still: &Still, start: &RepoPath) -> Result<Vec<Install>> {
    let mut installs = Vec::<Install>::new();
    // A folder comes before those below it, so a workspace is met before its members.
    for project in candidates(still, start) {
        for name in [NODE, PYTHON, "vendor"] {
            let folder = project.join(name.as_bytes());
            let is_installed =
                still.sources.disk.fingerprint(&folder)?.is_folder() && !still.sources.tracked.folder(&folder);
            if is_installed && !installs.iter().any(|install| install.folders.contains(&folder)) {
                installs.extend(install_for(still, &project, name)?);
            }
        }
    }
    Ok(installs)
}

/// Returns the folders whose dependencies the command is likely to use, or that may differ in the view.
fn candidates(still: &Still, start: &RepoPath) -> BTreeSet<RepoPath> {
    let mut folders = vec![start.clone()];
    for path in still.layout.view.files.keys() {
        if MANAGERS.iter().any(|manager| [manager.lockfile, manager.manifest].map(str::as_bytes).contains(&path.name()))
        {
            folders.push(path.parent());
        }
    }
    for path in &still.opened().hidden {
        let mut folder = RepoPath::root();
        for part in path.parts() {
            if MANAGERS.iter().any(|manager| manager.folder.as_bytes() == part) {
                folders.push(folder);
                break;
            }
            folder = folder.join(part);
        }
    }
    let mut candidates = BTreeSet::from([RepoPath::root()]);
    for mut folder in folders {
        while candidates.insert(folder.clone()) {
            folder = folder.parent();
        }
    }
    candidates
}

fn install_for(still: &Still, project: &RepoPath, name: &str) -> Result<Option<Install>> {
    let folder = project.join(name.as_bytes());
    let mut in_checkout = None;
    for manager in MANAGERS.iter().filter(|manager| manager.folder == name) {
        let lockfile = project.join(manager.lockfile.as_bytes());
        let Some(locked) = still.file(&lockfile)? else {
            if still.sources.disk.fingerprint(&lockfile)?.is_file() {
                in_checkout = Some(lockfile);
            }
            continue;
        };
        if !manager.has_lockfile() && is_in_workspace(still, project, name)? {
            return Ok(None);
        }
        if is_right(still, manager, &lockfile, &locked, &folder) {
            return Ok(None);
        }
        return Ok(Some(Install {
            project: project.clone(),
            folders: folders_of(still, manager, project)?,
            command: Some(manager.command),
            despite_lockfile: manager.despite_lockfile,
            key: token(&[lockfile.as_bytes(), b"\0", &locked].concat()).replace(|c: char| !c.is_alphanumeric(), ""),
            lockfile,
        }));
    }
    Ok(in_checkout.map(|lockfile| Install {
        project: project.clone(),
        folders: vec![folder],
        command: None,
        despite_lockfile: None,
        lockfile,
        key: String::new(),
    }))
}

impl Manager {
    fn has_lockfile(&self) -> bool {
        self.lockfile != self.manifest
    }
}

fn has_lockfile(still: &Still, project: &RepoPath, name: &str) -> Result<bool> {
    for manager in MANAGERS.iter().filter(|manager| manager.folder == name && manager.has_lockfile()) {
        if still.find(&project.join(manager.lockfile.as_bytes()))?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A member of a workspace has a manifest of its own, and its lockfile in a folder above.
fn is_in_workspace(still: &Still, project: &RepoPath, name: &str) -> Result<bool> {
    let mut folder = project.clone();
    while name == NODE && !folder.is_root() {
        folder = folder.parent();
        if has_lockfile(still, &folder, name)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_right(still: &Still, manager: &Manager, lockfile: &RepoPath, locked: &[u8], folder: &RepoPath) -> bool {
    if has_hidden_parts(still, folder) {
        return false;
    }
    match (manager.agreement)(still, folder, locked) {
        Agreement::Exact => true,
        Agreement::Differs => false,
        Agreement::Unknown => {
            // What is installed is then taken to be what the checkout's lockfile says.
            let mut in_checkout = Vec::new();
            let is_read =
                still.sources.disk.reader(lockfile).is_ok_and(|mut file| file.read_to_end(&mut in_checkout).is_ok());
            is_read && (in_checkout == locked || installed::ask_for_the_same(lockfile, &in_checkout, locked))
        }
    }
}

/// Whether left-out work went into an installed package, as when one is built from the project's own sources.
fn has_hidden_parts(still: &Still, folder: &RepoPath) -> bool {
    let later = still.opened().hidden.range(folder.join(b"")..);
    later.map_while(|path| path.below(folder)).map(RepoPath::cleaned).any(|rest| {
        let top = rest.parts().next().unwrap_or_default();
        let is_a_tools = top.starts_with(b".") && !INSTALLED_DOT_NAMES.contains(&top);
        !is_a_tools && !rest.parts().any(|part| part == b"__pycache__")
    })
}

fn folders_of(still: &Still, manager: &Manager, project: &RepoPath) -> Result<Vec<RepoPath>> {
    let mut members = BTreeSet::from([project.clone()]);
    if manager.folder == NODE && manager.has_lockfile() {
        let committed = still.sources.project.files_under(still.commit, project)?;
        for path in committed.iter().chain(still.layout.view.files.keys()) {
            if path.name() == manager.manifest.as_bytes()
                && path.below(project).is_some()
                && !has_lockfile(still, &path.parent(), NODE)?
            {
                members.insert(path.parent());
            }
        }
    }
    let mut folders = Vec::new();
    for member in members {
        let folder = member.join(manager.folder.as_bytes());
        if !still.has_files_under(&folder)? && !member.parts().any(|part| part == NODE.as_bytes()) {
            folders.push(folder);
        }
    }
    Ok(folders)
}
