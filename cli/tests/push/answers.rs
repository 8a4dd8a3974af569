//! The answers that a healthy server never gives, and settings that are wrong.

use std::time::Duration;

use crate::scripted::Answer::{self, HangUp, Silence, With};
use crate::scripted::Server;
use crate::{Scene, assert_contains, error, messages};

#[test]
fn a_busy_or_vanished_server_gets_the_same_request_again() {
    let scene = Scene::new();
    let busy = ["429 Too Many", "502 Bad Gateway", "503 Unavailable", "504 Timeout"];
    for answer in busy.map(|status| With(status, b"")).into_iter().chain([HangUp]) {
        let server = Server::start(&[answer]);
        let said = messages(&mut scene.push(&format!("--otlp {}", server.url)));
        assert_contains(&said, "trying again in");
        let [first, second] = &server.requests()[..] else { panic!("{said}") };
        assert_eq!(first.body, second.body);
        assert_eq!(first.headers["content-encoding"], "gzip");
    }
}

#[test]
fn a_silent_server_is_left_after_the_timeout() {
    let (scene, server) = (Scene::new(), Server::start(&[Silence]));
    let mut push = scene.push(&format!("--otlp {}", server.url));
    assert_contains(
        &messages(push.env("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")),
        "did not answer in time",
    );
}

#[test]
fn the_pause_that_a_server_asks_for_is_kept() {
    let (scene, server) = (Scene::new(), Server::start(&[With("429 Later\nRetry-After: 2", b"")]));
    messages(&mut scene.push(&format!("--otlp {}", server.url)));
    let requests = server.requests();
    assert!(requests[1].time - requests[0].time >= Duration::from_secs(2));
}

#[test]
fn retries_end_when_the_time_for_them_is_over() {
    let (scene, server) = (Scene::new(), Server::start(&vec![HangUp; 100]));
    let said = error(&mut scene.push(&format!("--retry-for 1s --otlp {}", server.url)));
    assert_contains(&said, "raise --retry-for");
    assert!(server.requests().len() <= 4, "{said}");
}

/// How many requests two files cause if the first gets `answer`, and the messages.
fn outcome(answer: Answer) -> (usize, String) {
    let (scene, server) = (Scene::new(), Server::start(&[answer]));
    let said = error(&mut scene.push(&format!("profile.tick profile.tick --otlp {}", server.url)));
    (server.requests().len(), said)
}

#[test]
fn a_rejected_request_is_not_repeated_and_the_next_file_is_sent() {
    for (answer, expected) in [
        (
            With("400 Bad\nContent-Type: application/x-protobuf", b"\x12\x03odd"),
            "400 Bad Request (odd)",
        ),
        (With("500 Oops", b"disk\n\x1b[2Jfull"), "500 Internal Server Error (disk \\u{1b}[2Jfull)"),
        (
            With("200 OK", b"\x0a\x07\x08\x01\x12\x03old"),
            "rejected 1 of a request's profiles (old)",
        ),
    ] {
        let (requests, said) = outcome(answer);
        assert_contains(&said, expected);
        assert_contains(&said, "1 file could not be sent");
        assert_eq!(requests, 2);
    }
}

#[test]
fn an_answer_that_every_file_would_get_ends_the_command() {
    for (answer, expected) in [
        (With("403 No", b""), "check the credentials"),
        (With("307 There\nLocation: /elsewhere", b""), "redirects are not followed"),
        (With("200 OK\nContent-Type: text/html", b"<h1>Log in</h1>"), "that was a web page"),
    ] {
        let (requests, said) = outcome(answer);
        assert_contains(&said, expected);
        assert_eq!(requests, 1);
    }
}

#[test]
fn a_server_for_which_every_request_is_too_large_is_not_flooded() {
    let (scene, server) = (Scene::new(), Server::start(&vec![With("413 Large", b""); 100]));
    scene.write("profile.tick", crate::Recorder::new(0).add("main", 64).finish());
    let said = error(&mut scene.push(&format!("--otlp {}", server.url)));
    assert_contains(&said, "sent 0 samples; 64 rejected");
    assert_eq!(server.requests().len(), 7);
}

#[test]
fn a_warning_from_the_server_is_shown_and_is_no_failure() {
    let (scene, server) = (Scene::new(), Server::start(&[With("200 OK", b"\x0a\x05\x12\x03old")]));
    assert_contains(
        &messages(&mut scene.push(&format!("--otlp {}", server.url))),
        "from the server (old)",
    );
}

#[test]
fn there_is_no_default_server() {
    assert_contains(&error(&mut Scene::new().push("")), "there is no default server");
}

#[test]
fn a_wrong_variable_is_named_before_anything_is_sent() {
    let (scene, server) = (Scene::new(), Server::start(&[]));
    for (name, value) in [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "10s"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "s3cret"),
        ("OTEL_EXPORTER_OTLP_PROFILES_HEADERS", "key=s3cret%0D%0AHost: b"),
        ("OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT", server.url.trim_start_matches("http://")),
        ("OTEL_RESOURCE_ATTRIBUTES", "team"),
    ] {
        let said =
            error(scene.push("").env("OTEL_EXPORTER_OTLP_ENDPOINT", &server.url).env(name, value));
        assert_contains(&said, name);
        assert!(!said.contains("s3cret"), "{said}");
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_password_in_the_url_is_sent_as_a_header_and_never_shown() {
    let (scene, server) = (Scene::new(), Server::start(&[HangUp, With("401 No", b"")]));
    let url = server.url.replace("//", "//me:s3cret%2F@");
    let said = error(&mut scene.push(&format!("--otlp {url}/?key=s3cret")));
    assert!(!said.contains("s3cret"), "{said}");
    let request = &server.requests()[0];
    assert_eq!(request.line, "POST /v1development/profiles?key=s3cret HTTP/1.1");
    assert_eq!(request.headers["authorization"], "Basic bWU6czNjcmV0Lw==");
}

#[test]
fn a_partial_success_is_reported_with_the_servers_own_count() {
    let (scene, server) = (Scene::new(), Server::start(&[With("200 OK", b"\x0a\x02\x08\x01")]));
    scene.write("profile.tick", crate::shop_recording());
    let said = error(&mut scene.push(&format!("--otlp {}", server.url)));
    assert_contains(&said, "profile.tick: sent 84 samples, but the server rejected 1 profile\n");
}

#[test]
fn a_file_that_is_refused_until_the_time_is_over_holds_back_no_other() {
    let (scene, server) = (Scene::new(), Server::start(&[With("429 Limit", b"")]));
    let push = format!("profile.tick profile.tick --retry-for 0s --otlp {}", server.url);
    let said = error(&mut scene.push(&push));
    assert_contains(&said, "3 samples could not be sent yet");
    assert_contains(&said, "sent 3 samples");
    assert_eq!(server.requests().len(), 2);
}
