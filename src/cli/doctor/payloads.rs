//! Reports what the harnesses have sent that ortak couldn't read, as a version newer than the tested one may.

use super::finding::Finding;
use crate::cli::harness;
use crate::cli::place::Place;
use crate::engine::live::Client;
use crate::work::team::hooks::UnknownShapes;

/// Only a running daemon knows of any. If it doesn't answer, another check says so.
pub fn examine(place: &Place) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !place.is_mounted() {
        return findings;
    }
    for (sender, part) in Client::control(&place.checkout.root).ask(UnknownShapes).unwrap_or_default() {
        let title = sender.title();
        let detail = format!("{title} gave {part} in a form that ortak doesn't know, so it didn't count as seen");
        let fix =
            format!("Upgrade ortak, or use the {title} that it is tested with: {}", harness::tested_version(sender));
        findings.push(Finding::warning("hooks", detail, fix));
    }
    findings
}
