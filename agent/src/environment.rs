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
use stacktick_sys::signal;

use crate::state::AGENT;

/// Null, or C strings up to a null pointer.
pub type List = *const *const c_char;

const PRELOAD: &[u8] = b"LD_PRELOAD";
const LONGEST_PRELOAD: usize = 2048;
/// It has the options, for a program whose own environment lacks them. It comes last, after an
/// `LD_PRELOAD` of ours.
const HIDDEN: &[u8] = b"STACKTICK_FOLLOW=";
pub const LONGEST_HIDDEN: usize = 4096;
/// How many entries a copy of a list has room for, with its null pointer.
const SMALL: usize = 256;
const MEDIUM: usize = 4096;
const LARGE: usize = 32768;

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

/// The room of a copy of so many entries, if the stack can hold so many of those.
fn room_for(entries: usize, copies: usize) -> Option<usize> {
    let room = [SMALL, MEDIUM, LARGE].into_iter().find(|&room| entries < room)?;
    (room == SMALL || !signal::is_on_small_stack(copies * room * size_of::<List>())).then_some(room)
}

/// Lends out a copy of `list` without our two variables. It lies on the stack, since what the child
/// of a `vfork` allocates is never freed.
///
/// # Safety
/// As for [`entries`].
pub unsafe fn without_agent<T>(list: List, agent: &CStr, work: impl FnOnce(List) -> T) -> T {
    // SAFETY: the caller's promise.
    unsafe {
        match room_for(entries(list).len(), 1) {
            Some(SMALL) => copy_without_agent::<SMALL, T>(list, agent, work),
            Some(MEDIUM) => copy_without_agent::<MEDIUM, T>(list, agent, work),
            Some(LARGE) => copy_without_agent::<LARGE, T>(list, agent, work),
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

/// Whether [`with_hidden`] has room, if that makes so many copies of the list on the stack.
///
/// # Safety
/// As for [`entries`].
pub unsafe fn can_hide(list: List, agent: &CStr, copies: usize) -> bool {
    // SAFETY: the caller's promise.
    let (entries, given) = unsafe { (entries(list), find(list, PRELOAD).unwrap_or_default().1) };
    PRELOAD.len() + given.len() + agent.count_bytes() + b"=:".len() < LONGEST_PRELOAD
        && room_for(entries.len() + 2, copies).is_some_and(|room| room <= MEDIUM)
}

/// Lends out a copy of `list` with two more entries, which [`take_hidden`] removes again. glibc goes by
/// the last `LD_PRELOAD`. `options` writes its text, and says whether it did.
///
/// # Safety
/// As for [`entries`], and [`can_hide`] must hold.
pub unsafe fn with_hidden<T>(
    list: List,
    agent: &CStr,
    options: impl FnOnce(&mut &mut [u8]) -> bool,
    work: impl FnOnce(List) -> T,
) -> T {
    let (mut preload, mut hidden) = ([0; LONGEST_PRELOAD], [0; LONGEST_HIDDEN]);
    // SAFETY: the caller's promise.
    let (entries, given) = unsafe { (entries(list), find(list, PRELOAD).unwrap_or_default().1) };
    let (mut first, mut second) =
        (&mut preload[..LONGEST_PRELOAD - 1], &mut hidden[..LONGEST_HIDDEN - 1]);
    let parts = [PRELOAD, b"=", given, if given.is_empty() { b"" } else { b":" }, agent.to_bytes()];
    let fits = parts.iter().all(|part| first.write_all(part).is_ok())
        && second.write_all(HIDDEN).is_ok()
        && options(&mut second);
    let added = [preload.as_ptr().cast(), hidden.as_ptr().cast()];
    match entries.len() + added.len() {
        ..SMALL if fits => joined::<SMALL, T>(entries, added, work),
        ..MEDIUM if fits => joined::<MEDIUM, T>(entries, added, work),
        _ => work(list),
    }
}

#[inline(never)]
fn joined<const ROOM: usize, T>(
    entries: &[*const c_char],
    added: [*const c_char; 2],
    work: impl FnOnce(List) -> T,
) -> T {
    let mut copy = [ptr::null(); ROOM];
    copy.iter_mut().zip(entries.iter().chain(&added)).for_each(|(slot, entry)| *slot = *entry);
    work(copy.as_ptr())
}

/// Gives the options that [`with_hidden`] has added, and leaves the environment as it was given.
pub fn take_hidden() -> Option<Vec<u8>> {
    // SAFETY: see `own`; this runs before `main`. The two entries are the process's own writable
    // strings, which the loader is done with, and the list stays within its bounds.
    unsafe {
        let (index, options) =
            find(own(), &HIDDEN[..HIDDEN.len() - 1]).map(|it| (it.0, it.1.to_vec()))?;
        let (list, count) = (own().cast_mut(), entries(own()).len());
        let first = index.checked_sub(1).filter(|&at| value(*list.add(at), PRELOAD).is_some())?;
        for entry in [*list.add(first), *list.add(index)] {
            entry.cast_mut().write_bytes(0, CStr::from_ptr(entry).count_bytes());
        }
        list.add(first).copy_from(list.add(index + 1), count - index);
        // Go looks for the auxiliary vector right after the list's end, so the gap becomes an entry of it.
        list.add(count - 1).write(ptr::without_provenance(libc::AT_IGNORE as usize));
        Some(options)
    }
}
