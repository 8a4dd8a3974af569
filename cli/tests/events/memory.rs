//! Leaks beside the Java heap, the account of the resident size, and what keeps growing.

use std::process::Command;

use stacktick_profile::MemoryPart::{self, *};
use stacktick_profile::Profile;
use stacktick_testkit::{Jdk, run, text, tool};
use tempfile::TempDir;

use crate::common::{Recorded, Stacks as Folded, stacktick};
use crate::probed::{MB, Running, assert_near, java, native};

const LIVE: [&str; 5] = ["-e", "alloc", "--live", "--alloc-interval", "32KiB"];
const NATIVE: [&str; 2] = ["--event", "nativemem-live"];

/// The line after the heading that has these words.
pub fn first_row<'a>(report: &'a str, heading: &str) -> &'a str {
    report.lines().skip_while(|line| !line.contains(heading)).nth(1).expect(report)
}

fn last_mb(profile: &Profile, part: MemoryPart) -> f64 {
    profile.timeline.memory.iter().max_by_key(|it| it.time_ns).unwrap().account[part] as f64 / MB
}

/// Returns the leak's bytes. `--hide` gives what the JNI function takes to the methods that call it.
fn assert_leads(run: &Recorded, method: &str) -> f64 {
    let report = run.report(&["--hide", "Leaking.take|Leaking_take|startThread|Loader.define"]);
    assert!(report.contains(" of nativemem-live"), "{report}");
    assert!(first_row(&report, "Own function").contains(method), "{report}");
    // What is resident of a reserve is read only a few times in so short a run.
    let is_reserve = method.ends_with("Loaders") || method.ends_with("Threads");
    let is_unsure = report.lines().any(|it| it.contains("Cannot tell") && it.contains(method));
    assert!(
        is_reserve && is_unsure || first_row(&report, "Still growing").contains(method),
        "{report}"
    );
    assert!(!report.lines().any(|it| it.contains("/s ") && it.contains("fillCache")), "{report}");
    let live = run.stacks(&NATIVE);
    let freed = live.matching(|frames| frames.iter().any(|it| it.ends_with(".useAndFree")));
    assert!(freed.share_of(&live) < 0.03, "{freed}");
    let profile = run.profile();
    let all: f64 = MemoryPart::ALL.map(|part| last_mb(&profile, part)).iter().sum();
    assert!(last_mb(&profile, Unexplained) < 0.05 * all, "{report}");
    live.through(&[method]).weight() as f64
}

#[test]
fn each_kind_of_leak_beside_the_heap_is_named_first() {
    for (version, kind, method) in [
        (8, "buffers", "Leaking.leakBuffers"),
        (27, "buffers", "Leaking.leakBuffers"),
        (11, "deflaters", "Leaking.leakDeflaters"),
        (17, "malloc", "Leaking.leakMalloc"),
        (21, "mappings", "Leaking.leakMappings"),
        (25, "arena", "Arenas.leakSegments"),
    ] {
        let run = Recorded::new(&LIVE, &java(version, &format!("Leaking {kind}")));
        let ratio = assert_leads(&run, method) / run.reported("leaked");
        println!("JDK {version}, {kind}: {ratio:.3}");
        assert!((0.9..1.1).contains(&ratio), "{kind}: {ratio}");
    }
}

#[test]
fn class_loaders_and_threads_weigh_what_their_part_of_the_account_gained() {
    for (version, kind, method, part, subject) in [
        (11, "loaders", "Leaking.leakLoaders", Metaspace, "mmap"),
        (25, "loaders", "Leaking.leakLoaders", Metaspace, "mmap"),
        (21, "threads", "Leaking.leakThreads", Stacks, "pthread_create"),
    ] {
        let run = Recorded::new(&LIVE, &java(version, &format!("-Xint Leaking {kind}")));
        assert_leads(&run, method);
        let live =
            run.stacks(&NATIVE).matching(|frames| frames.last().unwrap().starts_with(subject));
        let (sampled, resident) =
            (live.through(&[method]).weight() as f64 / MB, last_mb(&run.profile(), part));
        println!("JDK {version}, {kind}: {sampled:.1} of {resident:.1} MiB");
        // The JDK's own classes and threads are in the part too.
        assert!(
            sampled > 15.0 && (0.9 * resident - 6.0..1.1 * resident).contains(&sampled),
            "{kind}: {sampled} of {resident}"
        );
    }
}

#[test]
fn a_leak_on_the_heap_leads_and_is_what_an_export_has() {
    let run = Recorded::new(&LIVE, &java(25, "Leaking objects"));
    let report = run.report(&[]);
    assert!(
        report.contains(" of live")
            && first_row(&report, "Still growing").contains("Leaking.leakObjects"),
        "{report}"
    );
    let run = Recorded::new(&LIVE, &java(25, "Leaking buffers"));
    let export =
        stacktick().arg("report").arg(run.path()).args(["--format", "folded"]).output().unwrap();
    assert!(!text(&export.stdout).contains(";malloc"), "{}", text(&export.stdout));
}

#[test]
fn a_running_jvm_shows_its_leak_and_its_parts() {
    let folder = TempDir::new().unwrap();
    let mut jvm = Running::start(&mut java(21, "Leaking malloc on-request"));
    jvm.hear("ready");
    jvm.record(&["-e", "nativemem"], &folder.path().join("first.tick")).interrupt();
    let file = folder.path().join("second.tick");
    let record = jvm.record(&LIVE, &file);
    jvm.tell("\n");
    let leaked = jvm.hear("leaked=").parse().unwrap();
    record.interrupt();
    assert_near(&Folded::of(&file, &NATIVE), ["Leaking.leakMalloc", "malloc"], leaked);
    let profile = stacktick_profile::recording::read(std::fs::File::open(file).unwrap()).unwrap();
    let [used, unexplained] = [MallocUsed, Unexplained].map(|part| last_mb(&profile, part));
    assert!(used > leaked / MB && unexplained < 8.0, "{used}, {unexplained}");
}

