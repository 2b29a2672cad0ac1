//! Knows how much room the store's disk has, without asking it for each file of a folder that is being deleted.

use std::path::Path;
use std::time::{Duration, Instant};

/// A disk with this much free is very unlikely to be full within [`TRUSTED_FOR`]. One with less is asked every time.
const AMPLE: u64 = 256 << 20;
const TRUSTED_FOR: Duration = Duration::from_millis(50);

/// Asks for the free bytes on the disk that holds this folder, which need not exist yet. A disk that doesn't say has
/// no limit.
pub fn beside(folder: &Path) -> u64 {
    match nix::sys::statvfs::statvfs(folder.parent().unwrap_or(folder)) {
        Ok(disk) if disk.blocks() > 0 => disk.blocks_available().saturating_mul(disk.fragment_size()),
        _ => u64::MAX,
    }
}

#[derive(Default)]
pub struct FreeSpace {
    last: Option<Answer>,
}

struct Answer {
    bytes: u64,
    time: Instant,
}

impl FreeSpace {
    /// Gives the last answer if that was recent and ample, and otherwise asks again.
    pub fn estimate(&mut self, now: Instant, ask: impl FnOnce() -> u64) -> u64 {
        if let Some(last) = &self.last
            && last.bytes >= AMPLE
            && now.duration_since(last.time) < TRUSTED_FOR
        {
            return last.bytes;
        }
        let bytes = ask();
        self.last = Some(Answer { bytes, time: now });
        bytes
    }

    pub fn forget(&mut self) {
        self.last = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_recent_and_ample_answer_is_used_again() {
        let start = Instant::now();
        let later = start + TRUSTED_FOR;
        let mut space = FreeSpace::default();
        assert_eq!(space.estimate(start, || AMPLE), AMPLE);
        assert_eq!(space.estimate(start + TRUSTED_FOR / 2, || 1), AMPLE);
        assert_eq!(space.estimate(later, || AMPLE - 1), AMPLE - 1);
        assert_eq!(space.estimate(later, || AMPLE), AMPLE);
        space.forget();
        assert_eq!(space.estimate(later, || 2), 2);
    }
}
