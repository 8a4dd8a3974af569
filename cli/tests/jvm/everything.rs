//! All events and spans at once, beside the OpenTelemetry agent, which rewrites classes too.

use stacktick_testkit::tool;

use crate::common::Recorded;
use crate::{built, java, on_jdks, stress_ms};

on_jdks!(no_harm_comes_of_it: jdk_25 = 25; others jdk_21 = 21, jdk_27 = 27);
fn no_harm_comes_of_it(version: u32) {
    let (time, agent) = (stress_ms(500), tool("jars/opentelemetry-javaagent-2.34.0.jar"));
    let silent =
        ["traces", "metrics", "logs"].map(|it| format!("-Dotel.{it}.exporter=none")).join(" ");
    let redefining = format!("-javaagent:{} Churn {time}", built("churn.jar"));
    let runs = [
        ("Churn.via*", format!("-XX:+UseG1GC -Xmx128m {redefining}")),
        ("Requests.*", format!("-XX:+UseZGC -Xmx64m Requests virtual {time}")),
        ("Churn.via*", format!("-XX:+UseZGC -Xmx128m {redefining}")),
        ("Holding.*", format!("-XX:+UseShenandoahGC Holding virtual monitor spin {time}")),
        ("Crowd.*", format!("-XX:+UseZGC -Xmx128m Crowd 10000 {time} churn")),
        ("Yields.*", format!("-XX:+UseParallelGC -Xmx64m Yields {time}")),
    ];
    for (pattern, words) in runs.into_iter().take(if stress_ms(0) > 0 { usize::MAX } else { 2 }) {
        let options = [
            "-e",
            "cpu,wall,alloc,lock,pause",
            "--live",
            "-i",
            "2ms",
            "--trace",
            pattern,
            "--trace",
            "ThreadPoolExecutor.*",
        ];
        let run = Recorded::new(
            &options,
            &java(version, &format!("-javaagent:{} {silent} {words}", agent.display())),
        );
        let (profile, said) = (run.profile(), run.stderr());
        println!(
            "{words}: {} samples, {} spans",
            profile.samples.len(),
            profile.timeline.spans.len()
        );
        assert!(
            !profile.timeline.spans.is_empty() && !profile.timeline.pauses.is_empty(),
            "{said}"
        );
        assert!(!said.contains("not traced") && !said.contains("stopped early"), "{said}");
    }
}
