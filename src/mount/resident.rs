//! Has the buffers that FUSE requests are read into in memory before the first request comes.
//!
//! The kernel faults in no page for a thread that has been killed. It fails the request that it was copying with `EIO`,
//! and the next daemon never hears of it. fuser allocates those buffers itself, so this is the only place to reach them.

use std::alloc::{GlobalAlloc, Layout, System};

/// fuser's buffers are zeroed, and no smaller than this.
const BUFFER: usize = 16 << 20;

/// The largest write that ortak asks for, with room for its header.
const USED: usize = (1 << 20) + 2 * PAGE;

const PAGE: usize = 4096;

pub struct Allocator;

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
            // SAFETY: each offset is inside the block, which stays zeroed.
            (0..USED).step_by(PAGE).for_each(|offset| unsafe { block.add(offset).write_volatile(0) });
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
