//! The checkout's daemon, settings and stores.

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

/// The checkout, if it can be read, and how its daemon is.
pub fn reach(repair: bool) -> (Option<Place>, Vec<Finding>) {
    try_reach(repair).unwrap_or_else(|error| (None, vec![Finding::failed("checkout", &error)]))
}

fn try_reach(repair: bool) -> Result<(Option<Place>, Vec<Finding>)> {
    let folder = Place::absolute(None)?;
    let unreachable = |detail: String, fix| Ok((None, vec![Finding::problem("daemon", detail, fix)]));
    let mut findings = Vec::new();
    match daemon::trouble_above(&folder) {
        Some((_, Trouble::Hung { pid })) => return unreachable(format!("{pid} isn't answering"), REPLACE_HUNG),
        Some((root, Trouble::Dead)) if !repair => {
            let reason = Record::find(&root).and_then(|(_, record)| record.crash?.gave_up);
            let reason = reason.map(|reason| format!(", and the supervisor gave up because {reason}"));
            return unreachable(format!("it has died{}", reason.unwrap_or_default()), "ortak mount && cd .");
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
    findings.push(match record.supervisor.is_some() && !record.is_supervised() {
        true => Finding::warning("daemon", format!("{pid} has lost its supervisor"), daemon::REMOUNT),
        false => Finding::ok("daemon", format!("{pid} is serving")),
    });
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
    let mut findings =
        Vec::from_iter(place.checkout.check_supported().err().map(|error| Finding::failed("git", &error)));
    match Config::load(&place.checkout.root) {
        Ok((_, warnings)) if warnings.is_empty() => findings.push(Finding::ok("settings", "they load")),
        Ok((_, warnings)) => findings.extend(
            warnings.iter().map(|warning| Finding::warning("settings", warning.to_string(), "$EDITOR ortak.toml")),
        ),
        Err(error) => findings.push(Finding::failed("settings", &error)),
    }
    for need in packages::needs(&place.checkout.root) {
        findings.push(Finding::warning("packages", format!("outside `ortak run`, {}", need.trouble), need.fix));
    }
    let audited = audit(place, repair)
        .or_else(|error| if error.is_damage() { damage(place, &error, repair) } else { Err(error) });
    findings.extend(audited.unwrap_or_else(|error| vec![Finding::failed("journal", &error)]));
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
    let judge = |check, fault: Option<String>, soundness: &str| match fault {
        None => Finding::ok(check, soundness),
        Some(fault) if repair => Finding::repaired(check, fault),
        Some(fault) => Finding::problem(check, fault, REPAIR),
    };
    let name = |what: &str, paths: &[RepoPath]| {
        let names: Vec<_> = paths.iter().map(RepoPath::to_string).collect();
        (!names.is_empty()).then(|| format!("{what}: {}", text::clip(&names.join(", "), 300)))
    };
    let histories = format!("sound, with the history of {}", text::count(audited.files, "file"));
    let mut findings = vec![
        judge("journal", name("a wrong checkpoint", &audited.bad_checkpoints), &histories),
        judge("files", name("not as the journal has it", &audited.differing), "each is as its last revision says"),
        judge("shadow", audited.shadow_fault, "it has a commit for each change, and passes git fsck"),
    ];
    let root = &place.checkout.root;
    if let Some(store) = Store::recorded(&place.checkout).filter(|store| !store.is_linked_from(root)) {
        if repair {
            store.link(&Disk::open(root)?)?;
        }
        findings.push(judge("links", Some("those in .ortak don't lead to the stores".into()), ""));
    }
    Ok(findings)
}

/// A daemon can't change its journal while it runs.
fn damage(place: &Place, error: &Error, repair: bool) -> Result<Vec<Finding>> {
    let is_mounted = place.is_mounted();
    let Some(store) = Store::recorded(&place.checkout).filter(|_| repair && !is_mounted) else {
        let fix = match is_mounted {
            true => format!("ortak unmount --no-publish; cd . && {REPAIR} && ortak mount && cd ."),
            false => REPAIR.to_owned(),
        };
        return Ok(vec![Finding::problem("journal", error.to_string(), fix)]);
    };
    store.set_aside(&store.lock(Live::STORE_WAIT)?)?;
    let restarted = Finding::repaired("journal", format!("{error}; a new one has been started"));
    Ok([restarted].into_iter().chain(audit(place, repair)?).collect())
}
