//! Finds a thread that can be borrowed, and has it load the agent.

mod binaries;
mod safe_point;
mod seccomp;
mod stub;
mod tracee;

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use stacktick_protocol::program::{Obstacle, obstacle_in};

use self::binaries::Binaries;
use self::tracee::Tracee;
use super::INSTEAD;
use crate::attach::target::{bits, field};
use crate::attach::{Target, ThreadIds};

const TIME_TO_FIND: Duration = Duration::from_secs(5);
/// Between two looks at a thread that runs, so that it has moved on.
const PAUSE: Duration = Duration::from_micros(50);

/// What can be told without touching it.
pub fn check(target: &Target) -> Result<()> {
    let executable = std::ffi::CString::new(format!("/proc/{}/exe", target.pid))?;
    if let Some(obstacle @ (Obstacle::Static | Obstacle::OtherCpu)) = obstacle_in(&executable) {
        bail!("{}", obstacle.cause());
    }
    let status = target.read("status")?;
    if let Some(tracer) = field(&status, "TracerPid").find(|&pid| pid != "0") {
        let is_ours = fs::read(format!("/proc/{tracer}/cmdline"))
            .is_ok_and(|it| it.starts_with(b"/proc/self/exe\0inject\0"));
        ensure!(is_ours, "process {tracer} is tracing it, as a debugger does; detach that first");
    }
    let has_shadow_stack = field(&status, "x86_Thread_features").any(|it| it == "shstk");
    ensure!(
        !has_shadow_stack,
        "it has a shadow stack, so none of its threads can be borrowed; {INSTEAD}"
    );
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    let own = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let capabilities = bits(&own, "CapEff").unwrap_or(0);
    refusal_by_yama(scope.trim(), capabilities).map_or(Ok(()), |cure| {
        bail!(
            "kernel.yama.ptrace_scope is {}, which forbids attaching to it; {cure}{INSTEAD}",
            scope.trim()
        )
    })
}

fn refusal_by_yama(scope: &str, capabilities: u64) -> Option<&'static str> {
    const SYS_PTRACE: u64 = 1 << 19;
    match scope {
        "1" | "2" if capabilities & SYS_PTRACE == 0 => Some("run as root, set it to 0, or "),
        "3" => Some(""),
        _ => None,
    }
}

pub fn inject(target: &Target, library: &Path, signal: i32) -> Result<()> {
    let binaries = Binaries::of(target)?;
    let stub = stub::Stub::new(&binaries, library, signal)?;
    let (deadline, mut watch) = (Instant::now() + TIME_TO_FIND, safe_point::Watch::default());
    while Instant::now() < deadline {
        target.check_running()?;
        for thread in watch.candidates(target) {
            if borrow(target, thread, &binaries, &stub)? {
                return Ok(());
            }
        }
        std::thread::sleep(PAUSE);
    }
    bail!(
        "none of its threads left the C library, its allocator or a write for {} s; try again, or {INSTEAD}",
        TIME_TO_FIND.as_secs()
    )
}

/// Returns false if the thread is at no safe point.
fn borrow(
    target: &Target,
    thread: ThreadIds,
    binaries: &Binaries,
    stub: &stub::Stub,
) -> Result<bool> {
    let Some(tracee) = Tracee::stop(target, thread.outer)? else { return Ok(false) };
    if !safe_point::is_in_safe_code(&tracee.registers, binaries) {
        return Ok(false);
    }
    let status = target.read(&format!("task/{}/status", thread.outer))?;
    // With a thread of ours in `dlopen`, a `fork` could leave its child a loader that is half-way.
    let is_alone = field(&status, "Threads").next() == Some("1");
    if !safe_point::has_safe_stack(target, &tracee.registers, &status, binaries)?
        || is_alone && binaries.is_in_loader(thread.inner)
    {
        return Ok(false);
    }
    seccomp::check(target, &tracee, &status)?;
    stub.run(tracee, binaries, is_alone).context("its thread could not be borrowed")?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yama_lets_in_only_the_capable() {
        let refused = |scope| {
            [0, u64::MAX].map(|capabilities| refusal_by_yama(scope, capabilities).is_some())
        };
        assert_eq!(
            ["", "0", "1", "2", "3"].map(refused),
            [[false; 2], [false; 2], [true, false], [true, false], [true; 2]]
        );
    }
}
