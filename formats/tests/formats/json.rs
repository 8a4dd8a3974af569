//! Scripts depend on every name here.

use serde_json::{Value, json};

use crate::shop::{self, AWKWARD, MS};
use crate::{totals, written};

fn document() -> Value {
    let bytes = written(|out| stacktick_formats::write_json(&shop::profile(), out));
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn a_script_can_add_up_samples_by_function() {
    let json = document();
    let index = |value: &Value| value.as_u64().unwrap() as usize;
    let cpu = json["samples"].as_array().unwrap().iter().filter(|sample| sample["event"] == 0);
    let own = cpu.map(|sample| {
        let leaf = json["stacks"][index(&sample["stack"])].as_array().unwrap().last().unwrap();
        (json["frames"][index(leaf)]["name"].as_str().unwrap(), sample["weight"].as_u64().unwrap())
    });
    assert_eq!(totals(own), totals(shop::own_samples()));
}

#[test]
fn the_fields_are_those_of_the_manual() {
    let json = document();
    let native = json!({"name": "skip", "kind": "native", "file": "shop.c", "line": 2,
        "inlined": true, "module": "/srv/shop", "address": "0x1200"});
    let java = json!({"name": "java.lang.Object.hashCode", "kind": "java", "file": "Object.java",
        "line": -3, "signature": "()I"});
    let process = json!({"pid": 40, "parent_pid": 0, "name": "shop",
        "command": ["./shop", "--port=80"], "runtime": "", "architecture": "", "cpu_ns": 0});
    let wait = json!({"time_ns": 1000 * MS, "weight": 3 * MS, "event": 3, "thread": 1, "stack": 1,
        "sleeping": true, "labels": {"class": "shop.Cart"}});
    for (path, expected) in [
        ("/format", json!("stacktick")),
        ("/version", json!(1)),
        ("/start_unix_ns", json!(shop::START_UNIX_NS)),
        ("/duration_ns", json!(2000 * MS)),
        ("/events/0", json!({"name": "cpu", "unit": "nanoseconds", "period": 10 * MS})),
        ("/processes/0", process),
        ("/threads/1", json!({"process": 0, "tid": 41, "name": "worker 1", "role": "application"})),
        ("/losses", json!([{"event": "cpu", "cause": "the ring was full", "weight": 2}])),
        ("/warnings", json!(["a chunk was skipped"])),
        ("/frames/2", native),
        ("/frames/3/name", json!(AWKWARD)),
        ("/frames/5", java),
        ("/stacks/0", json!([0, 1, 2])),
        ("/samples/9", wait),
    ] {
        assert_eq!(json.pointer(path), Some(&expected), "{path}");
    }
}
