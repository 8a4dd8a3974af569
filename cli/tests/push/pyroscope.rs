//! Requests for Pyroscope, against its documented API and default limits. No real one runs here.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use stacktick_profile::Profile;

use crate::scripted::{Answer, Request, Server};
use crate::{PERIOD_NS, Recorder, START_US, Scene, messages, shop_recording, totals};

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    /// On the wire, a list of names and values is the same as a map.
    #[prost(btree_map = "string, string", tag = "1")]
    labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
}

/// The series' labels as `a=1,b=2`, and its profile.
fn decoded(request: &Request) -> (String, Profile) {
    assert_eq!(request.line, "POST /push.v1.PusherService/Push HTTP/1.1");
    assert_eq!(request.headers["content-type"], "application/proto");
    let series = PushRequest::decode(&request.body[..]).unwrap().series.remove(0);
    let profile = stacktick_formats::read(&series.samples[0].raw_profile[..]).unwrap();
    (joined(series.labels), profile)
}

fn joined(labels: impl IntoIterator<Item = (String, String)>) -> String {
    labels.into_iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(",")
}

fn by_labels(profile: &Profile) -> crate::Totals {
    totals(profile.samples.iter().map(|sample| {
        let labels = sample.labels.iter().flat_map(|&id| profile.label_sets[id].0.clone());
        (joined(labels), sample.weight * profile.events[sample.event].period)
    }))
}

#[test]
fn each_event_is_a_series_with_our_totals_and_labels() {
    let (scene, server) = (Scene::new(), Server::start(&[]));
    scene.write("profile.tick", shop_recording());
    let mut push = scene.push(&format!("--pyroscope {} -H X-Scope-OrgID:tenant", server.url));
    messages(push.envs([
        ("OTEL_RESOURCE_ATTRIBUTES", "cloud.region=eu"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=for-the-collector"),
    ]));

    let [cpu, alloc] = &server.requests()[..] else { panic!("not two requests") };
    assert_eq!(cpu.headers["x-scope-orgid"], "tenant");
    assert!(!cpu.headers.contains_key("authorization"));
    let (labels, profile) = decoded(cpu);
    assert_eq!(labels, "__name__=process_cpu,cloud_region=eu,service_name=shop");
    let pay = "http_route=/pay,span_id=00f067aa0ba902b7,trace_id=4bf92f3577b34da6a3ce929d0e0e4736";
    assert_eq!(
        by_labels(&profile),
        totals([("http_route=/cart", 75 * PERIOD_NS), (pay, 25 * PERIOD_NS)])
    );
    assert_eq!((&*profile.events.rows()[0].name, profile.start_unix_ns), ("cpu", START_US * 1000));
    assert!(profile.threads.rows().iter().all(|thread| thread.name.is_empty()));

    let (labels, profile) = decoded(alloc);
    assert_eq!(labels, "__name__=memory,cloud_region=eu,service_name=shop");
    assert_eq!(
        (&*profile.events.rows()[0].name, by_labels(&profile)),
        ("alloc_space", totals([("", 4096)]))
    );
}

#[test]
fn names_that_the_server_would_refuse_or_obey_are_changed() {
    let (scene, server) = (Scene::new(), Server::start(&[]));
    let mut recorder = Recorder::new(0);
    recorder.event.name = "cpu-time".into();
    recorder.labels = vec![("1st größe", "a"), ("__name__", "b"), ("service.name", "c")];
    scene.write("profile.tick", recorder.add("main", 1).finish());
    messages(&mut scene.push(&format!("--pyroscope {} --service-name web", server.url)));

    let (labels, profile) = decoded(&server.requests()[0]);
    assert_eq!(
        (&*labels, &*profile.events.rows()[0].name),
        ("__name__=cpu_time,service_name=web", "cpu_time")
    );
    let renamed = "label_1st_gr__e=a,label___name__=b,label_service_name=c";
    assert_eq!(by_labels(&profile), totals([(renamed, PERIOD_NS)]));
}

#[test]
fn no_request_has_more_stacks_than_the_server_takes_and_each_has_its_own_time() {
    let (scene, server) = (Scene::new(), Server::start(&[]));
    scene.write(
        "wide.folded",
        String::from_iter((0..40_000).map(|index| format!("main;f{index} 2\n"))),
    );
    messages(&mut scene.push(&format!("wide.folded --pyroscope {}", server.url)));

    let profiles: Vec<_> = server.requests().iter().map(|request| decoded(request).1).collect();
    assert!(profiles.iter().all(|profile| profile.samples.len() <= 16_000));
    assert_eq!(profiles.iter().map(|profile| by_labels(profile)[""]).sum::<u64>(), 80_000);
    let milliseconds: BTreeSet<_> = profiles.iter().map(|p| p.start_unix_ns / 1_000_000).collect();
    assert_eq!(milliseconds.len(), profiles.len());
}

#[test]
fn a_follower_that_was_stopped_within_a_file_goes_on_from_there() {
    let scene = Scene::new();
    let server = Server::start(&[Answer::With("200 OK", b""), Answer::HangUp]);
    scene.write("profile.tick", shop_recording());
    let push = || scene.push(&format!("--follow --once --retry-for 0s --pyroscope {}", server.url));
    crate::error(&mut push());
    messages(&mut push());
    let events: Vec<_> =
        server.requests().iter().map(|r| decoded(r).1.events.rows()[0].name.clone()).collect();
    assert_eq!(events, ["cpu", "alloc_space", "alloc_space"]);
}
