//! The extension of OpenTelemetry's Java agent.

use stacktick_testkit::{run, text};
use tempfile::TempDir;

use crate::common::{Stacks, stacktick};
use crate::{JAR, QUICK, class_path, compile, java};

const AGENT: &str = "opentelemetry-javaagent-2.34.0";
const TOMCAT: [&str; 2] = ["tomcat-embed-core-10.1.31", "tomcat-annotations-api-10.1.31"];

#[test]
fn requests_have_their_routes_and_ids_in_pools_and_on_virtual_threads() {
    let libraries = class_path(&[&JAR], &[AGENT, TOMCAT[0], TOMCAT[1]]);
    // The libraries name annotations that they do not bring.
    let classes =
        compile(21, "routed", &["Routed"], &libraries, &["-proc:none", "-Xlint:-classfile"]);
    let folder = TempDir::new().unwrap();
    let mut java = java(21, &folder, &class_path(&[&JAR, &classes], &TOMCAT));
    java.args([QUICK, &format!("-javaagent:{}", class_path(&[], &[AGENT]))]);
    java.arg(format!("-Dotel.javaagent.extensions={}", JAR.display()));
    java.args(["traces", "metrics", "logs"].map(|it| format!("-Dotel.{it}.exporter=none")));
    java.arg("-Dotel.instrumentation.common.default-enabled=false");
    let enabled = ["tomcat", "servlet", "executors"];
    java.args(enabled.map(|it| format!("-Dotel.instrumentation.{it}.enabled=true")));
    let output = run(java.arg("trial.Routed"));
    assert!(!text(&output.stderr).contains("stacktick: "), "{}", text(&output.stderr));

    let said = text(&output.stdout);
    for threads in ["platform", "virtual"] {
        let file = folder.path().join(format!("{threads}.tick"));
        let stacks = Stacks::of(&file, &["--by-label", "http.route"]);
        for name in ["cart", "pay"] {
            let work = stacks.through(&[&format!("trial.Routed.{name}")]);
            work.assert_most(1.0, |frames| frames[0] == format!("[http.route=/{name}/{{id}}]"));
        }
        let riding = stacks.through(&["java.lang.VirtualThread.run", "trial.Routed.cart"]);
        assert_eq!(riding.weight() > 0, threads == "virtual", "{stacks}");

        let ids = Stacks::of(&file, &["--by-label", "trace_id", "--by-label", "span_id"]);
        let has_ids = |it: &[String]| {
            it[0].len() == "[trace_id=]".len() + 32 && it[1].starts_with("[span_id=")
        };
        ids.through(&["trial.Routed.pay"]).assert_most(1.0, has_ids);
        ids.through(&["trial.Routed.chore"])
            .assert_most(1.0, |it| !it[0].starts_with("[trace_id="));

        let slow = said.lines().find_map(|line| line.strip_prefix(threads)).unwrap().trim();
        let slowest = Stacks::of(&file, &["--slowest", "1%", "--by-label", "trace_id"]);
        let found = slowest.through(&[&format!("[trace_id={slow}]"), "trial.Routed.slow"]);
        assert!(found.share_of(&slowest) > 0.7, "{threads}, {slow}:\n{slowest}");

        // Only a link has the id as bytes.
        let link = Vec::from_iter(
            (0..32).step_by(2).map(|at| u8::from_str_radix(&slow[at..at + 2], 16).unwrap()),
        );
        let otlp =
            run(stacktick().arg("report").arg(&file).args(["-e", "wall", "--format", "otlp"]));
        assert!(otlp.stdout.windows(16).any(|bytes| bytes == link), "{threads}: no link to {slow}");
    }
}
