//! Checks that the machine has what ortak needs.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use nix::sys::inotify::{InitFlags, Inotify};
use nix::sys::statvfs::statvfs;
use nix::unistd::geteuid;

use super::finding::Finding;
use crate::cli::harness;
use crate::cli::place::Place;
use crate::mount::daemon;
use crate::mount::host::{self, Kind, Outlook};
use crate::rules::{Error, text};
use crate::store::journal::Store;
use crate::system::git;

const OLDEST_KERNEL: (u32, u32) = (5, 15);
/// This is the first git with `git repack --geometric` and `GIT_CONFIG_GLOBAL`.
const OLDEST_GIT: (u32, u32) = (2, 32);
const CAP_SYS_ADMIN: u32 = 21;
const MEGABYTE: u64 = 1 << 20;
/// With less room than this, a file as large as `journal.max_file_mb` may not fit.
const LOW_MEGABYTES: u64 = 64;
/// With less room than this, hardly any file fits.
const FULL_MEGABYTES: u64 = 2;

pub fn examine(place: Option<&Place>) -> Vec<Finding> {
    let mut findings = vec![fuse(place), kernel(), git_version(), inotify(place)];
    findings.push(views(place));
    if let Some(Place { checkout, .. }) = place {
        findings.extend(room("the checkout", &checkout.root));
        findings.extend(Store::recorded(checkout).and_then(|store| room("the state folder", &store.folder)));
    }
    findings.extend(hooks(place));
    findings
}

fn setting(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default().trim().to_owned()
}

fn views(place: Option<&Place>) -> Finding {
    let outlook = match Outlook::of(place.map_or("/".as_ref(), |place| &place.checkout.root)) {
        Ok(outlook) => outlook,
        Err(error) => return Finding::failed("views", &error),
    };
    let seccomp = "Run ortak outside the container or the sandbox that has taken seccomp for itself.";
    match (outlook.kind, outlook.trap_trouble) {
        (Kind::InPlace, None) => Finding::ok("views", "a view is at the checkout's own path"),
        (Kind::ThroughDaemon, None) => {
            Finding::ok("views", "a view is at the checkout's own path, served by the daemon")
        }
        (Kind::Copy(cause), None) => {
            Finding::warning("views", format!("{cause}, so a view is a copy at another path"), host::REMEDY)
        }
        (Kind::Copy(cause), Some(trouble)) => {
            Finding::warning("views", format!("{cause}, and {trouble}, so no view can be made"), host::REMEDY)
        }
        (_, Some(trouble)) => {
            Finding::warning("views", format!("{trouble}, so a server outside may do a view's work"), seccomp)
        }
    }
}

/// Only a mount shows what a container or a security module lets through.
fn fuse(place: Option<&Place>) -> Finding {
    // A sandbox has no FUSE device, and needs none.
    if place.is_some_and(|place| place.is_mounted()) {
        return Finding::ok("fuse", "the checkout is mounted");
    }
    if let Err(error) = daemon::check_fuse(false) {
        return Finding::failed("fuse", &error);
    }
    let folder = place.map_or_else(std::env::temp_dir, |place| place.checkout.git_dir.clone());
    match daemon::try_mount(&folder) {
        Ok(()) => Finding::ok("fuse", "a trial mount works"),
        Err(error) => {
            let confinement = Confinement {
                is_root: geteuid().is_root(),
                status: setting("/proc/self/status"),
                profile: setting("/proc/self/attr/apparmor/current"),
                confines_fusermount: setting("/sys/module/apparmor/parameters/enabled") == "Y"
                    && Path::new("/etc/apparmor.d/fusermount3").exists(),
            };
            confinement.explain(&error, place.map_or(&folder, |place| &place.checkout.root))
        }
    }
}

struct Confinement {
    is_root: bool,
    /// This process's status, as `/proc` has it.
    status: String,
    /// This process's AppArmor profile.
    profile: String,
    confines_fusermount: bool,
}

impl Confinement {
    fn field(&self, name: &str) -> &str {
        self.status.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().trim()
    }

    fn explain(&self, error: &Error, root: &Path) -> Finding {
        const START: &str = "Start the container with: --device /dev/fuse --cap-add SYS_ADMIN";
        let capabilities = u64::from_str_radix(self.field(if self.is_root { "CapEff:" } else { "CapBnd:" }), 16);
        let (cause, fix) = if capabilities.is_ok_and(|bits| bits >> CAP_SYS_ADMIN & 1 == 0) {
            ("CAP_SYS_ADMIN is withheld here, as in a container", START.to_owned())
        } else if !self.is_root && self.field("NoNewPrivs:") == "1" {
            ("no_new_privs is set here, so fusermount3 has no rights", "Run `ortak mount` outside this sandbox.".into())
        } else if self.profile.ends_with("(enforce)") {
            ("AppArmor confines this process", format!("{START} --security-opt apparmor=unconfined"))
        } else if !self.is_root && self.confines_fusermount {
            let folder = root.display();
            let rules = format!("mount fstype=fuse.ortak -> \"{folder}/\", umount \"{folder}/\",");
            let fix = format!(
                "echo {} | sudo tee -a /etc/apparmor.d/local/fusermount3 && sudo apparmor_parser -r /etc/apparmor.d/fusermount3",
                text::shell_word(rules.as_bytes())
            );
            ("AppArmor lets fusermount3 mount only under some folders", fix)
        } else {
            return Finding::failed("fuse", error);
        };
        Finding::problem("fuse", format!("{cause}: {error}"), fix)
    }
}

