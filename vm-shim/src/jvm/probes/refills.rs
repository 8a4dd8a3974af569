//! Java allocations on JDK 8, which samples none itself. It tells its own recorder whenever a thread
//! takes a new allocation buffer or allocates past it, and those calls are turned to a probe.

use std::sync::atomic::Ordering::Relaxed;

use stacktick_events::chance::{bytes_behind_sample, of_being_missed, uniform};
use stacktick_events::{Allocations, Subject};
use stacktick_sampler::{self as sampler, Event};
use stacktick_sys::with_std::*;
use stacktick_sys::{arch, loader, symbols};
use stacktick_unwind::Cursor;

use super::common::PROBES;
use crate::jvm::hotspot::outside::variables;
use crate::jvm::state::{JVM, shield, warn};

type Report = unsafe extern "C" fn(usize, usize, usize, usize, usize);

/// Both take the class first. Each comes with the position of the size that it stands for. Updates
/// before 8u262 have no argument for the object.
const REPORTS: [[(&str, Report); 2]; 2] = [
    [
        (
            "_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandleP8HeapWordmmP6Thread",
            probe::<0, 2>,
        ),
        ("_ZN11AllocTracer33send_allocation_in_new_tlab_eventE11KlassHandlemm", probe::<0, 1>),
    ],
    [
        (
            "_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandleP8HeapWordmP6Thread",
            probe::<1, 2>,
        ),
        ("_ZN11AllocTracer34send_allocation_outside_tlab_eventE11KlassHandlem", probe::<1, 1>),
    ],
];

pub fn start(settings: Allocations) {
    if let Err(cause) = put_in_place() {
        return warn(
            &["alloc", "live"],
            format!(
                "this JVM's Java allocations are not sampled, as {cause}; JDK 11 and later need no such probe"
            ),
        );
    }
    PROBES.interval.store(settings.interval, Relaxed);
    if settings.follows_survivors {
        warn(&["live"], "a JVM tells which objects survive only from JDK 11 on; see --event alloc, or add --retainers".into());
    }
}

/// The probes stay for good, and between recordings only pass the calls on.
fn put_in_place() -> Result<(), &'static str> {
    let jvm = JVM.get().filter(|jvm| jvm.own_walker().is_some()).ok_or("the walker is not vm")?;
    // The library's file may have been replaced since.
    if PROBES.has_redirected.load(Relaxed) {
        return Ok(());
    }
    let is_wanted =
        |symbol: &[u8]| REPORTS.as_flattened().iter().any(|it| it.0.as_bytes() == symbol);
    let found = variables::find(jvm.address, is_wanted).unwrap_or_default();
    for (number, (forms, real)) in REPORTS.iter().zip(&PROBES.real_reports).enumerate() {
        let place = forms.iter().find_map(|(symbol, probe)| {
            let function = found.get(symbol.as_bytes())?.start;
            Some((
                loader::find(function)?.image()?.code_around(function)?,
                function,
                *probe as usize,
            ))
        });
        let (code, function, probe) = place.ok_or("its library has no symbol table")?;
        // It stays after a failure, by which some calls may already lead to the probe.
        real.store(function, Relaxed);
        // SAFETY: the library is pinned, and the probe passes every argument on. Probes are changed
        // under a lock.
        unsafe { arch::redirect_calls(code, (function, probe), number) }?;
    }
    PROBES.has_redirected.store(true, Relaxed);
    Ok(())
}

/// The thread is inside the VM, and the object is not yet initialized, so nothing may be called there.
unsafe extern "C" fn probe<const NUMBER: usize, const SIZE: usize>(
    class: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
) {
    let (size, interval) = ([class, a, b][SIZE] as u64, PROBES.interval.load(Relaxed));
    if interval != 0 && uniform(arch::ticks()) >= of_being_missed(size, interval) {
        shield(|| {
            let (here, class) = (Cursor::here(), JVM.get()?.own_walker()?.class_at(class)?);
            Some(sampler::sample_here(
                Event::ALLOC,
                bytes_behind_sample(size, interval),
                0,
                |stack| {
                    Subject::Class(&class).push(stack);
                    sampler::walk_from(here, stack);
                },
            ))
        });
    }
    if let real @ 1.. = PROBES.real_reports[NUMBER].load(Relaxed) {
        // SAFETY: it is the function that the VM meant to call, with the VM's own arguments.
        unsafe { symbols::as_function::<Report>(real)(class, a, b, c, d) };
    }
}
