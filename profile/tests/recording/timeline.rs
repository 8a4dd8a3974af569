use std::time::Duration;

use stacktick_profile::recording::{StreamWriter, WrittenSample, WrittenSpan, read};
use stacktick_profile::{
    Event, FrameKind, PauseCoverage, Process, Profile, Sighting, ThreadRole, Unit, merge,
};

use crate::{START_US, header};

fn recorded() -> Profile {
    let (mut writer, ms) = (StreamWriter::new(1), Duration::from_millis);
    writer.describe_process(&Process { pid: 7, ..Process::default() });
    writer.set_pause_coverage(PauseCoverage::All);
    writer.pause(START_US + 5000, [ms(3), ms(1)], "ThreadDump");
    // The second began before the file.
    for (key, is_virtual, length, floor) in
        [("route", false, ms(1), ms(4)), ("", true, ms(50), ms(4))]
    {
        writer.span(WrittenSpan {
            key,
            value: "a",
            tid: 9,
            is_virtual,
            end_unix_us: START_US + 10_000,
            length,
            floor,
        });
    }
    let [wait, holder] = ["wait", "hold"].map(|name| {
        let (thread, location) = (
            writer.thread(8, name, ThreadRole::Virtual),
            writer.named_location(name, FrameKind::Java),
        );
        WrittenSample::new(START_US + 2000, 5, thread, writer.node(None, location))
    });
    let lock = Event { name: "lock".into(), unit: Unit::Nanoseconds, period: 1 };
    for sighting in [Sighting::Once { after_us: 0 }, Sighting::InCrowd, Sighting::Throughout] {
        writer.sample(&lock, WrittenSample { sighting, ..wait });
    }
    writer.holding(wait, Some(holder));
    writer.holding(wait, None);
    read(&[header(), writer.take_chunks()].concat()[..]).unwrap()
}

#[test]
fn spans_pauses_and_holders_read_back_and_merge() {
    let earlier = Profile { start_unix_ns: (START_US - 1000) * 1000, ..Profile::default() };
    for (profile, shift) in [(recorded(), 0), (merge([earlier, recorded()]), 1_000_000)] {
        let timeline = &profile.timeline;
        let spans = timeline.spans.iter().map(|it| {
            (
                timeline.span_names[it.name].to_string(),
                it.end_ns - shift,
                it.length_ns,
                it.weight,
                it.thread.is_virtual,
            )
        });
        assert_eq!(
            Vec::from_iter(spans),
            [
                ("route=a".into(), 10_000_000, 1_000_000, 4.0, false),
                ("a".into(), 10_000_000, 50_000_000, 1.0, true)
            ]
        );
        let pause = &timeline.pauses[0];
        assert_eq!(
            (pause.pid, pause.start_ns() - shift, pause.reaching_ns, &*pause.cause),
            (7, 5_000_000, 1_000_000, "ThreadDump")
        );
        let name = |stack| {
            &*profile.functions[profile.walk(stack).next().unwrap().frames[0].function].name
        };
        let pairs = profile
            .holdings
            .iter()
            .map(|it| (it.wait.time_ns - shift, name(it.wait.stack), name(it.stack)));
        assert_eq!(
            Vec::from_iter(pairs),
            [(2_000_000, "wait", "hold"), (2_000_000, "wait", "[unknown holder]")]
        );
        let sightings = Vec::from_iter(profile.samples.iter().map(|sample| sample.sighting));
        assert_eq!(
            sightings,
            [Sighting::Once { after_us: 0 }, Sighting::InCrowd, Sighting::Throughout]
        );
    }
}
