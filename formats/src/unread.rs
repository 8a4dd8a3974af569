//! Files that people take for profiles, and that stacktick does not read. Each gets its name, and
//! what to do instead.

use crate::error::Error;

const UNPACK: &str = "unpack it first";
const KEEP: &str = "give the recording that it was made from";

/// How each starts, what it is, and the cure.
#[rustfmt::skip]
const SIGNATURES: [(&[u8], &str, &str); 22] = [
    (b"PERFILE2", "perf's own binary file", "read it with `perf script -i FILE | stacktick report -`"),
    (b"SIMPLEPERF", "a trace of Android's simpleperf", "convert it with simpleperf's pprof_proto_generator.py"),
    (b"JAVA PROFILE 1.", "a Java heap dump (hprof)", "open it in Eclipse MAT or VisualVM, or record with -e alloc --live"),
    (b"gmon\x01", "gprof's gmon.out", "read it with gprof"),
    (b"# callgrind format", "a Callgrind profile", "read it with callgrind_annotate or KCachegrind"),
    (b"version: 1\ncreator:", "a Callgrind profile", "read it with callgrind_annotate or KCachegrind"),
    (b"desc: I1 cache", "a Cachegrind profile", "read it with cg_annotate"),
    (b"desc: ", "a Massif profile", "read it with ms_print"),
    (b"heap profile: ", "a heap profile in the text of gperftools or Go", "convert it with `go tool pprof -proto BINARY FILE`"),
    (b"heap_v2/", "a heap profile of jemalloc", "convert it with `jeprof --collapsed BINARY FILE`"),
    (b"Nettrace", "a .NET trace", "convert it with `dotnet-trace convert --format speedscope`"),
    (b"\x7fELF", "a program or a core dump", "profile a program with `stacktick record -- COMMAND`"),
    (b"<!doctype html", "a web page", "open it in a browser, or give the profile that it was made from"),
    (b"<html", "a web page", "open it in a browser, or give the profile that it was made from"),
    (b"<?xml", "an SVG image or other XML", KEEP),
    (b"<svg", "an SVG image", KEEP),
    (b"PK\x03\x04", "a zip or jar archive", UNPACK),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd", UNPACK),
    (b"\xfd7zXZ\0", "compressed with xz", UNPACK),
    (b"BZh91AY", "compressed with bzip2", UNPACK),
    (b"\x04\x22\x4d\x18", "compressed with LZ4", UNPACK),
    (b"\x89PNG", "a PNG image", KEEP),
];

/// What each has near its start.
#[rustfmt::skip]
const PHRASES: [(&[u8], &str, &str); 4] = [
    (b"\nFull thread dump ", "a Java thread dump", "sample the JVM with `stacktick record --pid PID`"),
    (b"\n# Event count (approx.)", "the output of `perf report`", "give that of `perf script`"),
    (b" trace\0\0\0", "a Go execution trace", "convert it with `go tool trace -pprof=sched FILE`"),
    (b"\0ustar", "a tar archive", UNPACK),
];

fn refusal(what: &str, cure: &str) -> Error {
    Error::Unsupported(format!("is {what}, which stacktick does not read; {cure}"))
}

pub fn by_start(head: &[u8]) -> Option<Error> {
    let starts =
        |sign: &[u8]| head.get(..sign.len()).is_some_and(|start| start.eq_ignore_ascii_case(sign));
    let has = |phrase: &[u8]| memchr::memmem::find(head, phrase).is_some();
    let known =
        SIGNATURES.iter().find(|row| starts(row.0)).or(PHRASES.iter().find(|row| has(row.0)));
    known.map(|(_, what, cure)| refusal(what, cure))
}

pub fn json_list(json: &[u8]) -> Error {
    json_object(|key| key == "traceEvents" && memchr::memmem::find(json, b"\"ph\"").is_some())
}

pub fn json_object(has: impl Fn(&str) -> bool) -> Error {
    #[rustfmt::skip]
    const KEYS: [(&[&str], &str, &str); 7] = [
        (&["traceEvents"], "a Chrome trace", "open it in Perfetto, or save a .cpuprofile"),
        (&["meta", "threads"], "a profile of the Firefox Profiler or samply", "open it at profiler.firefox.com"),
        (&["format", "stacks", "samples"], "stacktick's JSON export", KEEP),
        (&["snapshot", "edges"], "a V8 heap snapshot", "open it in Chrome's DevTools"),
        (&["head", "startTime"], "a .cpuprofile in the layout of old Chrome versions", "export it from speedscope"),
        (&["head"], "a V8 heap profile", "open it in Chrome's DevTools, or export it from speedscope"),
        (&["resourceProfiles"], "OTLP in JSON", KEEP),
    ];
    match KEYS.iter().find(|row| row.0.iter().all(|key| has(key))) {
        Some((_, what, cure)) => refusal(what, cure),
        None => Error::Unsupported("is JSON, but neither a .cpuprofile nor speedscope's".into()),
    }
}
