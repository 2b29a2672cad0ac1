//! The AppArmor profile that the Debian package gives ortak, so that it may make user namespaces.

use std::fs;

const OWN_LABEL: &str = "/proc/thread-self/attr/apparmor/current";

/// Gives the profile up, ahead of an `exec`. A program that has no profile of its own would otherwise inherit this one,
/// and with it a right that the machine withholds from others. Under any other profile this does nothing.
pub fn leave_profile() -> std::io::Result<()> {
    if fs::read(OWN_LABEL).is_ok_and(|label| is_ours(&label)) {
        fs::write(OWN_LABEL, "changeprofile unconfined")?;
    }
    Ok(())
}

fn is_ours(label: &[u8]) -> bool {
    label.trim_ascii_end() == b"ortak (unconfined)"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_packages_profile_is_left() {
        let profile = include_str!("../../scripts/apparmor/ortak");
        assert!(profile.contains("profile ortak /usr/bin/ortak flags=(unconfined)"));
        assert!(is_ours(b"ortak (unconfined)\n"));
        for other in ["unconfined\n", "docker-default (enforce)\n", "ortak//&sandbox (mixed)\n"] {
            assert!(!is_ours(other.as_bytes()), "{other}");
        }
    }
}
