//! Cost and accuracy beside the peers. docs/performance.md has the results and the method.

mod blame;
mod conversion;
mod events;
mod handler;
mod idle;
mod lab;
mod requests;
mod scaling;
mod slowdown;
mod start_up;
mod table;
mod usage;

use std::process::ExitCode;

use lab::Lab;

type Part = (&'static str, fn(&Lab));

const PARTS: [Part; 19] = [
    ("javac", handler::javac),
    ("server", handler::server),
    ("idle", idle::wake_ups),
    ("switch", idle::switches),
    ("native", handler::native),
    ("start", start_up::run),
    ("wall", events::wall),
    ("alloc", events::alloc),
    ("nativemem", events::nativemem),
    ("parked", requests::parked),
    ("trace", requests::trace),
    ("throughput", requests::throughput),
    ("convert", conversion::run),
    ("stacks", conversion::distinct_stacks),
    ("scaling", scaling::run),
    ("slowdown", slowdown::run),
    ("blame", blame::tuning),
    ("blame-held-out", blame::held_out),
    ("soak", events::soak),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names = PARTS.map(|part| part.0);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no part {unknown:?}; they are {}", names.join(", "));
        return ExitCode::FAILURE;
    }
    let lab = Lab::new();
    for (name, run) in PARTS
        .into_iter()
        .filter(|part| wanted.is_empty() || wanted.iter().any(|name| name == part.0))
    {
        println!("\n## {name}\n");
        run(&lab);
    }
    ExitCode::SUCCESS
}
