//! The table of guarded accesses, each with the place to go on from after a fault. The linker
//! gathers it, so an access that succeeds costs one extra instruction.

/// Each field is an address, relative to itself.
#[repr(C)]
struct Entry {
    load: i32,
    landing: i32,
}

unsafe extern "C" {
    static __start_stacktick_guarded: Entry;
    static __stop_stacktick_guarded: Entry;
}

pub(super) fn landing_for(pc: usize) -> Option<usize> {
    let (start, end) = (&raw const __start_stacktick_guarded, &raw const __stop_stacktick_guarded);
    let count = (end as usize - start as usize) / size_of::<Entry>();
    // SAFETY: the linker puts these symbols at the ends of a constant section of entries.
    let entries = unsafe { core::slice::from_raw_parts(core::hint::black_box(start), count) };
    let resolve = |field: &i32| (core::ptr::from_ref(field) as usize).wrapping_add(*field as usize);
    entries.iter().find(|entry| resolve(&entry.load) == pc).map(|entry| resolve(&entry.landing))
}
