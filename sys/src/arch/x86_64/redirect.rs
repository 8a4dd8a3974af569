//! Turns a library's direct calls of one of its own functions to a probe.

use core::ffi::c_void;
use core::ops::Range;

use crate::arch::CACHE_LINE;
use crate::mapping::page_size;

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const LENGTH: usize = 5;
/// `jmp .`, which holds a thread while the rest of its instruction is written.
const WAIT: [u8; 2] = [0xeb, 0xfe];
/// `jmp [rip]`, which the address follows.
const FAR_JUMP: [u8; 6] = [0xff, 0x25, 0, 0, 0, 0];
const RELAY_SIZE: usize = 16;

/// The probe may be out of a call's reach, so the calls go to a relay in the unused end of the
/// code's last page. Each `number` has its own. An error says what stands in the way.
///
/// # Safety
/// `code` must be a whole executable segment that stays loaded, and `probe` able to stand in for
/// `function` for good. Only one thread may be changing the segment.
pub unsafe fn redirect_calls(
    code: Range<usize>,
    (function, probe): (usize, usize),
    number: usize,
) -> Result<(), &'static str> {
    let relay = code.end.next_multiple_of(page_size()) - (number + 1) * RELAY_SIZE;
    if relay < code.end {
        return Err("its library has no room for a probe");
    }
    // SAFETY: by the caller's promise all of it is mapped, and the relay's place is unused. Five bytes
    // that lead to the function by chance have odds of one in 2 to the power of 39.
    unsafe {
        with_access(relay..relay + RELAY_SIZE, || {
            (relay as *mut [u8; 6]).write(FAR_JUMP);
            ((relay + FAR_JUMP.len()) as *mut usize).write_unaligned(probe);
        })?;
        for site in code.start..code.end - LENGTH {
            let distance = || ((site + 1) as *const i32).read_unaligned() as isize;
            let opcode = *(site as *const u8);
            if [CALL, JUMP].contains(&opcode)
                && (site + LENGTH).wrapping_add_signed(distance()) == function
            {
                let distance = relay.wrapping_sub(site + LENGTH) as u32;
                with_access(site..site + LENGTH, || retarget(site, opcode, distance))?;
            }
        }
    }
    Ok(())
}

/// # Safety
/// The range must be code.
unsafe fn with_access(range: Range<usize>, write: impl FnOnce()) -> Result<(), &'static str> {
    let start = range.start / page_size() * page_size();
    // SAFETY: the pages stay executable, and end up as they were.
    let protect = |more| unsafe {
        libc::mprotect(
            start as *mut c_void,
            range.end - start,
            libc::PROT_READ | libc::PROT_EXEC | more,
        ) == 0
    };
    protect(libc::PROT_WRITE).then(write).ok_or("the system lets no code be changed")?;
    protect(0);
    Ok(())
}

/// Other threads may be running it. They see a store whole if it stays within a cache line.
///
/// # Safety
/// `site` must be such an instruction, and writable.
unsafe fn retarget(site: usize, opcode: u8, distance: u32) {
    let [low, rest @ ..] = distance.to_le_bytes();
    // SAFETY: the caller's promise. Where the distance spans two lines, the first two bytes do not.
    unsafe {
        let start_with = |bytes| core::arch::asm!("xchg [{}], {:x}", in(reg) site, inout(reg) u16::from_le_bytes(bytes) => _);
        if (site + 1) / CACHE_LINE == (site + LENGTH - 1) / CACHE_LINE {
            return core::arch::asm!("xchg [{}], {:e}", in(reg) site + 1, inout(reg) distance => _);
        }
        start_with(WAIT);
        ((site + 2) as *mut [u8; 3]).write_volatile(rest);
        start_with([opcode, low]);
    }
}
