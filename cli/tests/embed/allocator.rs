//! An allocator that is linked into the executable, with the wrapper and without. The program is
//! this one.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::process::Command;

use mimalloc::MiMalloc;
use stacktick_embed::Allocator;

use crate::common::Recorded;

const SIZE: usize = 4000;
const COUNT: usize = 12_000;

#[inline(never)]
fn leak_half(allocator: &impl GlobalAlloc) {
    let layout = Layout::new::<[u8; SIZE]>();
    for index in 0..2 * COUNT {
        // SAFETY: the block has that layout, and is not used once it is freed.
        unsafe {
            let block = black_box(allocator.alloc(layout));
            block.write_bytes(1, SIZE);
            if index % 2 == 0 {
                allocator.dealloc(black_box(block), layout);
            }
        }
    }
}

fn recorded(how: &str, test: &str) -> Recorded {
    match std::env::var("LEAK").as_deref() {
        Ok("bare") => leak_half(&MiMalloc),
        Ok("wrapped") => leak_half(&Allocator(MiMalloc)),
        Ok(_) => leak_half(&Allocator(System)),
        Err(_) => {
            let mut program = Command::new(std::env::current_exe().unwrap());
            program.args(["--exact", &format!("allocator::{test}")]).env("LEAK", how);
            return Recorded::new(
                &["-e", "alloc", "--live", "--alloc-interval", "16KiB"],
                &program,
            );
        }
    }
    std::process::exit(0)
}

fn assert_whole_leak(run: &Recorded, event: &str) {
    let live = run
        .stacks(&["--event", event])
        .matching(|frames| frames.iter().any(|it| it.contains("leak_half")));
    let ratio = live.weight() as f64 / (SIZE * COUNT) as f64;
    assert!((0.9..1.15).contains(&ratio), "{ratio}\n{}", run.report(&[]));
}

#[test]
fn its_mappings_show_and_are_said_to_be_its_own() {
    let run = recorded("bare", "its_mappings_show_and_are_said_to_be_its_own");
    let (report, mapped) = (run.report(&[]), run.stacks(&["--event", "nativemem-live"]).weight());
    assert!((0.95..1.3).contains(&(mapped as f64 / (SIZE * COUNT) as f64)), "{report}");
    assert!(
        report.contains(" of nativemem-live") && report.contains("mappings are mimalloc's"),
        "{report}"
    );
}

#[test]
fn the_wrapper_shows_each_block_once() {
    for how in ["wrapped", "system"] {
        let run = recorded(how, "the_wrapper_shows_each_block_once");
        assert_whole_leak(&run, "live");
        assert!(run.report(&[]).contains(" of live"), "{}", run.report(&[]));
    }
}