fn at_least(check: &'static str, version: &str, oldest: (u32, u32), fix: &str) -> Finding {
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    if numbers.next().zip(numbers.next()) >= Some(oldest) {
        return Finding::ok(check, version);
    }
    Finding::problem(check, format!("{version} is older than {}.{}", oldest.0, oldest.1), fix)
}

fn kernel() -> Finding {
    let fix = "Boot a newer kernel; on Debian: sudo apt install linux-image-generic";
    at_least("kernel", &format!("Linux {}", setting("/proc/sys/kernel/osrelease")), OLDEST_KERNEL, fix)
}

fn git_version() -> Finding {
    match git::run(git::command().current_dir("/").arg("--version")) {
        Ok(said) => {
            at_least("git", said.to_str_lossy().trim(), OLDEST_GIT, "Install a newer one: sudo apt install git")
        }
        Err(error) => Finding::failed("git", &error),
    }
}

/// Without a watch a folder is slower, and a change beneath the mount is found only when its file is next touched.
fn inotify(place: Option<&Place>) -> Finding {
    if let Err(errno) = Inotify::init(InitFlags::IN_CLOEXEC) {
        let detail = format!("no instance is left: {}", errno.desc());
        return Finding::warning("inotify", detail, "sudo sysctl fs.inotify.max_user_instances=1024");
    }
    let listed =
        place.and_then(|place| git::run(place.checkout.git().args(["ls-files", "-z"])).ok()).unwrap_or_default();
    let files = listed.split_str("\0").filter_map(|path| path.to_path().ok());
    let folders: HashSet<PathBuf> = files.flat_map(|file| file.ancestors().skip(1)).map(Path::to_owned).collect();
    let limit: usize = setting("/proc/sys/fs/inotify/max_user_watches").parse().unwrap_or_default();
    let detail = format!("{limit} watches allowed, and {} tracked", text::count(folders.len(), "folder"));
    // An editor and a dev server each watch as many folders as ortak does.
    if limit >= 3 * folders.len() {
        return Finding::ok("inotify", detail);
    }
    let wanted = (8 * folders.len()).next_power_of_two().max(1 << 19);
    Finding::warning("inotify", detail, format!("sudo sysctl fs.inotify.max_user_watches={wanted}"))
}

/// Checks the free space. It returns `None` for a disk that doesn't tell its size.
fn room(what: &str, folder: &Path) -> Option<Finding> {
    let disk = statvfs(folder).ok().filter(|disk| disk.blocks() > 0)?;
    let free = disk.blocks_available().saturating_mul(disk.fragment_size()) / MEGABYTE;
    let detail = format!("{free} MB free for {what}");
    let fix = format!(
        "Make room on the disk that this shows: df -h {}",
        text::shell_word(folder.as_os_str().as_encoded_bytes())
    );
    Some(match free {
        ..FULL_MEGABYTES => Finding::problem("space", detail, fix),
        FULL_MEGABYTES..LOW_MEGABYTES => Finding::warning("space", detail, fix),
        _ => Finding::ok("space", detail),
    })
}

/// The gate holds without hooks, so their lack is a warning.
fn hooks(place: Option<&Place>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for found in harness::found() {
        let checkup = harness::check(found, place.map(|place| place.checkout.root.as_path()));
        findings.push(match checkup.problem {
            Some(problem) => {
                Finding::warning("hooks", format!("{} (tested with {})", problem.cause, checkup.tested), problem.fix)
            }
            None => Finding::ok("hooks", format!("{} has them (tested with {})", checkup.harness, checkup.tested)),
        });
    }
    if findings.is_empty() {
        findings.push(Finding::ok("hooks", "no harness is installed that would need them"));
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::super::finding::State;
    use super::*;

    #[test]
    fn versions_compare_as_numbers() {
        for (version, is_new_enough) in
            [("Linux 5.4.0-91", false), ("Linux 5.15.0", true), ("Linux 10.0-rc1", true), ("Linux ", false)]
        {
            assert_eq!(at_least("kernel", version, OLDEST_KERNEL, "").state == State::Ok, is_new_enough, "{version}");
        }
    }

    #[test]
    fn a_refused_mount_is_put_down_to_what_confines_it() {
        let fix = |status: &str, profile: &str, confines_fusermount| {
            let status = format!("CapBnd:\t000001ffffffffff\n{status}");
            let confinement = Confinement { is_root: false, status, profile: profile.into(), confines_fusermount };
            confinement.explain(&Error::new("denied").hint("Ask."), Path::new("/srv/my app")).fix.unwrap()
        };
        assert!(fix("NoNewPrivs:\t1", "unconfined", true).contains("sandbox"));
        assert!(fix("", "docker-default (enforce)", false).contains("apparmor=unconfined"));
        assert!(fix("", "unconfined", true).contains("-> \"/srv/my app/\""));
        assert_eq!(fix("", "unconfined", false), "Ask.");
    }
}
