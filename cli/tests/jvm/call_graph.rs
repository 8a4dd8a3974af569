//! A generated program in which each line makes one call, so that a wrong frame is an impossible
//! pair of caller and callee.

use std::fmt::Write;
use std::fs;

use stacktick_profile::{Frame, Profile, Sample};
use stacktick_testkit::Jdk;
use tempfile::TempDir;

use crate::common::{Recorded, Stacks};
use crate::{FAST, is_whole, java, on_jdks, some_configurations, stress_ms};

const LAYERS: usize = 7;
const WIDTH: usize = 5;

/// Each line that calls ends with a comment that lists what it may call.
fn program() -> String {
    let mut seed = 0x2545_f491_4f6c_dd1d_u64;
    let mut pick = move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % WIDTH
    };
    let mut text = String::from(
        "public class Graph {\n\
         interface Step { long go(long x); }\n\
         static abstract class Base { abstract long run(long x); }\n\
         static final RuntimeException STOP = new RuntimeException();\n\
         static Object kept; static long phase; static final long[] FROM = new long[300], TO = new long[300];\n\
         static long cpu() { return java.lang.management.ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime(); }\n\
         public static void main(String[] args) {\n\
         long x = 1; for (long end = cpu() + Long.parseLong(args[0]) * 1000000; cpu() < end; phase++)\n\
         try { for (int i = 0; i < 50; i++) x = m0_0(x + i); } catch (RuntimeException e) { x++; } // Graph.m0_0\n}\n",
    );
    for layer in 0..LAYERS {
        let next = layer + 1;
        let all = |kind: &str, method: &str| {
            (0..WIDTH)
                .map(|n| format!("Graph${kind}{next}_{n}.{method}"))
                .collect::<Vec<_>>()
                .join(" ")
        };
        let instances = |kind: &str| {
            (0..WIDTH).map(|n| format!("new {kind}{layer}_{n}()")).collect::<Vec<_>>().join(", ")
        };
        writeln!(
            text,
            "static final Step[] STEPS{layer} = {{{}}}; static final Base[] BASES{layer} = {{{}}};",
            instances("I"),
            instances("V")
        )
        .unwrap();
        for node in 0..WIDTH {
            let own = format!("{layer}_{node}");
            writeln!(text, "static class I{own} implements Step {{ public long go(long x) {{ return m{own}(x) + 1; }} }} // Graph.m{own}").unwrap();
            writeln!(text, "static class V{own} extends Base {{ long run(long x) {{ return m{own}(x) + 2; }} }} // Graph.m{own}").unwrap();
            let lock = if node == 1 { "synchronized " } else { "" };
            writeln!(text, "static {lock}long m{own}(long x) {{ x = x * 6364136223846793005L + {node}; int k = (int) (x >>> 40);").unwrap();
            if next == LAYERS {
                let leaves = [
                    "kept = new long[k & 31];",
                    "System.arraycopy(FROM, 0, TO, 0, k & 255);",
                    "if ((k & 7) == 0) throw STOP;",
                    "x += (long) Math.log(k + 1);",
                    "kept = new Object[] {kept == null};",
                ];
                writeln!(text, "{} return x; }}", leaves[node]).unwrap();
                continue;
            }
            let [first, second, rare] =
                [pick(), pick(), pick()].map(|node| format!("m{next}_{node}"));
            writeln!(
                text,
                "if ((k & 48) == 0) x += STEPS{next}[k % {WIDTH}].go(x); // {}",
                all("I", "go")
            )
            .unwrap();
            writeln!(
                text,
                "else if ((k & 48) == 16) x += BASES{next}[k % {WIDTH}].run(x); // {}",
                all("V", "run")
            )
            .unwrap();
            writeln!(text, "else try {{ x ^= {first}(x); }} catch (RuntimeException e) {{ if ((k & 1) == 0) throw e; }} // Graph.{first}").unwrap();
            writeln!(text, "if ((k & 192) == 0) x -= {second}(x); // Graph.{second}").unwrap();
            // A branch that the compiler has never seen taken, and so deoptimizes.
            writeln!(
                text,
                "if (phase == {}) x += {rare}(x); // Graph.{rare}\nreturn x; }}",
                300 * (layer * WIDTH + node + 1)
            )
            .unwrap();
        }
    }
    text + "}\n"
}

/// The frames of the program that a line which cannot call them seems to have called. Each comes
/// with whether it is inlined at the very instruction that the signal interrupted.
fn impossible_calls(source: &[&str], profile: &Profile, sample: &Sample) -> Vec<(String, bool)> {
    let name = |frame: &Frame| profile.functions[frame.function].name.as_str();
    let is_own = |frame: &Frame| profile.functions[frame.function].file == "Graph.java";
    let locations = profile.walk(sample.stack).filter(|location| is_own(&location.frames[0]));
    let frames = locations.enumerate().flat_map(|(depth, location)| {
        location.frames.iter().rev().map(move |frame| (frame, depth == 0))
    });
    let frames: Vec<_> =
        frames.filter(|(frame, _)| is_own(frame) && name(frame) != "Graph.cpu").collect();
    let impossible = frames.windows(2).filter(|pair| {
        let callees =
            source[pair[1].0.line.code() as usize - 1].split_once("// ").map_or("", |line| line.1);
        !name(pair[0].0).contains('<')
            && !callees.split(' ').any(|callee| callee == name(pair[0].0))
    });
    let path = || {
        frames
            .iter()
            .map(|(frame, _)| {
                format!("{} {:?} {:?} {}", name(frame), frame.line, frame.kind, frame.inlined)
            })
            .collect::<Vec<_>>()
    };
    impossible
        .map(|pair| {
            (format!("{} in {:#?}", name(pair[0].0), path()), pair[0].1 && pair[0].0.inlined)
        })
        .collect()
}

on_jdks!(no_frame_has_an_impossible_caller);
fn no_frame_has_an_impossible_caller(version: u32) {
    let (folder, text) = (TempDir::new().unwrap(), program());
    let file = folder.path().join("Graph.java");
    fs::write(&file, &text).unwrap();
    Jdk::new(8).compile(&[file], folder.path());
    let source: Vec<_> = text.lines().collect();
    let (mut all, mut wrong) = (Vec::new(), Vec::new());
    for flags in some_configurations(version, 1) {
        let words =
            format!("-cp {} -Xmx64m {flags} Graph {}", folder.path().display(), stress_ms(500));
        let run = Recorded::new(&FAST, &java(version, &words));
        let profile = run.profile();
        wrong.extend(
            profile.samples.iter().flat_map(|sample| impossible_calls(&source, &profile, sample)),
        );
        all.extend(run.stacks(&["--thread", "main"]).0);
    }
    let all = Stacks(all);
    println!(
        "{} of {} not whole:\n{}",
        all.matching(|frames| !is_whole(frames)).weight(),
        all.weight(),
        all.matching(|frames| !is_whole(frames))
    );
    all.assert_most(0.98, is_whole);
    wrong.iter().for_each(|(call, is_inlined)| println!("inlined: {is_inlined}: {call}"));
    assert!(wrong.is_empty());
}
