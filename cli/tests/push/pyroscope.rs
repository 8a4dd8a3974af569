//! Requests for Pyroscope, against the API, limits and conventions in its source. No real one runs here.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use flate2::read::GzDecoder;
use prost::Message;
use stacktick_profile::{Event, Profile, Unit};

use crate::scripted::{Answer, OK, Request, Server};
use crate::{
    PERIOD_NS, Recorder, START_US, Scene, assert_contains, messages, shop_recording, totals,
};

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

/// What the server makes a profile type of. Each pair is a name and a unit, in `strings`.
#[derive(Message)]
struct Types {
    #[prost(message, repeated, tag = "1")]
    of_samples: Vec<ValueType>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(message, required, tag = "11")]
    of_period: ValueType,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint32, tag = "1")]
    name: u32,
    #[prost(uint32, tag = "2")]
    unit: u32,
}

/// Its size is what the server's rate limit counts.
fn unpacked_pprof(request: &Request) -> Vec<u8> {
    let series = PushRequest::decode(&request.body[..]).unwrap().series.remove(0);
    let mut pprof = Vec::new();
    GzDecoder::new(&series.samples[0].raw_profile[..]).read_to_end(&mut pprof).unwrap();
    pprof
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
    assert_eq!(labels, "__delta__=false,__name__=memory,cloud_region=eu,service_name=shop");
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

#[test]
fn events_have_the_profile_types_of_pyroscopes_own_clients() {
    let (scene, server) = (Scene::new(), Server::start(&[]));
    let mut recorder = Recorder::new(0);
    recorder.add("main", 1);
    for (name, unit) in [("alloc", Unit::Bytes), ("live", Unit::Bytes), ("lock", Unit::Nanoseconds)]
    {
        recorder.event = Event { name: name.into(), unit, period: 1 };
        recorder.add("main", 1);
    }
    scene.write("profile.tick", recorder.finish());
    messages(&mut scene.push(&format!("--pyroscope {}", server.url)));

    let types = server.requests().into_iter().map(|request| {
        let Types { of_samples, strings, of_period } =
            Types::decode(&unpacked_pprof(&request)[..]).unwrap();
        let parts = [of_samples.last().unwrap(), &of_period].map(|kind| [kind.name, kind.unit]);
        let parts = parts.as_flattened().iter().map(|&index| &*strings[index as usize]);
        decoded(&request).0.replace(",service_name=shop", ":") + &Vec::from_iter(parts).join(":")
    });
    assert_eq!(
        Vec::from_iter(types),
        [
            "__name__=process_cpu:cpu:nanoseconds:cpu:nanoseconds",
            "__delta__=false,__name__=memory:alloc_space:bytes:space:bytes",
            "__delta__=false,__name__=memory:inuse_space:bytes:space:bytes",
            "__name__=mutex:delay:nanoseconds:contentions:count",
        ]
    );
}

#[test]
fn a_deep_stack_keeps_both_ends_and_a_sample_at_most_thirty_labels() {
    let (scene, server) = (Scene::new(), Server::start(&[]));
    let mut recorder = Recorder::new(0);
    recorder.labels = (10..50).map(|n| (&*format!("key{n}").leak(), "v")).collect();
    recorder.labels.push(("span_id", "00f067aa0ba902b7"));
    scene.write(
        "profile.tick",
        recorder.add(&format!("main{};leaf", ";f".repeat(1500)), 1).finish(),
    );
    let said = messages(&mut scene.push(&format!("--pyroscope {} --attribute a=b", server.url)));
    assert_contains(&said, "these are left out: key34, key35");

    let (series, profile) = decoded(&server.requests()[0]);
    let own = &profile.label_sets.rows()[0].0;
    // `process` is one more, and `span_id` is one less.
    assert!(series.split(',').count() + own.len() <= 30 && own.last().unwrap().0 == "span_id");
    let names = profile.walk(profile.samples[0].stack).map(|at| at.frames[0].function);
    let names = Vec::from_iter(names.map(|function| &*profile.functions[function].name));
    assert_eq!(
        (names.len(), names[0], names[500], names[999]),
        (1000, "leaf", "[truncated]", "main")
    );
}

#[test]
fn a_long_recording_is_filed_under_the_times_of_its_samples() {
    let (scene, server) = (Scene::new(), Server::start(&[]));
    scene.write("profile.tick", Recorder::new(0).add("main", 4000).finish());
    messages(&mut scene.push(&format!("--pyroscope {}", server.url)));
    let parts = server.requests().into_iter().map(|request| decoded(&request).1);
    let parts =
        parts.map(|p| ((p.start_unix_ns / 1000 - START_US) / 1_000_000, p.samples[0].weight));
    assert_eq!(Vec::from_iter(parts), [(0, 1500), (15, 1500), (30, 1000)]);
}

#[test]
fn a_profile_that_is_larger_than_the_servers_burst_arrives_whole() {
    let scene = Scene::new();
    let line = |index| format!("main;f{index}{} 1\n", "x".repeat(1000));
    scene.write("wide.folded", String::from_iter((0..3000).map(line)));
    for (burst, refusals) in [(2 << 20, 0), (300_000, 2)] {
        let fits = move |request: &Request| unpacked_pprof(request).len() <= burst;
        let limited = Answer::With("429 Too Many Requests", b"push rate limit exceeded");
        let server = Server::answering(move |it| if fits(it) { OK } else { limited.clone() });
        messages(&mut scene.push(&format!("wide.folded --pyroscope {}", server.url)));

        let (taken, refused): (Vec<_>, Vec<_>) = server.requests().into_iter().partition(fits);
        let total: u64 = taken.iter().map(|request| by_labels(&decoded(request).1)[""]).sum();
        assert_eq!((total, refused.len()), (3000, refusals));
        let times = taken.iter().map(|request| decoded(request).1.start_unix_ns / 1_000_000);
        assert_eq!(BTreeSet::from_iter(times).len(), taken.len());
    }
}

#[test]
fn a_server_with_a_lower_limit_on_samples_gets_smaller_requests() {
    let refusal = Answer::With("400 Bad Request", b"the profile exceeds the samples count limit");
    let (scene, server) = (Scene::new(), Server::start(&[refusal]));
    assert_contains(
        &messages(&mut scene.push(&format!("--pyroscope {}", server.url))),
        "sent 3 samples",
    );
    assert_eq!(server.requests().len(), 3);
}
