//! What a real Collector makes of our requests.

use std::process::Command;

use serde_json::json;
use stacktick_testkit::{compile_c, run, workload};

use crate::otelcol::Collector;
use crate::{PERIOD_NS, Recorder, START_US, Scene, assert_contains, error, messages};
use crate::{shop_recording, totals};

#[test]
fn the_collector_gets_our_totals_names_labels_and_times() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    scene.write("profile.tick", shop_recording());
    let said = messages(&mut scene.push(&format!("--otlp {}", collector.url())));
    assert_eq!(said, "stacktick: profile.tick: sent 84 samples\n");

    let found = collector.observations();
    let key = |o: &crate::otelcol::Observation| {
        format!("{} {} {} {}", o.event, o.stack, o.leaf_place, o.attributes["http.route"])
    };
    let expected = totals([
        ("samples count main;serve;größe<\"T\"> shop.c:3 \"/cart\"", 75),
        ("samples count main;serve;größe<\"T\"> shop.c:3 \"/pay\"", 25),
        ("alloc bytes main;grow shop.c:2 null", 4096),
    ]);
    assert_eq!(totals(found.iter().map(|o| (key(o), o.value))), expected);
    assert_eq!(found[0].period, format!("{PERIOD_NS} cpu nanoseconds"));
    let times = (1..=84).map(|index| Some(START_US * 1000 + index * PERIOD_NS));
    assert!(found.iter().map(|o| o.unix_ns).eq(times));

    let attributes = json!({
        "service.name": "unknown_service:shop", "process.pid": 40, "process.executable.name": "shop",
        "thread.id": 40, "thread.name": "main", "http.route": "/cart", "profile.frame.type": "native",
    });
    assert_eq!(found[0].attributes, attributes);
    let link = json!({"traceId": "4bf92f3577b34da6a3ce929d0e0e4736", "spanId": "00f067aa0ba902b7"});
    assert_eq!(found[75].link, link);
    assert_ne!(found[0].link, link);
}

#[test]
fn a_recording_of_a_bare_agent_is_sent_with_lines_and_its_build_id() {
    use stacktick_profile::recording::{FunctionName, WrittenSample};
    use stacktick_profile::{Frame, FrameKind, Module, NativeAddress, ThreadRole};

    let (scene, mut collector) = (Scene::new(), Collector::started());
    compile_c(&workload("growth.c"), &scene.path("app"), &["-Wl,--build-id=0xabcd1234"]);
    let symbols = stacktick_testkit::text(&run(Command::new("nm").arg(scene.path("app"))).stdout);
    let main = symbols.lines().find(|line| line.ends_with(" T main")).unwrap();
    let offset = u64::from_str_radix(&main[..16], 16).unwrap();

    let mut recorder = Recorder::new(0);
    let writer = &mut recorder.writer;
    let path = scene.path("app").display().to_string();
    let module = writer
        .module(&Module { path, build_id: vec![0xab, 0xcd, 0x12, 0x34], file_stamp: None }, 0);
    let function = writer.function(FunctionName { name: "main", ..Default::default() });
    let frames = [Frame::new(function, FrameKind::Native)];
    let location = writer.location(Some(NativeAddress { module, offset }), &frames);
    let (stack, thread) =
        (writer.node(None, location), writer.thread(40, "main", ThreadRole::Application));
    let sample = WrittenSample::new(START_US + 1, 1, thread, stack);
    writer.sample(&recorder.event, sample);
    scene.write("profile.tick", recorder.finish());

    messages(&mut scene.push(&format!("--follow --once --otlp {}", collector.url())));
    let found = &collector.observations()[0];
    assert_contains(&found.leaf_place, "growth.c:");
    assert_eq!(found.attributes["process.executable.build_id.gnu"], "abcd1234");
    assert!(found.attributes["host.name"].is_string());
}

#[test]
fn the_standard_variables_apply_and_options_outrank_them() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    let url = collector.url();
    let resource = ("OTEL_RESOURCE_ATTRIBUTES", " service.name=listed , team = a%2Cb%3Dc,");
    let common = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("{url}/")), resource];
    messages(scene.push("").envs(common).env("OTEL_SERVICE_NAME", ""));
    messages(scene.push("").envs(common).envs([
        ("OTEL_SERVICE_NAME", "named"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("{url}/wrong")),
        ("OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", &format!("{url}/v1development/profiles")),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_PROFILES_PROTOCOL", "HTTP/protobuf"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "None"),
    ]));
    let mut with_options =
        scene.push(&format!("--otlp {url} --service-name given --attribute team=x"));
    messages(with_options.envs(common).envs([
        ("OTEL_SERVICE_NAME", "named"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("{url}/wrong")),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
    ]));
    messages(scene.push("").envs(common).env("OTEL_SDK_DISABLED", "TRUE"));

    let found = collector.observations();
    let keys = found
        .iter()
        .map(|o| (format!("{} {}", o.attributes["service.name"], o.attributes["team"]), 1));
    let expected = [r#""listed" "a,b=c""#, r#""named" "a,b=c""#, r#""given" "x""#];
    assert_eq!(totals(keys), totals(expected.map(|key| (key, 3))));
}

