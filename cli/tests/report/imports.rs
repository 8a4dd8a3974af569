//! Other profilers' files, made by those profilers, and files that only look like profiles.

use std::process::Command;

use stacktick_testkit::{compile_c, run, text};

use crate::{Scene, assert_line};

const SPIN_C: &str = "
#include <time.h>
static volatile unsigned long sink;
__attribute__((noinline)) static void spin(clock_t ticks) {
    for (clock_t end = clock() + ticks; clock() < end;)
        for (int i = 0; i < 1000000; i++) sink++;
}
__attribute__((noinline)) static void hot(void) { spin(CLOCKS_PER_SEC / 2); sink++; }
int main(void) { hot(); return 0; }
";

fn scene_with_spin() -> Scene {
    let scene = Scene::new();
    let flags = ["-fno-omit-frame-pointer", "-fno-ipa-cp"];
    compile_c(scene.write("spin.c", SPIN_C).as_ref(), &scene.path("spin"), &flags);
    scene
}

fn shell(scene: &Scene, script: &str) -> String {
    text(&run(Command::new("sh").args(["-ec", script]).current_dir(scene.path(""))).stdout)
}

/// The sum of the folded lines that have `part`.
fn weight(folded: &str, part: &str) -> usize {
    let lines = folded.lines().filter(|line| line.contains(part));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

#[test]
fn perf_script_is_read_with_any_fields_and_perfs_own_file_is_named() {
    let scene = scene_with_spin();
    shell(&scene, "perf record -qN -o perf.data -e cpu-clock:u -c 5000000 -g ./spin");
    let samples = shell(&scene, "perf script -F tid").lines().count();
    assert!(samples > 30, "{samples}");
    for options in
        ["", "--header --ns", "-F +pid,+srcline", "-F comm,tid,event,ip,sym", "--show-task-events"]
    {
        let script = shell(&scene, &format!("perf script {options}"));
        for (name, saved) in [
            ("unix", script.clone()),
            ("windows", format!("\u{feff}{}", script.replace('\n', "\r\n"))),
        ] {
            scene.write(name, saved);
            let folded = scene.output(&format!("report {name} --format folded"));
            assert_eq!(weight(&folded, ""), samples, "{options}");
            assert!(weight(&folded, "main;hot;spin") > samples * 8 / 10, "{options}:\n{folded}");
        }
    }
    shell(&scene, "perf script -G >flat; perf script -F +srcline >lines");
    assert_line(&scene.output("report flat --to 0.2s"), "of cpu, one every 5 ms");
    assert_line(&scene.output("report lines"), "spin (spin.c:6)");
    assert_line(&scene.error("report perf.data"), "read it with `perf script -i FILE");
}

#[test]
fn a_gperftools_profile_has_the_totals_and_names_that_its_own_tool_finds() {
    let scene = scene_with_spin();
    shell(&scene, "LD_PRELOAD=libprofiler.so.0 CPUPROFILE=cpu.prof ./spin");
    let theirs = shell(&scene, "google-pprof --text spin cpu.prof");
    let number = |part: &str, at: usize| -> usize {
        let line = theirs.lines().find(|line| line.ends_with(part)).expect(&theirs);
        line.split_whitespace().nth(at).unwrap().parse().unwrap()
    };
    let folded = scene.output("report cpu.prof --format folded");
    assert_eq!(weight(&folded, ""), number(" samples", 1));
    assert_eq!(weight(&folded, "main;hot;spin "), number(" spin", 0), "{folded}");
    assert_line(&scene.output("report cpu.prof --source spin"), "sink++");

    shell(&scene, "mkdir moved; cp spin moved; rm spin");
    assert_line(&scene.output("report cpu.prof"), "spin have no names, as it is not here");
    let cured = scene.output("report cpu.prof --debug-dir moved --top 0");
    assert_line(&cured, "is not known to be the build that ran");
    assert_line(&cured, "hot (spin.c:8)");
}

#[test]
fn a_cpuprofile_of_node_has_each_of_its_samples() {
    let scene = Scene::new();
    scene.write("app.js", "function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\nfib(35); setTimeout(() => {}, 100);");
    shell(&scene, "node --cpu-prof --cpu-prof-name=cpu app.js");
    let file: serde_json::Value = serde_json::from_str(&scene.read("cpu")).unwrap();
    let [nodes, samples] = ["nodes", "samples"].map(|key| file[key].as_array().unwrap());
    let is_fib = |id: &&serde_json::Value| {
        nodes.iter().any(|it| it["id"] == **id && it["callFrame"]["functionName"] == "fib")
    };
    let folded = scene.output("report cpu --format folded");
    assert_eq!(weight(&folded, ""), samples.len());
    assert_eq!(weight(&folded, ";fib "), samples.iter().filter(is_fib).count());
    assert!(
        weight(&folded, "(anonymous app.js:1);fib") > 0 && !folded.contains("(root)"),
        "{folded}"
    );
    assert!(folded.contains("(idle)") && !scene.output("report cpu --no-idle").contains("(idle)"));
}

#[test]
fn a_known_file_that_is_not_read_is_named() {
    let scene = scene_with_spin();
    shell(
        &scene,
        "node --trace-events-enabled --trace-event-file-pattern=trace --heap-prof --heap-prof-name=heap -e 0",
    );
    shell(&scene, "xz -k spin.c; tar cf spin.tar spin.c; gcc -pg spin.c -o counted; ./counted");
    scene.write("stacks", "main;parse 3\n");
    for name in ["a.json", "a.firefox.json", "a.html", "a.svg"] {
        scene.output(&format!("report stacks -o {name}"));
    }
    for (name, what) in [
        ("trace", "a Chrome trace"),
        ("heap", "a V8 heap profile"),
        ("spin", "a program or a core dump"),
        ("spin.c.xz", "compressed with xz"),
        ("spin.tar", "a tar archive"),
        ("gmon.out", "gprof's gmon.out"),
        ("a.json", "stacktick's JSON export"),
        ("a.firefox.json", "a profile of the Firefox Profiler"),
        ("a.html", "a web page"),
        ("a.svg", "an SVG image"),
    ] {
        assert_line(&scene.error(&format!("report {name}")), &format!("it is {what}"));
    }
}
