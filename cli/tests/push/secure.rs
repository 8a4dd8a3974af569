//! TLS and credentials, against a real Collector.

use std::process::Command;

use serde_json::json;
use stacktick_testkit::run;

use crate::otelcol::Collector;
use crate::{Scene, assert_contains, error, messages, totals};

/// Writes NAME.pem and NAME.key for two authorities, and for a server and a client of the first.
fn make_certificates(scene: &Scene, collector: &Collector) {
    let script = r#"
        make() {
            name=$1; shift
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 \
                -subj /CN=$name -keyout $name.key -out $name.pem "$@"
        }
        make authority; make stranger
        signed="-CA authority.pem -CAkey authority.key -addext basicConstraints=CA:FALSE"
        make server $signed -addext subjectAltName=IP:$0
        make client $signed
        cat client.pem client.key > both.pem"#;
    let ip = collector.address.ip().to_string();
    run(Command::new("sh").args(["-ec", script, &ip]).current_dir(&scene.0));
}

fn with_tls(scene: &Scene) -> (Collector, String) {
    let mut collector = Collector::stopped();
    make_certificates(scene, &collector);
    collector.http_config()["tls"] =
        json!({"cert_file": scene.path("server.pem"), "key_file": scene.path("server.key")});
    let server = format!("--retry-for 0s --otlp https://{}", collector.address);
    (collector, server)
}

#[test]
fn a_server_is_trusted_only_through_a_known_authority() {
    let scene = Scene::new();
    let (mut collector, server) = with_tls(&scene);
    collector.start();
    for (options, expected) in [
        ("", "--ca-cert"),
        ("--ca-cert stranger.pem", "invalid peer certificate"),
        ("--ca-cert server.key", "server.key holds no certificate"),
        ("--ca-cert missing.pem", "cannot read missing.pem"),
    ] {
        assert_contains(&error(&mut scene.push(&format!("{server} {options}"))), expected);
    }
    let in_plain = format!("--retry-for 0s --otlp {}", collector.url());
    assert_contains(&error(&mut scene.push(&in_plain)), "https://");

    messages(&mut scene.push(&format!("{server} --ca-cert authority.pem")));
    messages(scene.push(&server).env("OTEL_EXPORTER_OTLP_CERTIFICATE", "authority.pem"));
    messages(scene.push(&server).env("SSL_CERT_FILE", "authority.pem"));
    assert_eq!(collector.intervals_by_stack(), totals([("main;work", 3 * 3)]));
}

#[test]
fn a_client_certificate_is_shown_to_a_server_that_demands_one() {
    let scene = Scene::new();
    let (mut collector, server) = with_tls(&scene);
    collector.http_config()["tls"]["client_ca_file"] = json!(scene.path("authority.pem"));
    collector.start();
    let push = |options| scene.push(&format!("{server} --ca-cert authority.pem {options}"));
    for (options, expected) in [
        ("", "cannot send profile.tick"),
        ("--client-cert client.pem", "client.pem holds no unencrypted key"),
        ("--client-key client.key", "give --client-cert"),
        ("--client-cert client.pem --client-key server.key", "cannot use server.key as the key"),
    ] {
        assert_contains(&error(&mut push(options)), expected);
    }
    messages(&mut push("--client-cert client.pem --client-key client.key"));
    messages(&mut push("--client-cert both.pem"));
    messages(push("").envs([
        ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", "client.pem"),
        ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "client.key"),
    ]));
    assert_eq!(collector.intervals_by_stack(), totals([("main;work", 3 * 3)]));
}

#[test]
fn a_token_comes_from_an_option_a_file_or_a_variable() {
    let (scene, mut collector) = (Scene::new(), Collector::stopped());
    collector.config["extensions"] = json!({"bearertokenauth": {"token": "s3cret=="}});
    collector.config["service"]["extensions"] = json!(["bearertokenauth"]);
    collector.http_config()["auth"] = json!({"authenticator": "bearertokenauth"});
    collector.start();
    let push = || scene.push(&format!("--otlp {}", collector.url()));
    assert_contains(&error(&mut push()), "401 Unauthorized");

    let variable = "OTEL_EXPORTER_OTLP_HEADERS";
    messages(push().env(variable, "x-team=a, Authorization=Bearer%20s3cret=="));
    messages(
        push().env(variable, "authorization=wrong").args(["-H", "Authorization: Bearer s3cret=="]),
    );
    scene.write("headers", "\u{feff}X-Team: a\r\n\r\nAuthorization: Bearer s3cret==\r\n");
    messages(push().args(["--header", "@headers"]));
    assert_eq!(collector.intervals_by_stack(), totals([("main;work", 3 * 3)]));
}
