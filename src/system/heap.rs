//! Keeps the memory that one large save took from staying with the daemon. glibc would keep it for each thread.

/// Blocks from this size up go back to the kernel when they are freed. What one request needs is smaller.
pub const LARGE: usize = 2 << 20;

/// Left alone, glibc raises both limits with every large block that is freed.
pub fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    for limit in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: the call takes only integers.
        unsafe { libc::mallopt(limit, LARGE as i32) };
    }
}

/// Gives back the pages that many small blocks have left.
pub fn trim() {
    // SAFETY: the call takes only an integer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}
