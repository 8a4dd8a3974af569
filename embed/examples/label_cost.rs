//! Prints what it costs to put a label on and take it off again.

use std::hint::black_box;
use std::time::Instant;

const CALLS: u32 = 5_000;

fn main() {
    let batch = |_| {
        let start = Instant::now();
        for _ in 0..CALLS {
            stacktick_embed::with_label(black_box("endpoint"), black_box("/cart"), || ());
        }
        start.elapsed()
    };
    let mut times: Vec<_> = (0..2001).map(batch).collect();
    times.sort();
    println!(
        "{:.1} ns, the median of 2001 batches",
        times[1000].as_nanos() as f64 / f64::from(CALLS)
    );
}
