//! Has the buffers that FUSE requests are read into in memory before the first request comes.
//!
//! The kernel faults in no page for a thread that has been killed. It fails the request that it was copying with `EIO`,
//! and the next daemon never hears of it. fuser allocates those buffers itself, and lends them to nobody before
//! a request is in them, so the allocator is the only place to reach them. `mlockall` would do without one, but it
//! takes all 16 MB of each buffer, which is more than an ordinary user may lock.

use std::alloc::{GlobalAlloc, Layout, System};

/// fuser's buffers are zeroed, and no smaller than this.
const BUFFER: usize = 16 << 20;

/// The largest write that ortak asks for, with room for its header.
const USED: usize = (1 << 20) + 2 * PAGE;

const PAGE: usize = 4096;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The system's allocator, except that it touches the first pages of each block that could be such a buffer.
struct Allocator;

// SAFETY: every block comes from the system's allocator and goes back to it, with its caller's layout.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        let block = unsafe { System.alloc_zeroed(layout) };
        if layout.size() >= BUFFER && !block.is_null() {
            for offset in (0..USED).step_by(PAGE) {
                // SAFETY: the offset is inside the block, which stays zeroed.
                unsafe { block.add(offset).write_volatile(0) };
            }
        }
        block
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