#[test]
fn the_account_agrees_with_the_jvms_own_tracking() {
    for (version, collector) in [(8, "Parallel"), (17, "G1"), (21, "Serial"), (25, "Z"), (27, "G1")]
    {
        let flags = "-XX:NativeMemoryTracking=summary -XX:+UnlockDiagnosticVMOptions -XX:+PrintNMTStatistics";
        let heap = "-Xms256m -Xmx256m -XX:+AlwaysPreTouch";
        let run = Recorded::new(
            &LIVE,
            &java(version, &format!("-XX:+Use{collector}GC {heap} {flags} Leaking loaders")),
        );
        let (said, profile) = (run.stdout(), run.profile());
        // JDK 8 counts in kilobytes. What `malloc` gave comes in a line of its own.
        let mapped_mb = |name: &str| {
            let mut lines =
                said.lines().skip_while(|line| !line.contains(&format!(" {name} (reserved=")));
            let size = lines
                .find(|line| line.contains("(mmap:"))
                .and_then(|line| line.split("committed=").nth(1));
            let size = size.unwrap_or("0").split([',', ')']).next().unwrap();
            size.strip_suffix("KB").map_or_else(
                || size.parse::<f64>().unwrap() / MB,
                |it| it.parse::<f64>().unwrap() / 1024.0,
            )
        };
        let metaspace = mapped_mb("Class") + mapped_mb("Metaspace");
        let report = run.report(&[]);
        for (part, committed, least) in [
            (JavaHeap, 256.0, 0.98),
            (Metaspace, metaspace, 0.8),
            (CodeCache, mapped_mb("Code"), 0.05),
            (Gc, mapped_mb("GC") + 2.0, 0.0),
        ] {
            let resident = last_mb(&profile, part);
            println!("JDK {version}, {collector}: {part:?} {resident:.1} of {committed:.1} MiB");
            assert!(
                resident > least * committed && resident < 1.02 * committed,
                "{part:?}: {said}\n{report}"
            );
        }
        assert!(last_mb(&profile, Unexplained) + last_mb(&profile, Mappings) < 5.0, "{report}");
    }
}

#[test]
fn a_native_programs_parts_are_told_apart() {
    let run = Recorded::new(
        &["-e", "nativemem", "--live", "--alloc-interval", "16KiB"],
        &native("footprint"),
    );
    let (profile, live) = (run.profile(), run.stacks(&[]));
    for (part, mb) in [
        (MallocUsed, 48.0),
        (MallocFree, 32.0),
        (Mappings, 36.0),
        (Stacks, 8.0),
        (Unexplained, 0.0),
    ] {
        assert!((last_mb(&profile, part) - mb).abs() < 1.0, "{part:?}: {}", run.report(&[]));
    }
    for (function, subject, mb) in [
        ("fragment", "malloc", 32.0),
        ("reserve", "mmap", 24.0),
        ("move", "mremap", 12.0),
        ("start_threads", "pthread_create", 8.0),
    ] {
        assert_near(&live, [function, subject], mb * MB);
    }
    assert_eq!(live.through(&["move", "mmap"]).weight(), 0, "{live}");
}

#[test]
fn a_scripts_program_keeps_its_leaks_only_if_it_lasts_to_the_end() {
    let under = |script| {
        let (mut shell, program) = (Command::new("sh"), java(25, "Leaking deflaters"));
        shell.args(["-c", script, "sh"]).arg(program.get_program()).args(program.get_args());
        Recorded::new(&LIVE, &shell)
    };
    let run = under(r#"timeout 100 "$@"; sleep 0.3"#);
    assert!(assert_leads(&run, "Leaking.leakDeflaters") > 10.0 * MB);
    assert!(run.stderr().contains("Memory     [java Leaking"), "{}", run.stderr());
    let said = under(r#"a=$(date +%s); "$@"; sleep $(($(date +%s) - a + 2))"#).stderr();
    assert!(said.matches("exited before").count() == 1 && !said.contains("no sampled"), "{said}");
}

#[test]
fn async_profilers_converter_finds_the_same_leak() {
    let recorded = Recorded::new(&LIVE, &java(25, "Leaking deflaters"));
    let [jfr, folded] = ["all.jfr", "leak.collapsed"].map(|name| recorded.folder.path().join(name));
    let converted = |selection: &[&str], options: &str| {
        run(stacktick().arg("report").arg(recorded.path()).args(selection).arg("-o").arg(&jfr));
        let mut converter = Command::new(Jdk::new(25).bin("java"));
        converter
            .args(["-Xss16m", "-jar"])
            .arg(tool("jars/jfr-converter-4.5.jar"))
            .args(options.split(' '));
        run(converter.args(["--total", "-o", "collapsed"]).args([&jfr, &folded]));
        let lines = text(&std::fs::read(&folded).unwrap());
        lines.lines().map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum::<u64>()
    };
    let leaks = "--nativemem --leak --tail 0";
    for (options, event) in [("--nativemem", "nativemem"), (leaks, "nativemem-live")] {
        let ours = recorded.stacks(&["--event", event]).weight();
        let ratio = converted(&[], options) as f64 / ours as f64;
        assert!((0.99..1.01).contains(&ratio), "{event}: {ratio}");
    }
    let freeing = ["--include", "useAndFree"];
    assert!(converted(&freeing, leaks) < converted(&freeing, "--nativemem") / 10);
}
