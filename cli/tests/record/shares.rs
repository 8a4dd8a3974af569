//! Optimized programs without frame pointers get the shares that they measure themselves.

use std::fs;
use std::process::Command;

use stacktick_testkit::{run, text, workload};

use crate::EVERY_MS;
use crate::common::{Recorded, stacktick};
use crate::programs::case;

const FUNCTIONS: [&str; 3] = ["large", "medium", "small"];

fn hot_line(source: &str) -> usize {
    let code = fs::read_to_string(workload(source)).unwrap();
    1 + code.lines().position(|line| line.ends_with("// the hot line")).unwrap()
}

fn check(source: &str, prefix: &str) {
    let recorded = Recorded::new(EVERY_MS, &case(source, "shares"));
    let (all, count) = (recorded.stacks(&[]), recorded.profile().samples.len() as f64);
    let total: f64 = FUNCTIONS.iter().map(|name| recorded.reported(name)).sum();
    for name in FUNCTIONS {
        let truth = recorded.reported(name) / total;
        let share = all.through(&[&format!("{prefix}{name}")]).share_of(&all);
        let error = (truth * (1.0 - truth) / count).sqrt();
        println!("{source} {name}: {share:.3} of {count} samples, truly {truth:.3} ± {error:.3}");
        assert!((share - truth).abs() < 4.5 * error, "{name} has {share}, not {truth}:\n{all}");
    }
    println!("{source}: {:.4} reach main", all.through(&["main"]).share_of(&all));
    // An emulated program takes long to get there.
    let share = if stacktick_testkit::is_emulated() { 0.97 } else { 0.995 };
    all.assert_most(share, |frames| frames.contains(&"main".into()));
    let helper = format!("{prefix}helper ({source}:{})", hot_line(source));
    recorded.stacks(&["--lines"]).assert_most(0.5, |frames| frames.last() == Some(&helper));
}

#[test]
fn a_c_program_gets_true_shares_whole_stacks_and_inlined_lines() {
    check("shares.c", "");
}

#[test]
fn a_rust_program_gets_true_shares_whole_stacks_and_inlined_lines() {
    check("shares.rs", "shares::");
}

#[test]
fn pprof_finds_the_same_totals_and_the_source() {
    let recorded = Recorded::new(EVERY_MS, &case("processes.c", "burn"));
    let (all, file) = (recorded.stacks(&[]), recorded.folder.path().join("profile.pb.gz"));
    run(stacktick().arg("report").arg(recorded.path()).arg("-o").arg(&file));
    let pprof = |view| {
        text(&run(Command::new("go").args(["tool", "pprof", "-unit=ms", view]).arg(&file)).stdout)
    };
    let (top, list) = (pprof("-top"), pprof("-list=^burn$"));
    assert!(top.contains(&format!("of {}ms total", all.weight())), "{top}\n{all}");
    let in_burn = all.through(&["burn"]).weight();
    assert!(list.contains(&format!(" {in_burn}ms (flat, cum)")), "{list}\n{all}");
    let hot = list.lines().find(|line| line.contains("SPIN("));
    assert!(hot.is_some_and(|line| line.split_whitespace().next() != Some(".")), "{list}");
}
