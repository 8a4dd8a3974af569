//! A filter may kill the process for a system call of the agent's, so it is read first.

use anyhow::{Result, bail};
use libc::*;

use super::INSTEAD;
use super::tracee::Tracee;
use crate::attach::Target;
use crate::attach::target::field;

const GET_FILTER: c_uint = 0x420c;
const MOST_INSTRUCTIONS: usize = 4096;
const X86_64: u32 = 0xc000_003e;

macro_rules! calls {
    ($($number:ident),* $(,)?) => { &[$(($number, stringify!($number))),*] };
}

/// Those of the loader, of a new thread, and of the agent. It cannot do without the first kind.
const NEEDED: &[(c_long, &str)] = calls![
    SYS_openat,
    SYS_read,
    SYS_write,
    SYS_close,
    SYS_mmap,
    SYS_mprotect,
    SYS_clone,
    SYS_futex,
    SYS_rt_sigaction,
    SYS_rt_sigprocmask,
    SYS_rt_sigreturn,
    SYS_timer_create,
    SYS_timer_settime,
    SYS_socket,
    SYS_bind,
    SYS_listen,
    SYS_accept4,
    SYS_recvmsg,
    SYS_sendmsg,
    SYS_unlink,
];
const TRIED: &[(c_long, &str)] = calls![
    SYS_clone3,
    SYS_rseq,
    SYS_exit,
    SYS_close_range,
    SYS_pread64,
    SYS_lseek,
    SYS_fstat,
    SYS_newfstatat,
    SYS_statx,
    SYS_munmap,
    SYS_madvise,
    SYS_brk,
    SYS_rt_sigpending,
    SYS_sigaltstack,
    SYS_set_robust_list,
    SYS_get_robust_list,
    SYS_gettid,
    SYS_getpid,
    SYS_getppid,
    SYS_geteuid,
    SYS_prctl,
    SYS_timer_delete,
    SYS_clock_gettime,
    SYS_clock_getres,
    SYS_clock_nanosleep,
    SYS_getrusage,
    SYS_prlimit64,
    SYS_getdents64,
    SYS_readlink,
    SYS_access,
    SYS_getcwd,
    SYS_sendto,
    SYS_recvfrom,
    SYS_getsockopt,
    SYS_setsockopt,
    SYS_connect,
    SYS_poll,
    SYS_fcntl,
    SYS_fchmod,
    SYS_sched_yield,
    SYS_sched_getaffinity,
    SYS_getrandom,
    SYS_capget,
    SYS_restart_syscall,
    SYS_tgkill,
    SYS_kill,
    SYS_rt_sigtimedwait,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
    SYS_getuid,
    SYS_getgid,
    SYS_getegid,
    SYS_getitimer,
    SYS_getxattr,
    SYS_flock,
    SYS_fchown,
    SYS_linkat,
    SYS_rename,
    SYS_pwrite64,
];

/// `status` is the thread's.
pub fn check(target: &Target, tracee: &Tracee, status: &str) -> Result<()> {
    let state = |status: &str| {
        ["Seccomp", "Seccomp_filters"].map(|name| field(status, name).collect::<String>())
    };
    let state_of =
        |pid| state(&std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default());
    let namespace = |pid: &str| std::fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    // A process with a filter may read none. But if neither has added to those of its container's first
    // process, they are the container's own, and let us run too.
    let has_ours = ["self", "1"].map(state_of) == [state(status), state(status)]
        && namespace("self") == namespace(&target.pid.to_string());
    if ["", "0"].contains(&&*state(status)[0]) || has_ours {
        return Ok(());
    }
    let read = |index| {
        let mut filter = vec![sock_filter { code: 0, jt: 0, jf: 0, k: 0 }; MOST_INSTRUCTIONS];
        // SAFETY: no filter is longer.
        let length =
            unsafe { tracee.request(GET_FILTER, index, filter.as_mut_ptr().cast()) }.ok()?;
        filter.truncate(length);
        Some(filter)
    };
    let filters = Vec::from_iter((0..).map_while(read));
    if filters.is_empty() {
        bail!(
            "it has a seccomp filter that might kill it, and that only the host's root can read; run as that, or {INSTEAD}"
        );
    }
    let calls = NEEDED.iter().map(|it| (it, true)).chain(TRIED.iter().map(|it| (it, false)));
    for ((number, name), is_needed) in calls {
        for actions in filters.iter().map(|filter| actions(filter, *number as u32)) {
            let is_fatal = actions.iter().any(|&it| {
                ![SECCOMP_RET_ALLOW, SECCOMP_RET_LOG, SECCOMP_RET_ERRNO, SECCOMP_RET_USER_NOTIF]
                    .contains(&it)
            });
            if is_fatal || is_needed && actions.iter().all(|&it| it == SECCOMP_RET_ERRNO) {
                bail!(
                    "its seccomp filter forbids {}, which the agent calls; start it with a filter that allows it",
                    &name["SYS_".len()..]
                );
            }
        }
    }
    Ok(())
}

/// All that the filter may answer to a call, whatever its arguments. Jumps only go forward.
fn actions(filter: &[sock_filter], number: u32) -> Vec<u32> {
    let (mut actions, mut seen, mut ahead) =
        (Vec::new(), std::collections::HashSet::new(), vec![(0, None::<u32>)]);
    while let Some((at, value)) = ahead.pop() {
        let Some(&sock_filter { code, jt, jf, k }) =
            filter.get(at).filter(|_| seen.insert((at, value)))
        else {
            continue;
        };
        let (class, operation, has_constant) =
            (u32::from(code) & 7, u32::from(code) & 0xf0, u32::from(code) & BPF_X == 0);
        match class {
            BPF_RET if u32::from(code) == BPF_RET => actions.push(k & SECCOMP_RET_ACTION_FULL),
            BPF_RET => actions
                .push(value.map_or(SECCOMP_RET_KILL_PROCESS, |it| it & SECCOMP_RET_ACTION_FULL)),
            BPF_LD if u32::from(code) == BPF_ABS => {
                ahead.push((at + 1, [number, X86_64].get(k as usize / 4).copied()))
            }
            BPF_ALU if operation == BPF_AND && has_constant => {
                ahead.push((at + 1, value.map(|it| it & k)))
            }
            BPF_JMP if operation == BPF_JA => ahead.push((at + 1 + k as usize, value)),
            BPF_JMP => {
                let holds = value.filter(|_| has_constant).map(|value| match operation {
                    BPF_JEQ => value == k,
                    BPF_JGT => value > k,
                    BPF_JGE => value >= k,
                    _ => value & k != 0,
                });
                let ways = [(true, jt), (false, jf)]
                    .into_iter()
                    .filter(|way| holds.is_none_or(|it| it == way.0));
                ahead.extend(ways.map(|way| (at + 1 + usize::from(way.1), value)));
            }
            BPF_LDX | BPF_ST | BPF_STX => ahead.push((at + 1, value)),
            _ => ahead.push((at + 1, None)),
        }
    }
    actions
}