#[test]
fn a_large_profile_arrives_whole_in_several_requests() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    let names: Vec<_> =
        (0..600).map(|index| format!("main;f{index}{}", "x".repeat(10_000))).collect();
    let mut recorder = Recorder::new(0);
    names.iter().for_each(|name| _ = recorder.add(name, 2));
    scene.write("profile.tick", recorder.finish());
    messages(&mut scene.push(&format!("--otlp {}", collector.url())));

    assert_eq!(collector.requests().len(), 8);
    assert!(collector.intervals_by_stack() == totals(names.iter().map(|name| (name, 2))));
    let times = (1..=1200).map(|index| Some(START_US * 1000 + index * PERIOD_NS));
    assert!(collector.observations().iter().map(|o| o.unix_ns).eq(times));
}

#[test]
fn other_formats_are_sent_too_and_a_bad_file_holds_back_no_other() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    scene.write("a.folded", "main;parse 7\nmain 2\n");
    let said = error(&mut scene.push(&format!("missing.tick a.folded --otlp {}", collector.url())));
    assert_contains(&said, "cannot read missing.tick");
    assert_contains(&said, "1 file could not be sent");
    let found = collector.observations();
    assert!(found.iter().all(|o| o.event == "samples count" && o.unix_ns.is_none()));
    assert_eq!(
        totals(found.into_iter().map(|o| (o.stack, o.value))),
        totals([("main", 2), ("main;parse", 7)])
    );
}

#[test]
fn the_file_that_report_writes_is_a_request_that_the_collector_accepts() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    let mut report = Command::new(env!("CARGO_BIN_EXE_stacktick"));
    let body = run(report.args(["report", "--format", "otlp"]).current_dir(&scene.0)).stdout;
    let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let request = agent.post(collector.url() + "/v1development/profiles");
    request.content_type("application/x-protobuf").send(body).unwrap();
    assert_eq!(collector.intervals_by_stack(), totals([("main;work", 3)]));
}

#[test]
fn a_collector_without_a_profiles_pipeline_is_explained() {
    let (scene, mut collector) = (Scene::new(), Collector::stopped());
    collector.config["service"]["pipelines"] =
        json!({"logs": {"receivers": ["otlp"], "exporters": ["file"]}});
    collector.start();
    let said = error(&mut scene.push(&format!("--otlp {}", collector.url())));
    assert_contains(&said, "404 Not Found");
    assert_contains(&said, "has a profiles pipeline");
}

#[test]
fn a_port_for_grpc_is_explained() {
    let (scene, mut collector) = (Scene::new(), Collector::stopped());
    collector.config["receivers"]["otlp"]["protocols"] = json!({"grpc": collector.http_config()});
    collector.start();
    let said = error(&mut scene.push(&format!("--retry-for 0s --otlp {}", collector.url())));
    assert_contains(&said, "gRPC");
}

#[test]
fn a_collector_with_a_small_size_limit_gets_smaller_requests() {
    let (scene, mut collector) = (Scene::new(), Collector::stopped());
    collector.http_config()["max_request_body_size"] = json!(2000);
    collector.start();
    scene.write("profile.tick", Recorder::new(0).add("main;work", 500).finish());
    messages(&mut scene.push(&format!("--otlp {}", collector.url())));
    assert_eq!(collector.intervals_by_stack(), totals([("main;work", 500)]));
}

#[test]
fn no_request_has_more_rows_or_frames_than_pyroscope_takes() {
    let (scene, mut collector) = (Scene::new(), Collector::started());
    let mut recorder = Recorder::new(0);
    recorder.gap_us = 100;
    recorder.add("main", 17_000).add(&format!("main{};leaf", ";f".repeat(1500)), 1);
    scene.write("profile.tick", recorder.finish());
    messages(&mut scene.push(&format!("--otlp {}", collector.url())));

    let rows = collector.requests().into_iter().map(|request| {
        let rows = request.pointer("/resourceProfiles/0/scopeProfiles/0/profiles/0/samples");
        rows.unwrap().as_array().unwrap().len()
    });
    assert_eq!(Vec::from_iter(rows), [16_000, 1001]);
    let deep = format!("main{};[truncated]{};leaf", ";f".repeat(498), ";f".repeat(499));
    assert!(collector.intervals_by_stack() == totals([("main", 17_000), (&deep, 1)]));
}
