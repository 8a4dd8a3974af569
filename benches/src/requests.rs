//! What it costs to find out why a request was slow.

use stacktick_testkit::{run, text};

use crate::lab::{Lab, Profiler};
use crate::table::{comparison, comparison_heading, heading, spread};
use crate::usage::measure;

const ALL_ON: &str = "event=cpu,event=wall,event=lock,event=pause,trace=Server.handle,";

/// async-profiler does not see them, so there is no peer.
pub fn parked(lab: &Lab) {
    let agent_s = |seconds: u64| {
        let crowd = lab.java(&format!("Crowd 100000 {}", seconds * 1000));
        measure(&mut lab.under_with(Profiler::Stacktick, 10, "event=wall,", &crowd));
        lab.recording().processes.rows()[0].agent_cpu_ns as f64 / 1e9
    };
    // The difference leaves out the time in which they start.
    let shares = Vec::from_iter((0..lab.rounds).map(|_| 100.0 * (agent_s(11) - agent_s(1)) / 10.0));
    heading(&["Measure", "stacktick"]);
    println!(
        "| Wall mode, 100,000 parked virtual threads: share of a core, % | {} |",
        spread(&shares)
    );
}

pub fn trace(lab: &Lab) {
    let call_ns = |profiler, more| {
        let said = text(
            &run(&mut lab.under_with(profiler, 10, more, &lab.java("Traced hot 2000"))).stdout,
        );
        let time = said.lines().find_map(|line| line.strip_prefix("call_ns=")?.parse::<f64>().ok());
        time.expect("the program says it")
    };
    comparison_heading();
    for (title, theirs) in [
        ("every call", "trace=Traced.tiny,"),
        ("only calls of over 1 ms", "trace=Traced.tiny:1ms,"),
    ] {
        let round = |_| {
            (
                call_ns(Profiler::Stacktick, "trace=Traced.tiny,"),
                call_ns(Profiler::AsyncProfiler, theirs),
            )
        };
        comparison(
            &format!("A traced call, the peer keeping {title}: ns"),
            (0..lab.rounds).map(round),
        );
    }
}

pub fn throughput(lab: &Lab) {
    let server = lab.java("Server 20000");
    let wall_ms =
        |profiler, more| measure(&mut lab.under_with(profiler, 10, more, &server)).wall_ms;
    let (mut ours, mut noise, mut shares) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..lab.rounds {
        let (base, profiled) = (wall_ms(Profiler::None, ""), wall_ms(Profiler::Stacktick, ALL_ON));
        let process = lab.recording().processes.rows()[0].clone();
        let again = wall_ms(Profiler::None, "");
        ours.push(100.0 * ((base + again) / 2.0 / profiled - 1.0));
        noise.push(100.0 * (base / again - 1.0));
        let agent = process.agent_cpu_ns + process.agent_inline_cpu_ns;
        shares.push(100.0 * agent as f64 / process.cpu_ns as f64);
    }
    heading(&["The server, 20,000 requests", "cpu, wall, lock, pause and a trace", "Nothing"]);
    println!("| Change of throughput, % | {} | {} |", spread(&ours), spread(&noise));
    println!("| Our share of its CPU time, % | {} | |", spread(&shares));
}
