//! The recording format, through its public writer and reader.

mod compiled;
mod damage;
mod fixture;
mod hostile;
mod round_trip;
mod run_file;
mod script;
mod secrets;
mod timeline;

use proptest::test_runner::{Config, RngSeed};
use stacktick_profile::recording::{Header, StreamWriter, WrittenSample};
use stacktick_profile::{Event, Id, StackNode, ThreadRole, Unit};

#[global_allocator]
static ALLOCATOR: stacktick_testkit::Metered = stacktick_testkit::Metered;

const START_US: u64 = 1_700_000_000_000_000;

fn header() -> Vec<u8> {
    Header { run: START_US * 1000, closed: true, write_error: 0 }.encode().into()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn add_sample(writer: &mut StreamWriter, stack: Id<StackNode>) {
    let event = Event { name: "cpu".into(), unit: Unit::Nanoseconds, period: 10_000_000 };
    let thread = writer.thread(1, "main", ThreadRole::Application);
    writer.sample(&event, WrittenSample::new(START_US, 1, thread, stack));
}
