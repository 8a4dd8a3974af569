//! What holds the objects on a JVM's heap.

use tempfile::TempDir;

use crate::common::{Recorded, Stacks};
use crate::memory::first_row;
use crate::probed::{Running, java};

const RETAINERS: [&str; 4] = ["-e", "alloc", "--live", "--retainers=20s"];
const RETAINED: [&str; 2] = ["--event", "retained"];

#[track_caller]
fn assert_paths(stacks: &Stacks) {
    let locals =
        "[thread];java.lang.Thread.threadLocals;java.lang.ThreadLocal$ThreadLocalMap.table";
    for (path, bytes) in [
        ("Leaking.SESSIONS;java.util.HashMap.table;byte[]", 40e6),
        (
            "Leaking.BUS;Leaking$Bus.listeners;java.util.ArrayList.elementData;Leaking$Listener.history;long[]",
            20e6,
        ),
        (&format!("{locals};Leaking.SCRATCH;java.util.ArrayList.elementData;byte[]"), 10e6),
        ("Leaking.plugin;Allocating.held;short[]", 2.097e6),
        ("Leaking.soft;java.lang.ref.SoftReference.referent;char[]", 2.097e6),
    ] {
        let ratio = stacks.matching(|frames| frames.join(";") == path).weight() as f64 / bytes;
        assert!((1.0..1.001).contains(&ratio), "{path}: {ratio}\n{stacks}");
    }
    // 83 MB are held strongly, and 21 MB weakly.
    assert!(stacks.weight() < 95_000_000, "what is held weakly counts:\n{stacks}");
}

#[test]
fn a_static_map_a_listener_list_and_a_thread_local_have_their_fields() {
    for (version, collector) in
        [(8, "Parallel"), (11, "G1"), (17, "Z"), (21, "Parallel"), (25, "G1"), (27, "Z")]
    {
        let run = Recorded::new(
            &RETAINERS,
            &java(version, &format!("-XX:+Use{collector}GC Leaking objects")),
        );
        assert_paths(&run.stacks(&RETAINED));
        let report = run.report(&RETAINED);
        assert!(
            first_row(&report, "Path from a root")
                .ends_with("Leaking.SESSIONS > HashMap.table > byte[]"),
            "{report}"
        );
        assert!(run.stderr().contains("the JVM was stopped for"), "{}", run.stderr());
    }
}

#[test]
fn a_running_jvm_is_walked_when_the_recording_ends_and_only_within_the_limit() {
    let folder = TempDir::new().unwrap();
    let mut jvm = Running::start(&mut java(25, "-Xcheck:jni Leaking objects on-request"));
    jvm.hear("ready");
    jvm.tell("\n");
    jvm.hear("grown=");
    let [whole, cut] = ["whole.tick", "cut.tick"].map(|name| folder.path().join(name));
    jvm.record(&["-e", "alloc", "--live", "--retainers=1ms"], &cut).interrupt();
    jvm.record(&RETAINERS, &whole).interrupt();
    assert_paths(&Stacks::of(&whole, &RETAINED));
    let profile = stacktick_profile::recording::read(std::fs::File::open(cut).unwrap()).unwrap();
    assert!(
        profile.warnings.iter().any(|it| it.contains("its time was up")),
        "{:?}",
        profile.warnings
    );
}

#[test]
fn the_jvm_is_stopped_only_on_request() {
    let run = Recorded::new(&RETAINERS[..3], &java(25, "Allocating live"));
    assert_eq!(run.profile().processes.rows()[0].heap_walk_ns, 0);
    let refused = Recorded::attempt(&["-e", "alloc", "--retainers"], &java(25, "Nothing"));
    assert!(refused.stderr().contains("add --live"), "{}", refused.stderr());
}
