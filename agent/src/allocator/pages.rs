//! Where the agent's heap gets its memory, so that the account knows it for ours.

use std::ptr;

use stacktick_sys::mapping;

pub struct Pages;

// SAFETY: the memory is new and zeroed, and dlmalloc gives back only what it no longer uses.
unsafe impl dlmalloc::Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        mapping::map(size).map_or((ptr::null_mut(), 0, 0), |start| (start as *mut u8, size, 0))
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, start: *mut u8, old_size: usize, new_size: usize) -> bool {
        self.free(start.wrapping_add(new_size), old_size - new_size)
    }

    fn free(&self, start: *mut u8, size: usize) -> bool {
        // SAFETY: as above.
        unsafe { mapping::unmap(start as usize, size) }
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        mapping::page_size()
    }
}
