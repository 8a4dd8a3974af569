//! Where a thread could call `pthread_create` and `dlopen` itself: in the program's own code, or in a
//! wait that no allocator or loader makes, and not in a handler that has interrupted anything else.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use libc::user_regs_struct as Registers;

use super::binaries::Binaries;
use super::tracee::is_cut_short;
use crate::attach::target::bits;
use crate::attach::{Target, ThreadIds};

/// For the frame that has the registers.
const LEAST_STACK: u64 = 16 << 10;
const DEEPEST_SEARCH: u64 = 1 << 20;
/// The two spellings of a return from a handler.
const RETURNS: [&[u8]; 2] = [b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\xb8\x0f\0\0\0\x0f\x05"];
/// Where a signal's frame has the registers, in words after its return address.
const SAVED: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Call {
    /// It is taken up exactly where it was.
    Wait,
    /// Its time limit starts anew.
    RestartedWait,
    /// An allocator reads files too, but none that could keep it waiting.
    Transfer,
}

/// A stop would end a write early, with the count so far, so none is listed.
fn kind_of(number: i64, [_, second, third, fourth]: [u64; 4]) -> Option<Call> {
    use libc::*;
    let wants_all = |flags| flags as c_int & MSG_WAITALL != 0;
    #[allow(non_upper_case_globals)]
    Some(match number {
        // Locks inside the C library use the plain kind of wait.
        SYS_futex if second as c_int & FUTEX_CMD_MASK == FUTEX_WAIT_BITSET => Call::Wait,
        SYS_poll | SYS_ppoll | SYS_select | SYS_pselect6 | SYS_nanosleep | SYS_clock_nanosleep
        | SYS_restart_syscall | SYS_pause | SYS_rt_sigsuspend | SYS_wait4 | SYS_waitid
        | SYS_msgrcv | SYS_mq_timedreceive | SYS_flock => Call::Wait,
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_rt_sigtimedwait | SYS_semop
        | SYS_semtimedop | SYS_accept | SYS_accept4 | SYS_io_getevents | SYS_io_uring_enter => {
            Call::RestartedWait
        }
        SYS_recvfrom if !wants_all(fourth) => Call::RestartedWait,
        SYS_recvmsg if !wants_all(third) => Call::RestartedWait,
        SYS_read | SYS_readv | SYS_open | SYS_openat | SYS_fcntl => Call::Transfer,
        _ => return None,
    })
}

/// The kernel does not say whether a running thread is in a call, and a long write runs and waits by turns.
/// So a running thread is stopped only if it has not been seen in such a call for a while.
#[derive(Default)]
pub struct Watch {
    left_alone_until: BTreeMap<u32, Instant>,
}

impl Watch {
    const AT_FIRST: Duration = Duration::from_millis(10);
    const AFTER_A_WRITE: Duration = Duration::from_millis(500);

    /// The threads that are worth stopping, those that it disturbs least first.
    pub fn candidates(&mut self, target: &Target) -> Vec<ThreadIds> {
        let rank = |thread: ThreadIds| {
            let read = |name| target.read(&format!("task/{}/{name}", thread.outer)).ok();
            let (line, now) = (read("syscall").unwrap_or_default(), Instant::now());
            let mut words = line.split_whitespace();
            let number = words.next().and_then(|it| it.parse::<i64>().ok()).filter(|&it| it >= 0);
            let argument = |_| {
                words
                    .next()
                    .and_then(|it| u64::from_str_radix(it.trim_start_matches("0x"), 16).ok())
            };
            let arguments = std::array::from_fn(argument).map(Option::unwrap_or_default);
            let until = self.left_alone_until.entry(thread.outer).or_insert(now + Self::AT_FIRST);
            let call = match number {
                Some(number) => kind_of(number, arguments),
                None => (now >= *until).then_some(Call::Wait),
            };
            if call.is_none() && number.is_some_and(moves_data) {
                *until = now + Self::AFTER_A_WRITE;
            }
            let rank = (call?, number.is_none());
            (!read("comm")?.starts_with("stacktick")).then_some((rank, thread))
        };
        let mut ranked = Vec::from_iter(target.thread_ids().into_iter().filter_map(rank));
        ranked.sort_by_key(|it| it.0);
        ranked.into_iter().map(|it| it.1).collect()
    }
}

fn moves_data(number: i64) -> bool {
    use libc::*;
    [
        SYS_write,
        SYS_writev,
        SYS_sendto,
        SYS_sendmsg,
        SYS_sendfile,
        SYS_splice,
        SYS_recvfrom,
        SYS_recvmsg,
    ]
    .contains(&number)
}

pub fn is_in_safe_code(registers: &Registers, binaries: &Binaries) -> bool {
    let Registers { rip: pc, orig_rax, rdi, rsi, rdx, r10, .. } = *registers;
    let call = kind_of(orig_rax as i64, [rdi, rsi, rdx, r10]);
    match call {
        _ if !binaries.is_delicate(pc) => {
            registers.orig_rax as i64 != libc::SYS_futex || call.is_some()
        }
        Some(Call::Transfer) => is_cut_short(registers) && binaries.is_of_c_library(pc),
        Some(_) => !binaries.is_of_loader(pc),
        None => false,
    }
}

/// It must be the thread's own, and not a coroutine's or one for signals.
pub fn has_safe_stack(
    target: &Target,
    registers: &Registers,
    status: &str,
    binaries: &Binaries,
) -> Result<bool> {
    let (maps, sp) = (target.read("maps")?, registers.rsp);
    let area = |line: &str| {
        let mut ends =
            line.split(' ').next()?.split('-').map(|end| u64::from_str_radix(end, 16).ok());
        Some((ends.next()??..ends.next()??, line.ends_with("[stack]")))
            .filter(|it| it.0.contains(&sp))
    };
    let Some((stack, is_main)) = maps.lines().find_map(area) else { return Ok(false) };
    // The C library keeps a thread's descriptor at the end of its stack.
    if !(is_main || (sp..stack.end).contains(&registers.fs_base) && sp - stack.start >= LEAST_STACK)
    {
        return Ok(false);
    }
    let mask = |name| bits(status, name).unwrap_or(0);
    let may_be_in_handler = mask("SigBlk") & mask("SigCgt") != 0;
    if !may_be_in_handler {
        return Ok(true);
    }
    let words = binaries.memory.words(sp.next_multiple_of(8)..stack.end.min(sp + DEEPEST_SEARCH));
    let mut frames = words.windows(SAVED + libc::REG_RIP as usize + 1);
    Ok(!frames.any(|it| is_delicate_interruption(it, binaries)))
}

/// `frame` may be a signal's. It may also be stale, which only costs us this chance.
fn is_delicate_interruption(frame: &[u64], binaries: &Binaries) -> bool {
    let [result, pc] = [libc::REG_RAX, libc::REG_RIP].map(|index| frame[SAVED + index as usize]);
    let is_return = |code: Vec<u8>| RETURNS.iter().any(|it| code.starts_with(it));
    let lets_signals_in =
        |name: &&str| binaries.symbol(name).is_some_and(|code| code.contains(&pc));
    binaries.is_of_c_library(frame[0])
        && binaries.is_delicate(pc)
        && result as i64 != -i64::from(libc::EINTR)
        && binaries.memory.bytes(frame[0], RETURNS[0].len()).is_some_and(is_return)
        && !["pthread_sigmask", "sigprocmask", "select"].iter().any(lets_signals_in)
}
