//! This test binary profiles itself.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::io::ErrorKind;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, panic, thread};

use stacktick_embed::{CriterionProfiler, Profile, Profiler, with_label};

const INTERVAL: Duration = Duration::from_millis(4);

struct Counting;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A process has one profiler, which sees every thread.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

fn thread_milliseconds() -> i64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    now.tv_sec * 1000 + now.tv_nsec / 1_000_000
}

#[inline(never)]
fn spin(milliseconds: i64) {
    let end = thread_milliseconds() + milliseconds;
    while thread_milliseconds() < end {
        (0..100_000).for_each(|step| _ = black_box(step));
    }
}

/// The milliseconds in `spin` that have exactly these labels, as read back from pprof.
fn spun(profile: &Profile, labels: &[(&str, &str)]) -> f64 {
    let mut bytes = Vec::new();
    profile.write_pprof(&mut bytes).unwrap();
    let read = stacktick_formats::read(&bytes[..]).unwrap();
    let samples = read.samples.iter().filter(|sample| {
        let own = sample.labels.iter().flat_map(|&id| &read.label_sets[id].0);
        let mut frames = read.walk(sample.stack).flat_map(|location| &location.frames);
        own.map(|(key, value)| (&**key, &**value)).eq(labels.iter().copied())
            && frames.any(|frame| read.functions[frame.function].name == "self_profile::spin")
    });
    samples.map(|sample| (sample.weight * read.events[sample.event].period) as f64 / 1e6).sum()
}

#[test]
fn two_endpoints_in_one_function_get_their_shares() {
    let _turn = alone();
    let profiler = Profiler::start_with_interval(INTERVAL).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| with_label("endpoint", "/cart", || spin(900)));
        scope.spawn(|| with_label("endpoint", "/login", || spin(300)));
    });
    let profile = profiler.stop().unwrap();
    let [cart, login] = ["/cart", "/login"].map(|name| spun(&profile, &[("endpoint", name)]));
    println!("{cart} ms and {login} ms");
    assert!((cart / (cart + login) - 0.75).abs() < 0.06, "{cart} ms and {login} ms");
    let (mut svg, mut page) = (Vec::new(), Vec::new());
    profile.write_flamegraph(&mut svg).and(profile.write_html(&mut page)).unwrap();
    assert!(String::from_utf8(svg).unwrap().contains("self_profile::spin"));
    assert!(String::from_utf8(page).unwrap().contains("/login"));
}

#[test]
fn each_run_has_only_its_own_time_and_leaves_no_thread_or_timer() {
    let _turn = alone();
    for round in 0..8 {
        let (profiler, name) =
            (Profiler::start_with_interval(INTERVAL).unwrap(), round.to_string());
        thread::scope(|scope| _ = scope.spawn(|| with_label("round", &name, || spin(200))));
        let profile = profiler.stop().unwrap();
        let (own, all) = (spun(&profile, &[("round", &name)]), profile.cpu_time().as_millis());
        assert!(own > 100.0 && all < 260, "round {round}: {own} ms of {all}");
        spin(70);
    }
    (0..40).for_each(|_| drop(Profiler::start().unwrap()));
    assert_eq!(fs::read_to_string("/proc/self/timers").unwrap_or_default(), "");
    for task in fs::read_dir("/proc/self/task").unwrap() {
        let name = fs::read_to_string(task.unwrap().path().join("comm")).unwrap_or_default();
        assert_ne!(name, "stacktick\n");
    }
}

#[test]
fn labels_nest_hide_survive_a_panic_and_own_up_to_overflow() {
    let _turn = alone();
    let profile = with_label("a", "before the start", || {
        let profiler = Profiler::start_with_interval(INTERVAL).unwrap();
        let failing = || with_label("b", "gone", || panic::resume_unwind(Box::new(())));
        assert!(panic::catch_unwind(failing).is_err());
        spin(150);
        with_label("a", "inner", || spin(100));
        with_label("a", "", || spin(100));
        with_label("b", &"x".repeat(2000), || spin(100));
        profiler.stop().unwrap()
    });
    let outer = ("a", "before the start");
    for labels in
        [&[outer][..], &[("a", "inner")], &[], &[outer, ("stacktick.labels_dropped", "true")]]
    {
        assert!(spun(&profile, labels) > 50.0, "{labels:?}");
    }
}

#[test]
fn a_label_allocates_nothing() {
    with_label("first", "call", || ());
    let before = ALLOCATIONS.get();
    with_label("endpoint", "/cart", || with_label("trace", "4bf92f3577b34da6", || ()));
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn a_second_profiler_and_a_bad_interval_are_refused() {
    let _turn = alone();
    let error = Profiler::start_with_interval(Duration::ZERO).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    let first = Profiler::start().unwrap();
    assert_eq!(Profiler::start().unwrap_err().kind(), ErrorKind::ResourceBusy);
    spin(200);
    assert!(first.stop().unwrap().cpu_time() > Duration::from_millis(100));
}

#[test]
fn criterion_writes_a_flame_graph_of_each_benchmark() {
    let (_turn, folder) = (alone(), tempfile::tempdir().unwrap());
    criterion::Criterion::default()
        .with_profiler(CriterionProfiler::default())
        .output_directory(folder.path())
        .profile_time(Some(Duration::from_secs(1)))
        .bench_function("spinning", |run| run.iter(|| spin(5)));
    let folder = folder.path().join("spinning/profile");
    assert!(fs::read_to_string(folder.join("flamegraph.svg")).unwrap().contains("::spin"));
    assert!(stacktick_formats::read(fs::File::open(folder.join("profile.pb.gz")).unwrap()).is_ok());
}
