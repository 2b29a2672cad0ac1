//! Checks the checkout's daemon, settings and stores.

use super::finding::Finding;
use crate::cli::place::{Place, REPLACE_HUNG};
use crate::cli::{mount, packages};
use crate::engine::live::Live;
use crate::mount::daemon::{self, MountOptions, Record, Trouble};
use crate::rules::{Error, RepoPath, Result, text};
use crate::store::journal::Store;
use crate::system::Disk;
use crate::system::config::Config;
use crate::work::queries::Audit;

const REPAIR: &str = "ortak doctor --repair";

/// Returns the checkout, if it can be read, and the findings about its daemon.
pub fn reach(repair: bool) -> (Option<Place>, Vec<Finding>) {
    try_reach(repair).unwrap_or_else(|error| (None, vec![Finding::failed("checkout", &error)]))
}

fn try_reach(repair: bool) -> Result<(Option<Place>, Vec<Finding>)> {
    let folder = Place::absolute(None)?;
    let mut findings = Vec::new();
    match daemon::trouble_above(&folder) {
        Some((_, Trouble::Hung { pid })) => {
            return Ok((None, vec![Finding::problem("daemon", format!("{pid} isn't answering"), REPLACE_HUNG)]));
        }
        Some((root, Trouble::Dead)) if !repair => {
            let reason = Record::find(&root).and_then(|(_, record)| record.crash?.gave_up);
            let reason = reason.map(|reason| format!(", and the supervisor gave up because {reason}"));
            let detail = format!("it has died{}", reason.unwrap_or_default());
            return Ok((None, vec![Finding::problem("daemon", detail, "ortak mount && cd .")]));
        }
        Some((_, Trouble::Dead)) => {
            daemon::mount(&Place::revived(Some(&folder))?.checkout, MountOptions::default())?;
            findings.push(Finding::repaired("daemon", "it had died, and has been started again"));
        }
        None => {}
    }
    let place = Place::at(Some(&folder))?;
    let Some(pid) = place.daemon() else { return Ok((Some(place), vec![Finding::ok("daemon", "not mounted")])) };
    let record = Store::recorded(&place.checkout).map(|store| Record::of(&store)).unwrap_or_default();
    if record.daemon.is_some_and(|daemon| !daemon.is_alive()) {
        // It has just answered, so this is a sandbox that hides the machine's processes.
        return Ok((Some(place), vec![Finding::ok("daemon", "it is serving, from outside this sandbox")]));
    }
    if record.supervisor.is_some() && !record.is_supervised() {
        findings.push(Finding::warning("daemon", format!("{pid} has lost its supervisor"), daemon::REMOUNT));
    } else {
        findings.push(Finding::ok("daemon", format!("{pid} is serving")));
    }
    let strays = [
        ("beneath the mount", mount::beneath(&place.checkout.root, &record)),
        ("on a dead mount", mount::stranded(&record)),
    ];
    for (whereabouts, processes) in strays.into_iter().filter(|(_, processes)| !processes.is_empty()) {
        let detail = format!("still {whereabouts}: {}", mount::list(&processes));
        findings.push(Finding::warning("daemon", detail, "Run `cd .` in a shell, and restart anything else."));
    }
    Ok((Some(place), findings))
}

pub fn examine(place: &Place, repair: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Err(error) = place.checkout.check_supported() {
        findings.push(Finding::failed("git", &error));
    }
    match Config::load(&place.checkout.root) {
        Ok((_, warnings)) if warnings.is_empty() => findings.push(Finding::ok("settings", "they load")),
        Ok((_, warnings)) => {
            for warning in warnings {
                findings.push(Finding::warning("settings", warning.to_string(), "$EDITOR ortak.toml"));
            }
        }
        Err(error) => findings.push(Finding::failed("settings", &error)),
    }
    for need in packages::needs(&place.checkout.root) {
        findings.push(Finding::warning("packages", format!("outside `ortak run`, {}", need.trouble), need.fix));
    }
    let audited = match audit(place, repair) {
        Err(error) if error.is_damage() => handle_damage(place, &error, repair),
        audited => audited,
    };
    match audited {
        Ok(audited) => findings.extend(audited),
        Err(error) => findings.push(Finding::failed("journal", &error)),
    }
    for folder in Store::recorded(&place.checkout).iter().flat_map(Store::damaged_journals) {
        let folder = text::shell_word(folder.as_os_str().as_encoded_bytes());
        let fix = format!("When you no longer need it: rm -r {folder}");
        findings.push(Finding::warning("journal", format!("a damaged one was set aside in {folder}"), fix));
    }
    findings
}

fn audit(place: &Place, repair: bool) -> Result<Vec<Finding>> {
    let Some(client) = place.client_if_used()? else {
        return Ok(vec![Finding::ok("journal", "there is none until the first mount")]);
    };
    let audited = client.ask(Audit { repair })?;
    let mut findings = Vec::new();
    findings.push(if audited.bad_checkpoints.is_empty() {
        Finding::ok("journal", format!("sound, with the history of {}", text::count(audited.files, "file")))
    } else {
        fault("journal", format!("a wrong checkpoint: {}", list(&audited.bad_checkpoints)), repair)
    });
    findings.push(if audited.differing.is_empty() {
        Finding::ok("files", "each is as its last revision says")
    } else {
        fault("files", format!("not as the journal has it: {}", list(&audited.differing)), repair)
    });
    findings.push(match audited.shadow_fault {
        None => Finding::ok("shadow", "it has a commit for each change, and passes git fsck"),
        Some(detail) => fault("shadow", detail, repair),
    });
    let root = &place.checkout.root;
    if let Some(store) = Store::recorded(&place.checkout)
        && !store.is_linked_from(root)
    {
        if repair {
            store.link(&Disk::open(root)?)?;
        }
        findings.push(fault("links", "those in .ortak don't lead to the stores".to_owned(), repair));
    }
    Ok(findings)
}

/// Describes a fault that `--repair` mends.
fn fault(check: &'static str, detail: String, is_repaired: bool) -> Finding {
    if is_repaired { Finding::repaired(check, detail) } else { Finding::problem(check, detail, REPAIR) }
}

fn list(paths: &[RepoPath]) -> String {
    let names: Vec<_> = paths.iter().map(RepoPath::to_string).collect();
    text::clip(&names.join(", "), 300)
}

/// Sets a damaged journal aside, or says how to. A daemon can't change to another journal while it runs.
fn handle_damage(place: &Place, error: &Error, repair: bool) -> Result<Vec<Finding>> {
    if place.is_mounted() {
        let fix = format!("ortak unmount --no-publish; cd . && {REPAIR} && ortak mount && cd .");
        return Ok(vec![Finding::problem("journal", error.to_string(), fix)]);
    }
    if repair && let Some(store) = Store::recorded(&place.checkout) {
        store.set_aside(&store.lock(Live::STORE_WAIT)?)?;
        let mut findings = vec![Finding::repaired("journal", format!("{error}; a new one has been started"))];
        findings.extend(audit(place, repair)?);
        return Ok(findings);
    }
    Ok(vec![Finding::problem("journal", error.to_string(), REPAIR)])
}
