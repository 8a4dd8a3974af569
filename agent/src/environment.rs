//! Our two variables, in the process's environment and in those that it gives its children. Shells
//! replace `getenv` and `setenv` with functions that do not work before their `main`, so we go to
//! `environ` itself.

use std::ffi::{CStr, c_char};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};

use stacktick_protocol::{Options, VARIABLE};
use stacktick_sys::program::file_name;

use crate::state::AGENT;

/// Null, or C strings up to a null pointer.
pub type List = *const *const c_char;

const PRELOAD: &[u8] = b"LD_PRELOAD";
const LONGEST_PRELOAD: usize = 2048;

unsafe extern "C" {
    static mut environ: List;
}

pub fn own() -> List {
    // SAFETY: only a host that changes its environment while it starts a program would race.
    unsafe { environ }
}

/// # Safety
/// `list` must be a [`List`] that stays as it is while the result is used.
unsafe fn entries<'a>(list: List) -> &'a [*const c_char] {
    if list.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe {
        slice::from_raw_parts(list, (0..).take_while(|&at| !(*list.add(at)).is_null()).count())
    }
}

/// # Safety
/// `entry` must be a C string that lasts while the result is used.
unsafe fn value<'a>(entry: *const c_char, name: &[u8]) -> Option<&'a [u8]> {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(entry) }.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
}

/// # Safety
/// As for [`entries`].
unsafe fn find<'a>(list: List, name: &[u8]) -> Option<(usize, &'a [u8])> {
    // SAFETY: the caller's promise.
    unsafe { entries(list).iter().enumerate().find_map(|(at, &it)| Some((at, value(it, name)?))) }
}

/// Callers are done with it before the host goes on.
pub fn get(name: &[u8]) -> Option<&'static [u8]> {
    // SAFETY: see `own`.
    unsafe { find(own(), name) }.map(|(_, value)| value)
}

pub fn options() -> Option<&'static [u8]> {
    get(VARIABLE.as_bytes())
}

/// Lets descendants join the run.
pub fn pass_on(options: &Options) {
    set(VARIABLE.as_bytes(), options.encode().as_bytes());
}

fn set(name: &[u8], value: &[u8]) {
    let entry = [name, b"=", value, b"\0"].concat().leak().as_ptr().cast();
    // SAFETY: see `own`. What is stored lives for good, and the C library copies a list to grow it.
    unsafe {
        match find(own(), name) {
            Some((index, _)) => own().add(index).cast_mut().write(entry),
            None => environ = [entries(own()), &[entry, ptr::null()]].concat().leak().as_ptr(),
        }
    }
}

fn libraries(preload: &[u8]) -> impl Iterator<Item = &[u8]> {
    preload.split(|byte| b": ".contains(byte)).filter(|library| !library.is_empty())
}

fn is_agent(library: &[u8], agent: &CStr) -> bool {
    file_name(library) == file_name(agent.to_bytes())
}

/// Whether a program with this environment would load the agent, and be told of the run.
///
/// # Safety
/// As for [`entries`].
pub unsafe fn preloads(list: List, agent: &CStr) -> bool {
    // SAFETY: the caller's promise.
    let [preload, options] = [PRELOAD, VARIABLE.as_bytes()].map(|name| unsafe { find(list, name) });
    options.is_some() && preload.is_some_and(|it| libraries(it.1).any(|it| is_agent(it, agent)))
}

/// Takes the agent out of the process's own `LD_PRELOAD`.
pub fn remove_agent(agent: &CStr) {
    let all = Vec::from_iter(libraries(get(PRELOAD).unwrap_or_default()));
    let others = Vec::from_iter(all.iter().copied().filter(|library| !is_agent(library, agent)));
    if others.len() < all.len() {
        let whole = own_entry(PRELOAD).map(|entry| entry.load(Relaxed));
        set(PRELOAD, &others.join(&b':'));
        let cut = own_entry(PRELOAD).map(|entry| entry.load(Relaxed));
        for (note, entry) in AGENT.removal.iter().zip([whole, cut]) {
            note.store(entry.unwrap_or_default(), Relaxed);
        }
    }
}

/// Undoes [`remove_agent`], unless the host has set the variable since. It allocates nothing.
pub fn restore_agent() {
    let [whole, cut] = AGENT.removal.each_ref().map(|note| note.load(Relaxed));
    if let Some(entry) = own_entry(PRELOAD).filter(|_| !whole.is_null()) {
        let _ = entry.compare_exchange(cut, whole, Relaxed, Relaxed);
    }
}

fn own_entry(name: &[u8]) -> Option<&'static AtomicPtr<c_char>> {
    // SAFETY: see `own`. The index is that of an entry, and callers are done with it at once.
    unsafe { Some(AtomicPtr::from_ptr(own().add(find(own(), name)?.0).cast_mut().cast())) }
}

/// Lends out a copy of `list` without our two variables. It lies on the stack, since what the child
/// of a `vfork` allocates is never freed.
///
/// # Safety
/// As for [`entries`].
pub unsafe fn without_agent<T>(list: List, agent: &CStr, work: impl FnOnce(List) -> T) -> T {
    // SAFETY: the caller's promise.
    unsafe {
        match entries(list).len() {
            ..256 => copy_without_agent::<256, T>(list, agent, work),
            256..4096 => copy_without_agent::<4096, T>(list, agent, work),
            4096..32768 => copy_without_agent::<32768, T>(list, agent, work),
            _ => work(list),
        }
    }
}

/// # Safety
/// As for [`entries`], and the list must have fewer than `ROOM`.
#[inline(never)]
unsafe fn copy_without_agent<const ROOM: usize, T>(
    list: List,
    agent: &CStr,
    work: impl FnOnce(List) -> T,
) -> T {
    let (mut copy, mut preload) = ([ptr::null(); ROOM], [0; LONGEST_PRELOAD]);
    // SAFETY: the caller's promise.
    let value = |entry, name| unsafe { value(entry, name) };
    // SAFETY: as above.
    let (entries, old) = unsafe { (entries(list), find(list, PRELOAD).unwrap_or_default().1) };
    let mut room = &mut preload[..LONGEST_PRELOAD - 1];
    let mut separator: &[u8] = b"LD_PRELOAD=";
    for library in libraries(old).filter(|library| !is_agent(library, agent)) {
        if room.write_all(separator).and_then(|()| room.write_all(library)).is_err() {
            return work(list);
        }
        separator = b":";
    }
    let is_ours = |entry| value(entry, PRELOAD).or(value(entry, VARIABLE.as_bytes())).is_some();
    let kept = entries.iter().copied().filter(|&entry| !is_ours(entry));
    let others = (preload[0] != 0).then_some(preload.as_ptr().cast());
    copy.iter_mut().zip(kept.chain(others)).for_each(|(slot, entry)| *slot = entry);
    work(copy.as_ptr())
}
